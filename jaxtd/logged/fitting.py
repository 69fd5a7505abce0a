"""`fit`: from a log file or DataFrame to values by label."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtd.checks import InputError, check_choice, check_flag, check_integer, check_number, suggest
from jaxtd.logged.batch import batch_mc, batch_td, certainty_equivalence
from jaxtd.logged.control import ActionValues, batch_q_learning, batch_sarsa
from jaxtd.logged.files import read_table
from jaxtd.logged.least_squares import lstd
from jaxtd.logged.model import usable_rows
from jaxtd.logged.names import Named, check_named
from jaxtd.logged.online import td_lambda
from jaxtd.logged.tables import LabelledLog, Reading, parse_table

METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method
    for method in (batch_td, batch_mc, certainty_equivalence, td_lambda, lstd, batch_q_learning, batch_sarsa)
}
_ACTION_ROLES = {"batch_q_learning": ("action",), "batch_sarsa": ("action", "next_action")}
_LABELS_SHOWN = 5


class LogWarning(UserWarning):
    """Part of a log could not be used, some states have no estimate, or something had to be assumed."""


def fit(
    log: str | os.PathLike[str] | pd.DataFrame,
    method: str,
    gamma: float,
    *,
    columns: Named | None = None,
    policy: bool = False,
    visits: bool = False,
    max_episode_steps: int | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    **options: Any,
) -> pd.Series | pd.DataFrame:
    """Estimate values from a CSV file or DataFrame of transitions.

    Columns are found by their usual names, and `columns` gives others, as in `{"state": ["x", "y"]}`. The
    result is a Series by state, or by state and action; NaN means no estimate, and a `LogWarning` says why.
    `policy` keeps each state's greedy action alone. `visits` makes it a DataFrame with `value` and `visits`.
    Episodes of `max_episode_steps` rows count as cut off by a time limit. `options` go to the method:
    `visit` for batch_mc; `alpha`, `lam` and `trace` for td_lambda; and for lstd, `lam`, `ratios` (a
    column's name) and `features` (a mapping or DataFrame by label, or a matrix whose rows the labels number).

    >>> log = pd.DataFrame(
    ...     [(1, "A", 0, "B", False), (1, "B", 0, None, True), (2, "B", 1, None, True)],
    ...     columns=["episode", "state", "reward", "next_state", "terminated"],
    ... )
    >>> fit(log, "batch_td", gamma=1).to_dict()
    {'A': 0.5, 'B': 0.5}
    """
    estimate = METHODS[check_choice("method", method, METHODS)]
    gamma = check_number("gamma", gamma, 0, 1)
    accepted = list(inspect.signature(estimate).parameters)[2:]
    for name in options:
        if name not in accepted:
            raise InputError(
                f"{method} has no option {name}; {suggest(name, accepted) if accepted else 'leave it out'}"
            )
    if decimal is not None:
        check_choice("decimal mark", decimal, [".", ","])
    if not isinstance(options.get("ratios"), str | None):
        raise InputError("ratios must be the name of a column of the log; add one with DataFrame.assign")
    if check_flag("policy", policy) and method not in _ACTION_ROLES:
        raise InputError(f"{method} gives no action values, so no policy; use {' or '.join(_ACTION_ROLES)}")
    if max_episode_steps is not None:
        max_episode_steps = check_integer("max_episode_steps", max_episode_steps, 1)
    check_named(columns := {} if columns is None else columns)

    needs_order = method == "batch_mc" or bool(options.get("lam") or max_episode_steps)
    roles = _ACTION_ROLES.get(method, ())
    reading = Reading(columns, roles, needs_order, options.get("ratios"), max_episode_steps, decimal)
    read = _load(log, reading, encoding)
    transitions, features = read.transitions, options.get("features")
    weights = np.ones(len(transitions)) if read.ratios is None else read.ratios
    if read.ratios is not None:
        options["ratios"] = weights
    if features is not None:
        # The state that stands for an unknown one gets another's features, and the rows into it no weight.
        vectors = _features_by_label(features, read.states)
        options["features"] = [*vectors, vectors[0]][: transitions.states]
        options["ratios"] = weights * (transitions.next_state < len(read.states))
    result = estimate(transitions, gamma, **options)

    states = _index(read.states, "state")
    if isinstance(result, ActionValues):
        levels = [states, _index(read.actions, "action")]
        index = pd.MultiIndex(levels, [result.state, result.action], names=["state", "action"])
        table = pd.DataFrame({"value": result.value, "visits": result.visits}, index)
        entries, usable = result.of_row, result.usable
    else:
        table = pd.DataFrame({"value": result, "visits": transitions.total()})[: len(states)].set_axis(states)
        given = features is not None and ~np.isnan(result) & (np.arange(len(result)) < len(states))
        entries, usable = transitions.state, usable_rows(transitions, gamma, weights > 0, given)
    notes = [*read.notes, *_shortfalls(method, gamma, read, table["value"], entries, usable)]
    if table["value"].isna().all():
        source = "the log" if isinstance(log, pd.DataFrame) else log
        raise InputError(f"{source} gives no values: {'; '.join(notes)}")
    for note in notes:
        warnings.warn(note, LogWarning, stacklevel=2)
    if policy and isinstance(result, ActionValues):
        table = table[result.greedy]
    return table if check_flag("visits", visits) else table["value"]


def _load(log: Any, reading: Reading, encoding: str) -> LabelledLog:
    if isinstance(log, pd.DataFrame):
        return parse_table(log, reading, usual_decimal=".")
    if not isinstance(log, str | os.PathLike):
        raise InputError(f"log must be a path or a pandas DataFrame, not {type(log).__name__}")
    try:
        table, separator = read_table(Path(log), encoding, reading.named)
        # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
        return parse_table(table, reading, usual_decimal=None if separator == ";" else ".")
    except InputError as error:
        raise InputError(f"{log}: {error}") from error


def _index(labels: np.ndarray, name: str) -> pd.Index:
    return pd.Index(labels.tolist(), name=name, tupleize_cols=False)


def _features_by_label(features: Any, labels: np.ndarray) -> list[Any]:
    if isinstance(features, pd.DataFrame):
        features = dict(zip(features.index, features.to_numpy(), strict=True))
    elif not isinstance(features, Mapping):
        features = dict(enumerate(features))
    # A file's labels are always text.
    by_label = {str(label): row for label, row in features.items()} | dict(features)
    absent = np.array([label not in by_label for label in labels])
    if absent.any():
        raise InputError(f"no features for {_listed(labels[absent])}; map each label to its features")
    return [by_label[label] for label in labels]


def _shortfalls(
    method: str, gamma: float, read: LabelledLog, values: pd.Series, entries: np.ndarray, usable: np.ndarray
) -> Iterator[str]:
    """Notes on the rows left out, and on why `values` are missing. Each row has its place in `entries`."""
    log, labels, missing = read.transitions, values.index, values.isna().to_numpy()
    if method == "batch_mc":
        if incomplete := np.count_nonzero(log.last & ~log.terminated):
            yield f"batch_mc could not use {incomplete:,} incomplete of {log.last.sum():,} episodes"
        if missing.any():
            yield f"no estimate for {_listed(labels[missing])}: not in any complete episode"
        return
    if lost := np.count_nonzero(~usable & (read.ratios is None or read.ratios > 0)):
        yield f"{method} could not use {lost:,} of {len(log):,} rows: what follows them has no estimate"
    endless = missing & (np.bincount(entries, usable, len(values)) > 0) & (gamma == 1)
    if (stranded := missing & ~endless).any():
        why = "the log stops there or soon after" + ("" if read.ratios is None else ", or the ratios are 0")
        yield f"no estimate for {_listed(labels[stranded])}: {why}"
    if endless.any():
        yield (
            f"no estimate for {_listed(labels[endless])}: the log leads from there into a loop "
            "that never terminates, so use a gamma below 1"
        )


def _listed(labels: pd.Index | np.ndarray) -> str:
    shown = ", ".join(f"{label!r:.60}" for label in labels[:_LABELS_SHOWN].tolist())
    kind = "pair" if isinstance(labels, pd.MultiIndex) else "state"
    if len(labels) == 1:
        return f"{kind} {shown}"
    return f"{len(labels):,} {kind}s ({shown}{', …' if len(labels) > _LABELS_SHOWN else ''})"
