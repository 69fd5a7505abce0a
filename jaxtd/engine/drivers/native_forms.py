"""Networks' operations, written as loops that can stand in a native function.

XLA hands convolutions, scatters and many products to its runtime or to a library, or makes scalar code.
Each form takes the operands and parameters of one of JAX's primitives, and may return `None` to leave it be.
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
from jaxtd.engine.drivers.products import Axes, product

Padding = Sequence[tuple[int, int]]
MOST_SCATTERED_TOGETHER = 1 << 15  # entries of a batch of arrays, which each step may have to copy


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
