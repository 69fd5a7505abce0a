"""Results as an xarray Dataset, and back."""

import dataclasses
import json
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxtd.engine import Budget, Replay
from jaxtd.storage.spec import Identity, Spec, Throughput
from jaxtd.storage.tally import Tally

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 2
_RUNS_READ_AT_ONCE = 1_000_000


def build_dataset(spec: Spec, tally: Tally, throughput: Throughput) -> "xr.Dataset":
    """Label a tally. Its arrays are shared, not copied."""
    import xarray as xr

    identity, budget, run = spec.identity, spec.identity.budget, ("setting", "seed")
    variables: dict[str, Any] = {}
    for name, attributes in spec.metrics.items():
        arrays = {
            "average": (run, tally.runs[f"{name}_average"]),
            "final": (run, tally.runs[f"{name}_final"]),
            "tenths": ((*run, "tenth"), tally.runs.get(f"{name}_tenths")),
            "curve_mean": (("setting", budget.unit), tally.moments.mean[name]),
            "curve_sem": (("setting", budget.unit), tally.moments.standard_error(name)),
            "curve": ((*run, budget.unit), tally.runs.get(f"{name}_curve")),
        }
        for part, (dims, values) in arrays.items():
            if values is not None:
                variables[f"{name}_{part}"] = *_variable(name, dims, values), attributes
        variables[f"{name}_basis"] = "setting", np.array(spec.bases[name], object)
    for name, values in sorted(tally.runs.items()):
        variables.setdefault(name, _variable(name, run, values))
    variables["fingerprint"] = "setting", np.array(identity.fingerprints, object)
    variables["description"] = "setting", np.array(identity.descriptions, object)
    listed = {
        **spec.attributes,
        "learners": list(dict.fromkeys(spec.columns["learner"].tolist())),
        "metrics": list(spec.metrics),
        "versions": tally.versions[-1],
        "all_versions": tally.versions,
        "throughput": dataclasses.asdict(throughput),
    }
    seeds = identity.terms["first_seed"] + np.arange(identity.seeds, dtype=np.uint32)
    return xr.Dataset(
        {name: variable for name, variable in variables.items() if name not in tally.lacking},
        {**_coordinates(spec.columns), "seed": seeds, budget.unit: budget.times()},
        {"format": FORMAT, "revision": identity.revision, "device": throughput.device}
        | {name: json.dumps(value) for name, value in listed.items()},
    )


def settings_dataset(columns: Mapping[str, np.ndarray], parameters: list[str]) -> "xr.Dataset":
    """The part of the results that is known before any run: the settings' coordinates."""
    import xarray as xr

    attributes = {"parameters": json.dumps(parameters), "metrics": "[]"}
    return xr.Dataset(coords=_coordinates(columns), attrs=attributes)


def replay_dataset(replay: Replay, budget: Budget) -> "xr.Dataset":
    """One run's transitions, its weights after each, and its records."""
    import xarray as xr

    arrays = _flattened(replay.transitions) | _flattened({"weights": replay.weights})
    variables = {name: _variable(name, ("transition",), values) for name, values in arrays.items()}
    for name, curve in replay.run.records.items():
        variables[f"{name}_curve"] = _variable(name, (budget.unit,), np.asarray(curve))
    totals = {"diverged": bool(replay.run.diverged), "cut_episodes": int(replay.run.cut_episodes)}
    return xr.Dataset(variables, {budget.unit: budget.times()}).assign(totals)


def identity_of(dataset: "xr.Dataset") -> Identity:
    """The identity of saved results."""
    terms = json.loads(dataset.attrs["study"])["terms"]
    settings = dataset["fingerprint"].values.tolist(), dataset["description"].values.tolist()
    return Identity(terms, dataset.sizes["seed"], *settings, int(dataset.attrs["revision"]))


def restore_tally(tally: Tally, dataset: "xr.Dataset", rows: np.ndarray) -> None:
    """Put saved results, whose settings are now `rows`, into an empty tally."""
    seeds, width = dataset.sizes["seed"], max(1, _RUNS_READ_AT_ONCE // len(rows))
    for name, variable in dataset.data_vars.items():
        if variable.dims[:2] == ("setting", "seed") and name != "exploded":
            for some in (slice(first, min(first + width, seeds)) for first in range(0, seeds, width)):
                tally.store(str(name), (rows, some), variable[:, some].values, variable.shape[2:])
    mean = {name: dataset[f"{name}_curve_mean"].values for name in tally.moments.mean}
    if seeds > 1:
        m2 = {name: dataset[f"{name}_curve_sem"].values ** 2 * (seeds * (seeds - 1.0)) for name in mean}
    else:
        m2 = {name: np.where(np.isfinite(values), 0.0, np.nan) for name, values in mean.items()}
    tally.moments.add(rows, seeds, mean, m2)
    tally.done[rows, :seeds] = True
    tally.note_lacking(set(map(str, dataset)))
    for versions in json.loads(dataset.attrs["all_versions"]):
        tally.credit(versions)


def _coordinates(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    named = {name: ("setting", column) for name, column in columns.items()}
    return {"setting": np.arange(len(columns["learner"])), **named}


def _variable(name: str, dims: tuple[str, ...], values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """`values` with their dimensions. Any after `dims` are numbered under `name`."""
    return [*dims, *(f"{name}_axis{axis}" for axis in range(values.ndim - len(dims)))], values


def _flattened(tree: Any) -> dict[str, np.ndarray]:
    name = partial(jax.tree_util.keystr, simple=True, separator="_")
    return {name(path).replace("/", "_"): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}
