"""What a learner may know of an environment before it starts."""

import itertools
import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.parts import Part, is_traced


class Space(Part):
    """An environment's observations and actions.

    Give `num_states` where an observation is a state's number, and otherwise `low` and `high`, in the
    observation's own shape or nesting. Learners see it as one vector, which `original` turns back.
    """

    num_actions: int
    num_states: int | None = None
    low: Any = None  # [D]; infinite where unbounded
    high: Any = None  # [D]
    coordinates: Any = None  # [S, D] in [0, 1]: where numbered states lie, if not evenly along a line
    features: Any = None  # [S, F]: the task's own features, which then are the default representation
    initial_weights: Any = None  # [F]: where the task prescribes them for its own features
    afterstates: Any = None  # [S, A]: the number of the position that each move makes
    num_afterstates: int | None = None
    tiles: int | None = None  # to each range of a vector, to make tile coding the default representation
    longer_is_better: bool = False  # The aim is to keep an episode going, and not to end it.

    _derived: ClassVar[tuple[str, ...]] = ("_shapes", "_nesting")
    _shapes: ClassVar[tuple[tuple[int, ...], ...] | None] = None  # of the arrays, unless it is one vector
    _nesting: ClassVar[Any] = None  # their pytree's structure, unless there is just one

    def validate(self) -> None:
        for name in "coordinates", "features", "initial_weights", "afterstates":
            if isinstance(table := getattr(self, name), list | tuple):
                vars(self)[name] = _array(name, table)
        if (self.low is None) != (self.high is None):
            raise InputError("a Space needs both `low` and `high`; use ±inf where there is no bound")
        if self.low is not None:
            self._flatten_bounds()

    def replace(self, **changes: Any) -> Self:
        bounds = {"low": self.original(self.low), "high": self.original(self.high)}
        return super().replace(**bounds | changes)

    @property
    def dimensions(self) -> int:
        """The length of a `position`."""
        if self.num_states is None:
            return len(self.low)
        return 1 if self.coordinates is None else self.coordinates.shape[1]

    @property
    def width(self) -> Any:
        """`high` less `low` [D], to divide by: it is 1 where an entry is constant."""
        width = self.high - self.low
        return width + (width == 0)

    def blank_observation(self) -> Array:
        """Zeros with an observation's shape and type."""
        return jnp.zeros(self.dimensions) if self.num_states is None else jnp.int32(0)

    def position(self, observation: Array) -> Array:
        """The observation as a vector [D], scaled to [0, 1] along each bounded dimension."""
        if self.num_states is None:
            bounded = jnp.isfinite(self.width)
            return (observation - jnp.where(bounded, self.low, 0.0)) / jnp.where(bounded, self.width, 1.0)
        if self.coordinates is None:
            return (observation.astype(float)[None] + 0.5) / self.num_states
        return pick(self.coordinates, observation)

    def original(self, observation: Any) -> Any:
        """The observation in the task's own shape or nesting, such as an image or a dictionary."""
        if self._shapes is None:
            return observation
        edges = itertools.pairwise(itertools.accumulate(map(math.prod, self._shapes), initial=0))
        arrays = [observation[a:b].reshape(shape) for (a, b), shape in zip(edges, self._shapes, strict=True)]
        return arrays[0] if self._nesting is None else jax.tree.unflatten(self._nesting, arrays)

    def _flatten_bounds(self) -> None:
        (lows, nesting), (highs, other) = (jax.tree.flatten(b, _is_array) for b in (self.low, self.high))
        lows, highs = [_array("low", low) for low in lows], [_array("high", high) for high in highs]
        pairs = list(zip(lows, highs, strict=False))
        shapes_differ = any(a.shape != b.shape and a.ndim and b.ndim for a, b in pairs)
        if nesting != other or shapes_differ:  # type: ignore[operator]
            raise InputError("a Space's `low` and `high` must have one shape, which is the observation's")
        shapes = tuple(a.shape or b.shape for a, b in pairs)
        low, high = _joined(lows, shapes), _joined(highs, shapes)
        if not is_traced((low, high)) and not np.all(np.asarray(low) <= np.asarray(high)):
            raise InputError("each entry of a Space's `low` must be at most that of its `high`")
        vars(self).update(low=low, high=high)
        if not jax.tree_util.treedef_is_leaf(nesting):
            vars(self).update(_shapes=shapes, _nesting=nesting)
        elif len(shapes[0]) != 1:
            vars(self).update(_shapes=shapes)


def flattened(observation: Any) -> Any:
    """An observation as learners see it: a state's number, or one vector of all its arrays in turn."""
    arrays, nesting = jax.tree.flatten(observation)
    if jax.tree_util.treedef_is_leaf(nesting) and arrays:
        is_real = jnp.issubdtype(jnp.result_type(observation), jnp.floating)
        if jnp.ndim(observation) == 1 or (jnp.ndim(observation) == 0 and not is_real):
            return observation
    return jnp.concatenate([jnp.ravel(jnp.asarray(array, float)) for array in arrays])


def _is_array(node: Any) -> bool:
    """Whether this is an array written out as a list or tuple, and so no nesting."""
    if type(node) not in (list, tuple):
        return False
    return all(_is_array(item) or np.isscalar(item) or getattr(item, "ndim", None) == 0 for item in node)


def _array(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | Array):
        return value
    try:
        return (jnp if is_traced(value) else np).asarray(value, int if name == "afterstates" else float)
    except (TypeError, ValueError):
        raise InputError(f"a Space's `{name}` must be numbers in rows of equal length") from None


def _joined(arrays: list[Any], shapes: tuple[tuple[int, ...], ...]) -> Any:
    if len(arrays) == 1 and arrays[0].ndim == 1:
        return arrays[0]
    numpy: Any = jnp if is_traced(arrays) else np
    flat = [numpy.broadcast_to(array, shape).ravel() for array, shape in zip(arrays, shapes, strict=True)]
    return numpy.concatenate(flat, dtype=float)
