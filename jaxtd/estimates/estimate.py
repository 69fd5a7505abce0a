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
from jaxtd.estimates.moments import RewardScale, RunningMoments
from jaxtd.estimates.rules import UpdateRule
from jaxtd.estimates.sums import compensated_sum
from jaxtd.estimates.vectors import Weights, absolute_sum, added, scaled, zeros_like
from jaxtd.parts import Part, field
from jaxtd.schedules import Clock, Schedule, counts_visits, current
from jaxtd.values.base import Representation

Visit = tuple[Array, Index]  # an observation and an output: S, or S and A
Read = Callable[[Store], Any]  # picks the same places out of any store that is like the weights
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
    alpha: ArrayLike | Schedule
    alpha_shares: int = 1  # α is divided by this, where the active weights share it.
    optimizer: UpdateRule | None = None
    optimizer_state: Store | None = None  # the rule's numbers, unless it takes plain steps
    visits: Store | None = None  # updates so far, for each weight
    state_visits: Store | None = None  # the same for each state, where states share their actions' weights
    # Increments that the weights do not hold yet: a whole episode's if `summed`, and what rounding lost if
    # `compensated`, without which a small step stops moving a float32 weight.
    remainder: Store | None = None
    summed: bool = False
    compensated: bool = False
    side: ArrayLike | None = None  # Where the stores hold two sparse estimates end to end, which this is.
    observed: RunningMoments | None = None  # of the observations visited, where those are standardised
    reward_scale: RewardScale | None = None  # Values are in units of its spread.
    carried: ArrayLike | None = None  # what the last step passed on to a trace: its γ, and any correction
    latest: Visit | None = None  # the last one added to a trace, whose gradient an update rule sees

    spans_stores: ClassVar[bool] = False  # A weight is worked out from several stores.
    folds: ClassVar[bool] = False  # Now and then a step runs a loop, as often as its trace's decay dictates.

    @property
    def weights(self) -> Weights:
        """The weights, as the representation lays them out."""
        return self.stored.value if self.shape is None else self._own(self.stored.value).reshape(self.shape)

    def with_weights(self, weights: Weights) -> Self:
        """An estimate that starts from `weights`, laid out as the representation does."""

        def fit(old: Array, new: ArrayLike) -> Array:
            if jnp.shape(new := jnp.asarray(new, old.dtype)) != old.shape:
                raise InputError(f"the weights must have shape {old.shape}, not {jnp.shape(new)}")
            return new

        return self.evolve(stored=self.stored.overwrite(self._flat(jax.tree.map(fit, self.weights, weights))))

    def values(self, observation: Array) -> Array:
        """v̂(s), or q̂(s, ·)."""
        if self.shape is None:
            return self.representation.apply(self.context, self.stored.value, self._input(observation))
        return self._sums(self._weight, observation)

    def value(self, observation: Array, output: Index = ()) -> Array:
        """v̂(s), or q̂(s, a)."""
        self._check(output)
        if self.shape is None:
            return self.representation.value(
                self.context, self.stored.value, self._input(observation), output
            )
        return self._sum(self._weight, observation, output)

    def gradient(self, observation: Array, output: Index = ()) -> Weights:
        """∇v̂(s) or ∇q̂(s, a), shaped like `weights`: the feature vector, where values are linear."""
        self._check(output)
        return self.representation.gradient(self.context, self.weights, self._input(observation), output)

    def step_size(self, clock: Clock, observation: Array, output: Index = ()) -> Array:
        """α for an update of this state or pair."""
        return self._alpha_at(clock, self._entries(observation, output)[0] if self._alpha_by_visits else ())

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
        if not self.steps_sparsely:
            gradient = self._flat(self.gradient(observation, output))
            return self._count(observation, output)._step(clock, error, gradient, gradient)
        entries = self._entries(observation, output)
        error = self._limited(clock, error, len(entries))
        if self.optimizer_state is None:
            moved = self._add_at(entries, [self._alpha_at(clock, entry) * error for entry in entries])
        else:
            moved = reduce(lambda estimate, entry: estimate._step_at(clock, error, entry), entries, self)
        return moved._count(observation, output)

    def update_along(self, clock: Clock, direction: Weights, observation: Array, output: Index = ()) -> Self:
        """w ← w + α · direction, for any vector like `weights`, as an update of this state or pair."""
        return self._count(observation, output)._follow(clock, self._flat(direction))

    def end_episode(self) -> Self:
        """Apply an episode's summed increments, and clear any trace."""
        if self.remainder is None or not self.summed:
            return self
        nothing = zeros_like(self.remainder.value)
        weights, lost = compensated_sum(self.stored.value, self.remainder.value, nothing)
        return self._overwritten(weights, lost if self.compensated else nothing)

    def with_reward_scale(self, scale: RewardScale) -> Self:
        """The estimate, with another scale."""
        return self.evolve(reward_scale=scale)

    @property
    def steps_sparsely(self) -> bool:
        """Whether a step need not pass over all the weights."""
        rule = self.optimizer
        return self.shape is not None and (rule is None or rule.steps_sparsely(self.alpha))

    # The trace z, of an estimate from `new_estimate(space, rng, trace=True)`.

    @property
    def trace(self) -> Weights:
        """z, shaped like `weights`."""
        _lacks("trace")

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

    # Steps.

    @property
    def _alpha_by_visits(self) -> bool:
        return counts_visits(self.alpha)

    def _alpha(self, clock: Clock, visits: Array | None = None) -> Array:
        alpha = current(self.alpha, clock, visits)
        return alpha if self.alpha_shares == 1 else alpha / self.alpha_shares

    def _alpha_at(self, clock: Clock, entry: Index) -> Array:
        if self.visits is None or not self._alpha_by_visits:
            return self._alpha(clock)
        return self._alpha(clock, self.visits.get(*entry))

    def _limited(self, clock: Clock, error: ArrayLike, size: ArrayLike) -> ArrayLike:
        """The error that the update rule lets through, where ‖z‖₁ is `size`."""
        return error if self.optimizer is None else self.optimizer.limit(self._alpha(clock), error, size)

    def _step(self, clock: Clock, error: ArrayLike, trace: Weights, gradient: Weights) -> Self:
        """w ← w + α δ z, or what the update rule makes of it, once the visit has been counted."""
        if self.optimizer is None:
            return self._follow(clock, scaled(error, trace))
        error, numbers = self._limited(clock, error, absolute_sum(trace)), self.optimizer_state
        if numbers is None:  # The rule takes plain steps.
            return self._add_everywhere(scaled(self._alpha(clock) * error, trace))
        increments, new = self.optimizer.update_all(
            numbers.value, self._alpha(clock), error, trace, gradient, self.stored.value
        )
        return self.evolve(optimizer_state=numbers.overwrite(new))._add_everywhere(increments)

    def _step_at(self, clock: Clock, error: ArrayLike, entry: Index) -> Self:
        """A lazy rule's step for one active weight, where z and x are 1."""
        assert self.optimizer is not None
        assert self.optimizer_state is not None
        (numbers,), one = self.optimizer_state.get(*entry), jnp.ones(())
        increment, numbers = self.optimizer.update(numbers, self._alpha(clock), error, one, one)
        return self.evolve(optimizer_state=self.optimizer_state.set(entry, [numbers]))._add_at(
            [entry], [increment]
        )

    def _follow(self, clock: Clock, direction: Weights) -> Self:
        """w ← w + α · direction, or what the update rule makes of it, once the visit has been counted."""
        # Each weight keeps the step size of its latest visit for as long as its trace lasts.
        alpha = self._alpha(clock, None if self.visits is None else jnp.maximum(self.visits.value, 1) - 1)
        if self.optimizer is None:
            return self._add_everywhere(scaled(alpha, direction))
        numbers = read_if_kept(whole, self.optimizer_state)
        increments, new = self.optimizer.follow(numbers, alpha, direction, self.stored.value)
        return self.evolve(optimizer_state=overwritten(self.optimizer_state, new))._add_everywhere(increments)

    def _add_everywhere(self, increments: Weights) -> Self:
        if self.remainder is None:
            return self.evolve(stored=self.stored.overwrite(added(self.stored.value, increments)))
        return self._overwritten(*self._added(whole, increments))

    def _add_at(self, entries: list[Index], increments: list[Array]) -> Self:
        if self.summed and self.remainder is not None:
            return self.evolve(remainder=added_at(self.remainder, None, entries, increments)[0])
        stored, remainder = added_at(self.stored, self.remainder, entries, increments)
        return self.evolve(stored=stored, remainder=remainder)

    def _added(self, read: Read, increments: Weights) -> tuple[Weights, Weights | None]:
        """The weights and remainders that `read` picks out, with `increments` added."""
        weights, rest = read(self.stored), read_if_kept(read, self.remainder)
        return (
            (weights, added(rest, increments)) if self.summed else compensated_sum(weights, rest, increments)
        )

    def _overwritten(self, weights: Weights, rest: Weights | None) -> Self:
        return self.evolve(stored=self.stored.overwrite(weights), remainder=overwritten(self.remainder, rest))

    def _count(self, observation: Array, output: Index) -> Self:
        """Note a visit to this state or pair, wherever one is kept."""
        noted: dict[str, Any] = {}
        if self.visits is not None:
            noted["visits"] = self.visits.change(self._entries(observation, output), _one_more)
        if (by_state := self.state_visits) is not None:
            noted["state_visits"] = by_state.change([(self._place(observation, by_state),)], _one_more)
        if self.observed is not None:
            noted["observed"] = self.observed.including(observation)
        if self.latest is not None:
            visit = observation, output
            noted["latest"] = jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), self.latest, visit)
        return self.evolve(**noted)

    # Reads.

    def _input(self, observation: Array) -> Array:
        """What the representation is shown."""
        return observation if self.observed is None else self.observed.standardised(observation)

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

    # Where weights are stored.

    def _entries(self, observation: Array, output: Index) -> list[Index]:
        assert self.shape is not None
        self._check(output)
        positions = self.representation.positions(self.context, self.shape, observation, output)
        return [(self._place(position, self.stored),) for position in positions]

    def _check(self, output: Index) -> None:
        if not isinstance(output, tuple) or len(output) != len(self.outputs):
            wanted = "(action,), such as `self.output(t.action)`" if self.outputs else "() for state values"
            raise InputError(f"output must be {wanted}")

    def _flat(self, vector: Weights) -> Weights:
        return vector if self.shape is None else vector.ravel()

    def _place(self, position: Array, store: Store) -> Array:
        return position if self.side is None else position + self.side * (len(store.value) // 2)

    def _own(self, flat: Array) -> Array:
        assert self.shape is not None
        size = math.prod(self.shape)
        return flat if self.side is None else jax.lax.dynamic_slice_in_dim(flat, self.side * size, size)


def at(entry: Index) -> Read:
    """Reads one entry."""
    return lambda store: store.get(*entry)


def whole(store: Store) -> Any:
    """Reads every entry."""
    return store.value


def read_if_kept(read: Read, store: Store | None) -> Any:
    """`read(store)`, or `None` without one."""
    return None if store is None else read(store)


def overwritten(store: Store | None, value: Any) -> Store | None:
    """`store` with a whole new value, or `None` without one."""
    return None if store is None else store.overwrite(value)


def held_in(store: Store) -> Vector:
    """The vector that is just `store`."""
    return lambda read: read(store)


def added_at(
    store: Store, remainder: Store | None, entries: list[Index], increments: list[Array]
) -> tuple[Store, Store | None]:
    """`compensated_sum` at each of some distinct entries."""
    for entry, increment in zip(entries, increments, strict=True):
        total, rest = compensated_sum(store.get(*entry), read_if_kept(at(entry), remainder), increment)
        store, remainder = store.set(entry, total), None if remainder is None else remainder.set(entry, rest)
    return store, remainder


def _one_more(count: Array) -> Array:
    return jnp.maximum(count, count + 1)  # It stays at its largest value, where it would wrap.


def _lacks(option: str) -> NoReturn:
    raise InputError(
        f"this estimate was made without `{option}`; use new_estimate(space, rng, {option}=True)"
    )
