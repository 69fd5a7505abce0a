"""Settings × seeds, spread over cores or devices."""

import heapq
import itertools
import os
import queue
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from jaxtd.core.memory import available_memory
from jaxtd.engine.blocks import Block, Finished, Paused
from jaxtd.engine.budget import Budget
from jaxtd.engine.drivers import Driver, driver_for
from jaxtd.engine.groups import Group
from jaxtd.engine.members import Members, sort_by_program
from jaxtd.engine.runner import Job
from jaxtd.engine.settings import Setting
from jaxtd.learners import learner_name
from jaxtd.metrics import Metric

HEARTBEAT_SECONDS = 0.1
MEMORY_SHARE = 0.6  # of what is free, for the blocks in flight; the rest is for reductions and results
TRIAL_SECONDS, MOST_TRIALS = 0.5, 6


class Work:
    """Runs that are planned and not yet made. `prepare` builds it."""

    def __init__(self, job: Job, groups: list[Group], devices: list[Any]) -> None:
        self._job, self.groups, self.devices = job, groups, devices
        self.runs = sum(group.runs for group in groups)
        self._runs_taken = 0
        self._busy = {group for group in groups if group.begun}

    @property
    def compilations(self) -> int:
        """The distinct programs that it needs."""
        return len({group.signature(group.layout) for group in self.groups})

    @property
    def compile_seconds(self) -> float:
        """The time so far during which something was compiling."""
        total = covered = 0.0
        for began, ended in sorted(span for group in self.groups for span in group.compiling):
            total, covered = total + max(ended - max(began, covered), 0.0), max(covered, ended)
        return total

    @property
    def slow_paths(self) -> list[str]:
        """Which learners have missed the fastest path, and why."""
        slow = ((learner_name(group.members.learners[0]), group.slow_because) for group in self.groups)
        return list(dict.fromkeys(f"{name} is on a slow path: {reason}" for name, reason in slow if reason))

    @property
    def runs_done(self) -> float:
        """The runs whose results were taken, and the shares of those under way."""
        return min(self._runs_taken + sum(block.runs_done for block in self.paused()), self.runs)

    def paused(self) -> list[Paused]:
        """Every block under way, as of its latest slice. `prepare` can go on from these."""
        return [paused for group in self._busy.copy() for paused in group.begun.copy().values()]

    def block_bytes(self) -> int:
        """The memory of the blocks in flight on a device, tables included, by the compiler's account."""

        def guess(group: Group) -> int:
            (shape, capacity), tables = group.layout, group.members.table_bytes
            run, in_flight = (
                group.footprint(capacity),
                shape.width * (shape.settings if shape.in_lanes else 1),
            )
            return tables + in_flight * run.state_bytes + shape.settings * shape.seeds * run.output_bytes

        if not self.groups:
            return 0
        _, runner = max(self.groups, key=guess).fitting(self.devices[0])
        return runner.compiled.bytes_needed * max(1, self._job.workers // len(self.devices))

    def trial(self) -> float | None:
        """About the seconds that it would take, from a brief run of a few programs; `None` if unknown."""
        tried = self.groups[:: max(1, -(-len(self.groups) // MOST_TRIALS))]
        seconds = 0.0
        for group in tried:
            layout, runner = group.fitting(self.devices[0])
            block, began = next(next(group.blocks()).tiles(layout.shape)), time.perf_counter()
            for _, status, _ in runner.slices(block, None):
                share, spent = float(status.share_done), time.perf_counter() - began
                if spent > TRIAL_SECONDS:
                    break
            if not share > 0:
                return None
            seconds += spent / share * group.runs / (len(block.members) * len(block.seeds))
        if not tried:
            return 0.0
        running = seconds * self.runs / sum(group.runs for group in tried) / min(self._job.workers, self.runs)
        return running + self.compile_seconds * max(1.0, self.compilations / len(tried) / self._job.workers)

    def execute(self) -> Generator[Finished | None, None, None]:
        """Make the runs. It yields their results as they come, and `None` after a while without any."""
        on_host = any(
            "seed" in group.members.varies or any(m.concludes(group.members.env) for m in self._job.metrics)
            for group in self.groups
        )
        # When each worker solves on the host, BLAS's own threads would only compete with the others.
        with threadpool_limits(1, "blas") if on_host else nullcontext():
            yield from self._on_workers()

    def _on_workers(self) -> Iterator[Finished | None]:
        workers, blocks, lock, stop = self._job.workers, self._blocks(), threading.Lock(), threading.Event()
        results: queue.Queue[Any] = queue.Queue(2 * workers)
        double_precision = jax.enable_x64.value  # The caller may have set it for its own thread alone.

        def hand_over(result: Any) -> None:
            while not stop.is_set():
                with suppress(queue.Full):
                    results.put(result, timeout=HEARTBEAT_SECONDS)
                    return

        def next_block() -> tuple[Group, Block] | None:
            with lock:
                return None if stop.is_set() else next(blocks, None)

        def work(device: Any) -> None:
            for group, block in iter(next_block, None):
                self._busy.add(group)
                for done in group.run(block, device):
                    if stop.is_set():
                        return
                    if done:
                        hand_over((group, *done))

        def work_or_fail(device: Any) -> None:
            try:
                with jax.enable_x64(double_precision):
                    work(device)
            except BaseException as error:
                hand_over(error)

        pool, left = ThreadPoolExecutor(workers, "jaxtd"), {group: group.runs for group in self.groups}
        try:
            for device in itertools.islice(itertools.cycle(self.devices), workers):
                pool.submit(work_or_fail, device)
            while self._runs_taken < self.runs:
                try:
                    result = results.get(timeout=HEARTBEAT_SECONDS)
                except queue.Empty:
                    yield None
                    continue
                if isinstance(result, BaseException):
                    raise result
                group, block, finished = result
                del group.begun[block.key]
                self._runs_taken += finished.steps.size
                left[group] -= finished.steps.size
                if not left[group]:
                    self._busy.discard(group)
                    group.members.release()
                yield finished
        finally:
            stop.set()
            pool.shutdown(wait=False)

    def _blocks(self) -> Iterator[tuple[Group, Block]]:
        """By seed, so that the first seeds are soon complete and the groups' compilations overlap."""
        streams = (zip(itertools.repeat(group), group.blocks()) for group in self.groups)
        return heapq.merge(*streams, key=lambda pair: pair[1].seeds[0])


def prepare(
    settings: Sequence[Setting],
    seeds: np.ndarray,
    budget: Budget,
    metrics: Sequence[Metric],
    *,
    todo: np.ndarray | None = None,
    paused: Iterable[Paused] = (),
    members: Sequence[Members] | None = None,
    keep_curves: bool = False,
    keep_weights: bool = False,
    driver: Driver | None = None,
    devices: Sequence[Any] | None = None,
) -> Work:
    """Plan a run of every setting on every seed, or of those marked in `todo` [settings, seeds].

    All local `devices` are used unless given, with the `driver` that suits them. `members` are the settings
    as `sort_by_program` gives them, where those are at hand.
    """
    devices = list(devices or jax.local_devices())
    if devices[0].platform == "cpu":
        workers = max(cores(), len(devices))
        memory = available_memory() // workers
    else:
        workers = len(devices)
        memory = min(
            (device.memory_stats() or {}).get("bytes_limit") or available_memory() for device in devices
        )
    driver = driver or driver_for(devices[0])
    job = Job(
        np.asarray(seeds, np.uint32),
        budget,
        tuple(metrics),
        keep_curves,
        keep_weights,
        driver,
        driver.target(devices[0]),
        workers,
        int(MEMORY_SHARE * memory),
    )
    todo = np.broadcast_to(True, (len(settings), len(seeds))) if todo is None else todo
    wanted = np.asarray(todo.any(axis=1))
    members = members or sort_by_program(settings, budget, metrics)
    groups = [Group(job, each, todo) for each in members if wanted[each.indices].any()]
    for block, group in itertools.product(paused, groups):
        group.resume(block)
    return Work(job, groups, devices)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
