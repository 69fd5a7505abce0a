"""The best setting, scored without the bias of having been chosen."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.samples import Interval, check_share
from jaxtd.analysis.scores import Scores, all_equal, ranked_scores, rankings
from jaxtd.analysis.settings import (
    Results,
    as_dataset,
    contest_columns,
    groups,
    listed,
    settings_table,
    values_of,
)
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import check_choice

# A grid cannot be widened past these, so a best value there draws no warning.
NATURAL_ENDS = {
    **dict.fromkeys(["alpha", "beta", "eta", "temperature"], (0,)),
    **dict.fromkeys(["epsilon", "gamma", "lam"], (0, 1)),
    **dict.fromkeys(["depth", "groups", "n", "tiles", "tilings"], (1,)),
}
ALL_ALIKE = "all score alike"
RANDOM_EDGE = 0.05  # the share of a random search's draws, at each end, that counts as its edge


@dataclass(frozen=True)
class Best:
    """The outcome of tuning within one group of settings. Settings are positions along `setting`.

    Attributes:
        group: The learner, and the values that the group's settings share.
        settings: The group's settings.
        candidates: Those with no diverged, missing or infinite run.
        setting: The candidate with the best mean over all seeds; None if there is no candidate.
        parameters: Its values, in the form that `select` and `compare` take.
        mean: Its mean over all seeds, which is optimistic because it was chosen for that mean.
        held_out: The second half of the seeds' score for `held_out_setting`; None with one seed.
        held_out_setting: The candidate that is best on the first half of the seeds.
        ties: The other candidates that cannot be told from the best, better ones first.
        edges: `"lowest"` or `"highest"` for each parameter whose best value ends the range that was tried.
        metric: The metric that ranked them.
        top: Whether, on held-out seeds, no other group on this task and basis can be shown to be better.
    """

    group: dict[str, Any]
    settings: np.ndarray
    candidates: np.ndarray
    setting: int | None
    parameters: dict[str, Any]
    mean: float
    held_out: Interval | None
    held_out_setting: int | None
    ties: list[int]
    edges: dict[str, str]
    metric: str = ""
    top: bool = False


def best_settings(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    by: Sequence[str] = (),
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> list[Best]:
    """The best setting of each learner in each environment, and for each value of the parameters `by`.

    Scores that are measured against different references, as `rmse` is under two γ, are tuned apart.
    """
    found = find_all(as_dataset(dataset), metric, statistic, aggregate, by, confidence, interval)
    return [best for best, _ in found]


def find_all(
    dataset: xr.Dataset,
    metric: str | None,
    statistic: Statistic | None,
    aggregate: str,
    by: Sequence[str],
    confidence: float,
    interval: str,
) -> list[tuple[Best, Scores]]:
    """Every group's outcome and the scores behind it. Without a `metric`, each task is ranked by its own."""
    found = []
    for ranking in rankings(dataset, metric):
        scores = ranked_scores(dataset, ranking, statistic, aggregate, interval)
        found += [(best, scores) for best in find_bests(dataset, scores, ranking.settings, by, confidence)]
    return sorted(found, key=lambda pair: pair[0].settings[0])


def find_bests(
    dataset: xr.Dataset, scores: Scores, wanted: np.ndarray, by: Sequence[str] = (), confidence: float = 0.95
) -> list[Best]:
    """The outcome in each group of the tasks whose settings are `wanted`."""
    scores.check_ranked()
    confidence = check_share("confidence", confidence)
    table, contest = settings_table(dataset, scores.metric), contest_columns(dataset, scores.metric)
    extra = [check_choice("parameter", name, table.columns) for name in ([by] if isinstance(by, str) else by)]
    fixed = list(dict.fromkeys([*contest, *extra]))
    shared, tuned = table[fixed], table.drop(columns=fixed)
    losses, means, sample = scores.losses(), scores.centres(), scores.sample()
    choosing, held_out = scores.halves()
    first_losses = choosing.losses() if sample.seeds > 1 else losses

    def within(settings: np.ndarray) -> Best:
        group, candidates = values_of(shared, settings[0]), settings[np.isfinite(losses[settings])]
        if not len(candidates):
            return Best(group, settings, candidates, None, {}, np.nan, None, None, [], {}, scores.metric)
        ranked = candidates[np.argsort(losses[candidates])]
        best, chosen = int(ranked[0]), int(candidates[np.argmin(first_losses[candidates])])
        # Where nothing is chosen, no seed is spent on choosing.
        interval = (held_out if len(candidates) > 1 else scores).interval_of(chosen, confidence)
        return Best(
            group=group,
            settings=settings,
            candidates=candidates,
            setting=best,
            parameters=values_of(table, best),
            mean=float(means[best]),
            held_out=interval if sample.seeds > 1 else None,
            held_out_setting=chosen if sample.seeds > 1 else None,
            ties=sample.ties(scores.sign, best, ranked[1:], confidence),
            edges={} if all_equal(means[candidates]) else edges_of(dataset, tuned.iloc[settings], best),
            metric=scores.metric,
        )

    bests = [within(settings) for settings in groups(table, fixed) if wanted[settings[0]]]
    return _with_tops(bests, scores, table[contest].drop(columns="learner"), confidence)


def _with_tops(bests: list[Best], scores: Scores, contests: pd.DataFrame, confidence: float) -> list[Best]:
    """`bests`, with `top` set in those that lead the ones with the same row of `contests`."""
    scored = [best for best in bests if best.held_out_setting is not None]
    chosen = np.array([best.held_out_setting for best in scored], int)
    _, held_out = scores.halves()
    leading: set[int] = set()
    for rivals in groups(contests.iloc[chosen], list(contests.columns)) if scored else []:
        any_tuned = any(len(scored[rival].candidates) > 1 for rival in rivals)
        finalists = (held_out if any_tuned else scores).take(chosen[rivals]).sample()
        leading.update(chosen[rivals][finalists.leaders(scores.sign, confidence)].tolist())
    return [replace(best, top=best.held_out_setting in leading) for best in bests]


def all_alike(best: Best, scores: Scores) -> bool:
    """Whether several candidates score the same and no other metric parts them, so that none is better."""
    return (
        scores.tiebreak is None and len(best.ties) > 0 and all_equal(scores.take(best.candidates).centres())
    )


def edges_of(dataset: xr.Dataset, tuned: pd.DataFrame, best: int) -> dict[str, str]:
    """The numeric parameters in which `best` lies at an end of the group `tuned`, indexed by setting."""
    random, source = listed(dataset, "random_parameters"), dataset.variables["table"].values
    same_table, place = source[tuned.index] == source[best], tuned.index.get_loc(best)
    columns = dict(zip(map(str, tuned.columns), tuned.to_numpy().T, strict=True))
    agrees = {
        name: pd.isna(column) if pd.isna(column[place]) else column == column[place]
        for name, column in columns.items()
        if name not in random
    }
    edges = {}
    for name, column in columns.items():
        numbers = pd.to_numeric(column, errors="coerce").astype(float)  # An axis can hold schedules too.
        value, counted = numbers[place], ~np.isnan(numbers)
        if np.isnan(value) or value in _natural_ends(dataset, best, name):
            continue
        if np.ptp(numbers[counted & same_table]):
            # Each λ can have its own range of α, so look along the line through the best setting.
            counted = np.all([counted, *(same for other, same in agrees.items() if other != name)], axis=0)
        tried = np.unique(numbers[counted])
        margin = int(RANDOM_EDGE * len(tried)) if name in random else 0
        if len(tried) > 1 and not tried[margin] < value < tried[-1 - margin]:
            edges[name] = "lowest" if value <= tried[margin] else "highest"
    return edges


def _natural_ends(dataset: xr.Dataset, setting: int, name: str) -> tuple[int, ...]:
    """The limits of a parameter. A schedule's `start` and `end` have those of what it schedules."""
    if name in ("start", "end") and "description" in dataset:
        paths = json.loads(dataset["description"].values[setting])  # such as "learner.epsilon.start"
        name = next((path for path in paths if re.fullmatch(rf"learner\..+\.{name}", path)), name)
    words = [word for word in re.split(r"[._]", name) if word not in ("start", "end")]
    return NATURAL_ENDS.get(words[-1], ()) if words else ()
