"""What to draw when the caller does not say: the x axis, and a readable few of many settings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtd.analysis.settings import applies, groups, is_numeric, numbers_in, varying
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.names import symbols

BEST_DRAWS = 3


def choose_axis(table: pd.DataFrame, name: str | None, references: Sequence[str] = ()) -> str:
    """`name` if some setting has it; by default α, else the number with most values, else a name."""
    if name is not None:
        if not applies(table[check_choice("parameter", name, table.columns)]).any():
            raise InputError(f"none of the chosen settings has {name}; choose another parameter")
        return name
    merits = {
        str(name): (has_range(column), name not in references, name == "alpha", count)
        for name, column in table.items()
        if (count := column[applies(column)].nunique()) > 1 and (is_numeric(column) or name not in references)
    }
    return max(merits, key=merits.__getitem__, default="learner")


def has_range(column: pd.Series) -> bool:
    """Whether a parameter has several numbers, be it beside names such as "1/n"."""
    return column.name != "learner" and numbers_in(column).nunique() > 1


def is_variant(table: pd.DataFrame, name: str, references: Sequence[str]) -> bool:
    """Whether a parameter only numbers a few forms of a task, such as 4 or 8 moves, with none between."""
    values = table[name].dropna()
    return bool(
        name in references and is_numeric(values) and (values % 1 == 0).all() and values.nunique() <= 3
    )


def best_of_each(table: pd.DataFrame, by: list[str], loss: np.ndarray) -> np.ndarray:
    """The setting of least loss for each combination of the columns `by`."""
    return np.array([group[np.argmin(loss[group])] for group in groups(table, by)])


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` positions, spread evenly from the first to the last of `count`."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def few_settings(
    table: pd.DataFrame, references: list[str], random: list[str], loss: np.ndarray, most: int
) -> tuple[np.ndarray, str, list[str]]:
    """At most `most` of many settings that stand for all, how they were chosen, and what each is best for.

    Settings compete only within one learner and one value of the `references`.
    """
    if not np.isfinite(loss).any():
        return evenly(len(table), most), "evenly spaced", []
    fixed = [name for name in varying(table) if name in ("learner", *references)]
    x = choose_axis(table.drop(columns=references), None)
    kept = [*fixed, *(name for name in varying(table) if name not in (x, *fixed, *random))]
    while len(kept) > max(1, len(fixed)) and len(groups(table, kept)) > most:
        kept.pop()
    if not kept and set(varying(table)) & set(random):
        return np.argsort(loss, kind="stable")[: min(most, BEST_DRAWS)], "the best draws", []
    if not kept:
        return (
            _with_best(np.argsort(table[x].to_numpy(), kind="stable"), loss, most),
            "the best and a sample",
            [],
        )
    winners = best_of_each(table, kept, loss)
    if not fixed:  # A learner or task that always diverges must still be seen to.
        winners = winners[loss[winners] < np.inf]
    if len(winners) <= most:
        return winners, f"the best for each {symbols(kept)}", kept
    sample = winners[evenly(len(winners), most)] if fixed else _with_best(winners, loss, most)
    return sample, f"the best for a sample of {symbols(kept)}", kept


def _with_best(settings: np.ndarray, loss: np.ndarray, most: int) -> np.ndarray:
    return np.union1d(settings[evenly(len(settings), most - 1)], [np.argmin(loss)])
