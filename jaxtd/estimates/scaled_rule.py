"""A scaled trace under a lazy update rule, whose numbers are owed their steps as the weights are.

Between its visits, a weight and its numbers move in proportion to δ z. So one call of the rule, with the
sum of those, pays them all.
"""

from typing import Any, Self, cast

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Store
from jaxtd.estimates.estimate import Estimate, Gradient, Read, whole
from jaxtd.estimates.scaled_trace import NO_CLOCK, Cells, ScaledTrace
from jaxtd.schedules import Clock


class ScaledRule(ScaledTrace):
    """Each weight's step size is kept, so that reading a value does not call the rule."""

    step_sizes: Store  # how far each weight moves for δ z = 1 until its next visit

    @classmethod
    def of(cls, estimate: Estimate, listed: bool) -> Self:
        traced = super().of(estimate, listed)
        step_sizes, _ = traced._unvisited(traced._numbers(whole), jnp.ones_like(estimate.stored.value))
        return traced.evolve(step_sizes=Store(step_sizes))

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        if terms:
            return super().update_traced(clock, error, *terms)
        rule, one = self.optimizer, jnp.ones(())
        assert rule is not None
        assert self.latest is not None
        error = self._limited(clock, error, cast(Array, self.size))
        moved = self._along("own_total", error)

        def stepped(read: Read) -> Cells:
            """An active weight was paid up when it was visited, and takes this step at once."""
            trace = self.scale * read(self.unscaled)
            increment, numbers = rule.update(self._numbers(read), self._alpha(clock), error, trace, one)
            weight, rest = self._added(read, increment)
            cells = {"stored": weight, "remainder": rest, "optimizer_state": [numbers]}
            return cells | {"step_sizes": self._unvisited(numbers, one)[0], "own_paid": moved.own_total}

        return moved._changed_at(self._entries(*self.latest), stepped)

    def _own_alpha(self, read: Read) -> Array:
        return read(self.step_sizes)

    def _sums_paid(self, read: Read) -> Cells:
        assert self.own_paid is not None
        owed = read(self.unscaled) * (self.own_total - read(self.own_paid))
        return super()._sums_paid(read) | {"optimizer_state": [self._unvisited(self._numbers(read), owed)[1]]}

    def _numbers(self, read: Read) -> Any:
        assert self.optimizer_state is not None
        return read(self.optimizer_state)[0]

    def _unvisited(self, numbers: Any, moved: Array) -> tuple[Array, Any]:
        """The rule's update where x is 0 and δ z is `moved`."""
        assert self.optimizer is not None
        return self.optimizer.update(numbers, self._alpha(NO_CLOCK), 1.0, moved, jnp.zeros_like(moved))
