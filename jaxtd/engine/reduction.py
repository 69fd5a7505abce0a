"""From a block's records to what results keep of them."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.engine import episode_scores
from jaxtd.engine.budget import Budget


class Reduced(NamedTuple):
    """One metric over a block of L settings, B seeds and T records. A vector metric's axes come last."""

    average: Any  # [L, B], over time
    final: Any  # [L, B]
    tenths: Any  # [L, B, 10]: the mean over each tenth of the budget
    mean: Any  # [L, T], over seeds
    m2: Any  # [L, T]: the sum of squared deviations from that mean
    curves: Any  # [L, B, T], if kept


class Reduction(NamedTuple):
    """How one metric's records are reduced: on their card, or else in NumPy, which needs no compiling."""

    budget: Budget
    skip_missing: bool
    keep_curves: bool

    def __call__(self, records: Any) -> Reduced:
        """Reduce records [T, L, B, ...]."""
        if isinstance(records, np.ndarray):
            with np.errstate(all="ignore"):  # Runs may have diverged.
                return self._reduce(records)
        with jax.enable_x64(True):  # for this thread and this block alone
            return jax.device_get(_reduce_on_card(self, records))

    def _reduce(self, records: Any) -> Reduced:
        xp, count = records.__array_namespace__(), len(records)
        # Double precision keeps sums of huge, still finite records finite, and their order immaterial.
        precise = records.astype(xp.float64)
        mean = precise.mean(2, keepdims=True)
        deviations = precise - mean
        m2 = xp.einsum("tlb...,tlb...->lt...", deviations, deviations)

        skips = self.skip_missing and (xp is not np or np.isnan(mean).any())

        def mean_over(first: int, weights: np.ndarray) -> Any:
            if len(weights) == 1:
                return records[first]
            inside, total = precise[first : first + len(weights)], weights.sum()
            if skips:
                is_there = ~xp.isnan(inside)
                inside, total = xp.where(is_there, inside, 0.0), xp.einsum("t,t...->...", weights, is_there)
            return (xp.einsum("t,t...->...", weights, inside) / total).astype(records.dtype)

        tenths = xp.moveaxis(xp.stack([mean_over(*tenth) for tenth in _tenths(self.budget)]), 0, 2)
        curves = xp.moveaxis(records, 0, 2).copy() if self.keep_curves else None
        average, final = mean_over(0, np.ones(count)).copy(), records[-1].copy()
        return Reduced(average, final, tenths, xp.moveaxis(mean[:, :, 0], 0, 1), m2, curves)


_reduce_on_card = jax.jit(Reduction._reduce, static_argnums=0)
_resolve_on_card = jax.jit(episode_scores.resolve)


def resolved(drafts: Any) -> Any:
    """Records [T, L, B, ...] from `drafts` [T, L, B, 4, ...]."""
    resolve = episode_scores.resolve if isinstance(drafts, np.ndarray) else _resolve_on_card
    with np.errstate(all="ignore"):
        return resolve(drafts.__array_namespace__().moveaxis(drafts, 3, 1))


@functools.lru_cache(maxsize=8)
def _tenths(budget: Budget) -> list[tuple[int, np.ndarray]]:
    """Each tenth's first record, and the weights from it on. A record stands for the time before it."""
    ends, tenths = 10 * budget.times().astype(np.int64), []
    for tenth in range(10):
        low, high = tenth * budget.length, (tenth + 1) * budget.length
        first, last = np.searchsorted(ends, low, "right"), np.searchsorted(ends, high)
        tenths.append(
            (int(first), np.diff(np.minimum(ends[first : last + 1], high), prepend=low).astype(float))
        )
    return tenths
