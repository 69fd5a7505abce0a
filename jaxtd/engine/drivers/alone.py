"""One trajectory by itself, in nested loops that each end exactly when their work does."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.indexing import Store, pick
from jaxtd.engine.drivers.in_place import in_place
from jaxtd.engine.drivers.native import inner_loop
from jaxtd.engine.lanes import Move, Trajectory
from jaxtd.engine.simulation import Carry, Simulation, later
from jaxtd.engine.streams import Streams

T = TypeVar("T")


class Alone(NamedTuple):
    """A trajectory by itself, and how many more steps it may take."""

    carry: Carry
    records: Store
    steps_left: Array


def run_alone(trajectory: Trajectory, streams: Streams, first_record: Array, run: Alone, chunk: int) -> Alone:
    """Close the episode and take the record that are due, and go on while steps are left."""
    simulation = trajectory.simulation

    def has_work(carry: Carry, may_step: Array) -> Array:
        world = carry.world
        return ~simulation.is_finished(world) & (may_step | world.over | simulation.is_due(world))

    def run_chunk(run: Alone) -> Alone:
        first, size = run.carry.world.clock, jnp.clip(run.steps_left, 0, chunk).astype(jnp.uint32)
        clocks = jax.vmap(lambda ahead: later(first, ahead))(jnp.arange(chunk, dtype=jnp.uint32))
        draws = jax.vmap(streams.at)(clocks.step, clocks.laps)

        def drawn(carry: Carry) -> Array:
            return carry.world.clock.step - first.step

        def advance(carry: Carry) -> Carry:
            own = jax.tree.map(lambda x: pick(x, drawn(carry)), draws)
            return _learning(trajectory, Simulation.advance, carry, own)

        def run_to_boundary(run: Alone) -> Alone:
            world, stop = run.carry.world, size
            if simulation.budget.unit == "step":
                stop = jnp.minimum(simulation.record_time(world) - first.step, size)
            stop = jnp.where(simulation.is_due(world), jnp.uint32(0), stop)
            carry = lax.while_loop(
                lambda carry: (drawn(carry) < stop) & ~carry.world.over, advance, run.carry
            )
            run = run._replace(carry=close_episode(trajectory, carry, streams))
            return once_if(lambda run: simulation.is_due(run.carry.world), record, run)

        run = inner_loop(lambda run: has_work(run.carry, drawn(run.carry) < size), run_to_boundary, run)
        return run._replace(steps_left=run.steps_left - size.astype(jnp.int32))

    def record(run: Alone) -> Alone:
        # Tied to the count, the measurement cannot be hoisted out of `once_if` and made at every boundary.
        measured = trajectory.read(Simulation.measure, lax.optimization_barrier(run.carry))
        records = run.records.set((first_record + run.carry.world.recorded,), measured)
        return run._replace(carry=trajectory.move(Simulation.next_record, run.carry), records=records)

    return lax.while_loop(lambda run: has_work(run.carry, run.steps_left > 0), run_chunk, run)


def close_episode(trajectory: Trajectory, carry: Carry, streams: Streams) -> Carry:
    """If the episode is over, make the updates that it owes and open the next."""

    def close(carry: Carry) -> Carry:
        if trajectory.simulation.defers:
            owed = trajectory.read(Simulation.backlog, carry, axis=None)
            carry = lax.fori_loop(
                0, owed, lambda i, c: trajectory.move(Simulation.look_back, c, owed - 1 - i), carry
            )
            carry = lax.fori_loop(
                0, owed, lambda i, c: _learning(trajectory, Simulation.catch_up, c, i), carry
            )
        return trajectory.move(Simulation.next_episode, carry, streams)

    return once_if(lambda carry: carry.world.over, close, carry)


def _learning(trajectory: Trajectory, move: Move, carry: Carry, *shared: Any) -> Carry:
    """A move that changes the weights, and may pass over all of them."""
    if trajectory.layout.lanes or trajectory.simulation.is_sparse(carry.state):
        return trajectory.move(move, carry, *shared)
    return in_place(lambda carry: trajectory.move(move, carry, *shared), carry)


def once_if(condition: Callable[[T], Any], change: Callable[[T], T], value: T) -> T:
    """`change` must make `condition` false. A loop updates its carry in place, where `lax.cond` copies it."""
    return lax.while_loop(condition, change, value)
