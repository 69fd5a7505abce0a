"""A study's settings, dealt out to panels that share a legend."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxtd.analysis.settings import groups, is_unfinished, values_of, varying
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.axes import PLAIN, Size, fit, label_axes, letters, new_figure, title_axes, type_size
from jaxtd.plot.legends import PLACES, place_legend, redraw_legend
from jaxtd.plot.names import caption, powers_in
from jaxtd.plot.ranges import Range

Target = Axes | Sequence[Axes] | np.ndarray | None
Split = str | Sequence[str] | None

MAX_PANELS = 12
MOST_PANELS_ASKED = 64
PANEL_SIZE = (4.0, 2.9)
NARROWEST_PANEL = 1.6


class _Refitting(Figure):
    """A figure whose labels and legends follow a change of its size."""

    def set_size_inches(self, *size: Any, **options: Any) -> None:
        before = self.get_size_inches()
        super().set_size_inches(*size, **options)
        for ax in self.axes if not np.allclose(before, self.get_size_inches(), rtol=0.05) else ():
            label_axes(ax, ax.get_xlabel(), ax.get_ylabel())
            redraw_legend(ax)


class Panels:
    """Axes for each combination of the columns `by`, with the rows of `table` that belong there.

    By default these are the `references`: the tasks, and whatever else makes scores unlike. Each
    combination gets `across` axes side by side.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        references: list[str],
        by: Split,
        legend: str | None,
        size: Size | None,
        ax: Target,
        across: int = 1,
    ) -> None:
        self._legend, self._table = check_choice("legend", legend, PLACES), table
        self._own, given = ax is None, np.ravel(np.array(ax, object)).tolist()
        if not self._own and size is not None:
            raise InputError("size is for a new figure, and ax already has one; give only one of them")
        if by is None:
            self.by = [] if isinstance(ax, Axes) else [name for name in varying(table) if name in references]
            while self._own and len(groups(table, self.by)) > MAX_PANELS:
                self.by.pop()
        else:
            self.by = asked_for(by, table)
        self.rows = [rows for rows in groups(table, self.by) for _ in range(across)]
        if len(self.rows) > MOST_PANELS_ASKED:
            raise InputError(
                f"{len(self.rows):,} panels are more than {MOST_PANELS_ASKED}; choose some with `where`"
            )
        in_a_row = table[self.by[-1]].nunique() if len(self.by) > 1 and across == 1 else across
        self.axes: list[Axes] = _new_axes(len(self.rows), in_a_row, size) if self._own else given
        if len(self.axes) != len(self.rows):
            raise InputError(f"ax holds {len(self.axes)} axes for {len(self.rows)} panels; give one for each")

    def __iter__(self) -> Iterator[tuple[Axes, np.ndarray]]:
        return zip(self.axes, self.rows, strict=True)

    def limit_y(self, ranges: Sequence[Range], scales: list[str]) -> None:
        """Give each panel its range. Those that agree in the columns `scales` share one."""
        firsts = self._table.iloc[[rows[0] for rows in self.rows]]
        for alike in groups(firsts, [name for name in self.by if name in scales]):
            ends = np.ravel([ranges[panel] for panel in alike if ranges[panel] is not None])
            for panel in alike:
                ax = self.axes[panel]
                if self._own and panel != alike[0]:
                    ax.sharey(self.axes[alike[0]])
                ax.set_ylim((ends.min(), ends.max()) if ends.size else (0, 1))
                if ranges[panel] is None:
                    ax.tick_params(left=False, labelleft=False)
                    ax.text(0.5, 0.5, "No finite values", ha="center", color="0.4", transform=ax.transAxes)

    def finish(self, *studies: xr.Dataset) -> Axes:
        """Add the titles, the legend and any warning; return the first axes."""
        for ax, rows in self:
            if self.by:
                title_axes(ax, values_of(self._table[self.by], rows[0]), powers_in(self._table[self.by]))
            if any(map(is_unfinished, studies)):
                _mark_unfinished(ax, next(filter(is_unfinished, studies)))
        if self._own:
            _drop_repeated_labels(self.axes)
            self._name_what_all_share()
        place_legend(self.axes, self._legend)
        return self.axes[0]

    def _name_what_all_share(self) -> None:
        figure: Any = self.axes[0].figure
        shared = self._table.drop(columns=[*varying(self._table), *self.by])
        if len(self._table) > 1 and (title := caption(values_of(shared, 0), powers_in(shared))):
            points = type_size(self.axes[0])
            figure.suptitle(fit(title, letters(figure.get_figwidth(), points)), size=points, **PLAIN)


def asked_for(by: Split, table: pd.DataFrame) -> list[str]:
    """The columns that the keyword `panels` names."""
    return [
        check_choice("parameter", name, table.columns) for name in ([by] if isinstance(by, str) else by or ())
    ]


def _new_axes(count: int, in_a_row: int, size: Size | None) -> list[Axes]:
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    if 1 < in_a_row < count and count % in_a_row == 0:
        columns = in_a_row
    if size is None and count > 1:
        size = (PANEL_SIZE[0] * columns, PANEL_SIZE[1] * math.ceil(count / columns) + 0.8)
    figure = new_figure(size, _Refitting)
    width, height = figure.get_size_inches()
    if width / columns < NARROWEST_PANEL:  # Then make the panels as near to their usual shape as can be.
        columns = int(np.clip(round(math.sqrt(0.75 * count * width / height)), 1, columns))
    return [figure.add_subplot(math.ceil(count / columns), columns, place + 1) for place in range(count)]


def _drop_repeated_labels(axes: list[Axes]) -> None:
    grid: Any = axes[0].get_gridspec()
    label = axes[0].yaxis.label
    too_long = grid.nrows > 1 and label.get_text().count("\n") > 1
    if too_long:
        figure: Any = axes[0].figure
        text = fit(str(label.get_label()), letters(figure.get_figheight(), type_size(axes[0])))
        figure.supylabel(text, size=type_size(axes[0]), multialignment="center", **PLAIN)
    for place, ax in enumerate(axes):
        if too_long or place % grid.ncols:
            ax.set_ylabel("")
        if place + grid.ncols < len(axes) and ax.get_xlabel() == axes[place + grid.ncols].get_xlabel():
            ax.set_xlabel("")


def _mark_unfinished(ax: Axes, dataset: xr.Dataset) -> None:
    """Say so above the title, where it covers no data and no choice of legend or title can remove it."""
    planned = json.loads(dataset.attrs["study"])["seeds"]
    text = f"Unfinished: {dataset.sizes['seed']:,} of {planned:,} seeds"
    ax.annotate(
        text, (0.5, 1), xycoords=ax.title, ha="center", va="bottom", color="#B00020", size=type_size(ax)
    )
