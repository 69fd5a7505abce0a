"""Functions of one state's row of actions: their reductions, their checks, and batches of rows.

The engine's every step comes through here, so nothing in this module loads chex, which is slow to import.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.promotion import promoting

P = ParamSpec("P")
FEW_ACTIONS = 16


def reduce_actions(
    pairwise: Callable[[Array, Array], Array], whole: Callable[[Array], Array], row: Array
) -> Array:
    """A reduction of a row. Written out, a short one fuses with its neighbours."""
    if len(row) > FEW_ACTIONS:
        return whole(row)
    terms = list(row)
    while len(terms) > 1:
        terms = [*terms[2:], pairwise(terms[0], terms[1])]
    return terms[0]


def by_rows(*rows: str) -> Callable[[Callable[P, Array]], Callable[P, Array]]:
    """Let a kernel of one state take leading batch axes, on any of its arguments.

    Those named in `rows` have shape [A], and the others are scalars. An argument has all the batch axes
    or none, since one with only some could be meant for either of two axes of equal length.
    """

    def decorate(kernel: Callable[P, Array]) -> Callable[P, Array]:
        signature = inspect.signature(kernel)

        @promoting
        @functools.wraps(kernel)
        def batched(*args: P.args, **kwargs: P.kwargs) -> Array:
            given = {
                name: value if name not in rows and isinstance(value, int | float) else as_array(name, value)
                for name, value in signature.bind(*args, **kwargs).arguments.items()
                if value is not signature.parameters[name].default
            }
            leading = _leading_axes({name: jnp.shape(value) for name, value in given.items()}, rows)
            shared = {name: value for name, value in given.items() if not leading[name]}
            function: Callable[..., Array] = kernel
            function = functools.partial(function, **shared)
            for _ in max(leading.values(), key=len):
                function = jax.vmap(function)
            return function(**{name: value for name, value in given.items() if leading[name]})

        return batched

    return decorate


def as_array(name: str, value: Any) -> Array:
    """`value` as an array, or an error that names it."""
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        kind = type(value).__name__
        raise InputError(f"{name} must be a number or an array of numbers, not {kind}") from error


def entry_by_entry(**values: Any) -> list[Array]:
    """The `values` as arrays, if each is a scalar or has the largest one's axes, in full or of length 1."""
    arrays = {name: as_array(name, value) for name, value in values.items()}
    widest = max(arrays, key=lambda name: (arrays[name].ndim > 0, arrays[name].size or math.inf))
    full = arrays[widest].shape
    for name, array in arrays.items():
        fits = array.ndim == len(full) and all(n in (1, m) for n, m in zip(array.shape, full, strict=True))
        if array.ndim and not fits:
            raise InputError(
                f"{name} must be a scalar or have shape {full} as {widest} does, but has shape {array.shape}"
            )
    return list(arrays.values())


def _leading_axes(shapes: dict[str, tuple[int, ...]], rows: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    first = rows[0]
    actions = shapes[first][-1:]
    if actions in ((), (0,)):
        raise InputError(f"{first} must have an entry for each action, but has shape {shapes[first]}")
    leading = {name: shape[:-1] if name in rows else shape for name, shape in shapes.items()}
    widest = first if leading[first] else max(leading, key=lambda name: len(leading[name]))
    for name, shape in shapes.items():
        one = actions if name in rows else ()
        if shape not in (allowed := dict.fromkeys([one, leading[widest] + one])):
            raise InputError(
                f"{name} must have shape {' or '.join(map(str, allowed))}, "
                f"since {widest} has shape {shapes[widest]}, but has shape {shape}"
            )
    return leading
