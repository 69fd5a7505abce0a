"""A trace over sparse features whose step costs what it touches, however many weights there are.

The trace is kept as z = c · y, so that decaying it changes the number c alone. Moving the weights along it
changes a number too, which each weight collects when it is next visited. Once c has drifted far from 1, it is
folded into the entries that are still alive.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.core.indexing import Index, Store, current_target, in_any_lane, in_any_run, own_turn, when
from jaxtd.learners.estimate import Estimate, Gradient, Read, added_at, at, compensated_sum, held_in
from jaxtd.schedules import Clock, counts_visits

FOLD_BELOW = 2.0**-6  # With a smaller c, what the weights are owed would lose digits.
RESCALE_BELOW = 2.0**-40  # for the second weights, which only have to stay in range
FEWEST_WEIGHTS = 128  # With fewer, passing over them all is as fast.


class Owed(NamedTuple):
    """Steps along the trace that a vector does not hold yet: its entry i is owed yᵢ · (total − paidᵢ)."""

    total: Array
    paid: Store

    @classmethod
    def nothing(cls, zeros: Array) -> "Owed":
        """No steps."""
        return cls(jnp.zeros(()), Store(zeros))

    def plus(self, step: ArrayLike) -> "Owed":
        """With one more step along y."""
        return self._replace(total=self.total + step)


class Live(NamedTuple):
    """The entries of the trace that may be other than zero."""

    entries: Store  # with a spare place at the end
    count: Array
    is_listed: Store
    least_mark: Array  # the smallest scale that was added, against which an entry is negligible


class Second(NamedTuple):
    """GTD's second weights, h = scale · (stored + owed), with the inner products that would cost a pass."""

    stored: Store
    remainder: Store | None
    owed: Owed
    scale: Array
    scale_remainder: Array | None
    dot_trace: Array  # zᵀh
    trace_squared: Array  # zᵀz


class ScaledTrace(Estimate):
    """An estimate with a trace, for a sparse representation without an optimizer."""

    unscaled: Store  # y
    scale: Array  # c
    live: Live
    owed: Owed
    owed_by_visits: Owed | None  # before each weight's own α, where that follows its visits
    second: Second | None

    @staticmethod
    def suits(estimate: Estimate) -> bool:
        """Whether this form is the faster. A GPU would ask the host about every turn of the fold's loop."""
        if estimate.shape is None or estimate.optimizer or current_target() == "accelerator":
            return False
        return len(estimate.stored.value) >= FEWEST_WEIGHTS

    @classmethod
    def of(cls, estimate: Estimate, second: bool) -> Self:
        """`estimate`, with an empty trace."""
        zeros, zero, one = jnp.zeros_like(estimate.stored.value), jnp.zeros(()), jnp.ones(())
        places, unlisted = jnp.zeros(len(zeros) + 1, jnp.int32), jnp.zeros(len(zeros), bool)
        rest, scale_rest = (Store(zeros), zero) if estimate.compensated else (None, None)
        return cls.unchecked(
            **vars(estimate),
            unscaled=Store(zeros),
            scale=one,
            live=Live(Store(places), jnp.int32(0), Store(unlisted), one),
            owed=Owed.nothing(zeros),
            owed_by_visits=Owed.nothing(zeros) if counts_visits(estimate.alpha) else None,
            second=Second(Store(zeros), rest, Owed.nothing(zeros), one, scale_rest, zero, zero)
            if second
            else None,
        )

    @property
    def weights(self) -> Array:
        return self._weight(lambda store: store.value).reshape(self.shape)

    def with_weights(self, weights: Any) -> Self:
        return Estimate.with_weights(self._folded(True), weights)

    def decay_trace(self, factor: ArrayLike) -> Self:
        scale, second = self.scale * factor, self.second
        if second:
            second = second._replace(
                dot_trace=factor * second.dot_trace, trace_squared=jnp.square(factor) * second.trace_squared
            )
        drifted = (jnp.abs(scale) < FOLD_BELOW) | (jnp.abs(scale) > 1 / FOLD_BELOW)
        return self.evolve(scale=scale, second=second)._folded(drifted)

    def add_to_trace(self, observation: Array, output: Index = (), scale: ArrayLike = 1.0) -> Self:
        size, least = jnp.abs(scale), self.live.least_mark
        live = self.live._replace(least_mark=jnp.where((size > 0) & (size < least), size, least))
        mark = scale / self.scale
        return self.evolve(live=live)._marked(observation, output, lambda old: old + mark)

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        return self._marked(observation, output, lambda _: 1 / self.scale)

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        return self.scale * self._sum(held_in(self.unscaled), observation, output)

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        if self.owed_by_visits:
            moved = self.evolve(owed_by_visits=self.owed_by_visits.plus(error * self.scale))
        else:
            moved = self.evolve(owed=self.owed.plus(self._alpha(clock) * error * self.scale))
        for scale, *place in terms:
            entries = self._entries(*place)
            alphas = [self._own_alpha(at(e)) if self.owed_by_visits else self._alpha(clock) for e in entries]
            moved = moved._add_at(entries, [alpha * scale for alpha in alphas])
        return moved

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        moved = self.evolve(owed=self.owed.plus(of_trace * self.scale))
        for scale, *place in terms:
            entries = self._entries(*place)
            moved = moved._add_at(entries, [jnp.asarray(scale)] * len(entries))
        return moved

    def end_episode(self) -> Self:
        zero = jnp.zeros(())
        second = self.second and self.second._replace(dot_trace=zero, trace_squared=zero)
        return Estimate.end_episode(self.evolve(scale=zero, second=second)._folded(True, clearing=True))

    def second_dot(self, observation: Array, output: Index = ()) -> Array:
        if self.second is None:
            return super().second_dot(observation, output)
        return reduce(add, [self._second_weight(entry) for entry in self._entries(observation, output)])

    def trace_dot_second(self) -> Array:
        return super().trace_dot_second() if self.second is None else self.second.dot_trace

    def update_second(
        self, step: ArrayLike, error: ArrayLike, *terms: Gradient, leak: ArrayLike | None = None
    ) -> Self:
        if self.second is None:
            return super().update_second(step, error)
        second = self.second if leak is None else _shrunk(self.second, jnp.multiply(step, leak))
        along = jnp.multiply(step, error)
        dot_trace = second.dot_trace + along * second.trace_squared
        second = second._replace(owed=second.owed.plus(along * self.scale / second.scale))
        for scale, *place in terms:
            entries, increment = self._entries(*place), jnp.multiply(step, scale)
            dot_trace += increment * self.trace_dot(*place)
            second = _added_at(second, entries, [increment / second.scale] * len(entries))
        return self.evolve(second=second._replace(dot_trace=dot_trace))

    def _weight(self, read: Read) -> Array:
        return read(self.stored) if self.summed else read(self.stored) + self._unpaid(read)

    def _unpaid(self, read: Read) -> Array:
        """What the weights that `read` picks out of a store are owed."""
        steps = self.owed.total - read(self.owed.paid)
        if rated := self.owed_by_visits:
            steps += self._own_alpha(read) * (rated.total - read(rated.paid))
        return read(self.unscaled) * steps

    def _own_alpha(self, read: Read) -> Array:
        """Each weight keeps the step size of its latest visit for as long as its trace lasts."""
        assert self.visits is not None
        return self._alpha(Clock(jnp.uint32(0), jnp.uint32(0)), jnp.maximum(read(self.visits), 1) - 1)

    def _second_unpaid(self, entry: Index) -> Array:
        assert self.second is not None
        return self.unscaled.get(*entry) * (self.second.owed.total - self.second.owed.paid.get(*entry))

    def _second_weight(self, entry: Index) -> Array:
        assert self.second is not None
        return self.second.scale * (self.second.stored.get(*entry) + self._second_unpaid(entry))

    def _count(self, observation: Array, output: Index) -> Self:
        # A visit changes the weight's α, which must not reach what it is already owed.
        paid = self._paid(self._entries(observation, output)) if self.owed_by_visits else self
        return Estimate._count(paid, observation, output)

    def _paid(self, entries: list[Index], restart: ArrayLike = False) -> Self:
        """These entries hold all that they were owed. They are then owed from a total of 0, if `restart`."""

        def settled(owed: Owed) -> Owed:
            return owed._replace(
                paid=owed.paid.change(entries, lambda _: jnp.where(restart, 0.0, owed.total))
            )

        second = self.second
        if second:
            second = _added_at(second, entries, [self._second_unpaid(entry) for entry in entries])
            second = second._replace(owed=settled(second.owed))
        return self._add_at(entries, [self._unpaid(at(entry)) for entry in entries]).evolve(
            owed=settled(self.owed),
            owed_by_visits=self.owed_by_visits and settled(self.owed_by_visits),
            second=second,
        )

    def _marked(self, observation: Array, output: Index, change: Callable[[Array], Array]) -> Self:
        """The estimate with a change to y at the active features, which counts as their visit."""
        entries, (listed, count, is_listed, _) = self._entries(observation, output), self.live
        marked = self._paid(entries)
        if second := marked.second:
            for entry in entries:
                old = self.unscaled.get(*entry)
                before, rise = self.scale * old, self.scale * (change(old) - old)
                second = second._replace(
                    dot_trace=second.dot_trace + rise * self._second_weight(entry),
                    trace_squared=second.trace_squared + rise * (2 * before + rise),
                )
        for entry in entries:
            listed, count = listed.set((count,), *entry), count + ~is_listed.get(*entry)
        live = self.live._replace(
            entries=listed, count=count, is_listed=is_listed.change(entries, lambda _: True)
        )
        marked = marked.evolve(unscaled=self.unscaled.change(entries, change), live=live, second=second)
        return Estimate._count(marked, observation, output)

    def _folded(self, due: ArrayLike, clearing: bool = False) -> Self:
        """If `due`, the same estimate with c = 1, nothing owed, and without the entries that have faded."""
        count = self.live.count
        due = in_any_lane(jnp.asarray(due), count)
        resolution = jnp.finfo(self.scale.dtype).eps / 2 * self.live.least_mark

        def fold_one(loop: tuple[Array, Array, Self]) -> tuple[Array, Array, Self]:
            place, kept, estimate = loop
            entry = (estimate.live.entries.get(place),)
            old = estimate.unscaled.get(*entry)
            # A weight near 0 still shows a faint trace, and the derivative at λ = 0 needs one just gone.
            faintest = resolution * jnp.minimum(jnp.abs(estimate._weight(at(entry))), 1.0)
            visible = jnp.abs(old) * jnp.maximum(jnp.abs(self.scale), FOLD_BELOW) > faintest
            stays = jnp.bool_(False) if clearing else in_any_lane(visible, count)

            def fold(estimate: Self) -> Self:
                live = estimate.live
                live = live._replace(
                    entries=live.entries.set((kept,), *entry), is_listed=live.is_listed.set(entry, stays)
                )
                unscaled = estimate.unscaled.set(entry, jnp.where(stays, self.scale * old, 0.0))
                return estimate._paid([entry], restart=True).evolve(unscaled=unscaled, live=live)

            mine = own_turn(due & (place < count))
            return place + 1, kept + (stays & mine), when(mine, fold, estimate)

        zero = jnp.int32(0)
        _, kept, folded = lax.while_loop(
            lambda loop: in_any_run(due & (loop[0] < count)), fold_one, (zero, zero, self)
        )

        def restarted(owed: Owed) -> Owed:
            return owed._replace(total=jnp.where(due, 0.0, owed.total))

        return folded.evolve(
            scale=jnp.where(due, 1.0, self.scale),
            live=folded.live._replace(count=jnp.where(due, kept, count)),
            owed=restarted(folded.owed),
            owed_by_visits=folded.owed_by_visits and restarted(folded.owed_by_visits),
            second=folded.second and folded.second._replace(owed=restarted(folded.second.owed)),
        )


def _added_at(second: Second, entries: list[Index], increments: list[Array]) -> Second:
    stored, remainder = added_at(second.stored, second.remainder, entries, increments)
    return second._replace(stored=stored, remainder=remainder)


def _shrunk(second: Second, share: Array) -> Second:
    """h ← (1 − share) h. That passes over h only rarely, when its scale is nearly out of range."""
    scale, rest = compensated_sum(second.scale, second.scale_remainder, -share * second.scale)

    def is_due(second: Second) -> Array:
        return (jnp.abs(second.scale) < RESCALE_BELOW) | (jnp.abs(second.scale) > 1 / RESCALE_BELOW)

    def rescale(second: Second) -> Second:
        factor = jnp.where(is_due(second), second.scale, 1.0)

        def times(store: Store) -> Store:
            return store.overwrite(factor * store.value)

        return second._replace(
            stored=times(second.stored),
            remainder=second.remainder and times(second.remainder),
            owed=Owed(factor * second.owed.total, times(second.owed.paid)),
            scale=jnp.where(is_due(second), 1.0, second.scale),
            scale_remainder=None if rest is None else jnp.where(is_due(second), 0.0, second.scale_remainder),
        )

    second = second._replace(scale=scale, scale_remainder=rest, dot_trace=(1 - share) * second.dot_trace)
    return lax.while_loop(lambda second: in_any_run(is_due(second)), rescale, second)
