"""A study's output folder: who may write to it, what it already holds, and its final files."""

import errno
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.checks import InputError
from jaxtd.engine import Paused
from jaxtd.storage import format1
from jaxtd.storage.atomic import PARTIAL_FILES, named_by_us, read_arrays
from jaxtd.storage.checkpoints import SHARDS, Checkpoints
from jaxtd.storage.dataset import identity_of, restore_tally
from jaxtd.storage.differences import differences
from jaxtd.storage.figures import Figures
from jaxtd.storage.lock import alone_in
from jaxtd.storage.manifest import MANIFEST, read_manifest, write_manifest
from jaxtd.storage.netcdf import opened, write_dataset
from jaxtd.storage.paused import PAUSED
from jaxtd.storage.spec import AsOf, Identity, Spec, Versions
from jaxtd.storage.summary import SUMMARY, clear_summary, write_summary
from jaxtd.storage.tally import Tally

if TYPE_CHECKING:
    import xarray as xr

RESULTS, CHECKPOINTS = "results.nc", "checkpoints"
_OUT_OF_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def saved_identity(path: Path) -> Identity | None:
    """The latest study that has saved runs in the folder at `path`, if any has."""
    if _has_work(path / CHECKPOINTS) and (manifest := read_manifest(path / CHECKPOINTS)):
        return manifest.spec.identity
    if not os.path.lexists(path / RESULTS):
        return None
    with opened(path / RESULTS) as dataset:
        return identity_of(dataset)


class Folder:
    """The folder at `path`, as the home of the study that has this `spec`."""

    def __init__(self, path: Path, spec: Spec, as_of: AsOf) -> None:
        self.path, self.spec, self._as_of = path, spec, as_of
        self.checkpoint_folder = path / CHECKPOINTS
        self.checkpoints = Checkpoints(self.checkpoint_folder, spec.identity, as_of)
        self._results_are_current = False
        self._saved_revision = spec.identity.revision

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only command in the folder."""
        with ExitStack() as stack:
            with refusing_unwritable(self.path):
                stack.enter_context(alone_in(self.path))
            yield

    def restore(self, tally: Tally) -> list[Paused]:
        """Fill an empty `tally` with what is saved, and return the blocks that were under way.

        A folder that belongs to something else is refused.
        """
        has_work, manifest = _has_work(self.checkpoint_folder), read_manifest(self.checkpoint_folder)
        if os.path.lexists(self.path / RESULTS):
            with opened(self.path / RESULTS) as dataset:
                self._restore_results(tally, dataset)
        elif not (manifest or has_work):
            self._refuse_foreign([*self.path.glob(SUMMARY), *self._figures().with_our_names()])
        if not manifest and (read_arrays(self.checkpoint_folder / MANIFEST) or not has_work):
            self._refuse_foreign(list(self.checkpoint_folder.glob(MANIFEST)))
        if has_work and manifest:
            advice = f"use another folder, or delete the unfinished work in {self.checkpoint_folder}"
            self._check(manifest.spec.identity, [manifest.versions], advice)
        damaged = self.checkpoints.restore(tally)
        paused = self.checkpoints.paused.restore(~tally.done)
        self._report(damaged + self.checkpoints.paused.damaged)
        return paused

    def restore_checkpoints(self, tally: Tally) -> None:
        """Add the shards that this process has not seen to `tally`."""
        self._report(self.checkpoints.restore(tally))

    def begin(self) -> None:
        """Record the study that this folder's checkpoints will belong to."""
        with refusing_unwritable(self.path):
            self.checkpoint_folder.mkdir(exist_ok=True)
            write_manifest(self.checkpoint_folder, self.spec)

    def finish(self, dataset: "xr.Dataset", formats: Sequence[str], interval: str) -> None:
        """Write the results, with figures in `formats`, and only then remove the checkpoints."""
        clear_summary(self.path, self.path / RESULTS)
        figures = self._figures()
        if not self._results_are_current:
            figures.set_aside_unrecorded(self._saved_revision)
            figures.remove()
            write_dataset(dataset, self.path / RESULTS)
        write_summary(self.path, dataset)
        if formats:
            figures.draw(dataset, formats, interval)
        ours = [*self.checkpoints.whole, *named_by_us(self.path, PARTIAL_FILES)]
        for pattern in SHARDS, PAUSED, PARTIAL_FILES, MANIFEST:
            ours += named_by_us(self.checkpoint_folder, pattern)
        for path in ours:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # It holds files that are not ours.
            self.checkpoint_folder.rmdir()

    def _figures(self) -> Figures:
        return Figures(self.path, list(self.spec.metrics))

    def _report(self, damaged: int) -> None:
        if damaged:
            print(f"{damaged} damaged checkpoint(s) in {self.path} will be recomputed", file=sys.stderr)

    def _restore_results(self, tally: Tally, dataset: "xr.Dataset") -> None:
        saved, spec = identity_of(dataset), self.spec
        if "unfinished" in dataset.attrs:
            raise InputError(f"{self.path / RESULTS} is a copy of unfinished results; use another folder")
        self._check(saved, json.loads(dataset.attrs["all_versions"]), "use another folder")
        factor = spec.identity.terms["divergence_factor"]
        if saved.revision < 2 and format1.exploded_runs(dataset, factor).any():
            raise InputError(
                f"{self.path} holds runs that exploded without overflowing. An earlier jaxtd did not count "
                "those as diverged, which has been corrected, so new runs would not match; use another folder"
            )
        positions = self._as_of(saved.revision, saved.seeds).usable_rows()
        rows = np.array([positions.get(name, -1) for name in saved.fingerprints])
        if (rows < 0).any():
            cause = "an earlier jaxtd did not record which tasks your family drew"
            print(f"{(rows < 0).sum():,} setting(s) in {self.path} will run again: {cause}", file=sys.stderr)
            dataset, rows = dataset.isel(setting=np.flatnonzero(rows >= 0)), rows[rows >= 0]
        if rows.size:
            restore_tally(tally, dataset, rows)
        self._saved_revision = saved.revision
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
        if found := differences(self._as_of(saved.revision, saved.seeds), saved, versions):
            raise InputError(
                f"{self.path} holds a different study: {'; '.join(found)}. "
                f"Only seeds and settings can be added; {advice}"
            )

    def _refuse_foreign(self, paths: Sequence[Path]) -> None:
        if paths:
            raise InputError(f"{paths[0]} is not from a study, or is damaged; move it, or use another folder")


@contextmanager
def refusing_unwritable(folder: Path) -> Iterator[None]:
    """Report a folder that cannot be written as bad input, unless the disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno in _OUT_OF_SPACE:
            raise
        place = error.filename or folder
        raise InputError(f"cannot write to {place} ({error.strerror}); use another folder") from error


def _has_work(checkpoints: Path) -> bool:
    return bool(named_by_us(checkpoints, SHARDS) or named_by_us(checkpoints, PAUSED))
