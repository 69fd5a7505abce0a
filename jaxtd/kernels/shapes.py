"""The check on entry that gives each kernel arrays of the right type and shape."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.promotion import promoting
from jaxtd.kernels.batches import mapped_like
from jaxtd.kernels.rows import as_array

P = ParamSpec("P")
R = TypeVar("R")
Sizes = dict[str, tuple[int, str]]  # each axis's length, and the argument that set it


def shapes(**specs: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Convert and check the named arguments, in this order, whenever the kernel is called or traced.

    A spec lists axes, as in "T A" or "T+1", or is "" for a scalar; a letter has one size throughout a call.
    A closing "?" also allows a scalar. Arguments become floats unless the spec opens with "int" or "bool".
    Half precision is worked on in float32, since it would stall a long sum, and given back as it came.
    """

    def decorate(kernel: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(kernel)

        @promoting
        @functools.wraps(kernel)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            call = signature.bind(*args, **kwargs)
            sizes: Sizes = {}
            arrays = {
                name: _checked(name, call.arguments[name], spec, sizes)
                for name, spec in specs.items()
                if call.arguments.get(name) is not None
                or signature.parameters[name].default is inspect.Parameter.empty
            }
            for name, array in arrays.items():
                if array.dtype == bool and name in kwargs:
                    array = mapped_like(arrays["r_t"], array, name)
                narrow = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4
                call.arguments[name] = array.astype(jnp.float32) if narrow else array
            dtype = jnp.result_type(*arrays.values())
            return jax.tree.map(lambda result: result.astype(dtype), kernel(*call.args, **call.kwargs))

        return checked

    return decorate


def _checked(name: str, value: Any, spec: str, sizes: Sizes) -> Array:
    import chex  # slow to import, and the engine uses only kernels that do not come here

    axes = spec.removesuffix("?").split()
    kind = axes.pop(0) if spec.startswith(("int", "bool")) else "float"
    array = as_array(name, value)
    if kind == "bool":
        array = array.astype(bool)
    elif kind == "float" and not jnp.issubdtype(array.dtype, jnp.floating):
        array = array * 1.0  # Weakly typed, so whole-number rewards take the values' precision.
    elif kind == "int":
        try:
            chex.assert_type(array, int)
        except AssertionError:
            raise InputError(f"{name} must hold integers, not {array.dtype}; use .astype(int)") from None
    if spec.endswith("?") and not array.ndim:
        return array
    try:
        chex.assert_shape(array, [sizes[axis][0] if axis in sizes else None for axis in axes])
    except AssertionError:
        raise InputError(f"{name} must be {_expected(array, axes, sizes)}") from None
    for axis, size in zip(axes, array.shape, strict=True):
        if axis not in sizes:
            if not size:
                raise InputError(f"{name} is empty; it must have at least one entry")
            sizes |= {axis: (size, name), f"{axis}+1": (size + 1, name), f"{axis}-1": (size - 1, name)}
    return array


def _expected(array: Array, axes: list[str], sizes: Sizes) -> str:
    known = [
        f" with {axis[0]} = {sizes[axis[0]][0]} as in {sizes[axis][1]}" for axis in axes if axis in sizes
    ]
    expected = f"of shape [{', '.join(axes)}]{' and'.join(known)}" if axes else "a scalar"
    advice = "; for a batch use jax.vmap" + (", or kernels.time_major for [T, B]" if "T" in axes else "")
    return f"{expected}, but has shape {array.shape}{advice if array.ndim > len(axes) else ''}"
