"""Multi-step errors, a return minus the estimate, over a stream of T transitions.

Entry t of an argument that ends in `_tm1` belongs to the state that transition t left. The other
conventions are those of `jaxtd.kernels.returns`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.kernels.backups import (
    action_value,
    as_target,
    backward_sums,
    cut,
    finite_if_unused,
    td_target,
    weighted,
)
from jaxtd.kernels.policies import max_value
from jaxtd.kernels.returns import STREAM, general_off_policy_returns_from_action_values, lambda_returns
from jaxtd.kernels.shapes import shapes

_VTRACE = {**STREAM, "v_tm1": "T", "v_t": "T", "rho_tm1": "T", "lambda_": "T?", "sample_mask": "bool T"}


@shapes(**STREAM, v_tm1="T", v_t="T", lambda_="T?")
def td_lambda(
    v_tm1: Array,
    r_t: Array,
    discount_t: Array,
    v_t: Array,
    lambda_: ArrayLike,
    stop_target_gradients: bool = True,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """The λ-return minus v(s). Arrays are [T]; λ may be a scalar."""
    return (
        lambda_returns(r_t, discount_t, v_t, lambda_, stop_target_gradients, truncated_t=truncated_t) - v_tm1
    )


@shapes(**STREAM, q_tm1="T A", a_tm1="int T", q_t="T A", a_t="int T", lambda_="T?")
def sarsa_lambda(
    q_tm1: Array,
    a_tm1: Array,
    r_t: Array,
    discount_t: Array,
    q_t: Array,
    a_t: Array,
    lambda_: ArrayLike,
    stop_target_gradients: bool = True,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """The λ-return on q(s′, a′), minus q(s, a). Action values are [T, A], the rest [T]."""
    v_tm1, v_t = action_value(q_tm1, a_tm1), action_value(q_t, a_t)
    return td_lambda(v_tm1, r_t, discount_t, v_t, lambda_, stop_target_gradients, truncated_t=truncated_t)


@shapes(**STREAM, q_tm1="T A", a_tm1="int T", q_t="T A", lambda_="T?")
def q_lambda(
    q_tm1: Array,
    a_tm1: Array,
    r_t: Array,
    discount_t: Array,
    q_t: Array,
    lambda_: ArrayLike,
    stop_target_gradients: bool = True,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """The λ-return on maxₐ′ q(s′, a′), minus q(s, a). Action values are [T, A], the rest [T].

    A scalar λ gives Peng's Q(λ). For Watkins's, set λₜ to zero where the next action is not greedy.
    """
    v_tm1, v_t = action_value(q_tm1, a_tm1), max_value(q_t)
    return td_lambda(v_tm1, r_t, discount_t, v_t, lambda_, stop_target_gradients, truncated_t=truncated_t)


@shapes(
    **STREAM, q_tm1="T A", q_t="T A", a_tm1="int T", a_t="int T", pi_t="T A", mu_t="T", lambda_="T?", eps="T?"
)
def retrace(
    q_tm1: Array,
    q_t: Array,
    a_tm1: Array,
    a_t: Array,
    r_t: Array,
    discount_t: Array,
    pi_t: Array,
    mu_t: Array,
    lambda_: ArrayLike,
    eps: float = 1e-8,
    stop_target_gradients: bool = True,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """The off-policy return with cₜ = λ min(1, πₜ(aₜ) / (μₜ + eps)), minus q(s, a).

    Action values and `pi_t` are [T, A]. `mu_t` [T] is the behaviour's probability of `a_t` alone.
    """
    follows = cut(discount_t, truncated_t)
    target, behaviour = (finite_if_unused(p, follows) for p in (action_value(pi_t, a_t), mu_t))
    c_t = jnp.minimum(1, target / (behaviour + eps)) * lambda_
    returns = general_off_policy_returns_from_action_values(
        q_t, a_t, r_t, discount_t, c_t, pi_t, stop_target_gradients, truncated_t=truncated_t
    )
    return returns - action_value(q_tm1, a_tm1)


@shapes(**STREAM, lambda_="T?", values="T+1", final_v_t="T")
def truncated_generalized_advantage_estimation(
    r_t: Array,
    discount_t: Array,
    lambda_: ArrayLike,
    values: Array,
    stop_target_gradients: bool = False,
    *,
    truncated_t: Array | None = None,
    final_v_t: Array | None = None,
) -> Array:
    """Aₜ = δₜ + γₜ λₜ Aₜ₊₁, from the `values` [T + 1] of the states in order. Other arrays are [T].

    After a time limit the next entry of `values` belongs to a new episode, so `truncated_t` comes with
    `final_v_t`, which holds the value of the true last state there.
    """
    v_t = values[1:]
    if truncated_t is not None and final_v_t is not None:
        v_t = jnp.where(truncated_t, final_v_t, v_t)
    elif truncated_t is not None or final_v_t is not None:
        raise InputError(
            "give truncated_t together with final_v_t, the value of the state that a cut step reached"
        )
    errors = td_target(r_t, discount_t, v_t) - values[:-1]
    return as_target(backward_sums(errors, discount_t * cut(lambda_, truncated_t)), stop_target_gradients)


@shapes(**_VTRACE, clip_rho_threshold="T?")
def vtrace(
    v_tm1: Array,
    v_t: Array,
    r_t: Array,
    discount_t: Array,
    rho_tm1: Array,
    lambda_: ArrayLike = 1.0,
    clip_rho_threshold: ArrayLike = 1.0,
    stop_target_gradients: bool = True,
    sample_mask: Array | None = None,
    *,
    truncated_t: Array | None = None,
) -> Array:
    """V-trace errors eₜ = min(ρ̄, ρₜ) δₜ + γₜ λₜ min(1, ρₜ) eₜ₊₁, where ρ̄ is `clip_rho_threshold`.

    Arrays are [T]; λ may be a scalar. A step where `sample_mask` is false is passed over: eₜ = eₜ₊₁.
    """
    terms = weighted(jnp.minimum(clip_rho_threshold, rho_tm1), td_target(r_t, discount_t, v_t) - v_tm1)
    decays = discount_t * lambda_ * jnp.minimum(1, rho_tm1)
    if sample_mask is not None:
        terms, decays = jnp.where(sample_mask, terms, 0), jnp.where(sample_mask, decays, 1)
    errors = backward_sums(terms, jnp.asarray(cut(decays, truncated_t)))
    # The target is errors + v_tm1. Adding and subtracting v_tm1 itself would round small errors away.
    return as_target(errors, stop_target_gradients) + (as_target(v_tm1, stop_target_gradients) - v_tm1)


class VTraceOutput(NamedTuple):
    """What an actor-critic takes from V-trace, each [T]."""

    errors: Array
    pg_advantage: Array
    q_estimate: Array


@shapes(**_VTRACE, clip_rho_threshold="T?", clip_pg_rho_threshold="T?")
def vtrace_td_error_and_advantage(
    v_tm1: Array,
    v_t: Array,
    r_t: Array,
    discount_t: Array,
    rho_tm1: Array,
    lambda_: ArrayLike = 1.0,
    clip_rho_threshold: ArrayLike = 1.0,
    clip_pg_rho_threshold: ArrayLike = 1.0,
    stop_target_gradients: bool = True,
    sample_mask: Array | None = None,
    *,
    truncated_t: Array | None = None,
) -> VTraceOutput:
    """`vtrace`'s errors e, estimates qₜ = rₜ + γₜ (v(s′) + λₜ eₜ₊₁), and advantages min(ρ̄, ρₜ) (qₜ − v(s)).

    Here ρ̄ is `clip_pg_rho_threshold`. Within an episode, v(s′) is the next entry of `v_tm1`.
    """
    options = lambda_, clip_rho_threshold, stop_target_gradients, sample_mask
    errors = vtrace(v_tm1, v_t, r_t, discount_t, rho_tm1, *options, truncated_t=truncated_t)
    corrected = td_target(v_tm1[1:], jnp.broadcast_to(lambda_, r_t.shape)[:-1], errors[1:])
    later = jnp.concatenate([corrected, v_t[-1:]])
    q_estimate = td_target(
        r_t, discount_t, later if truncated_t is None else jnp.where(truncated_t, v_t, later)
    )
    advantage = weighted(jnp.minimum(clip_pg_rho_threshold, rho_tm1), q_estimate - v_tm1)
    return VTraceOutput(errors, advantage, q_estimate)
