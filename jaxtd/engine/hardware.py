"""The workers that a study gets, and their memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxtd.core.machine import RUNS_A_CPU_DEVICE, available_memory, cores

MEMORY_SHARE = 0.6  # of what is free, for the blocks in flight; the rest is for reductions and results
UNKNOWN_CARD_BYTES = 4 << 30  # A block that turns out not to fit is halved.
SPARE = 4  # A worker gets room for this many of the largest runs, since the compiler adds arrays of its own.


class Hardware(NamedTuple):
    """A thread for each core or card."""

    devices: Sequence[Any]
    workers: int
    memory: int  # of each worker
    slow_because: str | None = None

    @property
    def compilers(self) -> int:
        """Threads that only compile: one for each core without a worker, and one to trace meanwhile."""
        return 1 + (0 if self.devices[0].platform == "cpu" else max(cores() - self.workers, 0))

    @classmethod
    def of(cls, devices: Sequence[Any], run_bytes: int) -> "Hardware":
        """As many workers on `devices` as have room for a run that needs `run_bytes`."""
        if devices[0].platform != "cpu":
            return cls(devices, len(devices), int(MEMORY_SHARE * min(map(_free_on_card, devices))))
        memory, wanted = int(MEMORY_SHARE * available_memory()), max(cores(), len(devices))
        by_memory, by_devices = max(1, memory // (SPARE * run_bytes)), RUNS_A_CPU_DEVICE * len(devices)
        workers, reason = min(wanted, by_memory, by_devices), None
        if workers == by_memory < wanted:
            reason = f"there is memory for only {workers} of the {wanted} cores to work at once"
        elif workers < wanted:
            reason = (
                f"only {workers} of the {wanted} cores work at once, which is XLA's limit for one device; "
                f"set JAX_NUM_CPU_DEVICES={-(-wanted // RUNS_A_CPU_DEVICE)} before JAX starts"
            )
        return cls(devices, workers, memory // workers, reason)


def _free_on_card(device: Any) -> int:
    statistics = device.memory_stats() or {}
    if not statistics.get("bytes_limit"):
        return UNKNOWN_CARD_BYTES
    return statistics["bytes_limit"] - statistics.get("bytes_in_use", 0)
