"""Off-policy prediction that stays stable with linear values. ρ is the ratio π(A | S) / b(A | S)."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.backups import ImportanceSampled
from jaxtd.learners.estimate import Gradient
from jaxtd.learners.temporal_difference import Credit, TDLearner, TDState
from jaxtd.learners.traces import require_usual_decay
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import number


class EmphaticTrace(Credit):
    """F ← γ ρ₋ F + 1 and z ← ρ (γλ z + (λ + (1 − λ) F) x), then w ← w + α δ z."""

    lam: float = number(0.9, 0, 1)

    has_trace = True

    def check(self, learner: TDLearner, space: Space) -> None:
        _require_state_values(learner)
        require_usual_decay(learner)

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[Array]:
        return TDState(learner.new_estimate(space, rng, trace=True), jnp.zeros(()))

    def learn(self, learner: TDLearner, state: TDState[Array], t: Transition) -> TDState[Array]:
        ratio, error = required(t, "ratio"), learner.td_error(state, t)
        follow_on = learner.gamma * state.memory + 1
        emphasis = self.lam + (1 - self.lam) * follow_on
        estimate = state.estimate.decay_trace(ratio * learner.gamma * self.lam)
        estimate = estimate.add_to_trace(t.observation, scale=ratio * emphasis)
        return state._replace(estimate=estimate.update_traced(t.clock, error), memory=ratio * follow_on)

    def end_episode(self, learner: TDLearner, state: TDState[Array]) -> TDState[Array]:
        return super().end_episode(learner, state)._replace(memory=jnp.zeros(()))


class GradientTrace(Credit):
    """A trace with the correction of gradient TD, by second weights h for which hᵀx estimates E[δ]."""

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)
    beta: float | None = number(None, low=0)  # the pull of the second weights toward zero
    follows_expected_error: bool = False  # The weights move by (hᵀx) x in place of δ z.

    has_trace = True
    needs_linear = True

    def check(self, learner: TDLearner, space: Space) -> None:
        _require_state_values(learner)
        require_usual_decay(learner)
        if learner.customises("bootstrap") or hasattr(learner, "drive") or hasattr(learner, "leak"):
            raise InputError(
                "gradient TD cannot take account of an overridden `bootstrap`, `drive` or `leak`; "
                "subclass TDLearner, and write `learn` with the estimate's second weights"
            )

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[None]:
        return TDState(learner.new_estimate(space, rng, second=True), None)

    def learn(self, learner: TDLearner, state: TDState[None], t: Transition) -> TDState[None]:
        estimate, here, ratio, gamma = state.estimate, t.observation, required(t, "ratio"), learner.gamma
        error, expected = learner.td_error(state, t), estimate.second_dot(here)
        second_step = self.eta * estimate.step_size(t.clock, here)
        # z ← ρ (γλ z + x)
        estimate = estimate.decay_trace(ratio * gamma * self.lam).add_to_trace(here, scale=ratio)
        # w ← w + α (δ z − γ (1 − λ) (zᵀh) x′)
        correction = jnp.where(t.terminated, 0.0, gamma * (1 - self.lam) * estimate.trace_dot_second())
        corrected = Gradient(-correction, t.next_observation)
        if self.follows_expected_error:
            estimate = estimate.update_traced(t.clock, 0.0, Gradient(expected, here), corrected)
        else:
            estimate = estimate.update_traced(t.clock, error, corrected)
        # h ← h + ηα (δ z − β h − (hᵀx) x)
        estimate = estimate.update_second(second_step, error, Gradient(-expected, here), leak=self.beta)
        return state._replace(estimate=estimate)


class EmphaticTD(TDLearner):
    """Emphatic TD(λ), with equal interest in every state."""

    lam: float = number(0.9, 0, 1)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return EmphaticTrace.unchecked(lam=self.lam)


class GTD(TDLearner):
    """GTD(λ), which is TDC at λ = 0. The second weights' step size is `eta` times α."""

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return GradientTrace.unchecked(lam=self.lam, eta=self.eta)

    def _step_sizes(self) -> list[Any]:
        return [self.alpha, self.eta * self.alpha] if isinstance(self.alpha, float) else [self.alpha]


class GTD2(GTD):
    """GTD2(λ): the update follows the expected TD error instead of the sampled one."""

    @property
    def credit(self) -> Credit:
        return super().credit.evolve(follows_expected_error=True)


class TDRC(GTD):
    """TDRC(λ): GTD(λ) with the second weights pulled toward zero by `beta`."""

    beta: float = number(1.0, low=0)

    @property
    def credit(self) -> Credit:
        return super().credit.evolve(beta=self.beta)


def _require_state_values(learner: TDLearner) -> None:
    if learner.per_action:
        raise InputError("this method is derived for state values; use td_lambda_action_values")
