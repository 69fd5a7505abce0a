"""Which part of a study a dataset still holds, since `sel` cuts its curves and leaves its scores."""

import json

import numpy as np
import xarray as xr

from jaxtd.analysis.settings import is_unfinished
from jaxtd.checks import InputError


def time_name(dataset: xr.Dataset) -> str:
    """`"episode"` or `"step"`."""
    name = "episode" if "episode" in dataset.coords else "step"
    if not dataset.sizes.get(name):
        raise InputError(f"these results have no {name} dimension; select a slice that holds some records")
    return name


def record_spans(dataset: xr.Dataset) -> tuple[np.ndarray, np.ndarray, int]:
    """The times after which each record starts and ends, and the whole budget."""
    unit = time_name(dataset)
    ends, terms = dataset[unit].values.astype(np.int64), _study(dataset).get("terms")
    if terms is None:
        return np.append(0, ends[:-1]), ends, int(ends[-1])
    return (ends - 1) // terms["record_every"] * terms["record_every"], ends, terms[f"{unit}s"]


def is_whole(dataset: xr.Dataset) -> bool:
    """Whether the dataset holds every record of its runs."""
    starts, ends, budget = record_spans(dataset)
    return bool(np.sum(ends - starts) == budget)


def curve_seeds(dataset: xr.Dataset) -> int:
    """The number of seeds over which the saved mean curves were taken."""
    held = dataset.sizes["seed"]
    return held if is_unfinished(dataset) else _study(dataset).get("seeds", held)


def kept_curves(dataset: xr.Dataset, metric: str, purpose: str, otherwise: str = "") -> xr.DataArray:
    """Every run's curve, which `purpose` needs."""
    if f"{metric}_curve" not in dataset:
        raise InputError(
            f"{purpose} needs every run's curve, and these results hold only the means; {otherwise}"
            'run the study again with keep = ["curves"], into a new folder'
        )
    return dataset[f"{metric}_curve"]


def curve_moments(dataset: xr.Dataset, metric: str) -> tuple[xr.DataArray, xr.DataArray]:
    """Each setting's mean curve and its standard error, over the dataset's own seeds."""
    seeds = dataset.sizes["seed"]
    if seeds == curve_seeds(dataset):
        return dataset[f"{metric}_curve_mean"], dataset[f"{metric}_curve_sem"]
    curves = kept_curves(dataset, metric, "a mean curve over some of the seeds").astype(float)
    mean = curves.mean("seed", skipna=False, keep_attrs=True)
    return mean, (((curves - mean) ** 2).sum("seed", skipna=False) / (seeds * (seeds - 1))) ** 0.5


def _study(dataset: xr.Dataset) -> dict:
    return json.loads(dataset.attrs.get("study", "{}"))
