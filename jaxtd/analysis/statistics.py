"""From a run's records to its score: `"average"`, `"final"`, a share such as `"last 10%"`, or a function."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from jaxtd.analysis.samples import MANY_SEEDS, blocks, mean_and_sem, skewness
from jaxtd.analysis.slices import curve_seeds, is_whole, kept_curves, record_spans, time_name
from jaxtd.analysis.tails import LONGEST_STRETCH, SHORTEST_STRETCH, SteadyStretch, steady_stretches
from jaxtd.checks import InputError, suggest

Statistic = str | Callable[[np.ndarray], float]
_SHARE = re.compile(r"(first|last) ?([1-9]|10)0 ?%")
_FEWEST_TENTHS = 4  # in a steady stretch


def statistic_name(statistic: Statistic) -> str:
    """What tables and figures call `statistic`."""
    if callable(statistic):
        return getattr(statistic, "__name__", "<lambda>").replace("<lambda>", "custom")
    if statistic not in ("average", "final") and not _SHARE.fullmatch(str(statistic)):
        options = suggest(statistic, ["average", "final", "last 10%", "first 30%"])
        raise InputError(
            f"unknown statistic {statistic!r}; {options} (a share of the run is in whole tenths)"
        )
    return statistic


def run_scores(dataset: xr.Dataset, metric: str, statistic: Statistic) -> np.ndarray:
    """Each run's score [setting, seed], over the records that the dataset holds."""
    name, (starts, ends, budget) = statistic_name(statistic), record_spans(dataset)
    if callable(statistic):
        curves = kept_curves(dataset, metric, "a function of a run").values
        return np.array([[_number(statistic(run.astype(float))) for run in setting] for setting in curves])
    whole = is_whole(dataset)
    if (whole and name == "average") or (name == "final" and ends[-1] == budget):
        return dataset[f"{metric}_{name}"].values
    purpose = f'the statistic "{name}"' + ("" if whole else f" of a slice of {time_name(dataset)}s")
    advice = "" if whole else 'give the whole results a statistic such as "last 10%", or '
    if name == "final":
        return kept_curves(dataset, metric, purpose, advice).values[..., -1]

    # An episode metric has no record before an episode has ended, and a run's average skips those.
    skips = ~np.isnan(dataset[f"{metric}_average"].values)
    (first, last), span = _tenths(name), _span(dataset, name)
    unbroken = (starts[1:] == ends[:-1]).all()
    if f"{metric}_tenths" in dataset and unbroken and not (span % 1).any():
        weights = np.diff(np.clip(np.arange(11), *span))
        return _weighted_mean(dataset[f"{metric}_tenths"].values, weights, skips)
    if whole and f"{metric}_curve" not in dataset:
        raise InputError(
            f"{purpose} needs each run's tenths, which jaxtd 0.1 did not save; use average or final, or run "
            "the study again into a new folder"
        )
    edges = np.append(0, np.cumsum(ends - starts))
    weights = np.diff(np.clip(edges, first * edges[-1] / 10, last * edges[-1] / 10))
    return _weighted_mean(kept_curves(dataset, metric, purpose, advice).values, weights, skips)


def closing_stretch(dataset: xr.Dataset, metric: str, statistic: Statistic) -> SteadyStretch | None:
    """The steady stretch that ends in each setting's score, if the score is of the end of the run."""
    seeds = dataset.sizes["seed"]
    if statistic == "final":
        if f"{metric}_curve" in dataset and seeds != curve_seeds(dataset):
            means, variances = _moments(dataset[f"{metric}_curve"].values[..., -LONGEST_STRETCH:])
        else:
            seeds = curve_seeds(dataset)
            means = dataset[f"{metric}_curve_mean"].values[:, -LONGEST_STRETCH:]
            variances = seeds * dataset[f"{metric}_curve_sem"].values[:, -LONGEST_STRETCH:] ** 2
        return _last_stretch(means, variances, seeds, SHORTEST_STRETCH)
    if callable(statistic) or f"{metric}_tenths" not in dataset:
        return None
    first, last = _span(dataset, statistic)
    if first % 1 or last % 1 or first < last / 2:
        return None
    # Tenths stand in for records. The score takes the place of its own, with the variance of one.
    tenths, count = dataset[f"{metric}_tenths"].values[..., : int(last)], int(last - first)
    means, variances = _moments(tenths)
    mean, variance = _moments(tenths[..., -count:].mean(axis=2, keepdims=True))
    means[:, -count:], variances[:, -count:] = mean, count * variance
    stretch = _last_stretch(means, variances, seeds, _FEWEST_TENTHS)
    return stretch._replace(variance=stretch.variance / count)


def late_skewness(dataset: xr.Dataset, metric: str, statistic: Statistic) -> np.ndarray:
    """The skewness of each setting's mean over much of the run, were all of it like its later tenths.

    Bad spells that are too short to skew these seeds' scores point to longer ones in other seeds.
    """
    if callable(statistic) or statistic == "final" or f"{metric}_tenths" not in dataset:
        return np.zeros(dataset.sizes["setting"])
    first, last = _span(dataset, statistic)
    if first >= last / 2 or last - first < 2:  # A short score has its `closing_stretch` instead.
        return np.zeros(dataset.sizes["setting"])
    later = dataset[f"{metric}_tenths"].values[:, :MANY_SEEDS, int((first + last) / 2) : int(last)]
    found = [skewness(later[rows]) for rows in blocks(len(later), later[0].size)]
    return np.concatenate(found) / (last - first) ** 0.5


def _last_stretch(means: np.ndarray, variances: np.ndarray, seeds: int, shortest: int) -> SteadyStretch:
    parts = (steady_stretches(means[rows], variances[rows], seeds, shortest) for rows in blocks(*means.shape))
    return SteadyStretch(*np.hstack([np.array(part)[..., -1] for part in parts]))


def _span(dataset: xr.Dataset, statistic: str) -> np.ndarray:
    """Where a mean starts and stops, in tenths of the whole budget."""
    starts, ends, budget = record_spans(dataset)
    return (10 * starts[0] + np.array(_tenths(statistic)) * (ends[-1] - starts[0])) / budget


def _tenths(statistic: str) -> tuple[int, int]:
    """The tenths of the run at which a mean starts and stops."""
    if not (share := _SHARE.fullmatch(statistic)):
        return 0, 10
    return (0, int(share[2])) if share[1] == "first" else (10 - int(share[2]), 10)


def _weighted_mean(records: np.ndarray, weights: np.ndarray, skips: np.ndarray) -> np.ndarray:
    used, means = np.flatnonzero(weights), np.empty(skips.shape, records.dtype)
    with np.errstate(invalid="ignore"):
        for rows in blocks(len(records), records.shape[1] * len(used)):
            block = records[rows][..., used].astype(float)
            counted = ~(np.isnan(block) & skips[rows, :, None])
            means[rows] = np.where(counted, block, 0) @ weights[used] / (counted @ weights[used])
    return means


def _moments(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances [setting, record] of `records` [setting, seed, record]."""
    means, errors = np.stack([mean_and_sem(records[..., at]) for at in range(records.shape[2])], axis=-1)
    return means, records.shape[1] * errors**2


def _number(score: Any) -> float:
    if np.ndim(score) or np.asarray(score).dtype.kind not in "biuf":
        raise InputError(f"a statistic must turn a run's curve into one number, not {score!r:.60}")
    return float(np.asarray(score))
