"""Networks' operations, written as loops that can stand in a native function.

XLA hands products of matrices, convolutions and scatters to its runtime or to a library, or makes scalar code
of them. What it does well in a native function is a matrix times a vector. Each function here takes the
operands and parameters of one of JAX's primitives, and returns `None` to leave it as it is.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive

from jaxtd.core.compiling import computed_once
from jaxtd.core.indexing import Store, pick

Axes = Sequence[int]
Padding = Sequence[tuple[int, int]]
VECTOR_LENGTH = 16
# XLA reads eight neighbouring rows at once. That defeats prefetching, beyond the nearest cache.
STREAMED_BYTES, LONG_ROW, STREAMS = 32 << 10, 64, 4
MOST_SCATTERED_TOGETHER = 1 << 15  # entries of a batch of arrays, which each step may have to copy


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
    left, right = left.astype(dtype), right.astype(dtype)
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    if left_batch and left_summed:  # Each entry of the smaller factor would be worked out many times.
        left, right = (computed_once(left), right) if left.size < right.size else (left, computed_once(right))
    first, second = _Factor.of(left, left_batch, left_summed), _Factor.of(right, right_batch, right_summed)
    batch, rows, columns = first.sizes(first.batch), first.sizes(first.free), second.sizes(second.free)
    summed = first.sizes(first.summed)
    m, n, k = map(math.prod, (rows, columns, summed))
    if math.prod(batch) != 1 or k <= 1:
        left = first.by_rows.reshape(*batch, *rows, *[1] * len(columns), *summed)
        right = second.by_rows.reshape(*batch, *[1] * len(rows), *columns, *summed)
        total = jnp.sum(left * right, range(-len(summed), 0), dtype)
        return computed_once(total) if k > 1 else total
    if m <= 1 or n <= 1:
        vector, matrix = (first, second) if m <= 1 else (second, first)
        if not matrix.is_streamed:
            return lax.dot_general(left, right, dimension_numbers)
        stream = _rows_weighted if tuple(matrix.summed) == (0,) else _rows_summed
        return stream(matrix.array, computed_once(vector.array.ravel())).reshape(*batch, *rows, *columns)
    if m * _instructions(n) <= n * _instructions(m):
        result = _row_by_row(first.by_rows.reshape(m, k), second.by_columns.reshape(k, n))
    else:
        result = _row_by_row(second.by_rows.reshape(n, k), first.by_columns.reshape(k, m)).T
    return result.reshape(*batch, *rows, *columns)


class _Factor(NamedTuple):
    """An operand of a product, with its three kinds of axis."""

    array: Array
    batch: Axes
    summed: Axes
    free: Axes

    @classmethod
    def of(cls, array: Array, batch: Axes, summed: Axes) -> "_Factor":
        return cls(
            array, batch, summed, [axis for axis in range(array.ndim) if axis not in (*batch, *summed)]
        )

    @property
    def by_rows(self) -> Array:
        return self.array.transpose(*self.batch, *self.free, *self.summed)

    @property
    def by_columns(self) -> Array:
        return self.array.transpose(*self.batch, *self.summed, *self.free)

    @property
    def is_streamed(self) -> bool:
        is_matrix = self.array.ndim == 2 and len(self.summed) == 1
        return is_matrix and self.array.nbytes >= STREAMED_BYTES and self.array.shape[1] >= LONG_ROW

    def sizes(self, axes: Axes) -> list[int]:
        return [self.array.shape[axis] for axis in axes]


def _instructions(length: int) -> int:
    """What it costs to add a multiple of a row: a load, whole vectors, and the last entries one by one."""
    return 1 + sum(divmod(length, VECTOR_LENGTH))


def _rows_summed(matrix: Array, vector: Array) -> Array:
    """matrix @ vector."""
    return computed_once(jnp.sum(matrix * vector[None], axis=1))


def _rows_weighted(matrix: Array, weights: Array) -> Array:
    """weights @ matrix, read as a few streams that lie far apart."""
    turns = len(matrix) // STREAMS

    def add_rows(turn: Array, total: Array) -> Array:
        for stream in range(STREAMS):
            row = turn + stream * turns
            total += _entry(weights, row) * _entry(matrix, row)
        return total

    rest = weights[turns * STREAMS :] @ matrix[turns * STREAMS :]
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(turns), add_rows, rest)


def _entry(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _row_by_row(left: Array, right: Array) -> Array:
    return lax.map(lambda row: row @ right, left)


def convolution(
    image: Array,
    kernel: Array,
    *,
    window_strides: Axes,
    padding: Padding,
    lhs_dilation: Axes,
    rhs_dilation: Axes,
    dimension_numbers: lax.ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
    preferred_element_type: Any,
    **_: Any,
) -> Array:
    """`lax.conv_general_dilated`, as a product of the kernel with the image's patches."""
    image_axes, kernel_axes, result_axes = dimension_numbers
    image, kernel = image.transpose(image_axes), kernel.transpose(kernel_axes)
    (filters, channels, *window), groups = kernel.shape, feature_group_count * batch_group_count
    if batch_group_count > 1:
        image = image.reshape(groups, len(image) // groups, channels, *image.shape[2:]).swapaxes(1, 2)
    else:
        image = jnp.moveaxis(image.reshape(len(image), groups, channels, *image.shape[2:]), 0, 2)
    spaces = [(before, after, gap - 1) for (before, after), gap in zip(padding, lhs_dilation, strict=True)]
    image = lax.pad(image, jnp.zeros((), image.dtype), [(0, 0, 0)] * 3 + spaces)
    result = product(
        kernel.reshape(groups, filters // groups, channels, -1),
        _patches(image, window, window_strides, rhs_dilation),  # [entry, group, channel, image, *position]
        dimension_numbers=(((3, 2), (0, 2)), ((0,), (1,))),
        preferred_element_type=preferred_element_type,
    )
    result = result.reshape(filters, *result.shape[2:]).swapaxes(0, 1)
    return result.transpose(np.argsort(result_axes))


def pooling_gradient(
    errors: Array,
    pooled: Array,
    *,
    select_prim: Any,
    window_dimensions: Axes,
    window_strides: Axes,
    padding: Padding,
    **_: Any,
) -> Array:
    """The gradient of pooling by the largest or the least: each window's error goes to its first winner."""

    def patches(array: Array, beyond: float) -> Array:
        padded = jnp.pad(array, padding, constant_values=beyond)
        return _patches(padded, window_dimensions, window_strides, [1] * array.ndim)

    winners = patches(pooled if select_prim is lax.ge_p else -pooled, -jnp.inf).argmax(0, keepdims=True)
    places = patches(jnp.arange(pooled.size).reshape(pooled.shape), pooled.size)
    return _one_by_one(jnp.add, jnp.zeros_like(pooled), jnp.take_along_axis(places, winners, 0), errors)


def _patches(array: Array, window: Axes, strides: Axes, gaps: Axes) -> Array:
    """For each entry of a window that slides over the last axes, what it sees at every position."""
    leading = array.ndim - len(window)
    offsets = np.indices(window).reshape(len(window), -1).T * gaps
    spans = [*array.shape[:leading], *np.maximum(array.shape[leading:] - offsets[-1], 0)]
    array = computed_once(array)

    def seen(offset: Array) -> Array:
        block = lax.dynamic_slice(
            array, [jnp.uint32(0)] * leading + list(offset), spans, allow_negative_indices=False
        )
        return lax.slice(block, [0] * array.ndim, spans, [1] * leading + list(strides))

    return lax.map(seen, offsets.astype(np.uint32))


def scatter(
    array: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: lax.ScatterDimensionNumbers,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Sequence[Array],
    **_: Any,
) -> Array | None:
    """A scatter, such as the gradient of an indexed read, as a loop."""
    is_one_write = math.prod(indices.shape[:-1]) == 1
    if is_one_write or (dimension_numbers.operand_batching_dims and array.size > MOST_SCATTERED_TOGETHER):
        return None

    def combine(old: Array, update: Array) -> Array:
        return jax.core.eval_jaxpr(update_jaxpr, update_consts, old, update)[0] if update_jaxpr else update

    def added(updates: Array) -> Array:
        return lax.scatter_add(
            jnp.zeros(array.shape, jnp.int32), indices, updates, dimension_numbers, mode=mode
        )

    # The transpose reads for each update the number of the entry that it reaches, or 0 if it is dropped.
    numbers = jnp.arange(1, array.size + 1, dtype=jnp.int32).reshape(array.shape)
    (reached,) = jax.linear_transpose(added, jnp.zeros(updates.shape, jnp.int32))(numbers)
    return _one_by_one(combine, array, reached - 1, updates)


def _one_by_one(
    combine: Callable[[Array, Array], Array], array: Array, places: Array, updates: Array
) -> Array:
    """`array`, with each update combined into its flat place. A place out of range is passed over."""
    places, updates = places.ravel().astype(jnp.uint32), updates.ravel()

    def update(turn: Array, flat: Store) -> Store:
        place = pick(places, turn)
        old = flat.get(place)
        return flat.set((place,), jnp.where(place < array.size, combine(old, pick(updates, turn)), old))

    if not (updates.size and array.size):
        return array
    return lax.fori_loop(0, updates.size, update, Store(array.ravel())).value.reshape(array.shape)


_SCATTERS = (
    lax.scatter_p,
    lax.scatter_add_p,
    lax.scatter_sub_p,
    lax.scatter_mul_p,
    lax.scatter_min_p,
    lax.scatter_max_p,
)
NATIVE_FORMS: dict[Primitive, Callable[..., Array | None]] = {
    lax.dot_general_p: product,
    lax.conv_general_dilated_p: convolution,
    lax.select_and_scatter_add_p: pooling_gradient,
    **dict.fromkeys(_SCATTERS, scatter),
}
