"""What a recipe adds its studies, figures, tables and checks to."""

import base64
import html
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from jaxtd.core.csv_text import write_csv
from jaxtd.experiments.rule_check import gap_from_rule
from jaxtd.experiments.rules import Rule
from jaxtd.experiments.verdicts import ROUNDING, Check, Measured, near, ordered, verdict_table
from jaxtd.learners import Learner
from jaxtd.plot.axes import FIGURE_SIZE
from jaxtd.plot.figures import save_figure
from jaxtd.storage.atomic import write_atomically
from jaxtd.study import Result, sweep

Size = TypeVar("Size")


class Report:
    """One experiment's results, kept in `folder`, or only in memory.

    A check takes our value as a number, as an array with a value for each run, or as a `Mean`. Its tolerance
    is the reference's own `error`, from rounding or from reading a figure, plus our sampling `Mean.margin`.
    The margin is capped at a tenth of `scale`, which by default is the reference's size, or 1 if that is 0.
    """

    def __init__(self, folder: Path | None = None, *, quick: bool = False, progress: bool = False) -> None:
        self.folder, self.quick, self.progress = folder, quick, progress
        self.figures: dict[str, Figure] = {}
        self.tables: dict[str, pd.DataFrame] = {}
        self.results: dict[str, Result] = {}
        self.checks: list[Check] = []
        self.conclusion = ""  # What the experiment found, in a sentence or two.

    def __repr__(self) -> str:
        return f"{self.verdicts()}\n\n{self.conclusion}".rstrip()

    def verdicts(self) -> str:
        """The checks, and how many hold."""
        count = f"{sum(check.holds for check in self.checks)} of {len(self.checks)} checks hold."
        return f"{verdict_table(self.checks)}\n{count}" if self.checks else count

    def _repr_html_(self) -> str:
        images = []
        for name, figure in self.figures.items():
            figure.savefig(png := io.BytesIO(), format="png")
            encoded = base64.b64encode(png.getvalue()).decode()
            images.append(f'<img alt="{html.escape(name)}" src="data:image/png;base64,{encoded}">')
        return f"{''.join(images)}<pre>{html.escape(repr(self))}</pre>"

    @property
    def holds(self) -> bool:
        """Whether every check holds."""
        return all(check.holds for check in self.checks)

    def size(self, full: Size, *, quick: Size) -> Size:
        """`quick` under `--quick`, and otherwise `full`."""
        return quick if self.quick else full

    def sweep(
        self,
        name: str,
        env: Any,
        learner: Any,
        *,
        rules: Mapping[str, Rule] | None = None,
        may_diverge: bool = False,
        **study: Any,
    ) -> Result:
        """`jaxtd.sweep`, saved in the subfolder `name`, from which it can resume.

        It checks that the learners of each label in `rules` follow that rule, and that no run diverged.
        """
        out = self.folder and self.folder / name
        result = sweep(env, learner, out=out, progress=self.progress and name, figures=False, **study)
        self.results[name] = result
        for label, rule in (rules or {}).items():
            settings = result.select(learner=label).dataset["setting"].values
            self.follows(label, (result.study.settings[setting].learner for setting in settings), rule)
        if not may_diverge:
            self.exact(f"{name}: runs that diverged", result.dataset["diverged"].sum(), 0, error=0)
        return result

    def follows(self, label: str, learners: Iterable[Learner], rule: Rule) -> None:
        """Check that `learners` make the updates of `rule`, and not those of a similar algorithm."""
        self.exact(
            f"{label}: gap from its update rule", gap_from_rule(learners, rule), 0, error=10 * ROUNDING
        )

    def figure(self, name: str, title: str = "", size: tuple[float, float] = FIGURE_SIZE) -> Figure:
        """An empty figure of `size` inches, which is saved as `name`."""
        figure = self.figures[name] = Figure(size, layout="constrained")
        figure.suptitle(title)
        return figure

    def table(self, name: str, columns: Any) -> None:
        """Keep a DataFrame, or what one can be built from, as `name`.csv."""
        self.tables[name] = pd.DataFrame(columns)

    def exact(
        self,
        quantity: str,
        ours: Measured,
        reference: float,
        *,
        error: float = ROUNDING,
        scale: float | None = None,
    ) -> None:
        """Check our value against one that theory or dynamic programming gives."""
        self.checks.append(near(quantity, ours, reference, "exact", error, math.inf, scale))

    def published(
        self,
        quantity: str,
        ours: Measured,
        reference: float,
        *,
        error: float,
        runs: float = math.inf,
        scale: float | None = None,
    ) -> None:
        """Check our value against one in print, which may be the mean of only so many `runs`."""
        self.checks.append(near(quantity, ours, reference, "published", error, runs, scale))

    def simulated(
        self,
        quantity: str,
        ours: Measured,
        reference: float,
        *,
        error: float,
        runs: float = math.inf,
        scale: float | None = None,
    ) -> None:
        """Check our value against that of an independent program."""
        self.checks.append(near(quantity, ours, reference, "simulated", error, runs, scale))

    def below(self, quantity: str, ours: Measured, bound: Measured, *, source: str = "ours") -> None:
        """Check that one mean is clearly lower than another, or than a bound from `source`."""
        self.checks.append(ordered(quantity, ours, "<", bound, source))

    def above(self, quantity: str, ours: Measured, bound: Measured, *, source: str = "ours") -> None:
        """Check that one mean is clearly higher than another, or than a bound from `source`."""
        self.checks.append(ordered(quantity, ours, ">", bound, source))

    def save(self, folder: Path, formats: Sequence[str] = ("png",)) -> list[Path]:
        """Write the figures, the tables and checks.csv, and return the figures' paths."""
        folder.mkdir(parents=True, exist_ok=True)
        checks = pd.DataFrame([check._asdict() | {"verdict": check.verdict} for check in self.checks])
        for name, table in (self.tables | {"checks": checks}).items():
            write_atomically(folder / f"{name}.csv", partial(write_csv, table))
        return [
            path
            for name, figure in self.figures.items()
            for path in save_figure(figure, folder / name, formats)
        ]
