"""Metrics that need no model, since they try a policy in the task itself."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError
from jaxtd.core.carrying import typed_like
from jaxtd.core.indexing import pick
from jaxtd.envs.base import Env
from jaxtd.envs.finite import FiniteMDP
from jaxtd.kernels.policies import greedy_actions, sample_uniformly
from jaxtd.learners.meaning import require_values
from jaxtd.metrics.base import Metric
from jaxtd.metrics.errors import norm
from jaxtd.metrics.rollouts import Visits, sample_returns
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import integer, is_traced

LONGEST_SAMPLED_EPISODE = 10_000
LONGEST_GREEDY_EPISODE = 1000  # where neither the run nor the task sets a limit


class RolloutError(Metric):
    """The RMS error at states that the target policy visits, against the mean return of rollouts from each.

    Args:
        states: The size of the sample, which is the same for every seed and learner.
        rollouts: How many are made from each state. Long ones are fewer, down to 16.
        max_steps: A rollout must end, or be discounted away, within this many steps.
    """

    states: int = integer(256, 1, 100_000)
    rollouts: int = integer(256, 1, 100_000)
    max_steps: int = integer(100_000, 2)

    name = "rollout_error"
    label = "RMS error against rollouts"
    better = "lower"
    discounted = True

    def check(self, env: Env, learner: Any) -> None:
        if learner.controls:
            raise InputError(f"the metric {self.name} is for a fixed policy's values; use greedy_return")
        if learner.differential:
            raise InputError(f"the metric {self.name} is for discounted values; use reward_rate")
        require_values(learner, env.space, self.name)

    def basis(self, env: Env, learner: Any) -> dict[str, float | str]:
        return super().basis(env, learner) | ({"values": "action"} if learner.per_action else {})

    def reference(self, env: Env, learner: Any) -> Visits:
        return self.reference_within(env, learner, env.default_time_limit)

    def reference_within(self, env: Env, learner: Any, time_limit: int | None) -> Visits:
        limit = min(time_limit or LONGEST_SAMPLED_EPISODE, LONGEST_SAMPLED_EPISODE)
        numbers = learner.gamma, limit, self.rollouts, self.max_steps
        sample = sample_returns(env, *numbers, states=self.states, per_action=learner.per_action)
        if is_traced(sample):
            return sample
        if not sample.has_interest:
            self.report_missing("the target policy was never seen in a state with any interest")
        elif np.isnan(sample.returns).any():
            self.report_missing(
                f"the target policy's returns are not complete after {self.max_steps:,} steps; lower gamma, "
                "or give the task a policy that ends its episodes with jaxtd.exact.with_policy"
            )
        return jax.device_get(sample)

    def report_missing(self, cause: str) -> None:
        """Say that there are no returns to measure against."""
        raise InputError(f"the metric {self.name} cannot be measured, since {cause}")

    def measure(self, snapshot: Snapshot, reference: Visits) -> Array:
        def estimate(observation: Array, action: Array) -> Array:
            values = snapshot.learner.predict(snapshot.state, observation)
            return pick(values, action) if snapshot.learner.per_action else values

        errors = jax.vmap(estimate)(reference.observations, reference.actions) - reference.returns
        return norm(errors) / self.states**0.5


class _Trial(NamedTuple):
    env_state: Any
    steps: Array
    earned: Array
    over: Array


class GreedyReturn(Metric):
    """The mean undiscounted return of a few episodes of the greedy policy, which change nothing in the run.

    Args:
        episodes: How many are played for each record.
    """

    episodes: int = integer(5, 1)

    name = "greedy_return"
    label = "Return of the greedy policy"
    better = "higher"

    def check(self, env: Env, learner: Any) -> None:
        if not learner.per_action:
            raise InputError(f"the metric {self.name} needs a learner of action values; use rollout_error")

    def reference(self, env: Env, learner: Any) -> tuple[np.int32, Any]:
        return self.reference_within(env, learner, env.default_time_limit)

    def reference_within(self, env: Env, learner: Any, time_limit: int | None) -> tuple[np.int32, Any]:
        # A greedy policy may go round in circles, but a path can visit every state.
        limit = np.int32(time_limit or max(LONGEST_GREEDY_EPISODE, env.space.num_states or 0))
        return limit, env.terminal_rewards if isinstance(env, FiniteMDP) else None

    def measure(self, snapshot: Snapshot, reference: tuple[Array, Any]) -> Array:
        (limit, terminal_rewards), env = reference, cast(Any, snapshot.env)

        def add_episode(episode: Array, total: Array) -> Array:
            resetting, acting, stepping = (snapshot.rng.fold_in(episode).fold_in(use) for use in range(3))

            def step(trial: _Trial) -> _Trial:
                state, steps = trial.env_state, trial.steps + 1
                values = snapshot.learner.predict(snapshot.state, env.observe(state))
                best = greedy_actions(values, env.legal(state))
                action = sample_uniformly(best, acting.fold_in(steps).uniform()).astype(jnp.int32)
                outcome = env.step(state, action, stepping.fold_in(steps))
                over = jnp.logical_or(outcome.terminated, outcome.truncated) | (steps >= limit)
                reward = jnp.asarray(outcome.reward, float)
                if terminal_rewards is not None:  # `step` pays them discounted.
                    task = env.evolve(terminal_rewards=terminal_rewards)
                    reward = task.reward_at_gamma(1.0, state, action, reward, stepping.fold_in(steps))
                return _Trial(typed_like(state, outcome.state), steps, trial.earned + reward, over)

            # A task that changes as the run goes on is tried as it is now.
            start = typed_like(snapshot.env_state, env.restart(snapshot.env_state, resetting))
            first = _Trial(start, jnp.int32(0), jnp.zeros(()), jnp.bool_(False))
            return total + lax.while_loop(lambda trial: ~trial.over, step, first).earned

        return lax.fori_loop(0, self.episodes, add_episode, jnp.zeros(())) / self.episodes
