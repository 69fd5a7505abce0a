"""Exact references for linear prediction.

Each weights the states by the target policy's distribution or, if `off_policy`, by the behaviour's,
under the task's time limit. A question's interest enters √VE alone.
Where features are redundant, the weights returned are those of least norm.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import InputError, check_integer, check_number
from jaxtd.envs import tables
from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.chains import (
    Chain,
    check_finite,
    expected_reward,
    policy_chain,
    resolve_gamma,
    resolve_limit,
)
from jaxtd.exact.evaluation import error_weights, state_distribution, state_values
from jaxtd.exact.questions import plain_task
from jaxtd.exact.solvers import NEGLIGIBLE, totals

_RANK_TOLERANCE = 1e-12
MAX_SWEEPS = 10_000_000


class LinearSystem(NamedTuple):
    """TD(λ)'s expected update is b − Aw, and C is the features' second moment."""

    a: np.ndarray  # [F, F]
    b: np.ndarray  # [F]
    c: np.ndarray  # [F, F]


def linear_system(
    mdp: FiniteMDP, features: Any, lam: float = 0.0, gamma: float | None = None, off_policy: bool = False
) -> LinearSystem:
    """A = ΦᵀD(I − γλP)⁻¹(I − γP)Φ, b = ΦᵀD(I − γλP)⁻¹r and C = ΦᵀDΦ for `features` Φ [S, F].

    A time limit also cuts the traces, which shortens the series (I − γλP)⁻¹.
    """
    gamma, lam, features = resolve_gamma(mdp, gamma), check_number("lam", lam, 0, 1), _features(mdp, features)
    plain = plain_task(mdp, gamma)
    chain = policy_chain(plain, mdp.target_policy)
    step = np.column_stack(
        [features - gamma * chain.expect(features), expected_reward(plain, mdp.target_policy)]
    )
    traces = weighted = features.T * state_distribution(mdp, _followed(mdp, off_policy))
    if gamma * lam > 0 and (steps := resolve_limit(mdp.time_limit)):
        followed = policy_chain(mdp, _followed(mdp, off_policy))
        traces = _cut_traces(chain.discounted(gamma * lam), followed, mdp.start, features, steps).T
        ahead = step
    elif gamma * lam == 1:
        ahead = np.column_stack([features, state_values(mdp, gamma)])
    else:
        ahead = totals(chain.discounted(gamma * lam), step)
    return LinearSystem(traces @ ahead[:, :-1], traces @ ahead[:, -1], weighted @ features)


def _cut_traces(
    decay: Chain, followed: Chain, start: np.ndarray, features: np.ndarray, steps: int
) -> np.ndarray:
    """The mean trace [S, F] in each state, times its share of the visits, in episodes of at most `steps`."""
    carry, move = decay.matrix().T, followed.matrix().T
    present, trace, total, length = start, np.zeros_like(features), np.zeros_like(features), 0.0
    for _ in range(steps):
        trace = carry @ trace + present[:, None] * features
        total, length, present = total + trace, length + present.sum(), move @ present
        if max(present.max(), np.abs(trace).max()) < NEGLIGIBLE:
            break
    return total / length


def td_fixed_point(
    mdp: FiniteMDP, features: Any, lam: float = 0.0, gamma: float | None = None, off_policy: bool = False
) -> np.ndarray:
    """The weights [F] at which linear TD(λ)'s expected update is zero."""
    a, b, _ = linear_system(mdp, features, lam, gamma, off_policy)
    return np.linalg.lstsq(a, b, rcond=_RANK_TOLERANCE)[0]


def best_fit(
    mdp: FiniteMDP, features: Any, gamma: float | None = None, off_policy: bool = False
) -> np.ndarray:
    """The weights [F] with the least `value_error`, which gradient MC approaches."""
    root = np.sqrt(error_weights(mdp, _followed(mdp, off_policy)))
    return np.linalg.lstsq(
        root[:, None] * _features(mdp, features), root * state_values(mdp, gamma), rcond=None
    )[0]


def value_error(
    mdp: FiniteMDP, features: Any, weights: Any, gamma: float | None = None, off_policy: bool = False
) -> Any:
    """√VE, the root of the weighted mean squared error of `weights` [..., F]."""
    features = _features(mdp, features)
    error = _weights(weights, features.shape[1]) @ features.T - state_values(mdp, gamma)
    return np.sqrt(error**2 @ error_weights(mdp, _followed(mdp, off_policy)))


def projected_bellman_error(
    mdp: FiniteMDP, features: Any, weights: Any, gamma: float | None = None, off_policy: bool = False
) -> Any:
    """√PBE, the weighted norm of the Bellman error of `weights` [..., F], projected on the features."""
    a, b, c = linear_system(mdp, features, 0.0, gamma, off_policy)
    update = b - _weights(weights, len(b)) @ a.T
    squared = np.sum(update @ np.linalg.pinv(c, _RANK_TOLERANCE, hermitian=True) * update, axis=-1)
    return np.sqrt(np.maximum(squared, 0.0))


def semi_gradient_dp(
    mdp: FiniteMDP,
    features: Any,
    weights: Any,
    alpha: float,
    sweeps: int,
    gamma: float | None = None,
    off_policy: bool = False,
) -> np.ndarray:
    """The weights [sweeps + 1, F] under synchronous expected TD(0) updates, starting with `weights`."""
    return expected_tdc(mdp, features, weights, alpha, 0.0, sweeps, gamma, off_policy)


def expected_tdc(
    mdp: FiniteMDP,
    features: Any,
    weights: Any,
    alpha: float,
    beta: float,
    sweeps: int,
    gamma: float | None = None,
    off_policy: bool = False,
) -> np.ndarray:
    """The weights [sweeps + 1, F] under synchronous expected TDC updates, whose second weights start at 0."""
    a, b, c = linear_system(mdp, features, 0.0, gamma, off_policy)
    alpha, beta = check_number("alpha", alpha, 0), check_number("beta", beta, 0)
    history, second = [tables.numbers("weights", weights, b.shape)], np.zeros_like(b)
    for _ in range(check_integer("sweeps", sweeps, 0, MAX_SWEEPS)):
        update = b - a @ history[-1]
        history.append(history[-1] + alpha * (update - (c - a).T @ second))
        second = second + beta * (update - c @ second)
    return np.array(history)


def _followed(mdp: FiniteMDP, off_policy: bool) -> np.ndarray:
    return check_finite(mdp).behaviour_policy if off_policy else check_finite(mdp).target_policy


def _features(mdp: FiniteMDP, features: Any) -> np.ndarray:
    return tables.per_state("features", features, len(check_finite(mdp).start))


def _weights(weights: Any, count: int) -> np.ndarray:
    if np.shape(weights)[-1:] != (count,):
        raise InputError(
            f"weights must end in an axis of {count}, one for each feature, not {np.shape(weights)}"
        )
    return np.asarray(weights, float)
