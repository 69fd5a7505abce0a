"""A study as users meet it: built and checked once, and then run, estimated or replayed."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxtd import engine
from jaxtd.checks import InputError
from jaxtd.core.figure_formats import check_formats
from jaxtd.engine.budget import DEFAULT_DIVERGENCE_FACTOR
from jaxtd.metrics import Metric
from jaxtd.study import replaying, running
from jaxtd.study.definition import Definition, define
from jaxtd.study.limits import Requirements, spell_size
from jaxtd.study.own_code import identify_code
from jaxtd.study.progress import Progress
from jaxtd.study.result import Result
from jaxtd.study.specification import history_of, spec_of

if TYPE_CHECKING:
    import xarray as xr

    from jaxtd.storage.folder import Folder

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
        self.definition = study = define(env, learner, first_seed, seeds, metrics, keep, **budget, **limits)
        self.settings, self.seeds, self.first_seed = study.design.settings, study.seeds, study.first_seed
        self.budget, self.metrics = study.budget, study.metrics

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
        if out is not None:
            result = self._run_in(_folder(self.definition, out), progress, formats, distributed)
            counts = [result.dataset[name].values for name in ("cut_episodes", "steps")]
        elif distributed:
            raise InputError("a distributed study needs out, a folder that all hosts share")
        elif formats and figures is not True:
            raise InputError("figures are drawn into a folder; give out, or draw them with jaxtd.plot")
        else:
            study, tally = self.definition, running.empty_tally(self.definition)
            codes = identify_code(self.settings, self.metrics)
            throughput = running.compute(study, tally, progress)

            def make_dataset() -> "xr.Dataset":
                from jaxtd.storage.dataset import build_dataset  # xarray is slow to load

                return build_dataset(spec_of(study, codes), tally, throughput)

            result = Result(make_dataset, throughput, lambda: self)
            counts = [tally.runs[name] for name in ("cut_episodes", "steps")]
        running.warn_of_cuts(self.definition, *counts)
        for sentence in result.throughput.slow_paths:
            warnings.warn(sentence, stacklevel=2)
        return result

    def estimate(self, out: Destination = None, *, trial: bool = False) -> Requirements:
        """The runs, memory and disk that `run(out)` needs. With `trial`, a brief run estimates the time."""
        study, todo, resumed = self.definition, None, 0.0
        if out is not None:
            tally, folder = running.empty_tally(study), _folder(study, out)
            folder.restore(tally)
            todo = ~tally.done
            resumed = sum(block.runs_done for block in folder.checkpoints.paused.restore(todo))
        return running.estimate(study, todo, resumed, trial)

    def replay(self, setting: int | dict[str, Any], seed: int) -> engine.Replay:
        """One run, with every transition and the weights after it.

        `setting` is a row of the summary, counted from 0, or the swept parameters' values.
        """
        if isinstance(setting, dict):
            from jaxtd.storage.dataset import settings_dataset

            design = self.definition.design
            setting = replaying.find_setting(
                settings_dataset(design.columns, list(design.parameters)), setting
            )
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
        swept = ", ".join(self.definition.design.parameters)
        return f"<Study of {size}{f' over {swept}' * bool(swept)}: {', '.join(m.name for m in self.metrics)}>"

    def _run_in(self, folder: "Folder", progress: Progress, formats: list[str], distributed: bool) -> Result:
        from jaxtd.study.hosts import run_alone, run_on_hosts

        run = run_on_hosts if distributed and jax.process_count() > 1 else run_alone
        dataset, throughput = run(self.definition, folder, progress, formats)
        return Result(lambda: dataset, throughput, lambda: self)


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


def _folder(study: Definition, out: str | os.PathLike[str]) -> "Folder":
    from jaxtd.storage.folder import Folder

    spec = spec_of(study, identify_code(study.design.settings, study.metrics))
    return Folder(Path(out), spec, history_of(study, spec.identity))
