"""A compiled block on one device, run in slices of a fraction of a second."""

import functools
import hashlib
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd.core.compiling import Target
from jaxtd.engine import episode_scores
from jaxtd.engine.batch import Output
from jaxtd.engine.blocks import Block, Finished
from jaxtd.engine.budget import Budget
from jaxtd.engine.drivers import Driver
from jaxtd.engine.drivers.base import Status
from jaxtd.engine.footprint import Footprint
from jaxtd.engine.members import Members
from jaxtd.engine.program import Signature, compile_block
from jaxtd.engine.reduction import Reduction, compile_reduction
from jaxtd.metrics import Metric

SLICE_SECONDS = 0.2
COPIED_BYTES_A_SECOND = 2e8  # A slice copies its state, so a large one gets longer slices.
FIRST_SLICE_STEPS, FIRST_SLICE_BYTES, MOST_SLICE_STEPS = 4096, 1 << 26, 1 << 30
SLICE_GROWTH = 16
MOST_KEPT_BYTES = 16 << 20


class Job(NamedTuple):
    """What all the blocks of one piece of work share."""

    seeds: np.ndarray
    budget: Budget
    metrics: tuple[Metric, ...]
    keep_curves: bool
    keep_weights: bool
    driver: Driver
    target: Target
    workers: int
    memory: int  # for each worker


class Runner:
    """Compiles `signature` for `device`, and runs blocks of `members` on it."""

    def __init__(self, job: Job, members: Members, signature: Signature, run: Footprint, device: Any) -> None:
        self._job, self._members, self._shape, self._device = job, members, signature.shape, device
        self.compiled, self._blank = compile_block(signature, device)
        self._reductions = [self._compile_reduction(metric) for metric in job.metrics]
        meaning = type(job.driver).__name__, signature.varies, [(x.shape, x.dtype.name) for x in self._blank]
        self.form = hashlib.blake2b(repr(meaning).encode(), digest_size=12).hexdigest()
        state_bytes = _size(self._blank)
        self._seconds = SLICE_SECONDS + (
            state_bytes / COPIED_BYTES_A_SECOND if device.platform == "cpu" else 0
        )
        step_bytes = 1 if run.sparse else run.state_bytes * self._shape.settings
        self._steps = int(np.clip(FIRST_SLICE_BYTES // step_bytes, 1, FIRST_SLICE_STEPS))

    def slices(self, block: Block, state: list[Any] | None) -> Iterator[tuple[list[Any], Status, Output]]:
        """The block after each slice until it has finished, from `state` or from its start."""
        seeds = np.resize(self._job.seeds[block.seeds], self._shape.seeds)
        leaves = self._members.leaves(np.resize(block.members, self._shape.settings), seeds, self._device)
        counts = np.array([len(block.members), len(block.seeds)], np.int32)
        state = state or _zeros(self._blank, self._device)
        while True:
            began, steps = time.perf_counter(), self._steps
            state, status, output = self.compiled.call(leaves, seeds, counts, state, np.int32(steps))
            status = jax.device_get(status)
            if not status.finished:
                growth = min(self._seconds / max(time.perf_counter() - began, 1e-6), SLICE_GROWTH)
                self._steps = int(np.clip(steps * growth, 1, MOST_SLICE_STEPS))
                leaves = jax.device_put(leaves, self._device)  # for a long block, once
            yield state, status, output
            if status.finished:
                return

    def finished(self, block: Block, output: Output) -> Finished:
        """The results of a block that has finished."""
        (records, ending), job, size = output, self._job, (len(block.members), len(block.seeds))
        reduced = [
            reduce(self._concluded(metric, measured, block), np.int32(len(block.seeds)))
            for metric, reduce, measured in zip(job.metrics, self._reductions, records, strict=True)
        ]
        reduced, ending = jax.device_get((reduced, ending))
        ending = jax.tree.map(lambda array: array.swapaxes(0, 1)[: size[0], : size[1]], ending)
        steps, _, laps = ending.clock
        return Finished(
            self._members.indices[block.members],
            block.seeds,
            ending.diverged,
            ending.cut_episodes,
            steps if laps is None else steps + (laps.astype(np.uint64) << 32),
            {metric.name: r.trimmed(*size) for metric, r in zip(job.metrics, reduced, strict=True)},
            _named(ending.weights) if job.keep_weights else None,
        )

    def _compile_reduction(self, metric: Metric) -> Any:
        job, simulation = self._job, self._members.simulation
        each = () if metric.concludes(simulation.env) else metric.shape(simulation.env)
        shape = self._shape.seeds, job.budget.records, *each, self._shape.settings
        skip_missing = metric.of_episodes and not simulation.is_drafted(metric)
        reduction = Reduction(job.budget, skip_missing, job.keep_curves)
        return compile_reduction(reduction, jax.ShapeDtypeStruct(shape, jnp.result_type(float)), self._device)

    def _concluded(self, metric: Metric, measured: Any, block: Block) -> Any:
        """A metric's records, from its measurements [B, T, ..., L]."""
        if self._members.simulation.is_drafted(metric):
            by_time = np.moveaxis(np.asarray(measured), 0, -1)
            measured = np.moveaxis(episode_scores.resolve(by_time), -1, 0)
        if not metric.concludes(self._members.env):
            return measured
        measured = np.asarray(measured)
        records = np.zeros((*measured.shape[:2], measured.shape[-1]), measured.dtype)
        tasks = [self._members.task(int(seed)) for seed in self._job.seeds[block.seeds]]
        for (lane, member), (seed, task) in itertools.product(enumerate(block.members), enumerate(tasks)):
            records[seed, :, lane] = metric.conclude(
                task, self._members.learners[member], measured[seed, ..., lane]
            )
        return records


def _zeros(shapes: tuple[Any, ...], device: Any) -> list[Any]:
    """Handing a device many small arrays costs more than a short block, so the latest few stay there."""
    return (_kept_zeros if _size(shapes) <= MOST_KEPT_BYTES else _kept_zeros.__wrapped__)(shapes, device)


@functools.lru_cache(maxsize=8)
def _kept_zeros(shapes: tuple[Any, ...], device: Any) -> list[Any]:
    return jax.device_put([np.zeros(leaf.shape, leaf.dtype) for leaf in shapes], device)


def _size(shapes: tuple[Any, ...]) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in shapes)


def _named(weights: Any) -> dict[str, np.ndarray]:
    paths = jax.tree_util.tree_leaves_with_path(weights)
    return {
        "_".join(["weights", *(jax.tree_util.keystr((k,), simple=True) for k in path)]): w
        for path, w in paths
    }
