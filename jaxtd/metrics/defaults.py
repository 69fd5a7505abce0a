"""What a study records when it names no metrics, and which of them ranks each task's settings."""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.envs.base import Env
from jaxtd.envs.family import TaskFamily, example_of
from jaxtd.envs.finite import FiniteMDP, possible_outcomes
from jaxtd.envs.questions import asked_of
from jaxtd.learners.base import Learner
from jaxtd.learners.meaning import estimates_values
from jaxtd.metrics.base import Metric
from jaxtd.metrics.episodes import EpisodeLength
from jaxtd.metrics.errors import RMSE, ActionRMSE, ValueRMSE
from jaxtd.metrics.sampled import RolloutError
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import is_traced

Pairs = Sequence[tuple[Env, Learner]]


class Survival(EpisodeLength):
    """An episode's steps, where the task is to last."""

    better = "higher"


class UnrankedLength(EpisodeLength):
    """An episode's steps, where some tasks are to last and others to finish."""

    better = None  # type: ignore[assignment]


class _WhereExact(Metric):
    """An error against exact values, which is missing on tasks that have none."""

    def check(self, env: Env, learner: Learner) -> None:
        if isinstance(example_of(env), FiniteMDP):
            super().check(env, learner)

    def is_quick(self, env: Env) -> bool:
        return not isinstance(example_of(env), FiniteMDP) or super().is_quick(env)

    def reference(self, env: Env, learner: Learner) -> Any:
        return super().reference(env, learner) if isinstance(env, FiniteMDP) else None

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        return jnp.full((), jnp.nan) if reference is None else super().measure(snapshot, reference)


class RMSEWhereExact(_WhereExact, RMSE):
    """`rmse`, where only some of the tasks are finite."""


class ValueRMSEWhereExact(_WhereExact, ValueRMSE):
    """`value_error`, where only some of the tasks are finite."""

    def basis(self, env: Env, learner: Learner) -> dict[str, float | str]:
        return super().basis(env, learner) if isinstance(example_of(env), FiniteMDP) else {}


class ActionRMSEWhereExact(_WhereExact, ActionRMSE):
    """`q_rmse`, where only some of the tasks are finite."""


class RolloutErrorWhereFound(RolloutError):
    """`rollout_error`, which nobody asked for by name, and so is missing where it would be refused."""

    def report_missing(self, cause: str) -> None:
        warnings.warn(f"{self.name} is not recorded, since {cause}", stacklevel=1)


def natural_metrics(pairs: Pairs) -> list[str | Metric]:
    """The metrics that each of these tasks would record if it were alone."""
    tasks = _by_task(pairs)
    names = dict.fromkeys(name for task in tasks for name in _task_metrics(task))
    if all(isinstance(example_of(task[0][0]), FiniteMDP) for task in tasks):
        return list(names)
    lenient = RMSEWhereExact(), ValueRMSEWhereExact(), ActionRMSEWhereExact(), RolloutErrorWhereFound()
    by_name: dict[str, Metric] = {metric.name: metric for metric in lenient}
    return [by_name.get(name, name) for name in names]


def natural_rankings(pairs: Pairs, seeds: Sequence[int]) -> list[dict[str, Any]]:
    """What ranks each task's settings, as results record it.

    An entry holds from its `first` setting to the next entry's. It gives the `metrics` in order of
    preference, and whether a `"lower"` or `"higher"` `episode_length` is better there.
    """
    alike = groupby(_by_task(pairs), lambda task: (_task_metrics(task, seeds), length_metric(task).better))
    rankings, first = [], 0
    for (names, better), tasks in alike:
        rankings.append({"first": first, "metrics": names, "episode_length": better})
        first += sum(map(len, tasks))
    return rankings


def length_metric(pairs: Pairs) -> EpisodeLength:
    """`episode_length`, with the direction that is better in these environments."""
    lasting = {example_of(task[0][0]).space.longer_is_better for task in _by_task(pairs)}
    if len(lasting) > 1:
        return UnrankedLength()
    return Survival() if any(lasting) else EpisodeLength()


def _task_metrics(pairs: Pairs, seeds: Sequence[int] = ()) -> list[str]:
    """The names of the metrics that say how well the learners do on one task, the most telling first."""
    env, learners = example_of(pairs[0][0]), [learner for _, learner in pairs]
    controls = any(learner.controls for learner in learners)
    per_action = {learner.per_action for learner in learners}
    has_errors = not controls and all(estimates_values(learner, env.space) for learner in learners)
    if has_errors and len(per_action) == 1 and isinstance(env, FiniteMDP):
        if all(per_action):
            return ["q_rmse"]
        return ["value_error", "rmse"] if "interest" in asked_of(env) else ["rmse"]
    if has_errors and not isinstance(env, FiniteMDP) and not any(one.differential for one in learners):
        earnings = ["reward_rate"] if env.continuing else ["episode_return", "episode_length"]
        return ["rollout_error", *earnings]
    if env.continuing:
        return ["reward_rate"]
    if controls and env.default_gamma < 1:
        return ["discounted_return", "episode_return", "episode_length"]
    family = pairs[0][0]
    tasks = map(family.draw, seeds) if seeds and isinstance(family, TaskFamily) else [env]
    if controls and all(map(_pays_only_for_finishing, tasks)):
        return ["episode_length", "episode_return"]
    return ["episode_return", "episode_length"]


def _by_task(pairs: Pairs) -> list[Pairs]:
    return [list(task) for _, task in groupby(pairs, lambda pair: id(pair[0]))]


def _pays_only_for_finishing(env: Env) -> bool:
    """Whether every episode that ends earns the same, so that learners differ only in how soon they do."""
    if not isinstance(env, FiniteMDP) or is_traced(env):
        return False
    possible = possible_outcomes(env)
    prizes = np.unique(env.reward[possible & env.terminal])
    return len(prizes) == 1 and prizes[0] > 0 and not env.reward[possible & ~env.terminal].any()
