"""Exact answers, worked out in NumPy, for a run whose numbers may be traced."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxtd.checks import InputError
from jaxtd.envs.base import Env
from jaxtd.parts import is_traced

Solver = Callable[[Any, float], np.ndarray]

_GAMMA_STEP = 2.0**-24  # The solvers are good to 14 digits, which leaves a slope about 7.


def on_host(solve: Callable[..., Any], shape: tuple[int, ...], *arguments: Any) -> Any:
    """`solve(*arguments)` in NumPy: now if the arguments have values, and otherwise when the run starts.

    A derivative in the arguments is refused.
    """
    dtype = jnp.result_type(float)

    def compute(*values: Any) -> np.ndarray:
        return np.asarray(solve(*jax.tree.map(_in_double_precision, values)), dtype)

    if not is_traced(arguments):
        return compute(*arguments)
    call = jax.custom_jvp(partial(_call_back, compute, jax.ShapeDtypeStruct(shape, dtype)))
    call.defjvp(_refuse_derivative)
    return call(arguments)


def solved_at(solve: Solver, shape: tuple[int, ...], env: Env, gamma: Any) -> Any:
    """`on_host(solve, shape, env, gamma)` for one of the exact solvers, with its derivative in γ."""
    if not is_traced(gamma):
        return on_host(solve, shape, env, gamma)

    def differentiate(primals: tuple[Env, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
        if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(tangents[0])):
            _refuse_derivative()
        return call(*primals), on_host(partial(_slope, solve), shape, *primals) * tangents[1]

    call = jax.custom_jvp(lambda env, gamma: on_host(solve, shape, env, gamma))
    call.defjvp(differentiate, symbolic_zeros=True)
    return call(env, gamma)


def _call_back(compute: Callable[..., np.ndarray], result: jax.ShapeDtypeStruct, arguments: Any) -> Array:
    """Numbers travel as bytes. The callback's thread is outside `jax.enable_x64`, and would round them."""
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, arguments))
    forms = [(leaf.dtype, leaf.shape) for leaf in leaves]

    def on_bytes(*sent: Array) -> np.ndarray:
        pairs = zip(sent, forms, strict=True)
        values = [np.asarray(data).view(dtype).reshape(shape) for data, (dtype, shape) in pairs]
        return compute(*jax.tree.unflatten(structure, values)).ravel().view(np.uint8)

    size = jax.ShapeDtypeStruct((result.size * result.dtype.itemsize,), np.uint8)
    sent = (leaf.ravel().view(np.uint8) for leaf in leaves)
    received = jax.pure_callback(on_bytes, size, *sent, vmap_method="sequential")
    return received.view(result.dtype).reshape(result.shape)


def _slope(solve: Solver, env: Env, gamma: float) -> np.ndarray:
    """A difference of second order that stays within 0 ≤ γ ≤ 1. An illegal action's −inf has no slope."""
    step = _GAMMA_STEP if gamma < 0.5 else -_GAMMA_STEP
    here, near, far = (np.nan_to_num(solve(env, gamma + k * step), neginf=0.0) for k in range(3))
    return (4 * (near - here) - (far - here)) / (2 * step)


def _refuse_derivative(*_: Any) -> NoReturn:
    raise InputError(
        "a metric uses `on_host` on a number that is being differentiated, and NumPy gives no derivative; "
        "leave that metric out, or compute its reference with jax.numpy"
    )


def _in_double_precision(leaf: Any) -> Any:
    array = np.asarray(leaf)
    return array.astype(np.float64, copy=False)[()] if array.dtype.kind == "f" else array
