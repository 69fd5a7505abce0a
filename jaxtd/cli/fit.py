"""Estimate values, or a greedy policy, from a CSV log of transitions."""

import argparse
import csv
import sys
import warnings

from jaxtd.checks import InputError

_OPTIONS = (
    "alpha",
    "lam",
    "trace",
    "visit",
    "ratios",
    "decimal",
    "encoding",
    "policy",
    "visits",
    "max_episode_steps",
    "layout",
    "truncated",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG.csv", help="a row for each transition, under a header")
    add(
        "--method",
        required=True,
        help="batch_td, batch_mc, certainty_equivalence, td_lambda or lstd; for action values, "
        "batch_q_learning or batch_sarsa",
    )
    add("--gamma", required=True, type=float, metavar="G", help="the discount, from 0 to 1")
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column for env, episode, state, action, reward, next_state, terminated, truncated or done, "
        "if its name is unusual; state=x,y joins two",
    )
    add("--policy", action="store_true", help="with action values: write each state's greedy action alone")
    add("--visits", action="store_true", help="add a column that counts the rows from each state or pair")
    add("--max-episode-steps", type=int, metavar="N", help="episodes of N rows were cut off by a time limit")
    add("--layout", help="plain, same_step, next_step or arrival, where the rows do not show it")
    add("--alpha", type=float, help="td_lambda: the step size (default 0.1)")
    add("--lam", type=float, help="td_lambda and lstd: λ (default 0)")
    add("--trace", help="td_lambda: accumulating (default) or replacing")
    add("--visit", help="batch_mc: every (default) or first")
    add("--truncated", metavar="WHAT", help="batch_mc: refuse (default) or drop episodes that were cut off")
    add("--ratios", metavar="COLUMN", help="lstd: the column of importance ratios, for an off-policy log")
    add("--decimal", metavar="MARK", help="the decimal mark, . or , (default: the one that fits the column)")
    add("--encoding", help="the file's encoding, such as cp1252 or utf-16 (default utf-8)")
    add(
        "--verbatim",
        action="store_true",
        help="for a program to read: no apostrophe before labels such as =1+1 or 007",
    )


def execute(arguments: argparse.Namespace) -> int:
    from jaxtd.core.csv_text import write_csv
    from jaxtd.logged import LogWarning, fit

    options = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    with warnings.catch_warnings(record=True, action="always", category=LogWarning) as notes:
        values = fit(
            arguments.log, arguments.method, arguments.gamma, columns=_named(arguments.column), **options
        )
    table = values.reset_index()
    for name in values.index.names:
        table[name] = table[name].map(_as_one_cell)
    for note in notes:
        print(f"note: {note.message}", file=sys.stderr)
    if arguments.verbatim:
        table.to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        write_csv(table, sys.stdout)
    return 0


def _named(words: list[str]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for word in words:
        role, equals, names = word.partition("=")
        if not equals:
            raise InputError(f"--column takes ROLE=NAME, such as state=room, not {word!r}")
        named.setdefault(role.strip(), []).extend(next(csv.reader([names])))
    return named


def _as_one_cell(label: str | tuple[str, ...]) -> str:
    if isinstance(label, str):
        return label
    return f"({', '.join(repr(part) if ',' in part else part for part in label)})"
