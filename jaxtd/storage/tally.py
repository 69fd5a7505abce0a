"""Gathering finished runs, in any order, into a study's arrays."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from jaxtd.engine import Finished
from jaxtd.storage.spec import Versions


class Moments:
    """Each setting's mean curve and squared deviations from it, merged by Chan's formula."""

    def __init__(self, settings: int, records: int, metrics: Sequence[str]) -> None:
        self.count = np.zeros(settings, np.int64)
        self.mean = {name: np.zeros((settings, records)) for name in metrics}
        self.m2 = {name: np.zeros((settings, records)) for name in metrics}

    def add(
        self, rows: Any, count: Any, mean: Mapping[str, np.ndarray], m2: Mapping[str, np.ndarray]
    ) -> None:
        """Merge in `count` more runs of each of the distinct settings `rows`."""
        before = self.count[rows]
        with np.errstate(invalid="ignore", over="ignore"):
            for name in self.mean:
                self._make_room(name, mean[name].shape[2:])
                means, shape = self.mean[name], self.mean[name].shape[2:]
                old, new, squares = means[rows], _padded(mean[name], shape), _padded(m2[name], shape)
                share, had = (
                    x.reshape(-1, *[1] * (old.ndim - 1)) for x in (count / (before + count), before)
                )
                self.m2[name][rows] += squares + (new - old) ** 2 * (share * had)
                # A weighted sum keeps an infinite mean infinite, where a step toward `new` would give NaN.
                means[rows] = (1 - share) * old + share * new
        self.count[rows] += count

    def add_block(self, rows: Any, block: Finished) -> None:
        """Merge in the engine's `block`, whose settings are `rows` here."""
        mean = {name: reduced.mean for name, reduced in block.metrics.items()}
        m2 = {name: reduced.m2 for name, reduced in block.metrics.items()}
        self.add(rows, len(block.seeds), mean, m2)

    def standard_error(self, metric: str) -> np.ndarray:
        """The standard error of each mean curve; missing for a single seed."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sqrt(self.m2[metric].T / (self.count * (self.count - 1.0))).T

    def _make_room(self, name: str, shape: tuple[int, ...]) -> None:
        """A vector metric takes the shape of its largest task."""
        for arrays in self.mean, self.m2:
            if (larger := _padded(arrays[name], shape)).shape != arrays[name].shape:
                larger[self.count == 0] = 0
                arrays[name] = larger


class Tally:
    """What is known of a study so far. `runs` holds arrays [setting, seed, ...] by their names in results."""

    def __init__(self, settings: int, seeds: int, records: int, metrics: Sequence[str]) -> None:
        self.done = np.zeros((settings, seeds), bool)
        self.runs: dict[str, np.ndarray] = {}
        self.moments = Moments(settings, records, metrics)
        self.versions: list[Versions] = []  # all that made some of the runs
        self.lacking: set[str] = set()  # variables that some runs, being older, do not have

    def add_block(self, block: Finished) -> None:
        """Take in a block from the engine."""
        rows, columns = _as_slice(block.settings), _as_slice(block.seeds)
        has_slice = isinstance(rows, slice) or isinstance(columns, slice)
        index = (rows, columns) if has_slice else np.ix_(block.settings, block.seeds)
        for name, values in run_variables(block).items():
            self.store(name, index, values, values.shape[2:])
        self.moments.add_block(rows, block)
        self.done[index] = True

    def credit(self, versions: Versions) -> None:
        """Note that `versions` made some of the runs."""
        if versions not in self.versions:
            self.versions.append(versions)

    def note_lacking(self, variables: Container[str]) -> None:
        """Note the tenths that are not among the `variables` of some saved runs."""
        self.lacking |= {name for m in self.moments.mean if (name := f"{m}_tenths") not in variables}

    def store(self, name: str, index: tuple[Any, ...], values: np.ndarray, shape: tuple[int, ...]) -> None:
        """Write `values`, each run's of this `shape`, at `index`. Smaller ones are padded with NaN."""
        if name not in self.runs:
            self.runs[name] = np.empty(self.done.shape + shape, values.dtype)
            if is_weights(name):
                self.runs[name].fill(np.nan)
        if shape != self.runs[name].shape[2:]:
            self.runs[name] = _padded(self.runs[name], shape)
            self.runs[name][index] = np.nan
            spare_axes = self.runs[name].ndim - 2 - len(shape)
            index = (*index, *map(slice, shape), *[slice(1)] * spare_axes)
            values = values.reshape(values.shape + (1,) * spare_axes)
        self.runs[name][index] = values


def run_variables(block: Finished) -> dict[str, np.ndarray]:
    """The block's arrays [setting, seed, ...], by their names in results."""
    variables: dict[str, np.ndarray] = {}
    for name, reduced in block.metrics.items():
        variables |= {f"{name}_average": reduced.average, f"{name}_final": reduced.final}
        if reduced.average.ndim == 2:  # A vector's would outweigh all the rest.
            variables[f"{name}_tenths"] = reduced.tenths
        if reduced.curves is not None:
            variables[f"{name}_curve"] = reduced.curves
    variables |= {"diverged": block.diverged, "cut_episodes": block.cut_episodes, "steps": block.steps}
    for name, weights in (block.weights or {}).items():
        # Padding needs NaN, and netCDF gives the slash a meaning.
        variables[name.replace("/", "_")] = weights.astype(np.result_type(weights, np.float32), copy=False)
    return variables


def is_weights(variable: str) -> bool:
    """Whether a variable of the results holds weights."""
    return variable.partition("_")[0] == "weights"


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`array` with room for this `shape` after its first two axes."""
    if shape == array.shape[2:]:
        return array
    array = array.reshape(array.shape + (1,) * (2 + len(shape) - array.ndim))
    wanted = (0, 0, *shape) + (0,) * (array.ndim - 2 - len(shape))
    widths = [(0, max(0, size - array.shape[axis])) for axis, size in enumerate(wanted)]
    return np.pad(array, widths, constant_values=np.nan) if np.any(widths) else array


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Slices are written several times faster than lists of indices."""
    first, last = int(indices[0]), int(indices[-1])
    consecutive = last - first + 1 == len(indices) and (indices[1:] > indices[:-1]).all()
    return slice(first, last + 1) if consecutive else indices
