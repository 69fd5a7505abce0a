"""Every step that a prediction learner can see of a finite task, with its chance."""

from typing import NamedTuple

import numpy as np

from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.chains import known_start, policy_chain


class Events(NamedTuple):
    """Steps [E] between situations. A situation is a state, or a state and the action chosen in it."""

    state: np.ndarray
    action: np.ndarray
    slot: np.ndarray  # which of the action's outcomes
    next_action: np.ndarray
    source: np.ndarray  # a situation; the steps are in its order
    target: np.ndarray  # a situation, or their number where the episode ends
    chance: np.ndarray  # given the source
    start: np.ndarray  # [situations]

    def of(self, table: np.ndarray) -> np.ndarray:
        """Each step's entry of one of the task's tables [S, A, K]."""
        return table[self.state, self.action, self.slot]

    def draw(self, previous: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
        """A step to follow each of the `previous` ones, or E first steps."""
        situations, count = len(self.start), len(self.chance)
        here = generator.choice(situations, count, p=self.start)
        if previous is not None:
            here = np.where(self.target[previous] < situations, self.target[previous], here)
        drawn = np.searchsorted(self.chance.cumsum(), here + generator.random(count))
        return drawn.clip(np.searchsorted(self.source, here), np.searchsorted(self.source, here, "right") - 1)


def list_events(mdp: FiniteMDP, followed: np.ndarray, looks_ahead: bool) -> Events:
    """The steps within reach under the policy `followed`. One that `looks_ahead` includes the next action."""
    reached = policy_chain(mdp, followed).reached(known_start(mdp) > 0)
    taken = reached[:, None] & (followed > 0)
    state, action, slot = np.nonzero(taken[..., None] & (mdp.probability > 0))
    chance, successor, ends = (
        table[state, action, slot] for table in (mdp.probability, mdp.successor, mdp.terminal)
    )
    if not looks_ahead:
        number, start = reached.cumsum() - 1, mdp.start[reached]
        target = np.where(ends, len(start), number[successor])
        return Events(
            state, action, slot, 0 * action, number[state], target, followed[state, action] * chance, start
        )
    number, start = taken.cumsum().reshape(taken.shape) - 1, (mdp.start[:, None] * followed)[taken]
    choices = np.where(ends[:, None], np.arange(taken.shape[1]) == 0, followed[successor])
    step, next_action = np.nonzero(choices)
    state, action, slot = state[step], action[step], slot[step]
    target = np.where(ends[step], len(start), number[successor[step], next_action])
    chance = chance[step] * choices[step, next_action]
    return Events(state, action, slot, next_action, number[state, action], target, chance, start)
