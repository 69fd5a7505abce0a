"""Metrics of how far a run's values are from exact ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd import exact
from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.envs.base import Env
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import mean_answers
from jaxtd.exact.evaluation import error_weights
from jaxtd.learners.meaning import require_values
from jaxtd.metrics.base import Metric
from jaxtd.metrics.host import on_host, solved_at
from jaxtd.metrics.snapshot import Snapshot

MAX_PROJECTED_FEATURES = 2000
_FEW_STATES = 128
_RANK_TOLERANCE = 1e-4
# For each policy and kind of value, what solves for its discounted values and for its differential ones.
_SOLVERS: dict[tuple[str, str], tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    ("target", "v"): (exact.state_values, exact.differential_values),
    ("target", "q"): (exact.action_values, exact.differential_action_values),
    ("optimal", "v"): (exact.optimal_values, exact.optimal_differential_values),
    ("optimal", "q"): (exact.optimal_action_values, exact.optimal_differential_action_values),
}


class RMSE(Metric):
    """The root of the unweighted mean squared error of the state values, over non-terminal states."""

    name = "rmse"
    label = "RMS error"
    better = "lower"
    discounted = True

    def check(self, env: Env, learner: Any) -> None:
        self.require_finite(env)
        if learner.per_action:
            raise InputError(
                f"the metric {self.name} is for state values, and this learner estimates action values; "
                "use q_rmse or episode_return"
            )
        require_values(learner, env.space, self.name)

    def is_quick(self, env: Env) -> bool:
        return _states(env) <= _FEW_STATES

    def ignores_padding(self, learner: Any) -> bool:
        return not learner.differential

    def reference(self, env: FiniteMDP, learner: Any) -> Any:
        return _exact_values(env, learner, per_action=False)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        errors, env = _errors(snapshot, snapshot.all_values(), reference), snapshot.env
        if env.states_in_use is None:
            return norm(errors) / len(reference) ** 0.5
        return norm(jnp.where(_is_in_use(env), errors, 0.0)) / jnp.sqrt(env.states_in_use.astype(float))


class ValueRMSE(RMSE):
    """√VE: the RMS error with states weighted by how often the policy that is followed visits them."""

    name = "value_error"
    label = "Visit-weighted RMS error, √VE"

    def basis(self, env: Env, learner: Any) -> dict[str, float | str]:
        return super().basis(env, learner) | _weighting(self.require_finite(env), learner)

    def reference(self, env: FiniteMDP, learner: Any) -> Any:
        return super().reference(env, learner), _visit_weights(env, learner, error_weights)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        truth, weights = reference
        return norm(weights * _errors(snapshot, snapshot.all_values(), truth, weights**2))


class ProjectedBellmanError(RMSE):
    """√PBE: the visit-weighted size of the expected TD error, projected onto the features."""

    name = "projected_bellman_error"
    label = "Projected Bellman error, √PBE"

    def check(self, env: Env, learner: Any) -> None:
        super().check(env, learner)
        if not learner.is_linear(env.space):
            raise InputError(f"the metric {self.name} needs linear values; use value_error")
        if learner.differential:
            raise InputError(f"the metric {self.name} is for discounted values; use value_error")

    def basis(self, env: Env, learner: Any) -> dict[str, float | str]:
        return super().basis(env, learner) | _weighting(self.require_finite(env), learner)

    def ignores_padding(self, learner: Any) -> bool:
        return False

    def reference(self, env: FiniteMDP, learner: Any) -> Any:
        return _visit_weights(env, learner, exact.state_distribution)

    def prepare(self, snapshot: Snapshot, reference: Any) -> Any:
        states = jnp.arange(len(reference), dtype=jnp.int32)
        features = jax.vmap(partial(snapshot.learner.features, snapshot.state), out_axes=1)(states)
        if len(features) > MAX_PROJECTED_FEATURES:
            raise InputError(f"the metric {self.name} takes at most {MAX_PROJECTED_FEATURES:,} features")
        return reference, _orthonormal(features * reference[None, :])

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        (weights, basis), env, values = reference, snapshot.env, snapshot.all_values()
        cumulant, discount, _ = mean_answers(env)
        later = jnp.where(env.terminal, 0.0, values[env.successor])
        targets = cumulant + snapshot.learner.gamma * discount * later
        expected = jnp.sum(env.target_policy[:, :, None] * env.probability * targets, axis=(1, 2))
        return norm(jnp.sum(basis * (weights * (expected - values))[None, :], axis=1))


class ActionRMSE(Metric):
    """The RMS error of the action values over legal pairs: against q* for control, and qπ for prediction."""

    name = "q_rmse"
    label = "RMS error of action values"
    better = "lower"
    discounted = True

    def check(self, env: Env, learner: Any) -> None:
        self.require_finite(env)
        if not learner.per_action:
            raise InputError("the metric q_rmse is for action values, and this learner has none; use rmse")
        require_values(learner, env.space, self.name)

    def basis(self, env: Env, learner: Any) -> dict[str, float | str]:
        return super().basis(env, learner) | {"truth": "optimal" if learner.controls else "target"}

    def ignores_padding(self, learner: Any) -> bool:
        return True

    def reference(self, env: FiniteMDP, learner: Any) -> Any:
        return _exact_values(env, learner, per_action=True)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        legal = _legal(snapshot.env)
        values, truth = (jnp.where(legal, q, 0.0) for q in (snapshot.all_values(), reference))
        errors = _errors(snapshot, values, truth, legal.astype(float))
        return norm(jnp.where(legal, errors, 0.0)) / jnp.sqrt(legal.sum(dtype=float))


class Values(Metric):
    """Each state's estimated value, as a vector: from action values, the best one or the target policy's."""

    name = "values"
    label = "Estimated value"
    discounted = True

    def check(self, env: Env, learner: Any) -> None:
        self.require_finite(env)

    def is_quick(self, env: Env) -> bool:
        return _states(env) <= _FEW_STATES

    def shape(self, env: Env) -> tuple[int, ...]:
        return (_states(env),)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        values, env = snapshot.all_values(), snapshot.env
        if not snapshot.learner.per_action:
            return values
        if snapshot.learner.controls:
            return jnp.max(jnp.where(_legal(env), values, -jnp.inf), axis=1)
        return jnp.sum(jnp.where(_legal(env), env.target_policy * values, 0.0), axis=1)


class Errors(Values):
    """Each state's estimated value less its exact one, as a vector: v* for control, and vπ for prediction."""

    name = "errors"
    label = "Error of the value"

    def reference(self, env: FiniteMDP, learner: Any) -> Any:
        return _exact_values(env, learner, per_action=False)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        return _errors(snapshot, super().measure(snapshot, None), reference)


def _exact_values(env: FiniteMDP, learner: Any, per_action: bool) -> Any:
    """What the learner estimates: the optimal values if it controls, and otherwise the target policy's."""
    shape = env.target_policy.shape if per_action else env.start.shape
    policy = "optimal" if learner.controls else "target"
    discounted, differential = _SOLVERS[policy, "q" if per_action else "v"]
    if not learner.differential:
        return solved_at(discounted, shape, env, learner.gamma)

    def centered(env: FiniteMDP, gamma: float) -> np.ndarray:
        if gamma == 1:
            return differential(env)
        values = discounted(env, gamma)  # Their common part, which no error counts, would cost digits.
        return values - values[np.isfinite(values)].mean()

    return on_host(centered, shape, env, learner.gamma)


def _errors(snapshot: Snapshot, values: Array, truth: Array, weights: Array | None = None) -> Array:
    """`values` less `truth`. Differential values are defined up to a constant, so the best one is taken."""
    errors = values - truth
    if not snapshot.learner.differential:
        return errors
    return errors - (errors.mean() if weights is None else jnp.sum(weights * errors) / weights.sum())


def _states(env: Any) -> int:
    return env.space.num_states


def _legal(env: FiniteMDP) -> Array:
    legal = jnp.ones(env.target_policy.shape, bool) if env.legal_actions is None else env.legal_actions
    return legal if env.states_in_use is None else legal & _is_in_use(env)[:, None]


def _is_in_use(env: FiniteMDP) -> Array:
    return jnp.arange(_states(env), dtype=jnp.int32) < env.states_in_use


def _weighting(env: FiniteMDP, learner: Any) -> dict[str, float | str]:
    differs = learner.off_policy and not np.array_equal(env.behaviour_policy, env.target_policy)
    return {"weighting": "behaviour" if differs else "target"}


def _visit_weights(env: FiniteMDP, learner: Any, weigh: Callable[..., np.ndarray]) -> Any:
    """√μ, which weighs errors before they are squared."""
    followed = env.behaviour_policy if learner.off_policy else env.target_policy
    return on_host(lambda mdp, policy: weigh(mdp, policy) ** 0.5, env.start.shape, env, followed)


def norm(errors: Array) -> Array:
    """The root of the sum of squares."""
    # Squares overflow long before the values do, and a run that is still finite must not look diverged.
    plain, shrunk = jnp.sum(errors**2), jnp.sum((errors * 2.0**-80) ** 2)
    overflowed = jnp.isinf(plain)
    return jnp.sqrt(jnp.where(overflowed, shrunk, plain)) * jnp.where(overflowed, 2.0**80, 1.0)


def _orthonormal(rows: Array) -> Array:
    """Gram–Schmidt, leaving zeros for rows that depend on earlier ones."""

    def add(index: Array, basis: Array) -> Array:
        row = residual = pick(rows, index)
        for _ in range(2):  # A second pass removes what rounding left of the first.
            overlap = jnp.sum(basis * residual[None, :], axis=1)
            residual -= jnp.sum(basis * overlap[:, None], axis=0)
        size = norm(residual)
        unit = jnp.where(size > _RANK_TOLERANCE * norm(row), residual / size, 0.0)
        return jax.lax.dynamic_update_index_in_dim(basis, unit, index, 0)

    return jax.lax.fori_loop(0, len(rows), add, jnp.zeros_like(rows))
