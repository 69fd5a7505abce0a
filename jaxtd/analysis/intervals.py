"""Confidence intervals for means, and tolerance bands for the spread of runs."""

import numpy as np
import xarray as xr
from scipy import special

from jaxtd.analysis.samples import MANY_SEEDS, Interval, blocks, check_share, method_name, t_interval
from jaxtd.analysis.scores import choose_metric, direction, ranked_scores, rankings, runs_differ
from jaxtd.analysis.settings import Results, as_dataset
from jaxtd.analysis.slices import curve_moments, kept_curves, time_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.analysis.tails import steady_stretches
from jaxtd.checks import InputError


def confidence_interval(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> Interval:
    """Each setting's mean score with its confidence interval, as arrays over `setting`.

    `aggregate` may instead be `"median"` or `"iqm"`, the interquartile mean. `interval="student"` gives
    plain Student's t. The arrays' attribute `method` names the interval.
    """
    dataset = as_dataset(dataset)
    bounds, about = np.empty((3, dataset.sizes["setting"])), {"method": method_name(interval, aggregate)}
    for ranking in rankings(dataset, metric):
        scores = ranked_scores(dataset, ranking, statistic, aggregate, interval)
        own = scores if ranking.settings.all() else scores.take(ranking.settings)
        bounds[:, ranking.settings] = own.interval(confidence)
    return Interval(
        *(xr.DataArray(each, dataset["setting"].coords, "setting", attrs=about) for each in bounds)
    )


def confidence_band(
    dataset: Results, metric: str | None = None, *, confidence: float = 0.95, interval: str = "adjusted"
) -> Interval:
    """Each setting's mean curve with a confidence interval at each record, over `setting` and time."""
    dataset, method = as_dataset(dataset), method_name(interval)
    metric, time, seeds = choose_metric(dataset, metric), time_name(dataset), dataset.sizes["seed"]
    mean, sem = curve_moments(dataset, metric)
    layout = mean.transpose(..., time).assign_attrs(method=method)
    means, errors = (curve.transpose(..., time).values.reshape(-1, mean.sizes[time]) for curve in (mean, sem))
    bounds = np.array(t_interval(means, errors, seeds, confidence))
    if interval == "adjusted":
        better = direction(dataset, metric)
        for rows in blocks(*means.shape):
            bounds[:, rows] = _adjusted_band(means[rows], errors[rows], seeds, confidence, better)
    return Interval(*(layout.copy(data=each.reshape(layout.shape)).transpose(*mean.dims) for each in bounds))


def _adjusted_band(
    means: np.ndarray, errors: np.ndarray, seeds: int, confidence: float, better: str
) -> Interval:
    variances, differ = seeds * errors**2, runs_differ(means, errors)
    shift, variance = steady_stretches(means, variances, seeds).shift(means, variances, seeds)
    if seeds < MANY_SEEDS:  # Runs that have differed and now agree may do so by luck.
        variance[np.maximum.accumulate(differ, axis=1) & ~runs_differ(means, errors + variance**0.5)] = np.nan
    _, low, high = t_interval(means, errors, seeds, confidence, shift, variance)
    if better == "higher":
        high = np.minimum(high, _ceiling(means, errors, high))
    elif better == "lower":
        low = np.maximum(low, -_ceiling(-means, errors, -low))
    return Interval(means, low, high)


def _ceiling(means: np.ndarray, errors: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A bound [curve, 1] on all of a curve's means, so that a disaster cannot lift its band past any run.

    It is the upper bound at the curve's peak, or mean + sem where that is more: some run reached that.
    """
    peak = np.argmax(np.where(np.isfinite(means), means, -np.inf), axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        reached = np.fmax.reduce(means + errors, axis=1, keepdims=True)
    return np.fmax(np.take_along_axis(high, peak, axis=1), reached)


def tolerance_band(
    dataset: Results, metric: str | None = None, *, share: float = 0.9, confidence: float = 0.95
) -> Interval:
    """Each setting's mean curve, and bounds that hold `share` of all runs at each record with `confidence`.

    The bounds are order statistics, so they assume no distribution. They need every run's curve.
    """
    dataset = as_dataset(dataset)
    metric = choose_metric(dataset, metric)
    curves, (mean, _) = kept_curves(dataset, metric, "a tolerance band"), curve_moments(dataset, metric)
    trimmed = _runs_outside(dataset.sizes["seed"], share, confidence)
    low, high = np.empty((2, *mean.shape))
    for setting in range(len(curves)):
        ordered = np.sort(curves[setting].values, axis=0)
        # NaN sorts last. A run that has no value could lie anywhere.
        low[setting], high[setting] = np.where(
            np.isnan(ordered[-1]), np.nan, ordered[[trimmed, -1 - trimmed]]
        )
    return Interval(mean, mean.copy(data=low), mean.copy(data=high))


def _runs_outside(seeds: int, share: float, confidence: float) -> int:
    """The most runs that can be left out at each end (Wilks's two-sided tolerance limits)."""
    share, confidence = check_share("share", share), check_share("confidence", confidence)
    ranks = np.arange(1, seeds // 2 + 1)
    enough = int(np.sum(special.bdtr(seeds - 2 * ranks, seeds, share) >= confidence))
    if not enough:
        # Scheffé and Tukey's approximation to the smallest sample.
        needed = np.ceil(special.chdtri(4, 1 - confidence) / 4 * (1 + share) / (1 - share) + 0.5)
        raise InputError(
            f"{seeds:,} seeds are too few to bound {100 * share:g}% of runs with {100 * confidence:g}% "
            f"confidence; run {needed:,.0f} or more, or lower share"
        )
    return enough - 1
