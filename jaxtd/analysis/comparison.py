"""Paired comparison of two settings or learners on the seeds that they share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxtd.analysis.scores import Scores, ranked_scores, rankings
from jaxtd.analysis.settings import (
    UNFINISHED,
    Results,
    Where,
    as_dataset,
    basis_table,
    describe,
    is_unfinished,
    listed,
    matching,
    select,
    settings_table,
    values_of,
    varying,
)
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError


@dataclass(frozen=True)
class Comparison:
    """The mean of `first` minus `second` over `seeds` pairs of runs, its interval and two-sided p-value.

    `score` says what was compared, and `method` how. The interval and p-value are NaN if the seeds are too
    few to give them.
    """

    first: dict[str, Any]
    second: dict[str, Any]
    difference: float
    low: float
    high: float
    p_value: float
    seeds: int
    confidence: float
    score: str = ""
    unfinished: bool = False
    method: str = ""

    def __str__(self) -> str:
        interval = f"{100 * self.confidence:g}% confidence interval"
        if math.isnan(self.low):
            verdict = f"too few seeds for a {interval}"
        else:
            verdict = f"{interval} {self.low:.4g} to {self.high:.4g}, p = {self.p_value:.2g}"
        return (
            f"({describe(self.first)}) minus ({describe(self.second)}): {self.difference:.4g}, {verdict}, "
            f"{self.seeds:,} paired seeds, {self.method}, by {self.score}"
            + (f". {UNFINISHED}" if self.unfinished else "")
        )

    __repr__ = __str__


def compare(
    dataset: Results,
    first: Where,
    second: Where,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> Comparison:
    """A paired t-test between two selections, such as `{"learner": "sarsa"}` or `{"lam": 0, "alpha": 0.1}`.

    Where a selection holds several settings, its best is chosen on the first half of the seeds, and only the
    second half is compared. Both must be on one task, and measured against one reference.
    """
    dataset = as_dataset(dataset)
    envs = listed(dataset, "env_parameters")
    task = {name: value for name, value in first.items() if name in envs} if isinstance(first, dict) else {}
    on_task = np.isin(dataset["setting"], select(dataset, task)["setting"])
    ranking = next(each for each in rankings(dataset, metric) if (each.settings & on_task).any())
    scores = ranked_scores(dataset, ranking, statistic, aggregate, interval)
    table = settings_table(dataset, scores.metric)
    selected = [matching(table, where) for where in (first, second)]
    involved = table.iloc[np.concatenate(selected)]
    if differing := varying(involved[envs]):
        raise InputError(
            f"{dict(first)} and {dict(second)} span several environments; also give {', '.join(differing)}, "
            "the same on both sides, or use compare_across_tasks"
        )
    check_one_basis(involved[list(basis_table(dataset, scores.metric))], scores.metric)

    sides = [_candidates(scores, *side) for side in zip(selected, (first, second), strict=True)]
    tuned = max(map(len, sides)) > 1
    choosing, tested = scores.halves() if tuned else (scores, scores)
    if (seeds := tested.runs.shape[1]) < 2:
        raise InputError(f"this comparison needs at least {3 if tuned else 2} seeds; raise seeds")
    pair = [side[np.argmin(choosing.take(side).losses())] for side in sides]
    bounds, p_value = tested.take(pair).sample().difference(0, 1, confidence)
    one, other = (values_of(table, setting) for setting in pair)
    unfinished = is_unfinished(dataset)
    return Comparison(
        one, other, *bounds, p_value, seeds, confidence, scores.title, unfinished, scores.method
    )


def check_one_basis(bases: pd.DataFrame, metric: str) -> None:
    """Refuse to set scores against each other if their rows of the `basis_table` differ."""
    if differing := varying(bases):
        kinds = bases[differing].drop_duplicates()
        found = " and ".join(describe(values_of(kinds, row)) or "none" for row in range(2))
        raise InputError(
            f"{metric} is measured against different references here ({found}), so these scores cannot be "
            f"compared; select settings with the same {', '.join(differing)}, or use another metric"
        )


def _candidates(scores: Scores, settings: np.ndarray, where: Where) -> np.ndarray:
    if len(settings) > 1:
        scores.check_ranked()
    candidates = settings[scores.sound()[settings]]
    if not len(candidates):
        raise InputError(
            f"every setting with {dict(where)} has a diverged, missing or infinite run, so it has no mean "
            f"{scores.metric} to compare; choose another"
        )
    return candidates
