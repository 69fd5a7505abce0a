"""Representations that span a box of observations."""

from typing import Any

import numpy as np
from jax import Array

from jaxtd.checks import InputError, check_number
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import field, is_traced
from jaxtd.values.base import Representation

HOW_TO_LIST = "write { fixed = [...] } in a study file, and jaxtd.fixed([...]) in a grid"


def _check_corner(name: str, value: Any) -> tuple[float, ...]:
    entries = value if isinstance(value, list | tuple) or np.ndim(value) else [value]
    return tuple(check_number(f"each entry of {name}", entry) for entry in entries)


class Bounded(Representation):
    """It spans the task's bounds, or `low` and `high` where given, each with an entry for each dimension."""

    low: tuple[float, ...] | None = field(None, static=True, check=_check_corner)
    high: tuple[float, ...] | None = field(None, static=True, check=_check_corner)

    def check_bounds(self, space: Space) -> None:
        """Raise `InputError` unless the box has a finite, positive width in each of the task's dimensions."""
        for name, corner in self._corners.items():
            if space.num_states is not None:
                raise InputError(
                    f"{name} is for vectors, and this environment's states are numbered; drop it"
                )
            if len(corner) != space.dimensions:
                raise InputError(
                    f"{name} must have {space.dimensions} entries, one per dimension, not {len(corner)}; "
                    f"a plain list is an axis, so {HOW_TO_LIST}"
                )
        box = space.evolve(**self._corners)
        if space.num_states is not None or is_traced((box.low, box.high)):
            return
        widths = np.subtract(box.high, box.low, dtype=float)
        if unbounded := np.flatnonzero(~(abs(widths) < 1e30)).tolist():
            raise InputError(
                f"{type(self).__name__} needs bounded observations, and dimensions {unbounded} are not; "
                f"give it low and high ({HOW_TO_LIST})"
            )
        if self._corners and (empty := np.flatnonzero(widths <= 0).tolist()):
            raise InputError(f"high must exceed low, and does not in dimensions {empty}")

    def prepare(self, space: Space, rng: Rng) -> Space:
        return space.evolve(**self._corners)

    def _position(self, space: Space, observation: Array) -> Array:
        """`space.position`, without its look at every step for dimensions that have no bounds."""
        if space.num_states is not None:
            return space.position(observation)
        return (observation - space.low) / space.width

    @property
    def _corners(self) -> dict[str, np.ndarray]:
        corners = {"low": self.low, "high": self.high}
        return {name: np.array(corner) for name, corner in corners.items() if corner is not None}
