"""Learning curves, of the mean and of single runs."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxtd.analysis.intervals import Interval, confidence_band, tolerance_band
from jaxtd.analysis.samples import method_name
from jaxtd.analysis.settings import Results, Where, groups
from jaxtd.analysis.slices import curve_moments, is_whole, kept_curves, time_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import check_choice, check_integer
from jaxtd.plot.axes import Size, is_narrow, label_axes, room
from jaxtd.plot.legends import (
    BAND_OPACITY,
    DIVERGED,
    OFF_SCALE,
    Style,
    band_entries,
    explain,
    key_entry,
    mark_at_edge,
)
from jaxtd.plot.panels import Panels, Split, Target
from jaxtd.plot.ranges import Range, on_scale, within_reach, y_range
from jaxtd.plot.styles import Colours
from jaxtd.plot.view import Chosen, View

THIN: Style = {"linewidth": 0.5, "alpha": 0.45, "linestyle": "-"}
POINTS, JAGGED_POINTS = 200, 40
JAGGED = 0.02  # of the curves' range: a typical zigzag that hides one curve in another
FEW_BANDS = 4  # More than these are drawn fainter, so that they do not bury the lines.


def learning_curves(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    band: str | None = "confidence",
    confidence: float = 0.95,
    interval: str = "adjusted",
    share: float = 0.9,
    max_curves: int = 8,
    max_points: int | None = None,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """Each setting's mean over time.

    `band` is `"confidence"` for the mean, `"tolerance"` for `share` of the runs, or None.
    Of more than `max_curves` settings, the best of each family by `statistic` is drawn. Of more than
    `max_points` records, neighbours are averaged: by default that is 200, or 40 if the curves are jagged.
    """
    method_name(interval)  # It refuses an unknown one, even where no band is drawn.
    check_choice("band", band, ("confidence", "tolerance", None))
    view = View(dataset, metric, where, colours)
    sheet, seeds = Panels(view.table, view.references, panels, legend, size, ax), view.dataset.sizes["seed"]
    chosen = view.few(sheet, statistic, check_integer("max_curves", max_curves, 1))
    points = _most_points(view, chosen, max_points)
    every = [_Curves(view, panel, points) for panel in chosen]
    bands = [curves.band(band if seeds > 1 else None, confidence, share, interval) for curves in every]
    sheet.limit_y(
        [curves.span(*bounds[1:]) for curves, (bounds, _) in zip(every, bands, strict=True)], view.scales
    )
    for curves, (bounds, meaning) in zip(every, bands, strict=True):
        curves.draw()
        if meaning and curves.shown.any():
            curves.shade(bounds, meaning)
        mark_at_edge(
            curves.ax, [curves.times[-1]] * curves.at_edge.sum(), curves.mean[curves.at_edge, -1], "setting"
        )
    return sheet.finish(view.dataset)


def single_runs(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    runs: int = 10,
    max_curves: int = 4,
    max_points: int | None = None,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """The curves of the first `runs` seeds as thin lines, under the mean of all. They need `keep=["curves"]`.

    Settings are chosen, and records averaged, as in `learning_curves`.
    """
    view = View(dataset, metric, where, colours)
    kept = kept_curves(view.dataset, view.metric, "a plot of single runs")
    sheet, seeds = Panels(view.table, view.references, panels, legend, size, ax), view.dataset.sizes["seed"]
    runs = min(check_integer("runs", runs, 1), seeds)
    chosen = view.few(sheet, statistic, check_integer("max_curves", max_curves, 1))
    points = _most_points(view, chosen, max_points)
    every = [_Curves(view, panel, points) for panel in chosen]
    singles = [_binned(kept[curves.settings, :runs].values, curves.width) for curves in every]
    spans = [
        curves.span(np.fmin.reduce(each, axis=1), np.fmax.reduce(each, axis=1), reach=3)
        for curves, each in zip(every, singles, strict=True)
    ]
    sheet.limit_y(spans, view.scales)
    for curves, each in zip(every, singles, strict=True):
        for style, own in zip(curves.styles, within_reach(curves.ax, each), strict=True):
            curves.ax.plot(curves.times, own.T, color=style["color"], **THIN)
        curves.draw(linewidth=2, zorder=3)
        explain(curves.ax, [key_entry(f"thin: the first {runs:,} runs; thick: mean of {curves.seeds}")])
    return sheet.finish(view.dataset)


class _Curves:
    """The mean curves of one panel's settings."""

    def __init__(self, view: View, panel: Chosen, max_points: int) -> None:
        self.ax, self.settings, self.styles, self.at_edge = panel
        self.view, self.dataset, settings = view, view.dataset.isel(setting=panel.settings), panel.settings
        self.time, self.seeds = self.dataset[time_name(self.dataset)], seeds_in_curves(self.dataset)
        means, _ = curve_moments(self.dataset, view.metric)
        self.width = -(-len(self.time) // max_points)
        self.times, self.mean = _binned(self.time.values, self.width), _binned(means.values, self.width)
        self.shown = view.worth_showing(settings, self.mean)
        every_record = np.where(view.worth_showing(settings, means.values), means.values, np.nan)
        for rows in groups(view.table.iloc[settings], view.references):
            flattening = _opening_plunge(every_record[rows]) | _slow_start(every_record[rows])
            self.shown[rows] &= _binned(flattening, self.width) == 0

    def band(self, kind: str | None, confidence: float, share: float, interval: str) -> tuple[Interval, str]:
        """The band around each curve, and what it means. Without a `kind`, it has no width or meaning."""
        if kind is None:
            return Interval(self.mean, self.mean, self.mean), ""
        if kind == "tolerance":
            bounds = tolerance_band(self.dataset, self.view.metric, share=share, confidence=confidence)
            meaning = f"tolerance band: {100 * share:g}% of runs, with {100 * confidence:g}% confidence"
        else:
            bounds = confidence_band(self.dataset, self.view.metric, confidence=confidence, interval=interval)
            meaning = f"{100 * confidence:g}% {method_name(interval)} band, {self.seeds} seeds"
        return Interval(*(_binned(bound.values, self.width) for bound in bounds)), meaning

    def span(self, low: np.ndarray, high: np.ndarray, reach: float = 1) -> Range:
        """The range of the y axis for the curves and these bounds around them."""
        return y_range(self.mean[self.shown], low[self.shown], high[self.shown], reach)

    def shade(self, band: Interval, meaning: str) -> None:
        """Draw a band around each curve, wherever the curve is on the scale."""
        ax, opacity = self.ax, BAND_OPACITY if len(self.styles) <= FEW_BANDS else BAND_OPACITY / 2
        for style, mean, low, high in zip(self.styles, *within_reach(ax, np.array(band)), strict=True):
            shade = {"color": style["color"], "alpha": opacity, "linewidth": 0}
            ax.fill_between(self.times, low, high, where=on_scale(ax, mean), **shade)
        shown = Interval(*(bound[self.shown] for bound in band))
        explain(ax, band_entries(shown, self.dataset.sizes["seed"], meaning))

    def draw(self, **stroke: Any) -> None:
        """Draw them within the range that the y axis has, and mark those that end or lie outside."""
        ax, view, styles = self.ax, self.view, self.styles
        if is_narrow(ax):
            stroke.setdefault("linewidth", 1.1)
        for style, mean in zip(styles, within_reach(ax, self.mean), strict=True):
            look: Style = stroke | style | ({"marker": "o"} if len(mean) == 1 else {})
            ax.plot(self.times, mean, **look)
        diverged = self.dataset["diverged"].values.any(axis=1)
        unseen = ~on_scale(ax, self.mean).any(axis=1) & ~np.isnan(self.mean).all(axis=1) & ~diverged
        off_scale = OFF_SCALE[view.better != "higher"]
        for marked, text, look in (
            (diverged, "a run diverged", DIVERGED),
            (unseen, "off the scale", off_scale),
        ):
            for line in np.flatnonzero(marked):
                ax.plot(*_last_seen(ax, self.times, self.mean[line]), color=styles[line]["color"], **look)
            explain(ax, [key_entry(text, **look)] if marked.any() else [])
        explain(ax, [key_entry(f"each point averages {self.width:,} records")] if self.width > 1 else [])
        start, end = 0 if is_whole(self.dataset) else float(self.time[0]), float(self.time[-1])
        ax.set_xlim(start, end + 0.02 * ((end - start) or end))
        ticks = int(np.clip(room(ax)[0] / (0.085 * len(f"{end:,.0f}  ")), 2, 5))
        ax.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        label_axes(ax, str(self.time.name).capitalize(), view.label)


def _most_points(view: View, chosen: list[Chosen], asked: int | None) -> int:
    """The points in each curve, the same in all panels."""
    if asked is not None:
        return check_integer("max_points", asked, 1)
    for panel in chosen:
        curves = _Curves(view, panel, POINTS)
        later = np.where(curves.shown, curves.mean, np.nan)[:, len(curves.times) // 10 :]
        changes = np.abs(np.diff(later, n=2)) / 2
        if np.isfinite(changes).any() and np.nanmedian(changes) > JAGGED * (
            np.nanmax(later) - np.nanmin(later)
        ):
            return JAGGED_POINTS
    return POINTS


def seeds_in_curves(dataset: xr.Dataset) -> str:
    """Such as "50", or "7 to 9" in an unfinished study, whose mean curves hold every run so far."""
    counts = np.unique(dataset.get("finished_runs", dataset.sizes["seed"]))
    return " to ".join(f"{count:,}" for count in dict.fromkeys(counts[[0, -1]]))


def _binned(values: np.ndarray, width: int) -> np.ndarray:
    """The means of each `width` records along the last axis."""
    records = values.shape[-1]
    starts = np.arange(0, records, width)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(values, starts, axis=-1, dtype=float) / np.diff(starts, append=records)


def _opening_plunge(curves: np.ndarray) -> np.ndarray:
    """Points in a run's first twentieth that would flatten the rest, as the cliff's first returns do."""
    later = curves[:, curves.shape[1] // 20 :]
    if np.isnan(later).all():
        return np.zeros(curves.shape, bool)
    low, high = np.nanmin(later), np.nanmax(later)
    beyond = np.maximum(curves - high, low - curves)
    dwarfed = np.nanmax(beyond) > 3 * max(abs(low), abs(high)) > 0
    return dwarfed & (beyond > 0.5 * (high - low))


def _slow_start(curves: np.ndarray) -> np.ndarray:
    """Points at which a few slow curves would flatten the others, before the last quarter."""
    sizes, records = np.nan_to_num(np.abs(curves)), curves.shape[1]
    extents = sizes[:, records // 20 :].max(axis=1)
    usual = np.median(extents)
    return (extents.max() > 10 * usual > 0) & (sizes > max(2 * usual, sizes[:, 3 * records // 4 :].max()))


def _last_seen(ax: Axes, times: np.ndarray, curve: np.ndarray) -> tuple[float, float]:
    """Where a curve ends, moved to the edge if that is off the scale."""
    finite = np.flatnonzero(np.isfinite(curve))
    if not len(finite):
        return times[0], ax.get_ylim()[0 if np.isneginf(curve[0]) else 1]
    return times[finite[-1]], np.clip(curve[finite[-1]], *ax.get_ylim())
