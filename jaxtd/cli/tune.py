"""Find each learner's best setting in a fraction of a sweep's runs. The same command again resumes it."""

import argparse
import sys
from pathlib import Path

from jaxtd.cli.hosts import join_hosts
from jaxtd.cli.running import add_run_options, resumable, run_options
from jaxtd.cli.table import add_score_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the folder for the rounds")
    add_score_options(parser)
    parser.add_argument("--aggregate", choices=["mean", "median", "iqm"], default="mean", help="over seeds")
    parser.add_argument("--shared", action="store_true", help="find one setting for all tasks")
    parser.add_argument(
        "--normalise", choices=["percentile", "range", "none"], help="how --shared puts tasks on one scale"
    )
    add_run_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    options = run_options(arguments)

    import jax

    from jaxtd.study import load_study

    if arguments.distributed:
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    for name in "metric", "statistic", "aggregate", "shared", "normalise", "interval":
        options[name] = getattr(arguments, name)
    study = load_study(arguments.study)
    with resumable(arguments.out):
        tuned = study.tune(arguments.out, **options)
    if jax.process_index() == 0:
        print(tuned)
        print(f"The winners' results are in {arguments.out / 'winners'}", file=sys.stderr)
    return 0
