"""Products of matrices and vectors, each shape in the form that XLA turns into the fastest native loop.

XLA's own `dot` is no use here: by its version and the shapes, it is a library call, scalar code, or a loop
over neighbouring rows that defeats prefetching.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.compiling import computed_once

Axes = Sequence[int]
VECTOR_LENGTH = 16
SHORT_ROW = 8
NEAREST_CACHE_BYTES = 32 << 10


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
        result = _times_vector(matrix, vector.by_rows.reshape(*batch, k))
    elif k <= 1 or min(m, n) == 0 or math.prod(batch) != 1:
        left = first.by_rows.reshape(*batch, *rows, *[1] * len(columns), k)
        right = second.by_rows.reshape(*batch, *[1] * len(rows), *columns, k)
        result = jnp.sum(left * right, -1, dtype)
        return computed_once(result) if k > 1 else result
    elif m * _instructions(n) <= n * _instructions(m):
        result = _row_by_row(first.by_rows.reshape(m, k), second.by_columns.reshape(k, n))
    else:
        result = _row_by_row(second.by_rows.reshape(n, k), first.by_columns.reshape(k, m)).T
    return result.reshape(*batch, *rows, *columns)


def _times_vector(matrix: _Factor, vector: Array) -> Array:
    """A matrix with a vector, or a batch of each. The matrix is read in the order that it lies in."""
    *batch, k = vector.shape
    vector = computed_once(vector)  # Each entry would be worked out again for every use.
    last = matrix.array.ndim - 1
    if last in matrix.batch:  # These are lanes, which make the vectors.
        spread = jnp.expand_dims(vector, range(len(batch), len(batch) + len(matrix.free)))
        return _rows_summed(matrix.by_rows.reshape(*batch, *matrix.sizes(matrix.free), k), spread)
    if last in matrix.summed:
        rows = matrix.by_rows.reshape(*batch, -1, k)
        return (
            _short_rows_summed(rows, vector) if k <= SHORT_ROW else _rows_summed(rows, vector[..., None, :])
        )
    return _rows_weighted(matrix.by_columns.reshape(*batch, k, -1), vector)


def _rows_summed(matrix: Array, vector: Array) -> Array:
    """matrix @ vector, a row at a time."""
    return computed_once(jnp.sum(matrix * vector, axis=-1, dtype=matrix.dtype))


def _rows_weighted(matrix: Array, vector: Array) -> Array:
    """vector @ matrix."""
    if matrix.shape[-1] < VECTOR_LENGTH:
        return _short_rows_weighted(matrix, vector)
    if matrix.ndim > 2:
        return _rows_summed(matrix.swapaxes(-1, -2), vector[..., None, :])
    # Each turn adds a few rows that lie far apart, so that each is the next of a stream through memory.
    streams = 8 if matrix.nbytes < NEAREST_CACHE_BYTES else 4
    turns = len(matrix) // streams

    def plus_rows(total: Array, places: Iterable[Any]) -> Array:
        return sum((_entry(vector, place) * _entry(matrix, place) for place in places), total)

    def turn(first: Array, total: Array) -> Array:
        return plus_rows(total, (first + stream * turns for stream in range(streams)))

    total = plus_rows(jnp.zeros_like(matrix[0]), range(turns * streams, len(matrix)))
    return computed_once(lax.fori_loop(jnp.uint32(0), jnp.uint32(turns), turn, total))


def _entry(array: Array, index: Any) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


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
    return lax.map(lambda row: _rows_weighted(right, row), left)
