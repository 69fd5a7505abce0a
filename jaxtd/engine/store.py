"""What compiling has found out, kept on disk between processes.

An entry is code that the next process will run, so the folder must be its user's alone. It may be deleted at
any time.
"""

import getpass
import os
import pickle
import re
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs

MOST_BYTES = 500_000_000
_ENTRY = re.compile(r"[0-9a-f]{40}\.jaxtd(\.\w+)?")  # With a further suffix, it is being written.


def load(key: str | None) -> Any:
    """What was saved under `key`, or `None`. A damaged entry counts as missing, and is soon written over."""
    if key is None or (folder := _folder()) is None:
        return None
    path = folder / f"{key}.jaxtd"
    try:
        value = pickle.loads(zlib.decompress(path.read_bytes()))
    except (OSError, zlib.error):
        return None
    with suppress(OSError):
        path.touch()
    return value


def save(key: str | None, value: Any) -> None:
    """Keep `value` under `key`, in place of the least recently used entries if the store is full."""
    if key is None or (folder := _folder()) is None:
        return
    try:
        handle, draft = tempfile.mkstemp(prefix=f"{key}.jaxtd.", dir=folder)
        with os.fdopen(handle, "wb") as file:
            file.write(zlib.compress(pickle.dumps(value), level=1))
        Path(draft).replace(folder / f"{key}.jaxtd")
        _trim(folder)
    except OSError as error:
        _warn(folder, error.strerror)


def _folder() -> Path | None:
    """The store, unless it is turned off or cannot be trusted. JAX's settings for its own cache apply."""
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    chosen = settings["jax_compilation_cache_dir"]
    if chosen and "://" not in chosen:
        folder = Path(chosen, f"jaxtd-{getpass.getuser()}")
    else:
        folder = platformdirs.user_cache_path("jaxtd") / "programs"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        _warn(folder, error.strerror)
        return None
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        _warn(folder, "other users can write there")
        return None
    return folder


def _trim(folder: Path) -> None:
    entries = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):  # Another process is trimming too.
            if _ENTRY.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, Path(entry)))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += max(size, 4096)  # A file takes a whole block of the disk.
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def _warn(folder: Path, reason: str | None) -> None:
    warnings.warn(
        f"compiled programs are not kept in {folder}: {reason}; choose another folder with "
        "JAX_COMPILATION_CACHE_DIR, or none with JAX_ENABLE_COMPILATION_CACHE=false",
        stacklevel=1,
    )
