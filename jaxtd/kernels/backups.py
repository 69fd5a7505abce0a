"""The arithmetic that errors, returns, traces and learners share, in which zero times anything is zero."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.promotion import promoting
from jaxtd.kernels.rows import entry_by_entry


@promoting
def td_target(r_t: ArrayLike, discount_t: ArrayLike, v_t: ArrayLike) -> Array:
    """r + γ v(s′), entry by entry. Where `discount_t` is 0 it is r, even if v(s′) is not finite.

    >>> td_target(-1.0, jnp.array([0.5, 0.0]), jnp.array([8.0, jnp.nan])).tolist()
    [3.0, -1.0]
    """
    r_t, discount_t, v_t = entry_by_entry(r_t=r_t, discount_t=discount_t, v_t=v_t)
    return weighted(discount_t, v_t) + r_t


def weighted(weight: ArrayLike, value: ArrayLike) -> Array:
    """`weight * value`, which is zero wherever `weight` is."""
    dtype = jnp.result_type(weight, value, float)
    # The copies compile to nothing. Without them, `custom_jvp` fails on NumPy arrays under `vmap` in `jit`.
    return _weighted(jnp.array(weight, dtype), jnp.array(value, dtype))


@jax.custom_jvp
def _weighted(weight: Array, value: Array) -> Array:
    return weight * jnp.where(weight == 0, 0, value)


# Only the derivative with respect to a zero weight needs to know whether the value is finite.
_weighted.defjvps(
    lambda change, _, weight, value: change * finite_if_unused(value, weight),
    lambda change, _, weight, value: weight * jnp.where(weight == 0, 0, change),
)


def finite_if_unused(value: ArrayLike, weight: ArrayLike) -> Array:
    """`value`, with zero for entries that are not finite and have zero weight.

    Finite entries stay, so the derivative with respect to a weight is right at zero too.
    """
    return jnp.where((weight != 0) | jnp.isfinite(value), value, 0)


@jax.custom_jvp
def finite_under_differentiation(value: Array, weight: Array) -> Array:
    """`value`, for a caller that goes on to use `weighted`. Only its derivatives need `finite_if_unused`."""
    return value


finite_under_differentiation.defjvp(lambda primals, tangents: jax.jvp(finite_if_unused, primals, tangents))


def action_value(q: Array, action: ArrayLike) -> Array:
    """q(a) along the last axis; NaN for an action that is out of range."""
    return jnp.take_along_axis(q, jnp.expand_dims(action, -1), axis=-1).squeeze(-1)


def cut(weight: ArrayLike, truncated: Array | None) -> ArrayLike:
    """The weight of what follows each step: none after a time limit."""
    return weight if truncated is None else jnp.where(truncated, 0, weight)


def backward_sums(terms: Array, decays: Array, after: ArrayLike = 0.0) -> Array:
    """Solve xₜ = termsₜ + decaysₜ xₜ₊₁ from the last step to the first, with `after` beyond the last."""

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = td_target(*now, later)
        return total, total

    # The carry takes its type from a step's own, which in `shard_map` includes how it varies over devices.
    start = jnp.zeros_like(terms[-1] * decays[-1]) + after
    return lax.scan(step, start, (terms, decays), reverse=True)[1]


def as_target(value: Array, stop_gradients: ArrayLike) -> Array:
    """`value`, held constant under differentiation if `stop_gradients`, which may be traced."""
    if isinstance(stop_gradients, bool):
        return lax.stop_gradient(value) if stop_gradients else value
    if shape := jnp.shape(stop_gradients):
        raise InputError(f"stop_target_gradients must be true or false, but has shape {shape}")
    return jnp.where(stop_gradients, lax.stop_gradient(value), value)
