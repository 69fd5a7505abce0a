"""A digest of what a traced program computes.

Each value is known by its operation and that operation's inputs, back to the arguments and constants.
So names, the order of statements, unused work and the boundaries of `jit` do not count, and all of a large
constant does. Hashing a jaxpr's text would get each of these wrong.
"""

import enum
import warnings
from collections.abc import Callable, Mapping, Sequence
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
    jaxpr: Any = getattr(program, "jaxpr", program)
    constants = getattr(program, "consts", ())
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
        elif name == "unstack":  # Versions of JAX unpack an array either in this way or by slices.
            shape, axis = equation.invars[0].aval.shape, parameters["axis"]
            results = [_entry(inputs[0], shape, axis, index) for index in range(shape[axis])]
        else:
            operation = digest(name, _parameters(name, parameters, equation.invars), inputs)
            results = [
                digest(operation, i, getattr(v.aval, "shape", None)) for i, v in enumerate(equation.outvars)
            ]
            if any("Debug" not in type(effect).__name__ for effect in equation.effects):
                effects.append(operation)
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _constant(value: Any) -> str:
    return array_digest(value if isinstance(value, jax.Array) else np.asarray(value))


def _entry(array: str, shape: tuple[int, ...], axis: int, index: int) -> str:
    """`array` at `index` along `axis`, as a slice and then a squeeze."""
    before, after = shape[:axis], shape[axis + 1 :]
    bounds = {
        "start_indices": [0] * axis + [index] + [0] * len(after),
        "limit_indices": [*before, index + 1, *after],
    }
    sliced = digest(digest("slice", _parameters("slice", bounds), [array]), 0, (*before, 1, *after))
    return digest(
        digest("squeeze", _parameters("squeeze", {"dimensions": [axis]}), [sliced]), 0, (*before, *after)
    )


def _parameters(operation: str, parameters: Mapping[str, Any], inputs: Sequence[Any] = ()) -> list[Any]:
    spelled = {name: _parameter(value) for name, value in parameters.items() if name not in _IMMATERIAL}
    if operation == "slice" and set(parameters.get("strides") or ()) == {1}:
        del spelled["strides"]
    elif operation == "pure_callback":
        samples = [sample(atom.aval.shape, atom.aval.dtype) for atom in inputs]
        spelled["callback"] = host_digest(parameters["callback"], samples)
    elif operation == "io_callback":
        spelled["callback"] = bytecode_digest(parameters["callback"])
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
