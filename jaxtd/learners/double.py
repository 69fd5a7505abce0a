"""Double learning: of two estimates, a coin picks one to select and be updated, and the other evaluates."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Estimate
from jaxtd.estimates.double import DoubleEstimate
from jaxtd.estimates.moments import in_task_units
from jaxtd.kernels import expected_value, greedy_actions, sample_uniformly
from jaxtd.learners.backups import Expected, Max, next_clock
from jaxtd.learners.base import Controller
from jaxtd.learners.step import State
from jaxtd.learners.td_parts import Backup, OneStep, Owner
from jaxtd.learners.transition import Transition
from jaxtd.parts import overrides


class SplitState(NamedTuple):
    """What `bootstrap` sees of a double learner: the estimate that the coin picked, and the other."""

    estimate: Estimate
    other: Estimate
    draw: Array  # a uniform number, for ties
    whole: State  # the learner's state, with both


class Double(Backup):
    """A double backup, which wraps a learner's step in the choice of an estimate. Define `evaluate`."""

    def evaluate(
        self,
        learner: Controller[State],
        state: State,
        selector: Array,
        evaluator: Array,
        t: Transition,
        draw: Array,
    ) -> Array:
        """The next state's value, from the two estimates' action values there."""
        raise NotImplementedError

    def check(self, learner: Owner) -> None:
        if not learner.controls or not isinstance(learner.credit, OneStep) or learner.differential:
            raise InputError("double learning is defined for one-step, discounted control only")
        super().check(learner)

    def init(self, learner: Owner, space: Space, rng: Rng) -> State:
        state: Any = super().init(learner, space, rng)
        return state._replace(estimate=DoubleEstimate.of(state.estimate))

    def learn(self, learner: Owner, state: Any, t: Transition, rng: Rng) -> State:
        rng, pair = Rng.of(rng), state.estimate
        heads = rng.uniform(0) < 0.5
        split: Any = SplitState(pair.side(heads), pair.side(~heads), rng.uniform(1), state)
        return state._replace(estimate=pair.with_side(heads, super().learn(learner, split, t, rng).estimate))

    def bootstrap(self, learner: Any, state: Any, t: Transition) -> Array:
        """From a `SplitState`. Between steps no coin is tossed, and the estimates' mean plays both parts."""
        if not isinstance(state, SplitState):
            state = SplitState(state.estimate, state.estimate, jnp.zeros(()), state)
        selector, evaluator = (each.values(t.next_observation) for each in (state.estimate, state.other))
        return learner.evaluate(state.whole, selector, evaluator, t, state.draw)


class DoubleMax(Double, Max):
    """One estimate's value of an action that is best by the other."""

    def evaluate(
        self,
        learner: Controller[State],
        state: State,
        selector: Array,
        evaluator: Array,
        t: Transition,
        draw: Array,
    ) -> Array:
        return pick(evaluator, sample_uniformly(greedy_actions(selector, t.next_legal), draw))


class DoubleExpected(Double, Expected):
    """One estimate's expected value under the target policy that the other sets."""

    def check(self, learner: Owner) -> None:
        super().check(learner)
        if self.target is None and overrides(learner, "probabilities", Controller):
            raise InputError(
                "a double expected backup applies the policy to one estimate, and cannot follow an "
                "overridden `probabilities`; give the learner a `policy`"
            )

    def evaluate(
        self,
        learner: Controller[State],
        state: State,
        selector: Array,
        evaluator: Array,
        t: Transition,
        draw: Array,
    ) -> Array:
        policy = self.current_target(learner, state, t.next_observation, next_clock(t))
        selector = in_task_units(selector, state.estimate.reward_scale)
        return expected_value(evaluator, policy.probabilities(selector, t.next_legal))
