"""Axes, their scales and ticks, and text that stays plain and fits."""

import math
import re
import sys
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from jaxtd.analysis.settings import Where, applies, is_numeric
from jaxtd.checks import InputError, check_number
from jaxtd.plot.names import caption, printed, reads_as_powers

Size = tuple[float, float]

FIGURE_SIZE = (8.0, 4.5)
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_TICKS = 12
FEW_VALUES = 5  # So few each get a tick of their own.
# Axes narrower than this many inches get the type of a journal's figures.
NARROW, SMALL_TYPE = 3.2, 8
LETTER_WIDTH = 0.56  # of the type's size


def new_figure(size: Size | None = None, kind: type[Figure] = Figure) -> Figure:
    """An empty figure. pyplot manages it only in a notebook, which then shows it and lets it go."""
    if size is not None and np.shape(size) != (2,):
        raise InputError(f"size must be (width, height) in inches, such as (3.3, 2.4), not {size!r}")
    width, height = (check_number("size", side, 1, 100) for side in (FIGURE_SIZE if size is None else size))
    if "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        from matplotlib import pyplot

        return pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=kind)
    return kind((width, height), layout="constrained")


def forget(figure: Figure) -> None:
    """Keep a notebook from showing a figure that is only for a file."""
    if figure.canvas.manager is not None:
        from matplotlib import pyplot

        pyplot.close(figure)


def ensure_axes(ax: Axes | None, **options: Any) -> Axes:
    """`ax`, or the axes of a new figure."""
    return new_figure().add_subplot(**options) if ax is None else ax


def room(ax: Axes) -> Size:
    """About how many inches wide and high the axes will be, whether or not they are laid out yet."""
    figure: Any = ax.figure
    spec = ax.get_subplotspec()
    share = spec.get_position(figure) if spec else ax.get_position()
    return share.width * figure.bbox.width / figure.dpi, share.height * figure.bbox.height / figure.dpi


def is_narrow(ax: Axes) -> bool:
    """Whether the axes are about as narrow as a column of print."""
    return room(ax)[0] < NARROW


def type_size(ax: Axes) -> float:
    """The size of labels in points: smaller on narrow axes, unless a style sheet has chosen it."""
    chosen = rcParams["font.size"]
    return SMALL_TYPE if is_narrow(ax) and chosen == rcParamsDefault["font.size"] else chosen


def letters(inches: float, points: float) -> int:
    """About how many letters of this size fit."""
    return max(12, int(72 * inches / (LETTER_WIDTH * points)))


def in_phrases(text: str, width: int) -> list[str]:
    """`text` in lines of `width`, which end at a comma or semicolon where they can."""
    lines: list[str] = []
    for phrase in re.split(r"(?<=[,;]) ", text.replace("\n", " ")):
        if lines and len(lines[-1]) + len(phrase) < width:
            lines[-1] += f" {phrase}"
        else:
            lines += textwrap.wrap(phrase, width, break_on_hyphens=False)
    return lines


def fit(text: str, width: int) -> str:
    """`text` in at most three lines of `width`, so that no label can squeeze the data out.

    >>> fit("RMS error, averaged over the run", 24).splitlines()
    ['RMS error,', 'averaged over the run']
    """
    filled = textwrap.wrap(text, width, max_lines=3, placeholder="…", break_on_hyphens=False)
    phrased = in_phrases(text, width)
    return "\n".join(phrased if len(phrased) <= len(filled) else filled)


def label_axes(ax: Axes, x: str, y: str, share: float = 0.85) -> None:
    """Label both axes within a `share` of their room, and drop the frame's top and right."""
    (width, height), points = room(ax), type_size(ax)
    ax.set_xlabel(fit(x, letters(share * width, points)), **PLAIN)
    # The text's own `label` keeps the words whole, however they have to be wrapped or cut.
    ax.set_ylabel(fit(y, letters(share * height, points)), **PLAIN).set_label(y)
    ax.spines[["top", "right"]].set_visible(False)
    if points != rcParams["font.size"]:
        ax.tick_params(labelsize=points - 1, pad=2)
        for axis in ax.xaxis, ax.yaxis:
            axis.labelpad = 2
            axis.label.set_fontsize(points)
            axis.get_offset_text().set_fontsize(points - 1)


def label_rows(ax: Axes, x: str, rows: list[str]) -> None:
    """Label axes that have a named row at each height, from the top."""
    width = letters(0.35 * room(ax)[0], type_size(ax) - 1) + 4
    ax.set_yticks(range(len(rows)), [fit(name, width) for name in rows], **PLAIN)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    label_axes(ax, x, "", share=0.65)


def title_axes(ax: Axes, values: Where, powers: list[str]) -> None:
    """Name the values that all settings in a panel share."""
    points = type_size(ax)
    ax.set_title(fit(caption(values, powers), letters(room(ax)[0], points)), size=points, **PLAIN)


def place_along(ax: Axes, side: str, column: pd.Series, as_names: bool = False) -> np.ndarray:
    """Scale the axis `"x"` or `"y"` to suit a parameter; return each setting's place, NaN if it has none."""
    axis, values = ax.xaxis if side == "x" else ax.yaxis, column[applies(column)].drop_duplicates()
    if as_names or not is_numeric(column):
        name_ticks(axis, values)
        ax.set(**{f"{side}lim": (-0.5, max(1, len(values)) - 0.5)})
        return column.map({value: place for place, value in enumerate(values)}).to_numpy(float)
    numbers = np.sort(values.to_numpy(float))
    as_powers = reads_as_powers(values) and numbers[0] > 0
    if as_powers or is_geometric(numbers):
        getattr(ax, f"set_{side}scale")("log", base=2 if as_powers else 10)
        _log_ticks(axis, numbers, as_powers)
    elif 0 < len(numbers) <= FEW_VALUES and _are_apart(numbers):
        axis.set_ticks(numbers, [printed("", number, digits=3) for number in numbers])
    elif (numbers % 1 == 0).all():
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return column.to_numpy(float)


def _are_apart(numbers: np.ndarray) -> bool:
    """Whether sorted numbers leave room for each other's labels on a linear axis."""
    return bool((np.diff(numbers) >= 0.1 * np.ptp(numbers)).all())


def name_ticks(axis: XAxis | YAxis, values: pd.Series) -> None:
    """Write a parameter's `values` at 0, 1, 2 and so on, or as many of them as fit."""
    as_powers = reads_as_powers(values)
    names = [fit(printed(values.name, value, as_powers, 3), 24) for value in values]
    fitting = _fitting_ticks(axis, names)
    slant: dict[str, Any] = {}
    if isinstance(axis, XAxis) and len(names) > fitting and not is_numeric(values):
        slant, fitting = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"},
            _fitting_ticks(axis, ["ab"]),
        )
    step = max(1, math.ceil(len(names) / fitting))
    axis.set_ticks(range(0, len(names), step), names[::step], **slant, **PLAIN)


def _fitting_ticks(axis: XAxis | YAxis, labels: list[str]) -> int:
    """About how many labels such as these the axis has room for."""
    (width, height), points = room(axis.axes), type_size(axis.axes)
    if isinstance(axis, YAxis):
        return max(1, int(72 * height / (1.8 * points)))
    return max(1, int(letters(0.9 * width, points) / (max(map(len, labels), default=0) + 1.5)))


def is_geometric(values: np.ndarray) -> bool:
    """Whether sorted, distinct values are spread more evenly on a log axis than on a linear one.

    >>> is_geometric(np.geomspace(0.01, 1, 5)), is_geometric(np.linspace(0.01, 1, 5))
    (True, False)
    """
    if len(values) < 3 or values[0] <= 0 or values[-1] < 4 * values[0]:
        return False
    even = np.linspace(0, 1, len(values))
    linear, log = (np.abs((v - v[0]) / (v[-1] - v[0]) - even).mean() for v in (values, np.log(values)))
    return bool(log < linear)


def _log_ticks(axis: XAxis | YAxis, values: np.ndarray, as_powers: bool) -> None:
    if as_powers:
        values = 2.0 ** np.arange(round(np.log2(values[0])), round(np.log2(values[-1])) + 1)
    if as_powers or len(values) <= 6 or (len(values) <= MAX_TICKS and (values % 1 == 0).all()):
        fitting = _fitting_ticks(axis, [printed("", value, as_powers, 3) for value in values])
        axis.set_major_locator(FixedLocator(values.tolist(), nbins=fitting))
        axis.set_major_formatter(lambda value, _: printed("", value, as_powers, 3))
        axis.set_ticks([], minor=True)
        return
    decades = np.log10(values[-1] / values[0])
    axis.set_major_locator(
        LogLocator(subs=(1,) if decades > (1.5 if is_narrow(axis.axes) else 2.5) else (1, 2, 5))
    )
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
