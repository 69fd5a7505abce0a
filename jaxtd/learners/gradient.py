"""Off-policy prediction that stays stable with linear values. ρ is the ratio π(A | S) / b(A | S)."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.backups import ImportanceSampled
from jaxtd.learners.estimate import Gradient
from jaxtd.learners.temporal_difference import Credit, TDLearner, TDState
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import number


class EmphaticTD(TDLearner):
    """Emphatic TD(λ), with equal interest in every state."""

    lam: float = number(0.9, 0, 1)

    off_policy = True
    backup = ImportanceSampled()
    credit = Credit()  # Its own, in `learn`.

    def init(self, space: Space, rng: Rng) -> TDState[Array]:
        return TDState(self.new_estimate(space, rng, trace=True), jnp.zeros(()))

    def learn(self, state: TDState[Array], t: Transition, rng: Rng) -> TDState[Array]:
        ratio, error = required(t, "ratio"), self.td_error(state, t)
        follow_on = self.gamma * state.memory + 1
        emphasis = self.lam + (1 - self.lam) * follow_on
        estimate = state.estimate.decay_trace(ratio * self.gamma * self.lam)
        estimate = estimate.add_to_trace(t.observation, scale=ratio * emphasis)
        return TDState(estimate.update_traced(t.clock, error), ratio * follow_on)

    def end_episode(self, state: TDState[Array]) -> TDState[Array]:
        return TDState(state.estimate.end_episode(), jnp.zeros(()))


class GTD(TDLearner):
    """GTD(λ), which is TDC at λ = 0. The second weights' step size is `eta` times α."""

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)

    off_policy = True
    needs_linear = True
    backup = ImportanceSampled()
    credit = Credit()  # Its own, in `learn`.
    follows_expected_error: ClassVar[bool] = False  # The weights move by (hᵀx) x in place of δ z.

    def check(self, space: Space) -> None:
        super().check(space)
        if self.customises("bootstrap") and type(self).learn is GTD.learn:
            raise InputError("the correction is the gradient of v̂(S′), so `bootstrap` cannot be overridden")

    def init(self, space: Space, rng: Rng) -> TDState[None]:
        return TDState(self.new_estimate(space, rng, second=True), None)

    def learn(self, state: TDState[None], t: Transition, rng: Rng) -> TDState[None]:
        estimate, here, ratio = state.estimate, t.observation, required(t, "ratio")
        error, expected = self.td_error(state, t), estimate.second_dot(here)
        second_step = self.eta * estimate.step_size(t.clock, here)
        # z ← ρ (γλ z + x)
        estimate = estimate.decay_trace(ratio * self.gamma * self.lam).add_to_trace(here, scale=ratio)
        # w ← w + α (δ z − γ (1 − λ) (zᵀh) x′)
        correction = jnp.where(t.terminated, 0.0, self.gamma * (1 - self.lam) * estimate.trace_dot_second())
        corrected = Gradient(-correction, t.next_observation)
        if self.follows_expected_error:
            estimate = estimate.update_traced(t.clock, 0.0, Gradient(expected, here), corrected)
        else:
            estimate = estimate.update_traced(t.clock, error, corrected)
        # h ← h + ηα (δ z − β h − (hᵀx) x)
        estimate = estimate.update_second(second_step, error, Gradient(-expected, here), leak=self.leak)
        return TDState(estimate, None)

    @property
    def leak(self) -> ArrayLike | None:
        """β, the pull of the second weights toward zero."""
        return None

    def _step_sizes(self) -> list[Any]:
        return [self.alpha, self.eta * self.alpha] if isinstance(self.alpha, float) else [self.alpha]


class GTD2(GTD):
    """GTD2(λ): the update follows the expected TD error instead of the sampled one."""

    follows_expected_error = True


class TDRC(GTD):
    """TDRC(λ): GTD(λ) with the second weights pulled toward zero by `beta`."""

    beta: float = number(1.0, low=0)

    @property
    def leak(self) -> ArrayLike:
        return self.beta
