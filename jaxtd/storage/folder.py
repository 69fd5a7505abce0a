"""A study's output folder: who may write to it, what it already holds, and its final files."""

import errno
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from jaxtd.checks import InputError
from jaxtd.core.csv_text import write_csv
from jaxtd.core.figure_formats import FORMATS
from jaxtd.storage import format1
from jaxtd.storage.atomic import PARTIAL_FILES, alone_in, write_atomically
from jaxtd.storage.checkpoints import SHARDS, Checkpoints
from jaxtd.storage.dataset import identity_of, restore_tally
from jaxtd.storage.differences import differences
from jaxtd.storage.manifest import MANIFEST, read_manifest, write_manifest
from jaxtd.storage.netcdf import opened, write_dataset
from jaxtd.storage.paused import PAUSED
from jaxtd.storage.spec import AsOf, Identity, Spec, Versions
from jaxtd.storage.tally import Tally

RESULTS, SUMMARY, CHECKPOINTS = "results.nc", "summary.csv", "checkpoints"
FINISHED_HOSTS = "finished-*.host"
_OUT_OF_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_FIGURES_OF_A_METRIC = "parameter_study", "learning_curves", "final"


class Folder:
    """The folder at `path`, as the home of the study that has this `spec`."""

    def __init__(self, path: Path, spec: Spec, as_of: AsOf) -> None:
        self.path, self.spec, self._as_of = path, spec, as_of
        self.checkpoint_folder = path / CHECKPOINTS
        self.checkpoints = Checkpoints(self.checkpoint_folder, spec.identity, as_of)
        self._results_are_current = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only command in the folder."""
        with ExitStack() as stack:
            with self._refusing_unwritable():
                stack.enter_context(alone_in(self.path))
            yield

    def restore(self, tally: Tally) -> None:
        """Fill an empty `tally` with what is saved, or refuse if that belongs to something else."""
        if os.path.lexists(self.path / RESULTS):
            with opened(self.path / RESULTS) as dataset:
                self._restore_results(tally, dataset)
        elif not (self.checkpoint_folder / MANIFEST).exists():
            self._check_no_foreign_files()
        has_work = any(path for pattern in (SHARDS, PAUSED) for path in self.checkpoint_folder.glob(pattern))
        if has_work and (manifest := read_manifest(self.checkpoint_folder)):
            advice = f"use another folder, or delete the unfinished work in {self.checkpoint_folder}"
            self._check(manifest.spec.identity, [manifest.versions], advice)
        self.restore_checkpoints(tally)

    def restore_checkpoints(self, tally: Tally) -> None:
        """Add the shards that this process has not seen to `tally`."""
        if damaged := self.checkpoints.restore(tally):
            print(f"{damaged} damaged checkpoint(s) in {self.path} will be recomputed", file=sys.stderr)

    def begin(self) -> None:
        """Record the study that this folder's checkpoints will belong to."""
        with self._refusing_unwritable():
            self.checkpoint_folder.mkdir(exist_ok=True)
            write_manifest(self.checkpoint_folder, self.spec)

    def finish(self, dataset: xr.Dataset, figures: Sequence[str]) -> None:
        """Write the results, and only then remove the checkpoints. `figures` are formats."""
        from jaxtd.analysis import summary

        if not self._results_are_current:
            for path in self._figures():  # They show the earlier results, and may not all be drawn again.
                path.unlink()
            write_dataset(dataset, self.path / RESULTS)
        write_atomically(self.path / SUMMARY, partial(write_csv, summary(dataset)))
        if figures:
            from jaxtd.plot import save_figures

            save_figures(dataset, self.path, figures)
        for pattern in SHARDS, PAUSED, PARTIAL_FILES, MANIFEST, FINISHED_HOSTS:
            for path in self.checkpoint_folder.glob(pattern):
                path.unlink()
        for path in self.path.glob(PARTIAL_FILES):
            path.unlink()
        with suppress(OSError):  # It holds files that are not ours.
            self.checkpoint_folder.rmdir()

    def _figures(self) -> list[Path]:
        """The files here that have the name of one of this study's figures."""
        stems = [f"{metric}_{figure}" for metric in self.spec.metrics for figure in _FIGURES_OF_A_METRIC]
        names = (f"{stem}.{suffix}" for stem in [*stems, "diverged_share"] for suffix in FORMATS)
        return [path for name in names for path in self.path.glob(name)]

    @contextmanager
    def _refusing_unwritable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _OUT_OF_SPACE:
                raise
            place = error.filename or self.path
            raise InputError(f"cannot write to {place} ({error.strerror}); use another folder") from error

    def _restore_results(self, tally: Tally, dataset: xr.Dataset) -> None:
        saved, spec = identity_of(dataset), self.spec
        if "unfinished" in dataset.attrs:
            raise InputError(f"{self.path / RESULTS} is a copy of unfinished results; use another folder")
        self._check(saved, json.loads(dataset.attrs["all_versions"]), "use another folder")
        factor = spec.identity.terms["divergence_factor"]
        if not saved.revision and format1.exploded_runs(dataset, factor).any():
            raise InputError(
                f"{self.path} holds runs that exploded without overflowing. jaxtd 0.1 did not count those as "
                "diverged, and that has been corrected, so new runs would not match them; use another folder"
            )
        positions = {name: row for row, name in enumerate(self._as_of(saved.revision).fingerprints)}
        restore_tally(tally, dataset, np.array([positions[name] for name in saved.fingerprints]))
        self._results_are_current = (
            saved == spec.identity
            and np.array_equal(dataset["learner"], spec.columns["learner"])
            and json.loads(dataset.attrs["metrics"]) == list(spec.metrics)
            and all(dataset[f"{m}_final"].attrs == attributes for m, attributes in spec.metrics.items())
            and all(dataset[f"{m}_basis"].values.tolist() == bases for m, bases in spec.bases.items())
        )

    def _check(self, saved: Identity, versions: Sequence[Versions], advice: str) -> None:
        if saved.revision > self.spec.identity.revision:
            raise InputError(f"{self.path} has numbers that a later jaxtd corrected; upgrade jaxtd to go on")
        if found := differences(self._as_of(saved.revision), saved, versions):
            raise InputError(
                f"{self.path} holds a different study: {'; '.join(found)}. "
                f"Only seeds and settings can be added; {advice}"
            )

    def _check_no_foreign_files(self) -> None:
        if paths := [*self.path.glob(SUMMARY), *self._figures()]:
            raise InputError(f"{paths[0]} is not from a study, and could be overwritten; use another folder")
