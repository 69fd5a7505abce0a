"""Write one run's transitions, and its weights after each, to a netCDF file."""

import argparse
import os
from pathlib import Path

from jaxtd.checks import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="STUDY.toml|DIR", help="a study file, or its results")
    parser.add_argument(
        "--setting",
        nargs="+",
        default=[],
        metavar="ROW|NAME=VALUE",
        help="a row of summary.csv, counted from 0, or the swept parameters' values",
    )
    parser.add_argument("--seed", type=int, required=True, help="the run's seed")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.nc", help="a new file to write")


def execute(arguments: argparse.Namespace) -> int:
    source, out = arguments.source, arguments.out
    if out.exists():
        raise InputError(f"{out} already exists; give --out a new file's name")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(f"cannot write to {out.parent}; give --out a file in a folder that you can write to")
    setting = _setting(arguments.setting)

    from jaxtd.storage.dataset import replay_dataset
    from jaxtd.storage.netcdf import write_dataset
    from jaxtd.study import load_result, load_study

    result = load_result(source) if source.is_dir() or source.suffix == ".nc" else None
    study = result.study if result else load_study(source)
    replay = (result or study).replay(setting, arguments.seed)
    dataset = replay_dataset(replay, study.budget).assign_attrs(setting=str(setting), seed=arguments.seed)
    write_dataset(dataset, out)
    ending = ", diverged" if replay.run.diverged else ""
    print(f"{out}: {dataset.sizes['transition']:,} transitions{ending}")
    return 0


def _setting(words: list[str]) -> int | dict[str, float | str]:
    if len(words) == 1 and words[0].isdecimal():
        return int(words[0])
    if not all("=" in word for word in words):
        raise InputError(
            f"--setting takes a row's number or pairs such as alpha=0.5, not {' '.join(words)!r}"
        )
    return {name: _number_or_text(value) for name, _, value in (word.partition("=") for word in words)}


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
