"""Users' state in a loop's carry, which must keep its types from one turn to the next."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError

Tree = TypeVar("Tree")


def strongly_typed(tree: Tree) -> Tree:
    """`tree`, with Python numbers as arrays of a fixed type."""
    return jax.tree.map(lambda x: x if _is_strong(x) else jnp.asarray(x, jnp.result_type(x)), tree)


def typed_like(old: Tree, new: Any) -> Tree:
    """`new` with the types of `old`, short of a cast that would round its values."""

    def cast(before: Array, after: Any) -> Array:
        if _is_strong(after) and after.dtype == before.dtype:
            return after
        if _is_float(after) and not _is_float(before):
            raise InputError(
                f"state that starts as {before.dtype} became a float; start it as one (0.0, not 0)"
            )
        return jnp.asarray(after, before.dtype)

    return jax.tree.map(cast, old, new)


def _is_strong(leaf: Any) -> bool:
    return isinstance(leaf, Array) and not jax.typeof(leaf).weak_type


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
