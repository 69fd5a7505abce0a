"""Metrics of the exact value of a run's current policy."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd import exact
from jaxtd.checks import InputError
from jaxtd.core.indexing import pick
from jaxtd.envs.base import Env
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import asked_of
from jaxtd.exact.evaluation import BALANCED
from jaxtd.kernels.policies import epsilon_greedy
from jaxtd.metrics.base import Metric
from jaxtd.metrics.host import on_host
from jaxtd.metrics.snapshot import Snapshot

# For larger tasks a run keeps its policies, and the host, which exploits sparsity, judges them afterward.
MAX_DENSE_STATES = 128
_MAX_DENSE_ACTIONS = 256


class Yardstick(NamedTuple):
    """Exact quantities to judge a policy by, computed in float64 because each is a small difference."""

    stopping: Any  # 1 − γ
    optimum: Any = None  # v* from the start
    gaps: Any = None  # v*(s) − q*(s, a)


class PolicyOutcome(NamedTuple):
    """What following a policy from the start comes to."""

    value: Any
    terminates: Any
    shortfall: Any  # the discounted sum of the gaps of the actions taken, which is the regret if it ends


class GreedyValue(Metric):
    """The exact value from the start of the current greedy policy, with ties split evenly."""

    name = "greedy_value"
    label = "Value of the greedy policy"
    better = "higher"
    discounted: ClassVar[bool] = True
    companions: ClassVar[tuple[str, ...]] = ("greedy_terminates",)
    explores: ClassVar[bool] = False

    def check(self, env: Env, learner: Any) -> None:
        if {"cumulant", "discount"} & set(asked_of(self.require_finite(env))):
            raise InputError(
                f"the metric {self.name} is for the task's own return, not a question; use q_rmse"
            )
        if not learner.per_action:
            raise InputError(f"the metric {self.name} needs a learner of action values; use rmse")
        if learner.differential:
            raise InputError(f"the metric {self.name} is for discounted returns; use reward_rate")
        if self.explores and not learner.controls:
            raise InputError(f"the metric {self.name} needs a learner with an epsilon; use greedy_value")
        if self.explores:
            learner.require_probabilities()

    def shape(self, env: FiniteMDP) -> tuple[int, ...]:
        states, actions = env.target_policy.shape[-2:]
        return () if states <= MAX_DENSE_STATES and actions <= _MAX_DENSE_ACTIONS else (states, actions)

    def reference(self, env: FiniteMDP, learner: Any) -> Yardstick:
        return Yardstick(on_host(lambda gamma: 1 - gamma, (), self.discount(learner)))

    def prepare(self, snapshot: Snapshot, reference: Any) -> Any:
        return None if self.shape(snapshot.env) else (dense_model(snapshot.env), reference)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        if self.shape(snapshot.env):
            return self.policy(snapshot)
        model, (stopping, optimum, gaps) = reference
        return self.score(policy_outcome(snapshot.env, model, self.policy(snapshot), stopping, gaps), optimum)

    def conclude(self, env: FiniteMDP, learner: Any, measured: np.ndarray) -> np.ndarray:
        changed = np.append(True, (measured[1:] != measured[:-1]).any(axis=(1, 2)))
        outcomes = [
            exact.policy_outcome(env, p.astype(float), self.discount(learner)) for p in measured[changed]
        ]
        values, ends = np.array(outcomes)[changed.cumsum() - 1].T
        return self.score_on_host(env, learner, values, ends)

    def discount(self, learner: Any) -> Any:
        """The γ under which the policy is judged."""
        return learner.gamma

    def score(self, outcome: PolicyOutcome, optimum: Any) -> Array:
        """The record, inside a run."""
        return outcome.value

    def score_on_host(self, env: FiniteMDP, learner: Any, values: Any, terminates: Any) -> np.ndarray:
        """The records, from the policies' outcomes in float64."""
        return values

    def policy(self, snapshot: Snapshot) -> Array:
        """The probabilities [S, A] that are judged."""

        def at(state: Array) -> Array:
            learner, legal = snapshot.learner, snapshot.env.legal(state)
            if self.explores:
                return learner.probabilities(snapshot.state, state, legal, snapshot.clock)
            return epsilon_greedy(learner.predict(snapshot.state, state), 0.0, legal)

        return jax.vmap(at)(jnp.arange(snapshot.env.space.num_states, dtype=jnp.int32))


class GreedyRegret(GreedyValue):
    """The optimal value from the start, less that of the current greedy policy."""

    name = "greedy_regret"
    label = "Regret of the greedy policy"
    better = "lower"

    def reference(self, env: FiniteMDP, learner: Any) -> Yardstick:
        yardstick = super().reference(env, learner)
        if self.shape(env):
            return yardstick
        optimum = on_host(_optimum, (), env, learner.gamma)
        gaps = on_host(_gaps, env.target_policy.shape, env, learner.gamma)
        return yardstick._replace(optimum=optimum, gaps=gaps)

    def score(self, outcome: PolicyOutcome, optimum: Any) -> Array:
        # Near γ = 1 the two values are large and close, and float32 would lose their difference.
        return jnp.where(outcome.terminates, outcome.shortfall, optimum - outcome.value)

    def score_on_host(self, env: FiniteMDP, learner: Any, values: Any, terminates: Any) -> np.ndarray:
        return _optimum(env, learner.gamma) - values


class GreedyTerminates(GreedyValue):
    """1 if the current greedy policy always ends its episode: the mean is the share of runs where it does."""

    name = "greedy_terminates"
    label = "Share of greedy policies that end"
    discounted = False
    companions = ()

    def discount(self, learner: Any) -> Any:
        return 1.0

    def score(self, outcome: PolicyOutcome, optimum: Any) -> Array:
        return outcome.terminates

    def score_on_host(self, env: FiniteMDP, learner: Any, values: Any, terminates: Any) -> np.ndarray:
        return terminates


class EpsilonGreedyValue(GreedyValue):
    """The exact value from the start of the policy that the learner now follows, ε-greedy or other."""

    name = "epsilon_greedy_value"
    label = "Value of the policy followed"
    companions = ()
    explores = True


class EpsilonGreedyRegret(GreedyRegret):
    """The optimal value from the start, less that of the policy that the learner now follows."""

    name = "epsilon_greedy_regret"
    label = "Regret of the policy followed"
    companions = ()
    explores = True


POLICY_METRICS = (
    GreedyValue(),
    GreedyRegret(),
    GreedyTerminates(),
    EpsilonGreedyValue(),
    EpsilonGreedyRegret(),
)


def dense_model(mdp: FiniteMDP) -> Array:
    """For a small task, [S, A, S + 2]: the chance of each next state and of ending, and the mean reward."""
    states = len(mdp.start)
    destination = jnp.where(mdp.terminal, states, mdp.successor)[..., None]
    arrives = destination == jnp.arange(states + 1)[None, None, None]
    chances = jnp.sum(jnp.where(arrives, mdp.probability[..., None], 0.0), axis=2)
    return jnp.concatenate([chances, jnp.sum(mdp.probability * mdp.reward, axis=2, keepdims=True)], axis=2)


def policy_outcome(
    mdp: FiniteMDP, model: Array, policy: Array, stopping: ArrayLike, gaps: Array | None = None
) -> PolicyOutcome:
    """`exact.policy_outcome` inside a run, given the `dense_model`. Discounting counts as ending."""
    step = jnp.sum(policy[:, :, None] * model, axis=1)
    gamma = 1 - jnp.asarray(stopping, float)
    moves, ending, reward = step[:, :-2], step[:, -2], step[:, -1]
    gap = jnp.zeros_like(reward) if gaps is None else jnp.sum(policy * gaps, axis=1)
    return _eliminate(jnp.asarray(mdp.start), gamma * moves, gamma * ending + stopping, reward, gap)


def _optimum(mdp: FiniteMDP, gamma: float) -> float:
    return mdp.start @ exact.optimal_values(mdp, gamma)


def _gaps(mdp: FiniteMDP, gamma: float) -> np.ndarray:
    q = exact.optimal_action_values(mdp, gamma)
    return np.where(np.isfinite(q), q.max(axis=1, keepdims=True) - q, 0.0)


def _eliminate(start: Array, moves: Array, ending: Array, reward: Array, gap: Array) -> PolicyOutcome:
    """Remove the states one by one, rerouting what entered each, until only the start's row is left.

    A state's chance of leaving is a sum, never one minus its chance of staying (Grassmann, Taksar and
    Heyman). So no precision is lost however long episodes are, and it is exactly zero in a trap.
    """
    size = len(start)
    column = jnp.arange(size + 7)
    ended, earned, missed, activity, trapped, losing, gaining = range(size, size + 7)
    rows = jnp.column_stack([moves, ending, reward, gap, jnp.abs(reward), jnp.zeros((size, 3))])
    table = jnp.vstack([rows, jnp.pad(start, (0, 7))])

    def remove(state: Array, table: Array) -> Array:
        row = jnp.where(column > state, pick(table, state), 0.0)
        leaving = jnp.sum(jnp.where((column <= ended) | (column == trapped), row, 0.0))
        # In a trap, the row's rewards are those of one tour from the state and back.
        margin = BALANCED * row[activity]
        is_losing, is_gaining = row[earned] < margin, row[earned] > -margin
        trap = (column == trapped) | (column == losing) & is_losing | (column == gaining) & is_gaining
        onward = jnp.where(leaving > 0, row / leaving, trap)
        entering = lax.dynamic_slice_in_dim(table, state, 1, axis=1, allow_negative_indices=False)
        return table + jnp.where(entering > 0, entering * onward[None, :], 0.0)

    final = lax.fori_loop(0, size, remove, table)[size]
    endless = jnp.where(final[losing] > 0, -jnp.inf, 0.0) + jnp.where(final[gaining] > 0, jnp.inf, 0.0)
    return PolicyOutcome(final[earned] + endless, final[trapped] == 0, final[missed])
