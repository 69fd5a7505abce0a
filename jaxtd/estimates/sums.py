"""Sums that keep what rounding would lose, with no change of type."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.estimates.vectors import Weights


def compensated_sum(total: Weights, rest: Weights | None, increment: Weights) -> tuple[Weights, Weights]:
    """Kahan's sum, over pytrees: the new total, and the `rest` that it could not hold, if one is kept."""
    if rest is None:
        return jax.tree.map(jnp.add, total, increment), None
    owed = jax.tree.map(jnp.add, rest, increment)
    new = jax.tree.map(jnp.add, total, owed)
    return new, jax.tree.map(lambda total, owed, new: owed - (new - total), total, owed, new)


class DoubleWord(NamedTuple):
    """high + low, entry by entry, for twice the precision. `low` is within the rounding error of `high`."""

    high: Array
    low: Array

    @classmethod
    def of(cls, value: Array) -> "DoubleWord":
        """A plain float."""
        return cls(value, jnp.zeros_like(value))

    def plus(self, other: "DoubleWord") -> "DoubleWord":
        """The sum."""
        high, low = _exact_sum(self.high, other.high)
        return _exact_sum(high, low + (self.low + other.low))

    def minus(self, other: "DoubleWord") -> "DoubleWord":
        """The difference."""
        return self.plus(DoubleWord(-other.high, -other.low))

    def times(self, other: "DoubleWord") -> "DoubleWord":
        """The product. Halves multiply exactly, so it does not matter which products the compiler fuses."""
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        high, low = _exact_sum(a * c, a * d + b * c)
        return DoubleWord(high, low + (b * d + (self.high * other.low + self.low * other.high)))

    def reciprocal(self) -> "DoubleWord":
        """1 / self, by a step of Newton's method."""
        guess = 1 / self.high
        shortfall = DoubleWord.of(jnp.ones_like(guess)).minus(self.times(DoubleWord.of(guess)))
        return _exact_sum(guess, guess * shortfall.high)

    def sum(self, axis: int) -> "DoubleWord":
        """The sum along an axis. Rounded to a common grid, the leading digits add up exactly in any order."""
        bound = 4 * lax.stop_gradient(jnp.abs(self.high).sum(axis, keepdims=True))
        leading = (bound + self.high) - bound
        return _exact_sum(leading.sum(axis), ((self.high - leading) + self.low).sum(axis))

    def expanded(self, axis: int) -> "DoubleWord":
        """With a new axis of length 1."""
        return DoubleWord(jnp.expand_dims(self.high, axis), jnp.expand_dims(self.low, axis))


def _exact_sum(a: Array, b: Array) -> DoubleWord:
    total = a + b
    from_b = total - a
    return DoubleWord(total, (a - (total - from_b)) + (b - from_b))


def _halves(value: Array) -> tuple[Array, Array]:
    kind = jnp.finfo(value.dtype)
    leading = lax.reduce_precision(value, kind.nexp, (kind.nmant + 1) // 2 - 1)
    return leading, value - leading
