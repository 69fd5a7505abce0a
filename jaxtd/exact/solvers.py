"""Solving (I − P)x = b for a chain that ends from every state. Only large chains load SciPy.

Each entry of x has a small relative error, however much larger the other entries are: a distant discounted
reward is tiny, and still decides what is best.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtd.envs.graphs import steps_from
from jaxtd.exact.chains import Chain

DENSE_STATES = 1024
# A chain with few edges is factorised sparsely sooner: a policy metric solves one for every record.
_FEW_STATES, _FEW_EDGES_A_STATE = 128, 16
NEGLIGIBLE = 1e-290  # Near the end of double precision's range, relative errors mean nothing.
# The expected length of an episode is the condition number. Past the first, a solution needs refining; past
# the second, that fails too.
_LONG_EPISODE, _ENORMOUS_EPISODE = 1e5, 1e14
_REFINEMENTS, _POLISHING_STEPS = 8, 500
# Repeated squaring costs about S³, in units where one step along one edge costs this much.
_EDGE_COST = 2
_CROWDED = 0.03  # the share of entries past which dense elimination is the quicker
_MANY_STEPS = 1000
_TINY = np.finfo(float).tiny


def totals(chain: Chain, rewards: np.ndarray) -> np.ndarray:
    """The expected sum of `rewards` [S] or [S, F] from each state to the end, however far off that is."""
    return _solve(chain, rewards.reshape(chain.size, -1), transposed=False).reshape(rewards.shape)


def visits(chain: Chain, start: np.ndarray) -> np.ndarray:
    """The expected visits [S] to each state from the distribution `start`."""
    return np.maximum(_solve(chain, start[:, None], transposed=True)[:, 0], 0.0)


def first_steps(chain: Chain, column: np.ndarray, steps: int, transposed: bool = False) -> np.ndarray:
    """`totals`, or `visits` if `transposed`, of the first `steps` steps alone. The chain need not end."""
    moves = chain.reversed() if transposed else chain
    total = np.zeros(chain.size)
    if chain.size <= DENSE_STATES and steps * _EDGE_COST * (len(chain.source) + 1000) > chain.size**3:
        power = moves.dense()
        while steps:  # `column` sums as many steps as `power` takes, and both double.
            if steps % 2:
                total = column + power @ total
            steps, column, power = steps // 2, column + power @ column, power @ power
        return total
    # By Markov's inequality, under 1e-15 of the episodes last 100 times the longest mean length.
    if (
        steps > _MANY_STEPS
        and not chain.traps().size
        and steps > 100 * totals(chain, np.ones(chain.size)).max()
    ):
        return visits(chain, column) if transposed else totals(chain, column)
    matrix = moves.matrix()
    for done in range(steps):
        total, earlier, column = total + column, column, matrix @ column
        if done % 64 == 63 and np.allclose(column, earlier, rtol=1e-14, atol=NEGLIGIBLE):
            return total + (steps - done - 1) * column
    return total


def _solve(chain: Chain, columns: np.ndarray, transposed: bool) -> np.ndarray:
    with np.errstate(all="ignore"):  # A sum past the range of float64 is infinite.
        with contextlib.suppress(np.linalg.LinAlgError, RuntimeError):  # Singular to working precision.
            if (solution := _solve_quickly(chain, columns, transposed)) is not None:
                return solution
        if chain.size <= DENSE_STATES:
            return _eliminate_dense(chain.dense(), chain.ending, columns, transposed)
        return _eliminate_sparse(chain.matrix(), chain.ending, columns, transposed)


def _solve_quickly(chain: Chain, columns: np.ndarray, transposed: bool) -> np.ndarray | None:
    """The solution by the usual means, or `None` if episodes are too long for those."""
    solve = solver(chain, transposed)
    both = solve(np.column_stack([np.ones(chain.size), columns]))
    length, solution = both[:, 0], both[:, 1:]
    if not np.all((length > 0.5) & (length < _ENORMOUS_EPISODE)):
        return None
    if length.max() < _LONG_EPISODE:
        return solution
    if chain.size > DENSE_STATES:
        magnitude = solve(np.abs(columns))
        for _ in range(_REFINEMENTS):
            applied = np.column_stack([_apply(chain, column, transposed) for column in solution.T])
            solution += (correction := solve(columns - applied))
            if np.all(np.abs(correction) <= 1e-12 * magnitude + NEGLIGIBLE):
                return solution
    return None


def _apply(chain: Chain, x: np.ndarray, transposed: bool) -> np.ndarray:
    """(I − P)x or its transpose, from differences along the edges, which keep what long episodes cancel."""
    if transposed:
        flow = chain._replace(weight=chain.weight * x[chain.source]).matrix()
        return chain.ending * x + (flow - flow.T).sum(axis=1)
    drop = chain.weight * (x[chain.source] - x[chain.target])
    return chain.ending * x + np.bincount(chain.source, drop, chain.size)


def solver(chain: Chain, transposed: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    """A function from b to x. Pivots stay on the diagonal, so that no other entry sees a subtraction."""
    # The diagonal is 1 but for rounding in the tables, which would otherwise leak at every step.
    diagonal = chain.ending + chain.expect(np.ones(chain.size))
    small, crowded = chain.size <= DENSE_STATES, len(chain.source) > _FEW_EDGES_A_STATE * chain.size
    if chain.size <= _FEW_STATES or (small and crowded):
        inverse = np.linalg.inv(np.diag(diagonal) - chain.dense().T)  # The diagonal dominates these columns.
        return (inverse if transposed else inverse.T).dot
    from scipy import sparse
    from scipy.sparse import linalg

    system = sparse.diags_array(diagonal, format="csr") - chain.matrix()
    factors = functools.cache(lambda: linalg.splu(system.tocsc(), diag_pivot_thresh=0))
    iterates = not small and _is_well_connected(chain)

    def solve(columns: np.ndarray) -> np.ndarray:
        nonlocal iterates
        solution = _iterate(system.T if transposed else system, columns) if iterates else None
        iterates = solution is not None
        return factors().solve(columns, "T" if transposed else "N") if solution is None else solution

    return solve


def _is_well_connected(chain: Chain) -> bool:
    """Such a chain fills a factorisation in, but iterates fast; lines, trees and grids are the reverse."""
    wide = 4 * chain.size**0.5
    if np.abs(chain.source - chain.target).max(initial=0) <= wide or np.bincount(chain.source).max() == 1:
        return False
    root = np.arange(chain.size) == chain.source[len(chain.source) // 2]
    steps = steps_from(root, np.r_[chain.source, chain.target], np.r_[chain.target, chain.source])
    levels = np.bincount(steps[np.isfinite(steps)].astype(int))
    return bool(levels.max() > wide or 2 * levels.sum() < chain.size)


def _iterate(system: Any, columns: np.ndarray) -> np.ndarray | None:
    """The solution by GMRES, or `None` if that stalls short of full precision."""
    from scipy.sparse import linalg

    absolute = abs(system)

    def solve(column: np.ndarray) -> np.ndarray | None:
        solution, residual, earlier = np.zeros(len(column)), column, np.inf
        while (left := float(np.linalg.norm(residual))) < earlier / 2:
            solution, _ = linalg.gmres(system, column, solution, rtol=1e-14, restart=60, maxiter=6)
            for _ in range(_POLISHING_STEPS):  # GMRES leaves small entries behind, which plain steps mend.
                residual = column - system @ solution
                if np.all(np.abs(residual) <= 1e-13 * (absolute @ np.abs(solution)) + NEGLIGIBLE):
                    return solution
                solution += residual
            earlier = float(left)
        return None

    solutions = []
    for column in columns.T:
        if (solution := solve(column)) is None:
            return None
        solutions.append(solution)
    return np.column_stack(solutions)


def _eliminate_dense(
    moves: np.ndarray, ending: np.ndarray, columns: np.ndarray, transposed: bool = False
) -> np.ndarray:
    """State elimination after Grassmann, Taksar and Heyman, by halves. It never subtracts probabilities."""
    if transposed:
        return _eliminate_dense(moves, ending, np.eye(len(moves))).T @ columns
    if len(moves) == 1:
        return columns / max(ending[0], _TINY)
    first, rest = slice(len(moves) // 2), slice(len(moves) // 2, None)
    outward = np.column_stack([moves[first, rest], ending[first], columns[first]])
    leaving = _eliminate_dense(moves[first, first], moves[first, rest].sum(axis=1) + ending[first], outward)
    merged = np.column_stack([moves[rest, rest], ending[rest], columns[rest]]) + moves[rest, first] @ leaving
    count = len(merged)
    later = _eliminate_dense(merged[:, :count], merged[:, count], merged[:, count + 1 :])
    return np.vstack([leaving[:, count + 1 :] + leaving[:, :count] @ later, later])


def _eliminate_sparse(moves: Any, ending: np.ndarray, columns: np.ndarray, transposed: bool) -> np.ndarray:
    """The same, removing at once many states with few neighbours, no two of them adjacent."""
    from scipy import sparse

    rounds = []
    while len(ending) > DENSE_STATES and moves.nnz < _CROWDED * len(ending) ** 2:
        moves = (sparse.triu(moves, 1) + sparse.tril(moves, -1)).tocsr()
        first = _independent_states(moves)
        outward, inward = moves[first][:, ~first], moves[~first][:, first]
        stay = sparse.diags_array(1 / np.maximum(outward.sum(axis=1) + ending[first], _TINY))
        moves = moves[~first][:, ~first] + inward @ (stay @ outward)
        ending = ending[~first] + inward @ (stay @ ending[first])
        if transposed:
            outward, inward = inward.T, outward.T
        rounds.append((first, stay @ outward, own := stay @ columns[first]))
        columns = columns[~first] + inward @ own
    solution = _eliminate_dense(moves.toarray(), ending, columns, transposed)
    for first, onward, own in reversed(rounds):
        later, solution = solution, np.empty((len(first), solution.shape[1]))
        solution[first], solution[~first] = own + onward @ later, later
    return solution


def _independent_states(moves: Any) -> np.ndarray:
    neighbours = (moves + moves.T).tocsr()
    size = neighbours.shape[0]
    chosen, barred = np.zeros(size, bool), np.zeros(size, bool)
    for state in np.argsort(np.diff(neighbours.indptr), kind="stable")[: size // 2]:
        if not barred[state]:
            chosen[state] = True
            barred[neighbours.indices[neighbours.indptr[state] : neighbours.indptr[state + 1]]] = True
    return chosen
