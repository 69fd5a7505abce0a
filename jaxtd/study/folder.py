"""A study's output folder: who may write to it, what it already holds, and its final files."""

import errno
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.csv_text import write_csv
from jaxtd.study.checkpoints import SHARDS, Checkpoints
from jaxtd.study.dataset import read_dataset, restore_tally, write_dataset
from jaxtd.study.files import PARTIAL_FILES, alone_in, read_arrays, write_arrays, write_atomically
from jaxtd.study.identity import Identity
from jaxtd.study.result import RESULTS, Result
from jaxtd.study.tally import Tally

if TYPE_CHECKING:
    from jaxtd.study.study import Study

SUMMARY = "summary.csv"
FINISHED_HOSTS = "finished-*.host"
_OUT_OF_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_OUTPUTS = (SUMMARY, "*_parameter_study.png", "*_learning_curves.png", "diverged_share.png")


class Folder:
    """The folder at `path`, as the home of `study`."""

    def __init__(self, path: Path, study: "Study") -> None:
        self.path, self._study = path, study
        self.checkpoint_folder = path / "checkpoints"
        self.checkpoints = Checkpoints(self.checkpoint_folder, study)
        self._manifest = self.checkpoint_folder / "study.npz"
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
        identity = Identity.of_study(self._study)
        if os.path.lexists(self.path / RESULTS):
            dataset = read_dataset(self.path / RESULTS)
            saved = Identity.of_dataset(dataset)
            self._check(identity, saved, "use another folder")
            positions = {name: row for row, name in enumerate(identity.fingerprints)}
            restore_tally(tally, dataset, np.array([positions[name] for name in saved.fingerprints]))
            same_names = np.array_equal(dataset["learner"], self._study.design.columns["learner"])
            self._results_are_current = same_names and saved == identity
        elif not self._manifest.exists():
            self._check_no_foreign_files()
        manifest = read_arrays(self._manifest)
        if manifest and "identity" in manifest and any(self.checkpoint_folder.glob(SHARDS)):
            advice = f"use another folder, or delete the unfinished work in {self.checkpoint_folder}"
            self._check(identity, Identity(*json.loads(manifest["identity"].item())), advice)
        self.restore_checkpoints(tally)

    def restore_checkpoints(self, tally: Tally) -> None:
        """Add the shards that this process has not seen to `tally`."""
        if damaged := self.checkpoints.restore(tally):
            print(f"{damaged} damaged checkpoint(s) in {self.path} will be recomputed", file=sys.stderr)

    def begin(self) -> None:
        """Record which study the checkpoints to come belong to."""
        identity = json.dumps(Identity.of_study(self._study)).encode()
        with self._refusing_unwritable():
            self.checkpoint_folder.mkdir(exist_ok=True)
            write_arrays(self._manifest, {"identity": identity})

    def finish(self, result: Result, figures: bool) -> None:
        """Write the results, and only then remove the checkpoints."""
        if not self._results_are_current:
            write_dataset(result.dataset, self.path / RESULTS)
        write_atomically(self.path / SUMMARY, partial(write_csv, result.summary()))
        if figures:
            from jaxtd.plot import save_figures

            save_figures(result.dataset, self.path)
        for pattern in SHARDS, PARTIAL_FILES, self._manifest.name, FINISHED_HOSTS:
            for path in self.checkpoint_folder.glob(pattern):
                path.unlink()
        for path in self.path.glob(PARTIAL_FILES):
            path.unlink()
        with suppress(OSError):  # It holds files that are not ours.
            self.checkpoint_folder.rmdir()

    @contextmanager
    def _refusing_unwritable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _OUT_OF_SPACE:
                raise
            place = error.filename or self.path
            raise InputError(f"cannot write to {place} ({error.strerror}); use another folder") from error

    def _check(self, identity: Identity, saved: Identity, advice: str) -> None:
        if differences := identity.differences(saved):
            raise InputError(
                f"{self.path} holds a different study: {'; '.join(differences)}. "
                f"Only seeds and settings can be added; {advice}"
            )

    def _check_no_foreign_files(self) -> None:
        for path in (path for pattern in _OUTPUTS for path in self.path.glob(pattern)):
            raise InputError(f"{path} is not from a study, and could be overwritten; use another folder")
