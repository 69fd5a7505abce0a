"""The Markov reward process that a log suggests, and the rows from which it can be estimated."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxtd.logged.transitions import Transitions

#: Up to this many states, dense algebra is the quicker.
FEW_STATES = 200


def estimate_model(
    log: Transitions, gamma: float, weights: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | sparse.csr_array]:
    """For each group of rows, the mean reward and γ times the share that reaches each state.

    The groups are by default the rows that leave one state. A group without weight has zeros.
    """
    groups, size = (log.state, log.states) if groups is None else (groups, groups.max() + 1)
    visits = np.bincount(groups, weights, size)
    visits[visits == 0] = 1
    rewards = np.bincount(groups, weights * log.reward, size) / visits
    moves = (weights > 0) & ~log.terminated
    source, target, counts = groups[moves], log.next_state[moves], weights[moves].astype(float)
    # Counts are summed before they are divided, so that a state's shares add up to 1 within rounding.
    if max(size, log.states) <= FEW_STATES:
        table = np.bincount(source * log.states + target, counts, size * log.states).reshape(size, -1)
        return rewards, gamma * table / visits[:, None]
    matrix = sparse.csr_array((counts, (source, target)), shape=(size, log.states))
    return rewards, sparse.diags_array(gamma / visits) @ matrix


def usable_rows(
    log: Transitions, gamma: float, used: np.ndarray | None = None, given: np.ndarray | bool = False
) -> np.ndarray:
    """The `used` rows whose targets need no made-up value.

    A state has an estimate if the log leads from it to an end, a loop, or a state whose value is `given`.
    """
    used = np.ones(len(log), bool) if used is None else used
    if gamma == 0 or _all_end(log, used):
        return used
    moves = used & ~log.terminated
    _, component = csgraph.connected_components(_backwards(log, moves), connection="strong")
    grounded = used & (log.terminated | (component[log.state] == component[log.next_state]))
    known = can_reach(log, moves, (log.total(grounded) > 0) | given)
    return used & known[log.next_state]


def solvable_rows(log: Transitions, gamma: float, used: np.ndarray | None = None) -> np.ndarray:
    """The usable rows, less those from which the log can enter a closed loop if γ is 1."""
    used = usable_rows(log, gamma, used)
    if gamma < 1 or _all_end(log, used):
        return used
    moves = used & ~log.terminated
    trapped = ~can_reach(log, moves, log.total(used & log.terminated) > 0)
    return used & ~can_reach(log, moves, trapped)[log.state]


def can_reach(log: Transitions, moves: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """The states from which the rows `moves` lead to one of the `goals`."""
    return np.isfinite(steps_to(log, moves, goals))


def steps_to(log: Transitions, moves: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """The fewest of the rows `moves` that lead from each state to one of the `goals`."""
    return csgraph.dijkstra(
        _backwards(log, moves), indices=np.flatnonzero(goals), min_only=True, unweighted=True
    )


def _backwards(log: Transitions, moves: np.ndarray) -> sparse.csr_array:
    # SciPy's graph routines take only 32-bit indices in its older versions.
    edges = (log.next_state[moves].astype(np.int32), log.state[moves].astype(np.int32))
    return sparse.csr_array((np.ones(moves.sum()), edges), shape=(log.states, log.states))


def _all_end(log: Transitions, used: np.ndarray) -> bool:
    """Whether every episode terminates, and so is a way out from each of its states."""
    return bool(used.all() and log.terminated[log.last].all())
