"""What a learner may know of an environment before it starts."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxtd.core.indexing import pick
from jaxtd.parts import Part


class Space(Part):
    """An environment's observations and actions.

    Give `num_states` where an observation is a state's number, and `low` and `high` where it is a vector.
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

    @property
    def dimensions(self) -> int:
        """The length of a `position`."""
        if self.num_states is None:
            return len(self.low)
        return 1 if self.coordinates is None else self.coordinates.shape[1]

    def blank_observation(self) -> Array:
        """Zeros with an observation's shape and type."""
        return jnp.zeros(self.dimensions) if self.num_states is None else jnp.int32(0)

    def position(self, observation: Array) -> Array:
        """The observation as a vector [D], scaled to [0, 1] along each bounded dimension."""
        if self.num_states is None:
            bounded = jnp.isfinite(self.high - self.low)
            origin, width = jnp.where(bounded, self.low, 0.0), jnp.where(bounded, self.high - self.low, 1.0)
            return (observation - origin) / width
        if self.coordinates is None:
            return (observation.astype(float)[None] + 0.5) / self.num_states
        return pick(self.coordinates, observation)
