"""Representations: how a learner's weights give values."""

from collections.abc import Callable
from typing import Any

from jaxtd.checks import InputError, suggest
from jaxtd.core.spaces import Space
from jaxtd.parts import nested
from jaxtd.values.base import Representation
from jaxtd.values.dense import FeatureFunction, Features, Fourier, Polynomials, RandomBinary
from jaxtd.values.libraries import is_module
from jaxtd.values.modules import Module
from jaxtd.values.networks import MLP, Network
from jaxtd.values.sparse import Afterstates, Aggregation, Table, Tiles

__all__ = [
    "MLP",
    "REPRESENTATIONS",
    "Afterstates",
    "Aggregation",
    "FeatureFunction",
    "Features",
    "Fourier",
    "Module",
    "Natural",
    "Network",
    "Polynomials",
    "RandomBinary",
    "Representation",
    "Table",
    "Tiles",
]

_MOST_TILED_DIMENSIONS = 3


class Natural(Representation):
    """The task's own features or tiles if it has any; else a table, tiles up to 3 dimensions, or an MLP."""

    def resolve(self, space: Space) -> Representation:
        if space.num_states is not None:
            return Table() if space.features is None else Features()
        if space.tiles is not None:
            return Tiles(tiles=space.tiles)
        return Tiles() if space.dimensions <= _MOST_TILED_DIMENSIONS else MLP()


REPRESENTATIONS: dict[str, Callable[..., Representation]] = {
    "natural": Natural,
    "table": Table,
    "aggregation": Aggregation,
    "tiles": Tiles,
    "afterstates": Afterstates,
    "features": Features,
    "random_binary": RandomBinary,
    "polynomial": Polynomials,
    "fourier": Fourier,
    "mlp": MLP,
}


def values_field(default: str | Representation) -> Any:
    """A field that holds a representation, given as one, by its name, or as an Equinox or Flax module."""

    def wrap(name: str, value: Any) -> Module:
        if not is_module(value):
            raise InputError(f"unknown {name} {value!r}; {suggest(value, REPRESENTATIONS)}")
        return Module(module=value)

    return nested(default, Representation, REPRESENTATIONS, or_else=wrap)
