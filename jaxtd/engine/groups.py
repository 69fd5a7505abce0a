"""Cutting the settings of one program into blocks, and running those."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.engine.batch import BlockShape
from jaxtd.engine.blocks import Block, Finished, Paused
from jaxtd.engine.drivers.base import Demand, Tiling
from jaxtd.engine.footprint import Footprint, measure_run
from jaxtd.engine.members import Members
from jaxtd.engine.program import Signature
from jaxtd.engine.runner import Job, Runner
from jaxtd.engine.settings import capacity_for

# Stored steps start with this much room. A block whose episodes outgrow it runs again with more.
FIRST_CAPACITY = 2048
LEAST_CAPACITY = 16  # so that the usual values of n share a program
CAPACITY_GROWTH = 8

Slices = Generator[tuple[Block, Finished] | None, None, Any]


class Plan(NamedTuple):
    """How runs are cut into blocks, and the steps that each can store."""

    tiling: Tiling
    capacity: int


class Group:
    """The runs that are wanted of some `Members`. Call `share` before anything is run."""

    def __init__(self, job: Job, members: Members, todo: np.ndarray) -> None:
        self.job, self.members = job, members
        self.slow_because: str | None = None
        self.begun: dict[Any, Paused] = {}  # each block that is under way, until its results have been taken
        self._todo = todo[members.indices]
        self.runs = int(np.count_nonzero(self._todo))
        run = self.footprint(self._capacity_within(FIRST_CAPACITY))
        self.least_bytes = 2 * run.bytes_with(job.budget.records)  # A call holds its state twice.
        if run.shares_trajectory:
            members.keep_apart(*run.pacing_fields)
        self._block_mates = members.block_mates()
        self._lock = threading.Lock()
        self._runners: dict[Any, Runner] = {}

    def share(self, workers: int, memory: int, groups: int) -> None:
        """Plan for `workers` with this much `memory` each, which serve so many `groups` in all."""
        # The whole study sets the shapes, not what is left of it, so that a resumed one runs the same code.
        job, mates = self.job, self._block_mates
        steps = job.budget.guess_steps(self.members.simulation.env)
        counts = max(map(len, mates)), len(job.seeds), steps, job.budget.records
        self._memory = memory
        self._demand = Demand(*counts, workers, groups * len(mates), memory, self.members.sweeps_any_number)
        self.plan = self._plan_for(FIRST_CAPACITY)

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
                tiles.append(whole.tiles(*self.plan.tiling[:2]))
        yield from heapq.merge(*tiles, key=lambda block: block.seeds[0])

    def run(self, block: Block, device: Any) -> Slices:
        """Run a block, yielding after every slice. It is cut up if it outgrows its room or the memory."""
        if paused := self.begun.get(block.key):
            runner = self._runner(paused.shape, paused.capacity, device)
            fits = runner.form == paused.form and runner.program.executable.bytes_needed <= self._memory
            if fits and (yield from self._run_piece(block, paused.capacity, runner, paused.state)):
                return
            del self.begun[block.key]
        waiting = [block]
        while waiting:
            plan, runner = self.fitting(device)
            piece, *others = waiting.pop().tiles(*plan.tiling[:2])
            waiting += others
            if not (yield from self._run_piece(piece, plan.capacity, runner, None)):
                self.begun.pop(piece.key, None)
                waiting.append(piece)

    def fitting(self, device: Any) -> tuple[Plan, Runner]:
        """The present plan, made smaller until the compiler says that a block fits, and its runner."""
        while True:
            plan = self.plan
            runner = self._runner(plan.tiling.shape, plan.capacity, device)
            if (needed := runner.program.executable.bytes_needed) <= self._memory:
                return plan, runner
            self._shrink(plan.tiling.shape, needed)

    def signature(self, shape: BlockShape, capacity: int) -> Signature:
        """What the program for blocks of this `shape` depends on."""
        job, members, structure = self.job, self.members, self._structure(capacity)
        axes = members.axes(shape)
        return Signature(
            structure, members.shapes, axes, members.identity, shape, job.driver, job.keep_weights
        )

    def footprint(self, capacity: int) -> Footprint:
        """What one run needs, with room for `capacity` steps."""
        job, members = self.job, self.members
        structure, own_task = self._structure(capacity), members.table_bytes if members.draws_tasks else 0
        run = measure_run(structure, members.shapes, job.keep_weights, job.target, identity=members.identity)
        return run._replace(
            state_bytes=run.state_bytes + own_task,
            row_bytes=run.row_bytes + own_task,
            setting_bytes=members.setting_bytes,
        )

    def _runner(self, shape: BlockShape, capacity: int, device: Any) -> Runner:
        if (key := (shape, capacity, device)) not in self._runners:
            signature, run = self.signature(shape, capacity), self.footprint(capacity)
            self._runners[key] = Runner(self.job, self.members, signature, run, device)
        return self._runners[key]

    def _structure(self, capacity: int) -> Any:
        simulation = self.members.simulation
        timetable = self.job.driver.timetable(simulation.budget)
        return jax.tree.structure(simulation.evolve(capacity=capacity, budget=timetable))

    def _capacity_within(self, room: int) -> int:
        if not self.members.learners[0].defers:
            return 1
        return capacity_for(min(room, max(LEAST_CAPACITY, int(self.members.steps_to_hold.max()))))

    def _plan_for(self, room: int) -> Plan:
        capacity = self._capacity_within(room)
        run = self.footprint(capacity)
        if (needed := 2 * run.bytes_with(self._demand.records)) > self._memory:
            raise self._too_large(needed)
        return Plan(self.job.driver.tiling(run, self._demand), capacity)

    def _shrink(self, shape: BlockShape, needed: int) -> None:
        """Plan smaller blocks than those of this `shape`, which `needed` too much memory."""
        with self._lock:
            while self.plan.tiling.shape == shape:
                if not self._demand.memory:
                    raise self._too_large(needed)
                factor = max(2, -(-needed // self._memory))
                self._demand = self._demand._replace(memory=self._demand.memory // factor)
                self.plan = self._plan_for(self.plan.capacity)

    def _run_piece(self, block: Block, capacity: int, runner: Runner, state: Any) -> Slices:
        """Like `run`, and returns whether the block fitted its room and the memory."""
        self.slow_because = runner.program.slow_because
        settings, most = self.members.indices[block.members], self.members.steps_to_hold[block.members].max()
        try:
            for latest, status in runner.slices(block, state):
                self.begun[block.key] = Paused(
                    settings,
                    block.seeds,
                    runner.shape,
                    capacity,
                    runner.form,
                    float(status.share_done),
                    latest,
                )
                if (stored := int(min(status.longest_episode, most))) > capacity:
                    with self._lock:
                        if stored > self.plan.capacity:
                            self.plan = self._plan_for(max(stored, CAPACITY_GROWTH * capacity))
                    return False
                yield (block, runner.finished(block, latest)) if status.finished else None
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            self._shrink(runner.shape, runner.program.executable.bytes_needed)
            return False
        return True

    def _too_large(self, needed: int) -> InputError:
        return InputError(
            f"one run needs {needed / 1e9:.2g} GB, and {self._memory / 1e9:.2g} GB is free for it; lower "
            "max_episode_steps or the number of weights, or raise record_every"
        )
