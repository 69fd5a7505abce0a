"""The marks that figures share, and legends that explain them without crowding the data."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from jaxtd.analysis.samples import Interval
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.axes import PLAIN, fit, letters, room, type_size

Style = dict[str, Any]
Entry = tuple[Artist, str]

# Okabe and Ito's palette, without the yellow that is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MAX_ENTRIES = 12
BAND_OPACITY = 0.2
NO_VALUE = "0.85"
NO_CANDIDATE = "every setting diverged or has no score"
DIVERGED: Style = {"marker": "x", "markersize": 6, "linestyle": "none", "clip_on": False}
MISSING: Style = DIVERGED | {"marker": "o", "fillstyle": "none"}
# For the bottom edge and the top edge.
OFF_SCALE: list[Style] = [DIVERGED | {"marker": marker, "markersize": 4} for marker in "v^"]

OUTSIDE = {"right": "outside right upper", "below": "outside lower center", "above": "outside upper center"}
PLACES = ("auto", *OUTSIDE, *(name for name in Legend.codes if name != "right"), None)
WIDE = 4.5  # inches of axes that can spare a legend at their side
AXES_SHARE = 0.775  # of the width of a cell of the figure, by matplotlib's default
COMPACT: Style = {"handletextpad": 0.4, "columnspacing": 0.9, "labelspacing": 0.25}


class _Key(Artist):
    """What one set of axes has to explain, and where. As their child, it goes when they are cleared."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.set(visible=False, in_layout=False)
        self.entries: list[Entry] = []
        self.place: str | None = "auto"
        self.sharing: list[Axes] = [ax]

    @classmethod
    def of(cls, ax: Axes) -> Any:
        keys = [artist for artist in ax.artists if isinstance(artist, cls)]
        return keys[0] if keys else ax.add_artist(cls(ax))


def band_entries(band: Interval, seeds: int, meaning: str) -> list[Entry]:
    """What the shading means, and why it is absent beside a mean that is drawn."""
    bounded = np.isfinite(band.low) & np.isfinite(band.high)
    if not bounded.any():
        return [key_entry(f"{seeds:,} seeds, too few for an interval")]
    entry = Patch(color="0.3", alpha=BAND_OPACITY, linewidth=0), meaning
    return [entry, key_entry("unshaded where seeds are too few")] if not bounded.all() else [entry]


def key_entry(text: str, **style: Any) -> Entry:
    """An entry that explains a mark, whatever its colour; without a style, a note."""
    return Line2D([], [], **{"color": "0.3", "linestyle": "none", "markersize": 4, **style}), text


def explain(ax: Axes, entries: list[Entry]) -> None:
    """Keep entries for when the legend is next drawn."""
    _Key.of(ax).entries += entries


def add_legend(ax: Axes, entries: list[Entry]) -> None:
    """Add entries to the legend, wherever it is."""
    explain(ax, entries)
    place_legend(_Key.of(ax).sharing, _Key.of(ax).place)


def share_legend(figure: Figure | SubFigure, legend: str | None = "auto") -> None:
    """Replace the legends of a figure's plots with one, at the place `legend`."""
    place_legend([ax for ax in figure.axes if any(isinstance(a, _Key) for a in ax.artists)], legend)


def place_legend(axes: Sequence[Axes], place: str | None) -> None:
    """Draw one legend for `axes` in place of those that they have."""
    check_choice("legend", place, PLACES)
    for ax in axes:
        _Key.of(ax).place, _Key.of(ax).sharing = place, list(axes)
        for old in filter(None, [ax.get_legend(), *ax.figure.legends]):
            if old.axes is ax or getattr(old, "explains", None) is ax:
                old.remove()
    entries = _merged([entry for ax in axes for entry in _Key.of(ax).entries])
    if place is None or not entries:
        return
    ax, points = axes[0], 0.85 * type_size(axes[0])
    if place not in ("auto", *OUTSIDE):
        _in_rows(partial(ax.legend, loc=place), entries, points, 0.6 * room(ax)[0], most_columns=2)
    elif len(axes) > 1:
        _beside_figure(ax, entries, points, "below" if place == "auto" else place)
    else:
        _beside_axes(ax, entries, points, place)


def add_colour_bar(ax: Axes, colours: ScalarMappable, label: str, values: np.ndarray) -> None:
    """Put a colour bar at the right, with a pointed end where `values` pass its range."""
    (low, high), points = colours.get_clim(), type_size(ax)
    ends = ("neither", "min", "max", "both")[(values < low).any() + 2 * (values > high).any()]
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0, 0.035, 1)), extend=ends)
    bar.set_label(fit(label, letters(0.85 * room(ax)[1], points)), size=points, **PLAIN)
    bar.ax.tick_params(labelsize=points - 1)


def _merged(entries: list[Entry]) -> list[Entry]:
    """Without repeats, and with notes last."""

    def identity(handle: Any, label: str) -> str:
        is_line = isinstance(handle, Line2D)
        return str((label, is_line and (handle.get_color(), handle.get_linestyle(), handle.get_marker())))

    return sorted({identity(*entry): entry for entry in entries}.values(), key=_is_note)


def _is_note(entry: Entry) -> bool:
    handle = entry[0]
    return not isinstance(handle, Line2D) or handle.get_linestyle() == handle.get_marker() == "None"


def _beside_axes(ax: Axes, entries: list[Entry], points: float, place: str) -> None:
    figure: Any = ax.figure
    width, height = room(ax)
    labelled = ax.get_tightbbox(bbox_extra_artists=[*ax.child_axes, *ax.texts], for_layout_only=True)
    assert labelled is not None
    left, below, right, above = np.subtract(labelled.extents, ax.bbox.extents) / figure.dpi

    def anchored(loc: str, corner: tuple[float, float], shift: tuple[float, float]) -> Callable[..., Legend]:
        moved = ax.transAxes + ScaledTranslation(*shift, figure.dpi_scale_trans)
        return partial(ax.legend, loc=loc, bbox_to_anchor=corner, bbox_transform=moved, frameon=False)

    if place == "right" or (place == "auto" and width >= WIDE):
        make = anchored("upper left", (1, 1), (right if ax.child_axes else 0, 0))
        legend = _legend(make, entries, points, min(38, letters(0.36 * width, points)))
        if place == "right" or _inches(legend)[1] <= 1.1 * height:
            return
    side, edge, shift = ("lower", 1, above) if place == "above" else ("upper", 0, below)
    make = partial(anchored(f"{side} center", (0.5, edge), (0, shift)), borderaxespad=0.1, borderpad=0.1)
    legend = _in_rows(make, entries, points, width / AXES_SHARE - 0.3)
    too_wide = _inches(legend)[0] > width / AXES_SHARE + left - 0.1
    if too_wide and not ax.child_axes:  # It needs the room under the y label too.
        legend.set(loc=f"{side} right")
        legend.set_bbox_to_anchor((1, edge), make.keywords["bbox_transform"])


def _beside_figure(ax: Axes, entries: list[Entry], points: float, place: str) -> None:
    figure: Any = ax.figure
    if not figure.get_constrained_layout():
        raise InputError(
            'a legend beside several panels needs a figure made with layout="constrained"; '
            'or put it inside the first, as with legend="best"'
        )
    make = partial(figure.legend, loc=OUTSIDE[place], frameon=False)
    width = figure.bbox.width / figure.dpi - 0.2
    legend = (
        _legend(make, entries, points, 30) if place == "right" else _in_rows(make, entries, points, width)
    )
    vars(legend)["explains"] = ax


def _in_rows(
    make: Callable[..., Legend], entries: list[Entry], points: float, width: float, most_columns: int = 8
) -> Legend:
    """A legend of the fewest rows that fit in `width` inches. Notes run on above them."""
    named, across = [entry for entry in entries if not _is_note(entry)], letters(width, points)
    notes = [("shaded: " * isinstance(entry[0], Patch)) + entry[1] for entry in filter(_is_note, entries)]
    lines: list[str] = []
    for note in notes:
        fits = lines and len(f"{lines[-1]}; {note}") <= across
        lines.append(f"{lines.pop()}; {note}" if fits else fit(note, across))
    dashed = any(handle.is_dashed() for handle, _ in named if isinstance(handle, Line2D))
    make, count = partial(make, handlelength=2.8 if dashed else 1.7, **COMPACT), max(1, len(named))
    balanced = {math.ceil(count / rows) for rows in range(math.ceil(count / most_columns), count + 1)}
    for columns in sorted(balanced, reverse=True):
        legend = _legend(partial(make, ncols=columns), named, points, across - 6)
        if columns == 1 or _inches(legend)[0] <= width:
            break
        legend.remove()
    legend.set_title("\n".join(lines))
    legend.get_title().set(size=points, color="0.3", multialignment="center", **PLAIN)
    return legend


def _legend(make: Callable[..., Legend], entries: list[Entry], points: float, width: int) -> Legend:
    # Labels are filled in afterwards, since matplotlib can drop those that start with an underscore.
    legend = make([handle for handle, _ in entries], [""] * len(entries), fontsize=points)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=fit(label, width), **PLAIN)
    return legend


def _inches(legend: Legend) -> np.ndarray:
    return np.divide(legend.get_window_extent().size, legend.figure.dpi)


def redraw_legend(ax: Axes) -> None:
    """Lay the legend out again for the room that there now is."""
    if any(isinstance(artist, _Key) and artist.sharing[0] is ax for artist in ax.artists):
        add_legend(ax, [])
