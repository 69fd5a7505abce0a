"""The scores of a search, gathered round by round. The first round holds every setting."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.normalising import Normalise, Normaliser, fit_scale
from jaxtd.analysis.samples import centres
from jaxtd.analysis.scores import Ranking, all_equal, diverged_runs, ranked_scores, rankings, ranks, sign_of
from jaxtd.analysis.settings import contest_columns, groups, listed, settings_table, task_rows, values_of
from jaxtd.analysis.statistics import Statistic, run_scores

FEWEST_TO_TIE = 8  # On fewer seeds a tie is mostly luck, as when no run finds a sparse reward.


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
        self.opens_with_few = first.sizes["seed"] < min(FEWEST_TO_TIE, seeds)
        for ranking in rankings(first, metric):
            if self.opens_with_few and normalise is None:
                ranking = _by_first_choice(first, ranking)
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
        """The candidates' ranks on the first `seeds`; infinite with a diverged, missing or infinite run.

        Equal scores share a rank while the seeds are few, or most of the contest ties for first.
        """
        settings = self.members[candidates]
        losses = centres(self._losses[settings.ravel(), :seeds], self._aggregate).reshape(settings.shape)
        losses = losses.mean(axis=1)
        tiebreaks = self._tiebreaks[settings[:, 0], :seeds].mean(axis=1)
        order = ranks(losses, tiebreaks)
        half = np.sum(self.contest_of == self.contest_of[settings[0, 0]]) // 2
        leading = np.argsort(order)[: half + 1]
        shows_nothing = len(leading) > half and all_equal(losses[leading]) and all_equal(tiebreaks[leading])
        if seeds < self._losses.shape[1] and (seeds < FEWEST_TO_TIE or shows_nothing):
            return np.where(np.isfinite(losses), losses, np.inf)
        return np.where(np.isfinite(losses), order, np.inf)


def _by_first_choice(first: xr.Dataset, ranking: Ranking) -> Ranking:
    """Back to the task's first metric, if that was passed over because every setting tied on it."""
    name = ranking.first_choice
    if name == ranking.metric or np.isnan(first[f"{name}_average"].values[ranking.settings]).all():
        return ranking
    usual = next(each for each in rankings(first, name) if (each.settings & ranking.settings).any())
    return usual._replace(settings=ranking.settings, tiebreak=(ranking.metric, ranking.better))
