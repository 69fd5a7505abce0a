"""How users say what varies: grids, random ranges and values that are not axes."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_flag, check_number


@dataclass(frozen=True)
class Grid:
    """A part with axes in place of some of its parameters. Build one with `grid`."""

    source: Any
    label: str | None
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Fixed:
    """A sequence that is one value. Build one with `fixed`."""

    value: Any


@dataclass(frozen=True)
class FileBeside:
    """A file that a study file names, relative to its own `folder`."""

    written: str
    folder: Path


@dataclass(frozen=True)
class Distribution:
    """A range to draw a parameter from. Build one with `uniform` or `log_uniform`."""

    low: float
    high: float
    logarithmic: bool
    whole: bool

    def __post_init__(self) -> None:
        check_flag("whole", self.whole)
        if not check_number("low", self.low) < check_number("high", self.high):
            raise InputError(f"a random range needs low < high, not {self.low} and {self.high}")
        if self.logarithmic and self.low <= 0:
            raise InputError(f"log_uniform needs low > 0, not {self.low}")
        if self.whole and (self.low % 1 or self.high % 1):
            raise InputError(f"whole numbers need whole bounds, not {self.low} and {self.high}")

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The values below which these `shares` of the distribution lie."""
        low, high = self.low, self.high + 1 if self.whole else self.high
        values = low * (high / low) ** shares if self.logarithmic else low + (high - low) * shares
        return np.floor(values).astype(int) if self.whole else values


def grid(source: Any, /, label: str | None = None, **parameters: Any) -> Grid:
    """Every combination of `parameters` for an environment, a learner or a part of one.

    `source` is a name, a class, a factory, a part to vary, or a list of those. Lists, tuples, ranges and
    one-dimensional arrays are axes, and may hold further grids. With `uniform` or `log_uniform`
    parameters, give `samples`, the number of joint draws, and optionally `sample_seed`.

    >>> learners = grid(["td0", "td_lambda"], alpha=[0.1, 0.2], lam=[0.4, 0.8])
    >>> tiled = grid("sarsa", label="tiles", values=grid("tiles", tilings=[4, 8]))
    """
    if label is not None and not (isinstance(label, str) and label.strip() and _is_one_line(label)):
        raise InputError(f"label must be one line of text, not {label!r}")
    return Grid(source, label, parameters)


def fixed(value: Any) -> Fixed:
    """Pass a list, tuple or array through a grid as one value, not as an axis."""
    return Fixed(value)


def uniform(low: float, high: float, *, whole: bool = False) -> Distribution:
    """Draw a grid's parameter evenly from `low` to `high`; if `whole`, from the whole numbers there."""
    return Distribution(low, high, logarithmic=False, whole=whole)


def log_uniform(low: float, high: float, *, whole: bool = False) -> Distribution:
    """Like `uniform`, but evenly in the logarithm."""
    return Distribution(low, high, logarithmic=True, whole=whole)


def is_axis(value: Any) -> bool:
    """Whether a grid takes `value` as a list of alternatives."""
    return type(value) in (list, tuple, range) or getattr(value, "ndim", None) == 1


def _is_one_line(text: str) -> bool:
    """Whether it has no line break or control character. Odd spaces and the joiners of emoji are text."""
    return not {unicodedata.category(character) for character in text} & {"Cc", "Cs", "Zl", "Zp"}
