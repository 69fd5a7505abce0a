"""Claims over several tasks: a learner × task table, paired comparisons and performance profiles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from jaxtd.analysis.comparison import Comparison
from jaxtd.analysis.finalists import Studies, Task, choose_finalists, read_tasks
from jaxtd.analysis.normalising import Normalise
from jaxtd.analysis.samples import AGGREGATES, Interval, Sample, check_share, method_name
from jaxtd.analysis.settings import UNFINISHED, Where, setting_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError, check_choice

ALL_TASKS = "all tasks"
THRESHOLDS = 101


def task_table(
    results: Studies,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    normalise: Normalise = "percentile",
    tuning: str = "each",
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> pd.DataFrame:
    """Each learner's normalised held-out score on each task, and on `"all tasks"` together.

    `tuning` is `"each"` for the best setting on each task, `"shared"` for one setting on all, or `"both"`.
    `top` marks the best learner on a task, and those that cannot be told from it.
    `results` may also be a list of studies with the same seeds, or a dictionary that names them.
    """
    tasks = read_tasks(results, metric, statistic, interval)
    learners, method = _learners(tasks), method_name(interval, aggregate)
    check_choice("tuning", tuning, ["each", "shared", "both"])
    frames = []
    for way in ["each", "shared"] if tuning == "both" else [tuning]:
        found = choose_finalists(tasks, [{"learner": name} for name in learners], normalise, way, aggregate)
        settings = [[_setting(values) for values in row] for row in found.settings]
        overall = [
            own[0] if len(set(own)) == 1 else "each task's best" for own in zip(*settings, strict=True)
        ]
        names = [*(task.name for task in tasks), ALL_TASKS]
        samples = [*found.samples, Sample.pooled(found.samples)]
        for name, chosen, sample in zip(names, [*settings, overall], samples, strict=True):
            score, low, high = sample.interval(confidence)
            columns = {"learner": learners, "tuning": way, "task": name, "setting": chosen}
            top = sample.leaders(found.sign, confidence)
            frames.append(pd.DataFrame(columns | {"score": score, "low": low, "high": high, "top": top}))
    table = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    table["interval"] = method
    caption = (
        f"{found.label} ({found.better} is better): the {AGGREGATES[aggregate]} of {sample.seeds:,} held-out "
        f"seeds, with its {100 * confidence:g}% confidence interval ({method})."
    )
    if any(task.unfinished for task in tasks):
        table["unfinished"], caption = True, f"{caption} {UNFINISHED}"
    table.attrs = {"label": found.label, "better": found.better, "caption": caption, "method": method}
    return table


def compare_across_tasks(
    results: Studies,
    first: Where,
    second: Where,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    normalise: Normalise = "percentile",
    tuning: str = "each",
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> Comparison:
    """`compare` for normalised scores, pooled over all tasks. The other arguments are `task_table`'s."""
    method, tasks = method_name(interval, aggregate), read_tasks(results, metric, statistic, interval)
    found = choose_finalists(tasks, [first, second], normalise, tuning, aggregate)
    sides = []
    for where, chosen in zip((first, second), zip(*found.settings, strict=True), strict=True):
        if None in chosen:
            raise InputError(
                f"no setting with {dict(where)} is free of diverged, missing and infinite runs on "
                f"{tasks[chosen.index(None)].name if tuning == 'each' else 'every task'}; choose another"
            )
        sides.append(
            {key: value for key, value in chosen[0].items() if all(c.get(key) == value for c in chosen)}
        )
    pooled = Sample.pooled(found.samples)
    bounds, p_value = pooled.difference(0, 1, confidence)
    label = found.label[0].lower() + found.label[1:]
    score = f"the {AGGREGATES[aggregate]} over {len(tasks):,} tasks of the {label}"
    unfinished = any(task.unfinished for task in tasks)
    return Comparison(
        sides[0], sides[1], *bounds, p_value, pooled.seeds, confidence, score, unfinished, method
    )


def performance_profile(
    results: Studies,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    normalise: Normalise = "percentile",
    tuning: str = "each",
    thresholds: Sequence[float] | None = None,
    confidence: float = 0.95,
) -> Interval:
    """The share of each learner's held-out runs, over all tasks, that score a threshold or better.

    The arrays are over `learner` and `threshold`. The other arguments are `task_table`'s.
    """
    tasks = read_tasks(results, metric, statistic)
    learners = _learners(tasks)
    found = choose_finalists(tasks, [{"learner": name} for name in learners], normalise, tuning, None)
    runs = Sample.pooled(found.samples).runs  # A learner with no sound setting reaches no threshold.
    finite = runs[np.isfinite(runs)] if np.isfinite(runs).any() else np.array([0, 1])
    levels = (
        np.linspace(finite.min(), finite.max(), THRESHOLDS) if thresholds is None else np.array(thresholds)
    )
    if levels.ndim != 1 or not levels.size or levels.dtype.kind not in "iuf":
        raise InputError(f"thresholds must be a list of numbers, not {thresholds!r:.60}")
    shares = np.stack([(found.sign * runs <= found.sign * level).mean(axis=1) for level in levels], axis=1)
    coords = {"learner": learners, "threshold": ("threshold", levels, {"long_name": found.label})}
    attrs = {"better": found.better, "seeds": runs.shape[2], "method": "Clopper-Pearson"}
    if any(task.unfinished for task in tasks):
        attrs["unfinished"] = "true"
    bounds = _share_interval(shares, len(tasks), confidence)
    return Interval(*(xr.DataArray(bound, coords, ("learner", "threshold"), attrs=attrs) for bound in bounds))


def _learners(tasks: list[Task]) -> list[str]:
    return list(dict.fromkeys(name for task in tasks for name in task.table["learner"]))


def _setting(values: dict | None) -> str:
    if values is None:
        return "none"
    return setting_name({name: value for name, value in values.items() if name != "learner"})


def _share_interval(shares: np.ndarray, tasks: int, confidence: float) -> Interval:
    """Clopper and Pearson's interval for the mean of seeds' `shares` [..., seed].

    A seed's runs are not independent, so they count as the number that would give the observed variance.
    """
    seeds, share = shares.shape[-1], shares.mean(axis=-1)
    tail = (1 - check_share("confidence", confidence)) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        worth = np.nan_to_num(share * (1 - share) / shares.var(axis=-1), nan=1)
    runs = seeds * np.clip(worth, 1, tasks)
    hits, misses = runs * share, runs * (1 - share)
    # When no run reaches a threshold, or all do, nothing shows that a seed's runs are worth more than one.
    unseen = 1 - tail ** (1 / seeds)
    low = np.where(share > 0, np.fmin(special.betaincinv(hits, misses + 1, tail), 1 - unseen), 0)
    high = np.where(share < 1, np.fmax(special.betaincinv(hits + 1, misses, 1 - tail), unseen), 1)
    return Interval(share, low, high)
