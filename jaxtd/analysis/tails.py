"""What earlier records show of rare outcomes that a sample of runs has missed.

On the cliff, ten last episodes often include no fall. Their mean is then too good and their spread too
small, and nothing in the ten numbers shows it. The records just before them do.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

SHORTEST_STRETCH, LONGEST_STRETCH = 8, 512  # records. A few agree even while a curve falls fast.
_LEVEL = 0.05  # of the two tests here, whatever the confidence of the interval that they serve
_ROUNDING = 1e-6


class SteadyStretch(NamedTuple):
    """The steady records that lead up to one. The fields are arrays of one shape."""

    mean: np.ndarray
    variance: np.ndarray  # of the runs at one record
    error_variance: np.ndarray  # of `mean`

    def shift(self, mean: np.ndarray, variance: np.ndarray, seeds: int) -> tuple[np.ndarray, np.ndarray]:
        """The way from a sample's mean to the stretch's, and its variance; 0 if the sample missed nothing.

        A sample has missed something if a χ² test finds its variance too small for the stretch.
        """
        with np.errstate(invalid="ignore"):
            missed = variance * (seeds - 1) < self.variance * special.chdtri(seeds - 1, 1 - _LEVEL)
            return np.where(missed, self.mean - mean, 0), np.where(missed, self.error_variance, 0)


def steady_stretches(
    means: np.ndarray, variances: np.ndarray, seeds: int, shortest: int = SHORTEST_STRETCH
) -> SteadyStretch:
    """For each record of curves [curve, record], the last 8, 16, 32, ... records up to it, as many as agree.

    Records agree if their Student's intervals overlap. A rare outcome widens its own record's interval, and
    so ends no stretch. A change moves most runs, and does. Later records are never read.
    """
    with np.errstate(all="ignore"):
        margin = special.stdtrit(seeds - 1, 1 - _LEVEL / 2) * np.sqrt(variances / seeds)
        margin += _ROUNDING * np.abs(means)
        low, high, length = means - margin, means + margin, 1
        highest_low, lowest_high = low, high
        window = found = np.stack([means, variances, variances / seeds])
        while length < LONGEST_STRETCH:
            highest_low = np.maximum(highest_low, _earlier(highest_low, length))
            lowest_high = np.minimum(lowest_high, _earlier(lowest_high, length))
            steady = (highest_low <= high) & (lowest_high >= low)
            if not steady.any():
                break
            window = (window + _earlier(window, length)) / 2
            window[2] /= 2
            length *= 2
            if length >= shortest:
                found = np.where(steady, window, found)
    return SteadyStretch(*found)


def _earlier(values: np.ndarray, records: int) -> np.ndarray:
    """At each record, the value so many records before; NaN before the first."""
    moved = np.full_like(values, np.nan)
    moved[..., records:] = values[..., :-records]
    return moved
