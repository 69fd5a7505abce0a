"""Names written beside their lines, in place of a legend."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxtd.plot.axes import PLAIN, type_size
from jaxtd.plot.choices import evenly
from jaxtd.plot.legends import drop_from_legend

POINTS_ON_A_LINE = 300
ENOUGH_ROOM = 2.0  # times the height of the type: more room than this makes a place no better
SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])


def label_lines(ax: Axes) -> Axes:
    """Write each line's name beside it, where it is furthest from the other lines, and not in the legend.

    Call it last, once the axes have their limits.
    """
    figure: Any = ax.get_figure()
    named = [line for line in ax.lines if not str(line.get_label()).startswith(("_child", "_nolegend_"))]
    drop_from_legend(ax, [str(line.get_label()) for line in named])
    figure.figure.draw_without_rendering()
    traces = {line: _trace(ax, line) for line in ax.lines}
    height = type_size(ax) * figure.dpi / 72
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    # Short lines have the fewest places to choose from, so they choose first.
    for line in sorted(named, key=lambda line: np.ptp(traces[line][:, 0]) if len(traces[line]) else 0):
        look = {"color": line.get_color(), "size": 0.9 * type_size(ax), "path_effects": halo, **PLAIN}
        text = ax.annotate(
            str(line.get_label()), (0.5, 0.5), xycoords="axes fraction", ha="center", va="center", **look
        )
        half = np.divide(text.get_window_extent().size, 2)
        others = [trace for other, trace in traces.items() if other is not line]
        if len(traces[line]):
            place = _clearest(ax, traces[line], others, taken, half, height)
            taken.append((place, half))
            text.xy = text.xyann = tuple(ax.transAxes.inverted().transform(place))
        else:
            text.set(text=f"{text.get_text()}: off the scale", ha="left")
            text.xy = text.xyann = (0.02, 0.02 + 0.05 * named.index(line))
    return ax


def _trace(ax: Axes, line: Line2D) -> np.ndarray:
    """Pixels [N, 2] spread evenly along the part of a line that can be seen."""
    points = line.get_transform().transform(line.get_xydata())
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) > 1 and line.get_linestyle() != "None":
        lengths = np.minimum(np.hypot(*np.diff(points, axis=0).T), 3 * ax.bbox.height + ax.bbox.width)
        along = np.append(0, np.cumsum(lengths))
        even = np.arange(0, along[-1], 2.0)
        points = np.column_stack([np.interp(even, along, points[:, axis]) for axis in (0, 1)])
    points = points[((points >= ax.bbox.min) & (points <= ax.bbox.max)).all(axis=1)]
    return points[evenly(len(points), POINTS_ON_A_LINE)] if len(points) else points


def _clearest(
    ax: Axes,
    own: np.ndarray,
    others: list[np.ndarray],
    taken: list[tuple[np.ndarray, np.ndarray]],
    half: np.ndarray,
    height: float,
) -> np.ndarray:
    """The centre for a label of twice the size `half` that touches the line `own` and the least else."""
    anchors, rest = own[evenly(len(own), 60)], np.concatenate([np.empty((0, 2)), *others])
    places = (anchors[:, None] + SIDES * (half + 0.3 * height)).reshape(-1, 2)

    def gaps(points: np.ndarray, size: np.ndarray = half) -> np.ndarray:
        """From each place to the nearest point, in heights of the type; negative where it covers one."""
        return (np.abs(places[:, None] - points) - size).max(axis=2).min(axis=1, initial=np.inf) / height

    # Where lines run together, a name beside them could be any one's.
    apart = np.abs(anchors[:, None] - rest).max(axis=2).min(axis=1, initial=np.inf) / height
    merit = np.minimum(gaps(rest), ENOUGH_ROOM) + 6 * np.minimum(apart, 0.6).repeat(len(SIDES))
    merit -= 2 * (gaps(rest) < 0)
    merit += 6 * np.minimum(gaps(own) - 0.15, 0)
    for centre, size in taken:
        merit += 20 * np.minimum(gaps(centre[None], half + size) - 0.1, 0)
    # A label may stand above the axes or at their right, where there is no frame.
    merit -= 20 * (places - half < ax.bbox.min).any(axis=1)
    merit -= 1.0 * (places + half > ax.bbox.max).any(axis=1)
    middle = np.abs(places - own[len(own) * 2 // 3]).sum(axis=1) / (ax.bbox.width + ax.bbox.height)
    return places[np.argmax(merit - 0.5 * middle)]
