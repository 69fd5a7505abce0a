"""Which row of a log follows which, and where and how its episodes end.

`columns` has the log's own cells by role, for messages. `rows` has them as numbers, NaN where a cell is empty
or the log lacks the column, and is indexed by position in the log.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxtd.checks import InputError
from jaxtd.logged.cells import A_FLAG, place, require, shown

Columns = dict[str, pd.Series]

_SHORTEST_LIKELY_LIMIT = 10


def by_episode(rows: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The transitions with each episode's together, a `next_state`, and `terminated` and `truncated` flags.

    `last` marks each episode's last row, which has one of those flags unless the log just stops there.
    """
    # A row with a state and no outcome, as Minari has, is where the row before it arrived.
    rows = rows.assign(bare=rows[["reward", "terminated", "done"]].isna().all(axis=1))
    for role, expected in ("episode", "a label"), ("state", "a label"), ("episode_start", A_FLAG):
        if role in columns:
            require(columns[role], rows[role].notna(), expected)
    for role in sorted({"terminated", "done"} & columns.keys()):
        require(columns[role], rows[role].notna() | rows["bare"], A_FLAG)
    rows = rows.fillna({"episode": 0}).sort_values("episode", kind="stable")

    done, timed_out = rows["done"] == 1, (rows["truncated"] == 1) | (rows["info"] == 1)
    rows["terminated"] = rows["terminated"] == 1 if "terminated" in columns else done & ~timed_out
    rows["truncated"] = timed_out | (done & ~rows["terminated"])
    rows["last"] = (rows["episode"].diff(-1) != 0) | (rows["episode_start"].shift(-1) == 1)
    if "next_state" not in columns:
        return _with_next_rows(rows, columns)
    return rows.assign(last=rows["last"] | rows["terminated"] | rows["truncated"])


def _with_next_rows(rows: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The transitions of a log in which each row's next state is that of the row after it."""
    ended, last, step = rows["terminated"] | rows["truncated"], rows["last"], rows["step"]
    arrival = rows["bare"] & np.roll(~last & ~rows["bare"], 1) & (last | np.roll(ended, 1))
    last = last | arrival | (ended & ~np.roll(arrival, -1))
    if "step" in columns:
        if "episode" not in columns:
            last |= (step.shift(-1) == step.min()) & (step > step.min())
        expected = "a later step than the row before (without next_state, each episode must be in time order)"
        require(columns["step"], (step.diff() > 0) | np.roll(last, 1), expected)
    if not {"episode", "episode_start"} & columns.keys():
        rows.loc[rows.index[-1], "truncated"] |= not ended.iloc[-1]
    following = rows["state"].shift(-1).mask(last)
    return rows.assign(next_state=following, last=last | np.roll(arrival, -1))[~arrival].copy()


def end_where_never_left(rows: pd.DataFrame, columns: Columns) -> Iterator[str]:
    """Terminate the rows that reach a state which no row leaves, and say so."""
    rows["terminated"] = ~rows["next_state"].isin(rows["state"]) & ~rows["truncated"]
    rows["last"] |= rows["terminated"]
    for row, reached in rows["next_state"][rows["terminated"]].head(1).items():
        where = "at its last row" if np.isnan(reached) else "in a state that is never left"
        yield f"no column marks the ends, so an episode terminates {where}, as in row {_number(columns, row)}"


def cut_at(rows: pd.DataFrame, limit: int) -> None:
    """Truncate the episodes of `limit` rows, unless they reach a state that only ever ends an episode."""
    if (lengths := _lengths(rows)).max() > limit:
        raise InputError(f"max_episode_steps is {limit:,}, but an episode has {lengths.max():,} rows")
    reached, early = rows["next_state"], lengths < limit
    is_end = reached.isin(reached[rows["terminated"] & early].dropna()) & ~reached.isin(rows["state"])
    rows["truncated"] |= ~early
    rows["terminated"] &= early | is_end


def forget_resets(rows: pd.DataFrame) -> Iterator[str]:
    """Empty the time-outs' next states if the log shows the reset there, as vector environments do."""
    restart = rows["state"].shift(-1)
    ends = (rows["terminated"] | rows["truncated"]) & restart.notna()
    has_both_kinds = rows["terminated"][ends].nunique() == 2
    if ends.sum() > 2 and has_both_kinds and (rows["next_state"] == restart)[ends].all():
        rows["next_state"] = rows["next_state"].mask(rows["truncated"])
        yield "every end's next_state is the next episode's start, so it is not used at time-outs"


def signs_of_a_limit(rows: pd.DataFrame) -> Iterator[str]:
    """A note if the longest episodes may have been cut off, which `done` alone does not tell."""
    lengths = _lengths(rows)
    longest = np.count_nonzero(rows["terminated"] & (lengths == lengths.max()))
    # A limit piles episodes up at one length, whereas a task's own lengths thin out towards the longest.
    just_shorter = np.count_nonzero(np.isin(lengths.max() - lengths, (1, 2)))
    if (
        longest > max(2, min(just_shorter, rows["last"].sum() / 100))
        and lengths.max() >= _SHORTEST_LIKELY_LIMIT
    ):
        yield (
            f"{longest:,} episodes terminate after exactly {lengths.max():,} steps, and none is longer; "
            f"if that is a time limit and not the task's own end, add --max-episode-steps {lengths.max()}"
        )


def disorder(rows: pd.DataFrame, gaps: pd.Series, columns: Columns) -> str | None:
    """What is wrong with the first row that comes after its episode's end, or after one of the `gaps`."""
    if "episode" in columns and (late := rows["terminated"] & (rows["episode"].diff(-1) == 0)).any():
        row, after = rows.index[late.argmax() :][:2]
        return (
            f"{place(columns['episode'], after)}: episode {shown(columns['episode'], row)} already "
            f"terminated in row {_number(columns, row)}; keep each episode's rows in time order, under a "
            "name of its own (--column episode=run,episode joins two columns)"
        )
    if gaps.any():
        row, after = rows.index[gaps.argmax() :][:2]
        return (
            f"{place(columns['state'], after)}: the episode reached {shown(columns['next_state'], row)} in "
            f"row {_number(columns, row)} but goes on from {shown(columns['state'], after)}; keep its rows "
            "in time order and its labels spelt alike, or number the episodes, with a new one after each gap"
        )
    return None


def _lengths(rows: pd.DataFrame) -> np.ndarray:
    """At each episode's last row its number of rows, and elsewhere 0."""
    lengths, last = np.zeros(len(rows), int), np.flatnonzero(rows["last"])
    lengths[last] = np.diff(last, prepend=-1)
    return lengths


def _number(columns: Columns, row: int) -> object:
    """The number by which the user knows the row at a position."""
    return columns["state"].index[row]
