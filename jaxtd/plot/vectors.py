"""One record of a metric that is a vector, such as each state's value."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxtd.analysis.intervals import Interval, confidence_band
from jaxtd.analysis.samples import method_name
from jaxtd.analysis.scores import choose_metric, scalar_metrics
from jaxtd.analysis.settings import Results, Where, as_dataset, listed
from jaxtd.analysis.slices import time_name
from jaxtd.checks import InputError, check_integer
from jaxtd.plot.axes import Size, label_axes
from jaxtd.plot.curves import seeds_in_curves
from jaxtd.plot.legends import BAND_OPACITY, DIVERGED, band_entries, explain, key_entry
from jaxtd.plot.panels import Panels, Split, Target
from jaxtd.plot.ranges import y_range
from jaxtd.plot.styles import Colours
from jaxtd.plot.view import View


def vector_metric(
    dataset: Results,
    metric: str | None = None,
    *,
    at: int | None = None,
    where: Where | None = None,
    confidence: float = 0.95,
    interval: str = "adjusted",
    max_curves: int = 6,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """Each setting's mean of a metric such as `values`, state by state, with a confidence band.

    It shows the record made `at` that episode or step, or else the last. Of more than `max_curves` settings,
    the best of each family by the default score is drawn. An array of several dimensions is flattened.
    """
    view = View(dataset, _choose_vector(as_dataset(dataset), metric), where, colours, vector=True)
    time, seeds = view.dataset[time_name(view.dataset)], view.dataset.sizes["seed"]
    record = _record_at(time, at)
    sheet = Panels(view.table, view.references, panels, legend, size, ax)
    chosen, bands, masks = view.few(sheet, None, check_integer("max_curves", max_curves, 1)), [], []
    for panel in chosen:
        part = view.dataset.isel(setting=panel.settings)
        bounds = confidence_band(part, view.metric, confidence=confidence, interval=interval)
        bands.append(
            Interval(*(bound.values[:, record].reshape(len(panel.settings), -1) for bound in bounds))
        )
        diverged = part["diverged"].any("seed").values
        masks.append(np.isfinite(bands[-1].mean) & (~diverged | diverged.all())[:, None])
    spans = [y_range(*(bound[shown] for bound in band)) for band, shown in zip(bands, masks, strict=True)]
    sheet.limit_y(spans, view.scales)
    for (axes, settings, styles, _), band, shown in zip(chosen, bands, masks, strict=True):
        part = view.dataset.isel(setting=settings)
        diverged, entries = part["diverged"].any("seed").values, np.arange(band.mean.shape[1])
        drawn = np.where(shown, band, np.nan)
        for line, (style, mean, low, high) in enumerate(zip(styles, *drawn, strict=True)):
            axes.plot(entries, mean, **style | ({"marker": "o"} if len(entries) == 1 else {}))
            axes.fill_between(entries, low, high, color=style["color"], alpha=BAND_OPACITY, linewidth=0)
            if diverged[line]:
                place = 1 - 0.03 * np.sum(diverged[:line])
                axes.plot(place, 1, color=style["color"], transform=axes.transAxes, **DIVERGED)
                explain(axes, [key_entry("a run diverged", **DIVERGED)])
        if seeds > 1 and shown.any():
            meaning = f"{100 * confidence:g}% {method_name(interval)} band, {seeds_in_curves(part)} seeds"
            explain(axes, band_entries(Interval(*(bound[shown] for bound in band)), seeds, meaning))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        across = "State" if view.metric in ("values", "errors") else "Index"
        label_axes(axes, across, f"{view.label}, after {time.name} {int(time[record]):,}")
    return sheet.finish(view.dataset)


def _choose_vector(dataset: xr.Dataset, metric: str | None) -> str:
    vectors = [name for name in listed(dataset, "metrics") if name not in scalar_metrics(dataset)]
    if not vectors:
        raise InputError('these results hold no vector; run the study with a metric such as "values"')
    if metric is not None and choose_metric(dataset, metric) not in vectors:
        raise InputError(f"{metric} records one number, not a vector; draw it with learning_curves")
    return metric or vectors[0]


def _record_at(time: xr.DataArray, at: int | None) -> int:
    if at is None:
        return len(time) - 1
    record = int(np.argmin(np.abs(time.values.astype(np.int64) - check_integer("at", at, 1))))
    if time[record] != at:
        raise InputError(f"no record was made at {time.name} {at:,}; the nearest is at {int(time[record]):,}")
    return record
