"""Learners compared over several tasks, at settings chosen on other seeds."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxtd.analysis.across import performance_profile, task_table
from jaxtd.analysis.finalists import Studies, named_datasets
from jaxtd.analysis.normalising import Normalise
from jaxtd.analysis.samples import AGGREGATES, Interval
from jaxtd.analysis.settings import short_names
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import check_choice
from jaxtd.plot.axes import Size, label_axes, label_rows
from jaxtd.plot.legends import BAND_OPACITY, DIVERGED, NO_CANDIDATE, band_entries, explain, key_entry
from jaxtd.plot.names import printed
from jaxtd.plot.panels import Panels
from jaxtd.plot.styles import Colours, Pens

_TUNINGS = {"each": "each at its best setting for each task", "shared": "each at one setting for all tasks"}


def performance_profiles(
    results: Studies,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    normalise: Normalise = "percentile",
    tuning: str = "each",
    confidence: float = 0.95,
    colours: Colours = None,
    legend: str | None = "auto",
    size: Size | None = None,
    ax: Axes | None = None,
) -> Axes:
    """`analysis.performance_profile`: the share of each learner's runs that reach each score."""
    profile = performance_profile(
        results, metric, statistic=statistic, normalise=normalise, tuning=tuning, confidence=confidence
    )
    studies, thresholds, about = _datasets(results), profile.mean["threshold"], profile.mean.attrs
    learners = pd.DataFrame({"learner": profile.mean["learner"].values})
    styles, entries = Pens(studies, colours).style(learners, marker="none")
    sheet = Panels(learners, [], None, legend, size, ax)
    ax, band = sheet.axes[0], Interval(*(bound.values for bound in profile))
    for style, share, low, high in zip(styles, *band, strict=True):
        ax.plot(thresholds, share, **style)
        ax.fill_between(thresholds, low, high, color=style["color"], alpha=BAND_OPACITY, linewidth=0)
    meaning = f"{100 * confidence:g}% {about['method']} band, {about['seeds']:,} held-out seeds"
    explain(ax, [*entries, key_entry(_TUNINGS[tuning]), *band_entries(band, about["seeds"], meaning)])
    ax.set_ylim(-0.03, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    side = "above" if about["better"] == "higher" else "below"
    label_axes(ax, thresholds.attrs["long_name"], f"Runs at or {side}")
    return sheet.finish(*studies)


def task_scores(
    results: Studies,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    normalise: Normalise = "percentile",
    tuning: str = "each",
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
    colours: Colours = None,
    legend: str | None = "auto",
    size: Size | None = None,
    ax: Axes | None = None,
) -> Axes:
    """`analysis.task_table`: each learner's normalised score on each task, and on all together."""
    note, studies = _TUNINGS[check_choice("tuning", tuning, _TUNINGS)], _datasets(results)
    table = task_table(
        results,
        metric,
        statistic=statistic,
        normalise=normalise,
        tuning=tuning,
        aggregate=aggregate,
        confidence=confidence,
        interval=interval,
    )
    learners, (rows, tasks) = table[["learner"]].drop_duplicates(), pd.factorize(table["task"])
    styles, entries = Pens(studies, colours).style(learners, linestyle="none", markersize=4)
    sheet, worse = Panels(learners, [], None, legend, size, ax), int(table.attrs["better"] == "lower")
    ax = sheet.axes[0]
    for place, (learner, style) in enumerate(zip(learners["learner"], styles, strict=True)):
        own = (table["learner"] == learner).to_numpy()
        heights, scores = rows[own] + 0.7 * ((place + 0.5) / len(styles) - 0.5), table[own]
        ax.plot(scores["score"], heights, **style)
        ax.hlines(heights, scores["low"], scores["high"], color=style["color"], linewidth=1)
        if (lost := heights[scores["score"].isna()]).size:
            edge = ax.get_yaxis_transform()
            ax.plot([worse] * len(lost), lost, color=style["color"], transform=edge, **DIVERGED)
            entries.append(key_entry(NO_CANDIDATE, **DIVERGED))
    ax.hlines(np.arange(1, len(tasks)) - 0.5, 0, 1, "0.85", linewidth=0.6, transform=ax.get_yaxis_transform())
    bounded = table["low"][table["score"].notna()].notna()
    if bounded.any():
        entries.append(
            key_entry(f"bars: {100 * confidence:g}% {table.attrs['method']} intervals, on held-out seeds")
        )
    if not bounded.all():
        entries.append(key_entry("no bar where seeds are too few"))
    explain(ax, [*entries, key_entry(note)])
    over_seeds = "" if aggregate == "mean" else f" ({AGGREGATES[aggregate]})"
    label_rows(
        ax, table.attrs["label"] + over_seeds, [printed("task", task) for task in short_names(tasks).values()]
    )
    return sheet.finish(*studies)


def _datasets(results: Studies) -> list[xr.Dataset]:
    return [dataset for _, dataset in named_datasets(results)]
