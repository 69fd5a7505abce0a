"""A score against one parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxtd.analysis.best import best_settings
from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import Scores, read_scores
from jaxtd.analysis.settings import (
    Results,
    Where,
    as_dataset,
    groups,
    listed,
    select,
    settings_table,
    varying,
)
from jaxtd.analysis.slices import is_whole
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError
from jaxtd.plot.axes import Size, label_axes, place_along
from jaxtd.plot.choices import choose_axis, is_variant
from jaxtd.plot.effects import draw_effects, is_search
from jaxtd.plot.legends import DIVERGED, MISSING, NO_CANDIDATE, OFF_SCALE, band_entries, explain, key_entry
from jaxtd.plot.lines import Lines, lay_out
from jaxtd.plot.names import symbol, symbols
from jaxtd.plot.panels import MAX_PANELS, Panels, Split, Target, asked_for
from jaxtd.plot.ranges import within_reach, y_range
from jaxtd.plot.styles import Colours, Pens
from jaxtd.plot.view import View

MAX_BANDS = 30
CROWDED = 8  # lines in one panel, above which each learner gets its own


def sensitivity(
    dataset: Results,
    x: str | None = None,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """The parameter study: the mean score against `x`, with a line for each combination of the rest.

    Without `x`, `panels` or `ax`, a search over several parameters is drawn as by `parameter_effects`.
    """
    view = View(dataset, metric, where, colours)
    scores = read_scores(view.dataset, view.metric, statistic, aggregate, interval)
    if x is None and panels is None and ax is None and is_search(view):
        return draw_effects(view, scores, legend, size)
    x = view.choose_axis(x)
    if panels is None and ax is None:
        panels = _uncrowded(view, x)
    sheet = Panels(view.table, view.references_besides(x), panels, legend, size, ax)
    every = lay_out(sheet, view.table, x, view.random, view.pens, is_variant(view.table, x, view.references))
    _draw_scores(sheet, every, view, np.arange(len(view.table)), scores, confidence)
    for lines in every:
        label_axes(lines.ax, symbol(x), view.score_label(scores))
    return sheet.finish(view.dataset)


def best_per(
    dataset: Results,
    x: str,
    metric: str | None = None,
    *,
    show: str | None = None,
    where: Where | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
    interval: str = "adjusted",
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """For each value of `x`, the score of each learner's best setting, or that setting's parameter `show`.

    `best_per(dataset, "lam")` draws the score at the best α for each λ; `show="alpha"` draws that α.
    A square marks a best setting that lies at the edge of its range.
    """
    view = View(dataset, metric, where, colours)
    scores, x = read_scores(view.dataset, view.metric, statistic, aggregate, interval), view.choose_axis(x)
    scores.check_ranked()
    fixed = list(dict.fromkeys(["learner", *view.references, *asked_for(panels, view.table), x]))
    bests = best_settings(view.dataset, view.metric, statistic=statistic, aggregate=aggregate, by=fixed)
    winners = np.array([best.settings[0] if best.setting is None else best.setting for best in bests])
    beaten, at_edge = np.array([(best.setting is None, bool(best.edges)) for best in bests]).T
    table, tuned = view.table[fixed].iloc[winners], [name for name in view.tuned() if name not in fixed]
    edges = [name for name in tuned if any(name in best.edges for best in bests)]
    sheet = Panels(table, view.references_besides(x), panels, legend, size, ax)
    every = lay_out(sheet, table, x, view.random, view.pens, is_variant(table, x, view.references))
    if show is None:
        _draw_scores(sheet, every, view, winners, scores, confidence, hidden=beaten)
        explain(sheet.axes[0], [key_entry(f"each at its best {symbols(tuned)}")] if tuned else [])
    for lines in every:
        heights = (
            scores.centres()
            if show is None
            else place_along(lines.ax, "y", view.table[view.choose_axis(show)])
        )
        heights = np.where(beaten, np.nan, heights[winners])[lines.settings]
        if show is not None:
            lines.draw(heights)
            lines.mark(beaten[lines.settings], 1, NO_CANDIDATE, DIVERGED)
        lines.box(
            at_edge[lines.settings],
            heights,
            " or ".join(map(symbol, edges)),
        )
        label_axes(lines.ax, symbol(x), f"Best {symbol(show)}" if show else view.score_label(scores))
    return sheet.finish(view.dataset)


def diverged_share(
    dataset: Results,
    x: str | None = None,
    *,
    where: Where | None = None,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """The share of runs that diverged against `x`, with a line for each combination of the rest."""
    pens, dataset = Pens([as_dataset(dataset)], colours), select(dataset, where)
    if not is_whole(dataset):
        raise InputError("divergence is recorded for whole runs only; leave out the slice of time")
    table, tasks = pens.shortened(settings_table(dataset)), listed(dataset, "env_parameters")
    x, share = choose_axis(table, x, tasks), dataset["diverged"].values.mean(axis=1)
    sheet = Panels(table, [name for name in tasks if name != x], panels, legend, size, ax)
    for lines in lay_out(
        sheet, table, x, listed(dataset, "random_parameters"), pens, is_variant(table, x, tasks)
    ):
        lines.draw(share[lines.settings])
        lines.ax.set_ylim(-0.03, 1.03)
        lines.ax.yaxis.set_major_formatter(PercentFormatter(1))
        label_axes(lines.ax, symbol(x), "Runs that diverged")
    return sheet.finish(dataset)


def _uncrowded(view: View, x: str) -> list[str] | None:
    """Panels for each learner as well as each task, if one for each task would be crowded."""
    others = [name for name in varying(view.table) if name not in (x, *view.random)]
    tasks = [name for name in others if name in view.references]
    by = [*tasks, "learner"]
    lines, learners = (len(groups(view.table, names)) for names in (others, by))
    crowded = lines > CROWDED * len(groups(view.table, tasks)) and lines > learners
    return by if crowded and "learner" in others and learners <= MAX_PANELS else None


def _draw_scores(
    sheet: Panels,
    every: list[Lines],
    view: View,
    settings: np.ndarray,
    scores: Scores,
    confidence: float,
    hidden: np.ndarray | bool = False,
) -> None:
    """Draw the scores of `settings`, which the panels' lines number from 0."""
    scores, seeds = scores.take(settings), scores.runs.shape[1]
    bounds = np.where(hidden, np.nan, np.array(scores.interval(confidence)))
    shown = view.worth_showing(settings, bounds[0])
    sheet.limit_y([y_range(*bounds[:, rows[shown[rows]]]) for rows in sheet.rows], view.scales)
    worse, diverged, missing = int(scores.sign > 0), scores.has_diverged(), np.isnan(bounds[0])
    for lines, rows in zip(every, sheet.rows, strict=True):
        mean, shaded = bounds[0, rows], seeds > 1 and len(lines.rows) <= MAX_BANDS and shown[rows].any()
        # A band whose mean is off the scale would only flood the axes.
        visible = Interval(*np.where(shown[rows], bounds[:, rows], np.nan))
        lines.draw(within_reach(lines.ax, mean), visible if shaded else None)
        if shaded:
            meaning = f"{100 * confidence:g}% {scores.method} interval, {seeds:,} seeds"
            explain(lines.ax, band_entries(Interval(*bounds[:, rows[shown[rows]]]), seeds, meaning))
        lines.mark(diverged[rows], worse, "a run diverged", DIVERGED)
        lines.mark((missing & ~diverged)[rows], worse, "a record is missing", MISSING)
        lines.mark(
            lines.unseen(mean) & (~missing & ~diverged)[rows], worse, "off the scale", OFF_SCALE[worse]
        )
        view.warn_if_unlike(lines.ax, settings[rows])
