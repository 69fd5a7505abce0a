"""What a recipe adds its studies, figures, tables and checks to."""

import math
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from jaxtd.core.csv_text import write_csv
from jaxtd.experiments.verdicts import ROUNDING, Check, Mean, Measured
from jaxtd.plot.axes import FIGURE_SIZE
from jaxtd.plot.figures import DPI
from jaxtd.storage.atomic import write_atomically
from jaxtd.study import Result, sweep

Size = TypeVar("Size")


class Report:
    """One experiment's results, kept in `folder`, or only in memory.

    A check takes our value as a number, as an array with a value for each run, or as a `Mean`. Its tolerance
    is the reference's own `error`, from rounding or from reading a figure, plus the `Mean.margin` of chance.
    """

    def __init__(self, folder: Path | None = None, *, quick: bool = False, progress: bool = False) -> None:
        self.folder, self.quick, self.progress = folder, quick, progress
        self.figures: dict[str, Figure] = {}
        self.tables: dict[str, pd.DataFrame] = {}
        self.checks: list[Check] = []

    def size(self, full: Size, *, quick: Size) -> Size:
        """`full`, or `quick` if the report is to be."""
        return quick if self.quick else full

    def sweep(self, name: str, env: Any, learner: Any, **study: Any) -> Result:
        """`jaxtd.sweep`, saved in the subfolder `name`, from which it can resume."""
        out = self.folder and self.folder / name
        return sweep(env, learner, out=out, progress=self.progress and name, figures=False, **study)

    def figure(self, name: str, title: str = "", size: tuple[float, float] = FIGURE_SIZE) -> Figure:
        """An empty figure of `size` inches, which becomes `name`.png."""
        figure = self.figures[name] = Figure(size, layout="constrained")
        figure.suptitle(title)
        return figure

    def table(self, name: str, columns: Any) -> None:
        """Keep a DataFrame, or what one can be built from, as `name`.csv."""
        self.tables[name] = pd.DataFrame(columns)

    def exact(self, quantity: str, ours: Measured, reference: float, *, error: float = ROUNDING) -> None:
        """Check our value against one that theory or dynamic programming gives."""
        self._near(quantity, ours, reference, "exact", error, math.inf)

    def published(
        self, quantity: str, ours: Measured, reference: float, *, error: float, runs: float = math.inf
    ) -> None:
        """Check our value against one in print, which may be the mean of only so many `runs`."""
        self._near(quantity, ours, reference, "published", error, runs)

    def simulated(
        self, quantity: str, ours: Measured, reference: float, *, error: float, runs: float = math.inf
    ) -> None:
        """Check our value against that of an independent program."""
        self._near(quantity, ours, reference, "simulated", error, runs)

    def below(self, quantity: str, ours: Measured, bound: Measured, *, source: str = "ours") -> None:
        """Check that one mean is lower than another, or than a bound from `source`."""
        self.checks.append(Check(quantity, Mean.of(ours).value, "<", Mean.of(bound).value, source))

    def above(self, quantity: str, ours: Measured, bound: Measured, *, source: str = "ours") -> None:
        """Check that one mean is higher than another, or than a bound from `source`."""
        self.checks.append(Check(quantity, Mean.of(ours).value, ">", Mean.of(bound).value, source))

    def save(self, folder: Path) -> list[Path]:
        """Write the figures, the tables and checks.csv, and return the figures' paths."""
        checks = pd.DataFrame([check._asdict() | {"verdict": check.verdict} for check in self.checks])
        for name, table in (self.tables | {"checks": checks}).items():
            write_atomically(folder / f"{name}.csv", partial(write_csv, table))
        paths = {folder / f"{name}.png": figure for name, figure in self.figures.items()}
        for path, figure in paths.items():
            write_atomically(path, partial(figure.savefig, format="png", dpi=DPI))
        return list(paths)

    def _near(
        self, quantity: str, ours: Measured, reference: float, source: str, error: float, runs: float
    ) -> None:
        mean = Mean.of(ours)
        self.checks.append(
            Check(quantity, mean.value, "=", float(reference), source, error + mean.margin(runs))
        )
