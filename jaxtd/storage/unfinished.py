"""The results so far of a study that is still running, or was stopped."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.checks import InputError
from jaxtd.storage.checkpoints import Checkpoints
from jaxtd.storage.dataset import build_dataset
from jaxtd.storage.manifest import read_manifest
from jaxtd.storage.spec import Throughput
from jaxtd.storage.tally import Tally

if TYPE_CHECKING:
    import xarray as xr


def read_unfinished(folder: Path) -> "xr.Dataset":
    """The checkpoints in `folder` as results, with the seeds that all its settings have. Nothing is written.

    A mean curve cannot be taken apart, so it covers all of its setting's `finished_runs`.
    """
    advice = "run its `jaxtd sweep` command to go on"
    if (manifest := read_manifest(folder)) is None:
        raise InputError(f"the unfinished study in {folder.parent} has lost its description; {advice}")
    spec, identity = manifest.spec, manifest.spec.identity
    tally = Tally(len(identity.fingerprints), identity.seeds, identity.budget.records, list(spec.metrics))
    Checkpoints(folder, identity, lambda *_: identity).restore(tally)
    if not tally.done.any():
        raise InputError(f"the study in {folder.parent} has not finished any run yet; {advice}")
    settings, seeds = complete_part(tally.done)
    dataset = build_dataset(spec, tally, Throughput()).assign(finished_runs=("setting", tally.moments.count))
    return dataset.isel(setting=settings, seed=seeds).assign_attrs(unfinished="true")


def complete_part(done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Settings and seeds that are all `done`: every setting if they share two seeds, or else most runs."""
    order = np.argsort(-done.sum(axis=1), kind="stable")
    shared = np.logical_and.accumulate(done[order])
    seeds = shared.sum(axis=1)
    last = len(done) - 1 if seeds[-1] >= 2 else int(np.argmax(seeds * np.arange(1, len(done) + 1)))
    return np.sort(order[: last + 1]), np.flatnonzero(shared[last])
