"""Running an experiment by its name."""

import os
from collections.abc import Sequence
from pathlib import Path

from jaxtd.checks import check_choice, check_flag
from jaxtd.core.figure_formats import check_formats
from jaxtd.experiments import EXPERIMENTS
from jaxtd.experiments.folder import claimed
from jaxtd.experiments.report import Report


def reproduce(
    name: str,
    out: str | os.PathLike[str] | None = None,
    *,
    quick: bool = False,
    formats: str | Sequence[str] = "png",
    progress: bool = False,
) -> Report:
    """Run a gallery experiment, as `jaxtd reproduce` does: in memory, or saved in the folder `out`.

    The report has its `figures`, `tables`, `results` and `checks`; `holds` says whether every check passed.
    """
    experiment, formats = EXPERIMENTS[check_choice("experiment", name, EXPERIMENTS)], check_formats(formats)
    report = Report(None if out is None else Path(out), quick=check_flag("quick", quick), progress=progress)
    if report.folder is None:
        experiment(report)
        return report
    with claimed(report.folder, name, quick):
        experiment(report)
        report.save(report.folder, formats)
    return report
