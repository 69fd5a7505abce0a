"""Loops whose length depends on the data, and what `vmap` makes of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxtd.core.compiling import batched_results, current_target

T = TypeVar("T")


def repeat_while(condition: Callable[[T], Array], change: Callable[[T], T], carry: T) -> T:
    """A loop that goes on `in_any_run`, and whose functions close over no array.

    `vmap` would put a batch first in its carry, and so transpose every table that has lanes, at every step.
    """

    def plain(carry: T) -> T:
        return lax.while_loop(lambda carry: in_any_run(condition(carry)), change, carry)

    if current_target() != "native":
        return plain(carry)
    loop = custom_vmap(plain)

    @loop.def_vmap
    def _(size: int, batched: list[Any], carry: T) -> tuple[T, Any]:
        (leaves, structure), given = jax.tree.flatten(carry), jax.tree.leaves(batched)

        def on_leaves(leaves: list[Array]) -> list[Array]:
            return jax.tree.leaves(change(jax.tree.unflatten(structure, leaves)))

        def forever(leaves: list[Array]) -> list[Array]:
            return lax.while_loop(lambda _: False, on_leaves, leaves)

        laned = batched_results(forever, leaves, [0 if flag else None for flag in given], size)
        axes = [-1 if flag else None for flag in laned]
        leaves = jax.vmap(
            lambda same: same, ([0 if flag else None for flag in given],), axes, axis_size=size
        )(leaves)
        goes_on = jax.vmap(
            lambda leaves: in_any_run(condition(jax.tree.unflatten(structure, leaves))), (axes,), None
        )
        leaves = lax.while_loop(goes_on, jax.vmap(on_leaves, (axes,), axes), leaves)
        first = [
            jnp.moveaxis(leaf, -1, 0) if flag else leaf for leaf, flag in zip(leaves, laned, strict=True)
        ]
        return jax.tree.unflatten(structure, first), jax.tree.unflatten(structure, laned)

    return loop(carry)


@custom_vmap
def in_any_run(flag: Array) -> Array:
    """Under `vmap`, one flag for the batch. With one for each run, a loop copies its carry every time."""
    return flag


@in_any_run.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_run(flags.any()), False


@custom_vmap
def in_any_lane(flag: Array, index: Array) -> Array:
    """Under `vmap`, one flag for a batch that shares `index`, as the settings on one trajectory do."""
    return flag


@in_any_lane.def_vmap
def _(size: int, batched: list[bool], flags: Array, index: Array) -> tuple[Array, bool]:
    if batched[1]:
        return flags if batched[0] else jnp.broadcast_to(flags, size), True
    return in_any_lane(flags.any(), index), False


@custom_vmap
def own_turn(flag: Array) -> Array:
    """`flag`, inside a loop that runs while it is `in_any_run`. Without a batch it is then a constant."""
    return jnp.bool_(True)


@own_turn.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return flags, True
