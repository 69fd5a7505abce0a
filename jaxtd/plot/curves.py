"""Learning curves, of the mean and of single runs."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxtd.analysis.intervals import Interval, confidence_band, tolerance_band
from jaxtd.analysis.settings import Results, Where, groups
from jaxtd.analysis.slices import curve_moments, is_whole, kept_curves, time_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import check_choice, check_integer
from jaxtd.plot.axes import Size, is_narrow, label_axes, room
from jaxtd.plot.legends import (
    BAND_OPACITY,
    DIVERGED,
    MAX_ENTRIES,
    OFF_SCALE,
    Style,
    band_entries,
    explain,
    key_entry,
)
from jaxtd.plot.panels import Panels, Split, Target
from jaxtd.plot.ranges import limit_y, on_scale, within_reach
from jaxtd.plot.styles import Colours
from jaxtd.plot.view import View

THIN: Style = {"linewidth": 0.5, "alpha": 0.45, "linestyle": "-"}


def learning_curves(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    band: str | None = "confidence",
    confidence: float = 0.95,
    share: float = 0.9,
    max_curves: int = MAX_ENTRIES,
    max_points: int = 200,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """Each setting's mean over time.

    `band` is `"confidence"` for the mean, `"tolerance"` for `share` of the runs, or None.
    Of more than `max_curves` settings, the best of each family by `statistic` is drawn. Of more than
    `max_points` records, neighbours are averaged.
    """
    check_choice("band", band, ("confidence", "tolerance", None))
    view = View(dataset, metric, where, colours)
    sheet, seeds = Panels(view.table, view.references, panels, legend, size, ax), view.dataset.sizes["seed"]
    for axes, settings, styles in view.few(sheet, statistic, check_integer("max_curves", max_curves, 1)):
        curves = _Curves(axes, view, settings, max_points)
        if band == "tolerance":
            bounds = tolerance_band(curves.dataset, view.metric, share=share, confidence=confidence)
            meaning = f"tolerance band: {100 * share:g}% of runs, with {100 * confidence:g}% confidence"
        else:
            bounds = confidence_band(curves.dataset, view.metric, confidence=confidence)
            meaning = f"{100 * confidence:g}% confidence band, {curves.seeds} seeds"
        binned = Interval(*(_binned(bound.values, curves.width) for bound in bounds))
        shaded = band is not None and seeds > 1 and curves.shown.any()
        limit_y(axes, *((bound if shaded else curves.mean)[curves.shown] for bound in binned))
        curves.draw(styles)
        if shaded:
            for style, mean, low, high in zip(styles, *within_reach(axes, np.array(binned)), strict=True):
                shade = {"color": style["color"], "alpha": BAND_OPACITY, "linewidth": 0}
                axes.fill_between(curves.times, low, high, where=on_scale(axes, mean), **shade)
            explain(axes, band_entries(Interval(*(bound[curves.shown] for bound in binned)), seeds, meaning))
    return sheet.finish(view.dataset)


def single_runs(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    runs: int = 10,
    max_curves: int = 4,
    max_points: int = 200,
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
    for axes, settings, styles in view.few(sheet, statistic, check_integer("max_curves", max_curves, 1)):
        curves = _Curves(axes, view, settings, max_points)
        each = _binned(kept[settings, :runs].values, curves.width)
        lowest, highest = np.fmin.reduce(each, axis=1), np.fmax.reduce(each, axis=1)
        limit_y(axes, curves.mean[curves.shown], lowest[curves.shown], highest[curves.shown], reach=3)
        for style, own in zip(styles, within_reach(axes, each), strict=True):
            axes.plot(curves.times, own.T, color=style["color"], **THIN)
        curves.draw([style | {"linewidth": 2, "zorder": 3} for style in styles])
        explain(axes, [key_entry(f"thin: the first {runs:,} runs; thick: mean of {curves.seeds}")])
    return sheet.finish(view.dataset)


class _Curves:
    """The mean curves of one panel's settings."""

    def __init__(self, ax: Axes, view: View, settings: np.ndarray, max_points: int) -> None:
        self.ax, self.dataset, self.view = ax, view.dataset.isel(setting=settings), view
        self.time, self.seeds = self.dataset[time_name(self.dataset)], seeds_in_curves(self.dataset)
        means, _ = curve_moments(self.dataset, view.metric)
        self.width = -(-len(self.time) // check_integer("max_points", max_points, 1))
        self.times, self.mean = _binned(self.time.values, self.width), _binned(means.values, self.width)
        self.shown = view.worth_showing(settings, self.mean)
        for rows in groups(view.table.iloc[settings], view.references):
            self.shown[rows] &= ~_opening_plunge(np.where(self.shown[rows], self.mean[rows], np.nan))

    def draw(self, styles: list[Style]) -> None:
        """Draw them within the range that the y axis has, and mark those that end or lie outside."""
        ax, view = self.ax, self.view
        stroke: Style = {"linewidth": 1.1} if is_narrow(ax) else {}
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


def _last_seen(ax: Axes, times: np.ndarray, curve: np.ndarray) -> tuple[float, float]:
    """Where a curve ends, moved to the edge if that is off the scale."""
    finite = np.flatnonzero(np.isfinite(curve))
    if not len(finite):
        return times[0], ax.get_ylim()[0 if np.isneginf(curve[0]) else 1]
    return times[finite[-1]], np.clip(curve[finite[-1]], *ax.get_ylim())
