"""One trajectory by itself, in nested loops that each end exactly when their work does."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.indexing import Store, pick
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.simulation import Carry, Simulation, later
from jaxtd.engine.streams import Draws, Streams

# Steps whose random numbers are drawn together. Drawing them one by one costs more than the step itself.
CHUNK = 256

T = TypeVar("T")


class Chunk(NamedTuple):
    """Random numbers drawn ahead, and how many more steps may be drawn for."""

    draws: Draws
    first: Array  # the step of the first
    steps_left: Array

    @classmethod
    def blank(cls, steps: Array) -> "Chunk":
        """Room for a chunk, with leave to draw for `steps` steps."""
        one = jax.eval_shape(lambda zero: Streams.of(zero).at(zero), jnp.uint32(0))
        return cls(jax.tree.map(lambda b: jnp.zeros((CHUNK, *b.shape), b.dtype), one), jnp.uint32(0), steps)


def run_alone(
    trajectory: Trajectory,
    streams: Streams,
    carry: Carry,
    records: Store,
    row: Array,
    chunk: Chunk,
    may_step: Any,
) -> tuple[Carry, Store, Chunk]:
    """Close the episode and take the record that are due; if it `may_step`, go on while steps are left."""
    simulation = trajectory.simulation
    Run = tuple[Carry, Store, Chunk]

    def drawn(carry: Carry, chunk: Chunk) -> Array:
        return carry.world.clock.step - chunk.first

    def may_draw(carry: Carry, chunk: Chunk) -> Array:
        return (drawn(carry, chunk) == CHUNK) & (chunk.steps_left > 0) & may_step

    def has_work(run: Run) -> Array:
        carry, _, chunk = run
        waiting = carry.world.over | simulation.is_due(carry.world)
        stepping = (drawn(carry, chunk) < CHUNK) | may_draw(carry, chunk)
        return ~simulation.is_finished(carry.world) & (waiting | stepping)

    def run_to_boundary(run: Run) -> Run:
        carry, records, chunk = run
        world = carry.world

        def draw(chunk: Chunk) -> Chunk:
            # With only a few steps left, the chunk begins as if the rest had been used.
            unused = jnp.maximum(CHUNK - chunk.steps_left, 0).astype(jnp.uint32)
            clocks = jax.vmap(lambda ahead: later(world.clock, ahead))(
                jnp.arange(CHUNK, dtype=jnp.uint32) - unused
            )
            draws = jax.vmap(streams.at)(clocks.step, clocks.laps)
            return Chunk(draws, world.clock.step - unused, chunk.steps_left - CHUNK)

        def advance(carry: Carry) -> Carry:
            draws = jax.tree.map(lambda bits: pick(bits, drawn(carry, chunk)), chunk.draws)
            return trajectory.move(Simulation.advance, carry, draws)

        chunk = once_if(lambda chunk: may_draw(carry, chunk), draw, chunk)
        stop = (
            jnp.minimum(simulation.record_time(world) - chunk.first, CHUNK)
            if simulation.budget.steps
            else CHUNK
        )
        stop = jnp.where(simulation.is_due(world), jnp.uint32(0), stop)
        carry = lax.while_loop(lambda carry: (drawn(carry, chunk) < stop) & ~carry.world.over, advance, carry)
        carry = close_episode(trajectory, carry, streams)
        return *once_if(lambda run: simulation.is_due(run[0].world), record, (carry, records)), chunk

    def record(run: tuple[Carry, Store]) -> tuple[Carry, Store]:
        carry, records = run
        # Tied to the count, the measurement cannot be hoisted out of `once_if` and made at every boundary.
        seen = lax.optimization_barrier(carry)
        records = records.set((row, carry.world.recorded), trajectory.read(Simulation.measure, seen))
        return trajectory.move(Simulation.next_record, carry), records

    spent = chunk._replace(first=carry.world.clock.step - CHUNK)
    return lax.while_loop(has_work, run_to_boundary, (carry, records, spent))


def close_episode(trajectory: Trajectory, carry: Carry, streams: Streams) -> Carry:
    """If the episode is over, make the updates that it owes and open the next."""

    def close(carry: Carry) -> Carry:
        if trajectory.simulation.defers:
            owed = trajectory.read(Simulation.backlog, carry, axis=None)
            carry = lax.fori_loop(
                0, owed, lambda i, c: trajectory.move(Simulation.look_back, c, owed - 1 - i), carry
            )
            carry = lax.fori_loop(0, owed, lambda i, c: trajectory.move(Simulation.catch_up, c, i), carry)
        return trajectory.move(Simulation.next_episode, carry, streams)

    return once_if(lambda carry: carry.world.over, close, carry)


def once_if(condition: Callable[[T], Any], change: Callable[[T], T], value: T) -> T:
    """`change` must make `condition` false. A loop updates its carry in place, where `lax.cond` copies it."""
    return lax.while_loop(condition, change, value)
