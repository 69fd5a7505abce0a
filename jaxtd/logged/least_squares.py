"""LSTD(λ): the values at which the summed increments of TD(λ) over a log are zero.

With traces zₜ = ρₜ (γλ zₜ₋₁ + xₜ), that is Σ zₜ δₜ = 0. The same sum is Σ xₜ eₜ for the λ-return errors
eₜ = ρₜ (δₜ + γλ eₜ₊₁), which take one backward pass, so no trace vector is ever stored.
"""

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from jaxtd.checks import InputError, check_number
from jaxtd.logged.model import estimate_model, solvable_rows, usable_rows
from jaxtd.logged.settling import Linear, approximate_inverses, backward_sums, settle
from jaxtd.logged.transitions import Transitions, per_row

MOST_FEATURES = 5_000


def lstd(
    log: Transitions,
    gamma: float,
    *,
    lam: float = 0.0,
    features: ArrayLike | None = None,
    ratios: ArrayLike | None = None,
) -> np.ndarray:
    """Each state's LSTD(λ) value, linear in `features` [states, d] or else from a table.

    `ratios` [N] are π(a | s) / b(a | s), for a log made by a policy b other than the π to evaluate.
    A state of which the log gives no estimate has NaN.
    """
    gamma, ratios = check_number("gamma", gamma, 0, 1), _checked_ratios(ratios, log)
    if features is not None:
        x = _feature_matrix(features, log)
        weights, known = _fit_features(log, gamma, x, lam, ratios)
        return np.where(known, x @ weights, np.nan)
    ratios = ratios * solvable_rows(log, gamma, ratios > 0)
    (first, response), visits = _summed_increments(log, gamma, lam, ratios), log.total(ratios)
    step_sizes = 1 / np.where(visits > 0, visits, np.inf)

    def for_traces(inverse: Linear) -> Linear:
        # On average the response is (I − γλP)⁻¹ (I − γP), for the log's transition matrix P.
        return lambda increments: lam * increments + (1 - lam) * inverse(increments)

    preconditioners = map(for_traces, approximate_inverses(estimate_model(log, gamma, ratios)[1]))
    values = settle(step_sizes * first, lambda v: step_sizes * response(v), preconditioners)
    return np.where(visits > 0, values, np.nan)


def lstd_weights(
    log: Transitions, gamma: float, features: ArrayLike, *, lam: float = 0.0, ratios: ArrayLike | None = None
) -> np.ndarray:
    """The LSTD(λ) weights [d] for `features` [states, d]; one solution of many if features are redundant."""
    gamma, ratios = check_number("gamma", gamma, 0, 1), _checked_ratios(ratios, log)
    return _fit_features(log, gamma, _feature_matrix(features, log), lam, ratios)[0]


@threadpool_limits.wrap(1, "blas")
def _fit_features(
    log: Transitions, gamma: float, x: np.ndarray, lam: float, ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the states whose values they determine."""
    # Without a common scale, a feature in small units would pass for a redundant one.
    units = np.where(x.any(axis=0), abs(x).max(axis=0), 1)
    x, left = x / units, log.total(ratios) > 0
    if not (known := _spanned(x, left)).all():
        ratios = ratios * usable_rows(log, gamma, ratios > 0, given=known & ~left)
        known = _spanned(x, log.total(ratios) > 0)
        ratios = ratios * (known[log.next_state] | (gamma == 0))
    first, response = _summed_increments(log, gamma, lam, ratios)
    a, b = x.T @ np.column_stack([response(feature) for feature in x.T]), x.T @ first
    weights = np.linalg.lstsq(a, b)[0]
    if not abs(a @ weights - b).max() <= 1e-6 * abs(first).sum():
        raise InputError(
            "LSTD has no solution for these features on this log; use a lower gamma or other features"
        )
    return weights / units, known


def _spanned(x: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The states whose features are a combination of those of the states that were `left`."""
    if left.all() or not left.any():
        return left
    return left | (abs(x @ (np.linalg.pinv(x[left], 1e-10) @ x[left]) - x).max(axis=1) < 1e-6)


def _summed_increments(
    log: Transitions, gamma: float, lam: float, ratios: np.ndarray
) -> tuple[np.ndarray, Linear]:
    """`first` and `response`: under the values v, each state's increments sum to `first` − `response`(v)."""
    discounts = gamma * ~log.terminated
    backward = backward_sums(gamma * check_number("lam", lam, 0, 1) * ratios * ~log.last)

    def summed(errors: np.ndarray) -> np.ndarray:
        if not np.isfinite(sums := log.total(backward(ratios * errors))).all():
            raise InputError("the products of the importance ratios overflow; use a lower lam")
        return sums

    return summed(log.reward), lambda v: summed(v[log.state] - discounts * v[log.next_state])


def _checked_ratios(ratios: ArrayLike | None, log: Transitions) -> np.ndarray:
    checked = per_row("ratios", np.ones(len(log)) if ratios is None else ratios, len(log), "biuf")
    if (checked < 0).any():
        raise InputError("ratios must not be negative: each is π(a | s) / b(a | s)")
    return checked.astype(float)


def _feature_matrix(features: ArrayLike, log: Transitions) -> np.ndarray:
    try:
        x = np.asarray(features, float)
    except (TypeError, ValueError) as error:
        raise InputError("features must be numbers, equally many for each state") from error
    if x.ndim != 2 or len(x) != log.states or not 1 <= x.shape[1] <= MOST_FEATURES:
        raise InputError(
            f"features must have shape [{log.states}, d], with d from 1 to {MOST_FEATURES:,}, not {x.shape}"
        )
    if not np.isfinite(x).all():
        raise InputError("features must be finite")
    return x
