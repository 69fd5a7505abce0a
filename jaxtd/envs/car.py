"""Mountain car."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import checking_keywords
from jaxtd.core import waves
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome

_WALL, _GOAL, _TOP_SPEED = -1.2, 0.5, 0.07


class MountainCar(Env):
    """The state is (position, velocity); the actions are reverse (0), coast (1) and forward (2)."""

    @property
    def space(self) -> Space:
        return Space(num_actions=3, low=np.array([_WALL, -_TOP_SPEED]), high=np.array([_GOAL, _TOP_SPEED]))

    def reset(self, rng: Rng) -> Array:
        return jnp.stack([-0.6 + 0.2 * rng.uniform(), 0.0]).astype(float)

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        position, velocity = state
        velocity += 0.001 * (action - 1) - 0.0025 * waves.cos(3 * position)
        velocity = jnp.clip(velocity, -_TOP_SPEED, _TOP_SPEED)
        position = jnp.clip(position + velocity, _WALL, _GOAL)
        velocity = jnp.where(position <= _WALL, 0.0, velocity)
        return Outcome(jnp.stack([position, velocity]), reward=-1.0, terminated=position >= _GOAL)


@checking_keywords
def mountain_car() -> MountainCar:
    """An underpowered car that must rock its way out of a valley, at −1 a step and with no time limit."""
    return MountainCar()
