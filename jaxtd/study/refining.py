"""A refined range meets its old points only to rounding, and so would build slightly different tables.

The study therefore takes the very numbers that its folder holds, wherever it has them to 12 digits.
"""

import bisect
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxtd.storage.spec import Identity
from jaxtd.study.definition import Definition
from jaxtd.study.design import Design
from jaxtd.study.grids import Grid, is_axis

_ROUNDING = 1e-13  # of a range's numbers, as a share of their size


def with_saved_numbers(study: Definition, saved: Identity | None) -> Definition:
    """`study`, with the numbers of `saved` in place of those that differ from them only by rounding."""
    if saved is None or not saved.revision or study.design.chosen is not None:
        return study
    if {name.split()[0] for name in saved.fingerprints} <= set(study.design.fingerprints):
        return study
    numbers = defaultdict(set)
    for description in map(json.loads, saved.descriptions):
        for key, value in description.items():
            if isinstance(value, float):
                numbers[key].add(value)
    known = {key: sorted(values) for key, values in numbers.items()}
    written = {role: _replaced(spec, role, known) for role, spec in study.design.written.items()}
    return replace(study, design=Design(**written))


def _replaced(value: Any, key: str, known: Mapping[str, Sequence[float]], scale: float = 0.0) -> Any:
    if isinstance(value, Grid):
        parameters = {name: _replaced(x, f"{key}.{name}", known) for name, x in value.parameters.items()}
        return replace(value, parameters=parameters)
    if is_axis(value) and not isinstance(value, range):
        items = value.tolist() if hasattr(value, "tolist") else value
        reals = [0.0, *(item for item in items if isinstance(item, float))]
        crossing = min(max(reals), -min(reals))  # A range that crosses 0 meets it only to its ends' rounding.
        return [item if is_axis(item) else _replaced(item, key, known, crossing) for item in items]
    if isinstance(value, float | int) and not isinstance(value, bool) and key in known:
        tolerance = _ROUNDING * max(abs(value), scale)
        near = bisect.bisect_left(known[key], value - tolerance)
        if near < len(known[key]) and known[key][near] != value and known[key][near] <= value + tolerance:
            return known[key][near]
    return value
