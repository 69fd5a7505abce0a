"""The gallery's colours, and references drawn over a figure with their lines in the legend."""

from typing import Any

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxtd.plot import learner_colour
from jaxtd.plot.legends import add_legend, key_entry

TD_COLOUR, MC_COLOUR = learner_colour("td0"), learner_colour("mc")
_RING: dict[str, Any] = {
    "marker": "o",
    "markersize": 7,
    "fillstyle": "none",
    "color": "black",
    "linestyle": "none",
}


def mark_points(ax: Axes, x: ArrayLike, y: ArrayLike, meaning: str) -> None:
    """Ring the points (x, y)."""
    ax.plot(x, y, **_RING)
    add_legend(ax, [key_entry(meaning, **_RING)])


def mark_book_minima(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """Ring the lowest points of the book's curves."""
    mark_points(ax, x, y, "the book's minimum, 100 runs")


def mark_levels(ax: Axes, levels: list[float], meaning: str, linestyle: str = ":") -> None:
    """Draw a level line at each height."""
    look: dict[str, Any] = {"color": "black", "linestyle": linestyle, "linewidth": 1}
    for level in levels:
        ax.axhline(level, **look)
    add_legend(ax, [key_entry(meaning, **look)])
