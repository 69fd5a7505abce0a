"""What the built-in learners share: a step size, a representation, and the TD error."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index, Store
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.base import Controller, Learner, Transition
from jaxtd.learners.estimate import Estimate
from jaxtd.learners.optimizers import OPTIMIZERS, Optimizer
from jaxtd.parts import nested, number
from jaxtd.schedules import Schedule, counts_visits, scheduled
from jaxtd.values import REPRESENTATIONS, Representation


class Memoryless(NamedTuple):
    """The state of a learner that keeps nothing but its estimate."""

    estimate: Estimate


class TDLearner(Learner):
    """Moves an estimate toward targets. Its state is a named tuple whose `estimate` is that estimate."""

    alpha: Any = scheduled(0.1)
    initial_value: float = number(0.0)
    values: Representation = nested("natural", Representation, REPRESENTATIONS)
    optimizer: Optimizer | None = nested(None, Optimizer, OPTIMIZERS)

    needs_linear: ClassVar[bool] = False
    spreads_credit: ClassVar[bool] = False  # Each step works on a whole vector like the weights.

    @property
    def summed(self) -> bool:
        """Whether increments wait for the episode's end."""
        return False

    @property
    def counts_visits(self) -> bool:
        """Whether any of its schedules runs on visits."""
        return any(counts_visits(rate) for rate in vars(self).values())

    def validate(self) -> None:
        if self.optimizer and counts_visits(self.alpha):
            raise InputError("an optimizer has one learning rate; give alpha a schedule by step or episode")

    def check(self, space: Space) -> None:
        representation = self.values.resolve(space)
        representation.check(space, self.outputs(space), self.initial_value)
        name = type(representation).__name__
        if self.needs_linear and not representation.linear:
            raise InputError(f"this method is defined for linear values only, and {name} is not linear")
        if self.counts_visits and not representation.sparse:
            raise InputError(f"{name} has no visits to count; use a schedule by step or episode, such as 1/t")

    def outputs(self, space: Space) -> tuple[int, ...]:
        """The shape of an observation's values."""
        return (space.num_actions,) if self.per_action else ()

    def output(self, action: Any) -> Index:
        """Which of an observation's values an action concerns."""
        return (action,) if self.per_action else ()

    def new_estimate(self, space: Space, rng: Rng) -> Estimate:
        """An estimate at its starting weights."""
        representation = self.values.resolve(space)
        context = representation.prepare(space, rng.fold_in(0))
        weights = representation.init(context, self.outputs(space), self.initial_value, rng.fold_in(1))
        shape, weights = (weights.shape, weights.ravel()) if representation.sparse else (None, weights)
        has_remainder = self.summed or isinstance(self.alpha, Schedule)
        return Estimate(
            representation=representation,
            context=context,
            weights=Store(weights),
            shape=shape,
            alpha=self.alpha,
            optimizer=self.optimizer,
            optimizer_state=self.optimizer and self.optimizer.build(0.0).init(weights),
            visits=Store(jnp.zeros(weights.shape, jnp.uint32)) if self.counts_visits else None,
            remainder=Store(jax.tree.map(jnp.zeros_like, weights)) if has_remainder else None,
            summed=self.summed,
        )

    def init(self, space: Space, rng: Rng) -> Any:
        return Memoryless(self.new_estimate(space, rng))

    def predict(self, state: Any, observation: Array) -> Array:
        return state.estimate.values(observation)

    def weights(self, state: Any) -> Any:
        return state.estimate.shaped(state.estimate.weights)

    def updates_sparsely(self, space: Space) -> bool:
        return self.values.resolve(space).sparse and not (self.optimizer or self.spreads_credit)

    def is_linear(self, space: Space) -> bool:
        return self.values.resolve(space).linear

    def features(self, state: Any, observation: Array) -> Array:
        return state.estimate.gradient(observation)

    def bootstrap(self, state: Any, t: Transition) -> Array:
        """The next state's worth. By default it is sampled: v̂(S′), or q̂(S′, A′)."""
        return state.estimate.value(t.next_observation, self.output(t.next_action))

    def td_error(self, state: Any, t: Transition) -> Array:
        """δ = R + γ · bootstrap − v̂(S)."""
        target = t.reward + self.gamma * unless(t.terminated, self.bootstrap(state, t))
        return target - state.estimate.value(t.observation, self.output(t.action))


class TDController(Controller, TDLearner):
    """A `TDLearner` that acts ε-greedily on its estimate."""

    def visits(self, state: Any, observation: Array) -> Array:
        return state.estimate.visits_to(observation)


def unless(terminated: ArrayLike, value: ArrayLike) -> Array:
    """Zero at a terminal state. It selects, because zero times a value that is not finite is NaN."""
    return jnp.where(terminated, 0.0, value)
