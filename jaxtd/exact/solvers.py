"""Solving (I − P)x = b for a chain that ends from every state. Only large chains load SciPy."""

from typing import Any

import numpy as np

from jaxtd.exact.chains import Chain

DENSE_STATES = 1024
# A chain with few edges is factorised sparsely sooner: a policy metric solves one for every record.
_FEW_STATES, _FEW_EDGES_A_STATE = 128, 16
_LONG_EPISODE = 1e6  # The expected length is the condition number; past this, subtraction loses too much.
_DENSE_SPEED_UP = 2  # a step along an edge, against one term of all the matrix products that doubling takes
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
    if chain.size <= DENSE_STATES and steps * _DENSE_SPEED_UP * (len(chain.source) + 1000) > chain.size**3:
        power = moves.dense()
        while steps:  # `column` sums as many steps as `power` takes, and both double.
            if steps % 2:
                total = column + power @ total
            steps, column, power = steps // 2, column + power @ column, power @ power
        return total
    # Each stretch of e mean lengths leaves at most 1/e of the episodes, so none lasts a hundred.
    if (
        steps > _MANY_STEPS
        and not chain.traps().size
        and steps > 100 * totals(chain, np.ones(chain.size)).max()
    ):
        return visits(chain, column) if transposed else totals(chain, column)
    matrix = moves.matrix()
    for done in range(steps):
        total, earlier, column = total + column, column, matrix @ column
        if done % 64 == 63 and np.allclose(column, earlier, rtol=1e-15, atol=_TINY):
            return total + (steps - done - 1) * column
    return total


def _solve(chain: Chain, columns: np.ndarray, transposed: bool) -> np.ndarray:
    with np.errstate(all="ignore"):  # A sum past the range of float64 is infinite.
        try:
            solution = _solve_quickly(chain, np.column_stack([np.ones(chain.size), columns]), transposed)
            if np.all((solution[:, 0] > 0.5) & (solution[:, 0] < _LONG_EPISODE)):
                return solution[:, 1:]
        except (np.linalg.LinAlgError, RuntimeError):  # Singular to working precision.
            pass
        if chain.size <= DENSE_STATES:
            return _eliminate_dense(chain.dense(), chain.ending, columns, transposed)
        return _eliminate_sparse(chain.matrix(), chain.ending, columns, transposed)


def _solve_quickly(chain: Chain, columns: np.ndarray, transposed: bool) -> np.ndarray:
    # The diagonal is 1 but for rounding in the tables, which would otherwise leak at every step.
    diagonal = chain.ending + chain.expect(np.ones(chain.size))
    chain = chain.reversed() if transposed else chain
    small, crowded = chain.size <= DENSE_STATES, len(chain.source) > _FEW_EDGES_A_STATE * chain.size
    if chain.size <= _FEW_STATES or (small and crowded):
        return np.linalg.solve(np.diag(diagonal) - chain.dense(), columns)
    from scipy import sparse
    from scipy.sparse import linalg

    # A well-connected chain fills a factorisation in, but iterates fast; lines and grids are the reverse.
    system = sparse.diags_array(diagonal, format="csr") - chain.matrix()
    bandwidth = np.abs(chain.source - chain.target).max(initial=0)
    iterated = _iterate(system, columns) if not small and bandwidth > 4 * chain.size**0.5 else None
    return linalg.splu(system.tocsc()).solve(columns) if iterated is None else iterated


def _iterate(system: Any, columns: np.ndarray) -> np.ndarray | None:
    """The solution by GMRES, or `None` if that does not soon reach full precision."""
    from scipy.sparse import linalg

    solutions = []
    for column in columns.T:
        solution, _ = linalg.gmres(system, column, rtol=1e-14, restart=60, maxiter=6)
        if not np.abs(system @ solution - column).max() <= 1e-13 * np.abs(solution).max():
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
    while len(ending) > DENSE_STATES:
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
