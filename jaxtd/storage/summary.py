"""A folder's summary.csv, which is replaced only if nobody has edited it."""

import hashlib
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.storage.atomic import write_atomically
from jaxtd.storage.netcdf import opened

if TYPE_CHECKING:
    import xarray as xr

SUMMARY = "summary.csv"


def write_summary(folder: Path, dataset: "xr.Dataset") -> None:
    """Write a row for each setting."""
    write_atomically(folder / SUMMARY, lambda path: path.write_bytes(_as_csv(dataset)))


def clear_summary(folder: Path, results: Path) -> None:
    """Remove the summary if it is just what the saved `results` give, or else keep it by another name."""
    if not (path := folder / SUMMARY).is_file():
        return
    found, is_ours = path.read_bytes(), False
    if results.exists():
        with opened(results) as dataset:
            is_ours = found == _as_csv(dataset)
    if is_ours:
        path.unlink()
    else:
        kept = path.replace(path.with_stem(f"summary-{hashlib.sha256(found).hexdigest()[:8]}"))
        print(f"{path} was edited, or is an earlier jaxtd's, and is now {kept.name}", file=sys.stderr)


def _as_csv(dataset: "xr.Dataset") -> bytes:
    from jaxtd.analysis import summary
    from jaxtd.core.csv_text import write_csv

    write_csv(summary(dataset), text := io.StringIO())
    return text.getvalue().encode()
