"""The error of a learner's estimates, split into bias and variance over its seeds."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxtd.analysis.settings import Results, as_dataset, listed
from jaxtd.analysis.slices import curve_moments
from jaxtd.checks import InputError


def bias_variance(
    dataset: Results, metric: str = "errors", *, truth: Any = None, by_state: bool = False
) -> xr.Dataset:
    """`squared_bias`, `variance` and their sum, the `mean_squared_error`, over `setting` and time.

    Each is a mean over states, unless `by_state`. The metric `errors` needs no `truth`; any other does.
    Both parts are unbiased, so a squared bias that is really 0 can come out slightly below it.
    """
    dataset = as_dataset(dataset)
    if metric not in listed(dataset, "metrics"):
        raise InputError(f'these results do not hold {metric}; run the study with metrics = ["{metric}"]')
    if (seeds := dataset.sizes["seed"]) < 2:
        raise InputError("a variance needs at least 2 seeds; raise seeds")
    _check_one_task_a_setting(dataset)
    mean, sem = curve_moments(dataset, metric)
    if (truth is None) != (metric == "errors") or (truth is not None and np.shape(truth) != mean.shape[2:]):
        raise InputError(
            f"give truth, the exact values with shape {mean.shape[2:]}, for any metric but errors, which "
            "has them subtracted already"
        )
    bias = mean - np.asarray(0 if truth is None else truth)
    parts = xr.Dataset({"squared_bias": bias**2 - sem**2, "variance": seeds * sem**2}).drop_attrs()
    parts["mean_squared_error"] = parts["squared_bias"] + parts["variance"]
    if not by_state:
        # A smaller task's vectors are padded with NaN, which is skipped. A diverged run's is not.
        states = mean.dims[2:]
        spoiled = dataset["diverged"].any("seed") & mean.isnull().any(states)
        parts = parts.mean(states, skipna=True).where(~spoiled)
    return parts.assign_attrs({name: dataset.attrs[name] for name in ["unfinished"] if name in dataset.attrs})


def _check_one_task_a_setting(dataset: xr.Dataset) -> None:
    has_own_task = any(" env:" in name for name in np.ravel(dataset.get("fingerprint", [])))
    if has_own_task and "families" not in dataset.attrs:
        raise InputError(
            "these results do not say whether your own task is a family, whose tasks' differences would be "
            "counted as variance; run the study into their folder again"
        )
    # A built-in family is called SeededTasks if it was given as an object, and has seed = "run" if by name.
    families = {"SeededTasks", *json.loads(dataset.attrs.get("families", "[]"))}
    for setting in map(json.loads, np.ravel(dataset.get("description", []))):
        if setting.get("env") in families or setting.get("env.seed") == "run":
            raise InputError(
                'in a family of tasks, or with seed = "run", each run has another task, so a learner\'s bias '
                "would be counted as variance; give one task, or a list of them"
            )
