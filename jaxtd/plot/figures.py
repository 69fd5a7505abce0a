"""The figures that every sweep saves."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxtd.analysis.scores import scalar_metrics, tasks_that_ask_for
from jaxtd.analysis.settings import Results, as_dataset, listed
from jaxtd.core.figure_formats import check_formats
from jaxtd.plot.axes import Size, forget
from jaxtd.plot.curves import learning_curves
from jaxtd.plot.parameters import diverged_share, sensitivity
from jaxtd.plot.vectors import vector_metric

DPI = 150


def save_figures(
    dataset: Results,
    folder: str | Path,
    formats: Sequence[str] = ("png",),
    *,
    size: Size | None = None,
    interval: str = "adjusted",
) -> list[Path]:
    """Write each metric's parameter study and learning curves, and the share diverged if any.

    A metric that records a vector gets one figure, of its last record.
    """
    dataset, folder, formats = as_dataset(dataset), Path(folder), check_formats(formats)
    folder.mkdir(parents=True, exist_ok=True)
    metrics, paths = listed(dataset, "metrics"), []

    def save(ax: Axes, stem: str) -> None:
        figure: Any = ax.figure
        forget(figure)
        paths.extend(save_figure(figure, folder / stem, formats))

    for metric, stem in zip(metrics, _file_stems(metrics), strict=True):
        if metric not in scalar_metrics(dataset):
            save(vector_metric(dataset, metric, interval=interval, size=size), f"{stem}_final")
            continue
        own = tasks_that_ask_for(dataset, metric)
        save(sensitivity(own, metric=metric, interval=interval, size=size), f"{stem}_parameter_study")
        save(learning_curves(own, metric, interval=interval, size=size), f"{stem}_learning_curves")
    if dataset["diverged"].any():
        save(diverged_share(dataset, size=size), "diverged_share")
    return paths


def save_figure(figure: Figure, stem: Path, formats: Sequence[str] = ("png",)) -> list[Path]:
    """Write `figure` to `stem` with each format's suffix."""
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in check_formats(formats)]
    with rc_context({"pdf.fonttype": 42}):  # Many publishers refuse the default, Type 3.
        for path in paths:
            figure.savefig(path, dpi=DPI)
    return paths


def _file_stems(names: list[str]) -> list[str]:
    """Names that are safe in a path, numbered if any would collide on a disk that ignores case."""
    stems = [re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "metric" for name in names]
    return (
        stems if len(set(stems)) == len(stems) else [f"{n}_{stem}" for n, stem in enumerate(stems, start=1)]
    )
