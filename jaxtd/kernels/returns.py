"""Returns over a stream of T transitions, which may span episodes.

Entry t of an argument that ends in `_t` belongs to transition t's reward and the state that it reached.
`discount_t` is γ, or 0 at termination. Where `truncated_t` is true a time limit ended the episode: the
return bootstraps from that entry's value and takes nothing from later ones. So does the stream's end.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_integer
from jaxtd.kernels.backups import (
    action_value,
    as_target,
    backward_sums,
    cut,
    finite_under_differentiation,
    td_target,
    weighted,
)
from jaxtd.kernels.policies import expected_value
from jaxtd.kernels.shapes import shapes

STREAM = {"r_t": "T", "discount_t": "T", "truncated_t": "bool T"}


@shapes(**STREAM, v_t="T", lambda_="T?")
def lambda_returns(
    r_t: Array,
    discount_t: Array,
    v_t: Array,
    lambda_: ArrayLike = 1.0,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """Gₜ = rₜ + γₜ ((1 − λₜ) vₜ + λₜ Gₜ₊₁). Arrays are [T]; λ may be a scalar.

    >>> lambda_returns(jnp.array([1, 2]), jnp.array([0.5, 0.5]), jnp.array([4.0, 8.0]), 0.5).tolist()
    [3.5, 6.0]
    """
    terms, decays = _lambda_backups(r_t, discount_t, v_t, lambda_, truncated_t)
    return as_target(backward_sums(terms, decays), stop_target_gradients)


@shapes(**STREAM, v_t="T?")
def discounted_returns(
    r_t: Array,
    discount_t: Array,
    v_t: ArrayLike,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """Gₜ = rₜ + γₜ Gₜ₊₁. `v_t`, a scalar or [T], counts only at truncations and at the stream's end.

    >>> discounted_returns(jnp.array([1, 1]), jnp.array([0.5, 0.0]), 0.0).tolist()
    [1.5, 1.0]
    """
    if truncated_t is None:
        return as_target(backward_sums(r_t, discount_t, jnp.ravel(v_t)[-1]), stop_target_gradients)
    v_t = jnp.broadcast_to(v_t, r_t.shape)
    return lambda_returns(r_t, discount_t, v_t, 1.0, stop_target_gradients, truncated_t=truncated_t)


@shapes(**STREAM, v_t="T", lambda_t="T?")
def n_step_bootstrapped_returns(
    r_t: Array,
    discount_t: Array,
    v_t: Array,
    n: ArrayLike,
    lambda_t: ArrayLike = 1.0,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """n rewards and then a value; with λ < 1, the λ-return cut off after n steps. Arrays are [T].

    `n` may be traced, at a cost of T log T whatever its value. A traced `n` below 1 gives NaN.

    >>> rewards, discounts = jnp.array([1, 2, 3]), jnp.array([0.5, 0.5, 0.0])
    >>> n_step_bootstrapped_returns(rewards, discounts, jnp.zeros(3), n=2).tolist()
    [2.0, 3.5, 3.0]
    """
    more: Array | int
    if isinstance(n, Array):
        if n.ndim:
            raise InputError(f"n must be a scalar, but has shape {n.shape}; for several use jax.vmap")
        more, most = jnp.minimum(n.astype(int), len(r_t)) - 1, len(r_t) - 1
        r_t = jnp.where(more < 0, jnp.nan, r_t)
    else:
        more = most = min(check_integer("n", n, low=1), len(r_t)) - 1

    # Padding once leaves each level plain slices, which vectorize.
    backups = *_lambda_backups(r_t, discount_t, v_t, lambda_t, truncated_t), td_target(r_t, discount_t, v_t)
    terms, decays, returns = (jnp.pad(stream, (0, (1 << most.bit_length()) - 1)) for stream in backups)

    # At each level, (terms, decays) back up `span` steps at once. The bits of n − 1 choose the levels.
    for level in range(most.bit_length()):
        span = 1 << level
        now, later = slice(-span), slice(span, None)
        longer = td_target(terms[now], decays[now], returns[later])
        returns = jnp.where(more & span, longer, returns[now])
        terms, decays = td_target(terms[now], decays[now], terms[later]), decays[now] * decays[later]
    return as_target(returns, stop_target_gradients)


@shapes(**STREAM, v_t="T", q_t="T-1", c_t="T-1")
def general_off_policy_returns_from_q_and_v(
    q_t: Array,
    v_t: Array,
    r_t: Array,
    discount_t: Array,
    c_t: Array,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """Gₜ = rₜ + γₜ (vₜ + cₜ (Gₜ₊₁ − qₜ)). `q_t` and `c_t` are [T − 1], for the next actions; the rest [T]."""
    q_t, c_t = jnp.pad(q_t, (0, 1)), jnp.pad(c_t, (0, 1))
    decays = weighted(discount_t, cut(c_t, truncated_t))
    terms = td_target(r_t, discount_t, v_t) - weighted(decays, q_t)
    return as_target(backward_sums(terms, decays), stop_target_gradients)


@shapes(**STREAM, q_t="T A", a_t="int T", c_t="T", pi_t="T A")
def general_off_policy_returns_from_action_values(
    q_t: Array,
    a_t: Array,
    r_t: Array,
    discount_t: Array,
    c_t: Array,
    pi_t: Array,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """Gₜ = rₜ + γₜ (Σₐ πₜ(a) qₜ(a) + cₜ (Gₜ₊₁ − qₜ(aₜ))). `q_t` and `pi_t` are [T, A], the rest [T].

    c = λπ(aₜ) gives Tree Backup, c = λ min(1, ρₜ) Retrace, and c = ρₜ per-decision importance sampling.
    """
    v_t = expected_value(
        *(finite_under_differentiation(jnp.array(x), discount_t[:, None]) for x in (q_t, pi_t))
    )
    return general_off_policy_returns_from_q_and_v(
        action_value(q_t, a_t)[:-1],
        v_t,
        r_t,
        discount_t,
        c_t[:-1],
        stop_target_gradients,
        truncated_t=truncated_t,
    )


def _lambda_backups(
    r_t: Array, discount_t: Array, v_t: Array, lambda_: ArrayLike, truncated_t: Array | None
) -> tuple[Array, Array]:
    """The λ-return's recursion as Gₜ = termsₜ + decaysₜ Gₜ₊₁, in which the last decay is zero."""
    lambda_ = cut(cut(lambda_, truncated_t), jnp.arange(len(r_t)) == len(r_t) - 1)
    return td_target(r_t, discount_t * (1 - lambda_), v_t), discount_t * lambda_
