"""A compiled block on one device, run in slices of a fraction of a second."""

import functools
import hashlib
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.core.compiling import Target
from jaxtd.engine.blocks import Block, Finished
from jaxtd.engine.budget import Budget
from jaxtd.engine.drivers import Driver
from jaxtd.engine.drivers.base import Status
from jaxtd.engine.footprint import Footprint, bytes_of
from jaxtd.engine.members import Members
from jaxtd.engine.program import Signature, program_for
from jaxtd.engine.reduction import Reduced, Reduction, resolved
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


class Runner:
    """Gets the program for `signature` on `device`, and runs blocks of `members` with it."""

    def __init__(self, job: Job, members: Members, signature: Signature, run: Footprint, device: Any) -> None:
        self._job, self._members, self.shape, self._device = job, members, signature.shape, device
        self.program = program_for(signature, device)
        meaning = type(job.driver).__name__, signature.axes, [(x.shape, x.dtype) for x in self.program.state]
        self.form = hashlib.blake2b(repr(meaning).encode(), digest_size=12).hexdigest()
        self.state_bytes = bytes_of(self.program.state)
        copying = self.state_bytes / COPIED_BYTES_A_SECOND if device.platform == "cpu" else 0
        self._seconds = SLICE_SECONDS + copying
        step_bytes = 1 if run.sparse else run.state_bytes * self.shape.lanes * self.shape.width
        self._steps = int(np.clip(FIRST_SLICE_BYTES // step_bytes, 1, FIRST_SLICE_STEPS))

    def slices(self, block: Block, state: list[Any] | None) -> Iterator[tuple[list[Any], Status]]:
        """The block after each slice until it has finished, from `state` or from its start."""
        members, seeds = block.members, self._job.seeds[block.seeds]
        if self.shape.in_lanes:
            members = np.resize(members, self.shape.lanes)
        else:
            members, seeds = np.repeat(members, len(seeds)), np.tile(seeds, len(members))
        wanted, rows = np.int32(len(seeds)), np.arange(self.shape.rows) % len(seeds)
        members = members if self.shape.in_lanes else members[rows]
        inputs = self._members.leaves(members, seeds[rows], self.shape, self._device), seeds[rows], wanted
        state = state or _zeros(self.program.state, self.state_bytes, self._device)
        for turn in itertools.count():
            began, steps = time.perf_counter(), self._steps
            state, status, *_ = self.program.executable.call(*inputs, state, np.int32(steps))
            status = Status(*map(np.asarray, status))
            if not status.finished:
                growth = min(self._seconds / max(time.perf_counter() - began, 1e-6), SLICE_GROWTH)
                self._steps = int(np.clip(steps * growth, 1, MOST_SLICE_STEPS))
            yield state, status
            if status.finished:
                return
            if turn == 0 and self._device.platform != "cpu":
                inputs = jax.device_put(inputs, self._device)

    def finished(self, block: Block, state: list[Any]) -> Finished:
        """The results of a block that has finished."""
        job, output = self._job, self.program.output_of(state)
        ending = jax.tree.map(
            lambda rows: self._by_run(np.asarray(rows), block, lane_axis=1).copy(),
            output._replace(records=None),
        )
        pairs = zip(job.metrics, output.records, strict=True)
        return Finished(
            self._members.indices[block.members],
            block.seeds,
            ending.diverged,
            ending.cut_episodes,
            ending.steps if ending.laps is None else ending.steps + (ending.laps.astype(np.uint64) << 32),
            {metric.name: self._reduced(metric, measured, block) for metric, measured in pairs},
            self._members.unpadded(ending.weights, job.seeds[block.seeds]) if job.keep_weights else None,
        )

    def _by_run(self, rows: Any, block: Block, lane_axis: int) -> Any:
        """An array [setting, seed, ...], from one with a first axis of `rows`."""
        settings, seeds = len(block.members), len(block.seeds)
        if self.shape.in_lanes:
            return rows.__array_namespace__().moveaxis(rows[:seeds], lane_axis, 0)[:settings]
        return rows[: settings * seeds].reshape(settings, seeds, *rows.shape[1:])

    def _reduced(self, metric: Metric, measured: Any, block: Block) -> Reduced:
        job, simulation = self._job, self._members.simulation
        concludes, drafted = metric.concludes(simulation.env), simulation.is_drafted(metric)
        if concludes or self._device.platform == "cpu":
            measured = np.asarray(measured)
        room = job.driver.timetable(simulation.budget).record_room or job.budget.records
        rows = measured[: len(measured) // room * room].reshape(-1, room, *measured.shape[1:])
        by_run = self._by_run(rows[:, : job.budget.records], block, lane_axis=-1)
        records = by_run.__array_namespace__().moveaxis(by_run, 2, 0)
        records = resolved(records) if drafted else records
        records = self._concluded(metric, records, block) if concludes else records
        return Reduction(job.budget, metric.of_episodes and not drafted, job.keep_curves)(records)

    def _concluded(self, metric: Metric, measured: np.ndarray, block: Block) -> np.ndarray:
        """Records [T, L, B], for a metric that makes them on the host from measurements [T, L, B, ...]."""
        records = np.zeros(measured.shape[:3], measured.dtype)
        members = self._members
        for column, seed in enumerate(self._job.seeds[block.seeds].tolist()):
            drawn = members.task(0, seed)
            for lane, member in enumerate(block.members):
                task = drawn if members.draws_tasks else members.task(member, seed)
                records[:, lane, column] = metric.conclude(
                    task, members.learners[member], measured[:, lane, column]
                )
        return records


def _zeros(shapes: tuple[Any, ...], size: int, device: Any) -> list[Any]:
    """Handing a device many small arrays costs more than a short block, so the latest few stay there."""
    return (_kept_zeros if size <= MOST_KEPT_BYTES else _kept_zeros.__wrapped__)(shapes, device)


@functools.lru_cache(maxsize=8)
def _kept_zeros(shapes: tuple[Any, ...], device: Any) -> list[Any]:
    return jax.device_put([np.zeros(leaf.shape, leaf.dtype) for leaf in shapes], device)
