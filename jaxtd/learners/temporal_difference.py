"""A TD learner: a policy, a backup that values the next state, and a way to assign credit."""

from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index, Store, pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels import td_target
from jaxtd.learners.base import Controller, Learner, overrides
from jaxtd.learners.dense_trace import DenseTrace
from jaxtd.learners.estimate import Estimate, zeros_like
from jaxtd.learners.optimizers import OPTIMIZERS, Optimizer
from jaxtd.learners.scaled_trace import ScaledTrace
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import Part, nested, number
from jaxtd.schedules import Clock, counts_visits, scheduled
from jaxtd.values import Representation, values_field
from jaxtd.values.sparse import Partitions

# A plain float32 sum stalls about 2⁻²⁴ / α of a value's size from its target, which shows below this α.
SMALL_STEP = 2.0**-10
_DEFAULT_ALPHA = float("0.1")  # An object of its own, so that `is` tells it from a 0.1 that was given.

Memory = TypeVar("Memory")


class TDState(NamedTuple, Generic[Memory]):
    """An estimate, and whatever else its learner takes from one step to the next."""

    estimate: Estimate
    memory: Memory


class Backup(Part):
    """How the next state is valued in a target. Define `bootstrap`."""

    looks_ahead: ClassVar[bool] = False  # It reads the next action, which is then chosen before the update.
    needs_action_values: ClassVar[bool] = False

    def bootstrap(self, learner: "TDLearner", state: Any, t: Transition) -> Array:
        """The next state's value. The learner applies the discount, and ignores it at a terminal state."""
        raise NotImplementedError(f"{type(self).__name__} must define `bootstrap(self, learner, state, t)`")

    def check(self, learner: "TDLearner") -> None:
        """Raise `InputError` if it does not suit this learner."""
        if self.needs_action_values and not learner.per_action:
            raise InputError(f"the backup {type(self).__name__} needs action values; give a policy")

    def is_off_policy(self, learner: "TDLearner") -> bool:
        """Whether it learns about another policy than the one that acts."""
        return learner.off_policy

    def target_probabilities(
        self, learner: Any, state: Any, observation: Array, legal: Array | None, clock: Clock
    ) -> Array:
        """π(· | s) [A] for the policy that a controller learns about: by default, the one that it follows."""
        return learner.probabilities(state, observation, legal, clock)

    def weigh(self, error: Array, t: Transition) -> Array:
        """The TD error times any importance ratio."""
        return error

    def init(self, learner: "TDLearner", space: Space, rng: Rng) -> Any:
        """The learner's state. A backup that keeps estimates of its own overrides this and `learn`."""
        return learner.credit.init(learner, space, rng)

    def learn(self, learner: "TDLearner", state: Any, t: Transition, rng: Rng) -> Any:
        """The learner's state after one more step."""
        return learner.credit.learn(learner, state, t)


class Sampled(Backup):
    """v̂(S′), or q̂(S′, A′) for the action that is taken next."""

    looks_ahead = True

    def check(self, learner: "TDLearner") -> None:
        if learner.off_policy and not learner.customises("bootstrap", "td_error", "learn"):
            fix = "expected" if learner.per_action else "importance_sampled"
            raise InputError(f'off policy, a sampled backup evaluates the behaviour; use backup = "{fix}"')

    def bootstrap(self, learner: "TDLearner", state: Any, t: Transition) -> Array:
        if learner.controls:  # It has just read these values to act, and the compiler reads them once.
            return pick(state.estimate.values(t.next_observation), required(t, "next_action"))
        output = (required(t, "next_action"),) if learner.per_action else ()
        return state.estimate.value(t.next_observation, output)


class Credit(Part):
    """Which earlier visits a TD error reaches, and when. Define `assign`, and `init` for any memory."""

    defers: ClassVar[bool] = False  # It stores steps and works out their returns later.
    has_trace: ClassVar[bool] = False
    needs_linear: ClassVar[bool] = False
    touches_all_weights: ClassVar[bool] = True

    @property
    def summed(self) -> bool:
        """Whether increments wait for the episode's end."""
        return False

    @property
    def waits_for_episode_end(self) -> bool:
        """Whether nothing is learned until an episode ends."""
        return self.summed

    def check(self, learner: "TDLearner", space: Space) -> None:
        """Raise `InputError` if it does not suit this learner or task."""

    def init(self, learner: "TDLearner", space: Space, rng: Rng) -> Any:
        """The learner's state: a named tuple with an `estimate`."""
        return TDState(learner.new_estimate(space, rng), None)

    def learn(self, learner: "TDLearner", state: Any, t: Transition) -> Any:
        """The state after one more step."""
        return self.assign(learner, state, t, learner.backup.weigh(learner.td_error(state, t), t))

    def assign(self, learner: "TDLearner", state: Any, t: Transition, error: Array) -> Any:
        """The state once this step's TD error has reached the weights."""
        raise NotImplementedError(
            f"{type(self).__name__} must define `assign(self, learner, state, t, error)`"
        )

    def end_episode(self, learner: "TDLearner", state: Any) -> Any:
        """The state for the next episode."""
        return state._replace(estimate=state.estimate.end_episode())


class OneStep(Credit):
    """w ← w + α δ ∇v̂(S)."""

    touches_all_weights = False

    def assign(self, learner: "TDLearner", state: Any, t: Transition, error: Array) -> Any:
        return state._replace(estimate=state.estimate.update(t.clock, error, *learner.here(t)))


class TDLearner(Learner[Any]):
    """Moves an estimate toward targets. Its state is a named tuple whose `estimate` is that estimate.

    As it stands it is TD(0). A subclass replaces its `backup` or `credit`, or overrides `bootstrap`,
    `td_error` or `learn`, and keeps every representation, schedule and optimizer.
    """

    alpha: Any = scheduled(_DEFAULT_ALPHA)
    initial_value: float = number(0.0)
    values: Representation = values_field("natural")
    optimizer: Optimizer | None = nested(None, Optimizer, OPTIMIZERS)
    split_alpha: bool | None = None

    _derived = ("_compensated", "_splits_by_default")
    _compensated = True
    _splits_by_default = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # Small or scheduled steps need compensated sums. The flag is static, so others pay nothing for them.
        plain = all(isinstance(step, float) and not 0 < step < SMALL_STEP for step in self._step_sizes())
        object.__setattr__(self, "_compensated", not plain)
        # A trace on several tilings diverges at the default α, unless they share it.
        left_out = self.alpha is _DEFAULT_ALPHA and self.split_alpha is None and not self.optimizer
        object.__setattr__(self, "_splits_by_default", left_out and self.credit.has_trace)

    @property
    def backup(self) -> Backup:
        """How the next state is valued in a target."""
        return Sampled()

    @property
    def credit(self) -> Credit:
        """Which earlier visits an error reaches."""
        return OneStep()

    @property
    def summed(self) -> bool:
        """Whether increments wait for the episode's end."""
        return self.credit.summed

    @property
    def counts_visits(self) -> bool:
        """Whether any of its schedules runs on visits."""
        return counts_visits((self, self.backup, self.credit))

    @property
    def defers(self) -> bool:
        return self.credit.defers

    @property
    def waits_for_episode_end(self) -> bool:
        return self.credit.waits_for_episode_end

    def customises(self, *methods: str) -> bool:
        """Whether a subclass overrides any of these methods."""
        return any(overrides(self, method, TDLearner) for method in methods)

    def validate(self) -> None:
        super().validate()
        if self.optimizer and counts_visits(self.alpha):
            raise InputError("an optimizer has one learning rate; give alpha a schedule by step or episode")

    def check(self, space: Space) -> None:
        representation = self.values.resolve(space)
        representation.check(space, self.outputs(space), self.initial_value)
        name = type(representation).__name__
        if self.credit.needs_linear and not representation.linear:
            raise InputError(f"this method is defined for linear values only, and {name} is not linear")
        if self.counts_visits and not representation.sparse:
            raise InputError(f"{name} has no visits to count; use a schedule by step or episode, such as 1/t")
        if self.split_alpha and not representation.sparse:
            raise InputError(f"split_alpha shares α among a few active features, which {name} does not have")
        self.backup.check(self)
        self.credit.check(self, space)

    def settled(self, space: Space) -> Self:
        values = self.values.resolve(space)
        several = self._splits_by_default and isinstance(values, Partitions) and values.shape(space)[0] > 1
        return self.evolve(split_alpha=True) if several else self

    def outputs(self, space: Space) -> tuple[int, ...]:
        """The shape of an observation's values."""
        return (space.num_actions,) if self.per_action else ()

    def output(self, action: Any) -> Index:
        """Which of an observation's values an action concerns."""
        return (action,) if self.per_action else ()

    def here(self, t: Transition) -> tuple[Array, Index]:
        """The observation and output whose value this step is about: S, or S and A."""
        return t.observation, (t.action,) if self.per_action else ()

    def new_estimate(self, space: Space, rng: Rng, *, trace: bool = False, second: bool = False) -> Estimate:
        """An estimate at its starting weights: with a `trace` if asked, and the `second` weights of GTD."""
        representation, outputs, rng = self.values.resolve(space), self.outputs(space), Rng.of(rng)
        context = representation.prepare(space, rng.fold_in(0))
        weights = representation.init(context, outputs, self.initial_value, rng.fold_in(1))
        shape, weights = (weights.shape, weights.ravel()) if representation.sparse else (None, weights)
        counts, blank = self.counts_visits, (space.blank_observation(), self.output(0))
        # Afterstates share their weights among states, whose visits must then be counted separately.
        counts_states = counts and outputs and shape and shape[1:] != outputs and space.num_states
        splits = self.settled(space).split_alpha
        estimate = Estimate(
            representation=representation,
            context=context,
            outputs=outputs,
            stored=Store(weights),
            shape=shape,
            alpha=self.alpha,
            alpha_shares=len(representation.entries(context, *blank)) if splits else 1,
            optimizer=self.optimizer,
            optimizer_state=self.optimizer and self.optimizer.build(0.0).init(weights),
            visits=Store(jnp.zeros(weights.shape, jnp.uint32)) if counts else None,
            state_visits=Store(jnp.zeros(space.num_states, jnp.uint32)) if counts_states else None,
            remainder=Store(zeros_like(weights)) if self.summed or self._compensated else None,
            summed=self.summed,
            compensated=self._compensated,
        )
        if not (trace or second):
            return estimate
        if ScaledTrace.suits(estimate):
            return ScaledTrace.of(estimate, second, len(representation.entries(context, *blank)))
        return DenseTrace.of(estimate, second)

    def init(self, space: Space, rng: Rng) -> Any:
        return self.backup.init(self, space, rng)

    def learn(self, state: Any, t: Transition, rng: Rng) -> Any:
        return self.backup.learn(self, state, t, rng)

    def end_episode(self, state: Any) -> Any:
        return self.credit.end_episode(self, state)

    def predict(self, state: Any, observation: Array) -> Array:
        return state.estimate.values(observation)

    def weights(self, state: Any) -> Any:
        return state.estimate.weights

    def updates_sparsely(self, space: Space) -> bool:
        return self.values.resolve(space).sparse and not (self.optimizer or self.credit.touches_all_weights)

    def is_linear(self, space: Space) -> bool:
        return self.values.resolve(space).linear

    def features(self, state: Any, observation: Array) -> Array:
        return state.estimate.gradient(observation).ravel()

    def bootstrap(self, state: Any, t: Transition) -> Array:
        """The next state's value, according to the `backup`."""
        return self.backup.bootstrap(self, state, t)

    def discount(self, t: Transition) -> Array:
        """γ, or 0 if the next state is terminal."""
        return jnp.where(t.terminated, 0.0, self.gamma)

    def td_error(self, state: Any, t: Transition) -> Array:
        """δ = R + γ · bootstrap − v̂(S)."""
        target = td_target(t.reward, self.discount(t), self.bootstrap(state, t))
        return target - state.estimate.value(*self.here(t))

    def decay(self, state: Any, t: Transition) -> Array:
        """With a trace: γλc, the factor by which it decays before this step's visit is added."""
        return self._credit.decay(self, state, t)

    def continuation(self, t: Transition) -> Array:
        """With a trace, in prediction: the off-policy correction c for this step's action."""
        return self._credit.continuation(t)

    @property
    def span(self) -> ArrayLike:
        return self._credit.span

    def reserve(self, state: Any, observation: Array, capacity: int) -> Any:
        return self._credit.reserve(self, state, observation, capacity)

    def init_with_room(self, space: Space, rng: Rng, observation: Array, capacity: int) -> Any:
        state = super().init_with_room(space, rng, observation, capacity)
        return self._credit.leave_to_caller(state) if self.credit.defers else state

    def backlog(self, state: Any) -> Array:
        return self._credit.backlog(state)

    def look_back(self, state: Any, index: Array) -> Any:
        return self._credit.look_back(self, state, index)

    def catch_up(self, state: Any, index: Array, clock: Clock) -> Any:
        return self._credit.catch_up(self, state, index, clock)

    @property
    def _credit(self) -> Any:
        """The credit, for methods that only a trace or only `Returns` has."""
        return self.credit

    def _step_sizes(self) -> list[Any]:
        return [self.alpha]


class TDController(Controller[Any], TDLearner):
    """A `TDLearner` that chooses actions by its action values."""

    def visits(self, state: Any, observation: Array) -> Array:
        return state.estimate.visits_to(observation)

    def evaluate(self, state: Any, selector: Array, evaluator: Array, t: Transition, draw: Array) -> Array:
        """With a double backup: the next state's value, from the two estimates' action values there."""
        backup: Any = self.backup
        return backup.evaluate(self, state, selector, evaluator, t, draw)
