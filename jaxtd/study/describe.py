"""Parts as flat tables of plain values, from which columns and messages are made."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtd.envs.finite import FiniteMDP
from jaxtd.identity import bytecode_digest, fingerprint
from jaxtd.parts import Part
from jaxtd.values.libraries import is_module
from jaxtd.values.modules import Module

Key = tuple[str, ...]  # such as ("learner", "values", "tilings"); a part's own key holds its name
Description = dict[Key, float | str]
Registry = Mapping[str, Any]

_LONGEST_SPELLED_SEQUENCE = 8


def describe(value: Any, key: Key, named: Registry) -> Description:
    """`value` as plain values at and under `key`. What has no short spelling is given by a digest."""
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {k: v for name in value for k, v in describe(value[name], (*key, name), {}).items()}
    if isinstance(value, Module) or is_module(value):
        return {key: _label(value if isinstance(value, Module) else Module(module=value))}
    if not isinstance(value, Part) or isinstance(value, FiniteMDP):
        return {key: _plain(value)}
    description: Description = {key: name_of(type(value), named)}
    for spec in dataclasses.fields(value):
        description |= describe(getattr(value, spec.name), (*key, spec.name), spec.metadata.get("named", {}))
    return description


def name_of(factory: Any, named: Registry) -> str:
    """The name under which `factory` is registered, or else its own."""
    own = getattr(factory, "__name__", type(factory).__name__)
    return next((name for name, candidate in named.items() if candidate is factory), own)


def spell(value: float | str) -> str:
    """A described value as text, with no point in a whole number."""
    return value if isinstance(value, str) else f"{value:.12g}"


def _label(values: Module) -> str:
    """The digest tells apart modules of one class and size, such as two with different starting weights."""
    return (
        values.label or f"{values.module.label}#{bytecode_digest((values.module.source, values.inputs))[:6]}"
    )


def _plain(value: Any) -> float | str:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and abs(value) < np.finfo(float).max.item():
        return float(value)
    is_short = isinstance(value, list | tuple) and len(value) <= _LONGEST_SPELLED_SEQUENCE
    if is_short and all(isinstance(item, int | float) for item in value):
        return f"[{' '.join(map(str, value))}]"
    digest = fingerprint if isinstance(value, Part) else bytecode_digest
    return f"{name_of(value, {})}#{digest(value)[:8]}"
