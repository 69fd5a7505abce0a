"""Estimate state values from a CSV log of transitions."""

import argparse
import sys
import warnings

_OPTIONS = ("alpha", "lam", "trace", "visit", "ratios", "decimal", "encoding")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG.csv", help="with columns episode, state, reward, next_state and terminated")
    add("--method", required=True, help="batch_td, batch_mc, certainty_equivalence, td_lambda or lstd")
    add("--gamma", required=True, type=float, metavar="G", help="the discount, from 0 to 1")
    add("--alpha", type=float, help="td_lambda: the step size (default 0.1)")
    add("--lam", type=float, help="td_lambda and lstd: λ (default 0)")
    add("--trace", help="td_lambda: accumulating (default) or replacing")
    add("--visit", help="batch_mc: every (default) or first")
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
        table = fit(arguments.log, arguments.method, arguments.gamma, **options).reset_index()
    for note in notes:
        print(f"note: {note.message}", file=sys.stderr)
    if arguments.verbatim:
        table.to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        write_csv(table, sys.stdout)
    return 0
