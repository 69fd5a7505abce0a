"""Each run's score on a metric, and which metric ranks the settings."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.samples import AGGREGATES, Interval, Sample, centres, mean_and_sem, method_name
from jaxtd.analysis.settings import (
    Results,
    as_dataset,
    basis_table,
    is_numeric,
    is_unfinished,
    listed,
    settings_table,
    task_rows,
)
from jaxtd.analysis.slices import is_whole
from jaxtd.analysis.statistics import Statistic, closing_stretch, late_skewness, run_scores, statistic_name
from jaxtd.analysis.tails import SteadyStretch
from jaxtd.checks import InputError, check_choice

_ROUNDING = 1e-6  # Means this close, as a share of their size, are equal.


class Scores(NamedTuple):
    """One number for each run, `[setting, seed]`, and what it means."""

    metric: str
    statistic: str
    aggregate: str
    label: str
    better: str
    runs: np.ndarray
    diverged: np.ndarray
    interval_kind: str
    stretch: SteadyStretch | None  # [setting]: what the records before the score show of rare outcomes
    skewness: np.ndarray  # [setting]: what the score's own tenths show of them
    stochastic: np.ndarray  # [setting]: whether its runs differ at all, at any time
    tiebreak: tuple[int, np.ndarray] | None  # the next metric's sign and runs

    @property
    def sign(self) -> int:
        """The factor that turns a score into a loss."""
        return sign_of(self.better)

    @property
    def title(self) -> str:
        """Such as `"last 10% rmse"`, or `"median final rmse"`."""
        aggregate = "" if self.aggregate == "mean" else f"{AGGREGATES[self.aggregate]} "
        return f"{aggregate}{self.statistic} {self.metric}"

    @property
    def method(self) -> str:
        """The name of the method behind its intervals."""
        return method_name(self.interval_kind, self.aggregate)

    def has_diverged(self) -> np.ndarray:
        """Which settings have a diverged run."""
        return np.count_nonzero(self.diverged, axis=1) > 0

    def sound(self) -> np.ndarray:
        """Which settings have no diverged, missing or infinite run."""
        return np.isfinite(self.runs).all(axis=1) & ~self.has_diverged()

    def check_ranked(self) -> None:
        """Refuse to pick a best setting by a metric that has no better direction."""
        if self.better == "none":
            raise InputError(f"neither lower nor higher {self.metric} is better; rank by another metric")

    def take(self, settings: Any = slice(None), seeds: slice = slice(None)) -> "Scores":
        """Those of some settings, or of some seeds."""
        stretch, tiebreak = self.stretch, self.tiebreak
        return self._replace(
            runs=self.runs[settings, seeds],
            diverged=self.diverged[settings, seeds],
            stretch=None if stretch is None else SteadyStretch(*(field[settings] for field in stretch)),
            skewness=self.skewness[settings],
            stochastic=self.stochastic[settings],
            tiebreak=None if tiebreak is None else (tiebreak[0], tiebreak[1][settings, seeds]),
        )

    def halves(self) -> tuple["Scores", "Scores"]:
        """The seeds on which settings are chosen, and those held out to score them."""
        half = self.runs.shape[1] // 2
        return self.take(seeds=slice(half)), self.take(seeds=slice(half, None))

    def centres(self) -> np.ndarray:
        """Each setting's mean, or whichever `aggregate` was asked for."""
        return centres(self.runs, self.aggregate)

    def losses(self) -> np.ndarray:
        """Each setting's rank, from 0 for the best; infinite if it cannot be best."""
        tiebreaks = None if self.tiebreak is None else self.tiebreak[0] * mean_and_sem(self.tiebreak[1])[0]
        return np.where(self.sound(), ranks(self.sign * self.centres(), tiebreaks), np.inf)

    def sample(self) -> Sample:
        """The runs, ready for intervals and tests."""
        seeds, unknown = self.runs.shape[1], self.stochastic & (self.interval_kind != "student")
        shift = variance = np.zeros(len(self.runs))
        if self.stretch is not None and self.aggregate == "mean":
            mean, sem = mean_and_sem(self.runs)
            shift, variance = self.stretch.shift(mean, seeds * sem**2, seeds)
            unknown &= ~runs_differ(self.stretch.mean, np.sqrt(variance))
        runs = self.runs[:, None]  # on one task
        return Sample(runs, self.aggregate, self.interval_kind, shift, variance, self.skewness, unknown)

    def interval(self, confidence: float) -> Interval:
        """Each setting's aggregate with its confidence interval."""
        return self.sample().interval(confidence)

    def interval_of(self, setting: int, confidence: float) -> Interval:
        """One setting's `interval`, as plain numbers."""
        return Interval(*(float(bound[0]) for bound in self.take([setting]).interval(confidence)))


class Ranking(NamedTuple):
    """What ranks the settings of some tasks."""

    settings: np.ndarray  # [setting]: whether it is theirs
    metric: str
    better: str
    tiebreak: tuple[str, str] | None  # the next metric that can part them, and which way is better
    first_choice: str  # the metric that ranks them unless they all tie on it


class _Preference(NamedTuple):
    settings: np.ndarray
    metrics: list[str]
    directions: dict[str, str]


def scalar_metrics(dataset: xr.Dataset) -> list[str]:
    """The recorded metrics, without those that record a vector."""
    return [metric for metric in listed(dataset, "metrics") if dataset[f"{metric}_average"].ndim == 2]


def check_scalar(dataset: xr.Dataset, metric: str) -> None:
    """Refuse a metric that records a vector."""
    if metric not in scalar_metrics(dataset):
        raise InputError(
            f"{metric} records a vector, not a score; choose a metric such as rmse, or draw this one with "
            "plot.vector_metric"
        )


def direction(dataset: xr.Dataset, metric: str) -> str:
    """Whether `"lower"`, `"higher"` or `"none"` is better on all of these tasks."""
    directions = {own.directions[metric] for own in _preferences(dataset)}
    return directions.pop() if len(directions) == 1 else "none"


def names_its_metrics(dataset: xr.Dataset) -> bool:
    """Whether one order of metrics holds for all tasks, as when the study names them."""
    return dataset.attrs.get("rankings", "[]") == "[]"


def all_equal(means: np.ndarray) -> bool:
    """Whether there are several finite means, and they are all the same."""
    finite = means[np.isfinite(means)]
    return len(finite) > 1 and bool(np.allclose(finite, finite[0], _ROUNDING, 0))


def tied_settings(dataset: xr.Dataset, metric: str) -> np.ndarray:
    """Which settings belong to a task on which `metric` is the same for all."""
    means, _ = mean_and_sem(dataset[f"{metric}_average"].values)
    tied = np.zeros(len(means), bool)
    for task in task_rows(dataset):
        tied[task] = all_equal(means[task])
    return tied


def rankings(dataset: xr.Dataset, metric: str | None = None) -> list[Ranking]:
    """How each task's settings are ranked: by `metric`, or by the first of its own that tells them apart."""
    if metric is not None:
        check_scalar(dataset, check_choice("metric", metric, listed(dataset, "metrics")))
    elif not scalar_metrics(dataset):
        raise InputError(
            "these results hold only vectors, and no score; record a metric such as rmse too, or draw them "
            "with plot.vector_metric"
        )
    tied, found = {name: tied_settings(dataset, name) for name in scalar_metrics(dataset)}, []
    for own in _preferences(dataset):
        names = [name for name in own.metrics if own.directions[name] != "none"] or own.metrics
        chosen = np.full(dataset.sizes["setting"], metric or names[0], object)
        if metric is None:
            for name in reversed(names):
                chosen[~tied[name]] = name
        for name in dict.fromkeys(chosen[own.settings]):
            settings = own.settings & (chosen == name)
            later = names[names.index(name) + 1 :] if name in names and is_whole(dataset) else []
            parting = (n for n in later if not basis_table(dataset, n) and not tied[n][settings].all())
            tiebreak = next(((other, own.directions[other]) for other in parting), None)
            found.append(Ranking(settings, name, own.directions[name], tiebreak, metric or names[0]))
    return found


def choose_metric(dataset: xr.Dataset, metric: str | None) -> str:
    """`metric` if it was recorded; by default, the first that ranks any settings."""
    if metric is None:
        return min((ranking.metric for ranking in rankings(dataset)), key=listed(dataset, "metrics").index)
    return check_choice("metric", metric, listed(dataset, "metrics"))


def read_scores(
    dataset: Results,
    metric: str | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    interval: str = "adjusted",
) -> Scores:
    """Each run's score on one metric for all tasks."""
    dataset = as_dataset(dataset)
    first, *_ = rankings(dataset, choose_metric(dataset, metric))
    everywhere = first._replace(
        settings=np.ones_like(first.settings), better=direction(dataset, first.metric)
    )
    return ranked_scores(dataset, everywhere, statistic, aggregate, interval)


def ranked_scores(
    dataset: xr.Dataset,
    ranking: Ranking,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    interval: str = "adjusted",
) -> Scores:
    """Each run's score on the metric of one `ranking`."""
    metric = ranking.metric
    method_name(interval, aggregate)  # It refuses what has none.
    if statistic is None:
        statistic = _default_statistic(dataset, ranking)
    runs, tiebreak = run_scores(dataset, metric, statistic), None
    if ranking.tiebreak:
        name, better = ranking.tiebreak
        tiebreak = sign_of(better), dataset[f"{name}_average"].values
    mean, sem = (dataset[f"{metric}_curve_{part}"].values for part in ("mean", "sem"))
    return Scores(
        metric=metric,
        statistic=statistic_name(statistic),
        aggregate=aggregate,
        label=dataset[f"{metric}_average"].attrs["long_name"],
        better=ranking.better,
        runs=runs,
        diverged=diverged_runs(dataset),
        interval_kind=interval,
        stretch=closing_stretch(dataset, metric, statistic) if interval == "adjusted" else None,
        skewness=late_skewness(dataset, metric, statistic),
        stochastic=runs_differ(mean, sem).any(axis=1),
        tiebreak=tiebreak,
    )


def _default_statistic(dataset: xr.Dataset, ranking: Ranking) -> str:
    """A run's average, unless early records spoil that for most settings."""

    def finite(statistic: str) -> np.ndarray:
        return np.isfinite(run_scores(dataset, ranking.metric, statistic)).all(axis=1)[ranking.settings]

    average = finite("average")
    final = average if average.all() else finite("final")
    return "final" if np.sum(final & ~average) > 0.5 * np.sum(final | average) else "average"


def cut_episodes(dataset: xr.Dataset) -> np.ndarray:
    """How many episodes [setting] were cut, over all seeds."""
    return dataset["cut_episodes"].values.sum(axis=1, dtype=np.int64)


def diverged_runs(dataset: xr.Dataset) -> np.ndarray:
    """Which runs [setting, seed] diverged, with those that exploded unflagged in results of format 1."""
    return dataset["diverged"].values | np.asarray(dataset.get("exploded", False))


def runs_differ(mean: np.ndarray, sem: np.ndarray) -> Any:
    """Where the runs behind a mean differ by more than the rounding of its sums."""
    return (sem > 1e-12 * np.abs(mean)) | np.isinf(mean)


def summary(dataset: Results) -> pd.DataFrame:
    """The rows of `summary.csv`: each setting's parameters, counts, and means with standard errors."""
    dataset = as_dataset(dataset)
    columns: dict[str, Any] = {
        str(name): integers_if_whole(column) for name, column in settings_table(dataset).items()
    }
    columns["seeds"] = dataset.sizes["seed"]
    columns["diverged"] = dataset["diverged"].values.sum(axis=1)
    columns["cut_episodes"] = cut_episodes(dataset)
    bases: dict[str, Any] = {}
    for metric in scalar_metrics(dataset):
        for statistic, prefix in (("average", metric), ("final", f"{metric}_final")):
            runs = run_scores(dataset, metric, statistic)
            columns[f"{prefix}_mean"], columns[f"{prefix}_sem"] = mean_and_sem(runs)
        bases |= basis_table(dataset, metric)
    columns |= {name: column for name, column in bases.items() if name not in columns}
    return pd.DataFrame(columns | ({"unfinished": True} if is_unfinished(dataset) else {}))


def integers_if_whole(column: pd.Series) -> pd.Series:
    """The column as integers if all its values are."""
    if is_numeric(column) and (column.isna() | ((column % 1 == 0) & (column.abs() < 2**53))).all():
        return column.astype("Int64")
    return column


def ranks(losses: np.ndarray, tiebreaks: np.ndarray | None) -> np.ndarray:
    """Each loss's place, from 0 for the least. Among equal ones, `tiebreaks` decide."""
    order = np.argsort(losses, kind="stable")
    if tiebreaks is not None:
        steps = ~np.isclose(losses[order][1:], losses[order][:-1], _ROUNDING, 0)
        order = order[np.lexsort([tiebreaks[order], np.append(0, steps.cumsum())])]
    return np.argsort(order)


def tasks_that_ask_for(dataset: xr.Dataset, metric: str) -> xr.Dataset:
    """Without the tasks that recorded `metric` only because another did, as a continuing one may a return."""
    own = [each.settings for each in _preferences(dataset) if metric in each.metrics]
    return dataset.isel(setting=np.any(own, axis=0)) if own and not np.any(own, axis=0).all() else dataset


def sign_of(better: str) -> int:
    """The factor that turns a score into a loss."""
    return -1 if better == "higher" else 1


def _preferences(dataset: xr.Dataset) -> list[_Preference]:
    """Each kind of task's own metrics. A study that names its metrics has one order for all."""
    recorded = scalar_metrics(dataset)
    directions = {name: dataset[f"{name}_average"].attrs["better"] for name in listed(dataset, "metrics")}
    if names_its_metrics(dataset):
        return [_Preference(np.ones(dataset.sizes["setting"], bool), recorded, directions)]
    saved = json.loads(dataset.attrs["rankings"])
    entries = np.searchsorted([entry["first"] for entry in saved], dataset["setting"].values, "right") - 1
    kinds = [(tuple(entry["metrics"]), entry["episode_length"]) for entry in saved]
    codes, distinct = pd.factorize(pd.Series(kinds).iloc[entries])
    return [
        _Preference(codes == code, list(names), directions | {"episode_length": better})
        for code, (names, better) in enumerate(distinct)
    ]
