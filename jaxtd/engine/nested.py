"""The driver for CPUs: one seed at a time, in nested loops that each end exactly when their work does."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.indexing import Store, pick
from jaxtd.engine.lanes import Lanes
from jaxtd.engine.simulation import Carry, Draws, Ending, Simulation, Streams

# Steps whose random numbers are drawn together. Drawing them one by one costs more than the step itself.
CHUNK = 256
SHARED_CHUNKS = 2  # drawn ahead for each setting, which bounds the waste if runs are short

Progress = tuple[Carry, Array, Store]  # the run, how many records it has, and those records


def draw_ahead(seed: Array, settings: int) -> Draws | None:
    """A seed's first chunks [chunk, step], drawn once for `settings` settings to share."""
    if settings < 2:
        return None
    steps = jnp.arange(settings * SHARED_CHUNKS * CHUNK, dtype=jnp.uint32)
    return jax.tree.map(lambda bits: bits.reshape(-1, CHUNK, 2), jax.vmap(Streams.of(seed).at)(steps))


def drive(
    lanes: Lanes, seed: Array, wanted: Array, ahead: Draws | None = None
) -> tuple[tuple[Array, ...], Ending]:
    """A whole run: each metric's records [T, lanes], and the ending. One that is not `wanted` is padding."""
    simulation, streams = lanes.simulation, Streams.of(seed)
    budget = simulation.budget

    def unfinished(progress: Progress) -> Array:
        return progress[1] < budget.records

    def run_chunk(progress: Progress) -> Progress:
        first = progress[0].world.clock.step
        draws = _chunk(streams, first, ahead)

        def drawn(carry: Carry) -> Array:
            return carry.world.clock.step - first

        def advance(carry: Carry) -> Carry:
            return lanes.move(
                Simulation.advance, carry, jax.tree.map(lambda bits: pick(bits, drawn(carry)), draws)
            )

        def run_to_boundary(progress: Progress) -> Progress:
            carry, index, records = progress
            stop = jnp.minimum(simulation.record_time(index) - first, CHUNK) if budget.steps else CHUNK
            carry = lax.while_loop(lambda carry: (drawn(carry) < stop) & ~carry.world.over, advance, carry)
            carry = close_episode(lanes, carry, streams)
            return _if(lambda p: simulation.is_due(p[0].world, p[1]), record, (carry, index, records))

        return lax.while_loop(lambda p: unfinished(p) & (drawn(p[0]) < CHUNK), run_to_boundary, progress)

    def record(progress: Progress) -> Progress:
        carry, index, records = progress
        # Tied to the index, the measurement cannot be hoisted out of `_if` and made at every boundary.
        seen, index = lax.optimization_barrier((carry, index))
        return carry, index + 1, records.set((index,), lanes.read(Simulation.measure, seen))

    empty = Store(simulation.blank_records(budget.records, lanes.shape))
    start = lanes.start(streams), jnp.where(wanted, 0, budget.records).astype(jnp.int32), empty
    carry, _, records = lax.while_loop(unfinished, run_chunk, start)
    return records.value, lanes.read(Simulation.finish, carry, axis=0)


def close_episode(lanes: Lanes, carry: Carry, streams: Streams) -> Carry:
    """If the episode is over, make the updates that it owes and open the next."""

    def close(carry: Carry) -> Carry:
        if lanes.simulation.defers:
            owed = lanes.read(Simulation.backlog, carry, axis=None)
            carry = lax.fori_loop(
                0, owed, lambda i, c: lanes.move(Simulation.look_back, c, owed - 1 - i), carry
            )
            carry = lax.fori_loop(0, owed, lambda i, c: lanes.move(Simulation.catch_up, c, i), carry)
        return lanes.move(Simulation.next_episode, carry, streams)

    return _if(lambda carry: carry.world.over, close, carry)


def _chunk(streams: Streams, first: Array, ahead: Draws | None) -> Draws:
    def draw() -> Draws:
        return jax.vmap(streams.at)(first + jnp.arange(CHUNK, dtype=jnp.uint32))

    if ahead is None:
        return draw()
    index = first // CHUNK
    return lax.cond(index < len(ahead.act.bits), lambda: jax.tree.map(lambda b: pick(b, index), ahead), draw)


def _if(condition: Callable[[Any], Array], change: Callable[[Any], Any], value: Any) -> Any:
    """`change` must make `condition` false. A loop updates its carry in place, where `lax.cond` copies it."""
    return lax.while_loop(condition, change, value)
