"""The range of an axis of scores, which exploding settings must not set."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

# A score this many times the size of the best, and of the first record, is on its way to diverging.
HUGE = 10

Range = tuple[float, float] | None


def untrained_score(dataset: xr.Dataset, metric: str, settings: np.ndarray) -> float:
    """A typical first record, which tells poor scores from exploding ones; NaN if there is none."""
    first, last = dataset[f"{metric}_curve_mean"].values[:, [0, -1]][settings].T
    finite, diverged = np.isfinite(first), dataset["diverged"].values[settings].any(axis=1)
    # A setting can explode within its first record, so listen to those that stay calm.
    calm = finite & (np.abs(last) <= HUGE * np.abs(first)) & ~diverged
    if calm.any():
        return float(np.median(first[calm]))
    return float(min(first[finite & (~diverged | diverged.all())], key=abs, default=np.nan))


def worth_showing(values: np.ndarray, diverged: np.ndarray, untrained: float, better: str) -> np.ndarray:
    """Which of the settings' values an axis should span.

    That is all but those far worse than both the rest and an untrained run.
    """
    finite = np.isfinite(values)
    if not finite.any():
        return finite
    loss = {"lower": values, "higher": -values, "none": np.abs(values)}[better]
    best = values[finite][np.argmin(loss[finite])]
    size = np.fmax(abs(best), abs(untrained))
    trusted = values[~diverged][finite[~diverged]]
    if trusted.size and (np.isnan(untrained) or size == 0):
        # With no untrained score, as for a regret that starts infinite, only divergence says what is huge.
        return finite & (np.abs(values) <= np.abs(trusted).max())
    sane = finite & (np.abs(values) <= (HUGE * size or np.inf))
    if better == "none":
        return sane | (np.abs(values) <= 1)
    distance = np.abs(values - best)
    reach = np.nanmax([3 * np.median(distance[sane]), 2 * abs(untrained - best), abs(best)])
    return sane & (distance <= reach)


def y_range(mean: np.ndarray, low: np.ndarray, high: np.ndarray, reach: float = 1) -> Range:
    """The span of the means, and of their bands as far as those leave the means readable; None if empty."""
    if not mean.size:
        return None
    bottom, top = mean.min(), mean.max()
    widths = (high - low)[np.isfinite(high - low)]
    slack = reach * max(0.25 * (top - bottom), np.median(widths) if widths.size else 0)
    bottom = max(np.fmin.reduce(low, initial=bottom), bottom - slack)
    top = min(np.fmax.reduce(high, initial=top), top + slack)
    margin = 0.05 * ((top - bottom) or abs(top) or 1)
    return bottom - margin, top + margin


def within_reach(ax: Axes, values: np.ndarray) -> np.ndarray:
    """`values`, with those far off the y axis brought near enough to draw accurately."""
    bottom, top = ax.get_ylim()
    reach = 1000 * (top - bottom)
    return np.clip(values, bottom - reach, top + reach)


def on_scale(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Which values lie within the y axis."""
    bottom, top = ax.get_ylim()
    return (bottom <= values) & (values <= top)
