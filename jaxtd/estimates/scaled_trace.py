"""A trace over sparse features whose step costs what it touches, however many weights there are.

The trace is kept as z = c · y, so that decaying it changes the number c alone. Moving the weights along it
adds to a total, of which weight i is owed yᵢ · (total − paidᵢ) until its next visit. Once c has drifted far
from 1, it is folded into y, and every weight is paid.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.compiling import read_together
from jaxtd.core.indexing import Index, Store, when
from jaxtd.core.loops import in_any_lane, own_turn, repeat_while
from jaxtd.core.ordering import after, after_noted, noted
from jaxtd.estimates.estimate import Estimate, Gradient, Read, at, held_in, whole
from jaxtd.estimates.rules import refuse_direction
from jaxtd.estimates.vectors import Weights
from jaxtd.schedules import Clock

FOLD_BELOW = 2.0**-8  # With a smaller c, what the weights are owed would lose digits.
NO_CLOCK = Clock(0, 0)  # type: ignore[arg-type]  # for an α that does not run on one

Cells = dict[str, Any]  # what some of the estimate's stores, by name, are to hold for some weights


class Live(NamedTuple):
    """The entries of the trace that may be other than zero."""

    entries: Store  # with a spare place at the end
    length: Array
    least_mark: Array  # the smallest scale that was added, against which an entry is negligible


class Fold(NamedTuple):
    """A pass over the live entries."""

    place: Array
    end: Array
    kept: Array
    estimate: Any


class ScaledTrace(Estimate):
    """An estimate with a trace, for a sparse representation."""

    scale: Array  # c
    unscaled: Store  # y
    total: Array  # of the steps along y since the last fold
    paid: Store
    # The same for steps that each weight takes at a step size of its own.
    own_total: Array | None = None
    own_paid: Store | None = None
    live: Live | None = None
    is_listed: Store | None = None
    size: Array | None = None  # ‖z‖₁, for an update rule

    spans_stores = True
    folds = True
    _ledgers: ClassVar[dict[str, str]] = {"total": "paid", "own_total": "own_paid"}

    @classmethod
    def of(cls, estimate: Estimate, listed: bool) -> Self:
        """`estimate`, with an empty trace. If `listed`, a fold visits only a list of its live entries."""
        weights, zero, one = len(estimate.stored.value), jnp.zeros(()), jnp.ones(())
        zeros = Store(jnp.zeros(weights))
        fields = {"scale": one, "unscaled": zeros, "total": zero, "paid": zeros}
        if estimate._alpha_by_visits or estimate.optimizer_state is not None:
            fields |= {"own_total": zero, "own_paid": zeros}
        if listed:
            live = Live(Store(jnp.zeros(weights + 1, jnp.int32)), jnp.int32(0), one)
            fields |= {"live": live, "is_listed": Store(jnp.zeros(weights, jnp.uint8))}
        return cls.unchecked(**vars(estimate), **fields, size=None if estimate.optimizer is None else zero)

    @property
    def weights(self) -> Array:
        return self._weight(whole).reshape(self.shape)

    @property
    def trace(self) -> Array:
        return noted(self.scale * self.unscaled.value).reshape(self.shape)

    def with_weights(self, weights: Weights) -> Self:
        return Estimate.with_weights(self._folded(True), weights)

    def values(self, observation: Array) -> Array:
        return noted(super().values(observation))

    def value(self, observation: Array, output: Index = ()) -> Array:
        return noted(super().value(observation, output))

    def decay_trace(self, factor: ArrayLike) -> Self:
        size = None if self.size is None else jnp.abs(factor) * self.size
        return self.evolve(scale=self.scale * factor, size=size)

    def add_to_trace(self, observation: Array, output: Index = (), scale: ArrayLike = 1.0) -> Self:
        mark, live = jnp.abs(scale), self.live
        if live is not None:
            live = live._replace(
                least_mark=jnp.where((mark > 0) & (mark < live.least_mark), mark, live.least_mark)
            )
        return self.evolve(live=live)._marked(observation, output, scale, replacing=False)

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        return self._marked(observation, output, 1.0, replacing=True)

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        return noted(self.scale * self._sum(held_in(self.unscaled), observation, output))

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        if self.optimizer is not None and self.size is not None:
            if terms:
                refuse_direction(self.optimizer)
            error = self._limited(clock, error, self.size)
        by_visits = self._alpha_by_visits
        moved = (
            self._along("own_total", error) if by_visits else self._along("total", self._alpha(clock) * error)
        )
        for scale, observation, output in terms:
            entries = self._entries(observation, output)
            alphas = [self._own_alpha(at(entry)) if by_visits else self._alpha(clock) for entry in entries]
            moved = moved._add_at(entries, [alpha * scale for alpha in alphas])
        return moved

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        moved = self._along("total", of_trace)
        for scale, observation, output in terms:
            entries = self._entries(observation, output)
            moved = moved._add_at(entries, [jnp.asarray(scale)] * len(entries))
        return moved

    def end_episode(self) -> Self:
        zero = jnp.zeros(())
        cleared = self.evolve(scale=zero, size=None if self.size is None else zero)
        return Estimate.end_episode(cleared._folded(True, clearing=True))

    def _along(self, total: str, step: ArrayLike) -> Self:
        """With one of the totals moved by step · z."""
        return self.evolve(**{total: getattr(self, total) + step * self.scale})

    @property
    def _totals(self) -> dict[str, str]:
        """The totals that it keeps, and for each the store of how much of it each weight has been paid."""
        return {total: paid for total, paid in self._ledgers.items() if getattr(self, total) is not None}

    def _weight(self, read: Read) -> Array:
        return read(self.stored) if self.summed else read(self.stored) + self._owed(read)

    def _owed(self, read: Read) -> Array:
        steps = self.total - read(self.paid)
        if self.own_paid is not None:
            steps += self._own_alpha(read) * (self.own_total - read(self.own_paid))
        return read(self.unscaled) * steps

    def _own_alpha(self, read: Read) -> Array:
        """Each weight keeps the step size of its latest visit for as long as its trace lasts."""
        assert self.visits is not None
        return self._alpha(NO_CLOCK, jnp.maximum(read(self.visits), 1) - 1)

    def _sums_paid(self, read: Read) -> Cells:
        """The sums that `read` picks out, once they hold all that they were owed."""
        weights, rest = self._added(read, self._owed(read))
        return {"stored": weights, "remainder": rest}

    def _paid(self, read: Read) -> Cells:
        return self._sums_paid(read) | {paid: getattr(self, total) for total, paid in self._totals.items()}

    def _rises(self, read: Read, before: Array, rise: Array) -> dict[str, Array]:
        """What each number that sums over the trace gains, as one entry of z rises from `before`."""
        return {} if self.size is None else {"size": jnp.abs(before + rise) - jnp.abs(before)}

    def _written(self, cells: Cells, write: Callable[[Store, Any], Store]) -> Self:
        """The estimate after `write(store, value)` for each of the `cells` that it keeps."""
        kept = {name: value for name, value in cells.items() if value is not None}
        return self.evolve(**{name: write(getattr(self, name), value) for name, value in kept.items()})

    def _set(self, entry: Index, cells: Cells) -> Self:
        return self._written(cells, lambda store, value: store.set(entry, value))

    def _changed_at(self, entries: list[Index], change: Callable[[Read], Cells]) -> Self:
        """The estimate with `change(read)` at each of some distinct entries."""
        changed = self
        all_cells = read_together(lambda: [change(at(entry)) for entry in entries])
        for entry, cells in zip(entries, all_cells, strict=True):
            changed = changed._set(entry, cells)
        return changed

    def _count(self, observation: Array, output: Index) -> Self:
        if not self._alpha_by_visits:
            return super()._count(observation, output)
        # A visit changes the weight's α, which must not reach what it is already owed.
        paid = self._changed_at(self._entries(observation, output), self._paid)
        return Estimate._count(paid, observation, output)

    def _marked(self, observation: Array, output: Index, mark: ArrayLike, replacing: bool) -> Self:
        """With `mark` added to z at the active features, or put there. That counts as their visit."""
        scale, entries = jnp.abs(self.scale), self._entries(observation, output)
        # Every store passes through the fold's loop, so only that loop needs to wait for the step's reads.
        old = self.evolve(total=after_noted(self.total))._folded(
            (scale < FOLD_BELOW) | (scale > 1 / FOLD_BELOW)
        )
        unscaled_mark = mark / old.scale

        def marked(read: Read) -> tuple[Cells, Any, dict[str, Array]]:
            before = read(old.unscaled)
            now = unscaled_mark if replacing else before + unscaled_mark
            cells = old._paid(read) | {"unscaled": now}
            rises = old._rises(read, old.scale * before, old.scale * (now - before))
            if old.is_listed is None:
                return cells, None, rises
            was_listed = read(old.is_listed)
            return cells | {"is_listed": was_listed | 1}, was_listed, rises

        new = old
        changes = read_together(lambda: [marked(at(entry)) for entry in entries])
        for entry, (cells, was_listed, rises) in zip(entries, changes, strict=True):
            new = new._set(entry, cells).evolve(**{name: getattr(new, name) + rises[name] for name in rises})
            if (live := new.live) is not None:
                listed = live.entries.set((live.length,), *entry)
                new = new.evolve(live=live._replace(entries=listed, length=live.length + 1 - was_listed))
        return Estimate._count(new, observation, output)

    def _folded(self, due: ArrayLike, clearing: bool = False) -> Self:
        """If `due`, the same estimate with c = 1, nothing owed, and without the entries that have faded."""
        zero, due = jnp.int32(0), jnp.asarray(due)
        if self.live is not None:
            due = in_any_lane(due, self.live.length)

        def fold_next(fold: Fold) -> Fold:
            def change(now: tuple[Array, Self]) -> tuple[Array, Self]:
                kept, estimate = now
                if estimate.live is None:
                    return kept, estimate._swept()
                return estimate._folded_at(fold.place, kept, clearing)

            mine = own_turn(fold.place < fold.end)
            return Fold(fold.place + 1, fold.end, *when(mine, change, (fold.kept, fold.estimate)))

        turns = jnp.where(due, 1 if self.live is None else self.live.length, 0).astype(jnp.int32)
        _, _, kept, folded = repeat_while(
            lambda fold: fold.place < fold.end, fold_next, Fold(zero, turns, zero, self)
        )
        if folded.live is not None:
            folded = folded.evolve(live=folded.live._replace(length=jnp.where(due, kept, folded.live.length)))
        totals = {total: jnp.where(due, 0.0, getattr(self, total)) for total in self._totals}
        return folded.evolve(scale=jnp.where(due, 1.0, self.scale), **totals)

    def _folded_at(self, place: Array, kept: Array, clearing: bool) -> tuple[Array, Self]:
        """Fold one live entry. Unless it has faded, it joins the `kept` ones at the start of the list."""
        live = self.live
        assert live is not None
        entry = (live.entries.get(place),)

        def folded() -> Cells:
            cells = self._sums_paid(at(entry)) | dict.fromkeys(self._totals.values(), jnp.zeros(()))
            unscaled = self.unscaled.get(*entry)
            faintest = jnp.finfo(self.scale.dtype).eps / 2 * live.least_mark
            if self.outputs:  # However faint, a trace decides between actions whose values are near 0.
                faintest *= jnp.minimum(jnp.abs(cells["stored"]), 1.0)
            # The derivative at λ = 0 needs an entry that has only just gone.
            size = jnp.abs(unscaled * jnp.where(self.scale == 0, 1.0, self.scale))
            stays = jnp.bool_(False) if clearing else in_any_lane(size > faintest, live.length)
            return cells | {"unscaled": jnp.where(stays, self.scale * unscaled, 0.0), "is_listed": stays}

        cells = read_together(folded)
        listed = live._replace(entries=live.entries.set((kept,), *entry))
        return kept + cells["is_listed"], self._set(entry, cells).evolve(live=listed)

    def _swept(self) -> Self:
        """Fold every entry at once."""
        cells, zero = self._sums_paid(whole), jnp.zeros(())
        for sums in jax.tree.leaves(cells):  # What these read is overwritten only after them.
            zero = after(zero, Store(sums).get(0))
        cells |= dict.fromkeys(self._totals.values(), jnp.broadcast_to(zero, self.paid.value.shape))
        return self._written(
            cells | {"unscaled": after(self.scale, zero) * self.unscaled.value}, Store.overwrite
        )
