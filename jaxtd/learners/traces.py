"""Credit by the backward view, which passes each TD error along an eligibility trace."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels import greedy_actions, td_target
from jaxtd.learners.backups import Max
from jaxtd.learners.base import overrides
from jaxtd.learners.estimate import Gradient
from jaxtd.learners.temporal_difference import Backup, Credit, TDLearner, TDState
from jaxtd.learners.transition import Transition, required
from jaxtd.parts import choice, is_traced, number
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

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def check(self, learner: TDLearner, space: Space) -> None:
        values = learner.values.resolve(space)
        if self.trace == "replacing" and not _features_switch_off(values, space, learner.outputs(space)):
            raise InputError(
                f"a replacing trace needs features that switch on and off, which {type(values).__name__} "
                'lacks here; use trace = "accumulating"'
            )
        if learner.controls and learner.customises("continuation"):
            raise InputError("a controller never calls the overridden `continuation`; override `decay`")

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[Array | None]:
        previous_c = jnp.zeros(()) if self._corrects(learner) and not learner.per_action else None
        return TDState(learner.new_estimate(space, rng, trace=True), previous_c)

    def assign(self, learner: TDLearner, state: Any, t: Transition, error: Array) -> Any:
        estimate = state.estimate.decay_trace(learner.decay(state, t))
        mark = estimate.replace_in_trace if self.trace == "replacing" else estimate.add_to_trace
        state = state._replace(estimate=mark(*learner.here(t)).update_traced(t.clock, error))
        if self._corrects(learner) and not learner.per_action:
            return state._replace(memory=jnp.asarray(learner.continuation(t), float))
        return state

    def decay(self, learner: TDLearner, state: Any, t: Transition) -> Array:
        """γλ c."""
        decay = learner.gamma * self.lam
        if not self._corrects(learner):
            return decay
        if learner.controls:
            return decay * self._control_continuation(learner, state, t)
        return decay * (learner.continuation(t) if learner.per_action else state.memory)

    def continuation(self, t: Transition) -> Array:
        """c for this step's action, under the task's policies."""
        if self.correction == "tree_backup":
            return required(t, "target_probability")
        return self._limited(required(t, "ratio"))

    def _control_continuation(self, learner: Any, state: Any, t: Transition) -> Array:
        if isinstance(learner.backup, Max) and self.correction == "retrace":  # This is Watkins's cut.
            return pick(greedy_actions(state.estimate.values(t.observation), t.legal), t.action).astype(float)
        now = state, t.observation, t.legal, t.clock
        target = pick(learner.backup.target_probabilities(learner, *now), t.action)
        if self.correction == "tree_backup":
            return target
        followed = pick(learner.probabilities(*now), t.action)
        return self._limited(jnp.where(target > 0, target / followed, 0.0))

    def _limited(self, ratio: Array) -> Array:
        return jnp.minimum(ratio, 1.0) if self.correction == "retrace" else ratio

    def _corrects(self, learner: TDLearner) -> bool:
        if learner.customises("continuation") or self.correction == "tree_backup":
            return True
        return self.correction != "none" and learner.backup.is_off_policy(learner)


class DutchTrace(Credit):
    """The true online update, which equals the online λ-return algorithm for linear values."""

    lam: float = number(0.9, 0, 1)

    has_trace = True
    needs_linear = True

    def check(self, learner: TDLearner, space: Space) -> None:
        refuse_optimizer(learner)
        require_usual_decay(learner)
        require_plain_returns(learner, "a dutch trace")

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[Array]:
        return TDState(learner.new_estimate(space, rng, trace=True), jnp.zeros(()))

    def learn(self, learner: TDLearner, state: Any, t: Transition) -> Any:
        estimate, old_value, here = state.estimate, state.memory, learner.here(t)
        alpha, value = estimate.step_size(t.clock, *here), estimate.value(*here)
        next_value = jnp.where(t.terminated, 0.0, learner.bootstrap(state, t))
        error, change = td_target(t.reward, learner.gamma, next_value) - value, value - old_value

        # z ← γλ z + α (1 − γλ zᵀx) x. With α inside the trace, the equality also holds under a schedule.
        estimate = estimate.decay_trace(learner.gamma * self.lam)
        estimate = estimate.add_to_trace(*here, scale=alpha * (1 - estimate.trace_dot(*here)))
        # w ← w + (δ + v̂ − v̂_old) z − α (v̂ − v̂_old) x
        estimate = estimate.add_to_weights(error + change, Gradient(-alpha * change, *here))
        return state._replace(estimate=estimate, memory=next_value)

    def end_episode(self, learner: TDLearner, state: Any) -> Any:
        return super().end_episode(learner, state)._replace(memory=jnp.zeros(()))


def refuse_optimizer(learner: TDLearner) -> None:
    """Raise `InputError` for a true online method with an optimizer."""
    if learner.optimizer:
        raise InputError("true online methods are derived for plain steps; leave out the optimizer")


def require_usual_decay(learner: TDLearner) -> None:
    """Refuse a `decay` method on a learner whose trace is derived for one decay alone."""
    if learner.customises("decay") and callable(learner.decay):
        raise InputError("this method sets its trace's decay itself, and never calls the overridden `decay`")


def require_plain_returns(learner: TDLearner, credit: str) -> None:
    """Refuse what a credit that works with uncorrected returns would get wrong, or ignore."""
    if learner.backup.is_off_policy(learner) or overrides(learner.backup, "weigh", Backup):
        raise InputError(
            f"{credit} cannot correct for actions that the target policy would not take; use an on-policy "
            'backup, or credit = "trace"'
        )
    if learner.customises("td_error"):
        raise InputError(
            f"{credit} works with returns and never calls the overridden `td_error`; override `bootstrap`"
        )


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
