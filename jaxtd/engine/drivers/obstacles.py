"""What keeps a traced function from being compiled into one native function, and where the user wrote it."""

import itertools
import math
import sysconfig
from pathlib import Path

import jax
from jax.extend.core import JaxprEqn, Primitive
from jax.stages import Traced

from jaxtd.core.probing import paths_to_equations
from jaxtd.engine.drivers.row_updates import type_of

_JAX, _JAXTD = Path(jax.__file__).parent, Path(__file__).parents[2]
_STANDARD, _INSTALLED = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))
_LINEAR_ALGEBRA = [value.name for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)]

_CALLBACK = "a callback to Python", "write it in jax.numpy, or record the value with a metric"
_SORT = "a sort", "use max or argmax, or find ranks by counting comparisons"
_SCATTER = "a scatter into a large array", "keep that array in a `Store` or an `Estimate`"
_NEEDS_RUNTIME = {
    **dict.fromkeys(["pure_callback", "io_callback", "debug_callback", "debug_print"], _CALLBACK),
    **dict.fromkeys(["sort", "top_k", "approx_top_k"], _SORT),
    **dict.fromkeys(_LINEAR_ALGEBRA, ("linear algebra", "do it once at the start, or use products and sums")),
    "ffi_call": ("a foreign function", "write it in jax.numpy"),
    "fft": ("a Fourier transform", "multiply by a fixed matrix instead"),
}


def obstacle(traced: Traced, scope: str = "") -> str | None:
    """An operation that cannot be native, with its line and remedy. A named `scope` limits the search."""
    for path in paths_to_equations(traced.jaxpr.jaxpr):
        found = _SCATTER if _is_many_writes(path[-1]) else _NEEDS_RUNTIME.get(path[-1].primitive.name)
        if found and any(scope in str(equation.source_info.name_stack) for equation in path):
            # The outermost line comes first, since a call's program may have been traced for another caller.
            line = next(filter(None, map(_users_line, path)), "")
            return f"{found[0]}{line} ({found[1]})"
    return None


def _is_many_writes(equation: JaxprEqn) -> bool:
    return (
        equation.primitive.name.startswith("scatter")
        and math.prod(type_of(equation.invars[1]).shape[:-1]) > 1
    )


def _users_line(equation: JaxprEqn) -> str:
    """Where the code that jaxtd called made this equation: in the user's own file, or else in a library."""
    traceback = equation.source_info.traceback
    places: list[tuple[Path, int]] = (
        [(Path(frame.file_name), frame.line_num) for frame in traceback.frames] if traceback else []
    )
    called = itertools.takewhile(lambda place: not place[0].is_relative_to(_JAXTD), places)
    outside = [(file, line) for file, line in called if not (file.is_relative_to(_JAX) or _is_standard(file))]
    outside.sort(key=lambda place: place[0].is_relative_to(_INSTALLED))
    return next((f" at {file}:{line}" for file, line in outside), "")


def _is_standard(file: Path) -> bool:
    return file.is_relative_to(_STANDARD) and not file.is_relative_to(_INSTALLED)
