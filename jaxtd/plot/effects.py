"""What each parameter of a search does to the score."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxtd.analysis.scores import Scores, read_scores
from jaxtd.analysis.settings import Results, Where, applies, groups, is_numeric, numbers_in, varying
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError
from jaxtd.plot.axes import Size, label_axes, place_along
from jaxtd.plot.legends import BEST, DIVERGED, OFF_SCALE, Style, explain, key_entry
from jaxtd.plot.names import symbol
from jaxtd.plot.panels import MAX_PANELS, MOST_PANELS_ASKED, Panels
from jaxtd.plot.ranges import on_scale, within_reach, y_range
from jaxtd.plot.styles import MAX_COLOURS, Colours
from jaxtd.plot.view import View

MAX_BINS, DRAWS_IN_A_BIN = 5, 10
DOT: Style = {"marker": ".", "markersize": 6, "linestyle": "none", "alpha": 0.4, "markeredgewidth": 0}
LEADERS: Style = {"marker": "o", "markersize": 3.5, "linestyle": "-"}
MEDIANS: Style = {"marker": "_", "linestyle": "--", "linewidth": 1.1}


def parameter_effects(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    colours: Colours = None,
    legend: str | None = "auto",
    size: Size | None = None,
) -> Axes:
    """A panel for each parameter of a search, and a row of them for each task.

    Each setting is a dot. Lines join the best and the median score at each of the parameter's values, or
    among neighbouring draws of a random search. A parameter whose lines are level matters little.
    """
    view = View(dataset, metric, where, colours)
    if not view.tuned():
        raise InputError("no learner has several values of a parameter here; compare them with sensitivity")
    return draw_effects(view, read_scores(view.dataset, view.metric, statistic, aggregate), legend, size)


def is_search(view: View) -> bool:
    """Whether lines against one parameter would hide the others' effects, or be too many to tell apart."""
    tuned, tasks = view.tuned(), len(groups(view.table, view.references))
    if tasks > MAX_PANELS or tasks * len(tuned) > MOST_PANELS_ASKED:
        return False
    for rows in groups(view.table, ["learner", *view.references]):
        own = view.table[tuned].iloc[rows]
        swept = varying(own)
        others = [name for name in swept if name != view.choose_axis(None)]
        if len(swept) > 2 or len(groups(own, others)) > MAX_COLOURS:
            return True
        if len(set(swept) & set(view.random)) > 1:
            return True
    return False


def draw_effects(view: View, scores: Scores, legend: str | None, size: Size | None) -> Axes:
    """The figure of `parameter_effects`."""
    table, names = view.table, _chosen_freely(view)
    tasks = [name for name in varying(table) if name in view.references]
    sheet = Panels(table, view.references, tasks, legend, size, None, across=len(names))
    mean = np.where(scores.has_diverged(), scores.sign * np.inf, scores.centres())
    shown, loss = view.worth_showing(np.arange(len(table)), mean), scores.losses()
    sheet.limit_y([y_range(*[mean[rows[shown[rows]]]] * 3) for rows in sheet.rows], view.scales)

    learners = table[["learner"]].drop_duplicates()
    styles, entries = view.pens.style(learners)
    inks = {learner: style["color"] for learner, style in zip(learners["learner"], styles, strict=True)}
    explain(sheet.axes[0], entries if len(learners) > 1 else [])
    for panel, (ax, rows) in enumerate(sheet):
        name = names[panel % len(names)]
        x = np.full(len(table), np.nan)
        if (having := rows[applies(table[name])[rows]]).size:
            x[having] = place_along(ax, "x", table[name].iloc[having])
        for own in groups(table.iloc[having], ["learner"]) if having.size else []:
            own, ink = having[own], inks[table["learner"].iloc[having[own[0]]]]
            _draw_settings(ax, x[own], mean[own], scores.has_diverged()[own], int(scores.sign > 0), ink)
            bins = _bins(x[own], name in view.random)
            pen: Style = {"color": ink} if is_numeric(table[name]) else {"color": ink, "linestyle": "none"}
            _draw_medians(ax, x[own], np.nan_to_num(mean[own], nan=scores.sign * np.inf), bins, pen)
            if scores.better != "none":
                rivals = rows[table["learner"].values[rows] == table["learner"].values[own[0]]]
                _draw_best(ax, x[own], mean[own], loss[own], bins, pen, loss[rivals].min())
        label_axes(ax, symbol(name), view.score_label(scores))
    explain(sheet.axes[0], [key_entry(f"each setting scored on {scores.runs.shape[1]:,} seeds")])
    return sheet.finish(view.dataset)


def _chosen_freely(view: View) -> list[str]:
    """The tuned parameters, but for those that only come with a named choice, as a credit's defaults do."""
    table, kept = view.table, list[str]()
    for name in view.tuned():
        having = table[applies(table[name])]
        choices = [["learner", other] for other in kept if numbers_in(having[other]).isna().all()]
        if not any(len(groups(having, [*by, name])) == len(groups(having, by)) for by in choices):
            kept.append(name)
    return kept


def _bins(x: np.ndarray, is_random: bool) -> list[np.ndarray]:
    """The settings at each value from left to right, or equal shares of random draws."""
    order = np.argsort(x, kind="stable")
    if is_random and len(np.unique(x)) > 2:
        return np.array_split(order, int(np.clip(len(x) // DRAWS_IN_A_BIN, 2, MAX_BINS)))
    return [order[rows] for rows in groups(pd.DataFrame({"x": x[order]}), ["x"])]


def _draw_settings(
    ax: Axes, x: np.ndarray, mean: np.ndarray, diverged: np.ndarray, edge: int, ink: str
) -> None:
    seen = on_scale(ax, mean)
    ax.plot(x[seen], mean[seen], color=ink, **DOT)
    explain(ax, [key_entry("a setting", **DOT)])
    for marked, meaning, look in (
        (diverged, "a run diverged", DIVERGED | {"markersize": 4}),
        (~seen & ~diverged, "off the scale or no score", OFF_SCALE[edge]),
    ):
        if marked.any():
            places = np.unique(x[marked])
            ax.plot(places, np.full(len(places), edge), color=ink, transform=ax.get_xaxis_transform(), **look)
            explain(ax, [key_entry(meaning, **look)])


def _draw_medians(ax: Axes, x: np.ndarray, mean: np.ndarray, bins: list[np.ndarray], pen: Style) -> None:
    heights = within_reach(ax, mean)
    ax.plot(
        [np.median(x[rows]) for rows in bins], [np.median(heights[rows]) for rows in bins], **MEDIANS | pen
    )
    explain(ax, [key_entry("the median", **MEDIANS)])


def _draw_best(
    ax: Axes,
    x: np.ndarray,
    mean: np.ndarray,
    loss: np.ndarray,
    bins: list[np.ndarray],
    pen: Style,
    least: float,
) -> None:
    leaders = [rows[np.argmin(loss[rows])] for rows in bins]
    heights = within_reach(ax, np.where(np.isfinite(loss), mean, np.nan))
    ax.plot(x[leaders], heights[leaders], **LEADERS | pen)
    star: Style = BEST | {"color": pen["color"], "zorder": 3}
    if loss.min() == least:  # The best setting of all may lack this parameter.
        ax.plot(x[np.argmin(loss)], heights[np.argmin(loss)], **star)
    explain(ax, [key_entry("the best at each value", **LEADERS), key_entry("the best of all", **BEST)])
