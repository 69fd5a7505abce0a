"""A block of settings × seeds, as a driver sees it: a list of trajectories."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.indexing import pick
from jaxtd.engine.lanes import Form
from jaxtd.engine.simulation import Ending, Simulation
from jaxtd.engine.streams import Streams

Varies = Literal["setting", "seed"] | None
Output = tuple[tuple[Array, ...], Ending]  # each metric's measurements [B, T, ..., L], and the endings [B, L]


class Shape(NamedTuple):
    """How a block is laid out."""

    settings: int
    seeds: int
    in_lanes: bool  # A seed's settings share one trajectory.
    width: int  # trajectories that advance together

    @property
    def rows(self) -> int:
        """The trajectories."""
        return self.seeds * (1 if self.in_lanes else self.settings)

    def cut(self, factor: int) -> "Shape":
        """A block with at most 1 / `factor` of the runs, or with one."""
        settings = max(1, self.settings * min(self.seeds, factor) // factor)
        smaller = self._replace(settings=settings, seeds=max(1, self.seeds // factor))
        return smaller._replace(width=min(self.width, smaller.rows))


class Batch(NamedTuple):
    """A block's inputs. A leaf that varies has a last axis of settings, or a first of seeds."""

    form: Form
    shape: Shape
    varies: Sequence[Varies]
    keep_weights: bool
    leaves: Sequence[Any]
    seeds: Any
    counts: Any  # the settings and seeds that are not padding

    @property
    def simulation(self) -> Simulation:
        """A simulation for what all trajectories have in common."""
        pairs = zip(self.leaves, self.varies, strict=True)
        return self.form.simulation.unflatten([leaf[0] if by == "seed" else leaf for leaf, by in pairs])

    @property
    def wanted(self) -> Array:
        """The number of trajectories that are not padding."""
        return self.counts[1] * (1 if self.shape.in_lanes else self.counts[0])

    def row_of(self, number: Array) -> Array:
        """The row of the `number`-th wanted trajectory. Those of one setting come together."""
        if self.shape.in_lanes:
            return number
        return jax.lax.rem(number, self.counts[1]) * self.shape.settings + jax.lax.div(number, self.counts[1])

    def inputs(self, row: Array) -> tuple[list[Any], Streams]:
        """A trajectory's own leaves, with `None` for those that all share, and its random streams."""
        seed, setting = (row, None) if self.shape.in_lanes else divmod(row, self.shape.settings)

        def own(leaf: Array, varies: Varies) -> Array | None:
            if varies == "setting" and setting is not None:
                return pick(jnp.moveaxis(leaf, -1, 0), setting)
            return pick(leaf, seed) if varies == "seed" else None

        return list(map(own, self.leaves, self.varies)), Streams.of(pick(self.seeds, seed))

    def with_own(self, own: Sequence[Any]) -> list[Array]:
        """All of a trajectory's leaves."""
        return [shared if leaf is None else leaf for leaf, shared in zip(own, self.leaves, strict=True)]

    def kept(self, ending: Ending) -> Ending:
        """What the study wants of an ending."""
        return ending if self.keep_weights else ending._replace(weights=None)

    def arranged(self, records: tuple[Array, ...], endings: Ending) -> Output:
        """The output, from arrays with a first axis of rows."""
        shape = self.shape

        def by_seed(rows: Array) -> Array:
            rows = rows[: shape.rows]
            return rows if shape.in_lanes else rows.reshape(shape.seeds, shape.settings, *rows.shape[1:])

        records, endings = jax.tree.map(by_seed, (records, endings))
        return records if shape.in_lanes else tuple(jnp.moveaxis(r, 1, -1) for r in records), endings


def blank_records(form: Form, simulation: Simulation, *leading: int) -> tuple[Array, ...]:
    """Room for each metric's measurements."""
    return tuple(
        jnp.zeros((*leading, *simulation.measured_shape(m), *form.lanes)) for m in simulation.metrics
    )


def zeros(shapes: Any, *leading: int) -> Any:
    """Zeros of these shapes, with more axes in front."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
