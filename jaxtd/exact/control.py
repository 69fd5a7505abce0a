"""Optimal values and policies."""

from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_number
from jaxtd.envs import tables
from jaxtd.envs.finite import FiniteMDP, possible_outcomes
from jaxtd.exact.chains import legal_mask, resolve_gamma, resolve_limit
from jaxtd.exact.evaluation import backup
from jaxtd.exact.iteration import Model, optimise, optimise_within, shortest_ways
from jaxtd.exact.questions import plain_task

_TIE = 1e-9  # A smaller share of an action value's magnitude is taken for rounding.
_FADED = 1e-5  # A value this near to that of earning the median reward forever hides distant rewards.
_UNDERFLOW = 1e-250


def optimal_values(
    mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0, time_limit: int | None = None
) -> np.ndarray:
    """The values [S] of the best policy, or of the best ε-greedy one. At γ = 1, the best that ends.

    With `time_limit`, only that many steps count, and the policy may depend on how many are left.

    >>> from jaxtd.envs import cliff_walking
    >>> cliff = cliff_walking()
    >>> round(float(cliff.start @ optimal_values(cliff)), 9)
    -13.0
    """
    model, steps = _model(mdp, gamma, epsilon), resolve_limit(time_limit)
    return optimise_within(model, steps) if steps else optimise(model).values


def optimal_action_values(
    mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0, time_limit: int | None = None
) -> np.ndarray:
    """The action values [S, A] that go with `optimal_values`; −inf for illegal actions."""
    model, steps = _model(mdp, gamma, epsilon), resolve_limit(time_limit)
    values = optimise_within(model, steps - 1) if steps else optimise(model).values
    return backup(model.mdp, values, model.gamma)


def optimal_policy(mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0) -> np.ndarray:
    """The probabilities [S, A] that go with `optimal_values`. Equally good actions are equally likely."""
    mdp, gamma = plain_task(mdp, gamma), resolve_gamma(mdp, gamma)
    values, best = _best_actions(mdp, gamma, epsilon)
    median = np.median(mdp.reward[possible_outcomes(mdp)])
    faded = np.abs((1 - gamma) * values - median) < _FADED * abs(median)
    if 0 < gamma < 1 and best[faded].sum() > faded.sum():
        # When every step pays, a distant reward is lost to rounding. Subtracting the median from every step,
        # those after the end included, shifts all values alike and so keeps the best actions.
        rest = mdp.reward - median - mdp.terminal * median * gamma / (1 - gamma)
        best[faded] = _best_actions(mdp.evolve(reward=rest), gamma, epsilon)[1][faded]
    return epsilon_greedy_policy(mdp, best, epsilon)


def _model(mdp: FiniteMDP, gamma: float | None, epsilon: float) -> Model:
    return Model(plain_task(mdp, gamma), resolve_gamma(mdp, gamma), check_number("epsilon", epsilon, 0, 1))


def _best_actions(mdp: FiniteMDP, gamma: float, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values [S], and the mask [S, A] of the actions that attain them."""
    values, magnitudes = optimise(_model(mdp, gamma, epsilon))
    q, rounding = backup(mdp, values, gamma), _TIE * magnitudes
    best = q + rounding >= (q - rounding).max(axis=1, keepdims=True)
    if gamma > 0 and (lost := np.abs(values) < _UNDERFLOW).any() and values.max() > 0:
        # Where a reward is too far for double precision to hold its discount, the way to it is still known.
        ways, steps = shortest_ways(mdp)
        lost &= np.isfinite(steps) & (gamma**steps < _UNDERFLOW) & (ways & best).any(axis=1)
        best[lost] &= ways[lost]
    return values, best


def epsilon_greedy_policy(mdp: FiniteMDP, q: Any, epsilon: float = 0.0) -> np.ndarray:
    """The probabilities [S, A] of acting ε-greedily on `q` among the legal actions, with ties split."""
    legal = legal_mask(mdp)
    if np.shape(q) != legal.shape or np.isnan(q)[legal].any():
        raise InputError(
            f"q must be action values of shape {legal.shape} without NaN; it has shape {np.shape(q)}"
        )
    q = np.where(legal, q, -np.inf)
    greedy = tables.uniform_over(legal & (q == q.max(axis=1, keepdims=True)))
    return exploring(greedy, legal, check_number("epsilon", epsilon, 0, 1))


def exploring(policy: np.ndarray, legal: np.ndarray, epsilon: float) -> np.ndarray:
    """`policy` [S, A], with a share `epsilon` of its steps uniformly random instead."""
    return (1 - epsilon) * policy + epsilon * tables.uniform_over(legal)
