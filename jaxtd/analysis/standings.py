"""The scores of a search, gathered round by round. The first round holds every setting."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.normalising import Normalise, Normaliser, fit_scale
from jaxtd.analysis.samples import centres
from jaxtd.analysis.scores import Ranking, diverged_runs, ranked_scores, rankings, ranks, sign_of
from jaxtd.analysis.settings import contest_columns, groups, listed, settings_table, task_rows, values_of
from jaxtd.analysis.statistics import Statistic, run_scores


class Criterion(NamedTuple):
    """What some tasks' settings are chosen by."""

    ranking: Ranking
    statistic: Statistic


class Standings:
    """Every setting's losses on the seeds that it has had so far.

    A candidate is one setting. With `normalise`, it is one learner's setting on all tasks at once.
    """

    def __init__(
        self,
        first: xr.Dataset,
        seeds: int,
        metric: str | None,
        statistic: Statistic | None,
        aggregate: str,
        normalise: Normalise | None,
    ) -> None:
        count, self._aggregate = first.sizes["setting"], aggregate
        self.criteria: list[Criterion] = []
        self._scales: list[tuple[np.ndarray, Normaliser]] = []
        self.contest_of = np.zeros(count, int)  # Settings with one number are rivals.
        table, envs, tasks = settings_table(first), listed(first, "env_parameters"), task_rows(first)
        for ranking in rankings(first, metric):
            scores = ranked_scores(first, ranking, statistic, aggregate)
            scores.check_ranked()
            self.criteria.append(Criterion(ranking, statistic or scores.statistic))
            for rows in groups(settings_table(first, ranking.metric), contest_columns(first, ranking.metric)):
                if ranking.settings[rows[0]]:
                    self.contest_of[rows] = rows[0]
            if normalise is None:
                continue
            for rows in (rows for rows in tasks if ranking.settings[rows[0]]):
                learners, task = table.drop(columns=envs).iloc[rows], values_of(table[envs], rows[0])
                self._scales.append((rows, fit_scale(normalise, scores.take(rows), learners, task)))
        # [candidate, task]: the settings that a candidate stands for
        self.members = np.arange(count)[:, None] if normalise is None else np.transpose(tasks)
        self._losses, self._tiebreaks = np.zeros((2, count, seeds))
        self.add(first, np.arange(count), range(first.sizes["seed"]))

    def contests(self) -> list[np.ndarray]:
        """The candidates that vie with each other: one learner's, whose scores mean the same."""
        by_task = pd.DataFrame(self.contest_of[self.members])
        return groups(by_task, list(by_task.columns))

    def add(self, dataset: xr.Dataset, settings: np.ndarray, seeds: range) -> None:
        """Take in a round, which ran these `settings` on these of the `seeds`."""
        columns = slice(seeds.start, seeds.stop)
        runs, signs = np.empty((len(settings), len(seeds))), np.empty(len(settings))
        for ranking, statistic in self.criteria:
            own = ranking.settings[settings]
            runs[own] = run_scores(dataset, ranking.metric, statistic)[own]
            signs[own] = sign_of(ranking.better)
            if ranking.tiebreak and not self._scales:
                name, better = ranking.tiebreak
                averages = dataset[f"{name}_average"].values[own]
                self._tiebreaks[settings[own], columns] = sign_of(better) * averages
        out = diverged_runs(dataset) | ~np.isfinite(runs)
        for rows, scale in self._scales:
            own = slice(*np.searchsorted(settings, [rows[0], rows[-1] + 1]))
            runs[own], signs[own] = scale.apply(runs[own]), sign_of(scale.better)
        self._losses[settings, columns] = np.where(out, np.nan, signs[:, None] * runs)

    def rank(self, candidates: np.ndarray, seeds: int) -> np.ndarray:
        """The candidates' ranks on the first `seeds`; infinite with a diverged, missing or infinite run."""
        settings = self.members[candidates]
        losses = centres(self._losses[settings.ravel(), :seeds], self._aggregate).reshape(settings.shape)
        losses = losses.mean(axis=1)
        tiebreaks = self._tiebreaks[settings[:, 0], :seeds].mean(axis=1)
        return np.where(np.isfinite(losses), ranks(losses, tiebreaks), np.inf)
