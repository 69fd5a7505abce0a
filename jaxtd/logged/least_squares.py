"""LSTD(λ): the values at which the summed increments of TD(λ) over a log are zero.

With traces zₜ = ρₜ (γλ zₜ₋₁ + xₜ), that is Σ zₜ δₜ = 0. The same sum is Σ xₜ eₜ for the λ-return errors
eₜ = ρₜ (δₜ + γλ eₜ₊₁), which take one backward pass, so no trace vector is ever stored.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, lgmres

from jaxtd.checks import InputError, check_number
from jaxtd.exact.solvers import solver
from jaxtd.logged import model
from jaxtd.logged.transitions import Log, Transitions, per_row

MOST_FEATURES = 5_000
_TOLERANCE, _ROUNDS = 1e-13, 50


def lstd(
    log: Log,
    gamma: float = 1.0,
    *,
    lam: float = 0.0,
    features: ArrayLike | None = None,
    ratios: ArrayLike | None = None,
) -> np.ndarray:
    """Each state's LSTD(λ) value, linear in `features` [states, d] or else from a table.

    `ratios` [N] are π(a | s) / b(a | s), for a log made by a policy b other than the π to evaluate.
    A state of which the log gives no estimate has NaN.
    """
    log, gamma, lam, ratios = _checked(log, gamma, lam, ratios)
    if features is None:
        return _fit_table(log, gamma, lam, ratios)
    x = feature_matrix(features, log.states)
    weights, known = _fit_features(log, gamma, x, lam, ratios)
    return np.where(known, x @ weights, np.nan)


def lstd_weights(
    log: Log, gamma: float, features: ArrayLike, *, lam: float = 0.0, ratios: ArrayLike | None = None
) -> np.ndarray:
    """The LSTD(λ) weights [d] for `features` [states, d]; one solution of many if features are redundant."""
    log, gamma, lam, ratios = _checked(log, gamma, lam, ratios)
    return _fit_features(log, gamma, feature_matrix(features, log.states), lam, ratios)[0]


@model.on_one_thread
def _fit_table(log: Transitions, gamma: float, lam: float, ratios: np.ndarray) -> np.ndarray:
    """The model's values, which are those of λ = 0, corrected until the increments vanish."""
    values = model.model_values(log, gamma, ratios)
    if gamma * lam == 0:
        return values
    used = (ratios > 0) & np.isfinite(values[log.state] + values[log.next_state])
    first, response = _summed_increments(log, gamma, lam, ratios, used)
    inverse = solver(model.estimate_model(log, used, ratios, log.state, log.states)[1].discounted(gamma))
    start, step_sizes = np.nan_to_num(values), 1 / np.where(np.isnan(values), np.inf, log.total(ratios))
    shape = log.states, log.states
    system = LinearOperator(shape, lambda v: step_sizes * response(v), dtype=float)
    # On average the response is (I − γλP)⁻¹ (I − γP), for the log's transition matrix P.
    guide = LinearOperator(shape, lambda e: lam * e + (1 - lam) * inverse(e[:, None])[:, 0], dtype=float)
    rounding = _TOLERANCE * np.linalg.norm(abs(start) + abs(rewards := step_sizes * first))
    solution, unsettled = lgmres(system, rewards, start, rtol=0, atol=rounding, maxiter=_ROUNDS, M=guide)
    if unsettled:
        raise InputError("the values do not settle: the equations are nearly singular; use a lower lam")
    return np.where(np.isnan(values), np.nan, solution)


@model.on_one_thread
def _fit_features(
    log: Transitions, gamma: float, x: np.ndarray, lam: float, ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the states whose values they determine."""
    # Without a common scale, a feature in small units would pass for a redundant one.
    units = np.where(x.any(axis=0), abs(x).max(axis=0), 1)
    x, used, left = x / units, ratios > 0, log.total(ratios) > 0
    if not (known := _spanned(x, left)).all():
        used = model.usable_rows(log, gamma, ratios, given=(known & ~left)[log.next_state])
        known = _spanned(x, log.total(used) > 0)
        used &= known[log.next_state] | (gamma == 0)
    first, response = _summed_increments(log, gamma, lam, ratios, used)
    a, b = x.T @ np.column_stack([response(feature) for feature in x.T]), x.T @ first
    weights = np.linalg.lstsq(a, b)[0]
    if not abs(a @ weights - b).max() <= 1e-6 * abs(first).sum():
        raise InputError("LSTD has no solution with these features; use a lower gamma or other features")
    return weights / units, known


def _spanned(x: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The states whose features are a combination of those of the states that were `left`."""
    if left.all() or not left.any():
        return left
    return left | (abs(x @ (np.linalg.pinv(x[left], 1e-10) @ x[left]) - x).max(axis=1) < 1e-6)


def _summed_increments(
    log: Transitions, gamma: float, lam: float, ratios: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, model.Linear]:
    """`first` and `response`: under the values v, each state's increments sum to `first` − `response`(v)."""
    discounts, moves = gamma * ~log.terminated, ratios * (used & ~log.terminated)
    backward = model.backward_sums(gamma * lam * ratios * (used & ~log.last))

    def summed(errors: np.ndarray) -> np.ndarray:
        if not used.all():  # Such a row takes the mean error of those that leave its state without ending.
            stand_ins = model.mean_by(log.state, moves * errors, moves, log.states)
            errors = np.where(used, errors, stand_ins[log.state])
        if not np.isfinite(sums := log.total(backward(ratios * errors))).all():
            raise InputError("the products of the importance ratios overflow; use a lower lam")
        return sums

    return summed(log.reward), lambda v: summed(v[log.state] - discounts * v[log.next_state])


def _checked(
    log: Log, gamma: float, lam: float, ratios: ArrayLike | None
) -> tuple[Transitions, float, float, np.ndarray]:
    log = Transitions.of(log)
    checked = per_row("ratios", np.ones(len(log)) if ratios is None else ratios, len(log), float)
    if (checked < 0).any():
        raise InputError("ratios must not be negative: each is π(a | s) / b(a | s)")
    return log, check_number("gamma", gamma, 0, 1), check_number("lam", lam, 0, 1), checked


def feature_matrix(features: ArrayLike, states: int) -> np.ndarray:
    """`features` as a checked array [states, d]."""
    try:
        x = np.asarray(features, float)
    except (TypeError, ValueError) as error:
        raise InputError("features must be numbers, equally many for each state") from error
    if x.ndim != 2 or len(x) != states or not 1 <= x.shape[1] <= MOST_FEATURES:
        raise InputError(f"features must have shape [{states}, 1 to {MOST_FEATURES:,}], not {x.shape}")
    if not np.isfinite(x).all():
        raise InputError("features must be finite")
    return x
