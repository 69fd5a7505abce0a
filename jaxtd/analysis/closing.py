"""The table that ends a sweep: each learner's best setting, and how far to trust it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.analysis.best import ALL_ALIKE, Best, all_alike, find_bests
from jaxtd.analysis.samples import method_name
from jaxtd.analysis.scores import (
    Ranking,
    Scores,
    cut_episodes,
    diverged_runs,
    names_its_metrics,
    ranked_scores,
    rankings,
    scalar_metrics,
    tied_settings,
)
from jaxtd.analysis.settings import (
    UNFINISHED,
    Results,
    Where,
    as_dataset,
    basis_table,
    contest_columns,
    describe,
    format_value,
    is_unfinished,
    listed,
    setting_name,
    settings_table,
    shortened,
    task_name,
    values_of,
)
from jaxtd.analysis.statistics import Statistic, statistic_name
from jaxtd.analysis.text import Text, aligned, with_interval, wrap

MAX_ROWS = 40
SCREEN_LINES = 24
EDGE_WARNING = "Warning: (edge) marks a best value at the end of the range tried. Try a wider range."
TOP_MARK = "*: best on its task, or tied."
_MARKS = {"*": TOP_MARK, "†": "†: for another setting."}


class _Block(NamedTuple):
    lines: list[str]
    marks: set[str]
    chooses: bool  # whether any learner had several settings


def closing_table(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    max_rows: int | None = MAX_ROWS,
    interval: str = "adjusted",
) -> str:
    """The best setting of each learner on each task, with its held-out score.

    Any further metrics that the study names get tables too, if those fit a screen or `max_rows` is None.
    """
    dataset, method = as_dataset(dataset), method_name(interval)
    statistic_name(statistic or "average")

    def block(ranking: Ranking) -> _Block:
        scores = ranked_scores(dataset, ranking, statistic, interval=interval)
        return _block(dataset, scores, ranking.settings, statistic, max_rows)

    found = rankings(dataset, metric) if metric or scalar_metrics(dataset) else []
    blocks = [block(ranking) for ranking in _merged(found) if ranking.better != "none"]
    notes = [*_weighted_by_steps(dataset, found), *_ranks_nothing(dataset, found)]
    further = _further(dataset, found) if metric is None and names_its_metrics(dataset) else []
    if max_rows is None or (len(further) + 1) * sum(len(each.lines) + 1 for each in blocks) <= SCREEN_LINES:
        blocks += map(block, further)
    elif further:
        names = " or ".join(dict.fromkeys(ranking.metric for ranking in further))
        notes.append(f"`jaxtd table` also ranks by {names}.")

    marks = [text for mark, text in _MARKS.items() if any(mark in each.marks for each in blocks)]
    if blocks:
        how = "chosen on half of the seeds, scored on the rest"
        if not any(each.chooses for each in blocks):
            how = "scored on all seeds, there being no setting to choose"
        notes.append(f"held out: {how} (95% {method} interval).")
        notes.append(" ".join(["tied: cannot be told from the best setting.", *marks]))
        if any("(edge)" in each.marks for each in blocks):
            notes.append(EDGE_WARNING)
    else:
        notes.append("No recorded metric ranks the settings.")
    opening = [UNFINISHED] if is_unfinished(dataset) else []
    tables = "\n\n".join([*opening, *("\n".join(each.lines) for each in blocks)])
    return Text("\n".join([tables, *map(wrap, notes), totals(dataset)]).lstrip("\n"))


def totals(dataset: xr.Dataset) -> str:
    """A line that counts the diverged runs and the cut episodes."""
    diverged, cut = diverged_runs(dataset), dataset["cut_episodes"].values
    return f"Diverged runs: {diverged.sum():,} of {diverged.size:,}. Cut episodes: {cut.sum():,}."


def _weighted_by_steps(dataset: xr.Dataset, found: list[Ranking]) -> Iterator[str]:
    """A warning for saved scores that have the name of today's, and another meaning."""
    of_episodes = {"episode_return", "discounted_return", "episode_length"} & {each.metric for each in found}
    if of_episodes and "step" in dataset.dims and dataset.attrs.get("revision") == 1:
        yield (
            "Warning: jaxtd 0.2 weighted these episodes by their steps, which can name the wrong winner. "
            "Run the study again in a new folder."
        )


def _merged(found: list[Ranking]) -> list[Ranking]:
    """One ranking for each metric, so that tasks with the same metric share a table."""
    merged: dict[tuple[str, str], Ranking] = {}
    for ranking in found:
        first = merged.setdefault((ranking.metric, ranking.better), ranking)
        settings, tiebreak = first.settings | ranking.settings, first.tiebreak or ranking.tiebreak
        merged[ranking.metric, ranking.better] = first._replace(settings=settings, tiebreak=tiebreak)
    return list(merged.values())


def _further(dataset: xr.Dataset, found: list[Ranking]) -> list[Ranking]:
    """The other metrics, on the tasks where they tell settings apart."""
    names, further = scalar_metrics(dataset), []
    if "episode_return" in names:  # The return is the aim. Shorter episodes can be worse: a sooner fall.
        names = [name for name in names if name != "episode_length"]
    for name in names:
        (ranking,) = rankings(dataset, name)
        shown = np.any([each.settings & (each.metric == name) for each in found], axis=0)
        settings = ~shown & ~tied_settings(dataset, name)
        if settings.any() and ranking.better != "none":
            further.append(ranking._replace(settings=settings))
    return further


def _ranks_nothing(dataset: xr.Dataset, found: list[Ranking]) -> Iterator[str]:
    """Why a metric that would have ranked the settings does not."""
    for name in dict.fromkeys(ranking.first_choice for ranking in found):
        wanted = np.any([each.settings & (each.first_choice == name) for each in found], axis=0)
        if (tied := tied_settings(dataset, name) & wanted).any():
            where = "Every" if tied.all() else "On some tasks every"
            yield f"{where} setting has the same {name}, which therefore ranks nothing."


def _block(
    dataset: xr.Dataset, scores: Scores, wanted: np.ndarray, statistic: Statistic | None, max_rows: int | None
) -> _Block:
    bests, envs = find_bests(dataset, scores, wanted), listed(dataset, "env_parameters")
    table, bases = shortened(settings_table(dataset, scores.metric)), basis_table(dataset, scores.metric)
    fixed = table[contest_columns(dataset, scores.metric)]
    tuned = table.drop(columns=fixed.columns)
    contests = [frozenset((k, v) for k, v in best.group.items() if k != "learner") for best in bests]
    rivals, cut, diverged = Counter(contests), cut_episodes(dataset), scores.diverged.sum(axis=1)
    rows, marks = [], set()
    for best, contest in zip(bests[:max_rows], contests, strict=False):
        alike = all_alike(best, scores)
        another = best.held_out_setting not in (None, best.setting) and not alike
        flags = {"*": best.top and rivals[contest] > 1, "†": another}
        own = [mark for mark, flag in flags.items() if flag]
        marks.update(own)
        if best.edges:
            marks.add("(edge)")
        rows.append(
            {
                **row_heads(values_of(fixed, best.settings[0]), envs),
                "best setting": ALL_ALIKE if alike else marked_setting(tuned, best.setting, best.edges),
                "all seeds": "-" if best.setting is None else f"{best.mean:.4g}",
                "held out": " ".join([with_interval(best.held_out), *own]) if best.held_out else "-",
                "tied": "-" if best.setting is None else f"{len(best.ties):,}",
                "diverged runs": f"{diverged[best.settings].sum():,}",
                "cut episodes": f"{cut[best.settings].sum():,}",
            }
        )
    notes = _notes(bests, scores, wanted, statistic)
    if bases:
        notes.append(f"Rows that differ in {' or '.join(bases)} measure different things.")
    if len(bests) > len(rows):
        notes.append(f"{len(bests) - len(rows):,} more rows: see `jaxtd table` or jaxtd.analysis.best_table.")
    title = f"Best {scores.title} ({scores.better} is better)"
    chooses = any(len(best.candidates) > 1 for best in bests)
    return _Block([title, *table_lines(rows), *map(wrap, notes)], marks, chooses)


def row_heads(group: Where, envs: list[str]) -> dict[str, str]:
    """The cells that name a group's task and learner, with what its scores are measured against."""
    task = task_name({name: value for name, value in group.items() if name in envs})
    basis = describe({name: value for name, value in group.items() if name not in ["learner", *envs]})
    return {"task": task, "learner": format_value(group["learner"]) + (f" ({basis})" if basis else "")}


def marked_setting(tuned: pd.DataFrame, setting: int | None, edges: Where) -> str:
    """A setting's values of the `tuned` parameters, with a mark on those that end their range."""
    if setting is None:
        return "none"
    values = values_of(tuned, setting)
    parts = [describe({name: values[name]}) + (" (edge)" if name in edges else "") for name in values]
    return ", ".join(parts) or setting_name({})


def table_lines(rows: list[dict[str, str]]) -> list[str]:
    """`rows` under their keys, without a task that has no name, or counts that are all 0."""
    blank = {"task": "", "diverged runs": "0", "cut episodes": "0"}
    heads = [head for head in rows[0] if any(row[head] != blank.get(head) for row in rows)] if rows else []
    return aligned([heads, *([row[head] for head in heads] for row in rows)])


def _notes(bests: list[Best], scores: Scores, wanted: np.ndarray, statistic: Statistic | None) -> list[str]:
    notes = []
    if barred := sum(len(best.settings) - len(best.candidates) for best in bests):
        notes.append(
            f"{barred:,} of {wanted.sum():,} settings cannot be best, having a diverged, missing or "
            "infinite run."
        )
    if scores.statistic == "final" and statistic is None:
        notes.append("Ranked by the last record, because early records are missing or infinite.")
    if missing := np.count_nonzero((np.isnan(scores.runs) & ~scores.diverged)[wanted]):
        notes.append(f"{missing:,} runs have no record. If no episode ended in them, raise steps.")
    return notes
