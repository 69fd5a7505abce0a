"""Signs that a sample of runs has missed a rare outcome, which Student's interval cannot see.

On the cliff, ten last episodes often include no fall. Their spread is then a tenth of the true one, and
nothing in the ten numbers shows it. The records just before them do.
"""

import numpy as np
from scipy import special

NEIGHBOURS = 41
FEWEST_EXCEPTIONS = 3
MANY_SEEDS = 100


def neighbourhoods(records: int, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the neighbours of the records `at` start and stop. Early ones have few, as much changes then."""
    start = np.maximum(np.minimum(at - NEIGHBOURS // 2, records - NEIGHBOURS), at // 2)
    return start, np.minimum(np.minimum(start + NEIGHBOURS, 2 * at + 4), records)


def least_variance(variances: np.ndarray, seeds: int, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """The mean of `variances` [setting, record] from each `start` to `stop` if its tails are heavy, else 0.

    Heavy tails make a sample's variance jump from record to record by more than normal runs would.
    Second differences measure those jumps and ignore the trend.
    """
    if seeds < 2 or variances.shape[1] < 3:
        return np.zeros((len(variances), len(start)))
    with np.errstate(all="ignore"):
        smallest = np.where(variances > 0, variances, np.inf).min(axis=1, keepdims=True)
        jumps = np.diff(np.log(np.maximum(variances, smallest / 10)), 2) ** 2 / 6
        if_normal = special.polygamma(1, (seeds - 1) / 2)  # the variance of a sample variance's logarithm
        heavy = _means(jumps, start, stop - 2) > 1.5 * if_normal + 0.05
        return np.where(heavy, _means(variances, start, stop), 0.0)


def nearly_unanimous(runs: np.ndarray) -> np.ndarray:
    """The rows in which all but one or two runs have exactly one score: too few to show how the rest vary."""
    seeds = runs.shape[1]
    if seeds >= MANY_SEEDS:
        return np.zeros(len(runs), bool)
    agreeing = np.count_nonzero(runs == np.sort(runs, axis=1)[:, [seeds // 2]], axis=1)
    return (2 * agreeing > seeds) & (seeds - agreeing < FEWEST_EXCEPTIONS)


def _means(values: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Each row's mean over each range; NaN for an empty one."""
    padded = np.pad(values, [(0, 0), (0, 2)])
    sums = np.add.reduceat(padded, np.column_stack([start, stop]).ravel(), axis=1)[:, ::2]
    return np.where(stop > start, sums / (stop - start), np.nan)
