"""The Markov reward process that a log suggests, and the rows from which it can be estimated."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtbtrs
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from jaxtd.envs.graphs import steps_from
from jaxtd.exact.chains import Chain
from jaxtd.exact.solvers import totals
from jaxtd.logged.transitions import Transitions

Linear = Callable[[np.ndarray], np.ndarray]
# BLAS's threads wait for each other at every small product, for long if the cores are busy.
on_one_thread = threadpool_limits.wrap(1, "blas")


def estimate_model(
    log: Transitions, used: np.ndarray, ratios: np.ndarray | float, groups: np.ndarray, size: int
) -> tuple[np.ndarray, Chain]:
    """The mean reward and the moves of each of `size` groups of rows, such as those that leave one state.

    A row that is not `used` is still known not to have ended, so the group's used moves stand in for it.
    """
    moves = used & ~log.terminated
    stand_ins = mean_by(groups, ratios * ~log.terminated, ratios * moves, size)
    weights = ratios * np.where(moves, stand_ins[groups], used)
    visits, ending = np.bincount(groups, weights, size), mean_by(groups, weights * ~moves, weights, size)
    edges, edge_of_move = np.unique((groups * log.states + log.next_state)[moves], return_inverse=True)
    source, target = np.divmod(edges, log.states)
    chain = Chain(source, target, np.bincount(edge_of_move, weights[moves]) / visits[source], ending)
    return mean_by(groups, weights * log.reward, weights, size), chain.ending_at(visits == 0)


def mean_by(groups: np.ndarray, terms: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Each group's sum of `terms` over its sum of `weights`, or 0 if it has no weight."""
    total = np.bincount(groups, weights, size)
    return np.bincount(groups, terms, size) / np.where(total > 0, total, np.inf)


@on_one_thread
def model_values(log: Transitions, gamma: float, ratios: np.ndarray | float = 1.0) -> np.ndarray:
    """The exact values of the log's model. At γ = 1, a state that can enter a closed loop has none."""
    used = usable_rows(log, gamma, ratios)
    if gamma == 1 and not _all_end(log, used):
        trapped = np.isinf(steps_to(log, used, log.terminated))
        used &= (log.total(used & np.isfinite(steps_to(log, used, trapped))) == 0)[log.state]
    rewards, chain = estimate_model(log, used, ratios, log.state, log.states)
    return np.where(log.total(used) > 0, totals(chain.discounted(gamma), rewards), np.nan)


def usable_rows(
    log: Transitions, gamma: float, ratios: np.ndarray | float = 1.0, given: np.ndarray | bool = False
) -> np.ndarray:
    """The rows with a positive ratio that lead to an end, a loop, or a row whose target is `given`."""
    used = np.full(len(log), ratios) > 0
    if gamma == 0 or _all_end(log, used):
        return used
    edges = log.state[used], log.next_state[used]
    graph = sparse.csr_matrix((np.ones(used.sum()), edges), (log.states, log.states))
    _, component = connected_components(graph, connection="strong")
    ends_or_loops = component[log.state] == component[log.next_state]  # An end leads to its own state.
    return used & np.isfinite(steps_to(log, used, ends_or_loops | given))


def steps_to(log: Transitions, used: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """For each row, the fewest `used` rows that must follow it to take one of the rows `goals`."""
    steps = steps_from(log.total(used & goals) > 0, log.next_state[used], log.state[used])
    return np.where(goals, 0, np.where(log.terminated, np.inf, 1 + steps[log.next_state]))


def backward_sums(decays: np.ndarray) -> Linear:
    """The function from the terms x to the sums yₜ = xₜ + decaysₜ yₜ₊₁, as returns are of rewards."""
    bands = np.zeros((2, len(decays)), order="F")  # a bidiagonal system, in LAPACK's band storage
    bands[0, 1:] = -decays[:-1]
    return lambda terms: dtbtrs(bands, terms, diag="U")[0]


def _all_end(log: Transitions, used: np.ndarray) -> bool:
    """Whether every episode terminates, and so is a way out from each of its states."""
    return bool(used.all() and log.terminated[log.last].all())
