"""A study in a folder: on one host, or on several that share it, after `jax.distributed.initialize`."""

import functools
import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.engine import Paused
from jaxtd.identity import fingerprint
from jaxtd.storage.dataset import build_dataset
from jaxtd.storage.folder import RESULTS, Folder, refusing_unwritable
from jaxtd.storage.meeting import Follower, Leader, refresh
from jaxtd.storage.netcdf import read_dataset
from jaxtd.storage.spec import Throughput
from jaxtd.study.definition import Definition
from jaxtd.study.progress import Progress
from jaxtd.study.running import compute, empty_tally

if TYPE_CHECKING:
    import xarray as xr

Outputs = tuple["xr.Dataset", Throughput]
_FEWEST_SEEDS_A_HOST = 64
_NOT_READY = "not ready"
_COULD_NOT_START = "process {} could not start the study; its own message says why"


def run_alone(study: Definition, folder: Folder, progress: Progress, figures: list[str]) -> Outputs:
    """Run what the folder lacks, and write the results, with `figures` in these formats."""
    with folder.locked():
        tally = empty_tally(study)
        paused = folder.restore(tally)
        folder.begin()
        with ThreadPoolExecutor(1, "jaxtd-imports") as pool:
            load = functools.cache(lambda: pool.submit(_load_writers, bool(figures)))
            throughput = compute(study, tally, progress, ~tally.done, folder.checkpoints, paused, load)
        dataset = build_dataset(folder.spec, tally, throughput)
        folder.finish(dataset, figures, study.interval)
    return dataset, throughput


def run_on_hosts(study: Definition, folder: Folder, progress: Progress, figures: list[str]) -> Outputs:
    """Run this process's share. Process 0 holds the lock and merges; every process returns the result."""
    if jax.process_index():
        return _follow(study, folder, jax.process_index(), jax.process_count())
    return _lead(study, folder, jax.process_count(), progress, figures)


def _lead(study: Definition, folder: Folder, count: int, progress: Progress, figures: list[str]) -> Outputs:
    tally, leader = empty_tally(study), Leader(folder.path, count)
    with ExitStack() as stack:
        try:
            stack.enter_context(folder.locked())
            leader.clear()
            paused = folder.restore(tally)
            folder.begin()
        except (InputError, OSError):
            with suppress(InputError, OSError):
                leader.hear(patient=False)
                leader.answer(_COULD_NOT_START.format(0))
            raise
        objection = _objection(_digest(folder), leader.hear())
        leader.answer(objection)
        if objection:
            raise InputError(objection)
        todo = share(~tally.done, 0, count, paused)
        throughput = compute(study, tally, progress, todo, folder.checkpoints, paused[::count])
        leader.wait_for_others()
        folder.restore_checkpoints(tally)
        compute(study, tally, False, ~tally.done, folder.checkpoints)  # whatever arrived damaged
        dataset = build_dataset(folder.spec, tally, throughput)
        folder.finish(dataset, figures, study.interval)
        leader.clear()
    return dataset, throughput


def _follow(study: Definition, folder: Folder, index: int, count: int) -> Outputs:
    tally, follower = empty_tally(study), Follower(folder.path, index)
    try:
        paused = folder.restore(tally)
    except (InputError, OSError):
        with suppress(InputError, OSError):
            follower.ask(_NOT_READY)
        raise
    with refusing_unwritable(folder.path):
        if objection := follower.ask(_digest(folder)):
            raise InputError(objection)
    refresh(folder.checkpoint_folder)
    todo = share(~tally.done, index, count, paused)
    throughput = compute(study, tally, False, todo, folder.checkpoints, paused[index::count])
    follower.finish()
    return read_dataset(folder.path / RESULTS), throughput


def _load_writers(draws: bool) -> None:
    """Import what writes the results, which is slow, once the runs are under way."""
    for module in "h5netcdf", "jaxtd.plot" if draws else "jaxtd.analysis":
        importlib.import_module(module)


def _digest(folder: Folder) -> str:
    study = folder.spec.identity
    return fingerprint((study.terms, study.seeds, study.fingerprints))


def _objection(digest: str, said: dict[int, str]) -> str:
    """Why the processes cannot share the study that has this `digest`, or nothing if they can."""
    if failed := [index for index, text in said.items() if text == _NOT_READY]:
        return _COULD_NOT_START.format(min(failed))
    if set(said.values()) != {digest}:
        return "the processes were given different studies; give each the same file and code"
    return ""


def share(todo: np.ndarray, index: int, count: int, paused: Sequence[Paused] = ()) -> np.ndarray:
    """The part of `todo` [setting, seed] that falls to process `index` of `count`.

    Seeds are dealt out where there are enough, since settings can differ greatly in cost. The
    `paused` blocks are dealt out whole, in turn.
    """
    todo, begun = todo.copy(), np.zeros_like(todo)
    for number, block in enumerate(paused):
        runs = np.ix_(block.settings, block.seeds)
        todo[runs], begun[runs] = False, number % count == index
    by_setting, by_seed = todo.sum(axis=1, keepdims=True), todo.sum(axis=0, keepdims=True)
    enough = min(_FEWEST_SEEDS_A_HOST * count, int(np.count_nonzero(by_setting)))
    load = by_seed if np.count_nonzero(by_seed) >= enough else by_setting
    before = load.cumsum().reshape(load.shape) - load
    return begun | todo & (before * count // max(load.sum(), 1) == index)
