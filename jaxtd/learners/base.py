"""What a learner is."""

from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Estimate
from jaxtd.kernels import sample_categorical
from jaxtd.learners.hooks import hook, refuse_unreached
from jaxtd.learners.policies import POLICIES, EpsilonGreedy, Policy, TaskPolicy
from jaxtd.learners.transition import Transition
from jaxtd.parts import Default, Part, nested, number, overrides
from jaxtd.schedules import Clock, counts_visits, current, scheduled

State = TypeVar("State")

_EPSILON = Default(0.1)


class Learner(Part, Generic[State]):
    """A prediction algorithm for one run, as pure functions of a state. Define `init`, `learn` and `predict`.

    `gamma` is the environment's own unless given; inside a run it is always a number.
    """

    gamma: Any = number(None, 0, 1)

    controls: ClassVar[bool] = False  # It chooses its own actions.
    looks_ahead: ClassVar[bool] = False  # It chooses the next action before the update, as SARSA does.
    per_action: ClassVar[bool] = False  # It estimates action values.
    off_policy: ClassVar[bool] = False  # It watches the behaviour policy while it evaluates the target.
    differential: ClassVar[bool] = False  # Its values are relative to the average reward.
    # Whether `predict` estimates the return, as `rmse` and `q_rmse` need. With None, a short trial decides.
    estimates_values: ClassVar[bool | None] = None

    def check(self, space: Space) -> None:
        """Raise `InputError` if this learner cannot work on `space`."""
        refuse_unreached(self, space)

    @property
    def hooked_parts(self) -> tuple[Part | None, ...]:
        """The parts, besides itself, whose hooks its methods should reach."""
        return ()

    def settled(self, space: Space) -> Self:
        """This learner, with the defaults that depend on the task written out."""
        return self

    def init(self, space: Space, rng: Rng) -> State:
        """The state before any experience: any pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define `init(self, space, rng)`")

    def learn(self, state: State, transition: Transition, rng: Rng) -> State:
        """The state after one more step."""
        raise NotImplementedError(f"{type(self).__name__} must define `learn(self, state, transition, rng)`")

    def predict(self, state: State, observation: Array) -> Array:
        """The observation's value, or its action values [A]."""
        raise NotImplementedError(f"{type(self).__name__} must define `predict(self, state, observation)`")

    def end_episode(self, state: State) -> State:
        """The state for the next episode, whether the last one terminated or was cut."""
        return state

    def weights(self, state: State) -> Any:
        """What has been learned. A run has diverged if any of it is not finite."""
        return state

    def updates_sparsely(self, space: Space) -> bool:
        """Whether a step touches only a few weights. The engine sizes its blocks by this."""
        return False

    def pacing_fields(self, state: State) -> tuple[str, ...]:
        """Any fields that decide how often a step runs a loop. Runs that step together should share them."""
        nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Estimate))
        return ("gamma", "lam") if any(isinstance(node, Estimate) and node.folds for node in nodes) else ()

    def is_sparse(self, state: State, space: Space) -> bool:
        """Whether most steps from this `state` touch only a few weights, be it through a scaled trace."""
        return bool(self.pacing_fields(state) or self.updates_sparsely(space))

    def is_linear(self, space: Space) -> bool:
        """Whether `features` is defined, as the metric `projected_bellman_error` needs."""
        return False

    def features(self, state: State, observation: Array) -> Array:
        """The vector x(s) in which a state's value is linear."""
        raise NotImplementedError

    @property
    def defers(self) -> bool:
        """Whether it stores steps, and still owes updates when an episode ends. See `Deferring`."""
        return False

    @property
    def waits_for_episode_end(self) -> bool:
        """Whether it learns nothing until an episode ends, however long that takes."""
        return False

    @property
    def span(self) -> ArrayLike:
        """If it `defers`: the most steps that it ever needs to hold at once."""
        raise NotImplementedError

    def reserve(self, state: State, observation: Array, capacity: int) -> State:
        """If it `defers`: `state` with room for `capacity` steps, a power of two."""
        raise NotImplementedError

    def backlog(self, state: State) -> Array:
        """If it `defers`: the number of steps that are owed an update."""
        raise NotImplementedError

    def look_back(self, state: State, index: Array) -> State:
        """If it `defers`: work out the return from the `index`-th owed step."""
        raise NotImplementedError

    def catch_up(self, state: State, index: Array, clock: Clock) -> State:
        """If it `defers`: make the `index`-th owed update."""
        raise NotImplementedError

    def init_with_room(self, space: Space, rng: Rng, observation: Array, capacity: int) -> State:
        """`init` and `reserve`, for a caller such as the engine, which makes the owed updates itself."""
        state = self.init(space, rng)
        return self.reserve(state, observation, capacity) if self.defers else state


class Deferring(Learner[State]):
    """A learner that stores steps and still owes updates when an episode ends.

    The engine then calls `look_back` for each of the `backlog` steps from last to first, `catch_up` for
    each from first to last, and `end_episode`. Leaving these loops to the engine lets it batch them.
    """

    @property
    def defers(self) -> bool:
        return True


class Controller(Learner[State]):
    """A learner that chooses actions by its action values: ε-greedily, or by its `policy`."""

    epsilon: Any = scheduled(_EPSILON, high=1)
    policy: Policy | None = nested(None, Policy, POLICIES)

    controls = True
    per_action = True

    def __post_init__(self) -> None:
        if self.epsilon is None:
            object.__setattr__(self, "epsilon", _EPSILON)
        if self.policy is not None and not isinstance(self.epsilon, Default):
            raise InputError("epsilon has no effect beside a policy; leave it out, or set it to None")
        super().__post_init__()
        if self.policy is not None:
            object.__setattr__(self, "epsilon", None)

    def validate(self) -> None:
        super().validate()
        EpsilonGreedy.unchecked(epsilon=self.epsilon).validate()
        if self.controls and isinstance(self.policy, TaskPolicy):
            raise InputError(f"{type(self).__name__} chooses its own actions; give TaskPolicy to TD instead")

    def act(self, state: State, observation: Array, legal: Array | None, clock: Clock, rng: Rng) -> Array:
        """The action to take: a draw from `probabilities`."""
        rng = Rng.of(rng)
        if overrides(self, "probabilities", Controller):
            return sample_categorical(self.probabilities(state, observation, legal, clock), rng.uniform(0))
        policy = self.current_policy(state, observation, clock)
        return policy.sample(self.predict(state, observation), legal, rng)

    def probabilities(self, state: State, observation: Array, legal: Array | None, clock: Clock) -> Array:
        """The probability [A] that `act` takes each action. Expected backups and metrics use it."""
        self.require_probabilities()
        policy = self.current_policy(state, observation, clock)
        return policy.probabilities(self.predict(state, observation), legal)

    @property
    def has_probabilities(self) -> bool:
        """Whether `probabilities` says what `act` does, as it does unless only `act` is overridden."""
        return overrides(self, "probabilities", Controller) or not overrides(self, "act", Controller)

    def require_probabilities(self) -> None:
        """Raise `InputError` unless it `has_probabilities`."""
        if not self.has_probabilities:
            raise InputError(
                f"{type(self).__name__} overrides `act`, so its action probabilities are unknown; override "
                "`probabilities(state, observation, legal, clock)` instead or as well, or give it a `policy`"
            )

    def current_policy(self, state: State, observation: Array, clock: Clock) -> Policy:
        """Its behaviour policy, with each schedule replaced by its current value."""
        if self.policy is None:
            return EpsilonGreedy.unchecked(epsilon=self.exploration(state, observation, clock))
        return self.policy.at(clock, self.visits(state, observation) if counts_visits(self.policy) else None)

    @hook
    def exploration(self, state: State, observation: Array, clock: Clock) -> Array:
        """The current ε in this state."""
        visits = self.visits(state, observation) if counts_visits(self.epsilon) else None
        return current(self.epsilon, clock, visits)

    def visits(self, state: State, observation: Array) -> Array:
        """How often the observation's values have been updated."""
        raise InputError(
            f"{type(self).__name__} counts no visits; give epsilon a schedule by step or episode"
        )


def make_owed_updates(learner: Learner[State], state: State, clock: Clock, due: ArrayLike = True) -> State:
    """The two passes that a learner which `defers` needs before `end_episode`, if they are `due`."""
    owed = jnp.where(due, learner.backlog(state), 0)
    state = lax.fori_loop(0, owed, lambda index, state: learner.look_back(state, owed - 1 - index), state)
    return lax.fori_loop(0, owed, lambda index, state: learner.catch_up(state, index, clock), state)
