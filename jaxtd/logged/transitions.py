"""A log as arrays: the input of every method."""

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.checks import InputError, check_integer
from jaxtd.learners.transition import Transition


class Transitions:
    """N logged transitions between `states` numbered states, with each episode's rows together and in order.

    An episode ends where `terminated` or `truncated` is true, or where `episode` changes, which by default
    is a truncation. `next_state` is ignored on a terminal row. A slice, such as `log[:100]`, is a log too.
    Action values need `action`, numbered from 0. `next_action` is by default the action of the episode's
    next row, and -1 where it is not known.

    >>> log = Transitions(state=[0, 1, 1], reward=[0, 0, 1], next_state=[1, 0, 0], terminated=[0, 1, 1])
    >>> log.states, log.episode.tolist()
    (2, [0, 0, 1])
    """

    def __init__(
        self,
        state: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        terminated: ArrayLike,
        episode: ArrayLike | None = None,
        states: int | None = None,
        *,
        truncated: ArrayLike | None = None,
        action: ArrayLike | None = None,
        next_action: ArrayLike | None = None,
    ) -> None:
        if not (rows := np.size(state)):
            raise InputError("the log has no transitions")
        self.state = per_row("state", state, rows, np.intp)
        self.reward = per_row("reward", reward, rows, float)
        self.terminated = per_row("terminated", terminated, rows, bool)
        successor = per_row("next_state", next_state, rows, np.intp)
        self.next_state = np.where(self.terminated, self.state, successor)
        self.action = None if action is None else per_row("action", action, rows, np.intp)
        self.next_action = None if next_action is None else per_row("next_action", next_action, rows, np.intp)

        names = np.zeros(rows) if episode is None else per_row("episode", episode, rows, None)
        changes = np.append(names[1:] != names[:-1], False)
        cut = changes if truncated is None else per_row("truncated", truncated, rows, bool)
        self.truncated = cut & ~self.terminated
        #: Whether a row is the last of its episode, complete or not.
        self.last = np.append((self.terminated | cut | changes)[:-1], True)
        #: Each row's episode, counted from 0.
        self.episode = np.cumsum(self.last) - self.last

        needed = max(self.state.max(), self.next_state.max()) + 1
        self.states = int(needed) if states is None else check_integer("states", states, low=needed)
        if min(self.state.min(), self.next_state.min()) < 0:
            raise InputError("state and next_state must be numbered from 0; use jaxtd.logged.fit for labels")
        if (broken := ~self.last[:-1] & (self.next_state[:-1] != self.state[1:])).any():
            row = broken.argmax()
            raise InputError(f"state[{row + 1}] is not next_state[{row}]; mark the new episode in `episode`")

    @staticmethod
    def of(log: "Log") -> "Transitions":
        """`log` itself, or the `transitions` of a `replay` as a log."""
        if isinstance(log, Transitions):
            return log
        if not isinstance(log, Transition):
            raise InputError(f"log must be Transitions, not {type(log).__name__}; for a table use logged.fit")
        if log.cumulant is not None or log.discount is not None:
            raise InputError("a log cannot hold a question's cumulant or discount; replay the task itself")
        columns = log.observation, log.reward, log.next_observation, log.terminated
        return Transitions(*columns, truncated=log.truncated, action=log.action)

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: slice | np.ndarray) -> "Transitions":
        names = "state", "reward", "next_state", "terminated", "truncated", "episode", "action", "next_action"
        columns = {name: column[rows] for name in names if (column := getattr(self, name)) is not None}
        return Transitions(**columns, states=self.states)

    @property
    def complete(self) -> np.ndarray:
        """Whether each row's episode terminates."""
        return self.terminated[self.last][self.episode]

    def total(self, per_transition: np.ndarray | None = None) -> np.ndarray:
        """For each state, the sum over the transitions that leave it; by default, their count."""
        return np.bincount(self.state, per_transition, self.states)


Log = Transitions | Transition


def per_row(name: str, column: ArrayLike, rows: int, dtype: type | None) -> np.ndarray:
    """`column` as an array of `dtype`, if it has a finite number for each row."""
    array, whole = np.asarray(column), dtype is np.intp
    if array.shape != (rows,):
        raise InputError(f"{name} must have one entry for each of {rows:,} rows, not shape {array.shape}")
    if array.dtype.kind not in ("iu" if whole else "biuf") or not np.isfinite(array).all():
        raise InputError(f"{name} must hold only {'integers' if whole else 'finite numbers'}")
    return np.array(array, dtype)
