"""The memory that this process may still take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The files with a group's cap and its use, and the entry of memory.stat for file pages that it can drop.
_VERSION_2 = "memory.max", "memory.current", "inactive_file"
_VERSION_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


def available_memory() -> int:
    """Free bytes: the least that the machine, a container's or job's cap, and `ulimit -v` leave."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_cgroups(), *_left_of_address_space()]))


def _left_in_cgroups() -> Iterator[int]:
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, (cap, use, droppable) = (
            (_CGROUPS / "memory", _VERSION_1) if controllers else (_CGROUPS, _VERSION_2)
        )
        own = Path(group.lstrip("/"))
        # A job's cap is often on an enclosing group, and a container sees its own group as the root.
        for folder in (root / path for path in (own, *own.parents)):
            if (limit := _text(folder / cap)).isdecimal():
                statistics = dict(entry.split() for entry in _text(folder / "memory.stat").splitlines())
                yield int(limit) - int(_text(folder / use) or 0) + int(statistics.get(droppable, 0))


def _left_of_address_space() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
