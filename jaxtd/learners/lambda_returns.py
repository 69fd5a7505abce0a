"""Credit by the offline λ-return."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.loops import in_any_run
from jaxtd.estimates import Visit
from jaxtd.estimates.vectors import zeros_like
from jaxtd.kernels import inner_product, td_target
from jaxtd.learners.drift import Drift
from jaxtd.learners.returns import Returns, Stored, history_of, with_history
from jaxtd.learners.step import Hindsight, Step, TDState
from jaxtd.learners.td_parts import Owner
from jaxtd.learners.transition import Transition
from jaxtd.learners.window import Stretch
from jaxtd.parts import choice, number
from jaxtd.schedules import Clock

FEW_WEIGHTS = 64  # A vector of this many for each step is less work than a `Drift`.


class LambdaReturns(Returns):
    """At the episode's end, each visit moves toward Gₜ = Rₜ₊₁ + γ ((1 − λ) bootstrap + λ Gₜ₊₁)."""

    # Each sequential update changes the returns of the later steps. With linear values and a sampled backup,
    # a return is c + zᵀw, so one backward pass finds every c and z. With many sparse weights, a `Drift`
    # tracks the changes instead. Otherwise each return is worked out anew.

    lam: float = number(0.9, 0, 1)
    update: str = choice("sequential", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        reserved = super().reserve(state, observation, capacity, hindsight)
        if not self._drifts(state, hindsight):
            return reserved
        active = _active(reserved, reserved.memory.visits.at(jnp.int32(0)))
        return with_history(reserved, drift=Drift.empty(state.estimate.weights.size, len(active), capacity))

    def store(self, state: Stored, step: Step, hindsight: Hindsight) -> Stored:
        time, state = history_of(state).length, super().store(state, step, hindsight)
        if (drift := state.memory.drift) is None:
            return state
        return with_history(
            state, drift=drift.seeing(time, step.discount * self.lam, step.transition.terminated)
        )

    def look_back(self, state: Stored, index: Array, hindsight: Hindsight) -> Stored:
        state = super().look_back(state, index, hindsight)
        history = state.memory
        if history.drift is None or hindsight.reached is None:
            return state
        t, step, lam = self._arrival(state, index)
        reached, share = _active(state, hindsight.reached(t)), step.discount * (1 - lam)
        drift = history.drift.arrive(index + 1, history.length, reached, share)
        left = _active(state, history.visits.at(index))
        return with_history(state, drift=drift.link(index, history.length, left, state.estimate.stored))

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        state = super().catch_up(state, index, clock, hindsight)
        if (drift := state.memory.drift) is None:
            return state
        active = _active(state, state.memory.visits.at(index))
        return with_history(state, drift=drift.book(index, active, state.estimate.stored))

    def end_episode(self, learner: Owner, state: Stored) -> Stored:
        if (drift := state.memory.drift) is not None:
            state = with_history(state, drift=drift.after(state.memory.length))
        return super().end_episode(learner, state)

    @property
    def _lam(self) -> ArrayLike:
        return self.lam

    def _revalues_each_step(self, hindsight: Hindsight) -> bool:
        return True

    def _arrival(self, state: Stored, time: Array) -> tuple[Transition, Stretch, Array]:
        """Step `time`, and its λ: the last step's return is all bootstrap."""
        history = state.memory
        assert history.arrivals is not None
        return (
            history.arrivals.at(time),
            history.steps.at(time),
            jnp.where(time == history.length - 1, 0.0, self.lam),
        )

    def _empty(self, state: TDState[Any], hindsight: Hindsight) -> Any:
        zero = jnp.zeros(())
        return (zero, zeros_like(state.estimate.weights)) if self._by_coefficients(state, hindsight) else zero

    def _cleared(self, tail: Any) -> Any:
        return zeros_like(tail)

    def _extend(self, state: Stored, time: Array, later: Any, hindsight: Hindsight) -> Any:
        t, step, lam = self._arrival(state, time)

        def blend(reward: ArrayLike, bootstrap: Array, later: Array) -> Array:
            return td_target(reward, step.discount, (1 - lam) * bootstrap + lam * later)

        if hindsight.reached is None or not self._by_coefficients(state, hindsight):
            return blend(step.reward, hindsight.bootstrap(state, t), later)
        constant, coefficients = later
        gradient = state.estimate.gradient(*hindsight.reached(t))
        return (
            step.reward + step.discount * lam * constant,
            jax.tree.map(lambda x, z: blend(0.0, x, z), gradient, coefficients),
        )

    def _target(self, state: Stored, time: Array, hindsight: Hindsight) -> Array:
        history, drift = state.memory, state.memory.drift
        if self.summed:
            return history.tails.at(time)
        if self._by_coefficients(state, hindsight):
            constant, coefficients = history.tails.at(time)
            return constant + inner_product(coefficients, state.estimate.weights)
        if drift is None:
            return self._target_anew(state, time, history.length, hindsight)
        active = _active(state, history.visits.at(time))
        moved = drift.of_return(time, history.length, active, state.estimate.stored)
        anew = self._target_anew(
            state, time, jnp.where(in_any_run(~drift.is_steady), history.length, 0), hindsight
        )
        return jnp.where(drift.is_steady, history.tails.at(time) + moved, anew)

    def _by_coefficients(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        return self._is_affine(state, hindsight) and not self._drifts(state, hindsight)

    def _drifts(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        estimate = state.estimate
        return (
            estimate.steps_sparsely
            and estimate.weights.size > FEW_WEIGHTS
            and self._is_affine(state, hindsight)
        )

    def _is_affine(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        is_sampled = hindsight.reached is not None and hindsight.correction is None
        return is_sampled and state.estimate.representation.linear and not self.summed


def _active(state: Stored, visit: Visit) -> list[Array]:
    """Where a visit's sparse weights are stored."""
    estimate = state.estimate
    return estimate.representation.positions(estimate.context, estimate.weights.shape, *visit)
