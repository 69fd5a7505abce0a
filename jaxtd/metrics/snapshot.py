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
    discounted_return: Array  # under the task's own γ


class Snapshot(NamedTuple):
    """A run at the moment of a record. Inside a run, the environment's tables are JAX arrays.

    `last_episode` is the latest to end and `episode` the one under way; each has a `total_reward`, `length`,
    `first_action` and `discounted_return`. `recent_reward` and `recent_steps` count from the last record.
    `summed` is the sum of the metric's `each_step`, and `rng` a fresh draw from its own random stream. A run
    keeps only those counts that one of its metrics reads.
    """

    env: Any
    learner: Any
    state: Any  # the learner's
    env_state: Any
    clock: Clock
    last_episode: Episode
    episode: Any = None
    total_reward: Any = None  # of the whole run so far
    recent_reward: Any = None
    recent_steps: Any = None
    summed: Any = None
    rng: Any = None

    def all_values(self) -> Array:
        """The learner's values for every state of a finite task: [S], or [S, A]."""
        states = jnp.arange(self.env.space.num_states, dtype=jnp.int32)
        return jax.vmap(lambda state: self.learner.predict(self.state, state))(states)
