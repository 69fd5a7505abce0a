"""Making a study's runs."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext

import numpy as np

from jaxtd import engine
from jaxtd.checks import blaming
from jaxtd.engine.budget import DEFAULT_EPISODE_LIMIT
from jaxtd.storage.checkpoints import Checkpoints
from jaxtd.storage.spec import Throughput, present_versions
from jaxtd.storage.tally import Tally
from jaxtd.study.definition import Definition
from jaxtd.study.limits import Requirements
from jaxtd.study.progress import Progress, progress_bar


def empty_tally(study: Definition) -> Tally:
    """Room for the results."""
    return Tally(
        len(study.design.settings), study.seeds, study.budget.records, [m.name for m in study.metrics]
    )


def plan(study: Definition, todo: np.ndarray | None, paused: Sequence[engine.Paused] = ()) -> engine.Work:
    """The engine's plan for `todo` [setting, seed], or for every run."""
    # Exact values are solved for here, so a task without them is refused here.
    with blaming(f"{study.file_path}:") if study.file_path else nullcontext():
        return engine.prepare(
            study.design.settings,
            study.seed_values(),
            study.budget,
            study.metrics,
            todo=todo,
            paused=paused,
            sorted_before=study.sorted_before,
            keep_curves="curves" in study.keep,
            keep_weights="weights" in study.keep,
        )


def compute(
    study: Definition,
    tally: Tally,
    progress: Progress,
    todo: np.ndarray | None = None,
    checkpoints: Checkpoints | None = None,
    paused: Sequence[engine.Paused] = (),
    meanwhile: Callable[[], object] = lambda: None,
) -> Throughput:
    """Run `todo` [setting, seed], or all, into `tally`, going on from `paused`. It saves however it stops."""
    start, steps = time.perf_counter(), 0
    work = plan(study, todo, paused)
    resumed = work.runs_done
    shares = {(block.settings[0], block.seeds[0]): block.share_done for block in work.paused()}
    blocks = work.execute()
    with progress_bar(progress, work.runs, work.standing) as show_progress, closing(blocks):
        try:
            for block in blocks:  # `None` while nothing finishes
                if block is not None:
                    if checkpoints:
                        checkpoints.add(block)
                    tally.add_block(block)
                    meanwhile()
                    new_share = 1 - shares.get((block.settings[0], block.seeds[0]), 0)
                    steps += round(new_share * int(block.steps.sum(dtype=np.uint64)))
                show_progress()
                if checkpoints and checkpoints.are_due:
                    checkpoints.save(work.paused(), tally.done)
        finally:
            if checkpoints:
                checkpoints.save(work.paused(), tally.done)
                checkpoints.wait()
    if work.runs:
        tally.credit(present_versions())
    seconds = max(time.perf_counter() - start - work.compile_seconds, 1e-6)
    kind, count = work.devices[0].device_kind, len(work.devices)
    device = kind if count == 1 else f"{count} × {kind}"
    return Throughput(
        int(work.runs),
        steps,
        seconds,
        work.compile_seconds,
        work.compilations,
        device,
        resumed,
        work.slow_paths,
    )


def estimate(study: Definition, todo: np.ndarray | None, resumed: float, trial: bool) -> Requirements:
    """What it would take to run `todo`, of which `resumed` runs' worth is already done."""
    work, size = plan(study, todo), study.size
    blocks, on_card = work.block_bytes(), work.devices[0].platform != "cpu"
    paused = work.checkpoint_bytes()  # A card's runs pass through the host's memory on their way to the disk.
    seconds = work.trial() if trial else None
    if seconds:
        seconds *= 1 - resumed / work.runs
    return Requirements(
        settings=size.settings,
        seeds=size.seeds,
        runs=work.runs,
        compilations=work.compilations,
        memory_bytes=size.memory_bytes + (paused if on_card else blocks),
        disk_bytes=size.disk_bytes + paused,
        card_bytes=blocks if on_card else 0,
        seconds=seconds,
    )


def warn_of_cuts(study: Definition, cut_episodes: np.ndarray, steps: np.ndarray) -> None:
    """Warn if the limit that nobody asked for cut episodes. The arrays are [setting, seed]."""
    if study.budget.steps or study.budget.max_episode_steps or not cut_episodes.any():
        return
    unlimited = np.array([not env.default_time_limit for env, _ in study.design.settings])
    # A task can also cut its own episodes, but a run has no more cuts by the limit than its steps allow.
    if cut := int(np.minimum(cut_episodes, steps // DEFAULT_EPISODE_LIMIT).sum(axis=1)[unlimited].sum()):
        episodes = cut_episodes.size * study.budget.length
        warnings.warn(
            f"{cut:,} of {episodes:,} episodes were cut at the default limit of "
            f"{DEFAULT_EPISODE_LIMIT:,} steps; set max_episode_steps to the limit that you mean",
            stacklevel=6,
        )
