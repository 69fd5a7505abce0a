"""Time limits, where a log's flags leave out the episodes that were cut or count them as ended."""

import numpy as np
import pandas as pd

from jaxtd.checks import InputError
from jaxtd.logged.cells import Columns
from jaxtd.logged.episodes import is_final, steps_taken

_UNLIKELY = 0.02


def hides_cuts(columns: Columns) -> bool:
    """Whether terminations are all that the log marks."""
    return "terminated" in columns and {"truncated", "done", "episode", "episode_start"}.isdisjoint(columns)


def with_cuts(rows: pd.DataFrame, limit: int, layout: str) -> pd.DataFrame:
    """Mark a cut after every `limit` steps without an end, not counting rows that are spent on resets."""
    spent, steps = layout in ("next_step", "arrival"), steps_taken(rows)
    follows_reset = (steps <= rows.groupby("env").cumcount()) | (layout == "arrival")
    cut = ((steps - (spent & follows_reset) + spent) % (limit + spent) == 0) & (steps >= limit)
    return rows.assign(truncated=cut & ~rows["terminated"], last=rows["last"] | cut)


def is_terminal(rows: pd.DataFrame, ends: pd.Series) -> pd.Series:
    """Whether a row reaches a state that one of these `ends` reached, and that no row leaves."""
    reached = rows["next_state"]
    return reached.isin(reached[ends].dropna()) & ~reached.isin(rows["state"])


def apply_limit(rows: pd.DataFrame, columns: Columns, limit: int | None, layout: str) -> pd.DataFrame:
    """The transitions under their time limit. One that the marks hide and the rows betray must be given."""
    longest = (steps := steps_taken(rows)) == steps.max()
    may_have_ended = rows["truncated"] & rows["next_state"].isna()
    if {"terminated", "done"}.isdisjoint(columns) and may_have_ended[longest].all():
        rows = _cut_at(rows.assign(terminated=rows["terminated"] | longest), steps.max())
    if limit is not None:
        return _cut_at(rows, limit)
    shows_cuts = (rows["truncated"] | (rows["last"] & ~rows["terminated"] & ~is_final(rows))).any()
    if {"terminated", "truncated"}.isdisjoint(columns) and not shows_cuts:
        _refuse_cuts_as_ends(rows)
    if hides_cuts(columns) and (layout != "plain" or "next_state" not in columns or rows["env"].any()):
        _refuse_cuts_as_moves(rows, layout)
    return rows


def _cut_at(rows: pd.DataFrame, limit: int) -> pd.DataFrame:
    """Truncate the episodes of `limit` rows, unless the log shows that they ended.

    A last row that may have done either is left out: to count it as a cut would make ends seem rarer.
    """
    if (steps := steps_taken(rows)).max() > limit:
        raise InputError(f"max_episode_steps is {limit:,}, but an episode has {steps.max():,} rows")
    full = steps == limit
    if not (rows["terminated"] | is_final(rows))[full].all():  # Then the flag tells the two apart.
        return rows.assign(truncated=rows["truncated"] | full)
    goes_on = ~is_terminal(rows, ends := rows["terminated"] & ~full)
    unsure = full & rows["terminated"] & goes_on & rows["state"].isin(rows["state"][ends & goes_on])
    cut = (full & goes_on) | (np.roll(unsure, -1) & ~rows["last"])
    rows = rows.assign(terminated=rows["terminated"] & ~cut, truncated=rows["truncated"] | cut)
    return rows.assign(last=rows["last"] | cut)[~unsure].copy()


def _refuse_cuts_as_ends(rows: pd.DataFrame) -> None:
    """Ask for the time limit if more episodes end at the greatest length than their states can explain."""
    steps = steps_taken(rows)
    longest = rows["terminated"] & (steps == steps.max())
    chances = np.sort(rows.groupby("state")["terminated"].transform("mean")[longest])
    if chances[1:].prod() < _UNLIKELY:  # One episode is the longest in any case.
        sign = f"{longest.sum():,} episodes end after exactly {steps.max():,} steps, and none is longer"
        raise _asking_for(steps.max(), sign)


def _refuse_cuts_as_moves(rows: pd.DataFrame, layout: str) -> None:
    """Ask for the time limit if episodes are back at a start more regularly than their states can explain."""
    steps, moves = steps_taken(rows), rows["next_state"].notna() & ~rows["terminated"]
    restarts = rows["next_state"].isin(rows["state"][steps == 1])[moves]
    surprises = np.bincount(steps[moves], -np.log(restarts.groupby(rows["state"]).transform("mean") + 1e-300))
    missed = np.bincount(steps[moves], ~restarts)
    for period in np.flatnonzero(missed[1 : len(missed) // 2 + 1] == 0) + 1:
        if not missed[::period].any() and surprises[::period].sum() > np.log(len(missed) / _UNLIKELY):
            sign = f"every {period:,} rows, an episode that has not ended is back at a start"
            # Without any termination to show the layout, rows that never pay may be spent on the reset.
            are_idle = not (rows["terminated"].any() or rows["reward"][steps % period == 0].any())
            raise _asking_for(int(period) - (layout == "next_step" or are_idle), sign)


def _asking_for(limit: int, sign: str) -> InputError:
    advice = f"add --max-episode-steps {limit} if that is a time limit, or a far larger number if it is not"
    return InputError(f"{sign}; {advice}")
