"""Our values beside their references, and how far apart the two may lie."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

# A right value misses by chance once in 16,000 checks, so a few hundred can be made together.
STANDARD_ERRORS = 4
# The largest sampling margin, as a share of the reference. Runs that explode have a huge standard error.
MAX_MARGIN = 0.1
# One method beats another only by more than this many standard errors of their paired difference.
CLEAR_LEAD = 2
ROUNDING = 1e-5  # of a few float32 operations on numbers near 1


class Mean(NamedTuple):
    """A mean over `runs` independent runs, with its standard error."""

    value: float
    sem: float = 0.0
    runs: int = 1

    @classmethod
    def of(cls, values: "ArrayLike | Self") -> Self:
        """The mean of one value for each run. A single number has no error."""
        if isinstance(values, cls):
            return values
        runs = np.asarray(values, float).ravel()
        with np.errstate(invalid="ignore", over="ignore"):
            sem = runs.std(ddof=1) / math.sqrt(runs.size) if runs.size > 1 else 0.0
            return cls(float(runs.mean()), float(sem), runs.size)

    @classmethod
    def on_curve(cls, dataset: xr.Dataset, metric: str, **time: int) -> Self:
        """A point, such as `episode=10`, on the learning curve of a dataset with one setting."""
        mean, sem = (dataset[f"{metric}_curve_{part}"].sel(time).item() for part in ("mean", "sem"))
        return cls(mean, sem, dataset.sizes["seed"])

    def margin(self, their_runs: float = math.inf) -> float:
        """How far chance can put this from another mean over `their_runs` of the same kind of run."""
        if not self.sem:
            return 0.0
        # Student's t widens the margin when few runs estimate the spread.
        multiple = stdtrit(self.runs - 1, ndtr(STANDARD_ERRORS)) if self.runs > 1 else STANDARD_ERRORS
        return float(multiple * self.sem * math.sqrt(1 + self.runs / their_runs))


Measured = ArrayLike | Mean


class Check(NamedTuple):
    """A claim that `ours` is `=` a `reference` within `tolerance`, or `<` or `>` it by more than that."""

    quantity: str
    ours: float
    relation: str
    reference: float
    source: str
    tolerance: float = 0.0

    @property
    def holds(self) -> bool:
        """Whether the claim is true. With a number that is not finite, it never is."""
        gap = self.ours - self.reference
        claims = {"=": abs(gap) <= self.tolerance, ">": gap > self.tolerance, "<": -gap > self.tolerance}
        return math.isfinite(gap) and claims[self.relation]

    @property
    def verdict(self) -> str:
        """The word that is printed."""
        return "ok" if self.holds else "FAILED"


def near(
    quantity: str,
    ours: Measured,
    reference: float,
    source: str,
    error: float,
    runs: float,
    scale: float | None,
) -> Check:
    """That our mean is within `error`, plus a bounded margin of chance, of a `reference` from `runs` runs."""
    mean, most = Mean.of(ours), MAX_MARGIN * (scale or abs(reference) or 1.0)
    return Check(quantity, mean.value, "=", float(reference), source, error + min(most, mean.margin(runs)))


def ordered(quantity: str, ours: Measured, relation: str, bound: Measured, source: str) -> Check:
    """That our mean is clearly `<` or `>` another. Two arrays of runs are paired, seed by seed."""
    first, second = Mean.of(ours), Mean.of(bound)
    if isinstance(ours, Mean) or isinstance(bound, Mean):
        sem = math.hypot(first.sem, second.sem)
    else:
        with np.errstate(invalid="ignore"):
            sem = Mean.of(np.ravel(ours) - np.ravel(bound)).sem
    return Check(quantity, first.value, relation, second.value, source, CLEAR_LEAD * sem)


def verdict_table(checks: list[Check]) -> str:
    """The checks, one to a line."""
    width = max(len(check.quantity) for check in checks)
    rows = [
        {
            "quantity".ljust(width): check.quantity.ljust(width),
            "ours": f"{check.ours:.4g}",
            "": check.relation,
            "reference": f"{check.reference:.4g}",
            "tolerance": f"{check.tolerance:.2g}" if check.tolerance or check.relation == "=" else "",
            "source": check.source,
            "verdict": check.verdict,
        }
        for check in checks
    ]
    return pd.DataFrame(rows).to_string(index=False)
