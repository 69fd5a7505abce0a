"""What a driver is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxtd.core.compiling import Target
from jaxtd.engine.batch import Batch, Output, Shape
from jaxtd.engine.footprint import Footprint


class Status(NamedTuple):
    """How far a block has come."""

    finished: Any
    share_done: Any
    longest_episode: Any


class Compiled(NamedTuple):
    """A compiled function, the bytes that a call needs, and why it is slow if it is."""

    call: Callable[..., Any]
    bytes_needed: int
    slow_because: str | None = None

    @classmethod
    def plainly(cls, function: Callable[..., Any], *shapes: Any) -> "Compiled":
        """`function`, compiled as JAX usually does."""
        compiled = jax.jit(function).lower(*shapes).compile()
        return cls(compiled, bytes_needed(compiled))


@dataclass(frozen=True)
class Driver(ABC):
    """Runs a block a bounded number of steps at a time, so that it can be watched, stopped and saved."""

    @abstractmethod
    def shape(self, run: Footprint, settings: int, seeds: int, workers: int, memory: int) -> Shape:
        """The blocks for a study whose `workers` each have `memory` bytes."""

    @abstractmethod
    def blank(self, batch: Batch) -> Any:
        """The state of a block that has not begun. It is all zeros."""

    @abstractmethod
    def advance(self, batch: Batch, state: Any, steps: Array) -> tuple[Any, Status, Output]:
        """The block after about `steps` more steps. The output holds once it has finished."""

    def target(self, device: Any) -> Target:
        """The form in which reads and writes are traced."""
        return "cpu" if device.platform == "cpu" else "accelerator"

    def compile(
        self,
        function: Callable[..., Any],
        shape: Shape,
        device: Any,
        *shapes: Any,
        sparse: bool,
        built_in: bool,
    ) -> Compiled:
        """`function`, which calls `advance`, compiled for `shapes`. The flags describe its parts."""
        return Compiled.plainly(function, *shapes)


class CannotAdvanceTogetherError(Exception):
    """The program needs a width of 1. The message says why."""


def bytes_needed(compiled: Any) -> int:
    """What the compiler says that a call needs."""
    memory = compiled.memory_analysis()
    return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes


def evenly(total: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most`, so that the last needs little padding."""
    pieces = -(-total // max(most, 1))
    return -(-total // pieces)
