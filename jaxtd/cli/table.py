"""Print the best settings from a study's saved results."""

import argparse
import sys
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that holds the results")
    parser.add_argument("--format", choices=["text", "csv", "markdown", "latex"], default="text")
    add_score_options(parser)


def add_score_options(parser: argparse.ArgumentParser) -> None:
    """Add `--metric`, `--statistic` and `--interval` to a command."""
    parser.add_argument("--metric", metavar="NAME", help="the metric to rank the settings by")
    parser.add_argument("--statistic", metavar="S", help='average, final, or a share such as "last 10%%"')
    add_interval_option(parser)


def add_interval_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interval",
        choices=["adjusted", "student"],
        default="adjusted",
        help="confidence intervals by the skew-adjusted t (the default), or by plain Student's t",
    )


def execute(arguments: argparse.Namespace) -> int:
    from jaxtd.analysis import best_table, closing_table, format_table
    from jaxtd.analysis.settings import UNFINISHED, is_unfinished
    from jaxtd.study import load_result

    dataset = load_result(arguments.folder).dataset
    options = {name: getattr(arguments, name) for name in ("metric", "statistic", "interval")}
    if arguments.format == "text":
        print(closing_table(dataset, **options, max_rows=None))
        return 0
    print(format_table(best_table(dataset, **options), arguments.format))
    if is_unfinished(dataset):
        print(UNFINISHED, file=sys.stderr)
    return 0
