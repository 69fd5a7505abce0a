"""The table that ends a sweep: each learner's best setting, and how far to trust it."""

import json
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.best import Best, all_alike, tune
from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import (
    Scores,
    choose_metric,
    direction,
    diverged_runs,
    ranked_scores,
    rankings,
    scalar_metrics,
    tied_settings,
)
from jaxtd.analysis.settings import (
    UNFINISHED,
    Results,
    as_dataset,
    basis_table,
    contest_columns,
    describe,
    format_value,
    is_unfinished,
    setting_name,
    settings_table,
    values_of,
)
from jaxtd.analysis.statistics import Statistic, statistic_name

MAX_ROWS = 40
WIDTH = 110
FLOAT32_DIGITS = 8
ALL_ALIKE = "all score alike"
EXPLANATION = (
    '"all seeds" picked the winner, so it is optimistic. "held out" chooses on half of the seeds and scores '
    'on the rest, with a 95% confidence interval. "tied" counts the settings that cannot be told from the '
    "best."
)


class Text(str):
    """A string that a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def closing_table(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    max_rows: int | None = MAX_ROWS,
) -> str:
    """For each metric, the best setting of each learner in each environment, with notes and warnings."""
    dataset, tables, remarks = as_dataset(dataset), [], []
    statistic_name(statistic or "average")
    metrics = scalar_metrics(dataset) if metric is None else [choose_metric(dataset, metric)]
    found = rankings(dataset, metric) if metrics else []
    named = not json.loads(dataset.attrs.get("rankings", "[]"))
    for name in metrics:
        tied = tied_settings(dataset, name)
        if tied.any() and direction(dataset, name) != "none" and name != "episode_length":
            where = "Every" if tied.all() else "On some tasks every"
            remarks.append(f"{where} setting has the same {name}, which therefore ranks nothing.")
        for ranking in rankings(dataset, name):
            wanted = np.any([own.settings & (own.metric == name) for own in found], axis=0)
            # Shorter episodes can be worse, as in falling sooner.
            if named and not (name == "episode_length" and "episode_return" in metrics):
                wanted |= ~tied
            if (wanted := wanted & ranking.settings).any() and ranking.better != "none":
                scores = ranked_scores(dataset, ranking, statistic)
                tables.append(_block(dataset, scores, wanted, statistic, max_rows))
    remarks.append(EXPLANATION if tables else "No recorded metric ranks the settings.")
    diverged, cut = diverged_runs(dataset), dataset["cut_episodes"].values
    totals = f"Diverged runs: {diverged.sum():,} of {diverged.size:,}. Cut episodes: {cut.sum():,}."
    opening = [UNFINISHED] if is_unfinished(dataset) else []
    return Text("\n\n".join([*opening, *tables, "\n".join(map(wrap, remarks)), totals]))


def _block(
    dataset: xr.Dataset, scores: Scores, wanted: np.ndarray, statistic: Statistic | None, max_rows: int | None
) -> str:
    bests = tune(dataset, scores, wanted)
    shown, bases = bests[:max_rows], basis_table(dataset, scores.metric)
    tuned = settings_table(dataset, scores.metric).drop(columns=contest_columns(dataset, scores.metric))
    diverged, cut = scores.diverged.sum(axis=1), dataset["cut_episodes"].values.sum(axis=1)
    rows = [["learner", "best setting", "all seeds", "held out", "tied", "diverged runs", "cut episodes"]]
    notes = []
    for best in shown:
        counts = (f"{count[best.settings].sum():,}" for count in (diverged, cut))
        alike = all_alike(best, scores)
        rows.append([_name(best), *_outcome(best, tuned, alike), *counts])
        notes += [f"{_name(best)}: {note}" for note in _notes(best, tuned, alike)]
    tasks_shown = set(map(_task, shown))
    notes += _tied_learners([best for best in bests if _task(best) in tasks_shown])
    if bases:
        notes.append(
            f"Rows that differ in {' or '.join(bases)} measure different things; do not compare them."
        )
    if len(bests) > len(shown):
        notes.append(
            f"{len(bests) - len(shown):,} more rows: see `jaxtd table` or jaxtd.analysis.best_table."
        )
    if scores.statistic == "final" and statistic is None:
        notes.append("Ranked by the last record, because early records are missing or infinite.")
    if missing := np.count_nonzero((np.isnan(scores.runs) & ~scores.diverged)[wanted]):
        notes.append(f"{missing:,} runs have no record. If no episode ended in them, raise steps.")
    return "\n".join([f"Best {scores.title} ({scores.better} is better)", *aligned(rows), *map(wrap, notes)])


def _tied_learners(bests: list[Best]) -> Iterator[str]:
    leaders = defaultdict(list)
    for best in (best for best in bests if best.top):
        leaders[_task(best)].append(format_value(best.group["learner"]))
    for task, names in leaders.items():
        if len(names) > 1:
            yield f"Tied for first place on held-out seeds{task}: {'; '.join(names)}."


def _task(best: Best) -> str:
    env = {name: value for name, value in best.group.items() if name != "learner"}
    return f" ({describe(env)})" if env else ""


def _name(best: Best) -> str:
    return format_value(best.group["learner"]) + _task(best)


def _outcome(best: Best, tuned: pd.DataFrame, alike: bool) -> list[str]:
    if best.setting is None:
        return ["none", "-", "-", "-"]
    setting = ALL_ALIKE if alike else setting_name(values_of(tuned, best.setting))
    return [setting, f"{best.mean:.4g}", _with_margin(best.held_out), f"{len(best.ties):,}"]


def _with_margin(interval: Interval | None) -> str:
    if interval is None:
        return "-"
    margin = interval.high - interval.mean
    digits = 4
    if margin > 0 and interval.mean:  # Rounding must not move the mean out of its own interval.
        needed = math.floor(math.log10(abs(interval.mean))) - math.floor(math.log10(margin)) + 1
        digits = min(max(digits, needed), FLOAT32_DIGITS)
    return f"{interval.mean:.{digits}g}" + ("" if math.isnan(margin) else f" +/- {float(f'{margin:.2g}'):g}")


def _notes(best: Best, tuned: pd.DataFrame, alike: bool) -> Iterator[str]:
    if left_out := len(best.settings) - len(best.candidates):
        yield (
            f"{left_out:,} of {len(best.settings):,} settings cannot be best, having a diverged, missing or "
            "infinite run."
        )
    if best.held_out is not None and math.isnan(best.held_out.low):
        yield "too few seeds for a 95% interval: the held-out runs do not show how much scores vary."
    if best.held_out_setting is not None and best.held_out_setting != best.setting:
        chosen = describe(values_of(tuned, best.held_out_setting))
        yield f"the held-out score is for {chosen}, the best on the first half of the seeds."
    if best.ties and not alike:
        yield f"cannot be told from the best: {_first_few(tuned, best.ties)}."
    for name, end in best.edges.items():
        yield (
            f"warning: {describe({name: best.parameters[name]})} is at the edge of the range tried; "
            f"try {'lower' if end == 'lowest' else 'higher'} values."
        )


def _first_few(tuned: pd.DataFrame, settings: list[int]) -> str:
    """The first few of `settings` by name, and how many more there are."""
    named = "; ".join(describe(values_of(tuned, setting)) or "a repeat of it" for setting in settings[:3])
    return named + (f"; and {len(settings) - 3:,} more" if len(settings) > 3 else "")


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table in plain text."""
    widths = np.char.str_len(rows).max(axis=0)
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wrap(text: str) -> str:
    """A paragraph of plain text."""
    return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
