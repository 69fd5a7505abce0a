"""Returns over a stream of T transitions, which may span episodes.

Entry t of an argument that ends in `_t` belongs to transition t's reward and the state that it reached.
`discount_t` is γ, or 0 at termination. Where `truncated_t` is true a time limit ended the episode: the
return bootstraps from that entry's value and takes nothing from later ones. So does the stream's end.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import check_integer
from jaxtd.kernels.backups import (
    action_value,
    as_target,
    backward_sums,
    cut,
    finite_if_unused,
    td_target,
    weighted,
)
from jaxtd.kernels.policies import expected_value
from jaxtd.kernels.shapes import check_shape, shapes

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
    terms, decays = _lambda_backups(r_t, discount_t, v_t, cut(lambda_, truncated_t))
    return as_target(backward_sums(terms, decays, v_t[-1]), stop_target_gradients)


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
    terms, decays = _lambda_backups(r_t, discount_t, v_t, cut(lambda_t, truncated_t))
    returns = td_target(r_t, discount_t, v_t)
    more: Array | int
    if isinstance(n, Array):
        check_shape("n", n, (), "a scalar")
        more, most = jnp.minimum(n.astype(int), len(r_t)) - 1, len(r_t) - 1
        returns, terms = jnp.where(more < 0, jnp.nan, returns), jnp.where(more < 0, jnp.nan, terms)
    else:
        more = most = min(check_integer("n", n, low=1), len(r_t)) - 1

    # At each level, (terms, decays) back up `span` steps at once. The bits of n − 1 choose the levels.
    for level in range(most.bit_length()):
        span = 1 << level
        longer = terms + weighted(decays, _ahead(returns, span, v_t[-1]))
        if isinstance(more, Array):
            returns = jnp.where(more & span, longer, returns)
        elif more & span:
            returns = longer
        terms, decays = terms + weighted(decays, _ahead(terms, span, 0)), decays * _ahead(decays, span, 1)
    return as_target(returns, stop_target_gradients)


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
    follows = (discount_t != 0) | jnp.isfinite(c_t)
    follows &= jnp.arange(len(r_t)) < len(r_t) - 1
    decays = discount_t * cut(jnp.where(follows, c_t, 0), truncated_t)
    v_t = expected_value(*(finite_if_unused(rows, discount_t[:, None]) for rows in (q_t, pi_t)))
    terms = td_target(r_t, discount_t, v_t) - weighted(decays, action_value(q_t, a_t))
    return as_target(backward_sums(terms, decays), stop_target_gradients)


def _lambda_backups(r_t: Array, discount_t: Array, v_t: Array, lambda_: ArrayLike) -> tuple[Array, Array]:
    """The λ-return's recursion as Gₜ = termsₜ + decaysₜ Gₜ₊₁."""
    return td_target(r_t, discount_t * (1 - lambda_), v_t), discount_t * lambda_


def _ahead(stream: Array, steps: int, beyond: ArrayLike) -> Array:
    """Entry t + `steps` at each t, and `beyond` past the end."""
    return lax.pad(stream, jnp.asarray(beyond, stream.dtype), [(-steps, steps, 0)])
