"""Backward-view methods, which pass each TD error along an eligibility trace."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.policies import greedy_actions, max_value
from jaxtd.learners.base import Transition
from jaxtd.learners.estimate import Estimate, scaled
from jaxtd.learners.temporal_difference import TDController, TDLearner, unless
from jaxtd.parts import choice, number
from jaxtd.values.dense import Basis


class Traced(NamedTuple):
    """An estimate and its trace."""

    estimate: Estimate
    trace: Any
    carried: Array  # One number that a method takes from each step to the next; 0 at an episode's start.


class Tracing(TDLearner):
    """A learner with a trace, which every episode starts without."""

    lam: float = number(0.9, 0, 1)

    spreads_credit = True

    def init(self, space: Space, rng: Rng) -> Any:
        estimate = self.new_estimate(space, rng)
        return Traced(estimate, estimate.zeros(), jnp.zeros(()))

    def end_episode(self, state: Any) -> Any:
        estimate = state.estimate.commit()
        return state._replace(estimate=estimate, trace=estimate.zeros(), carried=jnp.zeros(()))


class TDLambda(Tracing):
    """TD(λ): z ← γλ z + ∇v̂(S), then w ← w + α δ z."""

    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def check(self, space: Space) -> None:
        super().check(space)
        values = self.values.resolve(space)
        if self.trace == "replacing" and (isinstance(values, Basis) or not values.linear):
            raise InputError(
                f"a replacing trace needs features that switch on and off, which {type(values).__name__} "
                'lacks; use trace = "accumulating"'
            )

    def learn(self, state: Traced, t: Transition, rng: Rng) -> Traced:
        estimate, output = state.estimate, self.output(t.action)
        trace = scaled(self.decay(state, t), state.trace)
        if self.trace == "replacing":
            trace = estimate.with_features(trace, t.observation, output)
        else:
            trace = estimate.plus_gradient(trace, 1.0, t.observation, output)
        direction = scaled(self.td_error(state, t), trace)
        estimate = estimate.visit(t.observation, output).follow(t.clock, direction)
        return state._replace(estimate=estimate, trace=trace)

    def decay(self, state: Traced, t: Transition) -> Array:
        """How much of the trace survives into this step."""
        return self.gamma * self.lam


class SarsaLambda(TDController, TDLambda):
    """SARSA(λ). A replacing trace leaves the state's other actions alone."""

    looks_ahead = True


class WatkinsQLambda(TDController, TDLambda):
    """Watkins's Q(λ): a non-greedy action clears the trace before its own update."""

    def bootstrap(self, state: Traced, t: Transition) -> Array:
        return max_value(state.estimate.values(t.next_observation), t.next_legal)

    def decay(self, state: Traced, t: Transition) -> Array:
        was_greedy = pick(greedy_actions(state.estimate.values(t.observation), t.legal), t.action)
        return jnp.where(was_greedy, self.gamma * self.lam, 0.0)


class TrueOnlineTDLambda(Tracing):
    """True online TD(λ), which equals the online λ-return algorithm.

    The dutch trace here includes α, which keeps that equality when α follows a schedule.
    """

    needs_linear = True

    def validate(self) -> None:
        super().validate()
        if self.optimizer:
            raise InputError("true online methods are derived for plain steps; leave out the optimizer")

    def learn(self, state: Traced, t: Transition, rng: Rng) -> Traced:
        estimate, here, old_value = state.estimate, (t.observation, self.output(t.action)), state.carried
        alpha, value = estimate.step_size(t.clock, *here), estimate.value(*here)
        next_value = unless(t.terminated, self.bootstrap(state, t))
        error, drift = t.reward + self.gamma * next_value - value, value - old_value

        # z ← γλ z + α (1 − γλ zᵀx) x
        trace = self.gamma * self.lam * state.trace
        trace = estimate.plus_gradient(trace, alpha * (1 - estimate.dot(trace, *here)), *here)
        # w ← w + (δ + v̂ − v̂_old) z − α (v̂ − v̂_old) x
        estimate = estimate.shift(estimate.plus_gradient((error + drift) * trace, -alpha * drift, *here))
        return Traced(estimate.visit(*here), trace, next_value)


class TrueOnlineSarsaLambda(TDController, TrueOnlineTDLambda):
    """True online SARSA(λ)."""

    looks_ahead = True
