"""Keys that name everything a stored program depends on, since a stale program is a wrong result.

An executable is known by the text and constants that were compiled, which holds for any code. Where all parts
are built in, a recipe also leads to it without tracing, and is known by their structure and jaxtd's own code.
"""

import functools
import hashlib
import io
import marshal
import os
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import jax
import jaxlib
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxtd.core.machine import processor
from jaxtd.engine import store
from jaxtd.identity import tracing_as
from jaxtd.identity.fields import array_digest

T = TypeVar("T")
# Processes differ in which of these they have loaded, and no program holds their code.
_NEVER_TRACED = re.compile(
    r"jaxtd\.(analysis|cli|conformance|exact|experiments|identity|logged|plot|storage|study)"
)


def executable_key(text: str, program: ClosedJaxpr, options: dict[str, Any], device: Any) -> str:
    """The key of what the compiler makes of a `program`, whose `text` may leave out large constants."""
    return _digest(
        text,
        list(map(array_digest, _arrays_in(program))),
        sorted(options.items()),
        describe(device),
        _toolchain(),
    )


def recipe_key(*ingredients: Any) -> str:
    """The key of what tracing finds out from `ingredients`, which hold nothing but built-in code."""
    return _digest(ingredients, _package_on_disk(), _package_in_memory(), _toolchain())


def remembered(find: Callable[..., T]) -> Callable[..., T]:
    """`find`, whose answers are kept. Where users' code has an `identity`, that is for this process alone."""

    @functools.lru_cache(maxsize=1024)
    def answer(arguments: tuple[Any, ...], identity: str | None, settings: str) -> T:
        key = None if identity else recipe_key(find.__name__, arguments)
        if (found := store.load(key)) is None:
            with tracing_as(identity):
                found = find(*arguments)
            store.save(key, found)
        return found

    @functools.wraps(find)
    def remembering(*arguments: Any, identity: str | None = None) -> T:
        return answer(arguments, identity, jax_settings())

    return remembering


def look_again() -> None:
    """Have the next key reflect any patch of jaxtd's loaded code."""
    _package_in_memory.cache_clear()


def describe(device: Any) -> tuple[Any, ...]:
    """What a program depends on, of its device."""
    return device.platform, device.client.platform_version, device.device_kind, device.id


def jax_settings() -> str:
    """All of JAX's settings as this thread sees them, but for those of its cache."""
    return repr([(name, value) for name, value in sorted(jax.config.values.items()) if "cache" not in name])


def _arrays_in(program: Any) -> Iterator[Any]:
    """A traced program's constant arrays, and those of its calls and loops."""
    jaxpr = getattr(program, "jaxpr", program)
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    yield from getattr(program, "consts", ())
    yield from (atom.val for atom in atoms if isinstance(atom, Literal) and np.ndim(atom.val))
    for equation in jaxpr.eqns:
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple | list) else [value]:
                if isinstance(inner, Jaxpr | ClosedJaxpr):
                    yield from _arrays_in(inner)


def _toolchain() -> tuple[Any, ...]:
    versions = sys.version, jax.__version__, jaxlib.__version__, np.__version__, _optax_version()
    # Code is compiled for one processor's instructions, and a cluster's nodes share a home folder.
    return versions, processor(), os.environ.get("XLA_FLAGS"), jax_settings()


@functools.cache
def _optax_version() -> str:
    return version("optax")  # Importing it takes ten times as long.


@functools.cache
def _package_on_disk() -> str:
    """This covers the modules that only tracing would load."""
    return _digest([path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


@functools.cache
def _package_in_memory() -> str:
    """The loaded code can differ from that on disk, after an edit of the files or a patch of a module."""
    names = sorted(name for name in list(sys.modules) if name.startswith("jaxtd."))
    modules = [sys.modules[name] for name in names if not _NEVER_TRACED.match(name)]
    contents = [(module.__name__, *_members(module, module.__name__)) for module in modules]
    return hashlib.blake2b(
        marshal.dumps(contents, 2)
    ).hexdigest()  # Later formats depend on reference counts.


def _members(holder: Any, module: str) -> Iterator[Any]:
    for name, value in list(vars(holder).items()):
        if not name.startswith("__") or callable(value):
            yield from _spelled(value, module)


def _spelled(value: Any, module: str) -> Iterator[Any]:
    """The code and constants in a member of `module`."""
    if isinstance(value, int | float | str | None):
        yield repr(value)
    elif isinstance(value, np.ndarray | np.generic):
        yield value.tobytes()
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _spelled(item, module)
    elif isinstance(value, type):
        yield value.__qualname__
        if value.__module__ == module:
            yield from _members(value, module="")
    elif isinstance(value, types.FunctionType | property | classmethod | staticmethod) or callable(value):
        inner = getattr(value, "__wrapped__", None) or getattr(value, "fget", None)
        yield getattr(value, "__code__", type(value).__name__)
        if inner is not None:
            yield from _spelled(inner, module)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, jax.ShapeDtypeStruct):
            return str, (f"{value.dtype}{value.shape}",)
        return NotImplemented


def _digest(*values: Any) -> str:
    pickler = _Pickler(file := io.BytesIO())
    pickler.fast = True  # Equal values then give equal bytes, whichever of them are the same object.
    pickler.dump(values)
    return hashlib.blake2b(file.getvalue(), digest_size=20).hexdigest()
