"""The driver for GPUs and for `vmap`: every run makes the same moves, and ignores those not meant for it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxtd.core.indexing import Store, when
from jaxtd.engine.lanes import Lanes, Move
from jaxtd.engine.simulation import Carry, Ending, Simulation, Streams

# Steps between looks at whether every run is done. On a GPU each look is a round trip to the host.
CHUNK = 64
# Steps between boundaries, where closing an episode or taking a record costs much more than a step.
STRIDE = 8


class Progress(NamedTuple):
    """A run, how far it is through the passes that close an episode, and how many records it has."""

    carry: Carry
    passed: Array
    recorded: Array


def drive(lanes: Lanes, seed: Array) -> tuple[tuple[Array, ...], Ending]:
    """A whole run: each metric's records [T, lanes], and the ending."""
    simulation, streams = lanes.simulation, Streams.of(seed)
    start = Progress(lanes.start(streams), jnp.int32(0), jnp.int32(0))
    quick = all(metric.is_quick(simulation.env) for metric in simulation.metrics)
    each_episode = simulation.budget.unit == "episode" and simulation.budget.interval == 1
    progress, records = (_record_freely if quick and each_episode else _record_together)(
        lanes, streams, start
    )
    return records, lanes.read(Simulation.finish, progress.carry, axis=0)


def _record_freely(lanes: Lanes, streams: Streams, start: Progress) -> tuple[Progress, tuple[Array, ...]]:
    """No run waits for another, at the price of measuring at every boundary."""
    simulation, count = lanes.simulation, lanes.simulation.budget.records
    light = not simulation.defers and all(metric.of_episodes for metric in simulation.metrics)
    stride = 1 if light else STRIDE

    def run_and_record(_: Array, state: tuple[Progress, Store]) -> tuple[Progress, Store]:
        progress = _run_to_boundary(lanes, streams, state[0], stride)
        # The open slot is written whether or not it is due, which spares reading it. The last is a spare.
        records = state[1].set((progress.recorded,), lanes.read(Simulation.measure, progress.carry))
        due = simulation.is_due(progress.carry.world, progress.recorded)
        return progress._replace(recorded=progress.recorded + due), records

    progress, records = lax.while_loop(
        lambda state: _in_any_run(state[0].recorded < count),
        lambda state: lax.fori_loop(0, CHUNK // stride, run_and_record, state),
        (start, Store(simulation.blank_records(count + 1, lanes.shape))),
    )
    return progress, tuple(curve[:-1] for curve in records.value)


def _record_together(lanes: Lanes, streams: Streams, start: Progress) -> tuple[Progress, tuple[Array, ...]]:
    """Runs wait for each other at each record, so that each record is measured once."""
    simulation, budget = lanes.simulation, lanes.simulation.budget
    stride = STRIDE if simulation.defers else 1
    chunk = CHUNK if budget.episodes else -(-budget.interval // -(-budget.interval // CHUNK))

    def run_chunk(progress: Progress) -> Progress:
        return lax.fori_loop(
            0, -(-chunk // stride), lambda _, p: _run_to_boundary(lanes, streams, p, stride), progress
        )

    def run_and_record(progress: Progress, _: None) -> tuple[Progress, tuple[Array, ...]]:
        progress = lax.while_loop(
            lambda p: _in_any_run(~simulation.is_due(p.carry.world, p.recorded)), run_chunk, progress
        )
        return progress._replace(recorded=progress.recorded + 1), lanes.read(
            Simulation.measure, progress.carry
        )

    return lax.scan(run_and_record, start, length=budget.records)


def _run_to_boundary(lanes: Lanes, streams: Streams, progress: Progress, stride: int) -> Progress:
    """Up to `stride` steps, and as much of closing the episode if that is over."""
    simulation, (carry, passed, recorded) = lanes.simulation, progress

    def move_if(condition: Array, move: Move, carry: Carry, argument: Any) -> Carry:
        return lanes.move(lambda sim, carry: when(condition, lambda c: move(sim, c, argument), carry), carry)

    def advance(_: Any, carry: Carry) -> Carry:
        world = carry.world
        running = (recorded < simulation.budget.records) & ~world.over & ~simulation.is_due(world, recorded)
        return move_if(running, Simulation.advance, carry, streams.at(world.clock.step))

    carry = advance(0, carry) if stride == 1 else lax.fori_loop(0, stride, advance, carry)
    closing = over = carry.world.over
    if simulation.defers:
        owed = lanes.read(Simulation.backlog, carry, axis=None)

        def look_back(_: Array, state: tuple[Carry, Array]) -> tuple[Carry, Array]:
            carry, passed = state
            go = over & (passed < owed)
            return move_if(go, Simulation.look_back, carry, owed - 1 - passed), passed + go

        def catch_up(_: Array, state: tuple[Carry, Array]) -> tuple[Carry, Array]:
            carry, passed = state
            go = over & (owed <= passed) & (passed < 2 * owed)
            return move_if(go, Simulation.catch_up, carry, passed - owed), passed + go

        carry, passed = lax.fori_loop(
            0, stride, catch_up, lax.fori_loop(0, stride, look_back, (carry, passed))
        )
        closing = over & (passed == 2 * owed)
        passed = jnp.where(closing, 0, passed)
    return Progress(move_if(closing, Simulation.next_episode, carry, streams), passed, recorded)


@custom_vmap
def _in_any_run(flag: Array) -> Array:
    """Under `vmap`, one flag for the batch. With one for each run, a loop copies its carry every time."""
    return flag


@_in_any_run.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_run(flags.any()), False
