"""`fit`: from a log file or DataFrame to values by label."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from jaxtd.checks import InputError, check_choice, check_flag, check_integer, check_number, suggest
from jaxtd.logged.batch import batch_mc, batch_td, certainty_equivalence
from jaxtd.logged.control import ActionValues, batch_q_learning, batch_sarsa
from jaxtd.logged.files import read_table
from jaxtd.logged.layout import LAYOUTS
from jaxtd.logged.least_squares import feature_matrix, lstd
from jaxtd.logged.names import Named, check_named
from jaxtd.logged.online import td_lambda
from jaxtd.logged.tables import LabelledLog, Reading, parse_table
from jaxtd.logged.transitions import Transitions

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
    layout: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    **options: Any,
) -> pd.Series | pd.DataFrame:
    """Estimate values from a CSV file or DataFrame of transitions.

    Columns are found by their usual names, and `columns` gives others, as in `{"state": ["x", "y"]}`. The
    result is a Series by state, or by state and action; NaN means no estimate, and a `LogWarning` says why.
    `policy` keeps each state's greedy action alone. `visits` makes it a DataFrame with `value` and `visits`.
    Episodes of `max_episode_steps` rows count as cut off by a time limit. `layout` is "plain", "same_step",
    "next_step" or "arrival", for rows that do not show it. `options` go to the method: `visit` and
    `truncated` for batch_mc; `alpha`, `lam` and `trace` for td_lambda; and for lstd, `lam`, `ratios` (a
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
    for name in sorted(options.keys() - accepted):
        advice = suggest(name, accepted) if accepted else "leave it out"
        raise InputError(f"{method} has no option {name}; {advice}")
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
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
    reading = Reading(columns, layout, roles, needs_order, options.get("ratios"), max_episode_steps, decimal)
    read = _load(log, reading, encoding)
    transitions, states = read.transitions, _index(read.states, "state")
    if reading.ratios is not None:
        options["ratios"] = read.ratios
    if options.get("features") is not None:
        # The state that stands for an unknown one has a feature of its own, so nothing determines its value.
        known = feature_matrix(_features_by_label(options["features"], read.states), len(states))
        options["features"] = block_diag(known, np.eye(transitions.states - len(states)))
    result = estimate(transitions, gamma, **options)

    if isinstance(result, ActionValues):
        levels = [states, _index(read.actions, "action")]
        index = pd.MultiIndex(levels, [result.state, result.action], names=["state", "action"])
        table = pd.DataFrame({"value": result.value, "visits": result.visits}, index)
        usable = result.usable
    else:
        table = pd.DataFrame({"value": result, "visits": transitions.total()})[: len(states)].set_axis(states)
        usable = ~np.isnan(result[transitions.next_state]) | (gamma == 0)
    notes = [*read.notes, *_shortfalls(method, gamma, transitions, table["value"], usable)]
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
    method: str, gamma: float, log: Transitions, values: pd.Series, usable: np.ndarray
) -> Iterator[str]:
    """Notes on the rows left out, and on why `values` are missing."""
    why = "the log stops there or soon after"
    if method == "batch_mc":
        why = "not in any complete episode"
        if incomplete := np.count_nonzero(log.last & ~log.terminated):
            yield f"batch_mc could not use {incomplete:,} incomplete of {log.last.sum():,} episodes"
    elif lost := np.count_nonzero(
        ~usable & ~log.terminated & (log.total(usable & ~log.terminated) == 0)[log.state]
    ):
        yield f"{method} could not use {lost:,} of {len(log):,} rows: what follows them has no estimate"
    if gamma == 1 and method != "batch_mc":
        why += ", or leads into a loop that never terminates, which needs a gamma below 1"
    if values.isna().any():
        yield f"no estimate for {_listed(values.index[values.isna()])}: {why}"


def _listed(labels: pd.Index | np.ndarray) -> str:
    shown = ", ".join(f"{label!r:.60}" for label in labels[:_LABELS_SHOWN].tolist())
    kind = "pair" if isinstance(labels, pd.MultiIndex) else "state"
    if len(labels) == 1:
        return f"{kind} {shown}"
    return f"{len(labels):,} {kind}s ({shown}{', …' if len(labels) > _LABELS_SHOWN else ''})"
