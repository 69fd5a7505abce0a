"""The best settings as a DataFrame, and tables as text, CSV, Markdown or LaTeX."""

import io
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtd.analysis.best import ALL_ALIKE, Best, all_alike, find_all
from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import Scores, cut_episodes, integers_if_whole
from jaxtd.analysis.settings import (
    UNFINISHED,
    Results,
    as_dataset,
    format_value,
    is_unfinished,
    setting_name,
    settings_table,
    shortened,
    values_of,
)
from jaxtd.analysis.statistics import Statistic
from jaxtd.analysis.text import Text, aligned, with_interval, wrap
from jaxtd.checks import InputError, check_choice
from jaxtd.core.csv_text import write_csv

_OWN_COLUMNS = {"metric", "statistic", "mean", "held_out", "low", "high", "held_out_setting", "ties", "top"}
_OWN_COLUMNS |= {"edges", "unfinished", "tuning", "interval"}
_TOP = "marks the best score on a task, and those that cannot be told from it."


def best_table(
    dataset: Results,
    metric: str | None = None,
    *,
    statistic: Statistic | None = None,
    aggregate: str = "mean",
    by: Sequence[str] = (),
    confidence: float = 0.95,
    interval: str = "adjusted",
) -> pd.DataFrame:
    """`best_settings` as a table: a row for each learner in each environment, with the best's parameters."""
    dataset = as_dataset(dataset)
    found = find_all(dataset, metric, statistic, aggregate, by, confidence, interval)
    tables = {scores.metric: shortened(settings_table(dataset, scores.metric)) for scores in _distinct(found)}
    cut = cut_episodes(dataset)
    groups = pd.DataFrame([best.group for best, _ in found])
    tuned = pd.DataFrame([best.parameters for best, _ in found]).drop(columns=groups.columns, errors="ignore")
    groups, tuned = (part.apply(integers_if_whole).rename(columns=_not_own) for part in (groups, tuned))
    outcomes = pd.DataFrame([_outcome(best, scores, tables[best.metric], cut) for best, scores in found])
    table = pd.concat([groups, outcomes.iloc[:, :1], tuned, outcomes.iloc[:, 1:]], axis=1)
    titles = " or ".join(f"{scores.title} ({scores.better} is better)" for scores in _distinct(found))
    caption = (
        f'Best {titles}. "held out" chooses on half of the seeds and scores on the rest, with a '
        f'{100 * confidence:g}% confidence interval ({found[0][1].method}). "tied" counts the settings that '
        "cannot be told from the best."
    )
    if is_unfinished(dataset):
        table["unfinished"], caption = True, f"{caption} {UNFINISHED}"
    table.attrs["caption"] = caption
    return table


def _distinct(found: list[tuple[Best, Scores]]) -> list[Scores]:
    return list({scores.metric: scores for _, scores in found}.values())


def _not_own(name: str) -> str:
    return f"parameter_{name}" if name in _OWN_COLUMNS else name


def _outcome(best: Best, scores: Scores, table: pd.DataFrame, cut: np.ndarray) -> dict[str, Any]:
    alike = all_alike(best, scores)

    def name(setting: int | None) -> str:
        if setting is None:
            return "none"
        tuned = {key: value for key, value in values_of(table, setting).items() if key not in best.group}
        return ALL_ALIKE if alike else setting_name(tuned)

    held_out = best.held_out or Interval(np.nan, np.nan, np.nan)
    return {
        "setting": name(best.setting),
        "metric": best.metric,
        "statistic": scores.statistic,
        "mean": best.mean,
        "held_out": held_out.mean,
        "low": held_out.low,
        "high": held_out.high,
        "interval": scores.method,
        "held_out_setting": name(best.held_out_setting),
        "top": best.top,
        "ties": len(best.ties),
        "edges": ", ".join(best.edges),
        "seeds": scores.runs.shape[1],
        "diverged": int(scores.diverged[best.settings].sum()),
        "cut_episodes": int(cut[best.settings].sum()),
    }


class _Style(NamedTuple):
    escape: Callable[[str], str]
    strong: str  # with %s for the text
    mark: str  # what the caption calls that
    margin: str
    layout: Callable[[list[list[str]], str], str]


def format_table(table: pd.DataFrame, format: str = "text") -> str:
    """A `best_table` or `task_table` as `"text"`, `"csv"`, `"markdown"` or `"latex"` (with booktabs).

    CSV has every column at full precision. The others have intervals, ties marked, and a caption.
    """
    if not isinstance(table, pd.DataFrame) or not {"setting", "low", "high", "top"} <= set(table.columns):
        raise InputError("format_table takes what best_table or task_table returns, with all of its columns")
    if check_choice("format", format, ["csv", *_STYLES]) == "csv":
        write_csv(table, stream := io.StringIO())
        return Text(stream.getvalue().removesuffix("\n"))
    style = _STYLES[format]
    rows = _task_rows(table, style) if "tuning" in table else _best_rows(table, style)
    caption = [table.attrs.get("caption", ""), f"{style.mark} {_TOP}"]
    if "edges" in table and table["edges"].any():
        caption.append("(edge) marks a best value at the end of the range that was tried.")
    return Text(style.layout(rows, style.escape(" ".join(caption).strip())))


def _best_rows(table: pd.DataFrame, style: _Style) -> list[list[str]]:
    heads = list(table.columns[: list(table.columns).index("setting")])
    if table["metric"].nunique() > 1:
        heads.append("metric")
    table = table.assign(**shortened(table[heads]))
    rows = [[*map(style.escape, heads), "best setting", "held out", "tied", "diverged runs"]]
    for row in table.to_dict("records"):
        score = _score(row["held_out"], row, style)
        if row["held_out_setting"] not in (row["setting"], "none"):
            score += style.escape(f" (for {row['held_out_setting']})")
        labels = ["" if pd.isna(row[head]) else format_value(row[head]) for head in heads]
        labels.append(f"{row['setting']} (edge)" if row["edges"] else row["setting"])
        rows.append([*map(style.escape, labels), score, f"{row['ties']:,}", f"{row['diverged']:,}"])
    return rows


def _task_rows(table: pd.DataFrame, style: _Style) -> list[list[str]]:
    tasks, shared = list(table["task"].unique()), "shared" in set(table["tuning"])
    heads = ["learner", "setting"] if shared else ["learner"]
    rows = [[style.escape(format_value(head)) for head in [*heads, *tasks]]]
    for (learner, tuning), part in table.groupby(["learner", "tuning"], sort=False):
        cells = {row["task"]: _score(row["score"], row, style) for row in part.to_dict("records")}
        labels = [format_value(learner)]
        if shared:
            labels.append(part["setting"].iloc[-1] if tuning == "shared" else "each task's best")
        rows.append([*map(style.escape, labels), *(cells.get(task, "") for task in tasks)])
    return rows


def _score(score: float, row: dict[Any, Any], style: _Style) -> str:
    if math.isnan(score):
        return "none"
    text = with_interval(Interval(score, row["low"], row["high"]), style.margin)
    return style.strong % text if row["top"] else text


def _as_markdown(rows: list[list[str]], caption: str) -> str:
    from tabulate import tabulate

    return f"{tabulate(rows, 'firstrow', 'pipe', disable_numparse=True)}\n\n{caption}"


def _as_latex(rows: list[list[str]], caption: str) -> str:
    from tabulate import tabulate

    # tabulate's own booktabs format would escape the marks too.
    lines = tabulate(rows, "firstrow", "latex_raw", disable_numparse=True).split("\n")
    lines[1], lines[3], lines[-2] = r"\toprule", r"\midrule", r"\bottomrule"
    return "\n".join([*lines, f"% {caption}"])


def _escape_latex(text: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    escaped = unicode_to_latex(text, unknown_char_policy="keep", unknown_char_warning=False)
    # At the start of a row, these would be read as an argument of the line break before.
    guard = "{}" if escaped.startswith(("[", "*")) else ""
    return guard + escaped.replace("|", r"\textbar{}")


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


_STYLES = {
    "text": _Style(
        str, "%s *", "*", "+/-", lambda rows, caption: "\n".join([*aligned(rows), "", wrap(caption)])
    ),
    "markdown": _Style(_escape_markdown, "**%s**", "Bold", "±", _as_markdown),
    "latex": _Style(_escape_latex, r"\textbf{%s}", "Bold", r"$\pm$", _as_latex),
}
