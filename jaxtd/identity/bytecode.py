"""Python that JAX cannot trace, such as a callback, by its instructions and all that they name."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from jaxtd.identity.fields import ARRAYS, PLAIN, array_digest, digest

# Their code changes with their versions, which results record, and not with a study.
_LIBRARIES = {"jaxtd", "jax", "jaxlib", "numpy", "scipy", "pandas", "optax", "flax", "equinox", "gymnax"}
_BOOKKEEPING = {"logging", "threading", "_io", "tqdm"}  # Their objects' state is no part of a result.
_BY_POSITION = {*dis.haslocal, *dis.hasfree, *dis.hasjrel, *dis.hasjabs}


def bytecode_digest(value: Any) -> str:
    """A digest of `value` with its code. Comments, docstrings, local names and paths do not count."""
    return digest(*_tokens(value, frozenset(), {}))


def _tokens(value: Any, names: frozenset[str], seen: dict[Any, Any]) -> Iterator[Any]:
    """Of a module, only the attributes in `names` are followed. `seen` keeps objects' ids in use."""
    key: Any = id(value), names if isinstance(value, types.ModuleType) else None
    if isinstance(value, types.MethodType):  # Each look-up makes a new object.
        key = id(value.__func__), id(value.__self__)
    if isinstance(value, PLAIN):
        yield repr(value)
    elif isinstance(value, ARRAYS):
        yield array_digest(value)
    elif key in seen and not isinstance(value, tuple):
        yield "again"
    else:
        seen[key] = value
        code = getattr(value, "__code__", None)
        names = frozenset(_names(code)) if isinstance(code, types.CodeType) else names
        yield "("
        for child in _children(value, names):
            yield from _tokens(child, names, seen)
        yield ")"


def _children(value: Any, names: frozenset[str]) -> Any:
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: repr(item[0]))
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, PurePath):
        return (value.name,)  # Its folder may move.
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.CodeType):
        steps = (step for step in dis.get_instructions(value) if step.opname != "NOP")
        return [(step.opname, step.arg if step.opcode in _BY_POSITION else step.argval) for step in steps]
    if isinstance(value, types.MethodType):
        return value.__func__, _named(value.__self__, names)
    if isinstance(value, types.ModuleType):
        return (value.__name__,) if _is_library(value.__name__) else _named(value, names)
    if isinstance(value, types.FunctionType):
        if value.__code__.co_qualname == "checking_keywords.<locals>.checked":  # It changes only a message.
            return _children(vars(value)["__wrapped__"], names)
        closure = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        if _is_library(value.__module__) and _is_library(value.__globals__.get("__name__")):
            return value.__qualname__, closure
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        return value.__code__, value.__defaults__, value.__kwdefaults__, closure, used
    if isinstance(value, type):
        if _is_library(value.__module__):
            return (value.__qualname__,)
        return value.__bases__, {k: v for k, v in vars(value).items() if k == "__call__" or k[:2] != "__"}
    if inner := getattr(value, "__wrapped__", None) or getattr(value, "fget", None):
        return (inner,)
    slots = {
        name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ()) if name[:2] != "__"
    }
    attributes = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    if type(value).__module__.partition(".")[0] in _BOOKKEEPING:
        return (type(value),)
    return type(value), getattr(value, "__name__", None), attributes or _shown(value)


def _named(holder: Any, names: frozenset[str]) -> list[Any]:
    return [
        getattr(holder, name)
        for name in sorted(names)
        if inspect.getattr_static(holder, name, None) is not None
    ]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _shown(value: Any) -> str:
    """What an object without attributes says of itself, unless that is its address."""
    text = repr(value)
    return "" if " at 0x" in text else text


def _is_library(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names
