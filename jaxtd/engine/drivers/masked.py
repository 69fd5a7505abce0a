"""The driver for GPUs and for `vmap`: every run makes the same moves, and ignores those not meant for it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.compiling import current_target
from jaxtd.core.indexing import when
from jaxtd.core.loops import in_any_run
from jaxtd.engine.batch import Batch, BlockShape, Output, blank_records, zeros
from jaxtd.engine.budget import Timetable
from jaxtd.engine.drivers.base import Demand, Driver, Status, Tiling, evenly, rounded_up
from jaxtd.engine.footprint import Footprint
from jaxtd.engine.lanes import Move, Trajectory
from jaxtd.engine.simulation import Carry, Ending, Simulation
from jaxtd.engine.streams import Streams

# Steps between looks at whether every run is done. On a GPU each look is a round trip to the host.
CHUNK = 64
# Steps between boundaries, where closing an episode or taking a record costs much more than a step.
STRIDE = 8
# On a GPU a loop's counter and the copies of its carry are launches too, which this many steps then share.
UNROLL = 8
MAX_RUNS = 1 << 20
FEW_RUNS = 1 << 14  # A card takes as long over fewer, so their number is rounded up coarsely.
COPIES = 5  # of a block's state and output: given, in the loop, returned, and widened for the reduction

T = TypeVar("T")
Measured = tuple[Array, tuple[Array, ...]]  # a record's number, or −1 if none is due, and each metric's value


class Running(NamedTuple):
    """A run, how far it is through the passes that close an episode, and each metric's records."""

    carry: Carry
    passed: Array
    records: tuple[Array, ...]


class Pace(NamedTuple):
    """How a simulation's steps are grouped."""

    # Runs measure at every boundary and wait for nothing. Otherwise they wait for each other at each record.
    freely: bool
    stride: int  # steps between boundaries
    chunk: int  # steps between looks at whether every run is done

    @classmethod
    def of(cls, simulation: Simulation) -> "Pace":
        """The pace that suits a simulation."""
        budget = simulation.budget
        freely = simulation.measures_quickly and budget.unit == "episode" and budget.known_interval == 1
        costly = simulation.defers or (
            freely and not all(metric.of_episodes for metric in simulation.metrics)
        )
        chunk = CHUNK if budget.unit == "episode" else evenly(budget.known_interval, CHUNK)
        return cls(freely, STRIDE if costly else 1, chunk)


class Masked(Driver):
    """As many runs side by side as a device holds."""

    def tiling(self, run: Footprint, demand: Demand) -> Tiling:
        settings, seeds, workers = demand.settings, demand.seeds, -(-demand.workers // demand.rivals)
        room = _record_room(demand.records)
        most = max(1, min(MAX_RUNS, demand.memory // (COPIES * run.bytes_with(room))))
        blocks = -(-settings * seeds // (most * workers)) * workers
        across, down = min((_cut(settings, seeds, blocks, n) for n in _divisors(blocks)), key=math.prod)
        down = evenly(down, most // across)
        digits = 1 if 4 * across * down <= min(FEW_RUNS, most) else 6
        lanes = rounded_up(across, digits) if run.shares_trajectory else 1
        rows = rounded_up(down if lanes > 1 else across * down, digits)
        return Tiling(across, down, BlockShape(rows, lanes, width=rows, records=rows * room))

    def timetable(self, exact: Timetable) -> Timetable:
        interval = exact.known_interval
        paced_alike = min(interval, 2) if exact.unit == "episode" else evenly(interval, CHUNK)
        return exact.evolve(record_room=_record_room(exact.record_room), known_interval=paced_alike)

    def blank(self, batch: Batch) -> tuple[Array, Running]:
        return jnp.bool_(False), zeros(Running(batch.layout.blank, jnp.int32(0), ()), batch.shape.rows)

    def advance(self, batch: Batch, state: Any, output: Output, steps: Array) -> tuple[Any, Output, Status]:
        (begun, running), simulation, rows = state, batch.simulation, batch.shape.rows

        def one(row: Array, saved: Running) -> tuple[Running, Ending]:
            own, words = batch.inputs(row)
            trajectory, streams = Trajectory(batch.layout, batch.with_own(own)), Streams.of_words(words)
            carry = lax.cond(begun, lambda: saved.carry, lambda: trajectory.start(streams))
            running = _advance(trajectory, streams, saved._replace(carry=carry), steps)
            return running, trajectory.finish(running.carry)

        by_row = tuple(array.reshape(rows, -1, *array.shape[1:]) for array in output.records)
        running, endings = jax.vmap(one)(jnp.arange(rows, dtype=jnp.int32), running._replace(records=by_row))
        world = running.carry.world
        status = Status(
            simulation.is_finished(world).all(),
            simulation.share_done(world).mean(),
            endings.longest_episode.max(),
        )
        records = jax.tree.map(lambda new, old: new.reshape(old.shape), running.records, output.records)
        output = Output.of(endings, batch.keep_weights)._replace(records=records)
        return (jnp.bool_(True), running._replace(records=())), output, status


def whole_run(trajectory: Trajectory, streams: Streams) -> tuple[tuple[Array, ...], Ending]:
    """Each metric's measurements [T, ...], and the ending."""
    simulation = trajectory.simulation
    records = blank_records(trajectory.layout, simulation, simulation.budget.record_room)
    running = _advance(trajectory, streams, Running(trajectory.start(streams), jnp.int32(0), records), None)
    return running.records, trajectory.finish(running.carry)


def _record_room(records: int) -> int:
    return rounded_up(records, digits=1 if records <= 1024 else 3)


def _advance(trajectory: Trajectory, streams: Streams, running: Running, steps: Array | None) -> Running:
    """The run after about `steps` more steps, or at its end."""
    simulation = trajectory.simulation
    freely, stride, chunk = Pace.of(simulation)
    together = UNROLL // stride if current_target() == "accelerator" else 1

    def measure(running: Running) -> tuple[Running, Measured]:
        carry, due = running.carry, simulation.is_due(running.carry.world)
        measured = jnp.where(due, carry.world.recorded, -1), trajectory.read(Simulation.measure, carry)
        return running._replace(carry=_move_if(due, trajectory, Simulation.next_record, carry)), measured

    def record(running: Running) -> Running:
        running, measured = measure(running)
        return _with_records(running, [measured])

    def to_boundary(_: Array, running: Running) -> Running:
        return _run_to_boundary(trajectory, streams, running, stride)

    def record_freely(_: Any, running: Running) -> Running:
        """On a GPU several boundaries share one write of their records, since that is a launch."""
        measurements = []
        for _ in range(together):
            running, measured = measure(_run_to_boundary(trajectory, streams, running, stride))
            measurements.append(measured)
        return _with_records(running, measurements)

    def all_are_due(running: Running) -> Array:
        return ~in_any_run(~simulation.is_due(running.carry.world))

    def run_chunk(state: tuple[Running, Any]) -> tuple[Running, Any]:
        running, steps = state
        if freely:
            running = _repeat(chunk // (stride * together), record_freely, running, unroll=1)
        else:
            running = _repeat(-(-chunk // stride), to_boundary, running, UNROLL // stride)
            running = lax.while_loop(all_are_due, record, running)
        return running, None if steps is None else steps - chunk

    def go_on(state: tuple[Running, Any]) -> Array:
        unfinished = in_any_run(~simulation.is_finished(state[0].carry.world))
        return unfinished if steps is None else unfinished & (state[1] > 0)

    return lax.while_loop(go_on, run_chunk, (running, steps))[0]


def _with_records(running: Running, measurements: list[Measured]) -> Running:
    """The run with those `measurements` that were due."""
    places, measured = jax.tree.map(lambda *each: jnp.stack(each), *measurements)
    places = jnp.where(places < 0, len(running.records[0]) + jnp.arange(len(places)), places)
    return running._replace(
        records=tuple(
            curve.at[places].set(new, mode="drop", unique_indices=True)
            for curve, new in zip(running.records, measured, strict=True)
        )
    )


def _run_to_boundary(trajectory: Trajectory, streams: Streams, running: Running, stride: int) -> Running:
    """Up to `stride` steps, and as much of closing the episode if that is over."""
    simulation, (carry, passed, _) = trajectory.simulation, running

    # Fused across unrolled steps, a trace's arithmetic is repeated for each later step, and rings are copied.
    is_plain = simulation.learner.updates_sparsely(simulation.env.space) and not simulation.defers
    fence = lax.optimization_barrier if current_target() == "accelerator" and not is_plain else lambda x: x

    def advance(_: Any, carry: Carry) -> Carry:
        carry = fence(carry)
        world = carry.world
        stopped = simulation.is_finished(world) | world.over | simulation.is_due(world)
        return _move_if(
            ~stopped, trajectory, Simulation.advance, carry, streams.at(world.clock.step, world.clock.laps)
        )

    carry = _repeat(stride, advance, carry)
    closing = over = carry.world.over
    if simulation.defers:
        owed = trajectory.read(Simulation.backlog, carry, axis=None)

        def look_back(_: Array, state: tuple[Carry, Array]) -> tuple[Carry, Array]:
            carry, passed = fence(state)
            go = over & (passed < owed)
            return _move_if(go, trajectory, Simulation.look_back, carry, owed - 1 - passed), passed + go

        def catch_up(_: Array, state: tuple[Carry, Array]) -> tuple[Carry, Array]:
            carry, passed = state
            go = over & (owed <= passed) & (passed < 2 * owed)
            return _move_if(go, trajectory, Simulation.catch_up, carry, passed - owed), passed + go

        carry, passed = _repeat(stride, catch_up, _repeat(stride, look_back, (carry, passed)))
        closing = over & (passed == 2 * owed)
        passed = jnp.where(closing, 0, passed)
    carry = _move_if(closing, trajectory, Simulation.next_episode, carry, streams)
    return running._replace(carry=carry, passed=passed)


def _repeat(times: int, move: Callable[[Any, T], T], value: T, unroll: int = UNROLL) -> T:
    if times == 1:
        return move(0, value)
    return lax.fori_loop(0, times, move, value, unroll=unroll if current_target() == "accelerator" else 1)


def _move_if(condition: Array, trajectory: Trajectory, move: Move, carry: Carry, *shared: Any) -> Carry:
    return trajectory.move(lambda sim, carry: when(condition, lambda c: move(sim, c, *shared), carry), carry)


def _cut(settings: int, seeds: int, blocks: int, across_seeds: int) -> tuple[int, int]:
    return -(-settings // (blocks // across_seeds)), -(-seeds // across_seeds)


def _divisors(number: int) -> list[int]:
    """From the largest, so that of equally small blocks the one with the most settings is chosen."""
    return [divisor for divisor in range(number, 0, -1) if number % divisor == 0]
