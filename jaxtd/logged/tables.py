"""From a table of labelled rows to numbered transitions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtd.checks import InputError
from jaxtd.logged.cells import Column, near_twins, numbered
from jaxtd.logged.episodes import Episodes
from jaxtd.logged.names import Named, find_columns, no_column, position, unknown_columns
from jaxtd.logged.transitions import Transitions

_ORDER = ("episode", "episode_start", "terminated", "truncated", "done")


class Reading(NamedTuple):
    """What to read from a table, and how."""

    named: Named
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
    states: np.ndarray
    actions: np.ndarray
    ratios: np.ndarray | None
    notes: list[str]


def parse_table(table: pd.DataFrame, reading: Reading, usual_decimal: str | None) -> LabelledLog:
    """Check every cell and episode. Episodes, and then states, are numbered in order of first appearance."""
    found, notes = _find_roles(table, reading)
    plain = ("reward", "ratios") if (reading.decimal or usual_decimal) == "." else ()
    columns = {
        role: (Column.of_numbers if role in plain else Column.of)(table, own) for role, own in found.items()
    }
    filled = np.flatnonzero(~np.all([column.empty() for column in columns.values()], axis=0))
    if not len(filled):
        raise InputError("there are no transitions below the header")
    episodes = Episodes(columns, filled)
    columns = episodes.columns
    rewards = columns["reward"].numbers(reading.decimal, usual_decimal)
    notes += _settle_ends(episodes, reading, found)

    (source, target), states = numbered(columns["state"], columns["next_state"].emptied(episodes.terminated))
    gaps = ~episodes.last & (target != np.roll(source, -1))
    if problem := episodes.disorder(gaps):
        if reading.needs_order or "next_state" not in found:
            raise InputError(problem)
        if "episode" in found:
            notes.append(f"{problem.partition(';')[0]}; this method takes each row by itself")
    last = episodes.last | gaps
    if not episodes.marked:
        # A state that only leads to itself, for nothing, is an end as well.
        active = np.bincount(source, (target != source) | (rewards != 0), len(states))
        episodes.terminated |= active[source] == 0

    actions, labels, ratios = {}, np.empty(0), None
    if "action" in columns:
        columns["action"].require(~columns["action"].empty(), "a label")
        roles = [role for role in ("action", "next_action") if role in columns]
        codes, labels = numbered(*(columns[role].spelt_as(columns["action"]) for role in roles))
        actions = dict(zip(roles, codes, strict=True))
    if reading.ratios is not None:
        ratios = columns["ratios"].numbers(reading.decimal, usual_decimal)
        columns["ratios"].require(ratios >= 0, "a ratio of at least 0")
    notes += [*near_twins(states), *near_twins(labels)]
    target = np.where(target < 0, len(states), target)
    log = Transitions(source, rewards, target, episodes.terminated, np.cumsum(last) - last, **actions)
    return LabelledLog(log, states, labels, ratios, notes)


def _find_roles(table: pd.DataFrame, reading: Reading) -> tuple[dict[str, list[int]], list[str]]:
    """The positions of the columns to read, and a note if a role is missing that another column may have."""
    headers, named = list(table.columns), reading.named
    wanted = ["state", "reward", "next_state", *_ORDER, *reading.action_roles]
    found = find_columns(headers, named, wanted)
    stand_ins = [
        role for role, usual in [("step", "next_state"), ("info", "truncated")] if usual not in found
    ]
    found = find_columns(headers, named, [*wanted, *stand_ins])
    if reading.ratios is not None:
        found["ratios"] = [position(headers, reading.ratios)]
    unknown = {str(headers[i]): i for i in unknown_columns(headers, found)}
    found = {role: own for role, own in found.items() if role in (*wanted, *stand_ins, "ratios")}

    for role in "state", "reward", *reading.action_roles[:1]:
        if role not in found:
            raise InputError(no_column(role, headers))
    unmarked = {"terminated", "done"}.isdisjoint([*found, *named])
    if flags := [name for name, i in unknown.items() if unmarked and Column.of(table, [i]).holds_flags()]:
        raise InputError(
            f"no column is known to mark the ends, but {' or '.join(flags):.200} could; add "
            "--column terminated=NAME for the task's own ends and --column truncated=NAME for time-outs, "
            "or --column terminated= if no column marks the task's ends"
        )
    if found.keys().isdisjoint(["next_state", *_ORDER]):
        raise InputError(no_column("next_state", headers))
    if len(found.get("next_state", found["state"])) != len(found["state"]):
        raise InputError("state and next_state must have equally many columns; name both with --column")

    guessed = [] if "next_state" in found else ["next_state", "episode"]
    guessed += [] if "terminated" in found else ["truncated"]
    if unknown and (missing := [role for role in guessed if role not in {*found, *named}]):
        return found, [
            f"found no column for {' or '.join(missing)}, and did not read {', '.join(unknown):.200}; "
            "if that is wrong, say what they hold with --column"
        ]
    return found, []


def _settle_ends(episodes: Episodes, reading: Reading, found: dict[str, list[int]]) -> list[str]:
    """Decide which rows terminate, where the marks alone do not. Returns notes."""
    notes: list[str] = []
    if "terminated" in reading.named and episodes.terminated[episodes.truncated].all():
        # A column of the user's that is true at every time-out is a `done`.
        episodes.terminated &= ~episodes.truncated
    if not episodes.marked:
        notes += episodes.end_where_never_left()
    if reading.max_episode_steps is not None:
        episodes.cut_at(reading.max_episode_steps)
    if "next_state" in found:
        notes += episodes.forget_resets()
        successor = episodes.columns["next_state"]
        successor.require(
            episodes.terminated | episodes.truncated | ~successor.empty(),
            "a label, as the row is not terminated",
        )
    if not ({"terminated", "truncated"} & found.keys() or episodes.truncated.any()):
        notes += episodes.signs_of_a_limit()
    return notes
