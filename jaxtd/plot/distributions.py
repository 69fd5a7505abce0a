"""How the runs' scores are spread."""

import numpy as np
from matplotlib.axes import Axes

from jaxtd.analysis.scores import read_scores
from jaxtd.analysis.settings import Results, Where, values_of, varying
from jaxtd.analysis.statistics import Statistic
from jaxtd.checks import check_integer
from jaxtd.plot.axes import Size, label_rows, type_size
from jaxtd.plot.legends import Style, explain, key_entry
from jaxtd.plot.names import caption
from jaxtd.plot.panels import Panels, Split, Target
from jaxtd.plot.styles import Colours
from jaxtd.plot.view import View

MAX_DOTS = 500
GOLDEN = (5**0.5 - 1) / 2  # Its multiples scatter evenly, and the same way each time.


def score_distribution(
    dataset: Results,
    metric: str | None = None,
    *,
    where: Where | None = None,
    statistic: Statistic | None = None,
    max_settings: int = 6,
    colours: Colours = None,
    legend: str | None = "auto",
    panels: Split = None,
    size: Size | None = None,
    ax: Target = None,
) -> Axes:
    """A row for each setting, with a dot for each run's score and a box for their quartiles and range.

    Of more than `max_settings`, the best of each family is drawn.
    """
    view = View(dataset, metric, where, colours)
    scores = read_scores(view.dataset, view.metric, statistic)
    sheet, seeds = Panels(view.table, view.references, panels, legend, size, ax), scores.runs.shape[1]
    dots = "a dot for each run" if seeds <= MAX_DOTS else f"dots: the first {MAX_DOTS} of {seeds:,} runs"
    most = check_integer("max_settings", max_settings, 1)
    for axes, settings, styles, _ in view.few(sheet, statistic, most, in_legend=False):
        table = view.table.iloc[settings]
        table = table[varying(table) or [name for name in table.columns if name not in sheet.by]]
        names = [caption(values_of(table, row), view.pens.powers) for row in range(len(table))]
        for row, (setting, style) in enumerate(zip(settings, styles, strict=True)):
            _draw_row(axes, row, scores.runs[setting], scores.diverged[setting], style["color"])
        explain(axes, [key_entry(dots), key_entry("boxes: quartiles and range")])
        label_rows(axes, view.score_label(scores), names)
    return sheet.finish(view.dataset)


def _draw_row(ax: Axes, row: int, runs: np.ndarray, diverged: np.ndarray, colour: str) -> None:
    scored = np.isfinite(runs) & ~diverged.astype(bool)
    dots = runs[:MAX_DOTS][scored[:MAX_DOTS]]
    heights = row + 0.6 * (np.arange(1, len(dots) + 1) * GOLDEN % 1 - 0.5)
    ax.scatter(
        dots, heights, s=np.clip(600 / max(len(dots), 1), 4, 20), color=colour, alpha=0.6, linewidths=0
    )
    if scored.all():
        low, first, median, third, high = np.quantile(runs, np.linspace(0, 1, 5))
        pen: Style = {"color": "0.15", "linewidth": 0.8}
        ax.hlines([row, row], [low, third], [first, high], **pen)
        ax.hlines([row - 0.2, row + 0.2], first, third, **pen)
        ax.vlines([first, median, third], row - 0.2, row + 0.2, **pen)
        return
    # Quartiles of the rest would flatter the setting, so count what is left out.
    counts = {
        "diverged": np.count_nonzero(diverged),
        "without a score": np.sum(~scored & ~diverged.astype(bool)),
    }
    text = ", ".join(f"{count:,} of {len(runs):,} {what}" for what, count in counts.items() if count)
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1}
    look: Style = {"ha": "right", "va": "center", "size": type_size(ax) - 1, "bbox": box}
    ax.text(1, row, text, transform=ax.get_yaxis_transform(), **look)
