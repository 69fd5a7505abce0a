"""How long a run lasts, and when it is measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtd.checks import LARGEST_INT32, InputError, check_integer, check_number
from jaxtd.envs.base import Env
from jaxtd.parts import Part

DEFAULT_EPISODE_LIMIT = 100_000
DEFAULT_STEP_RECORDS = 200
DEFAULT_DIVERGENCE_FACTOR = 100.0
TYPICAL_EPISODE = 100
SMALL_STUDY_STEPS = 20_000_000  # Up to so many in all, less compiling saves more than a faster step would.
MAX_BUDGET = 2_000_000_000
MAX_RECORDS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A run's length in `episodes` or in `steps`.

    Metrics are recorded after every `record_every` of those, and at the end: by default after each
    episode, or about 200 times over a budget in steps. A run has diverged if it ends with a value more than
    `divergence_factor` times as large as its rewards and its start could explain.
    """

    episodes: int | None = None
    steps: int | None = None
    record_every: int | None = None
    max_episode_steps: int | None = None
    divergence_factor: float = DEFAULT_DIVERGENCE_FACTOR

    def __post_init__(self) -> None:
        if (self.episodes is None) == (self.steps is None):
            raise InputError("give exactly one of episodes and steps")
        for name, value in vars(self).items():
            if name == "divergence_factor":
                object.__setattr__(self, name, check_number(name, value, 1))
            elif value is not None:
                object.__setattr__(self, name, check_integer(name, value, 1, MAX_BUDGET))
        if self.records > MAX_RECORDS:
            raise InputError(
                f"{self.length:,} {self.unit}s make {self.records:,} records a run, over the limit of "
                f"{MAX_RECORDS:,}; raise record_every"
            )

    @property
    def unit(self) -> str:
        """`"episode"` or `"step"`."""
        return "episode" if self.episodes else "step"

    @property
    def length(self) -> int:
        """The budget, in its unit."""
        return self.episodes or self.steps or 0

    @property
    def interval(self) -> int:
        """Units between records."""
        default = 1 if self.episodes else -(-self.length // DEFAULT_STEP_RECORDS)
        return min(self.record_every or default, self.length)

    @property
    def records(self) -> int:
        """Records in a run."""
        return -(-self.length // self.interval)

    def times(self) -> np.ndarray:
        """The episode or step after which each record is taken."""
        return np.minimum(np.arange(1, self.records + 1) * self.interval, self.length)

    def guess_steps(self, env: Env) -> int:
        """Roughly the steps of a run."""
        return self.steps or self.length * min(TYPICAL_EPISODE, self.episode_limit(env))

    def episode_limit(self, env: Env) -> int:
        """The steps after which an episode is cut. A budget in steps cannot hang, so it needs no default."""
        default = DEFAULT_EPISODE_LIMIT if self.episodes else LARGEST_INT32
        return self.max_episode_steps or env.default_time_limit or default


class Timetable(Part):
    """A budget inside a run. Its numbers are traced, so that one program serves every budget."""

    unit: str
    length: Any
    interval: Any
    records: Any
    episode_limit: Any
    divergence_factor: Any
    counts_laps: bool  # A run could take more steps than 32 bits hold.
    # What a driver that gives each run its own array of records compiles in: its length, and the interval.
    record_room: int
    known_interval: int

    @classmethod
    def of(cls, budget: Budget, env: Env) -> "Timetable":
        """The timetable of `budget` on `env`."""
        limit = budget.episode_limit(env)
        return cls(
            unit=budget.unit,
            length=np.uint32(budget.length),
            interval=np.uint32(budget.interval),
            records=np.int32(budget.records),
            episode_limit=np.int32(limit),
            divergence_factor=np.float64(budget.divergence_factor),
            counts_laps=budget.unit == "episode" and budget.length * limit >= 2**32,
            record_room=budget.records,
            known_interval=budget.interval,
        )
