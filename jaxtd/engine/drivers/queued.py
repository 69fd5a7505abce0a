"""The driver for CPUs: a few slots work through a block's trajectories, inside one native function.

While enough slots are busy they step together, so that no step waits for the loads of the one before and the
arithmetic is vector work. Whatever is rare, and the last few stragglers, a slot does alone. With a single
slot, that is all there is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.core.compiling import Target
from jaxtd.core.indexing import Store, pick, when, write_each
from jaxtd.engine.batch import Batch, Output, Shape, blank_records, zeros
from jaxtd.engine.drivers import native, sizing
from jaxtd.engine.drivers.alone import Alone, once_if, run_alone
from jaxtd.engine.drivers.base import CannotAdvanceTogetherError, Compiled, Driver, Status
from jaxtd.engine.footprint import Footprint
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.simulation import Carry, Ending, Simulation
from jaxtd.engine.streams import Streams

# Steps alone whose random numbers are drawn together, since drawing them one by one costs more than a step:
# with one slot, and with several, which mostly come alone just to close an episode.
CHUNK, SHORT_CHUNK = 256, 16
GAIN_TOGETHER = 4  # Roughly how many steps together cost as much as one alone.


class Slot(NamedTuple):
    """A trajectory in progress."""

    busy: Array
    row: Array
    own: list[Any]  # as `Batch.inputs` gives them
    streams: Streams
    carry: Carry


class Queue(NamedTuple):
    """A block in progress."""

    slots: Slot  # with a first axis, if there are several
    begun: Array
    records: Store  # [row, record, ...]; a spare last row takes what is not due
    endings: Store


class Queued(Driver):
    """Small blocks, for a thread on each core."""

    def shape(self, run: Footprint, settings: int, seeds: int, workers: int, memory: int) -> Shape:
        return sizing.block_shape(run, settings, seeds, workers, memory)

    def blank(self, batch: Batch) -> Queue:
        form, (rows, width), zero = batch.form, (batch.shape.rows, batch.shape.width), jnp.int32(0)
        own, streams = jax.eval_shape(batch.inputs, zero)
        slot = Slot(jnp.bool_(False), zero, own, streams, form.blank)
        ending = batch.kept(Ending(jnp.bool_(False), zero, form.blank.world.clock, zero, form.weights))
        records = blank_records(form, batch.simulation, rows + (width > 1), batch.simulation.budget.records)
        slots = zeros(slot, width) if width > 1 else zeros(slot)
        return Queue(slots, zero, Store(records), Store(zeros(ending, rows, *form.lanes)))

    def advance(self, batch: Batch, state: Queue, steps: Array) -> tuple[Queue, Status, Output]:
        queue = _Working(batch).advance(state, steps)
        busy, world = queue.slots.busy, queue.slots.carry.world
        undone = jnp.sum(jnp.where(busy, 1 - batch.simulation.share_done(world), 0.0))
        longest = jnp.where(busy, jnp.maximum(world.longest_episode, world.length), 0).max()
        status = Status(
            finished=(queue.begun == batch.wanted) & ~busy.any(),
            share_done=(queue.begun - undone) / batch.wanted,
            longest_episode=jnp.maximum(longest, queue.endings.value.longest_episode.max()),
        )
        return queue, status, batch.arranged(queue.records.value, queue.endings.value)

    def target(self, device: Any) -> Target:
        return "native" if device.platform == "cpu" else "accelerator"

    def compile(
        self,
        function: Callable[..., Any],
        shape: Shape,
        device: Any,
        *shapes: Any,
        sparse: bool,
        built_in: bool,
    ) -> Compiled:
        if device.platform != "cpu":
            return Compiled.plainly(function, *shapes)
        options = native.options_for(shape, sparse, built_in)
        try:
            return native.compile_whole(function, *shapes, together=shape.width > 1, options=options)
        except native.NotNativeError as error:
            if shape.width > 1:
                raise CannotAdvanceTogetherError(error) from error
            reason = f"its loop is not one native function, since {error}"
            return Compiled.plainly(function, *shapes)._replace(slow_because=reason)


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
            queue = self._each(lambda q: ~q.slots.busy & (q.begun < self.batch.wanted), self._begin, state[0])
            state = queue, state[1]
            if self.width > 1:
                crowded = self._is_crowded(queue)
                state = native.inner_loop(
                    lambda s: crowded & self._can_step_together(s), self._step_together, state
                )
            return self._each(self._is_left_alone, self._run_alone, state)

        return lax.while_loop(go_on, one_round, (queue, steps))[0]

    def _unfinished(self, queue: Queue) -> Array:
        return queue.slots.busy.sum(dtype=jnp.int32) + self.batch.wanted - queue.begun

    def _is_crowded(self, queue: Queue) -> Any:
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

    def _is_left_alone(self, state: State) -> Array:
        queue, steps_left = state
        straggling = ~self._is_crowded(queue) & (steps_left > 0)
        return self._must_stop(queue.slots) | queue.slots.busy & straggling

    def _begin(self, queue: Queue, index: Array) -> Queue:
        row = self.batch.row_of(queue.begun)
        own, streams = self.batch.inputs(row)
        slot = Slot(jnp.bool_(True), row, own, streams, self._trajectory(own).start(streams))
        return queue._replace(slots=self._put(queue.slots, index, slot), begun=queue.begun + 1)

    def _run_alone(self, state: State, index: Array) -> State:
        queue, steps_left = state
        slot = queue.slots if self.width == 1 else jax.tree.map(lambda x: pick(x, index), queue.slots)
        trajectory = self._trajectory(slot.own)
        allowed = jnp.where(self._is_crowded(queue), 0, steps_left)
        run, chunk = Alone(slot.carry, queue.records, allowed), CHUNK if self.width == 1 else SHORT_CHUNK
        carry, records, unused = run_alone(trajectory, slot.streams, slot.row, run, chunk)

        def finish(ended: tuple[Array, Store]) -> tuple[Array, Store]:
            seen, _ = lax.optimization_barrier((carry, ended[0]))  # so that it is not hoisted
            ending = self.batch.kept(trajectory.finish(seen))
            return jnp.bool_(False), ended[1].set((slot.row,), ending)

        finished = self.simulation.is_finished(carry.world)
        busy, endings = once_if(lambda ended: ended[0] & finished, finish, (slot.busy, queue.endings))
        slots = queue.slots
        busy, carry = self._put((slots.busy, slots.carry), index, (busy, carry))
        return Queue(
            slots._replace(busy=busy, carry=carry), queue.begun, records, endings
        ), steps_left - allowed + unused

    def _step_together(self, state: State) -> State:
        """A step in every slot. An idle slot steps too, since nothing reads it and a mask would cost more."""
        (queue, steps_left), simulation = state, self.simulation
        slots, records = queue.slots, queue.records

        def in_every_slot(move: Callable[[Simulation, Carry, Streams], Carry], carry: Carry) -> Carry:
            def in_one(own: list[Any], carry: Carry, streams: Streams) -> Carry:
                return self._trajectory(own).move(move, carry, streams)

            return jax.vmap(in_one)(slots.own, carry, slots.streams)

        def advance(simulation: Simulation, carry: Carry, streams: Streams) -> Carry:
            return simulation.advance(carry, streams.at(carry.world.clock.step, carry.world.clock.laps))

        def count_record(simulation: Simulation, carry: Carry, _: Streams) -> Carry:
            return when(simulation.is_due(carry.world), simulation.next_record, carry)

        def record(run: tuple[Carry, Store]) -> tuple[Carry, Store]:
            carry, records = run
            measured = jax.vmap(lambda own, seen: self._trajectory(own).read(Simulation.measure, seen))(
                slots.own, lax.optimization_barrier(carry)
            )
            rows = jnp.where(slots.busy & simulation.is_due(carry.world), slots.row, self.batch.shape.rows)

            written = jax.tree.map(
                lambda a, e: write_each(a, e, (rows, carry.world.recorded)), records.value, measured
            )
            return in_every_slot(count_record, carry), Store(written)

        carry = in_every_slot(advance if simulation.defers else Simulation.step_with_reset, slots.carry)
        if simulation.measures_quickly:
            carry, records = once_if(lambda r: _any(simulation.is_due(r[0].world)), record, (carry, records))
        return queue._replace(
            slots=slots._replace(carry=carry), records=records
        ), steps_left - self.width // GAIN_TOGETHER

    def _trajectory(self, own: list[Any]) -> Trajectory:
        return Trajectory(self.batch.form, self.batch.with_own(own), pinned=True)

    def _put(self, slots: Any, index: Array, slot: Any) -> Any:
        return slot if self.width == 1 else Store(slots).set((index,), slot).value

    def _each(self, is_wanted: Callable[[Any], Array], visit: Callable[[Any, Array], Any], state: Any) -> Any:
        """`visit(state, index)` for the first slot that is wanted, until none is."""
        if self.width == 1:
            return lax.while_loop(is_wanted, lambda state: visit(state, jnp.int32(0)), state)

        def with_next(state: Any) -> tuple[Any, Array]:
            indices = jnp.arange(self.width, dtype=jnp.int32)
            return state, jnp.where(is_wanted(state), indices, self.width).min()

        return lax.while_loop(lambda s: s[1] < self.width, lambda s: with_next(visit(*s)), with_next(state))[
            0
        ]


def _any(flags: Array) -> Array:
    """A sum of integers is vector work, where `any` takes the flags one by one."""
    return flags.sum(dtype=jnp.int32) > 0
