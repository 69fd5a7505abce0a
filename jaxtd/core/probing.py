"""Looking at a part without running it: its shapes, what it reads, and its mistakes."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from jaxtd.checks import InputError


def require(fine: Any, message: str) -> None:
    """Raise `InputError` unless all is `fine`."""
    if not np.all(fine):
        raise InputError(message)


def require_traceable(part: Any) -> None:
    """Refuse a field that is neither static nor made of numbers."""
    for path, leaf in jax.tree.leaves_with_path(part):
        require(
            isinstance(leaf, int | float | np.generic | np.ndarray | Array),
            f"the field {path[0].name} holds a {type(leaf).__name__}, which JAX cannot trace; declare it "
            "with jaxtd.parts.field(static=True)",
        )


def trace(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes of a method's result. It is traced twice, since only a pure one gives the same program."""
    try:
        (first, shapes), (second, _) = (
            jax.make_jaxpr(lambda *values: method(*values), return_shape=True)(*arguments) for _ in range(2)
        )
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"`{name}` needs a traced value as a Python or NumPy one; use jnp.where for `if`, `&` and `|` "
            "for `and` and `or`, jax.numpy for NumPy, and annotate fields that set a shape as `int`"
        ) from error
    except NotImplementedError:
        raise
    except Exception as error:
        raise InputError(f"`{name}` failed with {type(error).__name__}: {error}") from error
    constants = zip(first.consts, second.consts, strict=False)
    require(
        str(first) == str(second) and all(np.array_equal(a, b, equal_nan=True) for a, b in constants),
        f"`{name}` is not a pure function; take random numbers from `rng` and keep what changes in the state",
    )
    return shapes


def used_by(function: Callable[[Any], Any], example: Any, *, even_idly: bool = False) -> Any:
    """`example`, with `None` for each leaf on which the result of `function` does not depend.

    With `even_idly`, a leaf stays if any operation reads it, though nothing comes of that.
    """
    program = jax.make_jaxpr(function)(example).jaxpr
    needed = set(map(id, program.outvars))
    for operation in reversed(program.eqns):
        if even_idly or needed.intersection(map(id, operation.outvars)):
            needed.update(map(id, operation.invars))
    leaves, structure = jax.tree.flatten(example)
    kept = [leaf if id(value) in needed else None for leaf, value in zip(leaves, program.invars, strict=True)]
    return jax.tree.unflatten(structure, kept)


def outline(part: Any) -> tuple[Any, ...]:
    """A part's structure and its leaves' shapes, which are equal for parts that differ only in numbers."""
    leaves, structure = jax.tree.flatten(part)
    return structure, *(getattr(leaf, "shape", ()) for leaf in leaves)


def paths_to_equations(jaxpr: Jaxpr) -> Iterator[tuple[JaxprEqn, ...]]:
    """Each equation of a traced program, after the calls and loops that it lies in."""
    for equation in jaxpr.eqns:
        yield (equation,)
        for inner in jaxprs_in_params(equation.params):
            yield from ((equation, *path) for path in paths_to_equations(inner))


def describe(tree: Any) -> str:
    """Types and shapes, for a message."""
    return str(jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)).replace("'", "")


def expect(name: str, value: Any, shape: tuple[int, ...], kinds: str, wanted: str) -> None:
    """Require `shape`, and one of NumPy's dtype `kinds`."""
    fits = getattr(value, "shape", None) == shape and value.dtype.kind in kinds
    require(fits, f"{name} must be {wanted}, not {describe(value)}")
