"""Putting one task's scores on a scale that other tasks share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtd.analysis.scores import Scores
from jaxtd.analysis.settings import Where, describe, matching
from jaxtd.analysis.tails import SteadyStretch
from jaxtd.checks import InputError, check_choice

SCALES = "percentile", "range", "none"
Normalise = str | Where | Callable[[np.ndarray, dict[str, Any]], np.ndarray]


class Normaliser(NamedTuple):
    """A map from a task's scores to normalised ones."""

    apply: Callable[[np.ndarray], np.ndarray]
    label: str  # with {} for the score's own
    better: str
    slope: float = 0.0  # if the map is a straight line
    reference: int | None = None  # the setting that scores 1, for a ratio

    def of(self, scores: Scores) -> Scores:
        """The same runs, normalised."""
        runs = self.apply(scores.runs.astype(float))
        stretch, square = None, self.slope**2
        if scores.stretch is not None and square:  # Only a straight line carries means over.
            mean, variance, error_variance = scores.stretch
            stretch = SteadyStretch(self.apply(mean), square * variance, square * error_variance)
        skewness = np.sign(self.slope) * scores.skewness
        return scores._replace(runs=runs, better=self.better, stretch=stretch, skewness=skewness)


def fit_scale(normalise: Normalise, scores: Scores, table: pd.DataFrame, task: dict[str, Any]) -> Normaliser:
    """The scale that `normalise` names, set by the `scores` of the settings in `table` on one `task`."""
    if callable(normalise):
        return Normaliser(
            lambda runs: np.asarray(normalise(runs, task), float), "Normalised {}", scores.better
        )
    if isinstance(normalise, Mapping):
        return _ratio(normalise, scores, table, task)
    if check_choice("normalise", normalise, SCALES) == "none":
        return Normaliser(np.asarray, "{}", scores.better, 1.0)
    if normalise == "percentile":
        losses = np.where(scores.diverged | np.isnan(scores.runs), np.inf, scores.sign * scores.runs)
        beaten = partial(_share_beaten, np.sort(losses, axis=None), scores.sign)
        return Normaliser(beaten, "Share of the task's runs beaten, by {}", "higher")
    means = scores.centres()[scores.sound()]
    if len(np.unique(means)) < 2:
        raise InputError(f'the scores on {describe(task) or "this task"} have no range; use "percentile"')
    best, worst = (means.max(), means.min()) if scores.better == "higher" else (means.min(), means.max())
    label = "{}, from the task's worst setting (0) to its best (1)"
    return Normaliser(lambda runs: (runs - worst) / (best - worst), label, "higher", 1 / (best - worst))


def _ratio(reference: Where, scores: Scores, table: pd.DataFrame, task: dict[str, Any]) -> Normaliser:
    settings = matching(table, reference)
    losses = scores.take(settings).losses()
    best = int(settings[np.argmin(losses)])
    (unit,) = scores.take([best]).centres()
    if np.isinf(losses.min()) or unit == 0:
        raise InputError(
            f"on {describe(task) or 'this task'}, {dict(reference)} scores 0 or has a diverged run in every "
            'setting, so nothing is relative to it; use another reference, or "percentile"'
        )
    better = "lower" if scores.sign * unit > 0 else "higher"
    name = ", ".join(str(v) if key == "learner" else f"{key}={v}" for key, v in reference.items())
    return Normaliser(lambda runs: runs / unit, "{} relative to " + name, better, 1 / unit, best)


def _share_beaten(ordered_losses: np.ndarray, sign: int, runs: np.ndarray) -> np.ndarray:
    ahead = sum(np.searchsorted(ordered_losses, sign * runs, side) for side in ("left", "right")) / 2
    return np.where(np.isnan(runs), np.nan, 1 - ahead / len(ordered_losses))
