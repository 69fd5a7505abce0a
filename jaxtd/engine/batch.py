"""A block of settings × seeds, as a driver sees it: a list of trajectories, one in each row."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.engine.lanes import CarryLayout
from jaxtd.engine.simulation import Ending, Simulation
from jaxtd.engine.streams import Streams

# A leaf has a first axis of rows, or a last axis of lanes, or is the same for the whole block.
Axis = Literal["row", "lane"] | None


class BlockShape(NamedTuple):
    """The room in a block's program. It serves any block that fits."""

    rows: int
    lanes: int  # settings that share each trajectory
    width: int  # trajectories that advance together
    records: int  # of all rows together
    never_alone: bool = False  # Even the last runs step together, which leaves less to compile.

    @property
    def in_lanes(self) -> bool:
        """Whether arrays that depend on the setting have an axis for it."""
        return self.lanes > 1


class Output(NamedTuple):
    """What a block leaves behind. Its arrays have a first axis of rows, and then one of lanes if any."""

    records: Any  # for each metric [record, ..., lane], with the records of one row after another's
    diverged: Any
    cut_episodes: Any
    steps: Any
    laps: Any  # of the count of steps, where it could pass 2³²
    weights: dict[str, Any]

    @classmethod
    def of(cls, ending: Ending, keep_weights: bool) -> "Output":
        """What a study wants of an ending. It has no records."""
        paths = jax.tree.leaves_with_path(ending.weights) if keep_weights else []
        weights = {
            "_".join(["weights", *(jax.tree_util.keystr((key,), simple=True) for key in path)]): leaf
            for path, leaf in paths
        }
        return cls(None, ending.diverged, ending.cut_episodes, ending.clock.step, ending.clock.laps, weights)


class Batch(NamedTuple):
    """A block's inputs."""

    layout: CarryLayout
    shape: BlockShape
    axes: Sequence[Axis]
    keep_weights: bool
    leaves: Sequence[Any]
    seeds: Any
    wanted: Any  # the rows that are not padding

    @property
    def simulation(self) -> Simulation:
        """A simulation for what all trajectories have in common."""
        pairs = zip(self.leaves, self.axes, strict=True)
        return self.layout.simulation.unflatten([leaf[0] if axis == "row" else leaf for leaf, axis in pairs])

    def inputs(self, row: Array) -> tuple[list[Any], Rng]:
        """A trajectory's own leaves, with `None` for those that all share, and its streams' words."""
        pairs = zip(self.leaves, self.axes, strict=True)
        own = [pick(leaf, row) if axis == "row" else None for leaf, axis in pairs]
        return own, Streams.words(pick(self.seeds, row))

    def with_own(self, own: Sequence[Any]) -> list[Array]:
        """All of a trajectory's leaves."""
        return [shared if leaf is None else leaf for leaf, shared in zip(own, self.leaves, strict=True)]

    def blank_output(self) -> Output:
        """The output before any run."""
        layout, zero = self.layout, jnp.int32(0)
        ending = Ending(jnp.bool_(False), zero, layout.blank.world.clock, zero, layout.weights)
        endings = zeros(Output.of(ending, self.keep_weights), self.shape.rows, *layout.lanes)
        return endings._replace(records=blank_records(layout, self.simulation, self.shape.records))


def blank_records(layout: CarryLayout, simulation: Simulation, records: int) -> tuple[Array, ...]:
    """Room for each metric's measurements."""
    return tuple(
        jnp.zeros((records, *simulation.measured_shape(m), *layout.lanes)) for m in simulation.metrics
    )


def zeros(shapes: Any, *leading: int) -> Any:
    """Zeros of these shapes, with more axes in front."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
