"""Settings that share a trajectory, run as lanes of one simulation.

In prediction nothing that a learner does changes what happens next. One seed's episodes, indices and
loop counts then serve all settings, and only the arrays that depend on a setting need an axis for it.
That axis goes last, where a CPU's vector instructions and a GPU's loads want it. `vmap` of a whole loop
would put it first, so each move is mapped by itself, inside the loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.layout import Layout, with_layout_constraint

from jaxtd.core.indexing import select
from jaxtd.engine.simulation import Carry, Simulation, Streams

Axes = tuple[int | None, ...]
Move = Callable[..., Carry]


class Lanes:
    """Applies a simulation's moves to all its lanes. `axes` is −1 for each of its leaves that has them.

    If `pinned`, XLA must keep the lanes last in memory too.
    """

    def __init__(self, simulation: Simulation, axes: Axes = (), *, pinned: bool = False) -> None:
        self.simulation, self._pinned = simulation, pinned
        self._structure: Any
        self._leaves, self._structure = jax.tree.flatten(simulation)
        self._axes = list(axes)
        self.shape = next(
            ((leaf.shape[-1],) for leaf, axis in zip(self._leaves, axes, strict=False) if axis), ()
        )
        if self.shape:
            self._carry_structure, self._carry_axes = self._find_lanes()

    def start(self, streams: Streams) -> Carry:
        """The run before its first step."""
        if not self.shape:
            return self.simulation.start(streams)

        def start(leaves: list[Array]) -> list[Array]:
            return jax.tree.leaves(self._structure.unflatten(leaves).start(streams))

        return self._carry_structure.unflatten(jax.vmap(start, (self._axes,), self._carry_axes)(self._leaves))

    def move(self, move: Move, carry: Carry, *shared: Any) -> Carry:
        """`move(simulation, carry, *shared)` in every lane."""
        if not self.shape:
            return move(self.simulation, carry, *shared)
        moved = self._map(lambda *lane: jax.tree.leaves(move(*lane, *shared)), carry, self._carry_axes)
        if self._pinned:
            moved = [_lanes_last(x) if axis else x for x, axis in zip(moved, self._carry_axes, strict=True)]
        return self._carry_structure.unflatten(moved)

    def read(self, read: Callable[[Simulation, Carry], Any], carry: Carry, axis: int | None = -1) -> Any:
        """`read(simulation, carry)` in every lane, along `axis`; `None` for what all lanes share."""
        return self._map(read, carry, axis) if self.shape else read(self.simulation, carry)

    def _map(self, function: Callable[[Simulation, Carry], Any], carry: Carry, out_axes: Any) -> Any:
        def in_one_lane(leaves: list[Array], carried: list[Array]) -> Any:
            return function(self._structure.unflatten(leaves), self._carry_structure.unflatten(carried))

        return jax.vmap(in_one_lane, (self._axes, self._carry_axes), out_axes)(
            self._leaves, jax.tree.leaves(carry)
        )

    def _find_lanes(self) -> tuple[Any, list[int | None]]:
        """Ask `vmap` which parts of the carry come to depend on a setting in a loop of every move."""
        found: list[Any] = []

        @custom_vmap
        def report(lane: Array, carry: Carry) -> Array:
            return lane

        @report.def_vmap
        def _(size: int, batched: list[Any], lane: Array, carry: Carry) -> tuple[Array, bool]:
            found.append(batched[1])
            return lane, True

        def trace(lane: Array, leaves: list[Array]) -> Array:
            simulation, streams = self._structure.unflatten(leaves), Streams.of(jnp.uint32(0))

            def every_move(carry: Carry) -> Carry:
                moved = [simulation.advance(carry, streams.at(0)), simulation.next_episode(carry, streams)]
                if simulation.defers:
                    moved += (
                        simulation.look_back(carry, jnp.int32(0)),
                        simulation.catch_up(carry, jnp.int32(0)),
                    )
                return functools.reduce(functools.partial(select, carry.world.over), moved)

            return report(lane, lax.while_loop(lambda _: False, every_move, simulation.start(streams)))

        jax.eval_shape(jax.vmap(trace, (0, self._axes)), jnp.zeros(self.shape), self._leaves)
        flags, structure = jax.tree.flatten(found[0])
        return structure, [-1 if flag else None for flag in flags]


def _lanes_last(array: Array) -> Array:
    """`vmap` leaves transposes behind, from which XLA may infer the opposite layout."""
    return with_layout_constraint(array, Layout(tuple(range(array.ndim)))) if array.ndim > 1 else array
