"""Action values and a greedy policy, over the actions that a log has tried."""

from typing import NamedTuple

import numpy as np

from jaxtd.checks import InputError, check_number
from jaxtd.exact.iteration import optimise
from jaxtd.exact.ragged import RaggedModel
from jaxtd.logged.model import estimate_model, model_values, on_one_thread, steps_to, usable_rows
from jaxtd.logged.transitions import Log, Transitions

_TIE = 1e-10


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


def batch_sarsa(log: Log, gamma: float = 1.0) -> ActionValues:
    """Where summed SARSA increments settle: the action values of the policy that made the log.

    Where the next action is not known, the target averages over those that the log takes in the next state.
    """
    pairs = _Pairs(log := Transitions.of(log), gamma)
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
    return pairs.result(model_values(chain, gamma)[: offset - 1], usable_rows(chain, gamma)[: len(log)])


@on_one_thread
def batch_q_learning(log: Log, gamma: float = 1.0) -> ActionValues:
    """Where summed Q-learning increments settle, with each maximum over the actions tried in that state.

    These are the optimal values of the log's model; at γ = 1, among the policies that are sure to end.

    >>> log = Transitions([0, 1, 1], [0, 1, 3], [1, 0, 0], terminated=[0, 1, 1], action=[0, 0, 1])
    >>> batch_q_learning(log, gamma=0.5).value.tolist()
    [1.5, 1.0, 3.0]
    """
    pairs = _Pairs(log := Transitions.of(log), gamma)
    used = usable = usable_rows(log, gamma)
    while gamma == 1 and (risky := used & np.isinf(steps_to(log, used, log.terminated))).any():
        used = used & ~np.isin(pairs.of_row, pairs.of_row[risky])  # They may lead to where no policy ends.
    allowed, first = np.bincount(pairs.of_row, used) > 0, pairs.soonest(used)
    rewards, moves = estimate_model(log, used, 1.0, pairs.of_row, len(allowed))
    model = RaggedModel(pairs.state, log.states, rewards, moves, allowed, first, pairs.gamma)
    try:
        return pairs.result(np.where(allowed, model.pair_values(optimise(model).values), np.nan), usable)
    except InputError:
        raise InputError("a loop in the log pays for ever, so it has no value; use a gamma below 1") from None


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

    def soonest(self, used: np.ndarray) -> np.ndarray:
        """For each state, the pair whose `used` rows can end the episode soonest."""
        steps = steps_to(self.log, used, self.log.terminated)
        rows = np.flatnonzero(used)[np.argsort(steps[used], kind="stable")]
        return self.of_row[rows[np.unique(self.log.state[rows], return_index=True)[1]]]

    def result(self, q: np.ndarray, usable: np.ndarray) -> ActionValues:
        np.fmax.at(best := np.full(self.log.states, np.nan), self.state, q)
        best = np.nan_to_num(best[self.state])
        # At γ = 1 a loop that pays nothing ties with the way out, and rounding must not favour it.
        tied = q >= best - _TIE * (abs(best).max() if self.gamma == 1 else abs(best) / 100)
        greedy = np.bincount(self.soonest(tied[self.of_row]), minlength=len(q)) > 0
        return ActionValues(self.state, self.action, q, np.bincount(self.of_row), greedy, self.of_row, usable)
