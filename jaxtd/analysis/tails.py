"""Signs that a sample of runs has missed a rare outcome, which Student's interval cannot see.

On the cliff, ten last episodes often include no fall. Their spread is then a tenth of the true one, and
nothing in the ten numbers shows it. The records just before them do.
"""

import numpy as np
from scipy import special

NEIGHBOURS = 41  # records that are pooled to judge one record's variance
FEWEST_EXCEPTIONS = 3  # runs that must differ from a majority's score to show how the rest vary
MANY_SEEDS = 100  # With this many, runs that agree are believed.
FEW_BURSTS = 8  # A variance that rests on fewer (run, tenth) pairs than this is suspect.


def neighbourhoods(records: int, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the neighbours of the records `at` start and stop. Early ones have few, as much changes then."""
    start = np.maximum(np.minimum(at - NEIGHBOURS // 2, records - NEIGHBOURS), at // 2)
    return start, np.minimum(np.minimum(start + NEIGHBOURS, 2 * at + 4), records)


def least_variance(variances: np.ndarray, seeds: int, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """The mean of `variances` [setting, record] from each `start` to `stop` if its tails are heavy, else 0.

    Heavy tails make a sample's variance jump from record to record by more than normal runs would.
    """
    if seeds < 2 or variances.shape[1] < 3:
        return np.zeros((len(variances), len(start)))
    with np.errstate(all="ignore"):
        smallest = np.where(variances > 0, variances, np.inf).min(axis=1, keepdims=True)
        jumps = _jumps(np.maximum(variances, smallest / 10))
        heavy = _means(jumps, start, stop - 2) > 1.5 * _jumps_if_normal(seeds) + 0.05
        return np.where(heavy, _means(variances, start, stop), 0.0)


def burst_factor(tenths: np.ndarray) -> np.ndarray:
    """How much larger than it looks the variance of a long stretch of the runs may be; 0 if there is no sign.

    An agent that is stuck now and then scores in bursts, and larger ones await more seeds. The signs, in
    `tenths` [setting, seed, 10], are a variance that keeps jumping, and that rests on a few runs' tenths.
    The factor is the size of a typical jump. Its constants were set by simulation on the cliff.
    """
    with np.errstate(all="ignore"):
        jumps = np.nan_to_num(_jumps(tenths.var(axis=1)), posinf=0)
        excess = (
            np.median(jumps, axis=1) / special.chdtri(1, 0.5) - 3 * _jumps_if_normal(tenths.shape[1]) - 0.1
        )
        suspects, factor = np.flatnonzero(excess > 0), np.zeros(len(tenths))
        later = tenths[suspects, :, 2:]  # Early learning would outweigh the rest.
        squares = (later - np.median(later, axis=1, keepdims=True)) ** 2
        bursts = squares.sum(axis=(1, 2)) ** 2 / (squares**2).sum(axis=(1, 2))
    factor[suspects] = np.where(bursts < FEW_BURSTS, np.exp(2 * np.sqrt(np.minimum(excess[suspects], 3))), 0)
    return factor


def nearly_unanimous(runs: np.ndarray) -> np.ndarray:
    """The rows in which all but one or two runs have exactly one score: too few to show how the rest vary."""
    seeds = runs.shape[1]
    if seeds >= MANY_SEEDS:
        return np.zeros(len(runs), bool)
    agreeing = np.count_nonzero(runs == np.sort(runs, axis=1)[:, [seeds // 2]], axis=1)
    return (2 * agreeing > seeds) & (seeds - agreeing < FEWEST_EXCEPTIONS)


def _jumps(variances: np.ndarray) -> np.ndarray:
    """Estimates of the variance of their logarithms, from second differences, which ignore the trend."""
    return np.diff(np.log(variances), 2) ** 2 / 6


def _jumps_if_normal(seeds: int) -> float:
    return special.polygamma(1, (seeds - 1) / 2)


def _means(values: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Each row's mean over each range; NaN for an empty one."""
    padded = np.pad(values, [(0, 0), (0, 2)])
    sums = np.add.reduceat(padded, np.column_stack([start, stop]).ravel(), axis=1)[:, ::2]
    return np.where(stop > start, sums / (stop - start), np.nan)
