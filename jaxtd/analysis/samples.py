"""Estimates from runs that share their seeds: intervals, paired differences and ties."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxtd.checks import InputError, check_choice, check_number

AGGREGATES = {"mean": "mean", "median": "median", "iqm": "interquartile mean"}
INTERVALS = {"adjusted": "skew-adjusted t", "student": "Student's t"}
MANY_SEEDS = 100  # With this many, runs that all agree are believed.
FEWEST_TO_BOUND = 8  # So many runs hardly ever all lie on the short side of their mean.
BLOCK_VALUES = 2**17
DEFICIT_CAP = 5  # in median absolute differences
RESAMPLES = 2000
FEWEST_TO_RESAMPLE = 10
_THINNEST_TAIL = 1e-4


class Interval(NamedTuple):
    """A mean and the bounds around it: three numbers, or three arrays of one shape.

    The bounds are NaN where the seeds are too few to set them.
    """

    mean: Any
    low: Any
    high: Any


def check_share(name: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not 0 < check_number(name, value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, such as 0.95, not {value}")
    return float(value)


def method_name(interval: str = "adjusted", aggregate: str = "mean") -> str:
    """What tables and figures call the method behind an interval."""
    name = INTERVALS[check_choice("interval", interval, INTERVALS)]
    if check_choice("aggregate", aggregate, AGGREGATES) == "mean":
        return name
    if interval == "student":
        raise InputError(f"Student's t is for a mean, not the {AGGREGATES[aggregate]}; leave out interval")
    return "expanded percentile bootstrap"


def blocks(rows: int, row_values: int) -> Iterator[slice]:
    """Slices of `rows` that are small enough to copy in float64."""
    height = max(1, BLOCK_VALUES // row_values)
    return (slice(start, start + height) for start in range(0, rows, height))


def mean_and_sem(
    runs: np.ndarray, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and standard error in float64, after a `transform` of blocks of rows.

    NaN and infinity propagate. One seed has no standard error.
    """
    rows, seeds = runs.shape
    mean, sem = np.empty(rows), np.full(rows, np.nan)
    with np.errstate(invalid="ignore"):
        for part in blocks(rows, seeds):
            # NumPy's order of summation follows the layout, so fix the layout.
            block = transform(runs[part].astype(np.float64, order="C"))
            mean[part] = block.mean(axis=1)
            if seeds > 1:
                sem[part] = block.std(axis=1, ddof=1) / np.sqrt(seeds)
    return mean, sem


def t_interval(
    mean: Any, sem: Any, seeds: int, confidence: float, shift: Any = 0.0, shift_variance: Any = 0.0
) -> Interval:
    """Student's interval, extended by a `shift` to the far bound of the one around `mean + shift`.

    One seed sets no bounds, nor does a `shift_variance` of NaN.
    """
    quantile = _quantile(seeds, confidence)
    with np.errstate(invalid="ignore", over="ignore"):
        margin = np.where(np.isnan(shift_variance), np.nan, quantile * sem)
        extended = np.abs(shift) + quantile * np.sqrt(sem**2 + shift_variance)
        below, above = np.where(shift < 0, extended, margin), np.where(shift > 0, extended, margin)
        return Interval(mean, mean - below, mean + above)


def centres(runs: np.ndarray, aggregate: str) -> np.ndarray:
    """The mean, median or interquartile mean of each row."""
    if aggregate == "mean":
        return mean_and_sem(runs)[0]
    return np.concatenate([_trimmed_mean(runs[part], aggregate) for part in blocks(*runs.shape)])


class Sample(NamedTuple):
    """The scores of some settings, a row for each, on the same seeds and over one task or several."""

    runs: np.ndarray  # [row, task, seed]
    aggregate: str
    interval_kind: str  # one of INTERVALS
    shift: np.ndarray  # [row]: how far outcomes that these seeds have missed would move the mean
    shift_variance: np.ndarray  # [row]
    skewness: np.ndarray  # [row]: what the parts of the runs show of it, however the scores look
    unknown_spread: np.ndarray  # [row]: whether the runs can differ, and only these scores show by how much

    @classmethod
    def pooled(cls, samples: Sequence["Sample"]) -> "Sample":
        """One sample from those of several tasks, each with the same weight."""
        return samples[0]._replace(
            runs=np.hstack([sample.runs for sample in samples]),
            shift=np.mean([sample.shift for sample in samples], axis=0),
            shift_variance=np.mean([sample.shift_variance for sample in samples], axis=0) / len(samples),
            skewness=np.mean([sample.skewness for sample in samples], axis=0) / len(samples) ** 0.5,
            unknown_spread=np.any([sample.unknown_spread for sample in samples], axis=0),
        )

    @property
    def seeds(self) -> int:
        return self.runs.shape[2]

    @property
    def by_seed(self) -> np.ndarray:
        """[row, seed]. A seed's runs on different tasks share random numbers, so they count as one."""
        return self.runs[:, 0] if self.runs.shape[1] == 1 else self.runs.mean(axis=1, dtype=float)

    def centres(self) -> np.ndarray:
        """Each row's aggregate."""
        return centres(self.runs.reshape(len(self.runs), -1), self.aggregate)

    def interval(self, confidence: float) -> Interval:
        """Each row's aggregate with its confidence interval."""
        if self.aggregate == "mean":
            variance = np.where(self._agree_by_luck(), np.nan, self.shift_variance)
            return self._mean_interval(self.by_seed, confidence, self.shift, variance, self.skewness)
        bounds = [self._bootstrap(row, None, confidence)[0] for row in range(len(self.runs))]
        return Interval(self.centres(), *np.transpose(bounds))

    def difference(self, one: int, other: int, confidence: float) -> tuple[Interval, float]:
        """Row `one` less row `other`, with its interval and two-sided p-value."""
        if self.aggregate != "mean":
            return self._resampled_difference(one, other, confidence)
        gaps = self.by_seed[[one]].astype(float) - self.by_seed[other]
        (gap,), (sem,) = mean_and_sem(gaps)
        (undecided,) = self._gaps_agree_by_luck(one, np.array([other]))
        shift = self.shift[one] - self.shift[other]
        variance = np.nan if undecided else self.shift_variance[[one, other]].sum()
        _, low, high = t_interval(gap, sem, self.seeds, confidence, shift, variance)
        # Equal settings give symmetric differences, so skewness moves only the bound further from 0.
        _, (skewed_low,), (skewed_high,) = self._mean_interval(gaps, confidence, shift, variance, np.zeros(1))
        low, high = (low, skewed_high) if gap > 0 else (skewed_low, high)
        if shift * gap < 0:
            lead, sem = max(abs(gap) - abs(shift), 0), np.sqrt(sem**2 + variance)
        else:
            lead = abs(gap)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * special.stdtr(self.seeds - 1, -lead / sem) if lead else 1.0
        return Interval(float(gap), float(low), float(high)), np.nan if undecided else float(p_value)

    def ties(self, sign: int, best: int, others: np.ndarray, confidence: float) -> list[int]:
        """The rows that one-sided paired tests, with Bonferroni's correction, cannot show to be worse."""
        if not len(others):
            return []
        runs, level = self.by_seed, (1 - confidence) / len(others)
        if self.aggregate == "mean":
            gap, sem = mean_and_sem(runs[others], lambda block: _deficits(sign * block, sign * runs[best]))
            shift = sign * (self.shift[others] - self.shift[best])
            # As with the cap, a rival's own wildness must not earn it a tie.
            variance = self.shift_variance[best] + np.minimum(self.shift_variance[others], sem**2)
        else:
            gap = sign * (self.centres()[others] - self.centres()[best])
            sem = np.array([np.std(self._bootstrap(row, best, confidence)[1]) for row in others])
            shift = variance = np.zeros(len(others))
        worse = t_interval(gap, sem, self.seeds, max(1 - 2 * level, _THINNEST_TAIL), shift, variance).low > 0
        # Three equal differences have no variance, and yet prove little. A sign test must then agree.
        # It decides alone where the seeds are too few to resample.
        unsampled = np.isnan(sem) & (self.aggregate != "mean")
        worse, lucky = worse | unsampled, self._gaps_agree_by_luck(best, others) | unsampled
        behind = sign * (runs[others[lucky]] - runs[best])
        losses, wins = np.sum(behind > 0, axis=1), np.sum(behind < 0, axis=1)
        worse[lucky] &= special.bdtr(wins, wins + losses, 0.5) <= level
        return others[~worse].tolist()

    def leaders(self, sign: int, confidence: float) -> np.ndarray:
        """Which rows are the best, or cannot be told from it."""
        losses, leading = sign * self.centres(), np.zeros(len(self.runs), bool)
        ranked = np.array([row for row in np.argsort(losses) if np.isfinite(losses[row])], int)
        if len(ranked):
            leading[[ranked[0], *self.ties(sign, ranked[0], ranked[1:], confidence)]] = True
        return leading

    def _mean_interval(
        self, runs: np.ndarray, confidence: float, shift: Any, variance: Any, skewness: np.ndarray
    ) -> Interval:
        plain = t_interval(*mean_and_sem(runs), self.seeds, confidence, shift, variance)
        if self.interval_kind == "student":
            return plain
        parts = [_skewed_bounds(runs[part], skewness[part], confidence) for part in blocks(*runs.shape)]
        low, high = np.where(np.isnan(plain.low), np.nan, np.hstack(parts))
        low = np.where(shift < 0, np.minimum(low, plain.low), low)
        return Interval(plain.mean, low, np.where(shift > 0, np.maximum(high, plain.high), high))

    def _resampled_difference(self, one: int, other: int, confidence: float) -> tuple[Interval, float]:
        (low, high), draws = self._bootstrap(one, other, confidence)
        gap = float(np.subtract(*self.centres()[[one, other]]))
        tail = (1 + np.minimum(np.sum(draws <= 0), np.sum(draws >= 0))) / (1 + len(draws))
        z = min(special.ndtri(tail), 0) * np.sqrt(1 - 1 / self.seeds)  # undoes the percentiles' expansion
        return Interval(gap, low, high), np.nan if np.isnan(low) else 2 * special.stdtr(self.seeds - 1, z)

    def _agree_by_luck(self, rows: Any = slice(None)) -> np.ndarray:
        """Whether each row's runs all agree, with nothing to say how far other runs would lie."""
        return _unanimous(self.by_seed[rows]) & self.unknown_spread[rows]

    def _gaps_agree_by_luck(self, one: int, others: np.ndarray) -> np.ndarray:
        """The same for the seed-by-seed differences between row `one` and each of the `others`."""
        if self.seeds >= MANY_SEEDS:
            return np.zeros(len(others), bool)
        either = self._agree_by_luck([one]) | self._agree_by_luck(others)
        return either & _unanimous(self.by_seed[others].astype(float) - self.by_seed[one])

    def _bootstrap(self, row: int, less: int | None, confidence: float) -> tuple[tuple[float, float], Any]:
        """Bounds on a row's aggregate, or on its lead over another row, and the resampled values."""
        from scipy import stats

        runs, seeds = self.runs[[row] if less is None else [row, less]], self.seeds
        # Plain percentiles are too close for few seeds. This moves them out as far as Student's t would.
        tail = special.ndtr(-_quantile(seeds, confidence) * np.sqrt(seeds / max(seeds - 1, 1)))
        if seeds < FEWEST_TO_RESAMPLE or tail < _THINNEST_TAIL or not np.isfinite(runs).all():
            return (np.nan, np.nan), np.array([np.nan])

        def statistic(picks: np.ndarray, axis: int) -> np.ndarray:
            resampled = np.moveaxis(runs[..., picks], 1, -2).reshape(len(runs), *picks.shape[:-1], -1)
            values = _trimmed_mean(resampled, self.aggregate)
            return values[0] - values[1:].sum(axis=0)

        found = stats.bootstrap(
            (np.arange(seeds),),
            statistic,
            n_resamples=max(RESAMPLES, int(10 / tail)),
            batch=max(1, 8 * BLOCK_VALUES // runs.size),
            confidence_level=1 - 2 * tail,
            method="percentile",
            rng=0,
        )
        low, high = map(float, found.confidence_interval)
        if self.aggregate == "iqm" and low == high and self.unknown_spread[row] and seeds < MANY_SEEDS:
            low = high = np.nan  # These runs may agree by luck.
        return (low, high), found.bootstrap_distribution


def _quantile(seeds: int, confidence: float) -> float:
    return -special.stdtrit(seeds - 1, (1 - check_share("confidence", confidence)) / 2)


def _skewed_bounds(runs: np.ndarray, known_skewness: np.ndarray, confidence: float) -> np.ndarray:
    """Each row's bounds [2, row]: a score interval on the side of a long tail, and Student's on the other.

    If the true mean lies d further along the tail, the runs' variance is about d · skewness · σ larger than
    it looks. Solving the t-test for d with that variance generalises Wilson's interval for a share.
    """
    runs, seeds = runs.astype(np.float64, order="C"), runs.shape[1]
    (mean, sem), quantile = mean_and_sem(runs), _quantile(seeds, confidence)
    with np.errstate(all="ignore"):
        deviations, own = runs - mean[:, None], skewness(runs[..., None])
        tails = np.maximum(0, [-np.minimum(own, known_skewness), np.maximum(own, known_skewness)])
        lean = quantile**2 * tails * runs.std(axis=1) / (2 * seeds)
        margins = lean + np.hypot(lean, quantile * sem)
        if seeds >= FEWEST_TO_BOUND:  # One disaster must not push the other bound past every run.
            extremes = np.abs([deviations.min(axis=1), deviations.max(axis=1)])
            margins = np.minimum(margins, extremes + 2 * lean)
        return mean + margins * [[-1], [1]]


def skewness(values: np.ndarray) -> np.ndarray:
    """Each row's m₃ / m₂^1.5 over `values` [row, seed, part], about each part's own mean; 0 if undefined."""
    with np.errstate(all="ignore"):
        deviations = values - values.mean(axis=1, keepdims=True, dtype=float)
        squares = deviations**2
        ratios = (squares * deviations).mean(axis=(1, 2)) / squares.mean(axis=(1, 2)) ** 1.5
    return np.nan_to_num(ratios, posinf=0, neginf=0)


def _unanimous(runs: np.ndarray) -> np.ndarray:
    if runs.shape[1] >= MANY_SEEDS:
        return np.zeros(len(runs), bool)
    return (runs == runs[:, :1]).all(axis=1)


def _deficits(losses: np.ndarray, best: np.ndarray) -> np.ndarray:
    # One exploding run would inflate the standard error enough to pass for a tie. A cap can only
    # make a setting look better, so one that is worse with the cap is worse without it.
    behind = losses - best
    cap = np.maximum(DEFICIT_CAP * np.median(np.abs(behind), axis=1, keepdims=True), np.abs(best).max())
    return np.minimum(behind, np.where(cap > 0, cap, np.inf))


def _trimmed_mean(runs: np.ndarray, aggregate: str) -> np.ndarray:
    """The median or interquartile mean along the last axis; NaN if any run is."""
    count, ordered = runs.shape[-1], np.sort(runs, axis=-1)
    cut = (count - 1) // 2 if aggregate == "median" else count // 4
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(ordered[..., -1]), np.nan, ordered[..., cut : count - cut].mean(-1, float))
