"""A study's parts as JSON, from which saved results are replayed. It can name only built-in parts."""

import base64
import dataclasses
import inspect
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.naming import IMPORT_PATH
from jaxtd.envs import ENVS
from jaxtd.identity.fields import changed_fields, is_built_in
from jaxtd.learners import OPTIMIZERS
from jaxtd.metrics import Metric
from jaxtd.parts import Part
from jaxtd.study.design import Design
from jaxtd.study.grids import Distribution, Fixed, Grid

MAX_ARRAY_BYTES = 64_000_000


class _UnwritableError(Exception):
    """Users' code, or more arrays than results should carry."""


def write_recipe(design: Design, metrics: Sequence[Metric]) -> dict[str, Any] | None:
    """The grids as they were written, or failing that the parts that they built, or else `None`."""
    choices = {role: (design.written[role], design.built(role)) for role in design.written}
    names, recipe = {id(value): name for name, value in _known().items()}, {}
    for role, forms in (choices | {"metrics": (list(metrics),)}).items():
        for form in forms:
            with suppress(_UnwritableError):
                recipe[role] = _Writer(names).write(form)
                break
        else:
            return None
    return recipe


def read_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments `env`, `learner` and `metrics` of a `Study`."""
    known = _known()

    def read(value: Any, key: str = "") -> Any:
        if isinstance(value, str) and _names_own_code(value, key):
            raise InputError("these results name your own classes, which saved results never run")
        match value:
            case list():
                return [read(item) for item in value]
            case {"tuple": items}:
                return tuple(read(items))
            case {"range": bounds}:
                return range(*bounds)
            case {"dict": items}:
                return {key: read(item, key) for key, item in items.items()}
            case {"array": text}:
                return np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))))
            case {"optax": name} if name in OPTIMIZERS:
                return getattr(OPTIMIZERS[name](), "factory", None)
            case {"name": name} if name in known:
                return known[name]
            case {"object": name, "fields": fields} if isinstance(known.get(name), type):
                return known[name](**read(fields))
            case dict():
                raise InputError("these results name a part that this jaxtd lacks; replay with their version")
        return value

    return {role: read(recipe[role]) for role in ("env", "learner", "metrics")}


def _given_fields(part: Part) -> dict[str, Any]:
    """The fields off their defaults, and any number that was given: on tiles, α = 0.1 is not the default."""
    numbers = [spec for spec in dataclasses.fields(part) if type(getattr(part, spec.name)) is float]
    given = {s.name: getattr(part, s.name) for s in numbers if getattr(part, s.name) is not s.default}
    return changed_fields(part) | given


def _names_own_code(text: str, key: str) -> bool:
    is_schedule = re.fullmatch(r"optax:\w+_(schedule|decay)", text)
    return key != "label" and not is_schedule and bool(IMPORT_PATH.search(text))


class _Writer:
    def __init__(self, names: Mapping[int, str]) -> None:
        self._names, self._array_bytes = names, 0

    def write(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            if _names_own_code(value, key):
                raise _UnwritableError
            return value
        if value is None or type(value) in (bool, int, float):
            return value
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(np.asarray(value))
        if type(value) in (list, tuple):
            items = [self.write(item) for item in value]
            return {"tuple": items} if type(value) is tuple else items
        if isinstance(value, Iterator):
            return [self.write(item) for item in value]
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        # A file may move or change, so what was read from it is written instead.
        if isinstance(value, dict) and "file" not in value and all(isinstance(name, str) for name in value):
            return {"dict": {name: self.write(item, name) for name, item in value.items()}}
        if id(value) in self._names:
            return {"name": self._names[id(value)]}
        if id(type(value)) in self._names:
            fields = _given_fields(value) if isinstance(value, Part) else vars(value)
            return {"object": self._names[id(type(value))], "fields": self.write(fields)}
        if key == "factory" and is_built_in(value):
            import optax

            for name in OPTIMIZERS:
                if getattr(optax, name, None) is value:
                    return {"optax": name}
        raise _UnwritableError

    def _array(self, array: np.ndarray) -> Any:
        self._array_bytes += array.nbytes
        if self._array_bytes > MAX_ARRAY_BYTES or array.dtype == object:
            raise _UnwritableError
        if not array.ndim:
            return self.write(array.item())
        np.save(buffer := io.BytesIO(), array)
        return {"array": base64.b64encode(zlib.compress(buffer.getbuffer(), 1)).decode()}


def _known() -> dict[str, Any]:
    """The built-in classes, and the factories that have names in study files."""
    classes: list[Any] = [Part]
    for cls in classes:
        classes += filter(is_built_in, cls.__subclasses__())
    registries = [spec.metadata.get("named", {}) for cls in classes[1:] for spec in dataclasses.fields(cls)]
    factories = [item for named in (ENVS, *registries) for item in named.values() if inspect.isfunction(item)]
    items = Grid, Fixed, Distribution, *classes, *filter(is_built_in, dict.fromkeys(factories))
    return {item.__qualname__: item for item in reversed(items)}  # A subclass cannot take its parent's name.
