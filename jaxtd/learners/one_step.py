"""One-step methods. They differ only in what they bootstrap from."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.core.indexing import pick, when
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.policies import epsilon_greedy, expected_value, greedy_actions, max_value, sample_uniformly
from jaxtd.learners.base import Transition
from jaxtd.learners.estimate import Estimate
from jaxtd.learners.temporal_difference import Memoryless, TDController, TDLearner, unless
from jaxtd.parts import nested, number
from jaxtd.values import REPRESENTATIONS, Representation


class TD0(TDLearner):
    """TD(0): w ← w + α δ ∇v̂(S)."""

    def learn(self, state: Memoryless, t: Transition, rng: Rng) -> Memoryless:
        error = self.td_error(state, t)
        return Memoryless(state.estimate.nudge(t.clock, t.observation, self.output(t.action), error))


class OffPolicyTD0(TD0):
    """TD(0) on the behaviour policy's steps, each weighted by its importance ratio."""

    off_policy = True

    def td_error(self, state: Memoryless, t: Transition) -> Array:
        assert t.ratio is not None
        return super().td_error(state, t) * t.ratio


class TDActionValues(TD0):
    """One-step evaluation of a fixed policy's action values, on or off that policy.

    It bootstraps from the target policy's expectation, so it needs no importance ratio.
    """

    per_action = True
    off_policy = True

    def bootstrap(self, state: Memoryless, t: Transition) -> Array:
        assert t.next_policy is not None
        return expected_value(state.estimate.values(t.next_observation), t.next_policy)


class Sarsa(TDController, TD0):
    """SARSA: bootstraps from the action that it takes next."""

    looks_ahead = True


class QLearning(TDController, TD0):
    """Q-learning: bootstraps from the best next action."""

    def bootstrap(self, state: Memoryless, t: Transition) -> Array:
        return max_value(state.estimate.values(t.next_observation), t.next_legal)


class AfterstateLearning(QLearning):
    """Q-learning on the values of the positions that moves make."""

    values: Representation = nested("afterstates", Representation, REPRESENTATIONS)


class Expecting(TDController):
    """A controller whose target policy is ε-greedy too: with its own ε, or with `target_epsilon`."""

    target_epsilon: float | None = number(None, 0, 1)

    def target_policy(self, state: Any, q: Array, t: Transition) -> Array:
        """π(· | S′), given the action values `q` there."""
        if self.target_epsilon is not None:
            return epsilon_greedy(q, self.target_epsilon, t.next_legal)
        next_clock = t.clock._replace(step=t.clock.step + 1)
        return epsilon_greedy(q, self.exploration(state, t.next_observation, next_clock), t.next_legal)


class ExpectedSarsa(Expecting, TD0):
    """Expected SARSA: bootstraps from the mean over next actions; off-policy with `target_epsilon`."""

    def bootstrap(self, state: Memoryless, t: Transition) -> Array:
        q = state.estimate.values(t.next_observation)
        return expected_value(q, self.target_policy(state, q, t))


class Twins(NamedTuple):
    """Two estimates of the same values."""

    estimate: Estimate
    twin: Estimate


class DoubleQLearning(TDController):
    """Double Q-learning: a coin picks the estimate to update, which selects while the other evaluates."""

    def init(self, space: Space, rng: Rng) -> Twins:
        first = self.new_estimate(space, rng)
        return Twins(first, first)

    def learn(self, state: Twins, t: Transition, rng: Rng) -> Twins:
        heads = rng.uniform(0) < 0.5
        first, second = (estimate.values(t.next_observation) for estimate in state)
        selector, evaluator = jnp.where(heads, first, second), jnp.where(heads, second, first)
        future = self.evaluate(state, selector, evaluator, t, rng.uniform(1))
        target = t.reward + self.gamma * unless(t.terminated, future)

        def update(estimate: Estimate) -> Estimate:
            error = target - estimate.value(t.observation, (t.action,))
            return estimate.nudge(t.clock, t.observation, (t.action,), error)

        return Twins(when(heads, update, state.estimate), when(~heads, update, state.twin))

    def evaluate(self, state: Twins, selector: Array, evaluator: Array, t: Transition, draw: Array) -> Array:
        """The evaluator's value of an action that is greedy for the selector."""
        return pick(evaluator, sample_uniformly(greedy_actions(selector, t.next_legal), draw))

    def predict(self, state: Twins, observation: Array) -> Array:
        return (state.estimate.values(observation) + state.twin.values(observation)) / 2

    def weights(self, state: Twins) -> dict[str, Any]:
        return {name: e.shaped(e.weights) for name, e in zip(("first", "second"), state, strict=True)}

    def visits(self, state: Twins, observation: Array) -> Array:
        return state.estimate.visits_to(observation) + state.twin.visits_to(observation)


class DoubleExpectedSarsa(Expecting, DoubleQLearning):
    """Double Expected SARSA: one estimate sets the ε-greedy target policy, and the other evaluates it."""

    def evaluate(self, state: Twins, selector: Array, evaluator: Array, t: Transition, draw: Array) -> Array:
        return expected_value(evaluator, self.target_policy(state, selector, t))
