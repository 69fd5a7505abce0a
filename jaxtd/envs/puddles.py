"""Puddle world."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import checking_keywords
from jaxtd.core import waves
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome
from jaxtd.parts import number

_STRIDE, _GOAL, _RADIUS, _COST_OF_DEPTH = 0.05, 1.9, 0.1, 400
# A puddle is all that lies within the radius of a level or upright segment: (left, right), (bottom, top).
_PUDDLES = ((0.1, 0.45), (0.75, 0.75)), ((0.45, 0.45), (0.4, 0.8))


class PuddleWorld(Env):
    """The state is (x, y) in the unit square; the actions go up (0), right (1), down (2) and left (3)."""

    noise: float = number(0.01, low=0)

    @property
    def space(self) -> Space:
        return Space(num_actions=4, low=np.zeros(2), high=np.ones(2))

    def reset(self, rng: Rng) -> Array:
        # Uniform outside the goal's corner: x is where the area to its left is a uniform share of the whole.
        corner = 2 - _GOAL
        area = rng.uniform(0) * (1 - corner**2 / 2)
        x = jnp.where(area < 1 - corner, area, _GOAL - jnp.sqrt(1 - 2 * (area - 1 + corner)))
        return jnp.stack([x, rng.uniform(1) * jnp.minimum(1, _GOAL - x)]).astype(float)

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        # Box and Muller's two normal numbers from two uniform ones.
        drift, heading = self.noise * jnp.sqrt(-2 * jnp.log(1 - rng.uniform(0))), 2 * np.pi * rng.uniform(1)
        stride, sideways = jnp.where(action < 2, _STRIDE, -_STRIDE), action % 2 == 1
        x = jnp.clip(state[0] + jnp.where(sideways, stride, 0) + drift * waves.cos(heading), 0, 1)
        y = jnp.clip(state[1] + jnp.where(sideways, 0, stride) + drift * waves.sin(heading), 0, 1)
        distances = (jnp.hypot(x - jnp.clip(x, *xs), y - jnp.clip(y, *ys)) for xs, ys in _PUDDLES)
        depth = sum(jnp.maximum(_RADIUS - distance, 0) for distance in distances)
        return Outcome(jnp.stack([x, y]), reward=-1 - _COST_OF_DEPTH * depth, terminated=x + y >= _GOAL)

    @property
    def default_time_limit(self) -> int:
        return 1000


@checking_keywords
def puddle_world(noise: float = 0.01) -> PuddleWorld:
    """A square to cross to its top right corner, at −1 a step and far more in two puddles."""
    return PuddleWorld(noise=noise)
