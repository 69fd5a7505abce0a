"""A log as arrays: the input of every method."""

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.checks import InputError, check_integer


class Transitions:
    """N logged transitions between `states` numbered states, with each episode's rows together and in order.

    An episode ends where `terminated` is true or `episode` changes; without `episode`, only the last can be
    incomplete. `next_state` is ignored on a terminal row. A slice, such as `log[:100]`, is a log too.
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
        action: ArrayLike | None = None,
        next_action: ArrayLike | None = None,
    ) -> None:
        rows = np.size(state)
        if rows == 0:
            raise InputError("the log has no transitions")
        self.state = per_row("state", state, rows, "iu").astype(np.intp)
        self.reward = per_row("reward", reward, rows, "biuf").astype(float)
        self.terminated = per_row("terminated", terminated, rows, "biuf").astype(bool)
        successor = per_row("next_state", next_state, rows, "iu").astype(np.intp)
        self.next_state = np.where(self.terminated, self.state, successor)

        #: Whether a row is the last of its episode, complete or not.
        self.last = self.terminated.copy()
        self.last[-1] = True
        if episode is not None:
            names = per_row("episode", episode, rows, "biuf")
            self.last[:-1] |= names[1:] != names[:-1]
        #: Each row's episode, counted from 0.
        self.episode = np.cumsum(self.last) - self.last

        self.action, self.next_action = (
            None if column is None else per_row(name, column, rows, "iu").astype(np.intp)
            for name, column in [("action", action), ("next_action", next_action)]
        )

        needed = max(self.state.max(), self.next_state.max()) + 1
        self.states = int(needed) if states is None else check_integer("states", states, low=needed)
        if min(self.state.min(), self.next_state.min()) < 0:
            raise InputError("state and next_state must be numbered from 0; use jaxtd.logged.fit for labels")
        broken = ~self.last[:-1] & (self.next_state[:-1] != self.state[1:])
        if broken.any():
            row = broken.argmax()
            raise InputError(
                f"state[{row + 1}] is not next_state[{row}]; if an episode starts there, say so in `episode`"
            )

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: slice | np.ndarray) -> "Transitions":
        names = "state", "reward", "next_state", "terminated", "episode", "action", "next_action"
        columns = {name: column[rows] for name in names if (column := getattr(self, name)) is not None}
        return Transitions(**columns, states=self.states)

    @property
    def complete(self) -> np.ndarray:
        """Whether each row's episode terminates."""
        return self.terminated[self.last][self.episode]

    def total(self, per_transition: np.ndarray | None = None) -> np.ndarray:
        """For each state, the sum over the transitions that leave it; by default, their count."""
        return np.bincount(self.state, per_transition, self.states)


def per_row(name: str, column: ArrayLike, rows: int, kinds: str) -> np.ndarray:
    """`column` as an array, if it has a finite number of one of NumPy's dtype `kinds` for each row."""
    array = np.asarray(column)
    if array.shape != (rows,):
        raise InputError(
            f"{name} must have one entry for each of {rows:,} transitions, not shape {array.shape}"
        )
    if array.dtype.kind not in kinds or not np.isfinite(array).all():
        raise InputError(f"{name} must hold only {'finite numbers' if 'f' in kinds else 'integers'}")
    return array
