"""JAX's standard type promotion, whatever the caller has chosen."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")


def promoting(function: Callable[P, R]) -> Callable[P, R]:
    """Let `function` mix counts, flags and floats under `jax_numpy_dtype_promotion = "strict"` too.

    That setting only forbids such mixtures, so no result depends on it.
    """

    @functools.wraps(function)
    def promoted(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.numpy_dtype_promotion("standard"):
            return function(*args, **kwargs)

    return promoted
