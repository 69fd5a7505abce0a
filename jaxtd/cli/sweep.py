"""Run a parameter study. The same command again resumes it."""

import argparse
import sys
import warnings
from pathlib import Path

from jaxtd.checks import InputError
from jaxtd.cli.hosts import add_host_options, check_host_options, join_hosts
from jaxtd.cli.plot import add_format_option, chosen_formats


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for results and checkpoints")
    parser.add_argument("--dry-run", action="store_true", help="print what the study would take, and stop")
    parser.add_argument("--no-figures", action="store_true", help="leave drawing to `jaxtd plot`")
    add_format_option(parser)
    parser.add_argument("--no-progress", action="store_true", help="show no progress bar")
    add_host_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.out is None and not arguments.dry_run:
        raise InputError("say where the results go with --out DIR")
    if arguments.no_figures and arguments.formats:
        raise InputError("--format is for figures; give either it or --no-figures")
    check_host_options(arguments)

    import jax

    from jaxtd.study import load_study

    if arguments.distributed and not arguments.dry_run:
        join_hosts(arguments.coordinator, arguments.processes, arguments.process_id)
    study = load_study(arguments.study)
    if arguments.dry_run:
        print(study.estimate(arguments.out, trial=True))
        return 0
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* (episodes were cut|is on a slow path)")  # Both are printed.
            result = study.run(
                arguments.out,
                progress=not arguments.no_progress,
                figures=not arguments.no_figures and chosen_formats(arguments),
                distributed=arguments.distributed,
            )
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        error.add_note(f"What was saved in {arguments.out} is safe, and the same command continues from it")
        raise
    if jax.process_index() == 0:
        from jaxtd.analysis import closing_table

        print(closing_table(result.dataset))
        if jax.process_count() > 1:
            print(f"Process 0 of {jax.process_count()}: ", end="")
        print(result.throughput)
        print(f"Results are in {arguments.out}", file=sys.stderr)
    return 0
