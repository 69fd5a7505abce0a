"""What a driver is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxtd.core.compiling import Target
from jaxtd.engine.batch import Batch, BlockShape, Output
from jaxtd.engine.budget import Timetable
from jaxtd.engine.executables import Executable, compile_traced
from jaxtd.engine.footprint import Footprint


class Demand(NamedTuple):
    """Runs that could share a block, and what there is to make them with."""

    settings: int
    seeds: int
    steps: int  # of a run; a guess, under a budget in episodes
    records: int  # of a run
    workers: int
    rivals: int  # sets of runs like this one that the workers serve, itself included
    memory: int  # of each worker
    fills_lanes: bool = False  # Even a single setting has numbers that can lie in lanes.


class Tiling(NamedTuple):
    """The most settings and seeds that go into a block, and the shape of its program."""

    settings: int
    seeds: int
    shape: BlockShape


class Status(NamedTuple):
    """How far a block has come."""

    finished: Any
    share_done: Any
    longest_episode: Any


class Compiled(NamedTuple):
    """A compiled function, and why it is slow if it is."""

    executable: Executable
    slow_because: str | None = None


@dataclass(frozen=True)
class Driver(ABC):
    """Runs a block a bounded number of steps at a time, so that it can be watched, stopped and saved."""

    @abstractmethod
    def tiling(self, run: Footprint, demand: Demand) -> Tiling:
        """How to cut these runs into blocks."""

    @abstractmethod
    def timetable(self, exact: Timetable) -> Timetable:
        """`exact`, with no more of it compiled in than this driver needs."""

    @abstractmethod
    def blank(self, batch: Batch) -> Any:
        """The state of a block that has not begun. It is all zeros."""

    @abstractmethod
    def advance(self, batch: Batch, state: Any, output: Output, steps: Array) -> tuple[Any, Output, Status]:
        """The block after about `steps` more steps. The output is whole once it has finished."""

    def target(self, device: Any) -> Target:
        """The form in which reads and writes are traced."""
        return "cpu" if device.platform == "cpu" else "accelerator"

    def compile(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        device: Any,
        shape: BlockShape,
        run: Footprint,
        built_in: bool,
    ) -> Compiled:
        """`function`, which calls `advance`, compiled for `arguments` of these shapes."""
        return Compiled(compile_traced(jax.jit(function).trace(*arguments), {}, device))


class CannotAdvanceTogetherError(Exception):
    """The program needs a width of 1. The message says why."""


def evenly(total: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most`, so that the last needs little padding."""
    pieces = -(-total // max(most, 1))
    return -(-total // pieces)


def rounded_up(count: int, digits: int = 1) -> int:
    """The least number from `count` up that has no more than these binary `digits` before its zeros.

    >>> rounded_up(180), rounded_up(180, digits=2)
    (256, 192)
    """
    unit = 1 << max(count.bit_length() - digits, 0)
    return -(-count // unit) * unit
