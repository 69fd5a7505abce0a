"""Policies over the legal actions of a state, samples from them, and the state's value under them.

Each function is written for one row of actions [A], and takes leading batch axes too.
"""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.kernels.backups import weighted
from jaxtd.kernels.rows import FEW_ACTIONS, as_array, by_rows, reduce_actions


@by_rows("q", "legal")
def max_value(q: ArrayLike, legal: ArrayLike | None = None) -> Array:
    """The largest of the action values `q` [A] where `legal` [A] is true. Ties share its gradient."""
    return _maximum(jnp.array(_masked(q, legal)))  # `weighted` says why this is a copy.


@by_rows("q", "probabilities")
def expected_value(q: ArrayLike, probabilities: ArrayLike) -> Array:
    """Σₐ π(a) q(a). An action that is never taken adds nothing, even if its value is not finite."""
    return _sum(weighted(jnp.asarray(probabilities, float), q))


@by_rows("q", "legal")
def greedy_actions(q: ArrayLike, legal: ArrayLike | None = None) -> Array:
    """A mask [A] of the legal actions with exactly the largest value. NaN counts, so it is never empty."""
    return _at_least(_largest(_masked(q, legal)), q, legal)


@by_rows("q", "legal")
def epsilon_greedy(q: ArrayLike, epsilon: ArrayLike, legal: ArrayLike | None = None) -> Array:
    """Action probabilities [A]: ε spread over all legal actions, and 1 − ε over the greedy ones.

    >>> epsilon_greedy(jnp.array([2.0, 2.0, 0.0, -1.0]), 0.5).tolist()
    [0.375, 0.375, 0.125, 0.125]
    """
    greedy = greedy_actions(q, legal)
    allowed = jnp.ones_like(greedy) if legal is None else jnp.asarray(legal, bool)
    exploit, explore = (1 - epsilon) / _count(greedy).astype(float), epsilon / _count(allowed).astype(float)
    return jnp.where(greedy, exploit, 0.0) + jnp.where(allowed, explore, 0.0)


@by_rows("q", "legal")
def softmax(q: ArrayLike, temperature: ArrayLike = 1.0, legal: ArrayLike | None = None) -> Array:
    """Action probabilities [A] in proportion to exp(q / temperature). At temperature 0 they are greedy.

    >>> softmax(jnp.array([7.0, 7.0, 9.0]), 0.5, jnp.array([True, True, False])).tolist()
    [0.5, 0.5, 0.0]
    """
    q = _masked(q, legal)
    gaps = q - lax.stop_gradient(_largest(q))
    excluded = gaps == -jnp.inf
    logits = jnp.where(excluded, 0.0, gaps) / temperature
    # NaN is 0 / 0 or ∞ − ∞ at a best action, or a diverged value, which counts as best.
    weights = jnp.exp(jnp.where(jnp.isnan(logits), 0.0, logits))
    weights = jnp.where(excluded if legal is None else excluded | jnp.logical_not(legal), 0.0, weights)
    return weights / _sum(weights)


def sample_action(key: Array, probabilities: ArrayLike) -> Array:
    """An action drawn from `probabilities` [A] with a `jax.random` key. A batch's rows draw independently.

    >>> sample_action(jax.random.key(0), epsilon_greedy(jnp.array([[0.0, 1.0], [1.0, 0.0]]), 0.0)).tolist()
    [1, 0]
    """
    batch = as_array("probabilities", probabilities).shape[:-1]
    return sample_categorical(probabilities, jax.random.uniform(key, batch, jnp.float32))


@by_rows("probabilities")
def sample_categorical(probabilities: ArrayLike, draw: ArrayLike) -> Array:
    """An action drawn from `probabilities` [A], given a uniform number in [0, 1)."""
    _refuse_keys(draw=draw)
    mass = jnp.asarray(probabilities, float)
    # The draw is scaled by the total as summed here, so rounding never picks an action without mass.
    if len(mass) > FEW_ACTIONS:
        totals = jnp.where(mass > 0, jnp.cumsum(mass), 0.0)
        return jnp.where(totals > draw * totals.max(), jnp.arange(len(mass)), len(mass) - 1).min()
    *earlier, total = itertools.accumulate(mass)
    return sum(((below <= draw * total).astype(jnp.int32) for below in earlier), jnp.int32(0))


@by_rows("q", "legal")
def sample_epsilon_greedy(
    q: ArrayLike,
    epsilon: ArrayLike,
    explore_draw: ArrayLike,
    action_draw: ArrayLike,
    legal: ArrayLike | None = None,
) -> Array:
    """An action drawn from `epsilon_greedy`, given two independent uniform numbers in [0, 1)."""
    _refuse_keys(explore_draw=explore_draw, action_draw=action_draw)
    bar = jnp.where(jnp.less(explore_draw, epsilon), -jnp.inf, _largest(_masked(q, legal)))
    return sample_uniformly(_at_least(bar, q, legal), action_draw)


@by_rows("candidates")
def sample_uniformly(candidates: ArrayLike, draw: ArrayLike) -> Array:
    """The index of one true entry of `candidates` [A], given a uniform number in [0, 1)."""
    _refuse_keys(draw=draw)
    flags = jnp.asarray(candidates, bool).astype(jnp.int32)
    if len(flags) > FEW_ACTIONS:
        return _count(jnp.cumsum(flags)[:-1] <= (draw * _count(flags).astype(jnp.float32)).astype(jnp.int32))
    # In fixed point, so that no conversion stands between one step's values and the next step's action.
    rank = (jnp.multiply(draw, 2.0**24).astype(jnp.int32) * _count(flags)) >> 24
    seen = action = jnp.int32(0)
    for flag in list(flags)[:-1]:
        seen += flag
        action += (seen <= rank).astype(jnp.int32)
    return action


def _refuse_keys(**draws: ArrayLike) -> None:
    for name, draw in draws.items():
        dtype = getattr(draw, "dtype", jnp.float32)
        if dtype == jnp.uint32 or jnp.issubdtype(dtype, jax.dtypes.prng_key):
            raise InputError(
                f"{name} must be a uniform number in [0, 1); to draw with a key, use sample_action"
            )


def _masked(q: ArrayLike, legal: ArrayLike | None) -> Array:
    return jnp.asarray(q, float) if legal is None else jnp.where(legal, jnp.asarray(q, float), -jnp.inf)


def _at_least(bar: Array, q: ArrayLike, legal: ArrayLike | None) -> Array:
    reaches = ~(jnp.asarray(q, float) < bar)
    return reaches if legal is None else reaches & jnp.asarray(legal, bool)


def _largest(q: Array) -> Array:
    # This is one instruction on a CPU, where `maximum`, which must pass on a NaN, is five.
    return reduce_actions(lambda a, b: jnp.where(a > b, a, b), jnp.max, q)


@jax.custom_jvp
def _maximum(q: Array) -> Array:
    return jnp.where(reduce_actions(operator.or_, jnp.any, jnp.isnan(q)), jnp.nan, _largest(q))


_maximum.defjvps(lambda change, _, q: _sum(epsilon_greedy(q, 0.0).astype(q.dtype) * change))


def _sum(terms: Array) -> Array:
    return reduce_actions(operator.add, jnp.sum, terms)


def _count(flags: Array) -> Array:
    return reduce_actions(operator.add, functools.partial(jnp.sum, dtype=jnp.int32), flags.astype(jnp.int32))
