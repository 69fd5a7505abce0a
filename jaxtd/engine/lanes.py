"""A trajectory: one seed's run of one setting, or of many as lanes.

In prediction nothing that a learner does changes what happens next. One seed's episodes, indices and
loop counts then serve all settings, and only the arrays that depend on a setting need an axis for it.
That axis goes last, where a CPU's vector instructions and a GPU's loads want it. `vmap` of a whole loop
would put it first, so each move is mapped by itself, inside the loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from jaxtd.core.compiling import batched_results
from jaxtd.core.indexing import select
from jaxtd.engine.simulation import Carry, Ending, Simulation
from jaxtd.engine.streams import Streams

Axes = Sequence[int | None]
Move = Callable[..., Carry]


class CarryLayout(NamedTuple):
    """What a trajectory's carry holds, found once for a program by tracing every move.

    A leaf that is one of the simulation's own, and that no move changes, is left out of the carry as `None`.
    """

    simulation: Any  # its structure
    axes: Axes  # −1 for each of the simulation's leaves that has lanes
    lanes: tuple[int, ...]
    carry: Any  # its structure, with nothing left out
    sources: Sequence[int | None]  # for each leaf of the carry, the simulation's leaf that stands for it
    generators: Sequence[
        Any
    ]  # for each leaf of the carry that is a random key, and so is carried as its bits
    carried_axes: Axes  # −1 for each leaf that is carried and has lanes
    blank: Carry  # the carry's shapes
    weights: Any  # the shapes of one lane's

    @classmethod
    def of(cls, structure: Any, leaves: Sequence[Any], axes: Axes) -> "CarryLayout":
        """The layout for a simulation with these `leaves`, or their shapes."""
        lanes = next(((leaf.shape[-1],) for leaf, axis in zip(leaves, axes, strict=True) if axis), ())
        found: dict[str, Any] = {}

        def trace(leaves: list[Array]) -> list[Array]:
            simulation, streams = structure.unflatten(leaves), Streams.of(jnp.uint32(0))
            start = simulation.start(streams)
            first, found["structure"] = jax.tree.flatten(start)
            found["generators"] = [jax.random.key_impl(leaf) if _is_key(leaf) else None for leaf in first]
            found["shapes"], found["weights"] = _shapes((first, simulation.learner.weights(start.state)))
            own = {id(leaf): index for index, leaf in enumerate(leaves)}

            def move(carry: Carry) -> Carry:
                moved = _every_move(simulation, carry, streams)
                pairs = zip(first, jax.tree.leaves(carry), jax.tree.leaves(moved), strict=True)
                found["sources"] = [own.get(id(leaf)) if old is new else None for leaf, old, new in pairs]
                return moved

            # The loop has `vmap` find which leaves come to depend on a setting, however many moves it takes.
            return jax.tree.leaves(lax.while_loop(lambda _: False, move, start))

        if lanes:
            laned = batched_results(trace, list(leaves), list(axes), *lanes)
        else:
            laned = [False] * len(jax.eval_shape(trace, list(leaves)))
        columns = list(zip(found["sources"], found["shapes"], laned, strict=True))
        blank = [x.update(shape=x.shape + lanes * has) if at is None else None for at, x, has in columns]
        return cls(
            simulation=structure,
            axes=list(axes),
            lanes=lanes,
            carry=found["structure"],
            sources=found["sources"],
            generators=found["generators"],
            carried_axes=[-1 if has else None for source, _, has in columns if source is None],
            blank=found["structure"].unflatten(blank),
            weights=found["weights"],
        )


class Trajectory:
    """Applies a simulation's moves to all its lanes. If `pinned`, XLA must keep them last in memory too."""

    def __init__(self, layout: CarryLayout, leaves: Sequence[Array], *, pinned: bool = False) -> None:
        self.layout, self._leaves, self._pinned = layout, list(leaves), pinned
        self.simulation: Simulation = layout.simulation.unflatten(leaves)

    @classmethod
    def of(cls, simulation: Simulation) -> "Trajectory":
        """A single setting's."""
        leaves, structure = jax.tree.flatten(simulation)
        return cls(CarryLayout.of(structure, leaves, [None] * len(leaves)), leaves)

    def start(self, streams: Streams) -> Carry:
        """The run before its first step."""

        def start(leaves: list[Array]) -> list[Array]:
            return self._carried(self.layout.simulation.unflatten(leaves).start(streams))

        if self.layout.lanes:
            return self._carry(jax.vmap(start, (self.layout.axes,), self.layout.carried_axes)(self._leaves))
        return self._carry(start(self._leaves))

    def move(self, move: Move, carry: Carry, *shared: Any) -> Carry:
        """`move(simulation, carry, *shared)` in every lane."""
        axes = self.layout.carried_axes
        moved = self.read(lambda *lane: self._carried(move(*lane, *shared)), carry, axes)
        if self._pinned:
            moved = [_lanes_last(leaf) if axis else leaf for leaf, axis in zip(moved, axes, strict=True)]
        return self._carry(moved)

    def read(self, read: Callable[[Simulation, Carry], Any], carry: Carry, axis: Any = -1) -> Any:
        """`read(simulation, carry)` in every lane, along `axis`; `None` for what all lanes share."""
        layout = self.layout

        def in_one_lane(leaves: list[Array], carried: list[Array]) -> Any:
            rest = iter(carried)
            whole = [
                _restored(next(rest), generator) if source is None else leaves[source]
                for source, generator in zip(layout.sources, layout.generators, strict=True)
            ]
            return read(layout.simulation.unflatten(leaves), layout.carry.unflatten(whole))

        mapped = (
            jax.vmap(in_one_lane, (layout.axes, layout.carried_axes), axis) if layout.lanes else in_one_lane
        )
        return mapped(self._leaves, jax.tree.leaves(carry))

    def finish(self, carry: Carry) -> Ending:
        """Each lane's ending, along a first axis."""
        ending = self.read(Simulation.finish, carry)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), ending) if self.layout.lanes else ending

    def _carried(self, whole: Carry) -> list[Array]:
        pairs = zip(jax.tree.leaves(whole), self.layout.sources, strict=True)
        return [_as_numbers(leaf) for leaf, source in pairs if source is None]

    def _carry(self, carried: list[Array]) -> Carry:
        return jax.tree.unflatten(jax.tree.structure(self.layout.blank), carried)


def _every_move(simulation: Simulation, carry: Carry, streams: Streams) -> Carry:
    zero = jnp.int32(0)
    moved = [
        simulation.advance(carry, streams.at(jnp.uint32(0))),
        simulation.next_episode(carry, streams),
        simulation.next_record(carry),
    ]
    if simulation.defers:
        moved += simulation.look_back(carry, zero), simulation.catch_up(carry, zero)
    return functools.reduce(functools.partial(select, carry.world.over), moved)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def _as_numbers(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _restored(leaf: Array, generator: Any) -> Array:
    return leaf if generator is None else jax.random.wrap_key_data(leaf, impl=generator)


def _shapes(tree: Any) -> Any:
    numbers = jax.tree.map(_as_numbers, tree)
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)), numbers)


def _lanes_last(array: Array) -> Array:
    """`vmap` leaves transposes behind, from which XLA may infer the opposite layout."""
    return with_layout_constraint(array, Layout(tuple(range(array.ndim)))) if array.ndim > 1 else array
