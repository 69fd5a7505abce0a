"""Backward-view eligibility traces over any pytree of weights. `decay` is γλ, and 0 clears a trace.

A trace keeps its floating-point type, so that it can be the carry of a `scan`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.promotion import promoting
from jaxtd.kernels.backups import weighted
from jaxtd.kernels.rows import as_array


def accumulating_trace(trace: Any, gradient: Any, decay: ArrayLike) -> Any:
    """z ← γλ z + ∇v. For a batch of traces [B, ...], `decay` may be [B]."""
    return _update(lambda z, g: _decayed(z, decay) + g, trace, gradient, "gradient")


def replacing_trace(trace: Any, features: Any, decay: ArrayLike) -> Any:
    """z ← x where a feature is active, and γλ z elsewhere. For a batch [B, ...], `decay` may be [B]."""
    return _update(lambda z, x: jnp.where(x != 0, x, _decayed(z, decay)), trace, features, "features")


@promoting
def dutch_trace(trace: Any, features: Any, decay: ArrayLike, alpha: ArrayLike) -> Any:
    """z ← γλ z + (1 − αγλ zᵀx) x. The product spans every entry, so a batch needs `jax.vmap`."""
    for name, value in {"decay": decay, "alpha": alpha}.items():
        if shape := as_array(name, value).shape:
            raise InputError(f"{name} must be a scalar, but has shape {shape}; for a batch use jax.vmap")
    decayed = _update(lambda z, x: weighted(decay, z), trace, features, "features")
    scale = 1 - alpha * inner_product(decayed, features)
    return _update(lambda z, x: z + scale * x, decayed, features, "features")


@promoting
def inner_product(a: Any, b: Any) -> Array:
    """aᵀb over all the leaves of two pytrees."""

    def leaf(x: Array, y: Array) -> Array:
        if jnp.ndim(x) and jnp.ndim(y) and jnp.shape(x) != jnp.shape(y):
            raise InputError(f"b must have a's shape {jnp.shape(x)}, but has {jnp.shape(y)}")
        return jnp.sum(x * y)

    return jax.tree.reduce(jnp.add, jax.tree.map(leaf, a, b))


@promoting
def _update(rule: Callable[[Array, Array], Array], trace: Any, inputs: Any, name: str) -> Any:
    def leaf(z: Array, x: Array) -> Array:
        if jnp.ndim(z) and jnp.shape(x) != jnp.shape(z):
            raise InputError(f"{name} must have the trace's shape {jnp.shape(z)}, but has {jnp.shape(x)}")
        return rule(z, x).astype(jnp.result_type(z, float))

    return jax.tree.map(leaf, trace, inputs)


def _decayed(z: Array, decay: ArrayLike) -> Array:
    decay, shape = as_array("decay", decay), jnp.shape(z)
    if decay.ndim > len(shape) or any(n not in (1, m) for n, m in zip(decay.shape, shape, strict=False)):
        raise InputError(
            f"decay must be a scalar or match the leading axes of {shape}, but has shape {decay.shape}"
        )
    return weighted(jnp.expand_dims(decay, range(decay.ndim, len(shape))), z)
