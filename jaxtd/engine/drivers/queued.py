"""The driver for CPUs: a few slots work through a block's trajectories, inside one native function.

While enough slots are busy they step together, so that no step waits for the loads of the one before and the
arithmetic is vector work. Whatever is rare, and the last few stragglers, a slot does alone. With a single
slot, that is all there is; a small study may instead never step alone.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.compiling import Target
from jaxtd.core.indexing import LARGE_BYTES, Store, pick, when, write_each
from jaxtd.core.rng import Rng
from jaxtd.engine.batch import Batch, BlockShape, Output, zeros
from jaxtd.engine.budget import Timetable
from jaxtd.engine.drivers import native, sizing
from jaxtd.engine.drivers.alone import Alone, once_if, run_alone
from jaxtd.engine.drivers.base import CannotAdvanceTogetherError, Compiled, Demand, Driver, Status, Tiling
from jaxtd.engine.footprint import Footprint
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.simulation import Carry, Simulation
from jaxtd.engine.streams import Streams

# Steps alone whose random numbers are drawn together, since drawing them one by one costs more than a step:
# with one slot, and with several, which mostly come alone just to close an episode.
CHUNK, SHORT_CHUNK = 256, 16
GAIN_TOGETHER = 4  # Roughly how many steps together cost as much as one alone.


class Slot(NamedTuple):
    """A trajectory in progress."""

    busy: Array
    row: Array
    own: list[Any]  # These two are as `Batch.inputs` gives them.
    words: Rng
    carry: Carry


class Queue(NamedTuple):
    """A block in progress."""

    slots: Slot  # with a first axis, if there are several
    begun: Array
    longest_episode: Array  # of the runs that have ended
    records: Any = None  # These two are the output, as stores. A spare last record takes what is not due.
    endings: Any = None


class Queued(Driver):
    """Small blocks, for a thread on each core."""

    def tiling(self, run: Footprint, demand: Demand) -> Tiling:
        return sizing.tiling(run, demand)

    def timetable(self, exact: Timetable) -> Timetable:
        return exact.evolve(record_room=0, known_interval=0)

    def blank(self, batch: Batch) -> Queue:
        zero, width = jnp.int32(0), batch.shape.width
        own, words = jax.eval_shape(batch.inputs, zero)
        slot = Slot(jnp.bool_(False), zero, own, words, batch.layout.blank)
        return Queue(zeros(slot, width) if width > 1 else zeros(slot), zero, zero)

    def advance(self, batch: Batch, state: Queue, output: Output, steps: Array) -> tuple[Any, Output, Status]:
        queue = state._replace(records=Store(output.records), endings=Store(output._replace(records=None)))
        queue = _Working(batch).advance(queue, steps)
        busy, world = queue.slots.busy, queue.slots.carry.world
        undone = jnp.sum(jnp.where(busy, 1 - batch.simulation.share_done(world), 0.0))
        longest = jnp.where(busy, jnp.maximum(world.longest_episode, world.length), 0).max()
        status = Status(
            finished=(queue.begun == batch.wanted) & ~busy.any(),
            share_done=(queue.begun.astype(float) - undone) / batch.wanted.astype(float),
            longest_episode=jnp.maximum(longest, queue.longest_episode),
        )
        output = queue.endings.value._replace(records=queue.records.value)
        return queue._replace(records=None, endings=None), output, status

    def target(self, device: Any) -> Target:
        return "native" if device.platform == "cpu" else "accelerator"

    def compile(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        device: Any,
        shape: BlockShape,
        run: Footprint,
        built_in: bool,
    ) -> Compiled:
        reason = None
        if device.platform == "cpu":
            long_steps = not run.sparse and run.weight_bytes >= LARGE_BYTES
            try:
                return native.compile_whole(
                    function, arguments, device, native.options_for(built_in), long_steps
                )
            except native.NotNativeError as error:
                if shape.width > 1:
                    raise CannotAdvanceTogetherError(error) from error
                reason = f"its loop is not one native function, since {error}"
        plainly = super().compile(function, arguments, device, shape, run, built_in)
        return plainly._replace(slow_because=reason)


State = tuple[Queue, Array]  # with the steps that are left


class _Working:
    """The loops over a batch's slots."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.simulation, self.width = batch, batch.simulation, batch.shape.width

    def advance(self, queue: Queue, steps: Array) -> Queue:
        def go_on(state: State) -> Array:
            queue, steps_left = state
            return (steps_left > 0) & (self._unfinished(queue) > 0)

        def one_round(state: State) -> State:
            queue, _ = state = self._visit_slots(state)
            if self.width == 1:
                return state
            crowded = self._is_crowded(queue)
            step = functools.partial(self._step_together, Streams.of_words(queue.slots.words))
            return native.inner_loop(lambda state: crowded & self._can_step_together(state), step, state)

        return lax.while_loop(go_on, one_round, (queue, steps))[0]

    def _unfinished(self, queue: Queue) -> Array:
        return queue.slots.busy.sum(dtype=jnp.int32) + self.batch.wanted - queue.begun

    def _is_crowded(self, queue: Queue) -> Any:
        if self.batch.shape.never_alone:
            return self._unfinished(queue) > 0
        return self._unfinished(queue) > self.width // GAIN_TOGETHER if self.width > 1 else jnp.bool_(False)

    def _must_stop(self, slots: Slot) -> Array:
        """Which slots cannot take another step before something is done for them."""
        simulation, world = self.simulation, slots.carry.world
        stopped = simulation.is_finished(world)
        if simulation.defers or self.width == 1:
            stopped |= world.over
        if self.width == 1 or not simulation.measures_quickly:
            stopped |= simulation.is_due(world)
        return slots.busy & stopped

    def _can_step_together(self, state: State) -> Array:
        queue, steps_left = state
        return (steps_left > 0) & ~_any(self._must_stop(queue.slots))

    def _needs_visit(self, state: State) -> Array:
        queue, steps_left = state
        straggling = ~self._is_crowded(queue) & (steps_left > 0)
        may_begin = queue.begun < self.batch.wanted
        return self._must_stop(queue.slots) | jnp.where(queue.slots.busy, straggling, may_begin)

    def _visit_slots(self, state: State) -> State:
        """Visit the first slot that needs it, until none does."""
        if self.width == 1:
            return lax.while_loop(self._needs_visit, lambda state: self._visit(state, jnp.int32(0)), state)

        def with_next(state: State) -> tuple[State, Array]:
            indices = jnp.arange(self.width, dtype=jnp.int32)
            return state, jnp.where(self._needs_visit(state), indices, self.width).min()

        state, _ = lax.while_loop(
            lambda s: s[1] < self.width, lambda s: with_next(self._visit(*s)), with_next(state)
        )
        return state

    def _visit(self, state: State, index: Array) -> State:
        """Do what one slot must do alone: begin a run if it is idle, go on with it, and finish it."""
        queue, steps_left = state

        def begin(idle: Slot) -> Slot:
            row, _ = lax.optimization_barrier((queue.begun, idle.busy))  # so that it is not hoisted
            own, words = self.batch.inputs(row)
            return Slot(
                jnp.bool_(True), row, own, words, self._trajectory(own).start(Streams.of_words(words))
            )

        slot = queue.slots if self.width == 1 else jax.tree.map(lambda x: pick(x, index), queue.slots)
        begun, slot = queue.begun + (~slot.busy).astype(jnp.int32), once_if(lambda s: ~s.busy, begin, slot)
        trajectory, streams = self._trajectory(slot.own), Streams.of_words(slot.words)
        allowed = jnp.where(self._is_crowded(queue), 0, steps_left)
        run, chunk = Alone(slot.carry, queue.records, allowed), CHUNK if self.width == 1 else SHORT_CHUNK
        if not self.batch.shape.never_alone:
            run = run_alone(trajectory, streams, self._first_record(slot), run, chunk)
        carry, records, unused = run

        def finish(ended: tuple[Array, Store]) -> tuple[Array, Store]:
            seen, _ = lax.optimization_barrier((carry, ended[0]))
            ending = Output.of(trajectory.finish(seen), self.batch.keep_weights)
            return jnp.bool_(False), ended[1].set((slot.row,), ending)

        world, finished = carry.world, self.simulation.is_finished(carry.world)
        busy, endings = once_if(lambda ended: ended[0] & finished, finish, (slot.busy, queue.endings))
        slot = slot._replace(busy=busy, carry=carry)
        slots = slot if self.width == 1 else Store(queue.slots).set((index,), slot).value
        longest = jnp.maximum(queue.longest_episode, jnp.maximum(world.longest_episode, world.length))
        return Queue(slots, begun, longest, records, endings), steps_left - allowed + unused

    def _step_together(self, streams: Streams, state: State) -> State:
        """A step in every slot. An idle slot steps too, since nothing reads it and a mask would cost more."""
        (queue, steps_left), simulation = state, self.simulation
        slots, records = queue.slots, queue.records

        def in_every_slot(move: Callable[[Simulation, Carry, Streams], Carry], carry: Carry) -> Carry:
            def in_one(own: list[Any], carry: Carry, streams: Streams) -> Carry:
                return self._trajectory(own).move(move, carry, streams)

            return jax.vmap(in_one)(slots.own, carry, streams)

        def advance(simulation: Simulation, carry: Carry, streams: Streams) -> Carry:
            return simulation.advance(carry, streams.at(carry.world.clock.step, carry.world.clock.laps))

        def count_record(simulation: Simulation, carry: Carry, _: Streams) -> Carry:
            return when(simulation.is_due(carry.world), simulation.next_record, carry)

        def record(run: tuple[Carry, Store]) -> tuple[Carry, Store]:
            carry, records = run
            measured = jax.vmap(lambda own, seen: self._trajectory(own).read(Simulation.measure, seen))(
                slots.own, lax.optimization_barrier(carry)
            )
            places = self._first_record(slots) + carry.world.recorded
            places = jnp.where(
                slots.busy & simulation.is_due(carry.world), places, self.batch.shape.records - 1
            )
            written = jax.tree.map(lambda a, e: write_each(a, e, (places,)), records.value, measured)
            return in_every_slot(count_record, carry), Store(written)

        carry = in_every_slot(advance if simulation.defers else Simulation.step_with_reset, slots.carry)
        if simulation.measures_quickly:
            carry, records = once_if(lambda r: _any(simulation.is_due(r[0].world)), record, (carry, records))
        return queue._replace(
            slots=slots._replace(carry=carry), records=records
        ), steps_left - self.width // GAIN_TOGETHER

    def _first_record(self, slot: Slot) -> Array:
        return slot.row * self.simulation.budget.records

    def _trajectory(self, own: list[Any]) -> Trajectory:
        return Trajectory(self.batch.layout, self.batch.with_own(own), pinned=True)


def _any(flags: Array) -> Array:
    """A sum of integers is vector work, where `any` takes the flags one by one."""
    return flags.sum(dtype=jnp.int32) > 0
