"""The two kinds of part that a TD learner is made of, besides its policy."""

from typing import ClassVar, Protocol

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Estimate, UpdateRule
from jaxtd.learners.base import Controller
from jaxtd.learners.hooks import hook
from jaxtd.learners.step import State, Step, TDState
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import Part
from jaxtd.schedules import Clock
from jaxtd.values import Representation


class Owner(Protocol):
    """A `TDLearner`, as its parts see it when they are checked, make its state, or wrap its step."""

    controls: ClassVar[bool]
    per_action: ClassVar[bool]
    off_policy: ClassVar[bool]
    differential: ClassVar[bool]

    @property
    def values(self) -> Representation: ...
    @property
    def optimizer(self) -> UpdateRule | None: ...
    @property
    def backup(self) -> "Backup": ...
    @property
    def credit(self) -> "Credit": ...
    def outputs(self, space: Space) -> tuple[int, ...]: ...
    def new_estimate(self, space: Space, rng: Rng, *, trace: bool = ..., second: bool = ...) -> Estimate: ...
    def step_of(self, state: State, t: Transition) -> Step: ...
    def hand_down(self, state: State, step: Step, credit: "Credit") -> State: ...


class Backup(Part):
    """How the next state is valued in a target. Define `bootstrap`."""

    looks_ahead: ClassVar[bool] = False  # It reads the next action, which is then chosen before the update.
    needs_action_values: ClassVar[bool] = False

    @hook
    def bootstrap(self, learner: Owner, state: State, t: Transition) -> Array:
        """The next state's value. The learner applies the discount, and ignores it at a terminal state."""
        raise NotImplementedError(f"{type(self).__name__} must define `bootstrap(self, learner, state, t)`")

    def check(self, learner: Owner) -> None:
        """Raise `InputError` if it does not suit this learner."""
        if self.needs_action_values and not learner.per_action:
            raise InputError(f"the backup {type(self).__name__} needs action values; give a policy")

    def is_off_policy(self, learner: Owner) -> bool:
        """Whether it learns about another policy than the one that acts."""
        return learner.off_policy

    def target_probabilities(
        self, learner: Controller[State], state: State, observation: Array, legal: Array | None, clock: Clock
    ) -> Array:
        """π(· | s) [A] for the policy that a controller learns about: by default, the one that it follows."""
        return learner.probabilities(state, observation, legal, clock)

    def correction_for(self, learner: Owner, state: State, t: Transition, kind: str) -> Array:
        """c for this step's action, under one of a trace's corrections."""
        if not isinstance(learner, Controller) or not learner.controls:
            return task_correction(t, kind)
        now = state, t.observation, t.legal, t.clock
        target = pick(self.target_probabilities(learner, *now), t.action)
        if kind == "tree_backup":
            return target
        ratio = jnp.where(target > 0, target / pick(learner.probabilities(*now), t.action), 0.0)
        return jnp.minimum(ratio, 1.0) if kind == "retrace" else ratio

    @property
    def is_next_value(self) -> bool:
        """Whether the bootstrap is just the value of the next visit."""
        return False

    @hook
    def weigh(self, error: Array, t: Transition) -> Array:
        """The TD error times any importance ratio."""
        return error

    @hook
    def init(self, learner: Owner, space: Space, rng: Rng) -> State:
        """The learner's state. A backup that keeps estimates of its own overrides this and `learn`."""
        return learner.credit.init(learner, space, rng)

    @hook
    def learn(self, learner: Owner, state: State, t: Transition, rng: Rng) -> State:
        """The learner's state after one more step. An override wraps the step, as double learning does."""
        return learner.credit.learn(learner, state, t)


class Credit(Part):
    """Which earlier visits a TD error reaches, and when. Define `apply`, and `init` for any memory.

    With `has_trace = True` and a field `lam`, its estimate has a trace and its steps have a `decay`.
    A credit that needs the learner itself defines `assign` instead, and may hand on to `super().assign`.
    """

    has_trace: ClassVar[bool] = False
    uses_returns: ClassVar[bool] = False  # It works from cumulants and bootstraps, and not from δ.
    defers: ClassVar[bool] = False  # It stores steps and works out their returns later.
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

    def correction_kind(self, off_policy: bool) -> str | None:
        """The correction that its trace needs, if any."""
        return None

    def check(self, learner: Owner, space: Space) -> None:
        """Raise `InputError` if it does not suit this learner or task."""

    @hook
    def init(self, learner: Owner, space: Space, rng: Rng) -> State:
        """The learner's state: a named tuple with an `estimate`."""
        return TDState(learner.new_estimate(space, rng, trace=self.has_trace), None)

    @hook
    def apply(self, state: State, step: Step) -> State:
        """The state once this step has reached the weights."""
        raise NotImplementedError(f"{type(self).__name__} must define `apply(self, state, step)`")

    @hook
    def assign(self, learner: Owner, state: State, t: Transition, error: Array) -> State:
        """The state once this TD error has reached the weights. An override wraps or replaces `apply`."""
        step = learner.step_of(state, t)
        return passed_on(self.apply(state, step._replace(error=error)), step)

    @hook
    def learn(self, learner: Owner, state: State, t: Transition) -> State:
        """The state after one more step. An override wraps or replaces the working out of the step too."""
        return learner.hand_down(state, learner.step_of(state, t), self)

    @hook
    def end_episode(self, learner: Owner, state: State) -> State:
        """The state for the next episode."""
        return state._replace(estimate=state.estimate.end_episode())


class OneStep(Credit):
    """w ← w + α δ ∇v̂(S)."""

    touches_all_weights = False

    def apply(self, state: State, step: Step) -> State:
        return state._replace(estimate=state.estimate.update(step.clock, step.error, *step.visit))


def task_correction(t: Transition, kind: str) -> Array:
    """c for this step's action, under the task's two policies."""
    if kind == "tree_backup":
        return required(t, "target_probability")
    return jnp.minimum(required(t, "ratio"), 1.0) if kind == "retrace" else required(t, "ratio")


def passed_on(state: State, step: Step) -> State:
    """`state`, with what the next step's decay needs of this one."""
    return (
        state if step.onward is None else state._replace(estimate=state.estimate.evolve(carried=step.onward))
    )
