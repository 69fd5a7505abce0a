"""A trace over sparse features whose step costs what it touches, however many weights there are.

The trace is kept as z = c · y, so that decaying it changes the number c alone. Moving the weights along it
adds to a total, of which weight i is owed yᵢ · (total − paidᵢ) until its next visit. Once c has drifted far
from 1, it is folded into y, and every weight is paid.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.compiling import current_target, read_together
from jaxtd.core.indexing import Index, Store, when
from jaxtd.core.loops import in_any_lane, own_turn, repeat_while
from jaxtd.core.ordering import after, after_noted, noted
from jaxtd.learners.estimate import Estimate, Gradient, Read, added_at, at, compensated_sum, held_in
from jaxtd.schedules import Clock, counts_visits

FEWEST_WEIGHTS = 128  # With fewer, passing over them all at every step is as fast.
MOST_SWEPT = 400  # weights for each active one, up to which a fold passes over all rather than keep a list
FOLD_BELOW = 2.0**-8  # With a smaller c, what the weights are owed would lose digits.
RESCALE_BELOW = 2.0**-40  # for the second weights, which only have to stay in range


class Cells(NamedTuple):
    """What is kept for each weight: as stores, or as read from them. `None` is what a method does without."""

    unscaled: Any  # y
    paid: Any
    paid_by_visits: Any  # the same for steps before the weight's own α, where that follows its visits
    second: Any  # GTD's h, before its scale
    second_remainder: Any
    second_paid: Any
    is_listed: Any
    weight: Any = None  # These two are the estimate's own stores.
    remainder: Any = None


class Totals(NamedTuple):
    """The steps along y since the last fold."""

    plain: Array
    by_visits: Array | None
    second: Array | None


class Live(NamedTuple):
    """The entries of the trace that may be other than zero."""

    entries: Store  # with a spare place at the end
    length: Array
    least_mark: Array  # the smallest scale that was added, against which an entry is negligible


class Second(NamedTuple):
    """The scale of GTD's second weights, and the inner products that would otherwise cost a pass."""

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

    scale: Array  # c
    cells: Cells
    totals: Totals
    live: Live | None
    second: Second | None

    spans_stores = True

    @staticmethod
    def suits(estimate: Estimate) -> bool:
        """Whether this form is the faster. A GPU would ask the host about every turn of the fold's loop."""
        if estimate.shape is None or estimate.optimizer or current_target() == "accelerator":
            return False
        return len(estimate.stored.value) >= FEWEST_WEIGHTS

    @classmethod
    def of(cls, estimate: Estimate, second: bool, active: int) -> Self:
        """`estimate`, with an empty trace. An observation has `active` of its weights."""
        size, zero, one = len(estimate.stored.value), jnp.zeros(()), jnp.ones(())
        zeros, lists = Store(jnp.zeros(size)), size > MOST_SWEPT * active
        by_visits, compensated = counts_visits(estimate.alpha), second and estimate.compensated
        wanted = True, True, by_visits, second, compensated, second
        cells = [zeros if needed else None for needed in wanted]
        return cls.unchecked(
            **vars(estimate),
            scale=one,
            cells=Cells._make([*cells, Store(jnp.zeros(size, jnp.uint8)) if lists else None, None, None]),
            totals=Totals(zero, zero if by_visits else None, zero if second else None),
            live=Live(Store(jnp.zeros(size + 1, jnp.int32)), jnp.int32(0), one) if lists else None,
            second=Second(one, zero if compensated else None, zero, zero) if second else None,
        )

    @property
    def weights(self) -> Array:
        return self._weight(_whole).reshape(self.shape)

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
        size, live = jnp.abs(scale), self.live
        if live:
            live = live._replace(
                least_mark=jnp.where((size > 0) & (size < live.least_mark), size, live.least_mark)
            )
        return self.evolve(live=live)._marked(observation, output, scale, replacing=False)

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        return self._marked(observation, output, 1.0, replacing=True)

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        return noted(self.scale * self._sum(held_in(self.cells.unscaled), observation, output))

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        by_visits = self.totals.by_visits is not None
        moved = (
            self._along("by_visits", error) if by_visits else self._along("plain", self._alpha(clock) * error)
        )
        for scale, observation, output in terms:
            entries = self._entries(observation, output)
            alphas = [self._own_alpha(at(entry)) if by_visits else self._alpha(clock) for entry in entries]
            moved = moved._add_at(entries, [alpha * scale for alpha in alphas])
        return moved

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        moved = self._along("plain", of_trace)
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
        return noted(self._sum(self._second_weight, observation, output))

    def trace_dot_second(self) -> Array:
        return super().trace_dot_second() if self.second is None else self.second.dot_trace

    def update_second(
        self, step: ArrayLike, error: ArrayLike, *terms: Gradient, leak: ArrayLike | None = None
    ) -> Self:
        moved = self if leak is None or self.second is None else self._shrunk(jnp.multiply(step, leak))
        if moved.second is None:
            return super().update_second(step, error)
        second, cells, along = moved.second, moved.cells, jnp.multiply(step, error)
        dot_trace = second.dot_trace + along * second.trace_squared
        for scale, observation, output in terms:
            entries, increment = self._entries(observation, output), jnp.multiply(step, scale)
            dot_trace += increment * self.trace_dot(observation, output)
            increments = [increment / second.scale] * len(entries)
            stored, remainder = added_at(cells.second, cells.second_remainder, entries, increments)
            cells = cells._replace(second=stored, second_remainder=remainder)
        moved = moved._along("second", along / second.scale)
        return moved.evolve(cells=cells, second=second._replace(dot_trace=dot_trace))

    def _along(self, total: str, step: ArrayLike) -> Self:
        """With one of the totals moved by step · z."""
        more = {total: getattr(self.totals, total) + step * self.scale}
        return self.evolve(totals=self.totals._replace(**more))

    def _weight(self, read: Read) -> Array:
        return read(self.stored) if self.summed else read(self.stored) + self._owed(read)

    def _owed(self, read: Read) -> Array:
        steps = self.totals.plain - read(self.cells.paid)
        if self.totals.by_visits is not None:
            steps += self._own_alpha(read) * (self.totals.by_visits - read(self.cells.paid_by_visits))
        return read(self.cells.unscaled) * steps

    def _own_alpha(self, read: Read) -> Array:
        """Each weight keeps the step size of its latest visit for as long as its trace lasts."""
        assert self.visits is not None
        return self._alpha(Clock(jnp.uint32(0), jnp.uint32(0)), jnp.maximum(read(self.visits), 1) - 1)

    def _second_weight(self, read: Read) -> Array:
        assert self.second is not None
        return self.second.scale * (read(self.cells.second) + self._second_owed(read))

    def _second_owed(self, read: Read) -> Array:
        assert self.totals.second is not None
        return read(self.cells.unscaled) * (self.totals.second - read(self.cells.second_paid))

    def _paid(self, read: Read) -> Cells:
        """The cells that `read` picks out, once their weights hold all that they were owed."""
        cells, (plain, by_visits, second) = self.cells, self.totals
        weight, remainder = self._add(
            read(self.stored), self.remainder and read(self.remainder), self._owed(read)
        )
        sums: tuple[Any, Any] = None, None
        if second is not None:
            rest = cells.second_remainder and read(cells.second_remainder)
            sums = compensated_sum(read(cells.second), rest, self._second_owed(read))
        return Cells(read(cells.unscaled), plain, by_visits, *sums, second, None, weight, remainder)

    def _written(self, new: Cells, write: Callable[[Store, Any], Store]) -> Self:
        """The estimate after `write(store, value)` for each of the `new` values that is not `None`."""
        stores = self.cells._replace(weight=self.stored, remainder=self.remainder)
        cells = Cells._make(
            old if value is None else write(old, value) for old, value in zip(stores, new, strict=True)
        )
        own = cells._replace(weight=None, remainder=None)
        return self.evolve(stored=cells.weight, remainder=cells.remainder, cells=own)

    def _set(self, entries: list[Index], cells: list[Cells]) -> Self:
        changed = self
        for entry, new in zip(entries, cells, strict=True):
            changed = changed._written(new, lambda store, value, entry=entry: store.set(entry, value))  # type: ignore[misc]
        return changed

    def _count(self, observation: Array, output: Index) -> Self:
        if self.totals.by_visits is None:
            return super()._count(observation, output)
        # A visit changes the weight's α, which must not reach what it is already owed.
        entries = self._entries(observation, output)
        paid = self._set(entries, read_together(lambda: [self._paid(at(entry)) for entry in entries]))
        return Estimate._count(paid, observation, output)

    def _marked(self, observation: Array, output: Index, mark: ArrayLike, replacing: bool) -> Self:
        """With `mark` added to z at the active features, or put there. That counts as their visit."""
        size, entries = jnp.abs(self.scale), self._entries(observation, output)
        # Every store passes through the fold's loop, so only that loop needs to wait for the step's reads.
        old = self.evolve(totals=self.totals._replace(plain=after_noted(self.totals.plain)))
        old = old._folded((size < FOLD_BELOW) | (size > 1 / FOLD_BELOW))
        live, second, unscaled_mark = old.live, old.second, mark / old.scale

        def marked(read: Read) -> tuple[Cells, Any, Any]:
            cells = old._paid(read)
            new = cells._replace(unscaled=unscaled_mark if replacing else cells.unscaled + unscaled_mark)
            was_listed, rises = live and read(old.cells.is_listed), None
            if second:
                before, rise = old.scale * cells.unscaled, old.scale * (new.unscaled - cells.unscaled)
                rises = rise * old._second_weight(read), rise * (2 * before + rise)
            return new._replace(is_listed=None if was_listed is None else was_listed | 1), was_listed, rises

        cells, listings, rises = zip(
            *read_together(lambda: [marked(at(entry)) for entry in entries]), strict=True
        )
        for entry, was_listed, rise in zip(entries, listings, rises, strict=True):
            if live:
                live = live._replace(
                    entries=live.entries.set((live.length,), *entry), length=live.length + 1 - was_listed
                )
            if second:
                second = second._replace(
                    dot_trace=second.dot_trace + rise[0], trace_squared=second.trace_squared + rise[1]
                )
        return Estimate._count(
            old._set(entries, list(cells)).evolve(live=live, second=second), observation, output
        )

    def _folded(self, due: ArrayLike, clearing: bool = False) -> Self:
        """If `due`, the same estimate with c = 1, nothing owed, and without the entries that have faded."""
        zero, due = jnp.int32(0), jnp.asarray(due)
        due = in_any_lane(due, self.live.length) if self.live else due

        def fold_next(fold: Fold) -> Fold:
            def change(now: tuple[Array, Self]) -> tuple[Array, Self]:
                kept, estimate = now
                return (
                    estimate._folded_at(fold.place, kept, clearing)
                    if estimate.live
                    else (kept, estimate._swept())
                )

            mine = own_turn(fold.place < fold.end)
            return Fold(fold.place + 1, fold.end, *when(mine, change, (fold.kept, fold.estimate)))

        start = Fold(
            zero, jnp.where(due, self.live.length if self.live else 1, 0).astype(jnp.int32), zero, self
        )
        _, _, kept, folded = repeat_while(lambda fold: fold.place < fold.end, fold_next, start)
        return folded.evolve(
            scale=jnp.where(due, 1.0, self.scale),
            totals=jax.tree.map(lambda total: jnp.where(due, 0.0, total), self.totals),
            live=folded.live and folded.live._replace(length=jnp.where(due, kept, folded.live.length)),
        )

    def _folded_at(self, place: Array, kept: Array, clearing: bool) -> tuple[Array, Self]:
        """Fold one live entry. Unless it has faded, it joins the `kept` ones at the start of the list."""
        live = self.live
        assert live is not None
        entry = (live.entries.get(place),)

        def folded() -> Cells:
            cells = _restarted(self._paid(at(entry)), jnp.zeros(()))
            faintest = jnp.finfo(self.scale.dtype).eps / 2 * live.least_mark
            if self.outputs:  # However faint, a trace decides between actions whose values are near 0.
                faintest *= jnp.minimum(jnp.abs(cells.weight), 1.0)
            # The derivative at λ = 0 needs an entry that has only just gone.
            size = jnp.abs(cells.unscaled * jnp.where(self.scale == 0, 1.0, self.scale))
            stays = jnp.bool_(False) if clearing else in_any_lane(size > faintest, live.length)
            return cells._replace(
                unscaled=jnp.where(stays, self.scale * cells.unscaled, 0.0), is_listed=stays
            )

        cells = read_together(folded)
        listed = live._replace(entries=live.entries.set((kept,), *entry))
        return kept + cells.is_listed, self._set([entry], [cells]).evolve(live=listed)

    def _swept(self) -> Self:
        """Fold every entry at once."""
        cells = self._paid(_whole)
        zero = jnp.zeros(())
        for sums in (cells.weight, cells.remainder, cells.second, cells.second_remainder):
            zero = zero if sums is None else after(zero, Store(sums).get(0))
        cells = _restarted(cells, zero)._replace(unscaled=after(self.scale, zero) * cells.unscaled)
        return self._written(
            cells, lambda store, value: store.overwrite(jnp.broadcast_to(value, store.value.shape))
        )

    def _shrunk(self, share: Array) -> Self:
        """h ← (1 − share) h. That passes over h only rarely, when its scale is nearly out of range."""
        second = self.second
        assert second is not None
        scale, rest = compensated_sum(second.scale, second.scale_remainder, -share * second.scale)

        def is_due(estimate: Any) -> Array:
            size = jnp.abs(estimate.second.scale)
            return (size < RESCALE_BELOW) | (size > 1 / RESCALE_BELOW)

        def rescale(estimate: Any) -> Any:
            second, cells, due = estimate.second, estimate.cells, is_due(estimate)
            factor = jnp.where(due, second.scale, 1.0)
            stores = {name: getattr(cells, name) for name in ("second", "second_remainder", "second_paid")}
            rest = None if second.scale_remainder is None else jnp.where(due, 0.0, second.scale_remainder)
            return estimate.evolve(
                cells=cells._replace(
                    **{name: s and s.overwrite(factor * s.value) for name, s in stores.items()}
                ),
                totals=estimate.totals._replace(second=factor * estimate.totals.second),
                second=second._replace(scale=jnp.where(due, 1.0, second.scale), scale_remainder=rest),
            )

        second = second._replace(scale=scale, scale_remainder=rest, dot_trace=(1 - share) * second.dot_trace)
        return repeat_while(is_due, rescale, self.evolve(second=second))


def _whole(store: Store) -> Array:
    return store.value


def _restarted(cells: Cells, zero: Array) -> Cells:
    """Cells that have been paid up to totals of 0."""
    names = "paid", "paid_by_visits", "second_paid"
    return cells._replace(**{name: zero for name in names if getattr(cells, name) is not None})
