"""Scores, tables and paragraphs as plain text."""

import math
import textwrap
from collections.abc import Sequence

from jaxtd.analysis.samples import Interval

WIDTH = 100


class Text(str):
    """A string that a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def with_interval(interval: Interval, plus_minus: str = "+/-") -> str:
    """A score and its bounds, rounded to two digits of the interval's half-width.

    >>> with_interval(Interval(-25.31, -29.04, -23.5)), with_interval(Interval(0.5, 0.4877, 0.5123))
    ('-25.3 [-29.0, -23.5]', '0.500 +/- 0.012')
    """
    score, low, high = interval
    margin, spec = (high - low) / 2, ".4g"
    if math.isnan(margin):
        return f"{score:{spec}} (too few seeds)"
    if margin <= 1e-7 * abs(score):  # float32's rounding
        return f"{score:{spec}}"
    if margin < 1e6 and abs(score) < 1e9:
        spec = f"z.{max(0, 1 - math.floor(math.log10(margin)))}f"
    if f"{high - score:{spec}}" == f"{score - low:{spec}}":
        return f"{score:{spec}} {plus_minus} {margin:{spec}}"
    return f"{score:{spec}} [{low:{spec}}, {high:{spec}}]"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wrap(text: str) -> str:
    """A paragraph."""
    return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
