"""Each learner's chosen setting on each task, and its normalised scores on held-out seeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.comparison import check_one_basis
from jaxtd.analysis.normalising import Normalise, Normaliser, fit_scale
from jaxtd.analysis.samples import Sample
from jaxtd.analysis.scores import Scores, ranked_scores, rankings, sign_of
from jaxtd.analysis.settings import (
    Results,
    Where,
    as_dataset,
    basis_table,
    is_unfinished,
    listed,
    matching,
    settings_table,
    shortened,
    task_name,
    task_rows,
    values_of,
)
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError, blaming, check_choice

Studies = Results | Sequence[Results] | Mapping[str, Results]


class Task(NamedTuple):
    """One task's settings."""

    name: str
    values: dict[str, Any]  # its own parameters
    table: pd.DataFrame  # the learners'
    scores: Scores
    unfinished: bool


class Finalists(NamedTuple):
    """Some selections of settings, each reduced to one setting on each task."""

    settings: list[list[dict[str, Any] | None]]  # [task][selection]; None if no setting is sound
    samples: list[Sample]  # for each task, with a row for each selection
    sign: int
    label: str

    @property
    def better(self) -> str:
        """Whether `"lower"` or `"higher"` is."""
        return "lower" if self.sign > 0 else "higher"


def named_datasets(studies: Studies) -> list[tuple[str, xr.Dataset]]:
    """Each study's name, which only a dictionary gives, and its dataset."""
    if isinstance(studies, dict):
        return [(str(name), as_dataset(study)) for name, study in studies.items()]
    every: Any = studies if isinstance(studies, list | tuple) else [studies]
    return [("", as_dataset(study)) for study in every]


def read_tasks(
    studies: Studies, metric: str | None, statistic: Statistic | None, interval: str = "adjusted"
) -> list[Task]:
    """The tasks of one study or several. Without a `metric`, each has the first that ranks its settings."""
    datasets = named_datasets(studies)
    if not datasets or any(not np.array_equal(d["seed"], datasets[0][1]["seed"]) for _, d in datasets):
        raise InputError("to pool tasks, give one or more studies that all have the same seeds")
    tasks = [
        task for name, dataset in datasets for task in _tasks(name, dataset, metric, statistic, interval)
    ]
    if len({task.name for task in tasks} - {""}) < len(tasks):
        tasks = [task._replace(name=f"task {n} {task.name}".strip()) for n, task in enumerate(tasks, 1)]
    return tasks


def _tasks(
    name: str, dataset: xr.Dataset, metric: str | None, statistic: Statistic | None, interval: str
) -> Iterator[Task]:
    found = rankings(dataset, metric)
    scores = [ranked_scores(dataset, ranking, statistic, interval=interval) for ranking in found]
    table, envs = settings_table(dataset), listed(dataset, "env_parameters")
    bases = {each.metric: pd.DataFrame(basis_table(dataset, each.metric), table.index) for each in found}
    shown = shortened(table[envs])
    for rows in task_rows(dataset):
        own = next(each for each, ranking in zip(scores, found, strict=True) if ranking.settings[rows[0]])
        values = values_of(table[envs], rows[0])
        own.check_ranked()
        check_one_basis(bases[own.metric].iloc[rows], own.metric)
        title = ", ".join(filter(None, [name, task_name(values_of(shown, rows[0]))]))
        learners = table.drop(columns=envs).iloc[rows]
        yield Task(title, values, learners, own.take(rows), is_unfinished(dataset))


def choose_finalists(
    tasks: list[Task], selections: list[Where], normalise: Normalise, tuning: str, aggregate: str | None
) -> Finalists:
    """Set each task's scale and choose settings on the first half of the seeds; score on the second.

    Without an `aggregate`, settings are chosen by their means and the runs are wanted one by one.
    """
    entries = [[_entries(task, where) for where in selections] for task in tasks]
    tuned = any(len(settings) > 1 for row in entries for settings in row)
    split = tuned or normalise != "none"
    if (seeds := tasks[0].scores.runs.shape[1]) < (3 if split else 2):
        raise InputError(f"{seeds} seeds are too few to choose on some and score on the others; raise seeds")
    halves = [task.scores.halves() if split else (task.scores, task.scores) for task in tasks]
    choosing = [first._replace(aggregate=aggregate or "mean") for first, _ in halves]
    scales = [
        fit_scale(normalise, s, task.table, task.values) for task, s in zip(tasks, choosing, strict=True)
    ]
    if len({scale.better for scale in scales}) > 1:
        raise InputError('higher is better on some of these tasks and lower on others; use "percentile"')

    if check_choice("tuning", tuning, ["each", "shared"]) == "each":
        ranks = [scores.losses() for scores in choosing]
        chosen = [[_least(own, rank[own]) for own in row] for row, rank in zip(entries, ranks, strict=True)]
    else:
        scaled = [scale.of(scores) for scale, scores in zip(scales, choosing, strict=True)]
        losses = [scores.sign * scores.centres() for scores in scaled]
        shared = [_best_for_all(tasks, own, losses) for own in zip(*entries, strict=True)]
        chosen = [list(row) for row in zip(*shared, strict=True)]

    samples, settings = [], []
    for task, scale, (_, held_out), row in zip(tasks, scales, halves, chosen, strict=True):
        samples.append(_held_out_sample(held_out, row, scale, aggregate))
        settings.append([None if setting is None else values_of(task.table, setting) for setting in row])
    titles = " or ".join(dict.fromkeys(_title(task.scores) for task in tasks))
    label = scales[0].label.replace("{}", titles, 1)
    return Finalists(settings, samples, sign_of(scales[0].better), label[0].upper() + label[1:])


def _held_out_sample(
    held_out: Scores, chosen: Sequence[int | None], scale: Normaliser, aggregate: str | None
) -> Sample:
    """The normalised runs of the `chosen` settings on one task; NaN where none was chosen."""
    scores = scale.of(held_out.take([setting or 0 for setting in chosen]))
    runs = np.where([[setting is not None] for setting in chosen], scores.runs, np.nan)
    sample = scores._replace(runs=runs, aggregate=aggregate or "mean").sample()
    if scale.reference is not None and aggregate == "mean":
        sample = _relative(sample, scale.of(held_out.take([scale.reference])).sample())
    varies = np.array([setting != scale.reference for setting in chosen])  # The reference always scores 1.
    return sample._replace(
        shift_variance=sample.shift_variance * varies, unknown_spread=sample.unknown_spread & varies
    )


def _title(scores: Scores) -> str:
    """Such as "average RMS error", or "final return per episode"."""
    label = scores.label
    return f"{scores.statistic} {label[0].lower() + label[1:] if label[1:2].islower() else label}"


def _entries(task: Task, where: Where) -> np.ndarray:
    """The settings of a selection that have no diverged, missing or infinite run."""
    with blaming(f"on {task.name},"):
        settings = matching(task.table, where)
    return settings[task.scores.take(settings).sound()]


def _least(settings: np.ndarray, losses: np.ndarray) -> int | None:
    return int(settings[np.argmin(losses)]) if len(settings) else None


def _best_for_all(tasks: list[Task], entries: Sequence[np.ndarray], losses: list[np.ndarray]) -> list[Any]:
    """Where each task has the one setting, among those sound on all, with the least mean loss."""
    places = []
    for task, settings in zip(tasks, entries, strict=True):
        rows = task.table.iloc[settings].to_dict("records")
        keys = (frozenset((k, v) for k, v in row.items() if v != "" and pd.notna(v)) for row in rows)
        places.append(dict(zip(keys, settings.tolist(), strict=True)))
    common = [[place[key] for place in places] for key in places[0] if all(key in place for place in places)]
    return min(
        common,
        key=lambda settings: sum(loss[setting] for loss, setting in zip(losses, settings, strict=True)),
        default=[None] * len(tasks),
    )


def _relative(sample: Sample, reference: Sample) -> Sample:
    """Runs whose mean is the ratio of the held-out means, and whose spread is that ratio's (delta method)."""
    unit = reference.runs.mean()
    ratio = sample.runs.mean(axis=(1, 2)) / unit
    each = ratio[:, None, None]
    return sample._replace(
        runs=each + (sample.runs - each * reference.runs) / unit,
        skewness=np.zeros(len(ratio)),  # What the two share cancels.
        shift=(sample.shift - ratio * reference.shift) / unit,
        shift_variance=(sample.shift_variance + ratio**2 * reference.shift_variance) / unit**2,
    )
