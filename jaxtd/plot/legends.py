"""The marks that figures share, and legends that explain them without crowding the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from jaxtd.analysis.samples import Interval
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.axes import PLAIN, fit, in_phrases, letters, room, type_size

Style = dict[str, Any]
Entry = tuple[Artist, str]

# Okabe and Ito's palette, without the yellow that is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
BAND, BAND_OPACITY = "band", 0.2
NO_VALUE = "0.85"
NO_CANDIDATE = "every setting diverged or has no score"
DIVERGED: Style = {"marker": "x", "markersize": 6, "linestyle": "none", "clip_on": False}
MISSING: Style = DIVERGED | {"marker": "o", "fillstyle": "none"}
BEST: Style = {
    "marker": "*",
    "markersize": 11,
    "color": "white",
    "markeredgecolor": "black",
    "linestyle": "none",
}
AT_EDGE: Style = {"marker": "s", "markersize": 8, "fillstyle": "none"}
# For the bottom edge and the top edge.
OFF_SCALE: list[Style] = [DIVERGED | {"marker": marker, "markersize": 4} for marker in "v^"]

OUTSIDE = {"right": "outside right upper", "below": "outside lower center", "above": "outside upper center"}
PLACES = ("auto", *OUTSIDE, *(name for name in Legend.codes if name != "right"), None)
WIDE = 4.5  # inches of axes that can spare a legend at their side
AXES_SHARE = 0.775  # of the width of a cell of the figure, by matplotlib's default
AT_THE_SIDE = 32  # letters in a line of such a legend
COMPACT: Style = {"handletextpad": 0.4, "columnspacing": 0.9, "labelspacing": 0.25, "borderpad": 0.1}
# For each side of the axes: the legend's own corner, and the point of the axes that it stands beyond.
BESIDE = {
    "right": ("upper left", (1, 1)),
    "below": ("upper center", (0.5, 0)),
    "above": ("lower center", (0.5, 1)),
}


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
    entry = Patch(color="0.3", alpha=BAND_OPACITY, linewidth=0, gid=BAND), meaning
    return [entry, key_entry("unshaded where seeds are too few")] if not bounded.all() else [entry]


def key_entry(text: str, **style: Any) -> Entry:
    """An entry that explains a mark, whatever its colour; without a style, a note."""
    return Line2D([], [], **{"color": "0.3", "linestyle": "none", "markersize": 4, **style}), text


def mark_at_edge(ax: Axes, x: ArrayLike, y: ArrayLike, what: str) -> None:
    """Put a square around the points of best settings that a wider grid might improve."""
    if np.size(x):
        ax.scatter(
            x, y, s=AT_EDGE["markersize"] ** 2, marker="s", facecolors="none", edgecolors="0.15", zorder=3
        )
        explain(ax, [key_entry(f"best {what} is at the edge of its range", **AT_EDGE)])


def explain(ax: Axes, entries: list[Entry]) -> None:
    """Keep entries for when the legend is next drawn."""
    _Key.of(ax).entries += entries


def add_legend(ax: Axes, entries: list[Entry]) -> None:
    """Add entries to the legend, wherever it is."""
    explain(ax, entries)
    place_legend(_Key.of(ax).sharing, _Key.of(ax).place)


def drop_from_legend(ax: Axes, labels: list[str]) -> None:
    """Take out the entries that have these labels."""
    for each in _Key.of(ax).sharing:
        _Key.of(each).entries = [entry for entry in _Key.of(each).entries if entry[1] not in labels]
    add_legend(ax, [])


def add_inner_legend(ax: Axes, entries: list[Entry]) -> None:
    """Say inside one panel what the legend that it shares cannot."""
    handles, labels = zip(*entries, strict=True)
    legend = Legend(ax, handles, labels, loc="best", fontsize=0.8 * type_size(ax), frameon=False, **COMPACT)
    for text in legend.get_texts():
        text.set(**PLAIN)
    ax.add_artist(legend)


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
    ax = axes[0]
    if place not in ("auto", *OUTSIDE):
        _draw_legend(ax, ax, entries, 0.6 * room(ax)[0], loc=place, ncols=1)
    elif len(axes) > 1:
        _beside_figure(ax, entries, "below" if place == "auto" else place)
    else:
        _beside_axes(ax, entries, place)


def add_colour_bar(ax: Axes, colours: ScalarMappable, label: str, values: np.ndarray) -> None:
    """Put a colour bar at the right, with a pointed end where `values` pass its range."""
    (low, high), points = colours.get_clim(), type_size(ax)
    ends = ("neither", "min", "max", "both")[(values < low).any() + 2 * (values > high).any()]
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0, 0.035, 1)), extend=ends)
    bar.set_label(fit(label, letters(0.85 * room(ax)[1], points)), size=points, **PLAIN)
    bar.ax.tick_params(labelsize=points - 1)


def redraw_legend(ax: Axes) -> None:
    """Lay the legend out again for the room that there now is."""
    if any(isinstance(artist, _Key) and artist.sharing[0] is ax for artist in ax.artists):
        add_legend(ax, [])


def _merged(entries: list[Entry]) -> list[Entry]:
    """Without repeats, and with notes last."""

    def identity(handle: Any, label: str) -> str:
        is_line = isinstance(handle, Line2D)
        return str((label, is_line and (handle.get_color(), handle.get_linestyle(), handle.get_marker())))

    return sorted({identity(*entry): entry for entry in entries}.values(), key=_is_note)


def _is_note(entry: Entry) -> bool:
    handle = entry[0]
    if isinstance(handle, Line2D):
        return handle.get_linestyle() == handle.get_marker() == "None"
    return handle.get_gid() == BAND


def _beside_axes(ax: Axes, entries: list[Entry], place: str) -> None:
    figure: Any = ax.figure
    width, height = room(ax)
    if place == "auto":
        rows = sum(1 + len(label) // AT_THE_SIDE for _, label in entries)
        fits = width >= WIDE and rows * type_size(ax) / 55 <= height
        place = "right" if fits and not all(map(_is_note, entries)) else "below"
    labelled: Any = ax.get_tightbbox(bbox_extra_artists=[*ax.child_axes, *ax.texts], for_layout_only=True)
    left, below, right, above = np.subtract(labelled.extents, ax.bbox.extents) / figure.dpi
    shift = {"right": (right, 0), "below": (0, below), "above": (0, above)}[place]
    corner, anchor = BESIDE[place]
    where: Style = {"bbox_to_anchor": anchor, "bbox_transform": offset_copy(ax.transAxes, figure, *shift)}
    across = None if place == "right" else width / AXES_SHARE + left - 0.1
    _draw_legend(ax, ax, entries, across, loc=corner, frameon=False, borderaxespad=0.3, **where)


def _beside_figure(ax: Axes, entries: list[Entry], place: str) -> None:
    figure: Any = ax.figure
    if not figure.get_constrained_layout():
        raise InputError(
            'a legend beside several panels needs a figure made with layout="constrained"; '
            'or put it inside the first, as with legend="best"'
        )
    across = None if place == "right" else figure.bbox.width / figure.dpi - 0.2
    vars(_draw_legend(figure, ax, entries, across, loc=OUTSIDE[place], frameon=False))["explains"] = ax


def _columns(lengths: list[int], width: int) -> int:
    """How many columns of labels so long, each with its handle, fit in `width` letters in the fewest rows."""
    for rows in range(1, len(lengths)):
        columns = np.array_split(lengths, -(-len(lengths) // rows))
        if sum(4 + 0.9 * column.max() for column in columns) <= width:
            return len(columns)
    return 1


def _draw_legend(
    owner: Axes | Figure, ax: Axes, entries: list[Entry], across: float | None, **options: Any
) -> Legend:
    """A legend in one narrow column, or in rows `across` so many inches with its notes above them."""
    points, notes = 0.85 * type_size(ax), []
    width = AT_THE_SIDE + 4 if across is None else letters(across, points)
    if across is not None:
        notes = [
            f"shaded: {text}" if isinstance(handle, Patch) else text
            for handle, text in filter(_is_note, entries)
        ]
        entries = [entry for entry in entries if not _is_note(entry)]
        options = COMPACT | {"ncols": _columns([len(label) for _, label in entries], width)} | options
    # Labels are filled in afterwards, since matplotlib can drop those that start with an underscore.
    legend = owner.legend([handle for handle, _ in entries], [""] * len(entries), fontsize=points, **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=fit(label, width - 4), **PLAIN)
    legend.set_title("\n".join(in_phrases("; ".join(notes), width)))
    legend.get_title().set(size=points, color="0.3", multialignment="center", **PLAIN)
    return legend
