"""What the commands that run a study file have in common."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxtd.checks import InputError
from jaxtd.cli.hosts import add_host_options, check_host_options
from jaxtd.cli.plot import add_format_option, chosen_formats


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the study file, and the options for figures, progress and hosts."""
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    parser.add_argument("--no-figures", action="store_true", help="leave drawing to `jaxtd plot`")
    add_format_option(parser)
    parser.add_argument("--no-progress", action="store_true", help="show no progress bar")
    add_host_options(parser)


def run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, checked, as keywords of `Study.run`."""
    if arguments.no_figures and arguments.formats:
        raise InputError("--format is for figures; give either it or --no-figures")
    check_host_options(arguments)
    return {
        "progress": not arguments.no_progress,
        "figures": False if arguments.no_figures else chosen_formats(arguments),
        "distributed": arguments.distributed,
    }


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    """Tell whoever is stopped by a failure or by Ctrl-C how to go on."""
    try:
        yield
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        error.add_note(f"What was saved in {out} is safe, and the same command continues from it")
        raise
