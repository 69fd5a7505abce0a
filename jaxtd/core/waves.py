"""Sines and cosines as plain arithmetic, to within float32's rounding of the angle.

On a CPU, XLA calls the C library for each, which also keeps the loop around it from being vector code.
"""

import jax.numpy as jnp
from jax import Array

# sin(x) / x as a polynomial in x², by least squares on [−π/2, π/2]. It errs by 5e-9.
_TERMS = 2.608446828724492e-6, -1.981086861079116e-4, 8.333084357643381e-3, -0.16666660283703602


def cos(angle: Array) -> Array:
    """cos(angle)."""
    if angle.dtype != jnp.float32:
        return jnp.cos(angle)
    return _sine_near_zero(0.25 - jnp.abs(_turns(angle)))


def sin(angle: Array) -> Array:
    """sin(angle)."""
    if angle.dtype != jnp.float32:
        return jnp.sin(angle)
    turns = _turns(angle)
    return _sine_near_zero(jnp.maximum(jnp.minimum(turns, 0.5 - turns), -0.5 - turns))


def _turns(angle: Array) -> Array:
    """The angle as a share of a turn, from −½ to ½."""
    turns = angle * (0.5 / jnp.pi)
    return turns - jnp.round(turns)


def _sine_near_zero(turns: Array) -> Array:
    """The sine of up to a quarter turn."""
    angle = 2 * jnp.pi * turns
    square, (a, b, c, d) = angle * angle, _TERMS
    return angle + angle * square * ((a * square + b) * (square * square) + (c * square + d))
