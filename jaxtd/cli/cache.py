"""JAX's persistent compilation cache, for the commands that simulate."""

import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

_UNREADABLE = r"Error reading persistent compilation cache entry for '(\w+)'"


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given its own."""
    import jax
    import platformdirs

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("jaxtd") / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _replace_damaged_entries(Path(jax.config.values["jax_compilation_cache_dir"]))


def _replace_damaged_entries(folder: Path) -> None:
    """JAX only warns of an entry that was cut off, and never writes over it. So remove it on that warning."""
    show = warnings.showwarning

    def show_or_repair(message: Any, *details: Any, **options: Any) -> None:
        unreadable = re.match(_UNREADABLE, str(message))
        if not (unreadable and sum(map(_remove_if_damaged, folder.glob(f"{unreadable[1]}-*-cache")))):
            show(message, *details, **options)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = show_or_repair


def _remove_if_damaged(entry: Path) -> bool:
    with suppress(OSError):  # Another process has removed it, or the folder is read-only.
        try:
            zlib.decompress(entry.read_bytes())
        except zlib.error:
            entry.unlink()
            return True
    return False
