"""Double learning: of two estimates, a coin picks one to select and be updated, and the other evaluates."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index, pick, select
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels import expected_value, greedy_actions, sample_uniformly
from jaxtd.learners.backups import Expected, Max, next_clock
from jaxtd.learners.base import Controller, overrides
from jaxtd.learners.estimate import Estimate
from jaxtd.learners.temporal_difference import Backup, OneStep, TDLearner
from jaxtd.learners.transition import Transition
from jaxtd.parts import Part

_STORES = "stored", "visits", "state_visits", "remainder"


class DoubleEstimate(Part):
    """Two estimates of the same values, which read as their mean.

    Sparse ones lie end to end in the stores of `first`, so that the coin's choice is just an offset.
    """

    first: Estimate
    second: Estimate | None

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """Two copies of `estimate`."""
        if estimate.shape is None or estimate.optimizer:
            return cls(first=estimate, second=estimate)
        stores = {name: getattr(estimate, name) for name in _STORES}
        return cls(first=estimate.evolve(**jax.tree.map(lambda x: jnp.tile(x, 2), stores)), second=None)

    def side(self, heads: ArrayLike) -> Estimate:
        """The first estimate if `heads`, and otherwise the second."""
        if self.second is None:
            return self.first.evolve(side=jnp.where(heads, 0, 1))
        return select(heads, self.first, self.second)

    def with_side(self, heads: ArrayLike, estimate: Estimate) -> Self:
        """The pair, once `side(heads)` has become `estimate`."""
        if self.second is None:
            return self.evolve(first=estimate.evolve(side=None))
        first, second = select(heads, estimate, self.first), select(heads, self.second, estimate)
        return self.evolve(first=first, second=second)

    @property
    def weights(self) -> dict[str, Any]:
        """Each estimate's weights."""
        return {name: each.weights for name, each in zip(("first", "second"), self._both, strict=True)}

    def with_weights(self, weights: dict[str, Any]) -> Self:
        """A pair that starts from `weights`."""
        if not isinstance(weights, dict) or set(weights) != {"first", "second"}:
            raise InputError('a double learner\'s weights must be given as {"first": ..., "second": ...}')
        one = self.first.evolve(side=None if self.second else 0)
        first, second = (one.with_weights(weights[name]).stored for name in ("first", "second"))
        if self.second:
            return self.evolve(first=one.evolve(stored=first), second=self.second.evolve(stored=second))
        return self.evolve(first=self.first.evolve(stored=jax.tree.map(jnp.append, first, second)))

    def values(self, observation: Array) -> Array:
        """The mean of the two q̂(s, ·)."""
        first, second = self._both
        return (first.values(observation) + second.values(observation)) / 2

    def value(self, observation: Array, output: Index = ()) -> Array:
        """The mean of the two q̂(s, a)."""
        return pick(self.values(observation), *output)

    def visits_to(self, observation: Array) -> Array:
        """The updates so far of this state, in either estimate."""
        first, second = self._both
        return first.visits_to(observation) + second.visits_to(observation)

    def end_episode(self) -> Self:
        """Neither estimate has a trace or summed increments."""
        return self

    @property
    def _both(self) -> tuple[Estimate, Estimate]:
        if self.second is None:
            return self.first.evolve(side=0), self.first.evolve(side=1)
        return self.first, self.second


class SplitState(NamedTuple):
    """What `bootstrap` sees of a double learner: the estimate that the coin picked, and the other."""

    estimate: Estimate
    other: Estimate
    draw: Array  # a uniform number, for ties
    whole: Any  # the learner's state, with both


class Double(Backup):
    """The base of double backups. Define `evaluate`."""

    def evaluate(
        self, learner: Any, state: Any, selector: Array, evaluator: Array, t: Transition, draw: Array
    ) -> Array:
        """The next state's value, from the two estimates' action values there."""
        raise NotImplementedError

    def check(self, learner: TDLearner) -> None:
        if not learner.controls or type(learner.credit) is not OneStep or learner.differential:
            raise InputError("double learning is defined for one-step, discounted control only")
        super().check(learner)

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> Any:
        state = super().init(learner, space, rng)
        return state._replace(estimate=DoubleEstimate.of(state.estimate))

    def learn(self, learner: TDLearner, state: Any, t: Transition, rng: Rng) -> Any:
        rng, pair = Rng.of(rng), state.estimate
        heads = rng.uniform(0) < 0.5
        split = SplitState(pair.side(heads), pair.side(~heads), rng.uniform(1), state)
        return state._replace(estimate=pair.with_side(heads, super().learn(learner, split, t, rng).estimate))

    def bootstrap(self, learner: Any, state: SplitState, t: Transition) -> Array:
        selector, evaluator = (each.values(t.next_observation) for each in (state.estimate, state.other))
        return learner.evaluate(state.whole, selector, evaluator, t, state.draw)


class DoubleMax(Double, Max):
    """One estimate's value of an action that is best by the other."""

    def evaluate(
        self, learner: Any, state: Any, selector: Array, evaluator: Array, t: Transition, draw: Array
    ) -> Array:
        return pick(evaluator, sample_uniformly(greedy_actions(selector, t.next_legal), draw))


class DoubleExpected(Double, Expected):
    """One estimate's expected value under the target policy that the other sets."""

    def check(self, learner: TDLearner) -> None:
        super().check(learner)
        if self.target is None and overrides(learner, "probabilities", Controller):
            raise InputError(
                "a double expected backup applies the policy to one estimate, and cannot follow an "
                "overridden `probabilities`; give the learner a `policy`"
            )

    def evaluate(
        self, learner: Any, state: Any, selector: Array, evaluator: Array, t: Transition, draw: Array
    ) -> Array:
        policy = self.current_target(learner, state, t.next_observation, next_clock(t))
        return expected_value(evaluator, policy.probabilities(selector, t.next_legal))
