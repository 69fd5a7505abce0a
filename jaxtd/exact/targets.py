"""The exact bias and variance of the targets that estimates are moved toward."""

from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import InputError, check_flag, check_integer, check_number
from jaxtd.envs import tables
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import mean_answers
from jaxtd.exact.chains import legal_mask, policy_chain, resolve_gamma, resolve_policy
from jaxtd.exact.evaluation import action_values
from jaxtd.exact.questions import cumulant_noise
from jaxtd.exact.solvers import totals

MAX_TARGET_STEPS = 100_000


class TargetMoments(NamedTuple):
    """A target over all the ways that an episode can go on, from each state [S] or pair [S, A]."""

    mean: np.ndarray
    bias: np.ndarray  # the mean less the true value
    variance: np.ndarray


def target_moments(
    mdp: FiniteMDP,
    values: Any,
    *,
    n: int | None = None,
    lam: float = 1.0,
    gamma: float | None = None,
    policy: Any = None,
    expected: bool = False,
) -> TargetMoments:
    """The moments of the λ-return, cut after `n` steps, that bootstraps from the estimates `values`.

    So `n` alone gives the n-step target, `lam` alone the λ-return, and neither the Monte Carlo return.
    State values [S] give TD's targets. Action values [S, A] give SARSA's or, if `expected`, Expected
    SARSA's, with NaN for illegal actions.

    >>> from jaxtd.envs import random_walk
    >>> target_moments(random_walk(), [0.5] * 5).variance.round(4)
    array([0.1389, 0.2222, 0.25  , 0.2222, 0.1389])
    """
    gamma, policy = resolve_gamma(mdp, gamma), resolve_policy(mdp, policy)
    lam = check_number("lam", lam, 0, 1)
    legal, per_action = legal_mask(mdp), np.ndim(values) == 2
    if check_flag("expected", expected) and not per_action:
        raise InputError("expected=True averages over the next action, so give action values [S, A]")
    ignored = ~legal if np.shape(values) == legal.shape else None
    estimates = tables.numbers("values", values, legal.shape[:1], legal.shape, ignored=ignored)
    estimates = estimates.reshape(len(legal), -1)
    bootstrap = np.sum(policy * estimates, axis=1, keepdims=True) if expected else estimates
    truth = np.where(legal, action_values(mdp, gamma, policy), 0.0)
    noise, (cumulant, factor, _) = cumulant_noise(mdp), mean_answers(mdp.at_gamma(gamma))
    discount = gamma * factor * ~mdp.terminal

    def before_acting(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moments [S] of (1 − λ) · bootstrap + λG, from those of G [S, A]."""
        return _mixture(policy, (1 - lam) * bootstrap + lam * mean, lam**2 * variance)

    def after_acting(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moments [S, A] of G = R + γ · rest, from those of the rest [S]."""
        return _mixture(
            mdp.probability,
            cumulant + discount * mean[mdp.successor],
            noise**2 + discount**2 * variance[mdp.successor],
        )

    if n is None:  # Each moment obeys a Bellman equation of its own.
        zeros = np.zeros(len(legal))
        paid = before_acting(*after_acting(zeros, zeros))[0]
        rest = totals(policy_chain(mdp, policy, lam * discount), paid)
        spread = before_acting(*after_acting(rest, zeros))[1]
        moments = after_acting(rest, totals(policy_chain(mdp, policy, (lam * discount) ** 2), spread))
    else:
        moments = np.broadcast_to(bootstrap, legal.shape), np.zeros(legal.shape)
        for _ in range(check_integer("n", n, 1, MAX_TARGET_STEPS)):
            moments = after_acting(*before_acting(*moments))
    if per_action:
        mean, variance = np.where(legal, moments, np.nan)
        return TargetMoments(mean, mean - truth, variance)
    mean, variance = _mixture(policy, *moments)
    return TargetMoments(mean, mean - np.sum(policy * truth, axis=1), variance)


def _mixture(chances: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The law of total variance, along the last axis."""
    mean = np.sum(chances * means, axis=-1)
    return mean, np.sum(chances * (variances + (means - mean[..., None]) ** 2), axis=-1)
