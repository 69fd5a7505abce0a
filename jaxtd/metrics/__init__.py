"""What a run can record."""

import re
from collections.abc import Sequence

from jaxtd.checks import InputError, check_choice
from jaxtd.metrics.base import Metric
from jaxtd.metrics.defaults import Pairs, length_metric, natural_metrics
from jaxtd.metrics.episodes import (
    DiscountedReturn,
    EpisodeLength,
    EpisodeReturn,
    EpisodesCompleted,
    FirstAction,
    RewardRate,
    StepWeightedReturn,
)
from jaxtd.metrics.errors import RMSE, ActionRMSE, Errors, ProjectedBellmanError, ValueRMSE, Values
from jaxtd.metrics.host import on_host
from jaxtd.metrics.policy_values import POLICY_METRICS
from jaxtd.metrics.sampled import GreedyReturn, RolloutError
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import are_same

__all__ = ["METRICS", "GreedyReturn", "Metric", "RolloutError", "Snapshot", "choose_metrics", "on_host"]

_ERRORS = RMSE(), ValueRMSE(), ProjectedBellmanError(), ActionRMSE(), Values(), Errors()
_OF_EPISODES = (
    EpisodeReturn(),
    StepWeightedReturn(),
    DiscountedReturn(),
    RewardRate(),
    EpisodeLength(),
    EpisodesCompleted(),
    FirstAction(),
)
_SAMPLED = RolloutError(), GreedyReturn()
METRICS: dict[str, Metric] = {
    metric.name: metric for metric in (*_ERRORS, *_OF_EPISODES, *POLICY_METRICS, *_SAMPLED)
}


def choose_metrics(requested: Sequence[str | Metric] | None, pairs: Pairs) -> tuple[Metric, ...]:
    """The metrics that `requested` names, or else the natural ones for these environments and learners."""
    if requested is None:
        requested = natural_metrics(pairs)
    elif isinstance(requested, str | Metric):
        requested = [requested]
    if not isinstance(requested, list | tuple) or not requested:
        raise InputError(f'metrics must be a list of at least one name, such as ["rmse"], not {requested!r}')
    chosen = [_named(metric, pairs) for metric in requested]
    companions = [METRICS[name] for metric in chosen for name in metric.companions]
    by_name: dict[str, Metric] = {}
    for metric in chosen + companions:
        if not are_same(by_name.setdefault(metric.name, metric), metric):
            raise InputError(
                f"two different metrics are called {metric.name}; subclass one to give it another `name`"
            )
    return tuple(by_name.values())


def _named(metric: str | Metric, pairs: Pairs) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric == "episode_length":
        return length_metric(pairs)
    if numbered := re.fullmatch(r"first_action_(\d{1,9})", str(metric)):
        return FirstAction(action=int(numbered[1]))
    return METRICS[check_choice("metric", metric, METRICS)]
