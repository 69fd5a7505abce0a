"""Run an experiment of the gallery, and check our values against the published or exact ones."""

import argparse
import sys
import traceback
from pathlib import Path

from jaxtd.checks import InputError, check_choice
from jaxtd.cli.plot import add_format_option, chosen_formats
from jaxtd.experiments import EXPERIMENTS

_ALL = "all"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=f"{_ALL}, or one of: {', '.join(EXPERIMENTS)}")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder for figures and data")
    add("--quick", action="store_true", help="use fewer runs and settings")
    add("--no-progress", action="store_true", help="show no progress bar")
    add_format_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from jaxtd.experiments.folder import check_folder

    if check_choice("experiment", arguments.name, [*EXPERIMENTS, _ALL]) == _ALL:
        return _reproduce_all(arguments)
    check_folder(arguments.out, arguments.name, arguments.quick)
    return 0 if _reproduce(arguments.name, arguments.out, arguments) else 1


def _reproduce_all(arguments: argparse.Namespace) -> int:
    from jaxtd.experiments.folder import check_folder

    for name in EXPERIMENTS:
        check_folder(arguments.out / name, name, arguments.quick)
    failed = []
    for name in EXPERIMENTS:
        agrees = False
        try:
            agrees = _reproduce(name, arguments.out / name, arguments)
        except OSError:  # A full disk or a closed pipe would stop the rest as well.
            raise
        except InputError as error:
            print(f"jaxtd: {error}", file=sys.stderr)
        except Exception:
            traceback.print_exc()
        failed += [] if agrees else [name]
        print()
    print(f"{len(EXPERIMENTS) - len(failed)} of {len(EXPERIMENTS)} experiments agree.")
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return 1 if failed else 0


def _reproduce(name: str, folder: Path, arguments: argparse.Namespace) -> bool:
    """Run, save and print one experiment; say whether all its checks hold."""
    from jaxtd.experiments.reproducing import reproduce

    print(f"{name}: {EXPERIMENTS[name].summary}", flush=True)
    formats, progress = chosen_formats(arguments), not arguments.no_progress
    report = reproduce(name, folder, quick=arguments.quick, formats=formats, progress=progress)
    print(report, flush=True)
    figures = ", ".join(f"{figure}.{suffix}" for figure in report.figures for suffix in formats)
    print(f"Data are in {folder}, with {figures}", file=sys.stderr)
    return report.holds
