"""Parts as flat tables of plain values, from which columns and messages are made."""

import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import Answer, asked_of, question_of
from jaxtd.envs.signals import Computed, OnEntering, OnLeaving
from jaxtd.envs.variants import Variant
from jaxtd.identity import bytecode_digest, fingerprint
from jaxtd.parts import Part
from jaxtd.study.grids import is_axis
from jaxtd.values.libraries import is_module
from jaxtd.values.modules import Module

Key = tuple[str, ...]  # such as ("learner", "values", "tilings"); a part's own key holds its name
Description = dict[Key, float | str]
Registry = Mapping[str, Any]

_LONGEST_SPELLED_SEQUENCE = 8
_MOST_SPELLED_EXCEPTIONS = 3


def describe(value: Any, key: Key, named: Registry) -> Description:
    """`value` as plain values at and under `key`. What has no short spelling is given by a digest."""
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {k: v for name in value for k, v in describe(value[name], (*key, name), {}).items()}
    if isinstance(value, Module) or is_module(value):
        return {key: _label(value if isinstance(value, Module) else Module(module=value))}
    if isinstance(value, Variant) or question_of(value) is not None:
        return _with_variations(value, key, named)
    if key and key[-1] in Answer._fields and is_axis(value) and len(value):
        return {key: _by_state(value)}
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


def _with_variations(env: Any, key: Key, named: Registry) -> Description:
    """A task, with its other policies and its question under the keys that a study file has for them."""
    description = describe(env.task if isinstance(env, Variant) else env.evolve(question=None), key, named)
    if isinstance(env, Variant):
        for name, given in ("policy", env.target), ("behaviour", env.behaviour):
            if given is not None:
                description[*key, name] = _function_name(given.function, given)
    for name in asked_of(env):
        signal = getattr(env.question, name)
        if isinstance(signal, Computed):
            description[*key, name] = _function_name(signal.function, signal)
        elif isinstance(signal, OnEntering | OnLeaving):
            description[*key, name] = _by_state(signal.values)
        else:
            description[*key, name] = f"#{fingerprint(signal)[:8]}"
    return description


def _function_name(function: Any, whole: Part) -> str:
    name = "own" if function is None else name_of(getattr(function, "function", function), {})
    return f"{name}#{bytecode_digest(whole)[:8]}"


def _by_state(given: Any) -> float | str:
    """A number for each state, such as "[0 1 0]" or "1 at 12, else 0"."""
    try:
        entries = [spell(float(entry)) for entry in given]
    except (TypeError, ValueError):  # The task will say what is wrong with it.
        return _plain(given)
    if len(entries) <= _LONGEST_SPELLED_SEQUENCE:
        return f"[{' '.join(entries)}]"
    usual = statistics.mode(entries)
    exceptions = [f"{entry} at {state}" for state, entry in enumerate(entries) if entry != usual]
    if len(exceptions) > _MOST_SPELLED_EXCEPTIONS:
        return f"#{fingerprint(entries)[:8]}"
    return ", ".join([*exceptions, f"else {usual}"]) if exceptions else f"{usual} everywhere"


def _label(values: Module) -> str:
    """The digest tells apart modules of one class and size, such as two with different starting weights."""
    if values.label:
        return values.label
    return f"{values.module.label}#{bytecode_digest((values.module.source, values.inputs))[:6]}"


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
    kind = "table" if isinstance(value, list | tuple | np.ndarray) else name_of(value, {})
    return f"{kind}#{digest(value)[:8]}"
