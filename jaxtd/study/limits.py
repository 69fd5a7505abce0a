"""The largest study that is accepted, and what a study needs."""

from dataclasses import dataclass
from datetime import timedelta

from jaxtd.checks import InputError
from jaxtd.core.machine import available_memory

MAX_SETTINGS = 200_000
MAX_ENVS = 10_000
MAX_FILE_CHARACTERS = 20_000_000

_PROCESS_BYTES = 400_000_000  # Python, JAX, compiled programs, and the libraries that write results
_TASKS_TO_JUDGE_BY = 4
_SETTING_BYTES = 4_000  # its parts and its description
_TABLE_COPIES = 2  # The engine keeps the tables in single precision, and again on the device.
_WORKING_BYTES_A_RUN = 30  # masks, and the statistics' copies in double precision


@dataclass(frozen=True)
class Size:
    """The dimensions of a study's results."""

    settings: int
    seeds: int
    records: int
    measures: int  # numbers in one record of all the metrics
    keep_curves: bool
    weights: int = 0  # numbers kept for each run
    table_bytes: int = 0  # of the tasks, which are already built
    scalars: int = 1  # the metrics that are not vectors

    @property
    def disk_bytes(self) -> int:
        """The size of results.nc."""
        tenths = 10 * self.scalars
        curves = self.records * self.measures if self.keep_curves else 0
        # Each metric has an average and a final value. The flag and the two counts take 9 bytes.
        a_run = 9 + 4 * (2 * self.measures + tenths + curves + self.weights)
        return self.settings * (self.seeds * a_run + self._curve_bytes + 500) + 50_000

    @property
    def memory_bytes(self) -> int:
        """The peak memory for gathering, saving and summarising the results."""
        a_setting = _SETTING_BYTES + 2 * self._curve_bytes + self.seeds * _WORKING_BYTES_A_RUN
        return _PROCESS_BYTES + self.disk_bytes + _TABLE_COPIES * self.table_bytes + self.settings * a_setting

    @property
    def _curve_bytes(self) -> int:
        return 16 * self.measures * self.records

    def check_memory(self) -> None:
        """Refuse results that would not fit in this machine, container or job."""
        needed, free = self.memory_bytes, available_memory() + _PROCESS_BYTES + self.table_bytes
        if needed > free:
            raise InputError(
                f"{spell_size(setting=self.settings, seed=self.seeds, record=self.records)} need about "
                f"{_format_bytes(needed)} of memory, and {_format_bytes(free)} is free; lower seeds, "
                "raise record_every, keep less, or split the grid over several studies"
            )


def check_tables(sizes: list[int], tasks: int) -> None:
    """Refuse `tasks` whose tables would not fit, given the `sizes` of a random few that are built."""
    built = sum(sizes)
    # One large task says little about the others, and several do.
    typical = (built - max(sizes)) / (len(sizes) - 1) if len(sizes) >= _TASKS_TO_JUDGE_BY else 0
    needed, free = int(_TABLE_COPIES * (built + typical * (tasks - len(sizes)))), available_memory() + built
    if needed > free:
        raise InputError(
            f"the tables of {tasks:,} tasks need about {_format_bytes(needed)} of memory, and "
            f'{_format_bytes(free)} is free; use fewer or smaller tasks, or seed = "run" for generated ones'
        )


@dataclass(frozen=True)
class Requirements:
    """What running a study would take."""

    settings: int
    seeds: int
    runs: int  # those not yet saved
    compilations: int
    memory_bytes: int
    disk_bytes: int
    card_bytes: int = 0  # on each accelerator
    seconds: float | None = None  # from a trial

    def __str__(self) -> str:
        lines = {
            "runs": f"{self.settings * self.seeds:,} ({spell_size(setting=self.settings, seed=self.seeds)})",
            "still to run": f"{self.runs:,}",
            "compilations": f"{self.compilations:,}",
            "memory": f"about {_format_bytes(self.memory_bytes)}",
            "disk": f"about {_format_bytes(self.disk_bytes)}, and up to three times that while it runs",
        }
        if self.card_bytes:
            lines["card memory"] = f"about {_format_bytes(self.card_bytes)} on each"
        if self.seconds is not None:
            lines["time"] = f"about {timedelta(seconds=round(self.seconds))} (h:mm:ss), from a brief trial"
        return "\n".join(f"{name + ':':15}{text}" for name, text in lines.items())


def spell_size(**counts: int) -> str:
    """Counts that multiply.

    >>> spell_size(setting=1, seed=1000)
    '1 setting × 1,000 seeds'
    """
    return " × ".join(f"1 {noun}" if count == 1 else f"{count:,} {noun}s" for noun, count in counts.items())


def _format_bytes(count: int) -> str:
    """A size in MB or GB.

    >>> _format_bytes(1_500_000_000)
    '1.5 GB'
    """
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
