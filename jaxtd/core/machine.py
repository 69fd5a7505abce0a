"""The processor, cores and memory that this process may use."""

import functools
import itertools
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

RUNS_A_CPU_DEVICE = 32  # XLA lets no more calls be under way at once on one device.

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of cgroups, the files with a group's cap and its use, and the entry of memory.stat for file
# pages that it can drop.
_MEMORY_FILES = [
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


def cores() -> int:
    """The fewest that the machine, the process's affinity and a container's or job's quota allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_cpu_quotas()])


def available_memory() -> int:
    """Free bytes: the least that the machine, a container's or job's cap, and `ulimit -v` leave."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_cgroups(), *_left_of_address_space()]))


@functools.cache
def processor() -> tuple[str, ...]:
    """The processor's model and instructions, or the host's name where the system does not list them."""
    try:
        with Path("/proc/cpuinfo").open() as file:
            first_core = "".join(itertools.takewhile(str.strip, file))
    except OSError:
        return platform.machine(), platform.node()
    return platform.machine(), *re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", first_core, re.M)


def has_wide_vectors() -> bool:
    """Whether the processor works on 512 bits at once."""
    return any("avx512f" in line.split() for line in processor())


def _cpu_quotas() -> Iterator[int]:
    for folder in _cgroups("cpu"):
        version_1 = [_text(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        quota, period = _text(folder / "cpu.max").split() or version_1
        if quota.isdecimal():
            yield math.ceil(int(quota) / int(period))


def _left_in_cgroups() -> Iterator[int]:
    for folder in _cgroups("memory"):
        for cap, use, droppable in _MEMORY_FILES:
            if (limit := _text(folder / cap)).isdecimal():
                statistics = dict(entry.split() for entry in _text(folder / "memory.stat").splitlines())
                yield int(limit) - int(_text(folder / use) or 0) + int(statistics.get(droppable, 0))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders whose limits apply to this process."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = _CGROUPS / controller if controllers else _CGROUPS, Path(group.lstrip("/"))
            # A job's cap is often on an enclosing group, and a container sees its own group as the root.
            yield from (root / path for path in (own, *own.parents))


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
