"""Draw a study's figures again from its saved results."""

import argparse
import json
from pathlib import Path

from jaxtd.cli.table import add_interval_option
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
    add_interval_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from jaxtd.storage.figures import Figures
    from jaxtd.study import load_result

    folder = arguments.folder.parent if arguments.folder.is_file() else arguments.folder
    dataset = load_result(arguments.folder).dataset
    figures = Figures(folder, json.loads(dataset.attrs["metrics"]))
    figures.set_aside_unrecorded(dataset.attrs["revision"])
    for path in figures.draw(dataset, chosen_formats(arguments), arguments.interval):
        print(path)
    return 0
