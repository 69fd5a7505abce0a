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
    either = parser.add_mutually_exclusive_group().add_argument
    either("--out", type=Path, metavar="DIR", help="a new or empty folder (default: NAME)")
    either("--code", action="store_true", help="run nothing, and print the experiment as a program to edit")
    add("--quick", action="store_true", help="use fewer runs and settings")
    add("--no-progress", action="store_true", help="show no progress bar")
    add_format_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.code:
        script = EXPERIMENTS[check_choice("experiment", arguments.name, EXPERIMENTS)].script()
        sys.stdout.buffer.write(script.encode())  # Python reads it as UTF-8, whatever the console's encoding.
        return 0

    from jaxtd.experiments.folder import check_folder

    arguments.out = arguments.out or Path(arguments.name)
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
        if not agrees:
            failed.append(name)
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
    print(report.verdicts(), flush=True)
    figures = ", ".join(f"{figure}.{suffix}" for figure in report.figures for suffix in formats)
    print(f"Data are in {folder}, with {figures}", file=sys.stderr)
    if report.conclusion:
        print(f"\n{report.conclusion}")
    return report.holds
