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

from jaxtd.checks import InputError, blaming, check_choice, check_flag, check_integer, check_number, suggest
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
    """
    estimate = METHODS[check_choice("method", method, METHODS)]
    gamma = check_number("gamma", gamma, 0, 1)
    accepted = list(inspect.signature(estimate).parameters)[2:]
    if unknown := [name for name in options if name not in accepted]:
        advice = suggest(unknown[0], accepted) if accepted else "leave it out"
        raise InputError(f"{method} has no option {unknown[0]}; {advice}")
    for name, value, allowed in ("layout", layout, LAYOUTS), ("decimal mark", decimal, ".,"):
        if value is not None:
            check_choice(name, value, allowed)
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
    transitions, states = read.transitions, read.states
    if reading.ratios is not None:
        options["ratios"] = read.ratios
    if options.get("features") is not None:
        # The state that stands for an unknown one has a feature of its own, so nothing determines its value.
        known = _features_by_label(options["features"], states)
        options["features"] = block_diag(known, np.eye(transitions.states - len(states)))
    result = estimate(transitions, gamma, **options)

    if isinstance(result, ActionValues):
        index = pd.MultiIndex([states, read.actions], result[:2], names=["state", "action"])
        table, usable = pd.DataFrame({"value": result.value, "visits": result.visits}, index), result.usable
    else:
        table = pd.DataFrame({"value": result, "visits": transitions.total()})[: len(states)].set_axis(states)
        usable = ~np.isnan(result[transitions.next_state]) | (gamma == 0)
    notes = [*read.notes, *_notes(method, gamma, transitions, table["value"], ~usable)]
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
        levels = [name for name in log.index.names if name is not None and name not in log.columns]
        return parse_table(log.reset_index(levels) if levels else log, reading, usual_decimal=".")
    if not isinstance(log, str | os.PathLike):
        raise InputError(f"log must be a path or a pandas DataFrame, not {type(log).__name__}")
    with blaming(f"{log}:"):
        table, separator = read_table(Path(log), encoding, reading.named)
        # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
        return parse_table(table, reading, usual_decimal=None if separator == ";" else ".")


def _features_by_label(features: Any, labels: pd.Index) -> np.ndarray:
    if isinstance(features, pd.DataFrame):
        features = dict(zip(features.index, features.to_numpy(), strict=True))
    elif not isinstance(features, Mapping):
        features = dict(enumerate(features))
    by_label = {str(label): row for label, row in features.items()} | dict(features)  # A file's are text.
    if absent := [label for label in labels if label not in by_label]:
        raise InputError(f"no features for {_listed(absent, 'state')}; map each label to its features")
    return feature_matrix([by_label[label] for label in labels], len(labels))


def _notes(method: str, gamma: float, log: Transitions, values: pd.Series, lost: np.ndarray) -> Iterator[str]:
    """Notes on the rows left out, and on why `values` are missing. The `lost` rows lead to no estimate."""
    why, has_stand_in = "the log stops there or soon after", log.total(~lost & ~log.terminated) > 0
    if method == "batch_mc":
        why = "not in any complete episode"
        if incomplete := np.count_nonzero(log.last & ~log.terminated):
            yield f"batch_mc could not use {incomplete:,} incomplete of {log.last.sum():,} episodes"
    elif unused := np.count_nonzero(lost & ~log.terminated & ~has_stand_in[log.state]):
        yield f"{method} could not use {unused:,} of {len(log):,} rows: what follows them has no estimate"
    if gamma == 1 and method != "batch_mc":
        why += ", or leads into a loop that never terminates, which needs a gamma below 1"
    if missing := values.index[values.isna()].tolist():
        yield f"no estimate for {_listed(missing, 'pair' if method in _ACTION_ROLES else 'state')}: {why}"


def _listed(labels: list[Any], kind: str) -> str:
    shown = ", ".join(f"{label!r:.60}" for label in labels[:_LABELS_SHOWN])
    more = ", …" if len(labels) > _LABELS_SHOWN else ""
    return f"{kind} {shown}" if len(labels) == 1 else f"{len(labels):,} {kind}s ({shown}{more})"
