"""Picking and naming the settings of a recipe's study."""

from typing import Any

import xarray as xr

from jaxtd import Result, analysis


def scores(result: Result, variable: str, **where: Any) -> xr.DataArray:
    """Each run's `variable` at one setting. A run that diverged is NaN, which fails any check."""
    runs = result.select(**where).dataset.squeeze("setting")
    return runs[variable].where(runs["diverged"] == 0)


def best_scores(result: Result, metric: str, **where: Any) -> xr.DataArray:
    """Each run's average `metric` at the best of one learner's settings; NaN if none is sound."""
    dataset = result.select(**where).dataset
    (best,) = analysis.best_settings(dataset, metric, statistic="average")
    runs = dataset.isel(setting=best.setting or 0)
    return runs[f"{metric}_average"].where(runs["diverged"] == 0)


def labels_only(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset without swept parameters, for figures whose labels already say what varies."""
    return dataset.assign_attrs(parameters="[]")
