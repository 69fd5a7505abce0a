"""The figures that every sweep saves."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from jaxtd.analysis.best import contest_columns
from jaxtd.analysis.settings import groups, listed, settings_table, values_of, varying
from jaxtd.core.figure_formats import check_formats
from jaxtd.plot.axes import FIGURE_SIZE, PLAIN, caption, fit
from jaxtd.plot.choices import choose_axis
from jaxtd.plot.curves import learning_curves
from jaxtd.plot.legends import MAX_ENTRIES
from jaxtd.plot.parameters import diverged_share, sensitivity

DPI = 150
MAX_PANELS = 12


def save_figures(dataset: xr.Dataset, folder: str | Path, formats: Sequence[str] = ("png",)) -> list[Path]:
    """Write each metric's parameter study and learning curves, and the share diverged if any."""
    folder, formats = Path(folder), check_formats(formats)
    folder.mkdir(parents=True, exist_ok=True)
    panels, paths = _panels(dataset), []
    metrics = listed(dataset, "metrics")
    for metric, stem in zip(metrics, _file_stems(metrics), strict=True):
        study = _draw(partial(sensitivity, metric=metric), panels)
        paths += save_figure(study, folder / f"{stem}_parameter_study", formats)
        curves = _draw(partial(learning_curves, metric=metric), [("", dataset)])
        paths += save_figure(curves, folder / f"{stem}_learning_curves", formats)
    if dataset["diverged"].any():
        paths += save_figure(_draw(diverged_share, panels), folder / "diverged_share", formats)
    return paths


def save_figure(figure: Figure, stem: Path, formats: Sequence[str] = ("png",)) -> list[Path]:
    """Write `figure` to `stem` with each format's suffix."""
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in check_formats(formats)]
    with rc_context({"pdf.fonttype": 42}):  # Many publishers refuse the default, Type 3.
        for path in paths:
            figure.savefig(path, dpi=DPI)
    return paths


def _panels(dataset: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Titled parts of a study: one for each learner and environment if a single panel would be crowded."""
    table = settings_table(dataset)
    x, random = choose_axis(table, None), listed(dataset, "random_parameters")
    others = [name for name in varying(table) if name != x]
    by = [name for name in contest_columns(dataset) if name in others]
    while len(groups(table, by)) > MAX_PANELS:
        by.pop()
    if not by or len(groups(table, [name for name in others if name not in random])) <= MAX_ENTRIES:
        return [("", dataset)]
    return [
        (caption(values_of(table[by], rows[0])), dataset.isel(setting=rows)) for rows in groups(table, by)
    ]


def _draw(draw: Callable[..., object], panels: list[tuple[str, xr.Dataset]]) -> Figure:
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure((FIGURE_SIZE[0] * columns, FIGURE_SIZE[1] * rows), layout="constrained")
    for place, (title, part) in enumerate(panels, start=1):
        ax = figure.add_subplot(rows, columns, place)
        draw(part, ax=ax)
        ax.set_title(fit(title, 50), **PLAIN)
    return figure


def _file_stems(names: list[str]) -> list[str]:
    """Names that are safe in a path, numbered if any would collide on a disk that ignores case."""
    stems = [re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "metric" for name in names]
    return (
        stems if len(set(stems)) == len(stems) else [f"{n}_{stem}" for n, stem in enumerate(stems, start=1)]
    )
