"""Values that are a sum of a few weights: tables, state aggregation, tile coding and afterstates."""

import functools
import math
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_integer
from jaxtd.core.compiling import computed_once
from jaxtd.core.indexing import Index, Store, pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import field, integer
from jaxtd.values.base import MAX_WEIGHTS, Representation, Shape, require_size, require_states
from jaxtd.values.bounds import HOW_TO_LIST, Bounded

_GOLDEN = np.uint32(0x9E3779B1)  # odd, and 2³² over the golden ratio, so that its multiples spread evenly


class Partitions(Representation):
    """One or more partitions of the observations into cells, with a weight for each cell."""

    linear = True
    sparse = True

    def shape(self, space: Space) -> tuple[int, int]:
        """The number of partitions, and of cells in each."""
        raise NotImplementedError

    def cells(self, space: Space, observation: Array) -> Array:
        """The observation's cell in each partition."""
        raise NotImplementedError

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_size(self, operator.mul(*self.shape(space)), outputs)

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        partitions, cells = self.shape(context)
        return jnp.full((partitions * cells, *outputs), initial_value / partitions, float)

    def apply(self, context: Space, weights: Array, observation: Array) -> Array:
        return self.value(context, weights, observation, ())

    def value(self, context: Space, weights: Array, observation: Array, output: Index) -> Array:
        active = [Store(weights).get(*entry) for entry in self.entries(context, observation, output)]
        return functools.reduce(operator.add, active)

    def entries(self, context: Space, observation: Array, output: Index) -> list[Index]:
        size = self.shape(context)[1]
        return [(i * size + cell, *output) for i, cell in enumerate(self.cells(context, observation))]


class Table(Partitions):
    """A weight for each state, or each state and action."""

    def shape(self, space: Space) -> tuple[int, int]:
        return 1, require_states(self, space)

    def cells(self, space: Space, observation: Array) -> Array:
        return observation[None]


class Aggregation(Partitions):
    """A weight for each of `groups` equal runs of neighbouring states."""

    groups: int = integer(10, low=1)

    def shape(self, space: Space) -> tuple[int, int]:
        if self.groups > (states := require_states(self, space)):
            raise InputError(f"groups = {self.groups} exceeds the environment's {states} states; lower it")
        return 1, self.groups

    def cells(self, space: Space, observation: Array) -> Array:
        states = require_states(self, space)
        return pick((np.arange(states) * self.groups // states).astype(np.int32), observation)[None]


def _check_tiles(name: str, value: Any) -> int | tuple[int, ...]:
    if isinstance(value, list | tuple) or np.ndim(value):
        return tuple(check_integer(f"each entry of {name}", count, low=1) for count in value)
    return check_integer(name, value, low=1)


class Tiles(Bounded, Partitions):
    """Tile coding: `tilings` grids, `tiles` to each range, offset by (1, 3, 5, …) / tilings of a tile.

    `tiles` is one count, or one for each dimension. If the grids would need over `size` weights for each
    action, they are hashed into that many.
    """

    tilings: int = integer(8, low=1, high=256)
    tiles: int | tuple[int, ...] = field(8, static=True, check=_check_tiles)
    size: int | None = integer(None, low=1)

    def validate(self) -> None:
        if self.size is not None and self.size < self.tilings:
            raise InputError(f"size = {self.size} is less than a weight for each of {self.tilings} tilings")
        if int(np.max(self.tiles, initial=1)) * self.tilings > MAX_WEIGHTS:
            raise InputError(f"tiles × tilings is over {MAX_WEIGHTS:,}; make it coarser")

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        self.check_bounds(space)
        if len(self._counts(space)) != space.dimensions:
            raise InputError(
                f"tiles must be one count or {space.dimensions}, one per dimension, not {self.tiles}; "
                f"a plain list is an axis, so {HOW_TO_LIST}"
            )
        advice = "make it coarser, or hash it with size = 65536"
        require_size(self, operator.mul(*self.shape(space)), outputs, advice)

    def shape(self, space: Space) -> tuple[int, int]:
        grid = math.prod(self._sides(space))
        return self.tilings, grid if self.size is None else min(grid, self.size // self.tilings)

    def cells(self, space: Space, observation: Array) -> Array:
        # Counting in steps of 1 / tilings of a tile keeps the offsets exact.
        resolution = np.array(self._counts(space), np.int32) * self.tilings
        position = self._position(space, observation)
        fine = jnp.clip((position * resolution.astype(position.dtype)).astype(jnp.int32), 0, resolution - 1)
        tilings, room = np.arange(self.tilings, dtype=np.uint32), self.shape(space)[1]
        sides = self._sides(space)
        # Each tiling is hashed into its own weights, so that an observation's weights stay distinct.
        hashed = room < math.prod(sides)
        # A cell is a number whose digits are its tiles. In a large base it wraps round, which starts a hash.
        cell = jnp.asarray(tilings) if hashed else jnp.zeros_like(tilings)
        for dimension, coordinate in enumerate(computed_once(fine)):
            offsets = tilings * (2 * dimension + 1) % self.tilings
            base = _GOLDEN if hashed else sides[dimension]
            cell = cell * base + (coordinate.astype(jnp.uint32) + offsets) // self.tilings
        return (_scrambled(cell) % room if hashed else cell).astype(jnp.int32)

    def _counts(self, space: Space) -> tuple[int, ...]:
        return self.tiles if isinstance(self.tiles, tuple) else (self.tiles,) * space.dimensions

    def _sides(self, space: Space) -> list[int]:
        # An offset grid needs one more tile to cover the range.
        return [count + (self.tilings > 1) for count in self._counts(space)]


def _scrambled(number: Array) -> Array:
    for _ in range(2):
        number = (number ^ (number >> 16)) * _GOLDEN
    return number ^ (number >> 16)


class Afterstates(Representation):
    """Action values that share a weight wherever moves make the same position."""

    linear = True
    sparse = True

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        if space.afterstates is None:
            raise InputError("this environment has no afterstates (tic_tac_toe does); use a table")
        if not outputs:
            raise InputError("afterstates represent action values; use a learner such as q_learning")

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        return jnp.full(context.num_afterstates, initial_value, float)

    def apply(self, context: Space, weights: Array, observation: Array) -> Array:
        return jnp.stack([pick(weights, position) for position in pick(context.afterstates, observation)])

    def entries(self, context: Space, observation: Array, output: Index) -> list[Index]:
        return [(pick(context.afterstates, observation, *output),)]
