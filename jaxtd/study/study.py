"""A study: settings times seeds, checked once and then run."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxtd import engine
from jaxtd.checks import InputError, check_choice, check_integer
from jaxtd.core.rng import Rng
from jaxtd.engine.budget import Budget
from jaxtd.engine.settings import with_gamma
from jaxtd.metrics import METRICS, Metric, choose_metrics
from jaxtd.study.design import Design, blaming
from jaxtd.study.expand import IMPORT_PATH, resolve
from jaxtd.study.fingerprint import fingerprint
from jaxtd.study.limits import SEED_VALUES, Estimate, Size
from jaxtd.study.progress import Progress, progress_bar
from jaxtd.study.result import Result, Throughput, find_setting
from jaxtd.study.tally import Tally

if TYPE_CHECKING:
    from jaxtd.study.checkpoints import Checkpoints

Destination = str | os.PathLike[str] | None


class Study:
    """Every environment with every learner, for each of `seeds` seeds from `first_seed`.

    `env` and `learner` are each a name, a part, a `grid`, or a list of those. Give `episodes` or `steps`.
    `metrics` defaults to the natural ones. `keep` may list "curves" and "weights", to keep each run's own.
    Bad input is refused here, before any work.
    """

    file_text: str | None = None  # the study file, where there is one
    file_path: Path | None = None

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
        first_seed: int = 0,
        metrics: Sequence[str | Metric] | str | Metric | None = None,
        keep: Sequence[str] | str = (),
    ) -> None:
        with blaming("[run]"):
            self.first_seed = check_integer("first_seed", first_seed, 0, SEED_VALUES - 1)
            self.seeds = check_integer("seeds", seeds, 1, SEED_VALUES)
            if self.first_seed + self.seeds > SEED_VALUES:
                raise InputError(f"first_seed + seeds must be at most {SEED_VALUES:,}; lower first_seed")
            self.budget = Budget(
                episodes=episodes, steps=steps, record_every=record_every, max_episode_steps=max_episode_steps
            )
            self.keep = sorted({check_choice("keep", item, ["curves", "weights"]) for item in _listed(keep)})
        self.design = Design(env, learner)
        Size(self.design.size, self.seeds, self.budget.records, 1, "curves" in self.keep).check_memory()
        self.settings = self.design.settings
        with blaming("[run]"):
            self.metrics = choose_metrics(_requested_metrics(metrics), self.settings)
            for metric in self.metrics:
                if not metric.name.isidentifier():
                    raise InputError(f"the metric name {metric.name!r} may hold only letters, digits and _")
        for setting in self.settings:
            engine.check_setting(setting, self.budget, self.metrics)
        weights = _most_weights(self.settings) if "weights" in self.keep else 0
        self._size = Size(
            len(self.settings),
            self.seeds,
            self.budget.records,
            len(self.metrics),
            "curves" in self.keep,
            weights,
        )
        self._size.check_memory()

    def run(
        self,
        out: Destination = None,
        *,
        progress: Progress = False,
        figures: bool = True,
        distributed: bool = False,
    ) -> Result:
        """Run the study in memory, or in the folder `out`, which it can be resumed and extended from.

        `progress` shows a bar on stderr, with a title if it is text. `figures` draws into `out`.
        `distributed` shares the work among the processes of `jax.distributed`.
        """
        if out is None:
            if distributed:
                raise InputError("a distributed study needs out, a folder that all hosts share")
            tally = self.empty_tally()
            return Result.of_tally(self, tally, self.compute(tally, None, None, progress))

        from jaxtd.study.folder import Folder

        folder = Folder(Path(out), self)
        if distributed and jax.process_count() > 1:
            from jaxtd.study.hosts import run_on_hosts

            return run_on_hosts(self, folder, progress, figures)
        with folder.locked():
            tally = self.empty_tally()
            folder.restore(tally)
            folder.begin()
            result = Result.of_tally(
                self, tally, self.compute(tally, ~tally.done, folder.checkpoints, progress)
            )
            folder.finish(result, figures)
        return result

    def estimate(self, out: Destination = None) -> Estimate:
        """What `run(out)` would take. Nothing is run or written."""
        todo = None
        if out is not None:
            from jaxtd.study.folder import Folder

            tally = self.empty_tally()
            Folder(Path(out), self).restore(tally)
            todo = ~tally.done
        work = self._prepare(todo)
        memory, disk = self._size.memory_bytes + work.working_bytes, self._size.disk_bytes
        return Estimate(len(self.settings), self.seeds, work.runs, work.compilations, memory, disk)

    def replay(self, setting: int | dict[str, Any], seed: int) -> engine.Replay:
        """One run, with every transition and the weights after it.

        `setting` is a row of the summary, counted from 0, or the swept parameters' values.
        """
        if isinstance(setting, dict):
            from jaxtd.study.dataset import settings_dataset

            setting = find_setting(settings_dataset(self.design), setting)
        env, learner = self.settings[check_integer("setting", setting, 0, len(self.settings) - 1)]
        seed = check_integer("seed", seed, 0, SEED_VALUES - 1)
        return engine.replay(env, learner, seed, metrics=self.metrics, **asdict(self.budget))

    @cached_property
    def terms(self) -> dict[str, Any]:
        """What all runs have in common, and so must stay the same for saved ones to be used."""
        metrics = sorted(self.metrics, key=lambda metric: metric.name)
        return asdict(self.budget) | {
            "record_every": self.budget.interval,
            "first_seed": self.first_seed,
            "metrics": [metric.name for metric in metrics],
            "metric_fingerprints": [fingerprint(metric) for metric in metrics],
            "keep": self.keep,
            "jax_enable_x64": jax.dtypes.canonicalize_dtype(float) == np.float64,
        }

    def seed_values(self) -> np.ndarray:
        """The seeds."""
        return np.arange(self.first_seed, self.first_seed + self.seeds, dtype=np.uint32)

    def empty_tally(self) -> Tally:
        """Room for the results."""
        return Tally(len(self.settings), self.seeds, self.budget.records, [m.name for m in self.metrics])

    def compute(
        self, tally: Tally, todo: np.ndarray | None, checkpoints: "Checkpoints | None", progress: Progress
    ) -> Throughput:
        """Run `todo` [setting, seed], or all, into `tally`. Whatever stops it, finished work is saved."""
        start, steps = time.perf_counter(), 0
        work = self._prepare(todo)
        self._size.check_memory(work.working_bytes)
        blocks = work.execute()
        with progress_bar(progress, work.runs) as advance, closing(blocks):
            try:
                for block in blocks:
                    if checkpoints:
                        checkpoints.add(block)
                    tally.add_block(block)
                    steps += int(block.steps.sum(dtype=np.uint64))
                    advance(block.steps.size)
            finally:
                if checkpoints:
                    checkpoints.save()
        seconds = max(time.perf_counter() - start - work.compile_seconds, 1e-6)
        kind, count = work.devices[0].device_kind, len(work.devices)
        device = kind if count == 1 else f"{count} × {kind}"
        return Throughput(int(work.runs), steps, seconds, work.compile_seconds, work.compilations, device)

    def _prepare(self, todo: np.ndarray | None) -> engine.Work:
        # Exact values are solved for here, so a task without them is refused here.
        with blaming(f"{self.file_path}:") if self.file_path else nullcontext():
            return engine.prepare(
                self.settings,
                self.seed_values(),
                self.budget,
                self.metrics,
                todo=todo,
                keep_curves="curves" in self.keep,
                keep_weights="weights" in self.keep,
            )


def sweep(
    env: Any,
    learner: Any,
    *,
    out: Destination = None,
    progress: Progress = False,
    figures: bool = True,
    distributed: bool = False,
    **study: Any,
) -> Result:
    """Build a `Study` from `env`, `learner` and the other keywords, and run it.

    >>> from jaxtd.study import grid
    >>> result = sweep("random_walk", grid("td0", alpha=[0.1, 0.2]), seeds=8, episodes=5)
    >>> result.dataset["rmse_average"].shape
    (2, 8)
    """
    return Study(env, learner, **study).run(out, progress=progress, figures=figures, distributed=distributed)


def _most_weights(settings: Sequence[engine.Setting]) -> int:
    """The size of the largest setting's weights."""

    def shapes(setting: engine.Setting) -> tuple[Any, ...]:
        leaves, structure = jax.tree.flatten(setting.learner)
        return id(setting.env), structure, *map(np.shape, leaves)

    def size(setting: engine.Setting) -> int:
        learner, space = with_gamma(setting), setting.env.space
        weights = jax.eval_shape(lambda: learner.weights(learner.init(space, Rng.from_seed(0))))
        return sum(leaf.size for leaf in jax.tree.leaves(weights))

    return max(map(size, {shapes(setting): setting for setting in settings}.values()))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _requested_metrics(metrics: Any) -> list[str | Metric] | None:
    """`metrics` with users' own, given as classes or as `module:Class`, made into objects."""

    def built(metric: Any) -> Any:
        if isinstance(metric, str) and IMPORT_PATH.fullmatch(metric):
            metric = resolve(metric, "metric", METRICS)
        return metric() if isinstance(metric, type) and issubclass(metric, Metric) else metric

    return None if metrics is None else [built(metric) for metric in _listed(metrics)]
