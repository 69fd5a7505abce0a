"""The two estimates of double learning."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index, pick, select
from jaxtd.estimates.estimate import Estimate
from jaxtd.estimates.moments import RewardScale
from jaxtd.estimates.vectors import Weights
from jaxtd.parts import Part

_STORES = "stored", "visits", "state_visits", "remainder", "optimizer_state"


class DoubleEstimate(Part):
    """Two estimates of the same values, which read as their mean.

    Sparse ones lie end to end in the stores of `first`, so that the coin's choice is just an offset.
    """

    first: Estimate
    second: Estimate | None

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """Two copies of `estimate`."""
        if not estimate.steps_sparsely:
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
    def weights(self) -> dict[str, Weights]:
        """Each estimate's weights."""
        return {name: each.weights for name, each in zip(("first", "second"), self._both, strict=True)}

    def with_weights(self, weights: dict[str, Weights]) -> Self:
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

    @property
    def reward_scale(self) -> RewardScale | None:
        """The scale that both estimates share."""
        return self.first.reward_scale

    def with_reward_scale(self, scale: RewardScale) -> Self:
        """The pair, with another scale."""
        second = None if self.second is None else self.second.with_reward_scale(scale)
        return self.evolve(first=self.first.with_reward_scale(scale), second=second)

    def end_episode(self) -> Self:
        """Neither estimate has a trace or summed increments."""
        return self

    @property
    def _both(self) -> tuple[Estimate, Estimate]:
        if self.second is None:
            return self.first.evolve(side=0), self.first.evolve(side=1)
        return self.first, self.second
