"""Arithmetic on vectors that are laid out like a representation's weights."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.compiling import computed_once

Weights: TypeAlias = Any  # an array, or any pytree of arrays


def scaled(factor: ArrayLike, vector: Weights) -> Weights:
    """factor · vector."""
    return jax.tree.map(lambda leaf: factor * leaf, vector)


def added(vector: Weights, other: Weights) -> Weights:
    """vector + other."""
    return jax.tree.map(jnp.add, vector, other)


def zeros_like(vector: Weights) -> Weights:
    """0 · vector."""
    return jax.tree.map(jnp.zeros_like, vector)


def absolute_sum(vector: Weights) -> Array:
    """‖vector‖₁."""
    # Unless a matrix is flat in memory, the compiler ends its vector sum at each row.
    flat = [computed_once(leaf.ravel()) if leaf.ndim > 1 else leaf for leaf in jax.tree.leaves(vector)]
    return jax.tree.reduce(jnp.add, [jnp.abs(leaf).sum() for leaf in flat])
