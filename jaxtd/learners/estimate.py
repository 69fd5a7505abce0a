"""A value function being learned: its weights, and how an update reaches them."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add, methodcaller
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.compiling import read_together
from jaxtd.core.indexing import Index, Store
from jaxtd.learners.optimizers import Optimizer
from jaxtd.parts import Part, field
from jaxtd.schedules import Clock, counts_visits, current
from jaxtd.values.base import Representation

Read = Callable[[Store], Array]  # picks the same places out of any store that is like the weights
Vector = Callable[[Read], Array]  # a vector like the weights, which may be made of several stores


class Gradient(NamedTuple):
    """scale · ∇v̂(s), or scale · ∇q̂(s, a), as a term of an update. It is never written out if sparse."""

    scale: ArrayLike
    observation: Array
    output: Index = ()


class Estimate(Part):
    """Weights, with all that differs between tables, features, networks, step-size schedules and optimizers.

    An algorithm that reaches its weights and trace through these methods is written once for all of those,
    and is as fast as a built-in one. Get one from `TDLearner.new_estimate`. A method that changes anything
    returns a new estimate. `output` is `()` for a state's value and `(action,)` for an action's.
    """

    representation: Representation
    context: Any
    outputs: tuple[int, ...]
    stored: Store
    # Sparse weights have this shape but are kept flat: a loop over rows of a few actions does not vectorize.
    shape: tuple[int, ...] | None = field(None, static=True)
    alpha: Any
    alpha_shares: int = 1  # α is divided by this, where the active weights share it.
    optimizer: Optimizer | None = None
    optimizer_state: Any = None
    visits: Store | None = None  # updates so far, for each weight
    state_visits: Store | None = None  # the same for each state, where states share their actions' weights
    # Increments that the weights do not hold yet: a whole episode's if `summed`, and what rounding lost if
    # `compensated`, without which a small step stops moving a float32 weight.
    remainder: Store | None = None
    summed: bool = False
    compensated: bool = False
    # Where the stores hold two sparse estimates end to end, which of them this is.
    side: Any = None

    spans_stores: ClassVar[bool] = False  # A weight is worked out from several stores.

    @property
    def weights(self) -> Any:
        """The weights, as the representation lays them out."""
        return self.stored.value if self.shape is None else self._own(self.stored.value).reshape(self.shape)

    def with_weights(self, weights: Any) -> Self:
        """An estimate that starts from `weights`, laid out as the representation does."""

        def fit(old: Array, new: ArrayLike) -> Array:
            if jnp.shape(new := jnp.asarray(new, old.dtype)) != old.shape:
                raise InputError(f"the weights must have shape {old.shape}, not {jnp.shape(new)}")
            return new if self.shape is None else new.ravel()

        return self.evolve(stored=self.stored.overwrite(jax.tree.map(fit, self.weights, weights)))

    def values(self, observation: Array) -> Array:
        """v̂(s), or q̂(s, ·)."""
        if self.shape is None:
            return self.representation.apply(self.context, self.stored.value, observation)
        return self._sums(self._weight, observation)

    def value(self, observation: Array, output: Index = ()) -> Array:
        """v̂(s), or q̂(s, a)."""
        self._check(output)
        if self.shape is None:
            return self.representation.value(self.context, self.stored.value, observation, output)
        return self._sum(self._weight, observation, output)

    def gradient(self, observation: Array, output: Index = ()) -> Any:
        """∇v̂(s) or ∇q̂(s, a), shaped like `weights`: the feature vector, where values are linear."""
        self._check(output)
        return self.representation.gradient(self.context, self.weights, observation, output)

    def step_size(self, clock: Clock, observation: Array, output: Index = ()) -> Array:
        """α for an update of this state or pair."""
        if self.visits is None or not counts_visits(self.alpha):
            return self._alpha(clock)
        return self._alpha(clock, self.visits.get(*self._entries(observation, output)[0]))

    def visits_to(self, observation: Array) -> Array:
        """The updates so far of this state, over all its actions. They are counted if a schedule needs it."""
        if self.state_visits is not None:
            return self.state_visits.get(self._place(observation, self.state_visits)).astype(float)
        if self.visits is None:
            raise InputError("visits are counted only where one of the learner's schedules runs on them")
        active = len(self._entries(observation, (0,) * len(self.outputs)))
        return self._sums(held_in(self.visits), observation).sum() / active

    def update(self, clock: Clock, error: ArrayLike, observation: Array, output: Index = ()) -> Self:
        """w ← w + α · error · ∇v̂. A sparse representation pays only for its active entries."""
        if self.optimizer or self.shape is None:
            direction = scaled(error, self.gradient(observation, output))
            return self.update_along(clock, direction, observation, output)
        entries = self._entries(observation, output)
        visits = [self.visits and self.visits.get(*entry) for entry in entries]
        increments = [self._alpha(clock, count) * error for count in visits]
        return self._add_at(entries, increments)._count(observation, output)

    def update_along(self, clock: Clock, direction: Any, observation: Array, output: Index = ()) -> Self:
        """w ← w + α · direction, for any vector like `weights`, as an update of this state or pair."""
        direction = direction if self.shape is None else direction.ravel()
        return self._count(observation, output)._follow(clock, direction)

    def end_episode(self) -> Self:
        """Apply an episode's summed increments, and clear any trace."""
        if self.remainder is None or not self.summed:
            return self
        weights = added(self.stored.value, self.remainder.value)
        lost = jax.tree.map(_lost, self.stored.value, self.remainder.value, weights)
        lost = lost if self.compensated else zeros_like(lost)
        return self.evolve(stored=self.stored.overwrite(weights), remainder=self.remainder.overwrite(lost))

    # The trace z, of an estimate from `new_estimate(space, rng, trace=True)`.

    def decay_trace(self, factor: ArrayLike) -> Self:
        """z ← factor · z."""
        _lacks("trace")

    def add_to_trace(self, observation: Array, output: Index = (), scale: ArrayLike = 1.0) -> Self:
        """z ← z + scale · ∇v̂. This counts as the visit to the state or pair."""
        _lacks("trace")

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        """z ← x wherever a feature x is active. This counts as the visit to the state or pair."""
        _lacks("trace")

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        """zᵀ∇v̂."""
        _lacks("trace")

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        """w ← w + α (error · z + Σ terms)."""
        _lacks("trace")

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        """w ← w + of_trace · z + Σ terms, with no step size and no optimizer."""
        _lacks("trace")

    # The second weights h of gradient methods, from `new_estimate(space, rng, second=True)`.

    def second_dot(self, observation: Array, output: Index = ()) -> Array:
        """hᵀ∇v̂."""
        _lacks("second")

    def trace_dot_second(self) -> Array:
        """zᵀh."""
        _lacks("second")

    def update_second(
        self, step: ArrayLike, error: ArrayLike, *terms: Gradient, leak: ArrayLike | None = None
    ) -> Self:
        """h ← h + step (error · z − leak · h + Σ terms)."""
        _lacks("second")

    def _alpha(self, clock: Clock, visits: Array | None = None) -> Array:
        alpha = current(self.alpha, clock, visits)
        return alpha if self.alpha_shares == 1 else alpha / self.alpha_shares

    def _follow(self, clock: Clock, direction: Any) -> Self:
        """w ← w + α · direction, or what the optimizer makes of it, once the visit has been counted."""
        # Each weight keeps the step size of its latest visit for as long as its trace lasts.
        alpha = self._alpha(clock, self.visits and jnp.maximum(self.visits.value, 1) - 1)
        if not self.optimizer:
            return self._add_everywhere(scaled(alpha, direction))
        update = self.optimizer.build(alpha).update
        increments, state = update(scaled(-1.0, direction), self.optimizer_state, self.stored.value)
        return self.evolve(optimizer_state=state)._add_everywhere(increments)

    def _add_everywhere(self, increments: Any) -> Self:
        if self.remainder is None:
            return self.evolve(stored=self.stored.overwrite(added(self.stored.value, increments)))
        pairs = jax.tree.map(self._add, self.stored.value, self.remainder.value, increments)
        weights, rest = jax.tree.transpose(jax.tree.structure(increments), None, pairs)
        return self.evolve(stored=self.stored.overwrite(weights), remainder=self.remainder.overwrite(rest))

    def _add_at(self, entries: list[Index], increments: list[Array]) -> Self:
        if self.summed and self.remainder:
            return self.evolve(remainder=added_at(self.remainder, None, entries, increments)[0])
        stored, remainder = added_at(self.stored, self.remainder, entries, increments)
        return self.evolve(stored=stored, remainder=remainder)

    def _add(self, weight: Array, rest: Any, increment: Array) -> tuple[Array, Any]:
        if rest is not None and self.summed:
            return weight, rest + increment
        return compensated_sum(weight, rest, increment)

    def _count(self, observation: Array, output: Index) -> Self:
        """Count an update of this state or pair, if a schedule needs that."""
        visits, by_state = self.visits, self.state_visits
        return self.evolve(
            visits=visits and visits.change(self._entries(observation, output), _one_more),
            state_visits=by_state and by_state.change([(self._place(observation, by_state),)], _one_more),
        )

    def _weight(self, read: Read) -> Array:
        """The sparse weights that `read` picks out."""
        return read(self.stored)

    def _sum(self, vector: Vector, observation: Array, output: Index) -> Array:
        return self._total(vector, [at(entry) for entry in self._entries(observation, output)])

    def _sums(self, vector: Vector, observation: Array) -> Array:
        """`_sum` for every output."""
        if not self.outputs:
            return self._sum(vector, observation, ())
        if self.shape is None or self.shape[1:] != self.outputs:
            return jnp.stack([self._sum(vector, observation, (action,)) for action in range(*self.outputs)])
        firsts = self._entries(observation, (0,))
        return self._total(vector, [methodcaller("get_span", *first, *self.outputs) for first in firsts])

    def _total(self, vector: Vector, reads: list[Read]) -> Array:
        if len(reads) == 1 and not self.spans_stores:
            return vector(reads[0]).astype(float)
        return read_together(lambda: reduce(add, [vector(read).astype(float) for read in reads]))

    def _entries(self, observation: Array, output: Index) -> list[Index]:
        assert self.shape is not None
        self._check(output)
        positions = self.representation.positions(self.context, self.shape, observation, output)
        return [(self._place(position, self.stored),) for position in positions]

    def _check(self, output: Index) -> None:
        if not isinstance(output, tuple) or len(output) != len(self.outputs):
            wanted = "(action,), such as `self.output(t.action)`" if self.outputs else "() for state values"
            raise InputError(f"output must be {wanted}")

    def _place(self, position: Array, store: Store) -> Array:
        return position if self.side is None else position + self.side * (len(store.value) // 2)

    def _own(self, flat: Array) -> Array:
        assert self.shape is not None
        size = math.prod(self.shape)
        return flat if self.side is None else jax.lax.dynamic_slice_in_dim(flat, self.side * size, size)


def at(entry: Index) -> Read:
    """Reads one entry."""
    return lambda store: store.get(*entry)


def held_in(store: Store) -> Vector:
    """The vector that is just `store`."""
    return lambda read: read(store)


def compensated_sum(total: Array, rest: Array | None, increment: Array) -> tuple[Array, Any]:
    """Kahan's sum: the new total, and the `rest` that it could not hold. With no rest, a plain sum."""
    if rest is None:
        return total + increment, None
    owed = rest + increment
    new = total + owed
    return new, _lost(total, owed, new)


def added_at(
    store: Store, remainder: Store | None, entries: list[Index], increments: list[Array]
) -> tuple[Store, Store | None]:
    """`compensated_sum` at each of some distinct entries."""
    for entry, increment in zip(entries, increments, strict=True):
        total, rest = compensated_sum(store.get(*entry), remainder and remainder.get(*entry), increment)
        store, remainder = store.set(entry, total), remainder and remainder.set(entry, rest)
    return store, remainder


def scaled(factor: ArrayLike, tree: Any) -> Any:
    """factor · tree."""
    return jax.tree.map(lambda leaf: factor * leaf, tree)


def added(tree: Any, other: Any) -> Any:
    """tree + other."""
    return jax.tree.map(jnp.add, tree, other)


def zeros_like(tree: Any) -> Any:
    """0 · tree."""
    return jax.tree.map(jnp.zeros_like, tree)


def _one_more(count: Array) -> Array:
    return jnp.maximum(count, count + 1)  # It stays at its largest value, where it would wrap.


def _lost(total: Array, increment: Array, rounded: Array) -> Array:
    return increment - (rounded - total)


def _lacks(option: str) -> NoReturn:
    raise InputError(
        f"this estimate was made without `{option}`; use new_estimate(space, rng, {option}=True)"
    )
