"""From a table of labelled rows to numbered transitions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtd.checks import InputError
from jaxtd.logged import cells, episodes, limits
from jaxtd.logged.layout import infer_layout, options, transitions
from jaxtd.logged.names import ROLES, Named, find_columns, no_column, position, unknown_columns
from jaxtd.logged.transitions import Transitions

_FLAGS = ("episode_start", "terminated", "truncated", "done")
_NUMBERS = ("reward", "ratios", "step")


class Reading(NamedTuple):
    """What to read from a table, and how."""

    named: Named
    layout: str | None
    action_roles: tuple[str, ...]
    needs_order: bool
    ratios: str | None
    max_episode_steps: int | None
    decimal: str | None


class LabelledLog(NamedTuple):
    """Transitions, with the labels of their states and actions, and notes on what had to be assumed.

    A row whose next state is not known leads to the state after the last that has a label.
    """

    transitions: Transitions
    states: pd.Index
    actions: pd.Index
    ratios: np.ndarray
    notes: list[str]


def parse_table(table: pd.DataFrame, reading: Reading, usual_decimal: str | None) -> LabelledLog:
    """Check every cell and episode. Episodes, and then states, are numbered in order of first appearance."""
    found, notes = _find_roles(table, reading)
    columns = {role: cells.column_at(table, positions) for role, positions in found.items()}
    read = {role: cells.flags(columns[role]) for role in _FLAGS if role in columns}
    read |= {r: cells.numbers(columns[r], reading.decimal, usual_decimal) for r in _NUMBERS if r in columns}
    read["state"], read["next_state"], states = cells.labels(columns["state"], columns.get("next_state"))
    actions, taken = np.empty(0), [columns[role] for role in reading.action_roles if role in columns]
    if taken:
        read["action"], read["next_action"], actions = cells.labels(*taken)
    read |= {role: cells.labels(columns[role])[0] for role in ("env", "episode") if role in columns}
    if "info" in columns:
        read["info"] = cells.says_truncated(columns["info"])
    rows = pd.DataFrame(read, columns=[*ROLES, "ratios"], dtype=float).dropna(how="all")
    if rows.empty:
        raise InputError("there are no transitions below the header")

    rows = episodes.in_time_order(rows, columns)
    if "terminated" in reading.named and rows["terminated"][rows["truncated"]].all():
        rows["terminated"] &= ~rows["truncated"]  # A named column that is true at every time-out is a `done`.
    if {"env", "episode", "next_state"}.isdisjoint([*columns, *reading.named]):
        episodes.refuse_hidden_turns(rows)
    rows, layout = _laid_out(rows, columns, reading)
    if not reading.layout and layout != "plain" and (layout != "same_step" or rows["truncated"].any()):
        notes.append(f"read as with {options(layout)}")
    if (rows := transitions(rows, columns, layout)).empty:
        raise InputError("there are no transitions, as no episode gets past its first state")
    for role, expected in ("reward", "a finite number"), ("action", "a label"):
        if role in columns:
            cells.require(columns[role], rows[role].notna(), expected)
    if "ratios" in columns:
        cells.require(columns["ratios"], rows["ratios"] >= 0, "a ratio of at least 0")
    rows = _ended(rows, columns, reading, layout, notes)
    rows = rows.iloc[np.argsort(rows["position"].where(np.roll(rows["last"], 1)).ffill(), kind="stable")]

    (state, successor), state_names = _renumbered(rows[["state", "next_state"]], states)
    (action, next_action), action_names = _renumbered(rows[["action", "next_action"]], actions)
    log = Transitions(
        state,
        rows["reward"],
        np.where(successor < 0, len(state_names), successor),
        rows["terminated"],
        rows["last"].cumsum() - rows["last"],
        truncated=rows["truncated"],
        action=action if "action" in columns else None,
        next_action=next_action if "next_action" in columns else None,
    )
    notes += [*cells.near_twins(state_names), *cells.near_twins(action_names)]
    return LabelledLog(log, state_names, action_names, rows["ratios"].fillna(1).to_numpy(), notes)


def _laid_out(rows: pd.DataFrame, columns: cells.Columns, reading: Reading) -> tuple[pd.DataFrame, str]:
    """The layout, and the rows with any cuts that only the time limit shows. Each bears on the other."""
    if not (reading.max_episode_steps and limits.hides_cuts(columns)):
        return rows, reading.layout or infer_layout(rows, columns)
    for assumed in [reading.layout] if reading.layout else ["next_step", "plain"]:
        marked = limits.with_cuts(rows, reading.max_episode_steps, assumed)
        if (layout := reading.layout or infer_layout(marked, columns)) == assumed:
            break
    return limits.with_cuts(rows, reading.max_episode_steps, layout), layout


def _renumbered(codes: pd.DataFrame, labels: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """The codes [columns, rows] and their labels in order of first appearance, with -1 for an empty cell."""
    numbers, order = pd.factorize(codes.to_numpy().ravel())
    names = pd.Index(labels[order.astype(int)].tolist(), name=codes.columns[0], tupleize_cols=False)
    return numbers.reshape(codes.shape).T, names


def _find_roles(table: pd.DataFrame, reading: Reading) -> tuple[dict[str, list[int]], list[str]]:
    """The positions of the columns to read, and a note if a role is missing that another column may have."""
    headers, named = list(table.columns), reading.named
    wanted = ["state", "reward", "next_state", "env", "episode", *_FLAGS, *reading.action_roles]
    found = find_columns(headers, named, wanted)
    wanted += [role for role, usual in [("step", "next_state"), ("info", "truncated")] if usual not in found]
    found = find_columns(headers, named, wanted)
    if reading.ratios is not None:
        found["ratios"] = [position(headers, reading.ratios)]
    unknown = {str(headers[i]): i for i in unknown_columns(headers, found)}
    found = {role: own for role, own in found.items() if role in (*wanted, "ratios")}

    for role in "state", "reward", *reading.action_roles[:1]:
        if role not in found:
            raise InputError(no_column(role, headers))
    unmarked = {"terminated", "done"}.isdisjoint([*found, *named])
    if flags := [name for name, i in unknown.items() if unmarked and cells.holds_flags(table.iloc[:, i])]:
        raise InputError(
            f"no column is known to mark the ends, but {' or '.join(flags):.200} could; add "
            "--column terminated=NAME for one that is true where the task ends (invert one that is false "
            "there) and --column truncated=NAME for time-outs, or --column terminated= if none marks the ends"
        )
    if found.keys().isdisjoint(["next_state", "episode", *_FLAGS]):
        raise InputError(no_column("next_state", headers))
    if len(found.get("next_state", found["state"])) != len(found["state"]):
        raise InputError("state and next_state must have equally many columns; name both with --column")

    guessed = [] if "next_state" in found else ["next_state", "episode"]
    guessed += [] if "terminated" in found else ["truncated"]
    missing = " or ".join(role for role in guessed if role not in {*found, *named})
    note = (
        f"found no column for {missing}; if one of {', '.join(unknown):.200} is that, name it with --column"
    )
    return found, [note] if unknown and missing else []


def _ended(
    rows: pd.DataFrame, columns: cells.Columns, reading: Reading, layout: str, notes: list[str]
) -> pd.DataFrame:
    """Decide where episodes end and how, where the marks alone do not, with a note on each assumption."""
    if not (is_marked := "terminated" in columns or "done" in columns):
        notes += episodes.end_where_never_left(rows, columns)
    if "terminated" not in columns:  # An episode can end on the very step at which it is cut.
        rows["terminated"] |= limits.is_terminal(rows, rows["terminated"])
    if "next_state" in columns:
        is_known = rows["terminated"] | rows["truncated"] | rows["next_state"].notna()
        cells.require(columns["next_state"], is_known, "a label, as the row is not terminated")
    if problem := episodes.disorder(rows, columns):
        if reading.needs_order or "next_state" not in columns:
            raise InputError(problem)
        if "episode" in columns:
            notes.append(f"{problem.partition(';')[0]}; this method takes each row by itself")
    rows = limits.apply_limit(rows, columns, reading.max_episode_steps, layout)
    rows["last"] |= episodes.gaps(rows)
    rows["truncated"] |= rows["last"] & ~episodes.is_final(rows)
    if not is_marked:  # A state that only leads to itself, and pays nothing, is an end as well.
        is_idle = (rows["next_state"] == rows["state"]) & (rows["reward"] == 0)
        rows["terminated"] |= is_idle.groupby(rows["state"]).transform("all")
    return rows.assign(next_state=rows["next_state"].mask(rows["terminated"]))
