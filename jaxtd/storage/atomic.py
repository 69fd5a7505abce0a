"""Writing files so that a crash leaves the old contents or the new, never a mixture."""

import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PARTIAL_FILES = ".jaxtd-*.partial"


def named_by_us(folder: Path, pattern: str) -> list[Path]:
    """The files in which the star of `pattern` stands for a digest or a random name, such as we give."""
    ours = re.compile(re.escape(pattern).replace(r"\*", "([0-9a-f]{24}|[0-9a-f]{32})"))
    return sorted(path for path in folder.glob(pattern) if ours.fullmatch(path.name))


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a temporary file, which replaces `path` once it is on the disk."""
    temporary = path.with_name(PARTIAL_FILES.replace("*", uuid.uuid4().hex))
    try:
        write(temporary)
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an npz archive, which holds a checksum for each array."""

    def write(temporary: Path) -> None:
        with temporary.open("wb") as file:
            np.savez(file, **arrays)

    write_atomically(path, write)


def read_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """The arrays in an npz archive, or `None` if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                return None
        with np.load(path) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
