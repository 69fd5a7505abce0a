"""Solving the linear equations that say where a log's summed increments settle."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtbtrs
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lgmres, spilu
from threadpoolctl import threadpool_limits

from jaxtd.checks import InputError

_TOLERANCE = 1e-13
_SWEEPS = 20  # in a round; their directions are all kept, and more would overflow the caches
_PATIENCE = 25  # rounds in which the increments must halve
_COARSE, _FINE = {"drop_tol": 1e-4, "fill_factor": 10}, {"drop_tol": 1e-12, "fill_factor": 40}

Linear = Callable[[np.ndarray], np.ndarray]


def backward_sums(decays: np.ndarray) -> Linear:
    """The function from the terms x to the sums yₜ = xₜ + decaysₜ yₜ₊₁, as returns are of rewards."""
    bands = np.zeros((2, len(decays)), order="F")  # a bidiagonal system, in LAPACK's band storage
    bands[0, 1:] = -decays[:-1]
    return lambda terms: dtbtrs(bands, terms, diag="U")[0]


# BLAS's threads wait for each other at every small product, for long if the cores are busy.
@threadpool_limits.wrap(1, "blas")
def solve(rewards: np.ndarray, discounted: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The values v = rewards + discounted v."""
    if isinstance(discounted, np.ndarray):
        return np.linalg.solve(np.eye(len(rewards)) - discounted, rewards)
    solution = partial(settle, rewards, lambda v: v - discounted @ v)
    try:
        return solution(approximate_inverses(discounted))
    except InputError:
        # Sweeps stall only where the states are badly connected, so a factorisation is worth its risk.
        return solution(iter([_factorised(_matrix(discounted, 0), _FINE)]))


@threadpool_limits.wrap(1, "blas")
def settle(first: np.ndarray, response: Linear, preconditioners: Iterator[Linear]) -> np.ndarray:
    """The values v at which the increments `first` − `response`(v) vanish.

    Each round makes some sweeps and takes the combination of their increments that leaves the
    smallest next one (LGMRES). That is quick where states are well connected, which is also where a
    factorisation would fill in. So the next of the `preconditioners` is built only after a slow round.
    """
    shape = (len(first), len(first))
    operator, inverse = LinearOperator(shape, response, dtype=float), None
    values, increments = np.zeros(len(first)), first
    if not first.any():
        return values
    directions: list[tuple[np.ndarray, np.ndarray]] = []
    norms = [np.linalg.norm(first)]
    while len(norms) <= _PATIENCE or norms[-1] < norms[-1 - _PATIENCE] / 2:
        step, _ = lgmres(
            operator,
            increments / norms[-1],
            rtol=_TOLERANCE,
            maxiter=1,
            M=inverse,
            inner_m=_SWEEPS,
            outer_v=directions,
            store_outer_Av=False,
        )
        values = values + norms[-1] * step
        increments = first - response(values)
        if abs(increments).max() <= _TOLERANCE * (abs(first) + abs(values)).max():
            return values
        norms.append(np.linalg.norm(increments))
        if norms[-1] > norms[-2] / 4 and (stronger := next(preconditioners, None)):
            inverse = LinearOperator(shape, stronger, dtype=float)
    raise InputError(
        "the values do not settle: the equations are singular or nearly so; use a lower gamma or lam"
    )


def approximate_inverses(discounted: np.ndarray | sparse.csr_array) -> Iterator[Linear]:
    """Ever better estimates of (I − discounted)⁻¹, by LU factorisations of ever rarer transitions.

    One that would fill in is left out: its time grows with the cube of the states, even if it is incomplete.
    """
    for least, accuracy in (0.5, _COARSE), (0.1, _COARSE), (0, _FINE):
        matrix = _matrix(discounted, least)
        # Above a half, each state has one successor, and nothing fills in.
        if (discounted > least).sum() and (least == 0.5 or _is_narrow(matrix)):
            yield _factorised(matrix, accuracy)


def _matrix(discounted: np.ndarray | sparse.csr_array, least: float) -> sparse.csc_array:
    kept = sparse.csc_array(discounted * (discounted > least))
    return sparse.eye_array(kept.shape[0], format="csc") - kept


def _factorised(matrix: sparse.csc_array, accuracy: dict[str, float]) -> Linear:
    # The matrix is diagonally dominant. Pivoting is not needed, and could leave a factor singular.
    return spilu(matrix, diag_pivot_thresh=0, **accuracy).solve


def _is_narrow(matrix: sparse.csc_array) -> bool:
    """Whether the states can be put in an order in which each leads only to near ones, as on a grid."""
    near = 500 + 5 * matrix.shape[0] ** 0.5
    # Ordering takes long if very many states lead to one, and they cannot all be near it.
    if np.diff(matrix.indptr).max() > 2 * near:
        return False
    place, links = np.argsort(reverse_cuthill_mckee(matrix)), matrix.tocoo()
    return abs(place[links.row] - place[links.col]).max() <= near
