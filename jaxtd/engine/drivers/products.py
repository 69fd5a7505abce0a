"""Products of matrices and vectors, each shape in the form that XLA turns into the fastest native loop."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.compiling import computed_once

Axes = Sequence[int]
VECTOR_LENGTH = 16
SHORT_ROW, LONG_ROW = 8, 64
# XLA reads eight neighbouring rows at once. That defeats prefetching, beyond the nearest cache.
STREAMED_BYTES, STREAMS = 32 << 10, 4


class _Factor(NamedTuple):
    """An operand of a product, with its three kinds of axis."""

    array: Array
    batch: Axes
    summed: Axes

    @property
    def free(self) -> Axes:
        return [axis for axis in range(self.array.ndim) if axis not in (*self.batch, *self.summed)]

    @property
    def by_rows(self) -> Array:
        return self.array.transpose(*self.batch, *self.free, *self.summed)

    @property
    def by_columns(self) -> Array:
        return self.array.transpose(*self.batch, *self.summed, *self.free)

    def sizes(self, axes: Axes) -> list[int]:
        return [self.array.shape[axis] for axis in axes]


def product(
    left: Array,
    right: Array,
    *,
    dimension_numbers: tuple[tuple[Axes, Axes], tuple[Axes, Axes]],
    preferred_element_type: Any = None,
    **_: Any,
) -> Array:
    """`lax.dot_general`."""
    dtype = preferred_element_type or jnp.result_type(left, right)
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    first = _Factor(left.astype(dtype), left_batch, left_summed)
    second = _Factor(right.astype(dtype), right_batch, right_summed)
    batch, summed = first.sizes(first.batch), first.sizes(first.summed)
    rows, columns = first.sizes(first.free), second.sizes(second.free)
    m, n, k = map(math.prod, (rows, columns, summed))

    if k > 1 and min(m, n) == 1:
        vector, matrix = (first, second) if m == 1 else (second, first)
        # Unless it is in memory, each entry of the vector is worked out again for every use.
        kept = vector._replace(array=computed_once(vector.array))
        first, second = (kept, second) if m == 1 else (first, kept)
        if loop := _loop_for(matrix):
            return loop(matrix.array, kept.by_rows.reshape(*batch, k)).reshape(*batch, *rows, *columns)
    if math.prod(batch) != 1 or k <= 1:
        left = first.by_rows.reshape(*batch, *rows, *[1] * len(columns), *summed)
        right = second.by_rows.reshape(*batch, *[1] * len(rows), *columns, *summed)
        total = jnp.sum(left * right, range(-len(summed), 0), dtype)
        return computed_once(total) if k > 1 else total
    if min(m, n) <= 1:
        return lax.dot_general(first.array, second.array, dimension_numbers)
    if m * _instructions(n) <= n * _instructions(m):
        result = _row_by_row(first.by_rows.reshape(m, k), second.by_columns.reshape(k, n))
    else:
        result = _row_by_row(second.by_rows.reshape(n, k), first.by_columns.reshape(k, m)).T
    return result.reshape(*batch, *rows, *columns)


def _loop_for(matrix: _Factor) -> Callable[[Array, Array], Array] | None:
    """A faster way than XLA's own to multiply this matrix, or batch of them, with a vector."""
    array, batch = matrix.array, list(matrix.batch)
    if batch != list(range(array.ndim - 2)) or (len(matrix.summed), len(matrix.free)) != (1, 1):
        return None
    length, sums_rows = array.shape[-1], matrix.summed[0] == array.ndim - 1
    if length >= LONG_ROW and array.nbytes >= STREAMED_BYTES and not batch:
        return _long_rows_summed if sums_rows else _long_rows_weighted
    if sums_rows:
        return _short_rows_summed if length <= SHORT_ROW else None
    return _short_rows_weighted if length < VECTOR_LENGTH else None


def _long_rows_summed(matrix: Array, vector: Array) -> Array:
    """matrix @ vector, a row at a time."""
    return computed_once(jnp.sum(matrix * vector[None], axis=1, dtype=matrix.dtype))


def _long_rows_weighted(matrix: Array, vector: Array) -> Array:
    """vector @ matrix, read as a few streams that lie far apart."""
    turns = len(matrix) // STREAMS

    def entry(array: Array, index: Array) -> Array:
        return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)

    def add_rows(turn: Array, total: Array) -> Array:
        for stream in range(STREAMS):
            total += entry(vector, turn + stream * turns) * entry(matrix, turn + stream * turns)
        return total

    rest = vector[turns * STREAMS :] @ matrix[turns * STREAMS :]
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(turns), add_rows, rest) if turns else rest


def _short_rows_summed(matrix: Array, vector: Array) -> Array:
    """matrix @ vector, as vector work along the columns."""
    first, *others = (matrix[..., at] * vector[..., at, None] for at in range(matrix.shape[-1]))
    return computed_once(sum(others, first))


def _short_rows_weighted(matrix: Array, vector: Array) -> Array:
    """vector @ matrix, as one pass that keeps a sum for each column."""
    terms = [matrix[..., at] * vector for at in range(matrix.shape[-1])]
    zeros = [jnp.zeros((), matrix.dtype)] * len(terms)
    sums = lax.reduce(terms, zeros, lambda these, those: list(map(jnp.add, these, those)), [vector.ndim - 1])
    return computed_once(jnp.stack(sums, axis=-1))


def _instructions(length: int) -> int:
    """What it costs to add a multiple of a row: a load, whole vectors, and the last entries one by one."""
    return 1 + sum(divmod(length, VECTOR_LENGTH))


def _row_by_row(left: Array, right: Array) -> Array:
    return lax.map(lambda row: row @ right, left)
