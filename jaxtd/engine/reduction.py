"""From a block's records to what results keep of them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.engine.budget import Budget


class Reduced(NamedTuple):
    """One metric over a block of L settings, B seeds and T records. A vector metric's axes come last."""

    average: Any  # [L, B], over time
    final: Any  # [L, B]
    tenths: Any  # [L, B, 10]: the mean over each tenth of the budget
    mean: Any  # [L, T], over seeds
    m2: Any  # [L, T]: the sum of squared deviations from that mean
    curves: Any  # [L, B, T], if kept

    def trimmed(self, settings: int, seeds: int) -> "Reduced":
        """Without the padding."""
        kept = jax.tree.map(lambda x: x[:settings], self)
        by_seed = kept.average, kept.final, kept.tenths, kept.curves
        average, final, tenths, curves = jax.tree.map(lambda x: x[:, :seeds], by_seed)
        return kept._replace(average=average, final=final, tenths=tenths, curves=curves)


class Reduction(NamedTuple):
    """How one metric's records are reduced."""

    budget: Budget
    skip_missing: bool
    keep_curves: bool

    def __call__(self, records: Array, seeds: Array) -> Reduced:
        """Reduce records [B, T, ..., L], of which the first `seeds` are not padding."""
        # Double precision keeps sums of huge, still finite records finite, and their order immaterial.
        precise = records.astype(jnp.float64)
        real = jnp.expand_dims(jnp.arange(len(records)) < seeds, range(1, records.ndim))
        mean = jnp.where(real, precise, 0.0).sum(0) / seeds
        m2 = jnp.where(real, (precise - mean[None]) ** 2, 0.0).sum(0)
        average = (jnp.nanmean if self.skip_missing else jnp.mean)(precise, axis=1).astype(records.dtype)
        tenths = jnp.stack([self._tenth(precise, tenth) for tenth in range(10)], 1).astype(records.dtype)
        reduced = Reduced(average, records[:, -1], tenths, mean, m2, records if self.keep_curves else None)
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), reduced)

    def _tenth(self, records: Array, tenth: int) -> Array:
        """A record stands for the time since the one before, and counts by its overlap with the tenth."""
        ends = 10 * self.budget.times().astype(np.int64)
        low, high = tenth * self.budget.length, (tenth + 1) * self.budget.length
        first, last = np.searchsorted(ends, low, "right"), np.searchsorted(ends, high)
        overlap = np.diff(np.minimum(ends[first : last + 1], high), prepend=low).astype(float)
        inside = records[:, first : last + 1]
        weights = jnp.expand_dims(overlap, (0, *range(2, records.ndim)))
        if not self.skip_missing:
            return (weights * inside).sum(1) / overlap.sum()
        return jnp.nansum(weights * inside, 1) / jnp.where(jnp.isnan(inside), 0.0, weights).sum(1)


@functools.lru_cache(maxsize=256)
def compile_reduction(reduction: Reduction, records: Any, device: Any) -> Callable[[Array, Any], Reduced]:
    """`reduction`, compiled for `device` and the shape of `records`."""
    sharding = jax.sharding.make_single_device_sharding(device)
    with jax.enable_x64(True):  # for this thread and this block alone
        shapes = records.update(sharding=sharding), jax.ShapeDtypeStruct((), jnp.int32, sharding=sharding)
        return jax.jit(reduction.__call__).lower(*shapes).compile()
