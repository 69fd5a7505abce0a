"""A score against two parameters."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from jaxtd.analysis.scores import read_scores
from jaxtd.analysis.settings import Results, Where, applies, is_numeric, varying
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import InputError
from jaxtd.plot.axes import Size, label_axes, name_ticks, place_along
from jaxtd.plot.choices import best_of_each, choose_axis
from jaxtd.plot.legends import BEST, COLOURS, DIVERGED, NO_VALUE, Style, add_colour_bar, explain, key_entry
from jaxtd.plot.names import symbol, symbols
from jaxtd.plot.panels import Panels, Split, Target
from jaxtd.plot.view import View

FAILED: Style = DIVERGED | {"color": COLOURS[1], "markersize": 4}


def heat_map(
    dataset: Results,
    x: str,
    y: str,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """The mean score for each `x` and `y`, at the best values of any other parameters. Brighter is better."""
    view = View(dataset, metric, where)
    placed = applies(view.table[choose_axis(view.table, x)]) & applies(view.table[choose_axis(view.table, y)])
    if x == y or not placed.any():
        raise InputError(f"a heat map needs two parameters that some setting has together, not {x} and {y}")
    view = View(view.dataset.isel(setting=placed), view.metric)
    scores, table = read_scores(view.dataset, view.metric, statistic, aggregate), view.table
    sheet = Panels(table, view.references_besides(x, y), panels, legend, size, ax)
    loss, diverged = scores.losses(), scores.has_diverged()
    mean = np.where(diverged, np.nan, scores.centres())
    shades = colormaps["viridis_r" if scores.better == "lower" else "viridis"].with_extremes(bad=NO_VALUE)
    scattered = {x, y} & set(view.random)
    for axes, rows in sheet:
        rest = [name for name in varying(table.iloc[rows]) if name not in (x, y)]
        if unranked := [n for n in rest if n in ("learner", *view.references) or scores.better == "none"]:
            raise InputError(
                f"the settings also differ in {', '.join(unranked)}; choose one with `where`, or use `panels`"
            )
        cells = rows[best_of_each(table.iloc[rows], [x, y], loss[rows])]
        shown = mean[cells][view.worth_showing(cells, mean[cells])]
        colours = ScalarMappable(
            Normalize(shown.min(), shown.max()) if shown.size else Normalize(0, 1), shades
        )
        add_colour_bar(axes, colours, view.score_label(scores), mean[cells])
        draw = _draw_points if scattered else _draw_cells
        across, up = draw(axes, table[x].iloc[cells], table[y].iloc[cells], mean[cells], colours)

        apart = [name for name in (x, y) if name in view.references]
        best = best_of_each(table.iloc[cells], apart, loss[cells])
        best = best[loss[cells][best] < np.inf] if scores.better != "none" and len(apart) < 2 else best[:0]
        starred = f"best for each {symbols(apart)}" if apart else "best"
        for marked, meaning, look in (best, starred, BEST), (diverged[cells], "a run diverged", FAILED):
            if len(across[marked]):
                axes.plot(across[marked], up[marked], **look)
                explain(axes, [key_entry(meaning, **look)])
        if rest and not scattered:
            explain(axes, [key_entry(f"each at its best {symbols(rest)}")])
        view.warn_if_unlike(axes, cells)
        label_axes(axes, symbol(x), symbol(y))
    return sheet.finish(view.dataset)


def _draw_cells(
    ax: Axes, x: pd.Series, y: pd.Series, mean: np.ndarray, colours: ScalarMappable
) -> tuple[np.ndarray, np.ndarray]:
    (across, columns), (up, rows) = (pd.factorize(side, sort=is_numeric(side)) for side in (x, y))
    image = np.zeros((len(rows), len(columns), 4))
    image[up, across] = colours.to_rgba(_clipped(mean, colours))
    ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    name_ticks(ax.xaxis, pd.Series(columns, name=x.name))
    name_ticks(ax.yaxis, pd.Series(rows, name=y.name))
    return across, up


def _draw_points(
    ax: Axes, x: pd.Series, y: pd.Series, mean: np.ndarray, colours: ScalarMappable
) -> tuple[np.ndarray, np.ndarray]:
    across, up = place_along(ax, "x", x), place_along(ax, "y", y)
    ax.scatter(across, up, c=colours.to_rgba(_clipped(mean, colours)), linewidths=0)
    return across, up


def _clipped(mean: np.ndarray, colours: ScalarMappable) -> np.ndarray:
    return np.clip(mean, *colours.get_clim())
