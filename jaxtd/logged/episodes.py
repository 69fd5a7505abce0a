"""Which row of a log follows which, and where and how its episodes end.

`columns` has the log's own cells by role, for messages. `rows` has them as numbers, NaN where a cell is empty
or the log lacks the column, and is indexed by position in the log.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import entr

from jaxtd.checks import InputError
from jaxtd.logged.cells import A_FLAG, Columns, place, require, shown

_MOST_ENVS, _FEWEST_TURNS = 4096, 4  # of environments that take turns without a column to name them
_LINKS_TRIED, _MOST_LAGS, _STANDARD_ERRORS = 10_000, 512, 6


def in_time_order(rows: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The rows by environment and episode, with the flags `terminated`, `truncated` and `last`."""
    rows = rows.assign(position=rows.index, bare=rows[["reward", "terminated", "done"]].isna().all(axis=1))
    for role in sorted({"env", "episode", "state", "episode_start"} & columns.keys()):
        require(columns[role], rows[role].notna(), A_FLAG if role == "episode_start" else "a label")
    for role in sorted({"terminated", "done"} & columns.keys()):
        require(columns[role], rows[role].notna() | rows["bare"], A_FLAG)
    done, timed_out = rows["done"] == 1, (rows["truncated"] == 1) | (rows["info"] == 1)
    rows["terminated"] = rows["terminated"] == 1 if "terminated" in columns else done & ~timed_out
    rows["truncated"] = timed_out | (done & ~rows["terminated"])

    rows = rows.fillna({"episode": 0})
    if "env" not in columns:
        rows["env"] = np.arange(len(rows)) % _environments(rows, "next_state" in columns)
    rows["episode"] = rows.groupby(["env", "episode"], sort=False).ngroup()
    rows = rows.sort_values(["env", "episode"], kind="stable")
    restarts = (rows["episode"].diff() != 0) | (rows["episode_start"] == 1)
    if "episode" not in columns:
        restarts |= (rows["step"] == rows["step"].min()) & (rows["step"].diff() < 0)
    return rows.assign(last=np.roll(restarts, -1) | rows["terminated"] | rows["truncated"])


def _environments(rows: pd.DataFrame, has_next_state: bool) -> int:
    """The least n for which each row leads to the n-th after it, as in a vector environment's log; else 1."""
    states = rows[["state", "next_state"]].to_numpy() if has_next_state else np.zeros((len(rows), 2))
    left, reached = states.T + 2 * len(rows) * rows["episode"].to_numpy()
    links = np.flatnonzero(~(rows["terminated"] | rows["truncated"]))
    counts = np.arange(1, min(len(rows) // _FEWEST_TURNS, _MOST_ENVS) + 1)
    for row in links[:: len(links) // _LINKS_TRIED + 1]:
        counts = counts[(row + counts >= len(rows)) | (left[(row + counts) % len(rows)] == reached[row])]
    return counts[0] if counts.size else 1


def refuse_hidden_turns(rows: pd.DataFrame) -> None:
    """Ask for the environments if a state tells more of a later row than of the next, as in no one stream."""
    states, most = rows["state"].to_numpy(int), min(len(rows) // _FEWEST_TURNS, _MOST_LAGS)
    links = np.flatnonzero(~rows["last"].to_numpy()[: len(rows) - most])
    links = links[:: len(links) // _LINKS_TRIED + 1]
    pairs = (states[links] * len(rows) + states[links + lag] for lag in range(1, most + 1))
    entropies = np.array([entr(np.unique(each, return_counts=True)[1] / len(links)).sum() for each in pairs])
    repeats = any(np.array_equal(states[lag:], states[:-lag]) for lag in range(1, most + 1))  # a made-up log
    if most and not repeats and np.sqrt(len(links)) * (entropies[0] - entropies.min()) > _STANDARD_ERRORS:
        raise InputError(
            "its rows seem to come from several environments in turn; name the column that says which with "
            "--column env=NAME, or add --column env= if there is only one"
        )


def end_where_never_left(rows: pd.DataFrame, columns: Columns) -> Iterator[str]:
    """Terminate the rows that reach a state which no row leaves, and say so."""
    rows["terminated"] = ~rows["next_state"].isin(rows["state"]) & ~rows["truncated"]
    if {"episode", "episode_start", "next_state"}.isdisjoint(columns):
        rows["terminated"] &= ~is_final(rows)
    rows["last"] |= rows["terminated"]
    for row, reached in rows["next_state"][rows["terminated"]].head(1).items():
        where = "at its last row" if np.isnan(reached) else "in a state that is never left"
        yield f"no column marks the ends, so episodes end {where}, as in row {columns['state'].index[row]}"


def is_final(rows: pd.DataFrame) -> pd.Series:
    """Whether a row is its environment's last."""
    return rows["env"].diff(-1) != 0


def steps_taken(rows: pd.DataFrame) -> pd.Series:
    """Each row's number within its episode, from 1."""
    return rows.groupby(rows["last"].cumsum() - rows["last"]).cumcount() + 1


def gaps(rows: pd.DataFrame) -> pd.Series:
    """Whether the episode goes on from another state than the one that a row reached."""
    return ~rows["last"] & (rows["next_state"] != rows["state"].shift(-1))


def disorder(rows: pd.DataFrame, columns: Columns) -> str | None:
    """What is wrong with the first row that comes after its episode's end, or after a gap."""
    if "step" in columns:
        expected = "a later step than the row before (without next_state, each episode must be in time order)"
        require(columns["step"], (rows["step"].diff() > 0) | np.roll(rows["last"], 1), expected)
    numbers = columns["state"].index
    if "episode" in columns and (late := rows["terminated"] & (rows["episode"].diff(-1) == 0)).any():
        row, after = rows.index[late.argmax() :][:2]
        return (
            f"{place(columns['episode'], after)}: episode {shown(columns['episode'], row)} already "
            f"terminated in row {numbers[row]}; keep each episode's rows in time order, under a name of its "
            "own (--column episode=run,episode joins two columns)"
        )
    if gaps(rows).any():
        row, after = rows.index[gaps(rows).argmax() :][:2]
        return (
            f"{place(columns['state'], after)}: the episode reached {shown(columns['next_state'], row)} in "
            f"row {numbers[row]} but goes on from {shown(columns['state'], after)}; keep its rows in time "
            "order and its labels spelt alike, or number the episodes, with a new one after each gap"
        )
    return None
