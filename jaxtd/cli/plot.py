"""Draw a study's figures again from its saved results."""

import argparse
from pathlib import Path

from jaxtd.core.figure_formats import FORMATS


def add_format_option(parser: argparse.ArgumentParser) -> None:
    """Add `--format` to a command that draws figures."""
    about = "the figures' format (default: png); repeat it for several"
    parser.add_argument("--format", action="append", choices=FORMATS, dest="formats", help=about)


def chosen_formats(arguments: argparse.Namespace) -> list[str]:
    """The formats that `--format` named."""
    return arguments.formats or ["png"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that holds results.nc")
    add_format_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from jaxtd.plot import save_figures
    from jaxtd.study import load_result

    folder = arguments.folder.parent if arguments.folder.is_file() else arguments.folder
    for path in save_figures(load_result(arguments.folder).dataset, folder, chosen_formats(arguments)):
        print(path)
    return 0
