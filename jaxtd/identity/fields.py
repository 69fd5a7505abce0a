"""Parts by their fields, and where in them users' own code lies."""

import dataclasses
import functools
import hashlib
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxtd.parts import Part

DERIVED_FIELDS = {"samplers", "endless", "has_presumed_ends"}  # They add no number to a finite task's tables.
PLAIN = type(None), int, float, str, bytes, np.dtype
ARRAYS = np.ndarray, np.generic, jax.Array


def digest(*pieces: Any) -> str:
    """A short digest of plain values, the same in every process."""
    return hashlib.blake2b(ascii(pieces).encode(), digest_size=12).hexdigest()


def array_digest(value: Any) -> str:
    """A digest of an array's type, shape and every entry."""
    if isinstance(value, jax.core.Tracer):  # A function has closed over it, and it may be anything.
        return uuid.uuid4().hex
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    contents = ascii(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return digest(str(array.dtype), array.shape, hashlib.blake2b(contents).hexdigest())


def fingerprint(value: Any) -> str:
    """A digest of the built-in classes, fields and tables in `value`. Users' code is left to `role_digests`.

    Built-in fields at their defaults are left out, so that a release can add fields.

    >>> fingerprint({"alpha": 0.1 + 0.2}) == fingerprint({"alpha": 0.3})
    True
    """
    return digest(_spelled(value))


def own_code(tree: Any) -> tuple[str, ...]:
    """The names of the classes and functions in a part that are not built in."""
    return _own_code(jax.tree.structure(tree))


def is_built_in(definition: Any) -> bool:
    """Whether a class or function is one of ours or optax's, and so known by its name."""
    if isinstance(definition, functools.partial):
        return is_built_in(definition.func) and not list(_own_values(definition.args, definition.keywords))
    module = str(getattr(definition, "__module__", ""))
    home = getattr(definition, "__globals__", {}).get("__name__", module)  # `functools.wraps` copies names.
    is_ours = all(name.partition(".")[0] in ("jaxtd", "optax") for name in (module, home))
    return is_ours and "<" not in getattr(definition, "__qualname__", "<")


def changed_fields(part: Part) -> dict[str, Any]:
    """The fields that are neither derived nor at a built-in default."""
    return {name: getattr(part, name) for name in _spelled_fields(part)}


def _spelled(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.12g}"  # A refined linspace meets its old points only to rounding.
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, ARRAYS):
        return array_digest(value)
    if isinstance(value, Part):
        return _name(type(value)), sorted(_spelled_fields(value).items())
    if isinstance(value, Mapping):
        return sorted((ascii(_spelled(key)), _spelled(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, functools.partial) and is_built_in(value):
        return _spelled((value.func, value.args, value.keywords))
    return _name(value), [_spelled(leaf) for leaf in jax.tree.leaves(value) if leaf is not value]


def _name(definition: Any) -> str:
    return definition.__qualname__ if is_built_in(definition) else "own"


def _spelled_fields(part: Part) -> dict[str, Any]:
    cls: Any = type(part)
    spelled = ((name, _spelled(getattr(part, name)), default) for name, default in _defaults(cls))
    return {name: text for name, text, default in spelled if text != default}


@functools.lru_cache(maxsize=1024)
def _defaults(cls: Any) -> list[tuple[str, Any]]:
    """Each field with its built-in default, spelled. A user's own default can be edited, so is not one."""
    bases = [base for base in reversed(cls.__mro__) if is_built_in(base) and dataclasses.is_dataclass(base)]
    ours = {spec.name: spec.default for base in bases for spec in dataclasses.fields(base)}
    return [
        (spec.name, None if default is dataclasses.MISSING else _spelled(default))
        for spec in dataclasses.fields(cls)
        for default in [ours.get(spec.name, dataclasses.MISSING)]
        if spec.name not in DERIVED_FIELDS or spec.name not in ours
    ]


@functools.lru_cache(maxsize=4096)
def _own_code(structure: Any) -> tuple[str, ...]:
    kind, static = structure.node_data() or (tuple, None)
    # Another library's container may keep anything among its static data, so its name stands for all that.
    is_known = kind in (tuple, list, dict, type(None)) or is_built_in(kind)
    here = _own_values(static) if is_known else [kind.__name__]
    return tuple(
        dict.fromkeys([*here, *(name for child in structure.children() for name in _own_code(child))])
    )


def _own_values(*values: Any) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _own_values(*value)
        elif isinstance(value, Mapping):
            yield from _own_values(*value.values())
        elif isinstance(value, Part):
            yield from own_code(value)
        elif not isinstance(value, (*PLAIN, *ARRAYS)) and not is_built_in(value):
            yield getattr(value, "__name__", type(value).__name__)
