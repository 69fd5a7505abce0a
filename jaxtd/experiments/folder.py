"""An experiment's output folder, which holds that experiment and nothing else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxtd import __version__
from jaxtd.checks import InputError
from jaxtd.storage.atomic import write_atomically
from jaxtd.storage.lock import alone_in

LABEL = "experiment.txt"


def check_folder(folder: Path, name: str, quick: bool) -> None:
    """Refuse a folder that cannot be written, or that holds anything but this very experiment."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
        raise InputError(f"{nearest} is not a folder that you can write to; give --out another")
    label = folder / LABEL
    if label.is_file():
        found, wanted = label.read_text("utf-8", "replace").strip(), _label(name, quick)
        if found != wanted:
            raise InputError(f"{folder} holds {found[:80]!r}, not {wanted!r}; give --out another folder")
    elif foreign := next(folder.glob("[!.]*"), None):
        raise InputError(f"{foreign} is not from this experiment; give --out a new or empty folder")


@contextmanager
def claimed(folder: Path, name: str, quick: bool) -> Iterator[None]:
    """Label the folder as this experiment's, and be the only command in it."""
    check_folder(folder, name, quick)
    with alone_in(folder):
        write_atomically(folder / LABEL, lambda path: path.write_text(f"{_label(name, quick)}\n", "utf-8"))
        yield


def _label(name: str, quick: bool) -> str:
    command = f"jaxtd {__version__} reproduce {name}"
    return f"{command} --quick" if quick else command
