"""Settings × seeds, spread over cores or devices."""

import itertools
import queue
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from jaxtd.engine.blocks import Finished, Paused
from jaxtd.engine.budget import Budget
from jaxtd.engine.dispatching import Dispatcher
from jaxtd.engine.drivers import Driver
from jaxtd.engine.groups import Group
from jaxtd.engine.hardware import Hardware
from jaxtd.engine.members import Members
from jaxtd.engine.runner import Job
from jaxtd.learners import learner_name
from jaxtd.metrics import Metric

HEARTBEAT_SECONDS = 0.1
TRIAL_SECONDS, MOST_TRIALS = 0.5, 6
# The settings of JAX that a `with` block changes for its own thread alone.
_THREAD_SETTINGS = [each for each in vars(jax).values() if callable(each) and hasattr(each, "value")]


class Standing(NamedTuple):
    """How far the work has come."""

    runs_done: float  # with the shares of those under way
    compiled: int
    programs: int
    seconds_left: float | None


class Work:
    """Runs that are planned and not yet made."""

    def __init__(
        self,
        members: Sequence[Members],
        seeds: np.ndarray,
        budget: Budget,
        metrics: Sequence[Metric],
        driver: Driver,
        devices: Sequence[Any],
        *,
        todo: np.ndarray | None = None,
        paused: Iterable[Paused] = (),
        keep_curves: bool = False,
        keep_weights: bool = False,
    ) -> None:
        """Plan a run of every member on every seed, or of those marked in `todo` [setting, seed]."""
        began = time.perf_counter()
        seeds, target = np.asarray(seeds, np.uint32), driver.target(devices[0])
        self._job = job = Job(seeds, budget, tuple(metrics), keep_curves, keep_weights, driver, target)
        if todo is None:
            todo = np.broadcast_to(True, (sum(len(each.indices) for each in members), len(seeds)))
        wanted = np.asarray(todo.any(axis=1))
        self.groups = [Group(job, each, todo) for each in members if wanted[each.indices].any()]
        self.runs, self.devices = sum(group.runs for group in self.groups), devices
        self.hardware = Hardware.of(devices, max((group.least_bytes for group in self.groups), default=1))
        for group in self.groups:
            group.share(self.hardware.workers, self.hardware.memory, len(members))
        for block, group in itertools.product(paused, self.groups):
            group.resume(block)
        self._dispatcher, self._runs_taken = Dispatcher(self.groups), 0
        self._busy = {group for group in self.groups if group.begun}
        self._resumed = self.runs_done
        self._running_seconds: dict[int, float] = defaultdict(float)  # by thread
        self.slow_because: str | None = None  # where the driver is not the fastest
        self.planning_seconds = time.perf_counter() - began  # mostly tracing, to size the programs

    @property
    def compilations(self) -> int:
        """The distinct programs that it needs."""
        return self._dispatcher.programs

    @property
    def compile_seconds(self) -> float:
        """The time so far in planning programs, and a worker's mean time in compiling or loading them."""
        return self.planning_seconds + self._waited_seconds

    @property
    def _waited_seconds(self) -> float:
        return statistics.fmean(list(self._dispatcher.waited.values()) or [0.0])

    @property
    def slow_paths(self) -> list[str]:
        """What has missed the fastest path, and why."""
        slow = [(learner_name(group.members.learners[0]), group.slow_because) for group in self.groups]
        slow.append(("the study", self.slow_because))
        if self.runs > self.hardware.workers:
            slow.append(("the study", self.hardware.slow_because))
        return list(dict.fromkeys(f"{name} is on a slow path: {reason}" for name, reason in slow if reason))

    @property
    def runs_done(self) -> float:
        """The runs whose results were taken, and the shares of those under way."""
        return min(self._runs_taken + sum(block.runs_done for block in self.paused()), self.runs)

    def standing(self) -> Standing:
        """Its progress. The time left goes by the pace of compiling and that of running, each by itself."""
        done, compiled, compiling = self.runs_done, self._dispatcher.compiled, self._waited_seconds
        seconds = None
        if compiled and done > self._resumed:
            running = sum(self._running_seconds.copy().values()) / max(len(self._dispatcher.waited), 1)
            seconds = running * (self.runs - done) / (done - self._resumed)
            seconds += compiling * (self.compilations - compiled) / compiled
        return Standing(done, compiled, self.compilations, seconds)

    def paused(self) -> list[Paused]:
        """Every block under way, as of its latest slice. Other `Work` can go on from these."""
        return [paused for group in self._busy.copy() for paused in group.begun.copy().values()]

    def block_bytes(self) -> int:
        """The memory of the blocks in flight on a device, tables included, by the compiler's account."""
        if not self.groups:
            return 0
        largest = max(self.groups, key=lambda group: group.members.table_bytes + self._in_flight(group))
        needed = largest.fitting(self.devices[0])[1].program.executable.bytes_needed
        return needed * max(1, self.hardware.workers // len(self.devices))

    def checkpoint_bytes(self) -> int:
        """The most that the runs under way add to a checkpoint."""
        return max(map(self._in_flight, self.groups), default=0) * min(self.hardware.workers, self.runs)

    def trial(self) -> float | None:
        """About the seconds that it would take, from a brief run of a few programs; `None` if unknown."""
        tried = self.groups[:: max(1, -(-len(self.groups) // MOST_TRIALS))]
        seconds = compiling = 0.0
        for group in tried:
            began = time.perf_counter()
            plan, runner = group.fitting(self.devices[0])
            compiling += time.perf_counter() - began
            block, began = next(next(group.blocks()).tiles(*plan.tiling[:2])), time.perf_counter()
            for _, status in runner.slices(block, None):
                share, spent = float(status.share_done), time.perf_counter() - began
                if spent > TRIAL_SECONDS:
                    break
            if not share > 0:
                return None
            seconds += spent / share * group.runs / (len(block.members) * len(block.seeds))
        if not tried:
            return 0.0
        workers = self.hardware.workers
        running = seconds * self.runs / sum(group.runs for group in tried) / min(workers, self.runs)
        return running + compiling / len(tried) * max(1.0, self.compilations / workers)

    def execute(self) -> Generator[Finished | None, None, None]:
        """Make the runs. It yields their results as they come, and `None` after a while without any."""
        on_host = any(
            members.draws_tasks
            or any(metric.concludes(members.simulation.env) for metric in self._job.metrics)
            for members in (group.members for group in self.groups)
        )
        # When each worker solves on the host, BLAS's own threads would only compete with the others.
        with threadpool_limits(1, "blas") if on_host else nullcontext():
            yield from self._on_workers()

    def _in_flight(self, group: Group) -> int:
        """The bytes of one block's runs."""
        (settings, seeds, shape), run = group.plan.tiling, group.footprint(group.plan.capacity)
        recorded = run.row_bytes + self._job.budget.records * run.record_bytes
        return (
            min(shape.width * shape.lanes, settings * seeds) * run.state_bytes + settings * seeds * recorded
        )

    def _on_workers(self) -> Iterator[Finished | None]:
        workers, stop = self.hardware.workers, threading.Event()
        results: queue.Queue[Any] = queue.Queue(2 * workers)
        settings = [(setting, setting.value) for setting in _THREAD_SETTINGS]

        def hand_over(result: Any) -> None:
            while not stop.is_set():
                with suppress(queue.Full):
                    results.put(result, timeout=HEARTBEAT_SECONDS)
                    return

        def work(device: Any) -> None:
            for group, block in self._dispatcher.blocks(device):
                self._busy.add(group)
                since = time.perf_counter()
                for done in group.run(block, device):
                    since, before = time.perf_counter(), since
                    self._running_seconds[threading.get_ident()] += since - before
                    if stop.is_set():
                        return
                    if done:
                        hand_over((group, *done))

        def in_thread(task: Callable[[Any], None], argument: Any) -> None:
            try:
                with ExitStack() as as_the_caller:
                    for setting, value in settings:
                        if setting.value != value:
                            as_the_caller.enter_context(setting(value))
                    task(argument)
            except BaseException as error:
                hand_over(error)

        compilers = min(self.hardware.compilers, max(self.compilations - 1, 0))
        pool = ThreadPoolExecutor(workers + compilers, "jaxtd")
        left = {group: group.runs for group in self.groups}
        try:
            for device in itertools.islice(itertools.cycle(self.devices), workers):
                pool.submit(in_thread, work, device)
            for _ in range(compilers):
                pool.submit(in_thread, self._dispatcher.compile_ahead, self.devices)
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
            self._dispatcher.stop()
            pool.shutdown(wait=False)
