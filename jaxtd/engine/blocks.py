"""Blocks of runs: to do, paused, and finished."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxtd.engine.batch import BlockShape
from jaxtd.engine.reduction import Reduced


class Block(NamedTuple):
    """Members of a group, and indices of seeds."""

    members: np.ndarray
    seeds: np.ndarray

    @property
    def key(self) -> tuple[bytes, bytes]:
        """What tells it from the group's other blocks."""
        return self.members.astype(np.int64).tobytes(), self.seeds.astype(np.int64).tobytes()

    def tiles(self, settings: int, seeds: int) -> Iterator["Block"]:
        """Its pieces of at most this size, in order of seeds."""
        for j in range(0, len(self.seeds), seeds):
            for i in range(0, len(self.members), settings):
                yield Block(self.members[i : i + settings], self.seeds[j : j + seeds])


class Paused(NamedTuple):
    """Runs of L settings × B seeds, both given as indices, that can go on from where they are."""

    settings: np.ndarray
    seeds: np.ndarray
    shape: BlockShape
    capacity: int
    form: str  # a digest of what the arrays of `state` mean
    share_done: float
    state: list[Any]

    @property
    def runs_done(self) -> float:
        """Its work so far, in runs."""
        return self.share_done * len(self.settings) * len(self.seeds)


class Finished(NamedTuple):
    """The results of L settings × B seeds, both given as indices."""

    settings: np.ndarray
    seeds: np.ndarray
    diverged: np.ndarray
    cut_episodes: np.ndarray
    steps: np.ndarray
    metrics: dict[str, Reduced]
    weights: dict[str, np.ndarray] | None
