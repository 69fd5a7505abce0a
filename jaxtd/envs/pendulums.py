"""The cart-pole and the acrobot, with the dynamics, rewards and time limits of Gymnasium's version 1."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import checking_keywords
from jaxtd.core import waves
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome

_GRAVITY = 9.8
_TRACK_END, _FALLEN = 2.4, float(np.radians(12))
_TOP_SPINS = 4 * np.pi, 9 * np.pi


class CartPole(Env):
    """The state is (position, velocity, angle, spin); the actions push left (0) and right (1)."""

    @property
    def space(self) -> Space:
        # These bounds include the step that fails. The speeds have no limit, but rarely come near 4.
        high = np.array([2.5, 4.0, 0.29, 4.0])
        return Space(num_actions=2, low=-high, high=high, tiles=8, longer_is_better=True)

    def reset(self, rng: Rng) -> Array:
        return _near_rest(0.05, rng)

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        position, velocity, angle, spin = state
        mass, pole_mass, half_pole, seconds = 1.1, 0.1, 0.5, 0.02
        sin, cos = waves.sin(angle), waves.cos(angle)
        thrust = (jnp.where(action == 1, 10.0, -10.0) + pole_mass * half_pole * spin**2 * sin) / mass
        spin_rate = (_GRAVITY * sin - thrust * cos) / (half_pole * (4 / 3 - pole_mass / mass * cos**2))
        acceleration = thrust - pole_mass * half_pole / mass * spin_rate * cos
        position, angle = position + seconds * velocity, angle + seconds * spin
        velocity, spin = velocity + seconds * acceleration, spin + seconds * spin_rate
        failed = (abs(position) > _TRACK_END) | (abs(angle) > _FALLEN)
        return Outcome(jnp.stack([position, velocity, angle, spin]), reward=1.0, terminated=failed)

    @property
    def default_gamma(self) -> float:
        # A time limit bootstraps, so undiscounted values would grow for as long as the pole stands.
        return 0.99

    @property
    def default_time_limit(self) -> int:
        return 500


class Acrobot(Env):
    """The state is the shoulder's and elbow's angles, then their spins; the elbow's torque is action − 1."""

    @property
    def space(self) -> Space:
        high = np.array([np.pi, np.pi, *_TOP_SPINS])
        return Space(num_actions=3, low=-high, high=high, tiles=6)

    def reset(self, rng: Rng) -> Array:
        return _near_rest(0.1, rng)

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        # One Runge–Kutta step of the fourth order.
        seconds, torque = 0.2, action - 1.0
        k1 = _swing(state, torque)
        k2 = _swing(state + seconds / 2 * k1, torque)
        k3 = _swing(state + seconds / 2 * k2, torque)
        k4 = _swing(state + seconds * k3, torque)
        moved = state + seconds / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        shoulder, elbow = (angle - 2 * np.pi * jnp.round(angle / (2 * np.pi)) for angle in moved[:2])
        spins = (jnp.clip(spin, -top, top) for spin, top in zip(moved[2:], _TOP_SPINS, strict=True))
        above = -waves.cos(shoulder) - waves.cos(shoulder + elbow) > 1
        return Outcome(jnp.stack([shoulder, elbow, *spins]), jnp.where(above, 0.0, -1.0), terminated=above)

    @property
    def default_time_limit(self) -> int:
        return 500


def _swing(state: Array, torque: Array) -> Array:
    """The state's rate of change, for links of unit mass, length and inertia: M · accelerations = forces."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    m11, m12, m22 = 3.5 + waves.cos(elbow), 1.25 + waves.cos(elbow) / 2, 1.25
    coupling, lower_weight = waves.sin(elbow) / 2, _GRAVITY / 2 * waves.sin(shoulder + elbow)
    upper_weight = 1.5 * _GRAVITY * waves.sin(shoulder)
    f1 = coupling * elbow_spin * (elbow_spin + 2 * shoulder_spin) - upper_weight - lower_weight
    f2 = torque - coupling * shoulder_spin**2 - lower_weight
    determinant = m11 * m22 - m12**2
    accelerations = (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant
    return jnp.stack([shoulder_spin, elbow_spin, *accelerations])


def _near_rest(spread: float, rng: Rng) -> Array:
    draws = jnp.stack([draw.uniform(which) for draw in (rng, rng.fold_in(0)) for which in (0, 1)])
    return spread * (2 * draws.astype(float) - 1)


@checking_keywords
def cart_pole() -> CartPole:
    """A pole to keep upright on a cart, at +1 a step for up to 500 steps."""
    return CartPole()


@checking_keywords
def acrobot() -> Acrobot:
    """Two hanging links whose tip must swing a link's length above the pivot, at −1 a step."""
    return Acrobot()
