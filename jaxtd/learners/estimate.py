"""A value function being learned: its weights, and how an update reaches them."""

from functools import reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Index, Store
from jaxtd.kernels.traces import inner_product, replacing_trace
from jaxtd.learners.optimizers import Optimizer
from jaxtd.parts import Part, field
from jaxtd.schedules import Clock, counts_visits, current
from jaxtd.values.base import Representation


class Estimate(Part):
    """Everything that differs between tables, features, networks, step-size schedules and optimizers.

    Algorithms reach the weights only through these methods, and so are written once for all of those.
    `output` is `()` for a state's value and `(action,)` for an action's.
    """

    representation: Representation
    context: Any
    weights: Store
    # Sparse weights have this shape but are kept flat: a loop over rows of a few actions does not vectorize.
    shape: tuple[int, ...] | None = field(None, static=True)
    alpha: Any
    optimizer: Optimizer | None = None
    optimizer_state: Any = None
    visits: Store | None = None  # updates so far, for each weight
    # Increments that the weights do not hold yet: a whole episode's if `summed`, and otherwise what
    # rounding lost, without which a decaying step stops moving a float32 weight.
    remainder: Store | None = None
    summed: bool = False

    def shaped(self, stored: Store) -> Any:
        """Weights or visits, as the representation lays them out."""
        return stored.value if self.shape is None else stored.value.reshape(self.shape)

    def values(self, observation: Array) -> Array:
        """v̂(s), or q̂(s, ·)."""
        return self._all(self.weights, observation)

    def value(self, observation: Array, output: Index = ()) -> Array:
        """v̂(s), or q̂(s, a)."""
        if self.shape is None:
            return self.representation.value(self.context, self.weights.value, observation, output)
        return reduce(add, [self.weights.get(*entry) for entry in self._entries(observation, output)])

    def gradient(self, observation: Array, output: Index = ()) -> Any:
        """∇v̂(s) or ∇q̂(s, a): the feature vector, where values are linear."""
        gradient = self.representation.gradient(self.context, self.shaped(self.weights), observation, output)
        return gradient if self.shape is None else gradient.ravel()

    def dot(self, vector: Any, observation: Array, output: Index = ()) -> Array:
        """vectorᵀ∇v̂, for a vector like the weights."""
        if self.shape is None:
            return inner_product(vector, self.gradient(observation, output))
        return reduce(add, [Store(vector).get(*entry) for entry in self._entries(observation, output)])

    def plus_gradient(self, vector: Any, scale: ArrayLike, observation: Array, output: Index = ()) -> Any:
        """vector + scale · ∇v̂."""
        if self.shape is None:
            return added(vector, scaled(scale, self.gradient(observation, output)))
        store = Store(vector)
        for entry in self._entries(observation, output):
            store = store.set(entry, store.get(*entry) + scale)
        return store.value

    def with_features(self, vector: Any, observation: Array, output: Index = ()) -> Any:
        """`vector`, with the features in its place wherever they are active."""
        if self.shape is None:
            return replacing_trace(vector, self.gradient(observation, output), 1.0)
        entries = self._entries(observation, output)
        return reduce(lambda store, entry: store.set(entry, 1.0), entries, Store(vector)).value

    def zeros(self) -> Any:
        """An empty trace."""
        return jax.tree.map(jnp.zeros_like, self.weights.value)

    def step_size(self, clock: Clock, observation: Array, output: Index = ()) -> Array:
        """α for an update of this state or pair."""
        if self.visits is None or not counts_visits(self.alpha):
            return current(self.alpha, clock)
        entry = self._entries(observation, output)[0]
        return current(self.alpha, clock, self.visits.get(*entry))

    def nudge(self, clock: Clock, observation: Array, output: Index, error: ArrayLike) -> "Estimate":
        """w ← w + α · error · ∇v̂. A sparse representation pays only for its active entries."""
        if self.optimizer or not self.representation.sparse:
            direction = scaled(error, self.gradient(observation, output))
            return self.visit(observation, output).follow(clock, direction)
        weights, remainder = self.weights, self.remainder
        for entry in self._entries(observation, output):
            increment = current(self.alpha, clock, self.visits and self.visits.get(*entry)) * error
            weight, rest = self._add(weights.get(*entry), remainder and remainder.get(*entry), increment)
            weights = weights if self.summed else weights.set(entry, weight)
            remainder = remainder and remainder.set(entry, rest)
        return self.evolve(weights=weights, remainder=remainder).visit(observation, output)

    def follow(self, clock: Clock, direction: Any) -> "Estimate":
        """w ← w + α · direction, or what the optimizer makes of that direction. Call `visit` first."""
        # Each weight keeps the step size of its latest visit for as long as its trace lasts.
        alpha = current(self.alpha, clock, self.visits and jnp.maximum(self.visits.value, 1) - 1)
        if not self.optimizer:
            return self.shift(scaled(alpha, direction))
        update = self.optimizer.build(alpha).update
        increments, state = update(scaled(-1.0, direction), self.optimizer_state, self.weights.value)
        return self.evolve(optimizer_state=state).shift(increments)

    def shift(self, increments: Any) -> "Estimate":
        """w ← w + increments."""
        if self.remainder is None:
            return self.evolve(weights=self.weights.overwrite(added(self.weights.value, increments)))
        pairs = jax.tree.map(self._add, self.weights.value, self.remainder.value, increments)
        weights, rest = jax.tree.transpose(jax.tree.structure(increments), None, pairs)
        return self.evolve(weights=self.weights.overwrite(weights), remainder=self.remainder.overwrite(rest))

    def visit(self, observation: Array, output: Index = ()) -> "Estimate":
        """Count an update of this state or pair, if a schedule needs that."""
        visits = self.visits
        if visits is None:
            return self
        for entry in self._entries(observation, output):
            visits = visits.set(entry, visits.get(*entry) + 1)
        return self.evolve(visits=visits)

    def visits_to(self, observation: Array) -> Array:
        """The updates so far of this state, over all its actions."""
        assert self.visits is not None
        active = len(self._entries(observation, (0,)))
        return self._all(self.visits, observation).sum().astype(float) / active

    def commit(self) -> "Estimate":
        """Apply an episode's summed increments."""
        if self.remainder is None or not self.summed:
            return self
        weights = self.weights.overwrite(added(self.weights.value, self.remainder.value))
        return self.evolve(weights=weights, remainder=self.remainder.overwrite(self.zeros()))

    def _all(self, stored: Store, observation: Array) -> Array:
        if self.shape is None or len(self.shape) == 1:
            return self.representation.apply(self.context, stored.value, observation)
        rows = [stored.get_span(first, self.shape[1]) for (first,) in self._entries(observation, (0,))]
        return reduce(add, rows)

    def _entries(self, observation: Array, output: Index) -> list[Index]:
        assert self.shape is not None
        return [(p,) for p in self.representation.positions(self.context, self.shape, observation, output)]

    def _add(self, weight: Array, rest: Any, increment: Array) -> tuple[Array, Any]:
        if rest is None:
            return weight + increment, None
        if self.summed:
            return weight, rest + increment
        owed = rest + increment  # Kahan's compensated sum
        total = weight + owed
        return total, owed - (total - weight)


def scaled(factor: ArrayLike, tree: Any) -> Any:
    """factor · tree."""
    return jax.tree.map(lambda leaf: factor * leaf, tree)


def added(tree: Any, other: Any) -> Any:
    """tree + other."""
    return jax.tree.map(jnp.add, tree, other)
