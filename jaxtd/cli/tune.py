"""Find each learner's best setting in about a tenth of a sweep's runs. The same command again resumes it."""

import argparse
import sys
from pathlib import Path

from jaxtd.checks import InputError
from jaxtd.cli.hosts import add_host_options, check_host_options, join_hosts
from jaxtd.cli.plot import add_format_option, chosen_formats
from jaxtd.cli.table import add_score_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the folder for the rounds")
    add_score_options(parser)
    parser.add_argument("--aggregate", choices=["mean", "median", "iqm"], default="mean", help="over seeds")
    parser.add_argument("--shared", action="store_true", help="find one setting for all tasks")
    parser.add_argument(
        "--normalise", choices=["percentile", "range", "none"], help="how --shared puts tasks on one scale"
    )
    parser.add_argument("--no-figures", action="store_true", help="leave drawing to `jaxtd plot`")
    add_format_option(parser)
    parser.add_argument("--no-progress", action="store_true", help="show no progress bars")
    add_host_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.no_figures and arguments.formats:
        raise InputError("--format is for figures; give either it or --no-figures")
    check_host_options(arguments)

    import jax

    from jaxtd.study import load_study

    if arguments.distributed:
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    names = "metric", "statistic", "aggregate", "shared", "normalise", "interval", "distributed"
    study = load_study(arguments.study)
    try:
        tuned = study.tune(
            arguments.out,
            progress=not arguments.no_progress,
            figures=not arguments.no_figures and chosen_formats(arguments),
            **{name: getattr(arguments, name) for name in names},
        )
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        error.add_note(f"What was saved in {arguments.out} is safe, and the same command continues from it")
        raise
    if jax.process_index() == 0:
        print(tuned)
        print(f"The winners' results are in {arguments.out / 'winners'}", file=sys.stderr)
    return 0
