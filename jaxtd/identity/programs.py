"""A digest of what a traced program computes.

Each value is known by its operation and that operation's inputs, back to the arguments and constants.
So names, the order of statements, unused work and the boundaries of `jit` do not count, and all of a large
constant does. The text of a jaxpr has none of these virtues.
"""

import enum
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxtd.identity.bytecode import bytecode_digest
from jaxtd.identity.fields import ARRAYS, PLAIN, array_digest, digest

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
# Hints, and counts that follow from the shapes and that versions of JAX spell differently.
_IMMATERIAL = {"weak_type", "unroll", "linear", "num_consts", "num_carry", "ft_in", "ft_out", "name"}


def program_digest(program: Any, arguments: Sequence[str] | None = None) -> str:
    """The digest of a jaxpr whose `arguments` have these names, or else are numbered."""
    count = len(getattr(program, "jaxpr", program).invars)
    effects: list[str] = []
    return digest(_outputs(program, arguments or [str(i) for i in range(count)], effects), effects)


def host_digest(function: Callable[..., Any], samples: Sequence[Any]) -> str:
    """The digest of a pure function that runs on the host: its code, and its answer to `samples`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = rounded_digest(function(*samples))
    except Exception as error:  # Samples need not make sense to it.
        answer = type(error).__name__
    return digest(bytecode_digest(function), answer)


def rounded_digest(tree: Any) -> str:
    """The digest of arrays to about single precision, since machines differ in the last bits of a solve."""

    def rounded(array: np.ndarray) -> np.ndarray:
        if array.dtype.kind != "f":
            return array
        scale = 2.0 ** np.frexp(np.abs(array[np.isfinite(array)]).max(initial=0.0))[1]
        return (np.round(array / scale, 12) * scale).astype(np.float32) + np.float32(0)  # no −0

    return digest([array_digest(rounded(np.asarray(leaf))) for leaf in jax.tree.leaves(tree)])


def sample(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Arbitrary numbers from 0 to 1, the same each time. Whole ones are 0, which is safe as an index."""
    return np.asarray(np.random.RandomState(0).uniform(size=shape), dtype)


def _outputs(program: Any, arguments: Sequence[str], effects: list[str]) -> list[str]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= zip(jaxpr.constvars, map(_constant, constants), strict=True)

    def read(atom: Any) -> str:
        return (
            _constant(np.asarray(atom.val, getattr(atom.aval, "dtype", None)))
            if isinstance(atom, Literal)
            else known[atom]
        )

    for equation in jaxpr.eqns:
        name, parameters, inputs = equation.primitive.name, equation.params, list(map(read, equation.invars))
        if name in _CALLS:
            results = _outputs(parameters.get("jaxpr") or parameters["call_jaxpr"], inputs, effects)
        elif name == "convert_element_type" and equation.invars[0].aval.dtype == parameters["new_dtype"]:
            results = inputs
        else:
            operation = digest(name, _parameters(equation), inputs)
            results = [
                digest(operation, i, str(getattr(v.aval, "shape", "")))
                for i, v in enumerate(equation.outvars)
            ]
            if any("Debug" not in type(effect).__name__ for effect in equation.effects):
                effects.append(operation)
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _constant(value: Any) -> str:
    return array_digest(value if isinstance(value, jax.Array) else np.asarray(value))


def _parameters(equation: Any) -> list[Any]:
    spelled = {k: _parameter(v) for k, v in equation.params.items() if k not in _IMMATERIAL}
    if equation.primitive.name == "pure_callback":
        samples = [sample(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
        spelled["callback"] = host_digest(equation.params["callback"], samples)
    elif equation.primitive.name == "io_callback":
        spelled["callback"] = bytecode_digest(equation.params["callback"])
    return sorted((name, text) for name, text in spelled.items() if text is not None)


def _parameter(value: Any) -> Any:
    """None for what says nothing of the numbers, such as a sharding."""
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return program_digest(value)
    if isinstance(value, enum.Enum) or hasattr(value, "key_shape"):  # The latter is a random generator.
        return value.name
    if isinstance(value, list | tuple):
        return [_parameter(item) for item in value]
    if isinstance(value, ARRAYS):
        return str(np.asarray(value).tolist())
    return str(value) if isinstance(value, PLAIN) and value is not None else None
