"""Handing blocks to workers, so that programs compile side by side while others run."""

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from jaxtd.engine.blocks import Block
from jaxtd.engine.groups import Group


class Dispatcher:
    """Blocks go out by seed, so that the first seeds are soon complete. None waits for another's compiler."""

    def __init__(self, groups: Sequence[Group]) -> None:
        # The longest to compile go first, so that no core is left to compile by itself at the end.
        groups = sorted(groups, key=lambda group: (-group.plan.tiling.shape.width, -group.plan.capacity))
        signatures = [group.signature(group.plan.tiling.shape, group.plan.capacity) for group in groups]
        numbers: dict[Any, int] = {}
        self._programs = [numbers.setdefault(signature, len(numbers)) for signature in signatures]
        self.programs = len(numbers)
        self.waited: dict[int, float] = defaultdict(float)  # each thread's seconds at or behind the compiler
        self._groups, self._streams = groups, [group.blocks() for group in groups]
        self._next: list[tuple[int, int, Block]] = []
        self._ready: set[tuple[int, Any]] = set()  # programs, each with a device
        self._compiling: set[tuple[int, Any]] = set()
        self._changed, self._is_stopped = threading.Condition(), False
        for index in range(len(groups)):
            self._refill(index)

    @property
    def compiled(self) -> int:
        """The programs that are ready on some device."""
        return len({program for program, _ in self._ready.copy()})

    def blocks(self, device: Any) -> Iterator[tuple[Group, Block]]:
        """A worker's blocks, each once its program is ready for `device`."""
        while True:
            began = time.perf_counter()
            if (taken := self._take(device)) is None:
                return
            index, block = taken
            if (self._programs[index], device) not in self._ready:
                self._compile(index, device)
            self.waited[threading.get_ident()] += time.perf_counter() - began
            yield self._groups[index], block

    def compile_ahead(self, devices: Sequence[Any]) -> None:
        """Compile the programs that no worker has come to yet, each for one of the `devices`."""
        for index, program in enumerate(self._programs):
            key = program, devices[program % len(devices)]
            with self._changed:
                if self._is_stopped or key in self._ready or key in self._compiling:
                    continue
                self._compiling.add(key)
            self._compile(index, key[1])

    def stop(self) -> None:
        """Hand out no more."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def _take(self, device: Any) -> tuple[int, Block] | None:
        """The first block whose program nobody is compiling. If it is not ready, the taker compiles it."""
        with self._changed:
            while self._next and not self._is_stopped:
                passed = []
                while self._next and (self._programs[self._next[0][1]], device) in self._compiling:
                    passed.append(heapq.heappop(self._next))
                taken = heapq.heappop(self._next) if self._next else None
                for entry in passed:
                    heapq.heappush(self._next, entry)
                if taken is None:
                    self._changed.wait()
                    continue
                _, index, block = taken
                self._refill(index)
                if (key := (self._programs[index], device)) not in self._ready:
                    self._compiling.add(key)
                return index, block
        return None

    def _compile(self, index: int, device: Any) -> None:
        self._groups[index].fitting(device)
        with self._changed:
            self._ready.add(key := (self._programs[index], device))
            self._compiling.remove(key)
            self._changed.notify_all()

    def _refill(self, index: int) -> None:
        if (block := next(self._streams[index], None)) is not None:
            heapq.heappush(self._next, (int(block.seeds[0]), index, block))
