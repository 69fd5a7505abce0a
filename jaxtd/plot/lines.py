"""Settings laid out against one parameter."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxtd.analysis.samples import Interval
from jaxtd.analysis.settings import groups, is_numeric, numbers_in, varying
from jaxtd.plot.axes import is_narrow, place_along
from jaxtd.plot.choices import evenly, has_range
from jaxtd.plot.legends import BAND_OPACITY, Style, explain, key_entry, mark_at_edge
from jaxtd.plot.panels import Panels
from jaxtd.plot.ranges import on_scale
from jaxtd.plot.styles import Pens

MAX_LINES = 100


class Lines:
    """Settings laid out along the x axis, in a line for each combination of the other parameters.

    Names and random draws have no neighbours to join, so they are drawn as points. A line that lacks the
    parameter on the x axis is level.
    """

    def __init__(
        self, ax: Axes, table: pd.DataFrame, settings: np.ndarray, x: str, random: list[str], as_names: bool
    ) -> None:
        self.ax, self.settings, table = ax, settings, table.iloc[settings]
        scattered = [name for name in varying(table) if name in random]
        as_names = as_names or not is_numeric(table[x])
        self.joined = not as_names and not scattered and table[x].nunique() > 1
        self.x = place_along(ax, "x", table[x], as_names).copy()
        every = groups(
            table, [name for name in table.columns if name == "learner" or name not in (x, *random)]
        )
        self.rows = [every[line][np.argsort(self.x[every[line]])] for line in evenly(len(every), MAX_LINES)]
        self.styles: list[Style] = []
        if len(every) > MAX_LINES:
            explain(ax, [key_entry(f"{MAX_LINES} of {len(every):,} lines")])
        if as_names:
            for rows in groups(table, [x]):  # Side by side, so that they do not hide each other.
                self.x[rows] += min(0.6, 0.15 * len(rows)) * ((np.arange(len(rows)) + 0.5) / len(rows) - 0.5)
        # Settings without a finite score still belong on the axis.
        self._last = np.fmax.reduce(self.x) if np.isfinite(self.x).any() else 0
        if np.isnan(self.x).all():
            ax.set_xticks([])
        ax.update_datalim([(np.fmin.reduce(self.x, initial=self._last), 1), (self._last, 1)], updatey=False)

    def draw(self, y: np.ndarray, band: Interval | None = None) -> None:
        """Draw a value for each of the panel's settings."""
        for rows, style in zip(self.rows, self.styles, strict=True):
            level, rows = rows[np.isnan(self.x[rows])], rows[~np.isnan(self.x[rows])]
            size = (3.5 if self.joined else 5) * (0.75 if is_narrow(self.ax) else 1)
            if len(rows):
                self.ax.plot(self.x[rows], y[rows], markersize=size if len(rows) <= 25 else size / 2, **style)
            shade: Style = {"color": style["color"], "alpha": BAND_OPACITY, "linewidth": 0}
            if band is not None and self.joined and len(rows) > 1:
                self.ax.fill_between(self.x[rows], band.low[rows], band.high[rows], **shade)
            elif band is not None:
                bar: Style = shade | {"linewidth": 5}
                self.ax.vlines(self.x[rows], band.low[rows], band.high[rows], **bar)
            for row in level[np.isfinite(y[level])]:
                plain: Style = style | {
                    "marker": "none",
                    "linestyle": style["linestyle"] if self.joined else "-",
                }
                self.ax.axhline(y[row], **plain)
                if band is not None and np.isfinite(band.low[row]):
                    self.ax.axhspan(band.low[row], band.high[row], **shade)

    def unseen(self, y: np.ndarray) -> np.ndarray:
        """The settings beyond the y axis, except on lines that can be seen to leave it."""
        beyond = ~on_scale(self.ax, y)
        for rows in self.rows:
            if self.joined and not beyond[rows].all():
                beyond[rows] = False
        return beyond

    def mark(self, marked: np.ndarray, edge: int, meaning: str, look: Style) -> None:
        """Mark settings along the bottom (0) or top (1) edge. Neighbours share one mark, and a thin line."""
        if is_narrow(self.ax):
            look = look | {"markersize": 0.65 * look["markersize"]}
        hit = [
            (rows, style) for rows, style in zip(self.rows, self.styles, strict=True) if marked[rows].any()
        ]
        for number, (rows, style) in enumerate(hit):
            # Each line gets a lane, so that one's marks do not hide another's.
            height = abs(edge - number * min(0.025, 0.1 / len(hit)))
            pen: Style = look | {"color": style["color"], "transform": self.ax.get_xaxis_transform()}
            places, where = np.nan_to_num(self.x[rows], nan=self._last), np.flatnonzero(marked[rows])
            if self.joined:
                pen |= {"linestyle": ":", "linewidth": 0.8, "markevery": [0]}
            for stretch in (
                np.split(where, np.flatnonzero(np.diff(where) > 1) + 1) if self.joined else [where]
            ):
                self.ax.plot(places[stretch], np.full(len(stretch), height), **pen)
        explain(self.ax, [key_entry(meaning, **look)] if hit else [])

    def box(self, marked: np.ndarray, y: np.ndarray, what: str) -> None:
        """Mark the best settings whose parameters `what` lie at the edge of their range."""
        mark_at_edge(self.ax, np.nan_to_num(self.x[marked], nan=self._last), y[marked], what)


def lay_out(
    panels: Panels, table: pd.DataFrame, x: str, random: list[str], pens: Pens, as_names: bool
) -> list[Lines]:
    """Each panel's lines, styled alike in all panels."""
    if has_range(table[x]) and not is_numeric(table[x]):  # A name among the numbers becomes a level line.
        numbers = numbers_in(table[x])
        table = table.assign(**{x: numbers, f"{x}_": table[x].where(numbers.isna(), "")})
    every = [Lines(ax, table, settings, x, random, as_names) for ax, settings in panels]
    firsts = [lines.settings[rows[0]] for lines in every for rows in lines.rows]
    # Against the learner itself, each point still takes its learner's colour.
    keys = table.drop(
        columns=[name for name in (x, *random) if name not in ("learner", *panels.by)], errors="ignore"
    )
    stroke = {} if any(lines.joined for lines in every) else {"linestyle": "none"}
    styles, entries = pens.style(keys.iloc[firsts], panels.by, **stroke)
    for lines in every:
        own, styles = styles[: len(lines.rows)], styles[len(lines.rows) :]
        lines.styles = own if lines.joined else [style | {"linestyle": "none"} for style in own]
    explain(panels.axes[0], entries)
    return every
