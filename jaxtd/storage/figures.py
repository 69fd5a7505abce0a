"""A folder's figures. A record of checksums shows which files are ours, and only those are replaced."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.core.figure_formats import FORMATS
from jaxtd.storage.atomic import write_atomically

if TYPE_CHECKING:
    import xarray as xr

RECORD = ".jaxtd-figures.json"
SET_ASIDE = "earlier-figures"
_KINDS = "parameter_study", "learning_curves", "final"


class Figures:
    """The figures of a study with these `metrics`, in `folder`."""

    def __init__(self, folder: Path, metrics: Sequence[str]) -> None:
        self._folder, self._metrics = folder, metrics
        self._checksums: dict[str, str] = {}  # by file name; empty for a figure that is to be drawn again
        with suppress(OSError, ValueError):  # Without a record, no file is known to be ours.
            self._checksums = json.loads((folder / RECORD).read_bytes())

    def with_our_names(self) -> list[Path]:
        """The files that are named like the study's figures, whoever wrote them."""
        stems = [f"{metric}_{kind}" for metric in self._metrics for kind in _KINDS] + ["diverged_share"]
        paths = (self._folder / f"{stem}.{suffix}" for stem in stems for suffix in FORMATS)
        return [path for path in paths if path.is_file()]

    def remove(self) -> None:
        """Remove those that are ours, since the results are about to change. Their formats are remembered."""
        for path in self._folder.iterdir():
            if self._is_ours(path):
                path.unlink()
        if self._checksums:
            self._record(dict.fromkeys(self._checksums, ""))

    def set_aside_unrecorded(self, revision: int) -> None:
        """Results before revision 2 have no record, so what may be their figures is moved, not deleted."""
        if revision >= 2 or self._checksums:
            return
        drawn = [path for path in self.with_our_names() if b"Matplotlib v" in path.read_bytes()]
        if drawn and not (aside := self._folder / SET_ASIDE).exists():
            self._record({path.name: "" for path in drawn})
            aside.mkdir()
            for path in drawn:
                path.rename(aside / path.name)
            print(f"The figures that an earlier jaxtd drew are now in {aside}", file=sys.stderr)

    def draw(self, dataset: "xr.Dataset", formats: Sequence[str], interval: str = "adjusted") -> list[Path]:
        """Draw in `formats`, and in those of the figures that were removed. Other files are left alone."""
        from jaxtd.plot import save_figures

        removed = {Path(name).suffix[1:] for name, checksum in self._checksums.items() if not checksum}
        formats = [name for name in FORMATS if name in formats or name in removed]
        with tempfile.TemporaryDirectory(prefix=".jaxtd-", dir=self._folder) as staging:
            drawn = {}
            for source in save_figures(dataset, staging, formats, interval=interval):
                target = self._folder / source.name
                if self._is_ours(target):
                    target.unlink()
                if target.exists():
                    print(f"{target} is yours, and stays; move it to have ours drawn there", file=sys.stderr)
                else:
                    drawn[target] = source
            kept = {name: checksum for name, checksum in self._checksums.items() if checksum}
            self._record(kept | {source.name: _checksum(source) for source in drawn.values()})
            return [source.replace(target) for target, source in drawn.items()]

    def _is_ours(self, path: Path) -> bool:
        return (
            path.name in self._checksums and path.is_file() and _checksum(path) == self._checksums[path.name]
        )

    def _record(self, checksums: dict[str, str]) -> None:
        self._checksums = checksums
        write_atomically(self._folder / RECORD, lambda path: path.write_text(json.dumps(checksums), "utf-8"))


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
