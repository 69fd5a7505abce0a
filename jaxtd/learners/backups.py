"""Backups: the sampled value, that under an importance ratio, the expected value, and the maximum."""

from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.estimates.moments import in_task_units
from jaxtd.kernels import epsilon_greedy, expected_value, greedy_actions, max_value
from jaxtd.learners.base import Controller
from jaxtd.learners.hooks import is_users
from jaxtd.learners.policies import POLICIES, EpsilonGreedy, Policy, TaskPolicy
from jaxtd.learners.step import State
from jaxtd.learners.td_parts import Backup, Owner
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import nested, overrides
from jaxtd.schedules import Clock, counts_visits


class Sampled(Backup):
    """v̂(S′), or q̂(S′, A′) for the action that is taken next."""

    looks_ahead = True

    def check(self, learner: Owner) -> None:
        may_correct = any(is_users(type(learner), name) for name in ("bootstrap", "td_error", "learn"))
        if learner.off_policy and not may_correct:
            fix = "expected" if learner.per_action else "importance_sampled"
            raise InputError(f'off policy, a sampled backup evaluates the behaviour; use backup = "{fix}"')

    def bootstrap(self, learner: Owner, state: State, t: Transition) -> Array:
        if learner.controls:  # It has just read these values to act, and the compiler reads them once.
            return pick(state.estimate.values(t.next_observation), required(t, "next_action"))
        output = (required(t, "next_action"),) if learner.per_action else ()
        return state.estimate.value(t.next_observation, output)

    @property
    def is_next_value(self) -> bool:
        return not overrides(self, "bootstrap", Sampled)


class ImportanceSampled(Sampled):
    """v̂(S′), with the TD error weighted by ρ = π(A | S) / b(A | S): for state values, off policy."""

    def check(self, learner: Owner) -> None:
        if learner.per_action or not learner.off_policy:
            fix = "expected" if learner.per_action else "sampled"
            raise InputError(f'importance sampling is for state values off policy; use backup = "{fix}"')

    def weigh(self, error: Array, t: Transition) -> Array:
        return error * required(t, "ratio")


class Expected(Backup):
    """Σₐ π(a | S′) q̂(S′, a). π is the learner's own policy, or the task's, unless `target` names another."""

    target: Policy | None = nested(None, Policy, POLICIES)

    needs_action_values = True

    def check(self, learner: Owner) -> None:
        super().check(learner)
        if self.target is not None and not learner.controls:
            raise InputError("prediction evaluates the task's policy; leave out the backup's target")
        if isinstance(self.target, TaskPolicy):
            raise InputError("to evaluate the task's policy, give TaskPolicy to TD as its policy")
        if self.target is None and isinstance(learner, Controller) and learner.controls:
            learner.require_probabilities()

    def is_off_policy(self, learner: Owner) -> bool:
        return learner.off_policy or self.target is not None

    def bootstrap(self, learner: Owner, state: State, t: Transition) -> Array:
        return expected_value(state.estimate.values(t.next_observation), self.next_policy(learner, state, t))

    def next_policy(self, learner: Owner, state: State, t: Transition) -> Array:
        """π(· | S′)."""
        if not isinstance(learner, Controller) or not learner.controls:
            return required(t, "next_policy")
        return self.target_probabilities(learner, state, t.next_observation, t.next_legal, next_clock(t))

    def target_probabilities(
        self, learner: Controller[State], state: State, observation: Array, legal: Array | None, clock: Clock
    ) -> Array:
        if self.target is None:
            return learner.probabilities(state, observation, legal, clock)
        policy = self.current_target(learner, state, observation, clock)
        values = in_task_units(state.estimate.values(observation), state.estimate.reward_scale)
        return policy.probabilities(values, legal)

    def current_target(
        self, learner: Controller[State], state: State, observation: Array, clock: Clock
    ) -> Policy:
        """A controller's target policy, with each schedule replaced by its current value."""
        if self.target is None:
            return learner.current_policy(state, observation, clock)
        visits = learner.visits(state, observation) if counts_visits(self.target) else None
        return self.target.at(clock, visits)


class Max(Backup):
    """maxₐ q̂(S′, a), over the legal actions."""

    def check(self, learner: Owner) -> None:
        if not learner.controls:
            raise InputError(f"the backup {type(self).__name__} is for control; give a policy")

    def is_off_policy(self, learner: Owner) -> bool:
        return True

    def bootstrap(self, learner: Owner, state: State, t: Transition) -> Array:
        return max_value(state.estimate.values(t.next_observation), t.next_legal)

    def target_probabilities(
        self, learner: Controller[State], state: State, observation: Array, legal: Array | None, clock: Clock
    ) -> Array:
        return epsilon_greedy(state.estimate.values(observation), 0.0, legal)

    def correction_for(self, learner: Owner, state: State, t: Transition, kind: str) -> Array:
        if kind != "retrace":
            return super().correction_for(learner, state, t, kind)
        # For a greedy target that is Watkins's cut, which needs no probabilities.
        return pick(greedy_actions(state.estimate.values(t.observation), t.legal), t.action).astype(float)


def next_clock(t: Transition) -> Clock:
    """The clock by which the next action is chosen."""
    return t.clock._replace(step=t.clock.step + 1)


def epsilon_target(epsilon: float | None) -> Policy | None:
    """The target policy that a learner's `target_epsilon` stands for."""
    return None if epsilon is None else EpsilonGreedy.unchecked(epsilon=epsilon)


def for_prediction(learner: Owner) -> Backup:
    """The backup that evaluates the task's policy from the behaviour's steps."""
    return Expected() if learner.per_action else ImportanceSampled()
