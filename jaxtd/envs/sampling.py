"""Drawing from tables of discrete distributions with one random word."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import pick

_RESOLUTION = 2**31


def thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Cumulative bounds [..., K] for `draw`. An outcome of probability zero is never drawn."""
    cumulative = np.cumsum(probabilities, axis=-1)
    total = cumulative[..., -1:]
    return np.rint(cumulative / np.where(total > 0, total, 1.0) * _RESOLUTION).astype(np.uint32)


def draw(bounds: ArrayLike, row: tuple[Array, ...], word: Array) -> Array:
    """An outcome of the distribution `bounds[row]`, by binary search: log₂ K look-ups, and none for K = 1."""
    last = np.shape(bounds)[-1] - 1
    outcome = jnp.int32(0)
    for bit in reversed(range(last.bit_length())):
        probe = jnp.minimum(outcome + (1 << bit), last)
        outcome = jnp.where(pick(bounds, *row, probe - 1) <= word >> 1, probe, outcome)
    return outcome
