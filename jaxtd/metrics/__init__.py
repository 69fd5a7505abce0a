"""What a run can record."""

import re
from collections.abc import Sequence

from jaxtd.checks import InputError, check_choice
from jaxtd.envs.base import Env
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP
from jaxtd.learners.base import Learner
from jaxtd.metrics.base import Metric, on_host
from jaxtd.metrics.episodes import (
    DiscountedReturn,
    EpisodeLength,
    EpisodeReturn,
    EpisodesCompleted,
    FirstAction,
    RewardRate,
)
from jaxtd.metrics.errors import RMSE, ActionRMSE, ProjectedBellmanError, ValueRMSE
from jaxtd.metrics.policy_values import POLICY_METRICS
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import are_same

__all__ = ["METRICS", "Metric", "Snapshot", "choose_metrics", "on_host"]

_ERRORS = RMSE(), ValueRMSE(), ProjectedBellmanError(), ActionRMSE()
_OF_EPISODES = (
    EpisodeReturn(),
    DiscountedReturn(),
    RewardRate(),
    EpisodeLength(),
    EpisodesCompleted(),
    FirstAction(),
)
METRICS: dict[str, Metric] = {metric.name: metric for metric in (*_ERRORS, *_OF_EPISODES, *POLICY_METRICS)}


def choose_metrics(
    requested: Sequence[str | Metric] | None, pairs: Sequence[tuple[Env, Learner]]
) -> tuple[Metric, ...]:
    """The metrics that `requested` names, or else the natural ones for these environments and learners."""
    if requested is None:
        requested = _natural(pairs)
    elif isinstance(requested, str | Metric):
        requested = [requested]
    if not isinstance(requested, list | tuple) or not requested:
        raise InputError(f'metrics must be a list of at least one name, such as ["rmse"], not {requested!r}')
    chosen = [_named(metric) for metric in requested]
    companions = [METRICS[name] for metric in chosen for name in metric.companions]
    by_name: dict[str, Metric] = {}
    for metric in chosen + companions:
        if not are_same(by_name.setdefault(metric.name, metric), metric):
            raise InputError(f"two different metrics are called {metric.name}; give each a `name` of its own")
    return tuple(by_name.values())


def _named(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if numbered := re.fullmatch(r"first_action_(\d{1,9})", str(metric)):
        return FirstAction(action=int(numbered[1]))
    return METRICS[check_choice("metric", metric, METRICS)]


def _natural(pairs: Sequence[tuple[Env, Learner]]) -> list[str]:
    pairs = [(env.example if isinstance(env, TaskFamily) else env, learner) for env, learner in pairs]
    if all(isinstance(env, FiniteMDP) for env, _ in pairs):
        if not any(learner.per_action for _, learner in pairs):
            return ["rmse"]
        if all(learner.per_action and (env.continuing or not learner.controls) for env, learner in pairs):
            return ["q_rmse"]
    return ["episode_return", "episode_length"]
