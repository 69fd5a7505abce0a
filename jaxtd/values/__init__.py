"""Representations: how a learner's weights give values."""

from collections.abc import Callable

from jaxtd.core.spaces import Space
from jaxtd.values.base import Representation
from jaxtd.values.dense import FeatureFunction, Features, Fourier, Polynomials, RandomBinary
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
    """The task's own features or tiles; else a table, or for vectors tiles up to 3 dimensions, or an MLP."""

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
