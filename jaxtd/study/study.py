"""A study as users meet it: built and checked once, and then run, estimated or replayed."""

import copy
import os
import warnings
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxtd import engine
from jaxtd.checks import InputError, checking_keywords
from jaxtd.core.figure_formats import check_formats
from jaxtd.core.promotion import promoting
from jaxtd.engine.budget import DEFAULT_DIVERGENCE_FACTOR
from jaxtd.identity import while_code_stands
from jaxtd.metrics import Metric
from jaxtd.storage.dataset import build_dataset, settings_dataset
from jaxtd.storage.folder import Folder, saved_identity
from jaxtd.storage.meeting import refresh
from jaxtd.study import replaying, running
from jaxtd.study.definition import Definition, define
from jaxtd.study.hosts import run_alone, run_on_hosts
from jaxtd.study.limits import Requirements, spell_size
from jaxtd.study.own_code import identify_code
from jaxtd.study.progress import Progress
from jaxtd.study.refining import with_saved_numbers
from jaxtd.study.result import Result
from jaxtd.study.specification import history_of, spec_of
from jaxtd.study.stopping import saving_on_sigterm
from jaxtd.study.tuned import FIRST_ROUND, WINNERS, Tuned

if TYPE_CHECKING:
    from jaxtd.analysis.normalising import Normalise
    from jaxtd.analysis.statistics import Statistic

Destination = str | os.PathLike[str] | None
Metrics = Sequence[str | Metric] | str | Metric | None
Figures = bool | str | Sequence[str]  # whether to draw, or in which formats


class Study:
    """Every environment with every learner, for each of `seeds` seeds from `first_seed`.

    `env` and `learner` are each a name, a part, a `grid`, or a list of those. Give `episodes` or `steps`.
    `metrics` defaults to those that suit the task and learner. `keep` may list "curves" and "weights", to
    keep each run's own. A run has diverged if it ends with a value `divergence_factor` times larger than its
    rewards and starting values could explain. Bad input is refused here, before any work.
    """

    @promoting
    @checking_keywords
    def __init__(
        self,
        env: Any,
        learner: Any,
        *,
        seeds: int,
        episodes: int | None = None,
        steps: int | None = None,
        record_every: int | None = None,
        max_episode_steps: int | None = None,
        divergence_factor: float = DEFAULT_DIVERGENCE_FACTOR,
        first_seed: int = 0,
        metrics: Metrics = None,
        keep: Sequence[str] | str = (),
    ) -> None:
        budget = {"episodes": episodes, "steps": steps, "record_every": record_every}
        limits = {"max_episode_steps": max_episode_steps, "divergence_factor": divergence_factor}
        self._define(define(env, learner, first_seed, seeds, metrics, keep, **budget, **limits))

    def _define(self, study: Definition) -> None:
        self.definition = study
        self.settings, self.seeds, self.first_seed = study.design.settings, study.seeds, study.first_seed
        self.budget, self.metrics = study.budget, study.metrics

    @promoting
    @checking_keywords
    @while_code_stands()
    def run(
        self,
        out: Destination = None,
        *,
        progress: Progress = False,
        figures: Figures = True,
        distributed: bool = False,
    ) -> Result:
        """Run the study in memory, or in the folder `out`, which it can be resumed and extended from.

        `progress` shows a bar on stderr, with a title if it is text. `figures` draws into `out`, as PNG or
        in the formats that it names. `distributed` shares the work among the processes of `jax.distributed`.
        """
        formats = check_formats("png" if figures is True else figures or ())
        if out is None or saved_identity(Path(out)) is None:  # A saved study can go on as it was written.
            self.definition.design.check_keys_are_read()
        if out is not None:
            result = self._run_in(Path(out), progress, formats, distributed)
            counts = [result.dataset[name].values for name in ("cut_episodes", "steps")]
        elif distributed:
            raise InputError("a distributed study needs out, a folder that all hosts share")
        elif formats and figures is not True:
            raise InputError("figures are drawn into a folder; give out, or draw them with jaxtd.plot")
        else:
            study, tally = self.definition, running.empty_tally(self.definition)
            codes = identify_code(self.settings, self.metrics, study.seed_range)
            throughput = running.compute(study, tally, progress)
            result = Result(
                lambda: build_dataset(spec_of(study, codes), tally, throughput), throughput, lambda: self
            )
            counts = [tally.runs[name] for name in ("cut_episodes", "steps")]
        running.warn_of_cuts(self.definition, *counts)
        for sentence in result.throughput.slow_paths:
            warnings.warn(sentence, stacklevel=5)
        return result

    @promoting
    @checking_keywords
    def tune(
        self,
        out: Destination = None,
        *,
        metric: str | None = None,
        statistic: "Statistic | None" = None,
        aggregate: str = "mean",
        shared: bool = False,
        normalise: "Normalise | None" = None,
        interval: str = "adjusted",
        progress: Progress = False,
        figures: Figures = True,
        distributed: bool = False,
    ) -> Tuned:
        """Find each learner's best setting on each task, by halving the settings while doubling the seeds.

        No setting gets more than `seeds`, and the winners are scored on as many fresh ones. `shared` asks for
        one setting on all tasks, whose scores `normalise` puts on one scale (by default, percentiles). The
        other keywords are those of `analysis.best_settings` and of `run`.
        """
        from jaxtd.study import tuning  # Its statistics are slow to load.

        folder = None if out is None else Path(out)

        def run_part(name: str, settings: np.ndarray, seeds: range) -> Result:
            title = f"{progress}: {name}" if isinstance(progress, str) else name
            return self._part(settings.tolist(), seeds, interval).run(
                None if folder is None else folder / name,
                progress=title if progress else False,
                figures=figures if name in (FIRST_ROUND, WINNERS) else False,
                distributed=distributed,
            )

        choice = tuning.Choice(metric, statistic, aggregate, shared, normalise)
        return tuning.tune(self.definition, choice, interval, folder, run_part)

    @promoting
    def estimate(self, out: Destination = None, *, trial: bool = False) -> Requirements:
        """The runs, memory and disk that `run(out)` needs. With `trial`, a brief run estimates the time."""
        study, todo, resumed = self.definition, None, 0.0
        if out is not None:
            study, folder = _in_folder(study, Path(out))
            tally = running.empty_tally(study)
            resumed = sum(block.runs_done for block in folder.restore(tally))
            todo = ~tally.done
        return running.estimate(study, todo, resumed, trial)

    @promoting
    def replay(self, setting: int | dict[str, Any], seed: int) -> engine.Replay:
        """One run, with every transition and the weights after it.

        `setting` is a row of the summary, counted from 0, or the swept parameters' values.
        """
        if isinstance(setting, dict):
            design = self.definition.design
            settings = settings_dataset(design.columns, list(design.parameters))
            setting = replaying.find_setting(settings, setting)
        return replaying.replay(self.definition, setting, seed)

    @property
    def terms(self) -> dict[str, Any]:
        """What all runs have in common, and so must stay the same for saved ones to be used."""
        return self.definition.terms

    def seed_values(self) -> np.ndarray:
        """The seeds."""
        return self.definition.seed_values()

    def __repr__(self) -> str:
        length = {self.budget.unit: self.budget.length}
        size = spell_size(setting=len(self.settings), seed=self.seeds, **length)
        if swept := ", ".join(self.definition.design.parameters):
            size += f" over {swept}"
        return f"<Study of {size}: {', '.join(metric.name for metric in self.metrics)}>"

    def _part(self, settings: list[int], seeds: range, interval: str = "adjusted") -> "Study":
        """The study of some of its settings, in their order here, on other seeds."""
        whole = self.definition
        rankings = [each | {"first": bisect_left(settings, each["first"])} for each in whole.rankings]
        size = replace(whole.size, settings=len(settings), seeds=len(seeds))
        design = whole.design.part(settings)
        part = replace(whole, design=design, size=size, rankings=rankings, interval=interval)
        return self._with(replace(part, first_seed=seeds.start, seeds=len(seeds)))

    def _with(self, definition: Definition) -> "Study":
        other = copy.copy(self)
        other._define(definition)
        return other

    def _run_in(self, out: Path, progress: Progress, formats: list[str], distributed: bool) -> Result:
        run = run_alone
        if distributed and jax.process_count() > 1:
            run = run_on_hosts
            refresh(out)
        study, folder = _in_folder(self.definition, out)
        with saving_on_sigterm():
            dataset, throughput = run(study, folder, progress, formats)
        as_run = self if study is self.definition else self._with(study)
        return Result(lambda: dataset, throughput, lambda: as_run)


@checking_keywords
def sweep(
    env: Any,
    learner: Any,
    *,
    seeds: int,
    episodes: int | None = None,
    steps: int | None = None,
    record_every: int | None = None,
    max_episode_steps: int | None = None,
    divergence_factor: float = DEFAULT_DIVERGENCE_FACTOR,
    first_seed: int = 0,
    metrics: Metrics = None,
    keep: Sequence[str] | str = (),
    out: Destination = None,
    progress: Progress = False,
    figures: Figures = True,
    distributed: bool = False,
) -> Result:
    """Build a `Study` and run it. The keywords up to `keep` are `Study`'s, and the rest are `Study.run`'s.

    >>> from jaxtd.study import grid
    >>> sweep("random_walk", grid("td0", alpha=[0.1, 0.2]), seeds=8, episodes=5)
    <Result of 2 settings × 8 seeds over alpha: rmse>
    """
    study = Study(
        env,
        learner,
        seeds=seeds,
        episodes=episodes,
        steps=steps,
        record_every=record_every,
        max_episode_steps=max_episode_steps,
        divergence_factor=divergence_factor,
        first_seed=first_seed,
        metrics=metrics,
        keep=keep,
    )
    return study.run(out, progress=progress, figures=figures, distributed=distributed)


def _in_folder(study: Definition, out: Path) -> tuple[Definition, Folder]:
    """The study as it runs in the folder `out`, and that folder."""
    study = with_saved_numbers(study, saved_identity(out))
    codes = identify_code(study.design.settings, study.metrics, study.seed_range)
    return study, Folder(out, spec_of(study, codes), history_of(study, codes))
