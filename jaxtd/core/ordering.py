"""Telling XLA that reads come before a write.

XLA writes an array in place only if the write depends on every earlier read of it. Otherwise it copies the
whole array, at every step. Most updates depend on their reads anyway; these functions are for the rest.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike

_noted: ContextVar[tuple[Any, list[Array]] | None] = ContextVar("noted", default=None)


def after(value: ArrayLike, read: Array) -> Array:
    """`value`, made to depend on `read`. It changes only if that is NaN, which it passes on."""
    return jnp.where(jnp.isnan(read), read, value)


@contextmanager
def noting_reads() -> Iterator[None]:
    """Trace a step in which `after_noted` sees what was `noted`. Outside one, neither does anything."""
    token = _noted.set((get_opaque_trace_state(), []))
    try:
        yield
    finally:
        _noted.reset(token)


def noted(read: Array) -> Array:
    """`read`, remembered for `after_noted`."""
    _reads().append(read)
    return read


def after_noted(value: Array) -> Array:
    """`value`, made to depend on all that the step has noted so far, which may be of several estimates."""
    for read in reversed(_reads()):
        value = after(value, read[0] if read.ndim else read)
    return value


def _reads() -> list[Array]:
    # What is read inside a loop or a `vmap` of the step's own cannot be used outside it.
    scope = _noted.get()
    return scope[1] if scope and scope[0] == get_opaque_trace_state() else []
