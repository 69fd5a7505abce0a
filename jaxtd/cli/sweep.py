"""Run a parameter study. The same command again resumes it."""

import argparse
import sys
import warnings
from pathlib import Path

from jaxtd.checks import InputError
from jaxtd.cli.hosts import join_hosts
from jaxtd.cli.running import add_run_options, resumable, run_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for results and checkpoints")
    parser.add_argument("--dry-run", action="store_true", help="print what the study would take, and stop")
    add_run_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.out is None and not arguments.dry_run:
        raise InputError("say where the results go with --out DIR")
    options = run_options(arguments)

    import jax

    from jaxtd.study import load_study

    if arguments.distributed and not arguments.dry_run:
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    study = load_study(arguments.study)
    if arguments.dry_run:
        print(study.estimate(arguments.out, trial=True))
        return 0
    with resumable(arguments.out), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* (episodes were cut|is on a slow path)")  # Both are printed.
        result = study.run(arguments.out, **options)
    if jax.process_index() == 0:
        from jaxtd.analysis import closing_table

        print(closing_table(result.dataset))
        if jax.process_count() > 1:
            print(f"Process 0 of {jax.process_count()}: ", end="")
        print(result.throughput)
        print(f"Results are in {arguments.out}", file=sys.stderr)
    return 0
