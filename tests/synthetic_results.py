"""Datasets shaped like a sweep's results, with scores whose true means the tests choose."""

import itertools
import json

import numpy as np
import pandas as pd
import xarray as xr


def grid(learner="td", **axes):
    """The settings of one [[learner]] table."""
    combinations = itertools.product(*axes.values())
    return [{"learner": learner, **dict(zip(axes, values, strict=True))} for values in combinations]


def results(
    tables, runs, *, metric="rmse", better="lower", diverged=None, keep_curves=False, random=(), env=()
):
    """A dataset for a list of grids, from curves [setting, seed, time] or one record [setting, seed]."""
    curves = np.atleast_3d(np.asarray(runs, np.float32))
    _, seeds, records = curves.shape
    settings = pd.DataFrame([{**row, "table": number} for number, rows in enumerate(tables) for row in rows])
    coords = {name: ("setting", _coordinate(column)) for name, column in settings.items()}
    meaning = {"long_name": "RMS error" if metric == "rmse" else metric, "better": better}
    with np.errstate(all="ignore"):
        mean = curves.mean(axis=1, dtype=float)
        sem = np.sqrt(((curves - mean[:, None]) ** 2).sum(axis=1) / (seeds * (seeds - 1)))
        average = curves.mean(axis=2)
    per_run, per_record = ("setting", "seed"), ("setting", "episode")
    variables = {
        f"{metric}_average": (per_run, average, meaning),
        f"{metric}_final": (per_run, curves[..., -1], meaning),
        f"{metric}_curve_mean": (per_record, mean),
        f"{metric}_curve_sem": (per_record, sem),
        "diverged": (per_run, np.zeros(average.shape, bool) if diverged is None else np.asarray(diverged)),
        "cut_episodes": (per_run, np.zeros(average.shape, np.int32)),
    }
    if records % 10 == 0:
        with np.errstate(all="ignore"):
            tenths = curves.reshape(-1, seeds, 10, records // 10).mean(axis=3)
        variables[f"{metric}_tenths"] = ((*per_run, "tenth"), tenths)
    if keep_curves:
        variables[f"{metric}_curve"] = ((*per_run, "episode"), curves)
    lists = {
        "parameters": [name for name in settings if name not in ("learner", "table")],
        "metrics": [metric],
        "random_parameters": random,
        "env_parameters": env,
        "study": {"seeds": seeds, "terms": {"episodes": records, "record_every": 1}},
    }
    return xr.Dataset(
        variables,
        {**coords, "seed": np.arange(seeds), "episode": np.arange(1, records + 1)},
        {name: json.dumps(names) for name, names in lists.items()},
    )


def learning(tables, *, seeds=20, records=10, unstable=1.0, **options):
    """Errors that fall from 0.5, fastest at a middling α, and explode once α(1 + λ) passes `unstable`."""
    settings = pd.DataFrame([row for rows in tables for row in rows]).reindex(columns=["alpha", "lam"])
    alpha = pd.to_numeric(settings["alpha"], errors="coerce").fillna(0.2).to_numpy()
    rate = (alpha * (1 + settings["lam"].fillna(0).to_numpy()))[:, None, None]
    time = np.linspace(1, 10, records)[None, None]
    rng = np.random.default_rng(0)
    noise = rng.normal(1, 0.1, (len(rate), seeds, records)) * rng.normal(1, 0.05, (len(rate), 1, 1))
    with np.errstate(over="ignore"):
        growth = np.exp(20 * np.maximum(rate - unstable, 0) * time * noise)
        curves = noise * (0.5 * np.exp(-rate * time / 2) + 0.3 * rate * (1 - np.exp(-time / 3))) * growth
    curves[np.maximum.accumulate(curves > 1e38, axis=2)] = np.nan
    return results(tables, curves, diverged=np.isnan(curves).any(axis=2), **options)


def vectors(estimates, metric="errors"):
    """Results of a metric that recorded `estimates` [setting, seed, episode, state]."""
    table = [grid(n=range(len(estimates)))]
    parts = [results(table, state, metric=metric, better="none") for state in np.moveaxis(estimates, 3, 0)]
    varying = [name for name in parts[0] if name.startswith(metric)]
    return xr.concat(parts, f"{metric}_axis0", varying).transpose(..., f"{metric}_axis0")


def together(*datasets):
    metrics = [json.loads(dataset.attrs["metrics"])[0] for dataset in datasets]
    return xr.merge(datasets, compat="override").assign_attrs(metrics=json.dumps(metrics))


def _coordinate(column):
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(int if column.name == "table" else float)
    return column.fillna("").to_numpy(str)
