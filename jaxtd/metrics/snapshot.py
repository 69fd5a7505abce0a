"""What a metric may look at."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.schedules import Clock


class Episode(NamedTuple):
    """What is kept of an episode."""

    total_reward: Array
    length: Array
    first_action: Array


class Snapshot(NamedTuple):
    """A run at the moment of a record. Inside a run, the environment's tables are JAX arrays."""

    env: Any
    learner: Any
    state: Any  # the learner's
    env_state: Any
    clock: Clock
    last_episode: Episode  # the latest that has ended

    def all_values(self) -> Array:
        """The learner's values for every state of a finite task: [S], or [S, A]."""
        states = jnp.arange(self.env.space.num_states, dtype=jnp.int32)
        return jax.vmap(lambda state: self.learner.predict(self.state, state))(states)
