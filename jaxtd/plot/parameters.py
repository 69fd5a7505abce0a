"""A score against one parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import Scores, read_scores
from jaxtd.analysis.settings import Results, Where, as_dataset, listed, select, settings_table, varying
from jaxtd.analysis.slices import is_whole
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError
from jaxtd.plot.axes import Size, label_axes, place_along
from jaxtd.plot.choices import best_of_each, choose_axis
from jaxtd.plot.legends import DIVERGED, MISSING, NO_CANDIDATE, OFF_SCALE, band_entries, explain, key_entry
from jaxtd.plot.lines import Lines, lay_out
from jaxtd.plot.names import symbol, symbols
from jaxtd.plot.panels import Panels, Split, Target, asked_for
from jaxtd.plot.ranges import limit_y, within_reach
from jaxtd.plot.styles import Colours, Pens
from jaxtd.plot.view import View

MAX_BANDS = 30


def sensitivity(
    dataset: Results,
    x: str | None = None,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    confidence: float = 0.95,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """The parameter study: the mean score against `x`, with a line for each combination of the rest."""
    view = View(dataset, metric, where, colours)
    scores, x = read_scores(view.dataset, view.metric, statistic, aggregate), view.choose_axis(x)
    sheet = Panels(view.table, view.references_besides(x), panels, legend, size, ax)
    for lines in lay_out(sheet, view.table, x, listed(view.dataset, "random_parameters"), view.pens):
        _draw_scores(lines, view, lines.settings, scores, confidence)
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
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """For each value of `x`, the score of each learner's best setting, or that setting's parameter `show`.

    `best_per(dataset, "lam")` draws the score at the best α for each λ; `show="alpha"` draws that α.
    """
    view = View(dataset, metric, where, colours)
    scores, x = read_scores(view.dataset, view.metric, statistic, aggregate), view.choose_axis(x)
    scores.check_ranked()
    fixed = list(dict.fromkeys(["learner", *view.references, *asked_for(panels, view.table), x]))
    loss = scores.losses()
    winners = best_of_each(view.table, fixed, loss)
    table = view.table[fixed].iloc[winners]
    sheet = Panels(table, view.references_besides(x), panels, legend, size, ax)
    for lines in lay_out(sheet, table, x, listed(view.dataset, "random_parameters"), view.pens):
        settings = winners[lines.settings]
        beaten = np.isinf(loss[settings])
        if show is None:
            _draw_scores(lines, view, settings, scores, confidence, hidden=beaten)
            tuned = [name for name in varying(view.table) if name not in fixed]
            explain(lines.ax, [key_entry(f"each at its best {symbols(tuned)}")] if tuned else [])
        else:
            values = place_along(lines.ax, "y", view.table[view.choose_axis(show)])[settings]
            lines.draw(np.where(beaten, np.nan, values))
            lines.mark(beaten, 1, NO_CANDIDATE, DIVERGED)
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
    table, tasks = settings_table(dataset), listed(dataset, "env_parameters")
    x, share = choose_axis(table, x, tasks), dataset["diverged"].values.mean(axis=1)
    sheet = Panels(table, [name for name in tasks if name != x], panels, legend, size, ax)
    for lines in lay_out(sheet, table, x, listed(dataset, "random_parameters"), pens):
        lines.draw(share[lines.settings])
        lines.ax.set_ylim(-0.03, 1.03)
        lines.ax.yaxis.set_major_formatter(PercentFormatter(1))
        label_axes(lines.ax, symbol(x), "Runs that diverged")
    return sheet.finish(dataset)


def _draw_scores(
    lines: Lines,
    view: View,
    settings: np.ndarray,
    scores: Scores,
    confidence: float,
    hidden: np.ndarray | bool = False,
) -> None:
    scores, seeds = scores.take(settings), scores.runs.shape[1]
    band = Interval(*(np.where(hidden, np.nan, bound) for bound in scores.interval(confidence)))
    shown = view.worth_showing(settings, band.mean)
    shaded = seeds > 1 and len(lines.rows) <= MAX_BANDS and shown.any()
    # A band whose mean is off the scale would only flood the axes.
    visible = Interval(*(np.where(shown, bound, np.nan) for bound in band))
    limit_y(lines.ax, *(bound[shown] for bound in band))
    lines.draw(within_reach(lines.ax, band.mean), visible if shaded else None)
    if shaded:
        meaning = f"{100 * confidence:g}% confidence interval, {seeds:,} seeds"
        explain(lines.ax, band_entries(Interval(*(bound[shown] for bound in band)), seeds, meaning))
    worse, diverged, missing = int(scores.sign > 0), scores.has_diverged(), np.isnan(band.mean)
    lines.mark(diverged, worse, "a run diverged", DIVERGED)
    lines.mark(missing & ~diverged, worse, "a record is missing", MISSING)
    lines.mark(lines.unseen(band.mean) & ~missing & ~diverged, worse, "off the scale", OFF_SCALE[worse])
    view.warn_if_unlike(lines.ax, settings)
