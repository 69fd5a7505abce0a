"""Opening saved results, and rebuilding the study behind them."""

import json
import os
import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.checks import InputError
from jaxtd.engine import Budget
from jaxtd.storage.folder import CHECKPOINTS, RESULTS
from jaxtd.storage.netcdf import read_dataset
from jaxtd.storage.spec import Throughput
from jaxtd.storage.unfinished import read_unfinished
from jaxtd.study.recipe import MAX_ARRAY_BYTES, read_recipe
from jaxtd.study.replaying import check_same_fields
from jaxtd.study.result import Result
from jaxtd.study.study import Study
from jaxtd.study.study_file import modules_named, parse_grids
from jaxtd.study.tuned import FIRST_ROUND, WINNERS

if TYPE_CHECKING:
    import xarray as xr


def load_result(path: str | os.PathLike[str]) -> Result:
    """Open the results in a study's folder, finished or not, or a results.nc. This never runs users' code."""
    path = Path(path)
    file = path if path.is_file() or (path.suffix == ".nc" and not path.is_dir()) else path / RESULTS
    if not file.exists() and (path / FIRST_ROUND).is_dir():
        raise InputError(f"{path} holds a search; name {path / WINNERS}, or one of its rounds")
    is_unfinished = not file.exists() and (path / CHECKPOINTS).is_dir()
    dataset = read_unfinished(path / CHECKPOINTS) if is_unfinished else read_dataset(file)
    throughput = Throughput(**json.loads(dataset.attrs["throughput"]))
    return Result(lambda: dataset, throughput, lambda: rebuild_study(dataset))


def rebuild_study(dataset: "xr.Dataset") -> Study:
    """The study behind saved results, provided that it imports nothing and still means the same."""
    saved, recipe = json.loads(dataset.attrs["study"]), json.loads(dataset.attrs.get("recipe", "null"))
    document = tomllib.loads(saved["file"] or "")
    if recipe:
        parts = read_recipe(recipe)
    elif document and not dataset.attrs["revision"] and not modules_named(document):
        parts = parse_grids(document, Path()) | {"metrics": json.loads(dataset.attrs["metrics"])}
    else:
        raise InputError(
            "the study cannot be rebuilt from these results: it uses your own classes, which saved results "
            f"never run, or over {MAX_ARRAY_BYTES // 10**6} MB of arrays, or jaxtd 0.1 ran it from Python; "
            "replay from the study file or the Study instead"
        )
    keys = {"first_seed", "keep", *(spec.name for spec in fields(Budget))} & saved["terms"].keys()
    study = Study(**parts, seeds=saved["seeds"], **{key: saved["terms"][key] for key in keys})
    if chosen := json.loads(dataset.attrs.get("chosen", "null")):
        study = study._part(chosen, study.definition.seed_range)
    study.definition = replace(study.definition, rankings=json.loads(dataset.attrs.get("rankings", "[]")))
    check_same_fields(study.definition, dataset)
    return study
