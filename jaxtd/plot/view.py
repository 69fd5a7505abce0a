"""The part of a study that one figure shows."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxtd.analysis.best import best_settings
from jaxtd.analysis.samples import AGGREGATES
from jaxtd.analysis.scores import Scores, check_scalar, choose_metric, direction, read_scores, scalar_metrics
from jaxtd.analysis.settings import (
    Results,
    Where,
    applies,
    as_dataset,
    contest_columns,
    groups,
    listed,
    select,
    settings_table,
    task_rows,
    values_of,
    varying,
)
from jaxtd.analysis.slices import is_whole, record_spans, time_name
from jaxtd.analysis.statistics import Statistic
from jaxtd.plot.choices import choose_axis, few_settings
from jaxtd.plot.legends import Style, add_inner_legend, explain, key_entry
from jaxtd.plot.names import caption, symbols
from jaxtd.plot.panels import Panels
from jaxtd.plot.ranges import untrained_score, worth_showing
from jaxtd.plot.styles import Colours, Pens, differing_by_panel


class Chosen(NamedTuple):
    """The settings that one panel shows."""

    ax: Axes
    settings: np.ndarray
    styles: list[Style]
    at_edge: np.ndarray  # whether each was chosen as a best, and lies at the edge of the range tried


class View:
    """The settings that match `where`, on one metric.

    Its `references` are the columns of `table` across which scores are never ranked: the task's, and what
    the metric is measured against, such as γ. Its `scales` are those that also need y axes of their own,
    as the variants of one task do not.
    """

    def __init__(
        self,
        results: Results,
        metric: str | None,
        where: Where | None = None,
        colours: Colours = None,
        *,
        vector: bool = False,
    ) -> None:
        self.pens, self.dataset = Pens([as_dataset(results)], colours), select(results, where)
        self.metric = choose_metric(self.dataset, metric)
        if not vector:
            check_scalar(self.dataset, self.metric)
            self.dataset = _on_tasks_that_record(self.dataset, self.metric)
        self.table = self.pens.shortened(settings_table(self.dataset, self.metric))
        self.references = [name for name in contest_columns(self.dataset, self.metric) if name != "learner"]
        variants = [
            name for name in listed(self.dataset, "env_parameters") if name not in ("env", "id", "file")
        ]
        units = "gamma", "cumulant", "discount"
        self.scales = [name for name in self.references if name not in variants or name.endswith(units)]
        self.random = listed(self.dataset, "random_parameters")
        about = self.dataset[f"{self.metric}_average"].attrs
        self.label, self.better = about["long_name"], direction(self.dataset, self.metric)

    def choose_axis(self, x: str | None) -> str:
        """`x`, or by default the swept parameter that suits the x axis best."""
        if x is not None:
            return choose_axis(self.table, x)
        # A parameter that only comes with its learner or task, as in a table of winners, is no axis.
        # Nor is one that only some of the tasks have.
        of_all_tasks = [name for name in self.references if applies(self.table[name]).all()]
        swept = [
            name for name in settings_table(self.dataset) if name in ("learner", *of_all_tasks, *self.tuned())
        ]
        return choose_axis(self.table[swept], None, self.references)

    def tuned(self) -> list[str]:
        """The parameters that have several values for one learner on one task."""
        contest = ["learner", *self.references]
        count = len(groups(self.table, contest))
        return [
            name for name in varying(self.table) if len(groups(self.table, list({*contest, name}))) > count
        ]

    def score_label(self, scores: Scores) -> str:
        """The text for an axis of scores."""
        over_seeds = "" if scores.aggregate == "mean" else f" ({AGGREGATES[scores.aggregate]})"
        starts, ends, _ = record_spans(self.dataset)
        span = f"{time_name(self.dataset)}s {starts[0] + 1:,} to {ends[-1]:,}"
        if scores.statistic == "average":
            over_time = f"averaged over {'the run' if is_whole(self.dataset) else span}"
        else:
            over_time = scores.statistic + ("" if is_whole(self.dataset) else f" of {span}")
        return f"{self.label}{over_seeds}, {over_time}"

    def references_besides(self, *names: str) -> list[str]:
        """Those that are not on an axis."""
        return [name for name in self.references if name not in names]

    def worth_showing(self, settings: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Which of these settings' values an axis should span, each judged beside those like it."""
        shown = np.zeros(values.shape, bool)
        diverged = self.dataset["diverged"].values[settings].any(axis=1)
        for rows in groups(self.table.iloc[settings], self.references):
            untrained = untrained_score(self.dataset, self.metric, settings[rows])
            shown[rows] = worth_showing(values[rows], diverged[rows], untrained, self.better)
        return shown

    def warn_if_unlike(self, ax: Axes, settings: np.ndarray) -> None:
        """Say so if one task's scores on the same axes are measured against different things."""
        bases = self.references_besides(*listed(self.dataset, "env_parameters"))
        if unlike := varying(self.table[bases].iloc[settings]):
            explain(ax, [key_entry(f"scores for different {symbols(unlike)} are not comparable")])

    def few(
        self, panels: Panels, statistic: Statistic | None, most: int, in_legend: bool = True
    ) -> list[Chosen]:
        """Each panel's axes, at most `most` settings that stand for all of its own, and their styles."""
        chosen, loss = list(panels.rows), np.full(len(self.table), np.inf)
        crowded = [place for place, rows in enumerate(chosen) if len(rows) > most]
        scalars, metric = scalar_metrics(self.dataset), self.metric
        if (crowded or statistic is not None) and scalars:
            # A vector ranks nothing, so the study's default score chooses among its settings.
            metric = metric if metric in scalars else choose_metric(self.dataset, None)
            if direction(self.dataset, metric) != "none":
                loss = read_scores(self.dataset, metric, statistic).losses()
        notes, at_edge = [], np.zeros(len(self.table), bool)
        for place in crowded:
            rows = chosen[place]
            few, how, by = few_settings(self.table.iloc[rows], self.references, self.random, loss[rows], most)
            chosen[place] = rows[few]
            notes.append(how)
            if by:
                is_whole = np.array_equal(rows, range(len(self.table)))  # Selecting would copy every run.
                runs = self.dataset if is_whole else self.dataset.isel(setting=rows)
                bests = best_settings(runs, metric, statistic=statistic, by=by)
                at_edge[[rows[best.setting] for best in bests if best.edges]] = True
        lines = self.table.iloc[np.concatenate(chosen)]
        styles, entries = self.pens.style(lines, panels.by, self.tuned(), marker="none")
        entries = entries if in_legend else []
        if notes:
            how = ", ".join(dict.fromkeys(notes))
            entries.append(key_entry(f"{len(lines)} of {len(self.table):,} settings: {how}"))
        explain(panels.axes[0], entries)
        differing, drawn = self.table[differing_by_panel(lines, panels.by)], []
        for ax, settings in zip(panels.axes, chosen, strict=True):
            own, styles = styles[: len(settings)], styles[len(settings) :]
            captions = [caption(values_of(differing, setting), self.pens.powers) for setting in settings]
            inner = [key_entry(text, **style) for text, style in zip(captions, own, strict=True) if text]
            if inner and in_legend:
                add_inner_legend(ax, inner)
            self.warn_if_unlike(ax, settings)
            drawn.append(Chosen(ax, settings, own, at_edge[settings]))
        return drawn


def _on_tasks_that_record(dataset: xr.Dataset, metric: str) -> xr.Dataset:
    """Without the tasks that have no such metric, as mountain car has no `rmse`, unless none has it."""
    has = ~np.isnan(dataset[f"{metric}_curve_mean"].values).all(axis=1) | dataset["diverged"].values.any(
        axis=1
    )
    lacking = [row for rows in task_rows(dataset) if not has[rows].any() for row in rows]
    return dataset.drop_isel(setting=lacking) if lacking and has.any() else dataset
