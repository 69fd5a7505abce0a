"""Cutting the settings of one program into blocks, and running those."""

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.engine.batch import Shape
from jaxtd.engine.blocks import Block, Finished, Paused
from jaxtd.engine.footprint import Footprint, measure_run
from jaxtd.engine.members import Members
from jaxtd.engine.program import Signature
from jaxtd.engine.runner import Job, Runner
from jaxtd.engine.settings import capacity_for

# Stored steps start with this much room. A block whose episodes outgrow it runs again with more.
FIRST_CAPACITY = 2048
CAPACITY_GROWTH = 8


class Layout(NamedTuple):
    """The blocks' shape, and the steps that each run can store."""

    shape: Shape
    capacity: int


class Group:
    """The runs that are wanted of some `Members`."""

    def __init__(self, job: Job, members: Members, todo: np.ndarray) -> None:
        self.job, self.members = job, members
        self.compiling: list[tuple[float, float]] = []  # when each wait for the compiler began and ended
        self.slow_because: str | None = None
        self.begun: dict[Any, Paused] = {}  # each block that is under way, until its results have been taken
        self._todo = todo[members.indices]
        self.runs = int(np.count_nonzero(self._todo))
        first_capacity = capacity_for(min(FIRST_CAPACITY, int(members.steps_to_hold.max())))
        if self.footprint(first_capacity).folds:
            members.keep_apart("gamma", "lam")
        self._block_mates = members.block_mates()
        self._lock = threading.Lock()
        self._locks: dict[Any, threading.Lock] = {}
        self._runners: dict[Any, Runner] = {}
        self.layout = self._layout_for(FIRST_CAPACITY)

    def resume(self, paused: Paused) -> None:
        """Go on from `paused`, if its runs are this group's, are still wanted, and can share a block."""
        members = np.searchsorted(self.members.indices, paused.settings).clip(max=len(self._todo) - 1)
        if (self.members.indices[members] != paused.settings).any():
            return
        runs = np.ix_(members, paused.seeds)
        if self._todo[runs].all() and any(np.isin(members, mates).all() for mates in self._block_mates):
            self._todo[runs] = False
            self.begun[Block(members, paused.seeds).key] = paused

    def blocks(self) -> Iterator[Block]:
        """Its work: what was begun, then by seed, in blocks of members that lack the same seeds."""
        begun = list(self.begun.values())
        yield from (Block(np.searchsorted(self.members.indices, p.settings), p.seeds) for p in begun)
        tiles = []
        for mates in self._block_mates:
            alike = defaultdict(list)
            for member in mates:
                alike[np.packbits(self._todo[member]).tobytes()].append(member)
            for members in alike.values():
                whole = Block(np.array(members), np.flatnonzero(self._todo[members[0]]))
                tiles.append(whole.tiles(self.layout.shape))
        yield from heapq.merge(*tiles, key=lambda block: block.seeds[0])

    def run(self, block: Block, device: Any) -> Iterator[tuple[Block, Finished] | None]:
        """Run a block, yielding after every slice. It is cut up if it outgrows its room or the memory."""
        if paused := self.begun.get(block.key):
            layout = Layout(paused.shape, paused.capacity)
            runner = self.runner(layout, device)
            fits = runner.form == paused.form and runner.compiled.bytes_needed <= self.job.memory
            if fits and (yield from self._run_piece(block, layout, runner, paused.state)):
                return
            del self.begun[block.key]
        waiting = [block]
        while waiting:
            layout, runner = self.fitting(device)
            piece, *others = waiting.pop().tiles(layout.shape)
            waiting += others
            if not (yield from self._run_piece(piece, layout, runner, None)):
                del self.begun[piece.key]
                waiting.append(piece)

    def fitting(self, device: Any) -> tuple[Layout, Runner]:
        """The present layout, halved until the compiler says that a block fits, and its runner."""
        while True:
            layout = self.layout
            runner = self.runner(layout, device)
            if (needed := runner.compiled.bytes_needed) <= self.job.memory:
                return layout, runner
            if layout.shape.settings * layout.shape.seeds == 1:
                raise self._too_large(needed)
            with self._lock:
                if self.layout == layout:
                    self.layout = layout._replace(shape=layout.shape.cut(-(-needed // self.job.memory)))

    def runner(self, layout: Layout, device: Any) -> Runner:
        """The compiled program. Each device has a lock of its own, so that cards compile side by side."""
        with self._locks.setdefault((layout, device), threading.Lock()):
            if (layout, device) not in self._runners:
                began, run = time.perf_counter(), self.footprint(layout.capacity)
                self._runners[layout, device] = Runner(
                    self.job, self.members, self.signature(layout), run, device
                )
                self.compiling.append((began, time.perf_counter()))
            return self._runners[layout, device]

    def signature(self, layout: Layout) -> Signature:
        """What the program for `layout` depends on."""
        job, members, structure = self.job, self.members, self._structure(layout.capacity)
        return Signature(
            structure,
            members.shapes,
            members.varies,
            members.identity,
            layout.shape,
            job.driver,
            job.keep_weights,
        )

    def footprint(self, capacity: int) -> Footprint:
        """What one run needs, with room for `capacity` steps."""
        members = self.members
        run = measure_run(
            self._structure(capacity),
            members.shapes,
            self.job.keep_weights,
            members.identity,
            self.job.target,
        )
        own_task = members.table_bytes if "seed" in members.varies else 0
        return run._replace(state_bytes=run.state_bytes + own_task, output_bytes=run.output_bytes + own_task)

    def _structure(self, capacity: int) -> Any:
        return jax.tree.structure(self.members.simulation.evolve(capacity=capacity))

    def _layout_for(self, room: int) -> Layout:
        # The whole study sets the shapes, not what is left of it, so that a resumed one runs the same code.
        job, capacity = self.job, capacity_for(min(room, int(self.members.steps_to_hold.max())))
        run = self.footprint(capacity)
        if (needed := 2 * (run.state_bytes + run.output_bytes)) > job.memory:
            raise self._too_large(needed)
        settings, workers = max(map(len, self._block_mates)), -(-job.workers // len(self._block_mates))
        return Layout(job.driver.shape(run, settings, len(job.seeds), workers, job.memory), capacity)

    def _run_piece(self, block: Block, layout: Layout, runner: Runner, state: Any) -> Any:
        """A generator like `run`, which returns whether the block's episodes fitted their room."""
        self.slow_because = runner.compiled.slow_because
        settings, most = self.members.indices[block.members], self.members.steps_to_hold[block.members].max()
        for latest, status, output in runner.slices(block, state):
            self.begun[block.key] = Paused(
                settings, block.seeds, *layout, runner.form, float(status.share_done), latest
            )
            if (stored := int(min(status.longest_episode, most))) > layout.capacity:
                with self._lock:
                    if stored > self.layout.capacity:
                        self.layout = self._layout_for(max(stored, CAPACITY_GROWTH * layout.capacity))
                return False
            yield (block, runner.finished(block, output)) if status.finished else None
        return True

    def _too_large(self, needed: int) -> InputError:
        return InputError(
            f"one run needs {needed / 1e9:.2g} GB, and each of {self.job.workers} workers has "
            f"{self.job.memory / 1e9:.2g}; lower max_episode_steps or the number of weights, "
            "or raise record_every"
        )
