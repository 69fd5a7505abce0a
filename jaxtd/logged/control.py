"""Action values and a greedy policy, over the actions that a log has tried."""

from typing import NamedTuple

import numpy as np

from jaxtd.checks import InputError, check_number
from jaxtd.logged.batch import batch_td
from jaxtd.logged.model import can_reach, estimate_model, steps_to, usable_rows
from jaxtd.logged.settling import solve
from jaxtd.logged.transitions import Transitions

_TIE = 1e-10
_SWEEPS_AHEAD = 50
_LAST_SWEEPS = 1000


class ActionValues(NamedTuple):
    """An entry for each state and action that the log has tried, sorted by both.

    `value` is NaN where there is no estimate. `greedy` marks one best action in each state that has an
    estimate: of equals, the one that can end the episode soonest. The last two have an entry for each
    transition: `of_row` is its pair's, and `usable` is false if the log tells nothing of what follows it.
    """

    state: np.ndarray
    action: np.ndarray
    value: np.ndarray
    visits: np.ndarray
    greedy: np.ndarray
    of_row: np.ndarray
    usable: np.ndarray


def batch_sarsa(log: Transitions, gamma: float) -> ActionValues:
    """Where summed SARSA increments settle: the action values of the policy that made the log.

    Where the next action is not known, the target averages over those that the log takes in the next state.
    """
    pairs = _Pairs(log, gamma)
    taken = np.where(log.last, -1, np.roll(pairs.of_row, -1))
    if log.next_action is not None:
        taken = np.where(log.next_action < 0, -1, pairs.find(log.next_state, log.next_action))
    # This is batch TD on a chain whose states are the pairs, then one for any pair that was never tried,
    # and then the log's own states, which average over their pairs because they repeat those pairs' rows.
    offset = len(pairs.state) + 1
    successor = np.where(taken < 0, offset + log.next_state, taken)
    needed = np.isin(offset + log.state, successor[~log.terminated])
    rows = np.append(np.arange(len(log)), np.flatnonzero(needed))
    source = np.append(pairs.of_row, offset + log.state[needed])
    chain = Transitions(source, log.reward[rows], successor[rows], log.terminated[rows], np.arange(len(rows)))
    return pairs.result(batch_td(chain, gamma)[: len(pairs.state)], usable_rows(chain, gamma)[: len(log)])


def batch_q_learning(log: Transitions, gamma: float) -> ActionValues:
    """Where summed Q-learning increments settle, with each maximum over the actions tried in that state.

    These are the optimal values of the log's model; at γ = 1, among the policies that are sure to end.

    >>> log = Transitions([0, 1, 1], [0, 1, 3], [1, 0, 0], terminated=[0, 1, 1], action=[0, 0, 1])
    >>> batch_q_learning(log, gamma=0.5).value.tolist()
    [1.5, 1.0, 3.0]
    """
    pairs = _Pairs(log, gamma)
    used = usable = usable_rows(log, gamma)
    while gamma == 1:  # Leave out the actions that may lead to where no policy ends.
        safe = can_reach(log, used & ~log.terminated, log.total(used & log.terminated) > 0)
        if not (risky := pairs.any(used & ~safe[log.next_state])).any():
            break
        used = used & ~risky[pairs.of_row]
    rewards, discounted = estimate_model(log, gamma, used, pairs.of_row)
    rewards[~pairs.any(used)] = np.nan

    def swept(values: np.ndarray, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            before, values = values, pairs.best(q := rewards + discounted @ values)
            if np.allclose(values, before, rtol=_TIE / 100, atol=0):
                break
        return q

    # Policy iteration from the log's own policy. Sweeps between two policies spread distant rewards.
    values, total = solve(*estimate_model(log, gamma, used)), -np.inf
    while (pairs.best(swept(values, 1)) - values).max() > _TIE * abs(values).max() and values.sum() > total:
        greedy, ends = pairs.greedy(swept(values, _SWEEPS_AHEAD), used)
        if gamma == 1 and not ends:
            raise InputError("a loop in the log pays for ever, so its value is infinite; use a gamma below 1")
        values, total = solve(*estimate_model(log, gamma, used & greedy[pairs.of_row])), values.sum()
    # Far from any reward, values are below the solver's tolerance. Sweeps still tell the actions apart.
    return pairs.result(swept(values, _LAST_SWEEPS), usable)


class _Pairs:
    """The pairs of a state and an action that a log has tried."""

    def __init__(self, log: Transitions, gamma: float) -> None:
        if log.action is None or log.action.min() < 0:
            raise InputError("action values need each transition's action, numbered from 0")
        self.log, self.gamma, self._actions = log, check_number("gamma", gamma, 0, 1), log.action.max() + 1
        self._keys, self.of_row = np.unique(log.state * self._actions + log.action, return_inverse=True)
        self.state, self.action = np.divmod(self._keys, self._actions)

    def find(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The pairs' numbers, or the number after the last for one that was never tried."""
        keys = np.where(action < self._actions, state * self._actions + action, -1)
        return np.where(np.isin(keys, self._keys), np.searchsorted(self._keys, keys), len(self._keys))

    def any(self, rows: np.ndarray) -> np.ndarray:
        """Whether each pair has one of the `rows`."""
        return np.bincount(self.of_row, rows) > 0

    def best(self, q: np.ndarray) -> np.ndarray:
        """Each state's largest value, and 0 if it has none, which no target then reads."""
        best = np.full(self.log.states, -np.inf)
        np.maximum.at(best, self.state, np.where(np.isnan(q), -np.inf, q))
        return np.where(np.isfinite(best), best, 0)

    def greedy(self, q: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, bool]:
        """One best pair for each state, and whether they lead to an end from everywhere."""
        log, best = self.log, self.best(q)[self.state]
        # At γ = 1 a loop that pays nothing ties with the way out, and rounding must not favour it.
        tied = q >= best - _TIE * (abs(best).max() if self.gamma == 1 else abs(best) / 100)
        rows = np.flatnonzero(is_tied := used & tied[self.of_row])
        steps = steps_to(log, is_tied & ~log.terminated, log.total(is_tied & log.terminated) > 0)
        after = np.where(log.terminated, -1, steps[log.next_state])
        rows = rows[np.argsort(after[rows], kind="stable")]
        chosen = rows[np.unique(log.state[rows], return_index=True)[1]]
        return np.bincount(self.of_row[chosen], minlength=len(q)) > 0, bool(np.isfinite(after[chosen]).all())

    def result(self, q: np.ndarray, usable: np.ndarray) -> ActionValues:
        greedy, _ = self.greedy(q, np.ones(len(self.log), bool))
        return ActionValues(self.state, self.action, q, np.bincount(self.of_row), greedy, self.of_row, usable)
