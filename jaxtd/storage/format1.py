"""Results and checkpoints of format 1, with what format 2 adds worked out from what they hold."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtd.learners import LEARNERS
from jaxtd.metrics import METRICS
from jaxtd.storage.spec import Identity, Spec, metric_attributes

if TYPE_CHECKING:
    import xarray as xr

VERSIONS = {"jaxtd": "0.1.0"}  # Its checkpoints name none.
_ERRORS = "rmse", "value_error", "projected_bellman_error", "q_rmse"
_TASK_GAMMAS = {"baird": 0.99, "collision": 0.9}  # Other tasks have 1, or a parameter.
_FACTOR = 100.0  # A run has exploded if its error ends this many times its scale.
_LARGEST_SCALE = 1e9  # A first record above this has exploded already.


def migrate(dataset: "xr.Dataset") -> "xr.Dataset":
    """The same variables unchanged, and those of format 2."""
    terms, metrics = json.loads(dataset.attrs["study"])["terms"], json.loads(dataset.attrs["metrics"])
    descriptions = dataset["description"].values.tolist()
    added: dict[str, Any] = {}
    for name in metrics:
        attributes = dataset[f"{name}_average"].attrs
        added[f"{name}_basis"] = "setting", np.array(_bases(name, attributes, descriptions), object)
        if f"{name}_curve" in dataset:
            added[f"{name}_tenths"] = (
                ("setting", "seed", "tenth"),
                tenths(dataset[f"{name}_curve"].values, terms),
                attributes,
            )
    if (exploded := exploded_runs(dataset, _FACTOR)).any():
        added["exploded"] = ("setting", "seed"), exploded
    listed = {
        "all_versions": [json.loads(dataset.attrs["versions"])],
        "learners": list(dict.fromkeys(dataset["learner"].values.tolist())),
    }
    return dataset.assign(added).assign_attrs(
        {k: json.dumps(v) for k, v in listed.items()}, format=2, revision=0
    )


def tenths(curves: np.ndarray, terms: Mapping[str, Any]) -> np.ndarray:
    """Means [..., 10] of `curves` [..., time]. A record counts by the overlap of its span with the tenth."""
    length = terms["episodes"] or terms["steps"]
    ends = np.minimum(np.arange(curves.shape[-1] + 1) * terms["record_every"], length) * 10
    means = np.empty((*curves.shape[:-1], 10), curves.dtype)
    for tenth in range(10):
        overlap = np.diff(np.clip(ends, tenth * length, (tenth + 1) * length))
        with np.errstate(invalid="ignore"):
            means[..., tenth] = curves[..., overlap > 0] @ (overlap[overlap > 0] / length)
    return means


def exploded_runs(dataset: "xr.Dataset", factor: float) -> np.ndarray:
    """The runs [setting, seed] not marked as diverged that end over `factor` times their scale."""
    descriptions, exploded = dataset["description"].values, np.zeros(dataset["diverged"].shape, bool)
    for name in (name for name in _ERRORS if f"{name}_final" in dataset):
        first = dataset[f"{name}_curve_mean"][:, 0].values
        exploded |= dataset[f"{name}_final"].values > factor * _scales(first, descriptions)[:, None]
    return exploded & ~dataset["diverged"].values


def migrate_shard(shard: dict[str, Any], identity: Identity) -> None:
    """Give `shard` what format 2 adds."""
    shard["versions"] = json.dumps(VERSIONS)
    for name in identity.terms["metrics"]:
        if f"run.{name}_curve" in shard:
            shard[f"run.{name}_tenths"] = tenths(shard[f"run.{name}_curve"], identity.terms)


def without_exploded(shard: dict[str, Any], identity: Identity, rows: np.ndarray) -> np.ndarray:
    """The `rows` of the shard's settings, with −1 where a run exploded unmarked, so that those run again."""
    rows = rows.copy()
    for name in (name for name in _ERRORS if name in identity.terms["metrics"]):
        scales = _scales(shard[f"mean.{name}"][:, 0], [identity.descriptions[row] for row in rows])
        exploded = (shard[f"run.{name}_final"] > _FACTOR * scales[shard["row"]]) & ~shard["run.diverged"]
        rows[shard["row"][exploded]] = -1
    return rows


def spec_of(identity: Identity) -> Spec:
    """Labels for unfinished work, of which format 1 kept only the descriptions."""
    import pandas as pd

    table = pd.DataFrame(map(json.loads, identity.descriptions))
    varying = [key for key in table if key != "learner" and table[key].nunique() > 1]
    columns = {"learner": table["learner"].to_numpy(object), "table": np.zeros(len(table), int)}
    names = {key: key.removeprefix("learner.").replace(".", "_") for key in varying}
    for key, name in names.items():
        numeric = table[key].dtype.kind == "f"
        columns[name] = (
            table[key].to_numpy() if numeric else table[key].fillna("").astype(str).to_numpy(object)
        )
    metrics = {}
    for name in identity.terms["metrics"]:
        known = METRICS.get(name)
        metrics[name] = {"long_name": name, "better": "none"} if known is None else metric_attributes(known)
    attributes = {
        "parameters": list(names.values()),
        "random_parameters": [],
        "env_parameters": [name for key, name in names.items() if key.startswith("env")],
        "study": {"seeds": identity.seeds, "terms": identity.terms, "file": None},
    }
    bases = {name: _bases(name, metrics[name], identity.descriptions) for name in metrics}
    return Spec(identity, columns, metrics, bases, attributes)


def _scales(first_errors: np.ndarray, descriptions: Sequence[str] | np.ndarray) -> np.ndarray:
    """What could explain each setting's error. Format 1 kept no rewards, so the first errors stand in.

    Among settings with the same task, γ and start, the least of those has had the least time to explode.
    """
    kinds = []
    for described in map(json.loads, descriptions):
        shared = ("env", "learner.gamma", "learner.initial_value")
        kinds.append(json.dumps({key: value for key, value in described.items() if key.startswith(shared)}))
    kind = np.unique(kinds, return_inverse=True)[1]
    least = np.full(len(kinds), _LARGEST_SCALE)
    np.fmin.at(least, kind, first_errors)
    return np.maximum(least[kind], 1.0)


def _bases(metric: str, attributes: Mapping[str, str], descriptions: Sequence[str]) -> list[str]:
    def basis(described: dict[str, Any]) -> dict[str, Any]:
        task, learner = described["env"], LEARNERS.get(described["learner"])
        own = described.get("env.gamma", "the task's" if "#" in task else _TASK_GAMMAS.get(task, 1.0))
        found = {}
        if attributes.get("discounted") == "true":
            found["gamma"] = described.get("learner.gamma", own)
        if metric in ("value_error", "projected_bellman_error"):
            found["weighting"] = "behaviour" if learner and learner.off_policy else "target"
        if metric == "q_rmse":
            found["truth"] = "optimal" if "learner.epsilon" in described else "target"
        return found

    return [json.dumps(basis(json.loads(text))) for text in descriptions]
