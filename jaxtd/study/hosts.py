"""A study in a folder: on one host, or on several that share it, after `jax.distributed.initialize`."""

import secrets
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack

import jax
import numpy as np
import xarray as xr
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxtd.checks import InputError
from jaxtd.engine import Paused
from jaxtd.identity import fingerprint
from jaxtd.storage.dataset import build_dataset
from jaxtd.storage.folder import FINISHED_HOSTS, RESULTS, Folder
from jaxtd.storage.netcdf import read_dataset
from jaxtd.storage.spec import Identity, Throughput
from jaxtd.study.definition import Definition
from jaxtd.study.progress import Progress
from jaxtd.study.running import compute, empty_tally

Outputs = tuple[xr.Dataset, Throughput]
_POLL_SECONDS = 0.2
_FEWEST_SEEDS_A_HOST = 64


def run_alone(study: Definition, folder: Folder, progress: Progress, figures: list[str]) -> Outputs:
    """Run what the folder lacks, and write the results, with `figures` in these formats."""
    with folder.locked():
        tally = empty_tally(study)
        folder.restore(tally)
        folder.begin()
        paused = folder.checkpoints.paused.restore(~tally.done)
        throughput = compute(study, tally, progress, ~tally.done, folder.checkpoints, paused)
        dataset = build_dataset(folder.spec, tally, throughput)
        folder.finish(dataset, figures)
    return dataset, throughput


def run_on_hosts(study: Definition, folder: Folder, progress: Progress, figures: list[str]) -> Outputs:
    """Run this process's share. Process 0 holds the lock and merges; every process returns the result."""
    index, count = jax.process_index(), jax.process_count()
    tally = empty_tally(study)
    with ExitStack() as stack:
        try:
            if index == 0:
                stack.enter_context(folder.locked())
            folder.restore(tally)
            paused = folder.checkpoints.paused.restore(~tally.done)
            if index == 0:
                folder.begin()
        except (InputError, OSError):
            _agree(folder.spec.identity, ready=False)
            raise
        attempt = _agree(folder.spec.identity, ready=True)
        todo, mine = share(~tally.done, index, count, paused), paused[index::count]
        throughput = compute(study, tally, index == 0 and progress, todo, folder.checkpoints, mine)

        # Hosts can finish hours apart, which is longer than a collective operation will wait.
        flags = [
            folder.checkpoint_folder / FINISHED_HOSTS.replace("*", f"{attempt}-{i}") for i in range(count)
        ]
        flags[index].touch()
        if index != 0:
            while flags[index].exists():
                time.sleep(_POLL_SECONDS)
            return read_dataset(folder.path / RESULTS), throughput
        while not all(flag.exists() for flag in flags):
            time.sleep(_POLL_SECONDS)
        folder.restore_checkpoints(tally)
        compute(study, tally, False, ~tally.done, folder.checkpoints)  # whatever arrived damaged
        dataset = build_dataset(folder.spec, tally, throughput)
        folder.finish(dataset, figures)
        return dataset, throughput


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


def _agree(study: Identity, ready: bool) -> int:
    """Wait for every process, check that all can run this same study, and return a number for the attempt."""
    digest = zlib.crc32(fingerprint((study.terms, study.seeds, study.fingerprints)).encode())
    mine = np.array([ready, digest, secrets.randbits(32)], np.uint32)
    all_ready, digests, attempts = _gathered(mine).T
    if ready and not all_ready.all():
        raise InputError(f"process {all_ready.argmin()} could not start the study; its own message says why")
    if ready and (digests != digest).any():
        raise InputError("the processes were given different studies; give each the same file and code")
    return int(attempts[0])


def _gathered(mine: np.ndarray) -> np.ndarray:
    """Every process's row, through one device of each, since hosts can have different numbers of them."""
    firsts = [jax.local_devices(process_index=index)[0] for index in range(jax.process_count())]
    mesh = Mesh(np.array(firsts), ("process",))
    rows = jax.make_array_from_single_device_arrays(
        (len(firsts), len(mine)),
        NamedSharding(mesh, PartitionSpec("process")),
        [jax.device_put(mine[None], jax.local_devices()[0])],
    )
    everywhere = jax.jit(lambda rows: rows, out_shardings=NamedSharding(mesh, PartitionSpec()))(rows)
    return np.asarray(everywhere.addressable_data(0))
