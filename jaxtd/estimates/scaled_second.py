"""A scaled trace with the second weights h of gradient TD, which are owed their steps as the first are."""

from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Index, Store
from jaxtd.core.loops import repeat_while
from jaxtd.core.ordering import noted
from jaxtd.estimates.estimate import Estimate, Gradient, Read, added_at, read_if_kept
from jaxtd.estimates.scaled_trace import Cells, ScaledTrace
from jaxtd.estimates.sums import compensated_sum

RESCALE_BELOW = 2.0**-40  # The scale of h only has to stay in range.


class ScaledSecond(ScaledTrace):
    """h is kept with a scale of its own, beside the inner products that would otherwise cost a pass."""

    second: Store
    second_remainder: Store | None
    second_total: Array
    second_paid: Store
    second_scale: Array
    second_scale_remainder: Array | None
    trace_by_second: Array  # zᵀh
    trace_squared: Array  # zᵀz

    _ledgers: ClassVar[dict[str, str]] = ScaledTrace._ledgers | {"second_total": "second_paid"}

    @classmethod
    def of(cls, estimate: Estimate, listed: bool) -> Self:
        traced, zero = super().of(estimate, listed), jnp.zeros(())
        zeros = traced.paid
        return traced.evolve(
            second=zeros,
            second_remainder=zeros if estimate.compensated else None,
            second_total=zero,
            second_paid=zeros,
            second_scale=jnp.ones(()),
            second_scale_remainder=zero if estimate.compensated else None,
            trace_by_second=zero,
            trace_squared=zero,
        )

    def decay_trace(self, factor: ArrayLike) -> Self:
        return (
            super()
            .decay_trace(factor)
            .evolve(
                trace_by_second=self.trace_by_second * factor,
                trace_squared=jnp.square(factor) * self.trace_squared,
            )
        )

    def end_episode(self) -> Self:
        return super().end_episode().evolve(trace_by_second=jnp.zeros(()), trace_squared=jnp.zeros(()))

    def second_dot(self, observation: Array, output: Index = ()) -> Array:
        return noted(self._sum(self._second_weight, observation, output))

    def trace_dot_second(self) -> Array:
        return self.trace_by_second

    def update_second(
        self, step: ArrayLike, error: ArrayLike, *terms: Gradient, leak: ArrayLike | None = None
    ) -> Self:
        moved = self if leak is None else self._shrunk(jnp.multiply(step, leak))
        second, remainder, along = moved.second, moved.second_remainder, jnp.multiply(step, error)
        product = moved.trace_by_second + along * moved.trace_squared
        for scale, observation, output in terms:
            entries, increment = self._entries(observation, output), jnp.multiply(step, scale)
            product += increment * self.trace_dot(observation, output)
            increments = [increment / moved.second_scale] * len(entries)
            second, remainder = added_at(second, remainder, entries, increments)
        moved = moved._along("second_total", along / moved.second_scale)
        return moved.evolve(second=second, second_remainder=remainder, trace_by_second=product)

    def _second_weight(self, read: Read) -> Array:
        return self.second_scale * (read(self.second) + self._second_owed(read))

    def _second_owed(self, read: Read) -> Array:
        return read(self.unscaled) * (self.second_total - read(self.second_paid))

    def _sums_paid(self, read: Read) -> Cells:
        rest = read_if_kept(read, self.second_remainder)
        second, rest = compensated_sum(read(self.second), rest, self._second_owed(read))
        return super()._sums_paid(read) | {"second": second, "second_remainder": rest}

    def _rises(self, read: Read, before: Array, rise: Array) -> dict[str, Array]:
        products = {
            "trace_by_second": rise * self._second_weight(read),
            "trace_squared": rise * (2 * before + rise),
        }
        return super()._rises(read, before, rise) | products

    def _shrunk(self, share: Array) -> Self:
        """h ← (1 − share) h. That passes over h only rarely, when its scale is nearly out of range."""
        scale, rest = compensated_sum(
            self.second_scale, self.second_scale_remainder, -share * self.second_scale
        )
        shrunk = self.evolve(
            second_scale=scale,
            second_scale_remainder=rest,
            trace_by_second=(1 - share) * self.trace_by_second,
        )
        return repeat_while(type(self)._is_out_of_range, type(self)._rescaled, shrunk)

    def _is_out_of_range(self) -> Array:
        scale = jnp.abs(self.second_scale)
        return (scale < RESCALE_BELOW) | (scale > 1 / RESCALE_BELOW)

    def _rescaled(self) -> Self:
        due, rest = self._is_out_of_range(), self.second_scale_remainder
        factor = jnp.where(due, self.second_scale, 1.0)
        stores = {name: getattr(self, name) for name in ("second", "second_remainder", "second_paid")}
        cells = {name: factor * store.value for name, store in stores.items() if store is not None}
        return self._written(cells, Store.overwrite).evolve(
            second_total=factor * self.second_total,
            second_scale=jnp.where(due, 1.0, self.second_scale),
            second_scale_remainder=None if rest is None else jnp.where(due, 0.0, rest),
        )
