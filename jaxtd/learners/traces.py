"""Credit by the backward view, which passes each TD error along an eligibility trace."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Gradient, UpdateRule
from jaxtd.estimates.rules import refuse_direction
from jaxtd.kernels import td_target
from jaxtd.kernels.backups import weighted
from jaxtd.learners.step import State, Step, TDState
from jaxtd.learners.td_parts import Credit, Owner
from jaxtd.parts import choice, is_traced, number, overrides
from jaxtd.values import Representation
from jaxtd.values.dense import Basis

CORRECTIONS = "retrace", "tree_backup", "importance", "none"

_PROBES = 256  # observations at which features are looked at
_LEAST_SHARE_OFF = 0.1  # With no more zeros than this, a replacing trace is overwritten at every step.


class Trace(Credit):
    """z ← γλ c z + ∇v̂(S), then w ← w + α δ z.

    c is min(1, π/b), π, π/b or 1 by `correction`, for the action between the last visit and this one: the one
    just taken for action values, and the one before for state values. On policy, π/b is 1.
    """

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")
    correction: str = choice(*CORRECTIONS)

    has_trace = True

    def apply(self, state: State, step: Step) -> State:
        estimate = state.estimate.decay_trace(step.decay)
        mark = estimate.replace_in_trace if self.trace == "replacing" else estimate.add_to_trace
        return state._replace(estimate=mark(*step.visit).update_traced(step.clock, step.error))

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def correction_kind(self, off_policy: bool) -> str | None:
        is_one = self.correction == "none" or (self.correction != "tree_backup" and not off_policy)
        return None if is_one else self.correction

    def check(self, learner: Owner, space: Space) -> None:
        values = learner.values.resolve(space)
        if self.trace == "replacing" and not _features_switch_off(values, space, learner.outputs(space)):
            raise InputError(
                f"a replacing trace needs features that switch on and off, which {type(values).__name__} "
                'lacks here; use trace = "accumulating"'
            )


class DutchTrace(Credit):
    """The true online update, which equals the online λ-return algorithm for linear values."""

    lam: float = number(0.9, 0, 1)

    has_trace = True
    uses_returns = True
    needs_linear = True

    def init(self, learner: Owner, space: Space, rng: Rng) -> TDState[Array]:
        return TDState(learner.new_estimate(space, rng, trace=True), jnp.zeros(()))

    def apply(self, state: TDState[Array], step: Step) -> TDState[Array]:
        estimate, old_value, visit = state.estimate, state.memory, step.visit
        alpha, value = estimate.step_size(step.clock, *visit), estimate.value(*visit)
        error, change = td_target(step.cumulant, step.discount, step.bootstrap) - value, value - old_value
        # z ← γλ z + α (1 − γλ zᵀx) x. With α inside the trace, the equality also holds under a schedule.
        estimate = estimate.decay_trace(step.decay)
        estimate = estimate.add_to_trace(*visit, scale=alpha * (1 - estimate.trace_dot(*visit)))
        # w ← w + (δ + v̂ − v̂_old) z − α (v̂ − v̂_old) x
        estimate = estimate.add_to_weights(error + change, Gradient(-alpha * change, *visit))
        return state._replace(estimate=estimate, memory=step.bootstrap)

    def end_episode(self, learner: Owner, state: TDState[Array]) -> TDState[Array]:
        return super().end_episode(learner, state)._replace(memory=jnp.zeros(()))

    def check(self, learner: Owner, space: Space) -> None:
        refuse_optimizer(learner)
        if learner.backup.is_off_policy(learner):
            raise InputError(
                "a dutch trace cannot correct for actions that the target policy would not take; use an "
                'on-policy backup, or credit = "trace"'
            )


class EmphaticTrace(Credit):
    """F ← γ ρ₋ F + i and z ← ρ (γλ z + (λ i + (1 − λ) F) x), then w ← w + α δ z. Its memory is γ ρ F."""

    lam: float = number(0.9, 0, 1)

    has_trace = True

    def init(self, learner: Owner, space: Space, rng: Rng) -> TDState[Array]:
        return TDState(learner.new_estimate(space, rng, trace=True), jnp.zeros(()))

    def apply(self, state: TDState[Array], step: Step) -> TDState[Array]:
        follow_on = state.memory + step.interest
        emphasis = self.lam * step.interest + (1 - self.lam) * follow_on
        estimate = state.estimate.decay_trace(step.ratio * step.decay)
        estimate = estimate.add_to_trace(*step.visit, scale=step.ratio * emphasis)
        estimate = estimate.update_traced(step.clock, step.delta)
        return state._replace(estimate=estimate, memory=step.discount * (step.ratio * follow_on))

    def end_episode(self, learner: Owner, state: TDState[Array]) -> TDState[Array]:
        return super().end_episode(learner, state)._replace(memory=jnp.zeros(()))

    def check(self, learner: Owner, space: Space) -> None:
        _require_state_values(learner)


class GradientTrace(Credit):
    """A trace with the correction of gradient TD, by second weights h for which hᵀx estimates E[δ]."""

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)
    beta: float | None = number(None, low=0)  # the pull of the second weights toward zero
    follows_expected_error: bool = False  # The weights move by (hᵀx) x in place of δ z.

    has_trace = True
    needs_linear = True

    def init(self, learner: Owner, space: Space, rng: Rng) -> TDState[None]:
        return TDState(learner.new_estimate(space, rng, second=True), None)

    def apply(self, state: State, step: Step) -> State:
        estimate, visit, clock = state.estimate, step.visit, step.clock
        expected, second_step = estimate.second_dot(*visit), self.eta * estimate.step_size(clock, *visit)
        # z ← ρ (γλ z + x)
        estimate = estimate.decay_trace(step.ratio * step.decay).add_to_trace(*visit, scale=step.ratio)
        # w ← w + α (δ z − γ (1 − λ) (zᵀh) x′)
        correction = weighted(step.discount * (1 - self.lam), estimate.trace_dot_second())
        corrected = Gradient(-correction, step.transition.next_observation)
        if self.follows_expected_error:
            estimate = estimate.update_traced(clock, 0.0, Gradient(expected, *visit), corrected)
        else:
            estimate = estimate.update_traced(clock, step.delta, corrected)
        # h ← h + ηα (δ z − β h − (hᵀx) x)
        estimate = estimate.update_second(
            second_step, step.delta, Gradient(-expected, *visit), leak=self.beta
        )
        return state._replace(estimate=estimate)

    def check(self, learner: Owner, space: Space) -> None:
        _require_state_values(learner)
        if learner.optimizer is not None and not overrides(learner.optimizer, "follow", UpdateRule):
            refuse_direction(learner.optimizer)


def refuse_optimizer(learner: Owner) -> None:
    """Raise `InputError` for a true online method with an optimizer."""
    if learner.optimizer is not None:
        raise InputError("true online methods are derived for plain steps; leave out the optimizer")


def _require_state_values(learner: Owner) -> None:
    if learner.per_action:
        raise InputError("this method is derived for state values; use td_lambda_action_values")


def _features_switch_off(values: Representation, space: Space, outputs: tuple[int, ...]) -> bool:
    """Whether the features are binary, or else are zero often enough for a trace to outlive a step."""
    if isinstance(values, Basis) or not values.linear:
        return False
    if values.sparse or is_traced((values, space)):
        return True
    with jax.ensure_compile_time_eval():
        features = np.asarray(_some_features(values, space, outputs))
    features = features[:, features.any(axis=0)]
    return bool(np.isin(features, (0, 1)).all() or (features == 0).mean() > _LEAST_SHARE_OFF)


@partial(jax.jit, static_argnums=2)
def _some_features(values: Representation, space: Space, outputs: tuple[int, ...]) -> Array:
    rng = Rng.from_seed(0)
    if space.num_states is None:
        shares = np.random.default_rng(0).random((_PROBES, space.dimensions))
        width = (space.high - space.low)[None]
        observations = jnp.where(jnp.isfinite(width), space.low[None] + shares * width, 4 * shares - 2)
    else:
        observations = jnp.asarray(np.unique(np.linspace(0, space.num_states - 1, _PROBES).astype(np.int32)))
    context = values.prepare(space, rng)
    weights, output = values.init(context, outputs, 0.0, rng), (0,) * len(outputs)
    gradients = jax.vmap(lambda each: values.gradient(context, weights, each, output))(observations)
    return jnp.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(gradients)])
