"""Off-policy prediction with traces. ρ is the importance ratio π(A | S) / b(A | S)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.traces import inner_product
from jaxtd.learners.base import Transition
from jaxtd.learners.estimate import Estimate, scaled
from jaxtd.learners.temporal_difference import unless
from jaxtd.learners.traces import Traced, Tracing
from jaxtd.parts import number


class OffPolicyTDLambda(Tracing):
    """Importance-sampled TD(λ): z ← γλ c z + ∇v̂(S), then w ← w + α ρ δ z, where c is the last step's ρ."""

    off_policy = True

    def learn(self, state: Traced, t: Transition, rng: Rng) -> Traced:
        assert t.ratio is not None
        decay = self.gamma * self.lam * state.carried
        trace = state.estimate.plus_gradient(scaled(decay, state.trace), 1.0, t.observation)
        estimate = state.estimate.visit(t.observation).follow(
            t.clock, scaled(self.td_error(state, t) * t.ratio, trace)
        )
        return Traced(estimate, trace, self.continuation(t))

    def continuation(self, t: Transition) -> Any:
        """c: how much of the trace passes through this step's action."""
        return t.ratio


class TreeBackup(OffPolicyTDLambda):
    """Tree Backup(λ) for prediction: the trace passes through an action by its target probability."""

    def continuation(self, t: Transition) -> Any:
        return t.target_probability


class VTrace(OffPolicyTDLambda):
    """V-trace(λ): the trace passes through an action by its ratio, clipped at 1."""

    def continuation(self, t: Transition) -> Any:
        assert t.ratio is not None
        return jnp.minimum(t.ratio, 1.0)


class EmphaticTD(Tracing):
    """Emphatic TD(λ), with equal interest in every state."""

    off_policy = True

    def learn(self, state: Traced, t: Transition, rng: Rng) -> Traced:
        assert t.ratio is not None
        follow_on = self.gamma * state.carried + 1
        emphasis = self.lam + (1 - self.lam) * follow_on
        decayed = scaled(t.ratio * self.gamma * self.lam, state.trace)
        trace = state.estimate.plus_gradient(decayed, t.ratio * emphasis, t.observation)
        estimate = state.estimate.visit(t.observation).follow(t.clock, scaled(self.td_error(state, t), trace))
        return Traced(estimate, trace, t.ratio * follow_on)


class Corrected(NamedTuple):
    """A `Traced` state with second weights h, for which hᵀx estimates the expected TD error."""

    estimate: Estimate
    trace: Array
    carried: Array
    second: Array


class GTD(Tracing):
    """GTD(λ), which is TDC at λ = 0. The second weights' step size is `eta` times α."""

    eta: float = number(1.0, low=0)

    off_policy = True
    needs_linear = True

    def init(self, space: Space, rng: Rng) -> Corrected:
        estimate, trace, carried = super().init(space, rng)
        return Corrected(estimate, trace, carried, second=trace)

    def learn(self, state: Corrected, t: Transition, rng: Rng) -> Corrected:
        assert t.ratio is not None
        estimate, h, here = state.estimate, state.second, t.observation
        trace = estimate.plus_gradient(t.ratio * self.gamma * self.lam * state.trace, t.ratio, here)
        sampled, expected = self.td_error(state, t) * trace, estimate.dot(h, here)

        # h ← h + ηα (δ z − (hᵀx) x)
        step = self.eta * estimate.step_size(t.clock, here)
        second = estimate.plus_gradient(h + step * (sampled - self.leak(h)), -step * expected, here)
        # w ← w + α (δ z − γ (1 − λ) (zᵀh) x′)
        correction = unless(t.terminated, self.gamma * (1 - self.lam) * inner_product(trace, h))
        direction = self.drive(estimate, t, sampled, expected)
        direction = estimate.plus_gradient(direction, -correction, t.next_observation)
        return state._replace(
            estimate=estimate.visit(here).follow(t.clock, direction), trace=trace, second=second
        )

    def drive(self, estimate: Estimate, t: Transition, sampled: Array, expected: Array) -> Array:
        """The main term of the update: δ z, or its estimate (hᵀx) x."""
        return sampled

    def leak(self, h: Array) -> Any:
        """The pull of the second weights toward zero."""
        return 0.0


class GTD2(GTD):
    """GTD2(λ): the update follows the expected TD error instead of the sampled one."""

    def drive(self, estimate: Estimate, t: Transition, sampled: Array, expected: Array) -> Array:
        return expected * estimate.gradient(t.observation)


class TDRC(GTD):
    """TDRC(λ): GTD(λ) with the second weights pulled toward zero by `beta`."""

    beta: float = number(1.0, low=0)

    def leak(self, h: Array) -> Array:
        return self.beta * h
