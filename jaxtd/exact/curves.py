"""The mean and variance of a learner's estimates over all possible runs.

Where each step maps the learner's state affinely, its second moments, kept apart for each state of the
task, follow a linear recursion.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError, check_integer
from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.affine import AffineUpdate
from jaxtd.exact.chains import check_finite
from jaxtd.exact.events import Events
from jaxtd.exact.probe import Probe

MAX_STEPS = 1_000_000
MAX_RESULTS = 100_000_000  # steps × estimates
MAX_WORK = 1e12  # steps × possible steps × (learned numbers)³
MAX_SEARCH_WORK = 1e7  # possible steps × (learned numbers)³, since a search takes many thousands of steps
_GROWTH = 1e-10  # A smaller rate is rounding in a direction that neither grows nor shrinks.
_OVERFLOW = 1e280
_DOUBLINGS = 16  # how far the search for the critical step size goes, up or down
_TRIAL_ALPHA, _TRIAL_STEPS = 0.125, 200


class LearningCurve(NamedTuple):
    """Each estimate's moments after each step: [T, S], or [T, S, A] for action values."""

    mean_values: np.ndarray
    variances: np.ndarray


def learning_curve(env: FiniteMDP, learner: Any, steps: int) -> LearningCurve:
    """The exact mean and variance of the estimates after each of `steps` steps.

    The learner's update must be affine in its state and the same at every step: TD(0), off-policy TD(0),
    the gradient methods at λ = 0, or one of your own, with a constant step size on any linear features.

    >>> from jaxtd import envs, learners
    >>> curve = learning_curve(envs.random_walk(), learners.TD0(alpha=0.5, initial_value=0.5), steps=12)
    >>> curve.mean_values[-1].round(4)
    array([0.3718, 0.4752, 0.5   , 0.5248, 0.6282])
    """
    steps = check_integer("steps", steps, 1, MAX_STEPS)
    _refuse_time_limit(env, steps)
    with jax.enable_x64(True):
        probe = Probe(env, learner)
        update = AffineUpdate(probe, learner)
        maps, noise, readout = update.maps, update.noise, update.readout
        if steps * len(maps) * maps.shape[-1] ** 3 > MAX_WORK or steps * readout[..., 0].size > MAX_RESULTS:
            raise InputError(
                f"{steps:,} steps of {maps.shape[-1] - 1:,} learned numbers on a task with {len(maps):,} "
                "possible steps is past the limit; use fewer steps, states or features"
            )
        update.verify(steps)
    advance = _recursion(probe.events, maps)
    noise_moments = noise[:, :, None] * noise[:, None] if noise.any() else None
    # E[yyᵀ] in each situation, times its chance.
    moments = np.zeros((len(probe.events.start), *maps.shape[1:]))
    moments[:, 0, 0] = probe.events.start
    means, variances = np.zeros((2, steps, *readout.shape[:-1]))
    change, overflowed = readout * (np.arange(readout.shape[-1]) > 0), False
    with np.errstate(over="ignore", invalid="ignore"):
        for step in range(steps):
            moments = advance(moments, noise_moments)
            overflowed = overflowed or not np.abs(moments).max() < _OVERFLOW
            if overflowed:
                moments[:, 1:, 1:] = 0  # The means do not depend on these, and last twice as long.
            total = moments.sum(axis=0)
            total /= total[0, 0]
            means[step] = readout @ total[0]
            spread = np.sum(change @ (total - np.outer(total[0], total[0])) * change, axis=-1)
            variances[step] = np.inf if overflowed else np.maximum(spread, 0)
    return LearningCurve(means, variances)


def critical_step_size(env: FiniteMDP, learner: Any) -> float:
    """The `alpha` past which the variance of the estimates grows without bound.

    That is 0 if the variance grows at every step size, and infinite if at none.
    It takes the same learners as `learning_curve`, and ignores their own `alpha`.
    """
    from scipy.optimize import brentq

    _refuse_time_limit(env, math.inf)
    with jax.enable_x64(True):
        probe = Probe(env, learner)
        if "alpha" not in vars(learner):
            raise InputError(f"{type(learner).__name__} has no step size to vary; name its field `alpha`")

        @functools.cache
        def growth(alpha: float) -> float:
            maps = AffineUpdate(probe, learner.replace(alpha=alpha)).maps
            return _spectral_radius(probe.events, maps[:, 1:, 1:]) - 1 - _GROWTH

        trial = AffineUpdate(probe, learner.replace(alpha=_TRIAL_ALPHA))
        trial.verify(_TRIAL_STEPS)
        maps = trial.maps[:, 1:, 1:]
        if not maps.size:
            return math.inf
        if len(maps) * maps.shape[-1] ** 3 > MAX_SEARCH_WORK:
            raise InputError(
                f"possible steps × (learned numbers)³ is over {MAX_SEARCH_WORK:,.0f}; use a smaller task"
            )
        # The search starts where the largest single update just corrects its whole error.
        corrections = np.linalg.norm(maps - np.eye(maps.shape[-1]), 2, axis=(1, 2))
        alpha = _TRIAL_ALPHA / corrections.max(initial=2.0**-_DOUBLINGS)
        factor = 0.5 if growth(alpha) > 0 else 2.0
        for _ in range(_DOUBLINGS):
            if growth(alpha) * growth(alpha * factor) <= 0:
                return float(brentq(growth, *sorted([alpha, alpha * factor]), xtol=1e-8 * alpha))
            alpha *= factor
    return 0.0 if factor < 1 else math.inf


def _refuse_time_limit(env: FiniteMDP, steps: float) -> None:
    if (limit := check_finite(env).time_limit) is not None and limit <= steps:
        raise InputError(
            f"exact moments cannot follow this task's time limit of {limit:,} steps; for the task without "
            "it, pass env.replace(time_limit=None)"
        )


def _recursion(events: Events, maps: np.ndarray) -> Callable[..., np.ndarray]:
    """One step of the second moments [situations, D, D], given what noise adds to each step's [E, D, D]."""
    from scipy import sparse

    count, situations = len(maps), len(events.start)
    arrivals = sparse.csr_array((events.chance, (events.target, np.arange(count))), (situations + 1, count))
    transposed = np.ascontiguousarray(maps.swapaxes(1, 2))

    def advance(moments: np.ndarray, noise_moments: np.ndarray | None = None) -> np.ndarray:
        before = moments[events.source]
        after = maps @ before @ transposed
        if noise_moments is not None:
            after += before[:, :1, :1] * noise_moments
        arrived = arrivals @ after.reshape(count, -1)
        return (arrived[:-1] + np.outer(events.start, arrived[-1])).reshape(moments.shape)

    return advance


def _spectral_radius(events: Events, maps: np.ndarray) -> float:
    """The factor by which second moments grow at each step in the long run."""
    from scipy.sparse import linalg

    advance = _recursion(events, np.ascontiguousarray(maps))
    start = np.tile(np.eye(maps.shape[-1]), (len(events.start), 1, 1))

    def apply(flat: np.ndarray) -> np.ndarray:
        return advance(flat.reshape(start.shape)).ravel()

    # The recursion keeps moments positive, so its radius is itself an eigenvalue: the rightmost.
    if start.size <= 200:
        return float(np.linalg.eigvals([apply(axis) for axis in np.eye(start.size)]).real.max())
    operator = linalg.LinearOperator((start.size, start.size), apply, dtype=float)
    (rightmost,), _ = linalg.eigs(operator, 1, which="LR", v0=start.ravel(), ncv=40, tol=1e-12)
    return float(rightmost.real)
