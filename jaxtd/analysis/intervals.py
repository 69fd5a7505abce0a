"""Confidence intervals for means, and tolerance bands for the spread of runs."""

import numpy as np
import xarray as xr
from scipy import special

from jaxtd.analysis.samples import Interval, check_share, t_interval
from jaxtd.analysis.scores import choose_metric, read_scores, runs_differ
from jaxtd.analysis.settings import Results, as_dataset
from jaxtd.analysis.slices import curve_moments, kept_curves, time_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.analysis.tails import MANY_SEEDS, least_variance, neighbourhoods
from jaxtd.checks import InputError


def confidence_interval(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
) -> Interval:
    """Each setting's mean score with its confidence interval, as arrays over `setting`.

    `aggregate` may instead be `"median"` or `"iqm"`, the interquartile mean.
    """
    dataset = as_dataset(dataset)
    bounds = read_scores(dataset, metric, statistic, aggregate).interval(confidence)
    return Interval(*(xr.DataArray(bound, dataset["setting"].coords, "setting") for bound in bounds))


def confidence_band(dataset: Results, metric: str | None = None, *, confidence: float = 0.95) -> Interval:
    """Each setting's mean curve with a confidence interval at each record, over `setting` and time."""
    dataset = as_dataset(dataset)
    time, seeds = time_name(dataset), dataset.sizes["seed"]
    mean, sem = curve_moments(dataset, choose_metric(dataset, metric))
    means, errors = (
        curve.transpose(..., time).values.reshape(-1, curve.sizes[time]) for curve in (mean, sem)
    )
    records, variances = dataset.sizes[time], seeds * errors**2
    known = least_variance(variances, seeds, *neighbourhoods(records, np.arange(records)))
    unseen, differ = np.fmax(known - variances, 0), runs_differ(means, errors)
    if seeds < MANY_SEEDS:  # Runs that have differed and now agree may do so by luck.
        unseen[np.maximum.accumulate(differ, axis=1) & ~differ & (known == 0)] = np.nan
    layout = mean.transpose(..., time)
    bounds = t_interval(means, errors, seeds, confidence, unseen)
    return Interval(
        *(layout.copy(data=bound.reshape(layout.shape)).transpose(*mean.dims) for bound in bounds)
    )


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
