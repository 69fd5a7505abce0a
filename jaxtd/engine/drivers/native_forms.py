"""Networks' operations, written as loops that can stand in a native function.

XLA hands products of matrices, convolutions and scatters to its runtime or to a library, or makes scalar code
of them. What it does well in a native function is a matrix times a vector. Each function here takes the
operands and parameters of one of JAX's primitives, and returns `None` to leave it as it is.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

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
    first, batch, rows, summed = _arranged(left, left_batch, left_summed)
    second, _, columns, _ = _arranged(right, right_batch, right_summed)
    m, n, k = map(math.prod, (rows, columns, summed))
    if math.prod(batch) != 1 or k <= 1:
        first = first.reshape(*batch, *rows, *[1] * len(columns), *summed)
        second = second.reshape(*batch, *[1] * len(rows), *columns, *summed)
        total = jnp.sum(first * second, range(-len(summed), 0), dtype)
        return computed_once(total) if k > 1 else total
    if m <= 1 or n <= 1:
        return lax.dot_general(left, right, dimension_numbers)
    first, second = first.reshape(m, k), second.reshape(n, k)
    if m * _instructions(n) <= n * _instructions(m):
        return _row_by_row(first, second.T).reshape(*batch, *rows, *columns)
    return _row_by_row(second, first.T).T.reshape(*batch, *rows, *columns)


def _arranged(array: Array, batch: Axes, summed: Axes) -> tuple[Array, list[int], list[int], list[int]]:
    """`array` with its batch axes first and its summed axes last, and the shapes of the three groups."""
    free = [axis for axis in range(array.ndim) if axis not in (*batch, *summed)]
    first, middle, last = ([array.shape[axis] for axis in axes] for axes in (batch, free, summed))
    return array.transpose(*batch, *free, *summed), first, middle, last


def _instructions(length: int) -> int:
    """What a row of this length costs: whole vectors, and then its last entries one by one."""
    return sum(divmod(length, VECTOR_LENGTH))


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
    places = _windows(image.shape[2:], window, window_strides, padding, lhs_dilation, rhs_dilation)
    if batch_group_count > 1:
        image = image.reshape(groups, len(image) // groups, channels, -1)
    else:
        image = image.reshape(len(image), groups, channels, -1).swapaxes(0, 1)
    patches = _read(image, places, 0)  # [group, image, channel, place in the window, *positions]
    result = product(
        kernel.reshape(groups, filters // groups, channels, -1),
        patches,
        dimension_numbers=(((2, 3), (2, 3)), ((0,), (0,))),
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
    ones = [1] * pooled.ndim
    places = _windows(pooled.shape, window_dimensions, window_strides, padding, ones, ones)
    scores = pooled.ravel() if select_prim is lax.ge_p else -pooled.ravel()
    winners = jnp.argmax(_read(scores, places, -jnp.inf), axis=0, keepdims=True)
    return _one_by_one(jnp.add, jnp.zeros_like(pooled), jnp.take_along_axis(places, winners, 0), errors)


def _windows(
    shape: Axes, window: Axes, strides: Axes, padding: Padding, spread: Axes, window_spread: Axes
) -> np.ndarray:
    """Where each entry of each window lies in a flat array [entry, *positions]. Padding lies past its end."""
    places, inside = np.zeros((), np.int32), np.ones((), bool)
    for length, size, stride, (before, after), gap, window_gap in zip(
        shape, window, strides, padding, spread, window_spread, strict=True
    ):
        offsets = np.arange(size) * window_gap
        starts = np.arange(-before, (length - 1) * gap + 1 + after - offsets[-1], stride)
        index, between = np.divmod(np.add.outer(offsets, starts), gap)
        places = np.add.outer(places * length, index)
        inside = np.logical_and.outer(inside, (between == 0) & (index >= 0) & (index < length))
    places = np.where(inside, places, math.prod(shape)).astype(np.uint32)
    places = places.transpose(*range(0, places.ndim, 2), *range(1, places.ndim, 2))
    return places.reshape(math.prod(window), *places.shape[len(window) :])


def _read(array: Array, places: np.ndarray, padding: float) -> Array:
    """The entries at `places` along the last axis, which `padding` lengthens by one."""
    padded = jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 1)], constant_values=padding)
    return computed_once(padded).at[..., places].get(mode="promise_in_bounds")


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
