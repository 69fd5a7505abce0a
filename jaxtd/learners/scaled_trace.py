"""A trace over sparse features whose step costs what it touches, however many weights there are.

The trace is kept as z = c · y, so that decaying it changes the number c alone. Moving the weights along it
changes a number too, which each weight collects when it is next visited. Once c has drifted far from 1, it is
folded into the entries that are still alive.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Index, Store, current_target, when
from jaxtd.core.loops import in_any_lane, own_turn, repeat_while
from jaxtd.core.ordering import after, after_noted, noted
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

    def collect(self, entry: Index, restart: bool) -> tuple["Owed", Array]:
        """An entry takes the steps that it is owed. With `restart`, the total is about to be 0 again."""
        paid = self.paid.get(*entry)
        return self._replace(
            paid=self.paid.set(entry, after(0.0 if restart else self.total, paid))
        ), self.total - paid


class Live(NamedTuple):
    """The entries of the trace that may be other than zero."""

    entries: Store  # with a spare place at the end
    length: Array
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


class Fold(NamedTuple):
    """A pass over the live entries."""

    place: Array
    end: Array
    kept: Array
    estimate: Any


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
        places, unlisted = jnp.zeros(len(zeros) + 1, jnp.int32), jnp.zeros(len(zeros), jnp.uint8)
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

    def values(self, observation: Array) -> Array:
        return noted(super().values(observation))

    def value(self, observation: Array, output: Index = ()) -> Array:
        return noted(super().value(observation, output))

    def decay_trace(self, factor: ArrayLike) -> Self:
        second = self.second and self.second._replace(
            dot_trace=self.second.dot_trace * factor,
            trace_squared=jnp.square(factor) * self.second.trace_squared,
        )
        return self.evolve(scale=self.scale * factor, second=second)

    def add_to_trace(self, observation: Array, output: Index = (), scale: ArrayLike = 1.0) -> Self:
        size, least = jnp.abs(scale), self.live.least_mark
        live = self.live._replace(least_mark=jnp.where((size > 0) & (size < least), size, least))
        return self.evolve(live=live)._marked(observation, output, scale, replacing=False)

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        return self._marked(observation, output, 1.0, replacing=True)

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        return noted(self.scale * self._sum(held_in(self.unscaled), observation, output))

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        if self.owed_by_visits:
            moved = self.evolve(owed_by_visits=self.owed_by_visits.plus(error * self.scale))
        else:
            moved = self.evolve(owed=self.owed.plus(self._alpha(clock) * error * self.scale))
        for scale, observation, output in terms:
            entries = self._entries(observation, output)
            alphas = [self._own_alpha(at(e)) if self.owed_by_visits else self._alpha(clock) for e in entries]
            moved = moved._add_at(entries, [alpha * scale for alpha in alphas])
        return moved

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        moved = self.evolve(owed=self.owed.plus(of_trace * self.scale))
        for scale, observation, output in terms:
            entries = self._entries(observation, output)
            moved = moved._add_at(entries, [jnp.asarray(scale)] * len(entries))
        return moved

    def end_episode(self) -> Self:
        zero = jnp.zeros(())
        second = self.second and self.second._replace(dot_trace=zero, trace_squared=zero)
        return Estimate.end_episode(self.evolve(scale=zero, second=second)._folded(True, clearing=True))

    def second_dot(self, observation: Array, output: Index = ()) -> Array:
        if self.second is None:
            return super().second_dot(observation, output)
        return noted(self.second.scale * self._sum(self._second_weight, observation, output))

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
        for scale, observation, output in terms:
            entries, increment = self._entries(observation, output), jnp.multiply(step, scale)
            dot_trace += increment * self.trace_dot(observation, output)
            second = _added_at(second, entries, [increment / second.scale] * len(entries))
        return self.evolve(second=second._replace(dot_trace=dot_trace))

    def _weight(self, read: Read) -> Array:
        if self.summed:
            return read(self.stored)
        steps = self.owed.total - read(self.owed.paid)
        if rated := self.owed_by_visits:
            steps += self._own_alpha(read) * (rated.total - read(rated.paid))
        return read(self.stored) + read(self.unscaled) * steps

    def _second_weight(self, read: Read) -> Array:
        """The second weights, before their scale."""
        assert self.second is not None
        owed = self.second.owed
        return read(self.second.stored) + read(self.unscaled) * (owed.total - read(owed.paid))

    def _own_alpha(self, read: Read) -> Array:
        """Each weight keeps the step size of its latest visit for as long as its trace lasts."""
        assert self.visits is not None
        return self._alpha(Clock(jnp.uint32(0), jnp.uint32(0)), jnp.maximum(read(self.visits), 1) - 1)

    def _count(self, observation: Array, output: Index) -> Self:
        paid = self
        for entry in self._entries(observation, output) if self.owed_by_visits else ():
            # A visit changes the weight's α, which must not reach what it is already owed.
            paid = paid._paid(entry, paid.unscaled.get(*entry), restart=False)
        return Estimate._count(paid, observation, output)

    def _paid(self, entry: Index, unscaled: Array, restart: bool) -> Self:
        """The estimate once an entry, whose y is `unscaled`, holds all that it was owed."""
        (owed, steps), rated, second = self.owed.collect(entry, restart), self.owed_by_visits, self.second
        if rated:
            rated, more = rated.collect(entry, restart)
            steps += self._own_alpha(at(entry)) * more
        if second:
            second_owed, second_steps = second.owed.collect(entry, restart)
            second = _added_at(second, [entry], [unscaled * second_steps])._replace(owed=second_owed)
        return self._add_at([entry], [unscaled * steps]).evolve(
            owed=owed, owed_by_visits=rated, second=second
        )

    def _marked(self, observation: Array, output: Index, mark: ArrayLike, replacing: bool) -> Self:
        """With `mark` added to z at the active features, or put there. That counts as their visit."""
        size = jnp.abs(self.scale)
        # Every store passes through the fold's loop, so only that loop needs to wait for the step's reads.
        marked = self.evolve(owed=self.owed._replace(total=after_noted(self.owed.total)))
        marked = marked._folded((size < FOLD_BELOW) | (size > 1 / FOLD_BELOW))
        scale = marked.scale
        for entry in self._entries(observation, output):
            old, (entries, count, is_listed, least_mark) = marked.unscaled.get(*entry), marked.live
            new = after(mark / scale, old) if replacing else old + mark / scale
            if second := marked.second:
                rise = scale * (new - old)
                second = second._replace(
                    dot_trace=second.dot_trace + rise * second.scale * marked._second_weight(at(entry)),
                    trace_squared=second.trace_squared + rise * (2 * scale * old + rise),
                )
            marked, was_listed = (
                marked.evolve(second=second)._paid(entry, old, restart=False),
                is_listed.get(*entry),
            )
            is_listed = is_listed.set(entry, was_listed | 1)
            live = Live(entries.set((count,), *entry), count + (1 - was_listed), is_listed, least_mark)
            marked = marked.evolve(unscaled=marked.unscaled.set(entry, new), live=live)
        return Estimate._count(marked, observation, output)

    def _folded(self, due: ArrayLike, clearing: bool = False) -> Self:
        """If `due`, the same estimate with c = 1, nothing owed, and without the entries that have faded."""
        count, zero = self.live.length, jnp.int32(0)
        due = in_any_lane(jnp.asarray(due), count)

        def fold_next(fold: Fold) -> Fold:
            kept, estimate = when(
                own_turn(fold.place < fold.end),
                lambda now: now[1]._folded_at(fold.place, now[0], clearing),
                (fold.kept, fold.estimate),
            )
            return Fold(fold.place + 1, fold.end, kept, estimate)

        start = Fold(zero, jnp.where(due, count, 0), zero, self)
        _, _, kept, folded = repeat_while(lambda fold: fold.place < fold.end, fold_next, start)

        def restarted(owed: Owed) -> Owed:
            return owed._replace(total=jnp.where(due, 0.0, owed.total))

        return folded.evolve(
            scale=jnp.where(due, 1.0, self.scale),
            live=folded.live._replace(length=jnp.where(due, kept, count)),
            owed=restarted(folded.owed),
            owed_by_visits=folded.owed_by_visits and restarted(folded.owed_by_visits),
            second=folded.second and folded.second._replace(owed=restarted(folded.second.owed)),
        )

    def _folded_at(self, place: Array, kept: Array, clearing: bool) -> tuple[Array, Self]:
        """Fold one live entry. Unless it has faded, it joins the `kept` ones at the start of the list."""
        live = self.live
        entry = (live.entries.get(place),)
        old = self.unscaled.get(*entry)
        paid = self._paid(entry, old, restart=True)
        # A weight near 0 still shows a faint trace, and the derivative at λ = 0 needs one that has just gone.
        rounding = jnp.finfo(old.dtype).eps / 2 * jnp.minimum(jnp.abs(paid.stored.get(*entry)), 1.0)
        is_visible = jnp.abs(old) * jnp.maximum(jnp.abs(self.scale), FOLD_BELOW) > rounding * live.least_mark
        stays = jnp.bool_(False) if clearing else in_any_lane(is_visible, live.length)
        live = live._replace(
            entries=live.entries.set((kept,), *entry), is_listed=live.is_listed.set(entry, stays)
        )
        unscaled = self.unscaled.set(entry, after(jnp.where(stays, self.scale * old, 0.0), old))
        return kept + stays, paid.evolve(unscaled=unscaled, live=live)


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
            scale_remainder=None
            if second.scale_remainder is None
            else jnp.where(is_due(second), 0.0, second.scale_remainder),
        )

    second = second._replace(scale=scale, scale_remainder=rest, dot_trace=(1 - share) * second.dot_trace)
    return repeat_while(is_due, rescale, second)
