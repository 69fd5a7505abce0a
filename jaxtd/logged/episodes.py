"""Which row of a log follows which, and where and how its episodes end."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxtd.checks import InputError
from jaxtd.logged.cells import Column, numbered

_SHORTEST_LIKELY_LIMIT = 10


class Episodes:
    """A log's `columns` by role, with each episode's rows together, and always with a `next_state`.

    `last` marks each episode's last row, which is `terminated`, `truncated`, or where the log just stops.
    """

    def __init__(self, columns: dict[str, Column], rows: np.ndarray) -> None:
        self.marked = "terminated" in columns or "done" in columns
        names = np.zeros(len(rows), int)
        if "episode" in columns:
            columns["episode"][rows].require(
                ~columns["episode"][rows].empty(), "the episode's number or name"
            )
            names = numbered(columns["episode"][rows])[0][0]
        order = np.argsort(names, kind="stable")
        self.columns = {role: column[rows[order]] for role, column in columns.items()}
        self._names = names[order]
        self.columns["state"].require(~self.columns["state"].empty(), "a label")

        # A row with a state and nothing else, as Minari has, is where the row before it arrived.
        bare = np.all(
            [c.empty() for r, c in self.columns.items() if r in ("reward", "terminated", "done")], 0
        )
        terminated, done = (self._flags(role, may_be_empty=bare) for role in ("terminated", "done"))
        self.truncated = self._flags("truncated", may_be_empty=True)
        if "info" in columns:
            self.truncated |= self.columns["info"].each(_says_truncated)
        self.terminated = terminated if "terminated" in columns else done & ~self.truncated
        self.truncated |= done & ~self.terminated
        self.last = np.append((np.diff(self._names) != 0) | self._flags("episode_start")[1:], True)
        if "next_state" in columns:
            self.columns["next_state"] = self.columns["next_state"].spelt_as(self.columns["state"])
            self.last |= self.terminated | self.truncated
        else:
            self._follow_rows(bare)

    def _flags(self, role: str, may_be_empty: np.ndarray | bool = False) -> np.ndarray:
        column = self.columns.get(role)
        return np.zeros(len(self._names), bool) if column is None else column.flags(may_be_empty)

    def _follow_rows(self, bare: np.ndarray) -> None:
        state, ended = self.columns["state"], self.terminated | self.truncated
        arrival = bare & np.roll(~self.last & ~bare, 1) & (self.last | np.roll(ended, 1))
        self.last |= arrival | (ended & ~np.roll(arrival, -1))
        if step := self.columns.get("step"):
            steps = step.numbers(None, ".")
            if "episode" not in self.columns:
                self.last[:-1] |= (steps[1:] == steps.min()) & (np.diff(steps) < 0)
            step.require(
                np.append(True, self.last[:-1] | (np.diff(steps) > 0)),
                "a later step than the row before (without next_state, each episode must be in time order)",
            )
        if not {"episode", "episode_start"} & self.columns.keys():
            self.truncated[-1] |= not ended[-1]
        self.columns["next_state"] = replace(state, codes=np.roll(state.codes, -1)).emptied(self.last)
        self.columns = {role: column[~arrival] for role, column in self.columns.items()}
        self.last = (self.last | np.roll(arrival, -1))[~arrival]
        self.terminated, self.truncated, self._names = (
            array[~arrival] for array in (self.terminated, self.truncated, self._names)
        )

    def lengths(self) -> np.ndarray:
        """At each episode's last row its number of rows, and elsewhere 0."""
        lengths = np.zeros(len(self.last), int)
        lengths[self.last] = np.diff(np.flatnonzero(self.last), prepend=-1)
        return lengths

    def cut_at(self, limit: int) -> None:
        """Take the episodes of `limit` rows as truncated, unless they reach what is plainly an end."""
        if (longest := self.lengths().max()) > limit:
            raise InputError(f"max_episode_steps is {limit:,}, but an episode has {longest:,} rows")
        (state, successor), _ = numbered(self.columns["state"], self.columns["next_state"])
        at_limit = self.lengths() == limit
        ends = np.setdiff1d(successor[self.terminated & ~at_limit], np.append(state, -1))
        self.truncated |= at_limit
        self.terminated &= ~at_limit | np.isin(successor, ends)

    def end_where_never_left(self) -> Iterator[str]:
        """Terminate the rows that reach a state which no row leaves, and say which those are."""
        state, successor = self.columns["state"], self.columns["next_state"]
        left = set(state.cells[np.unique(state.codes)])
        self.terminated = ~successor.each(left.__contains__) & ~self.truncated
        self.last |= self.terminated
        if self.terminated.any():
            first = self.terminated.argmax()
            yield (
                "no column marks the ends, so an episode terminates "
                + ("at its last row" if successor.empty()[first] else "in a state that is never left")
                + f", as in row {state.rows[first]}"
            )

    def forget_resets(self) -> Iterator[str]:
        """Empty the time-outs' next states if the log shows the reset there, as vector environments do."""
        state, successor = self.columns["state"], self.columns["next_state"]
        ends = np.flatnonzero((self.terminated | self.truncated)[:-1])
        if len(ends) > 2 and 0 < self.terminated[ends].sum() < len(ends):
            reached, restarted = numbered(successor[ends], state[ends + 1])[0]
            if (reached == restarted).all():
                self.columns["next_state"] = successor.emptied(self.truncated)
                yield "every end's next_state is the next episode's start, so it is not used at time-outs"

    def signs_of_a_limit(self) -> Iterator[str]:
        """A note if the longest episodes may have been cut off, which `done` alone does not tell."""
        lengths = self.lengths()
        longest = np.count_nonzero(self.terminated & (lengths == lengths.max()))
        if longest > max(2, self.last.sum() / 100) and lengths.max() >= _SHORTEST_LIKELY_LIMIT:
            yield (
                f"{longest:,} episodes terminate after exactly {lengths.max():,} steps, and none is longer; "
                f"if that is a time limit and not the task's own end, add --max-episode-steps {lengths.max()}"
            )

    def disorder(self, gaps: np.ndarray) -> str | None:
        """What is wrong with the first row that comes after its episode's end, or after one of the `gaps`."""
        state, successor, episode = (
            self.columns["state"],
            self.columns["next_state"],
            self.columns.get("episode"),
        )
        if episode and (late := self.terminated[:-1] & (np.diff(self._names) == 0)).any():
            row = late.argmax()
            return (
                f"{episode.place(row + 1)}: episode {episode.shown(row)} already terminated "
                f"in row {state.rows[row]}; keep each episode's rows in time order, under a name of its own "
                "(--column episode=run,episode joins two columns)"
            )
        if gaps.any():
            row = gaps.argmax()
            return (
                f"{state.place(row + 1)}: the episode reached {successor.shown(row)} "
                f"in row {state.rows[row]} but goes on from {state.shown(row + 1)}; keep its rows in time "
                "order and its labels spelt alike, or number the episodes, with a new one after each gap"
            )
        return None


def _says_truncated(info: object) -> bool:
    return "timelimit.truncated:true" in str(info).casefold().translate(str.maketrans("", "", "'\" "))
