"""Settings that one compiled program can serve, as arrays of numbers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.engine.batch import Varies
from jaxtd.engine.budget import Budget
from jaxtd.engine.settings import Setting, example_of, references_of, simulation_of, steps_to_hold, with_gamma
from jaxtd.envs import Env, TaskFamily
from jaxtd.identity import code_digest
from jaxtd.metrics import Metric


class Leaf(NamedTuple):
    """One leaf of a simulation, for each member."""

    values: np.ndarray
    varies: bool  # within a block
    splits: bool  # It differs between members, and a block must hold only one value of it.

    @classmethod
    def of(cls, leaves: Sequence[Any], controls: bool) -> "Leaf":
        """From each member's own."""
        if all(leaf is leaves[0] for leaf in leaves):
            first = _canonical(leaves[0])
            return cls(np.broadcast_to(first, (len(leaves), *first.shape)), varies=False, splits=False)
        values = _canonical(leaves)
        differs = bool((values != values[:1]).any())
        # Whole numbers, such as n, steer loops and indices, which settings on one trajectory must share.
        splits = differs and not controls and values.dtype.kind != "f"
        return cls(values, differs and not splits, splits)

    def take(self, members: np.ndarray) -> np.ndarray:
        """Its value for a block: with a last axis of members, if it varies."""
        return np.moveaxis(self.values[members], 0, -1) if self.varies else self.values[members[0]]


class Members:
    """Settings with one environment and one kind of learner, which differ only in their numbers.

    A simulation's leaves are those of its environment, its references, its learner and its metrics, in turn.
    """

    def __init__(
        self,
        env: Env,
        learners: Sequence[Any],
        indices: Sequence[int],
        budget: Budget,
        metrics: Sequence[Metric],
    ) -> None:
        self.learners, self.indices, self._budget, self._metrics = (
            learners,
            np.array(indices),
            budget,
            metrics,
        )
        self._family, self.env = env if isinstance(env, TaskFamily) else None, example_of(env)
        self.identity = code_digest(self.env, learners[0], metrics)
        self.steps_to_hold = np.array([steps_to_hold(self.env, learner, budget) for learner in learners])
        by_gamma = {learner.gamma: learner for learner in learners}
        references = {gamma: references_of(self.env, one, budget, metrics) for gamma, one in by_gamma.items()}
        self.simulation = simulation_of(
            self.env, learners[0], references[learners[0].gamma], budget, metrics, 1
        )
        own = [
            jax.tree.leaves((() if self._family else references[learner.gamma], learner, metrics))
            for learner in learners
        ]
        self._leaves = [Leaf.of(leaves, learners[0].controls) for leaves in zip(*own, strict=True)]
        tables = self.env, self.simulation.references if self._family else ()
        self._tables = [_canonical(leaf) for leaf in jax.tree.leaves(tables)]
        self._placed: dict[Any, list[Any]] = {}

    @property
    def shapes(self) -> tuple[jax.ShapeDtypeStruct, ...]:
        """Those of one run's leaves."""
        first = [*self._tables, *(leaf.values[0] for leaf in self._leaves)]
        return tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in first)

    @property
    def varies(self) -> tuple[Varies, ...]:
        """What each leaf varies with, within a block."""
        of_tables: Varies = "seed" if self._family else None
        return (of_tables,) * len(self._tables) + tuple(
            "setting" if leaf.varies else None for leaf in self._leaves
        )

    @property
    def table_bytes(self) -> int:
        """The size of the task's tables on a device."""
        return sum(table.nbytes for table in self._tables)

    def keep_apart(self, *names: str) -> None:
        """Let a block hold only one value of the learner's numbers that have these names."""
        paths = [
            path for path, _ in jax.tree.leaves_with_path((self.simulation.learner, tuple(self._metrics)))
        ]
        for index, path in enumerate(paths, len(self._leaves) - len(paths)):
            if self._leaves[index].varies and getattr(path[-1], "name", None) in names:
                self._leaves[index] = self._leaves[index]._replace(varies=False, splits=True)

    def block_mates(self) -> list[list[int]]:
        """The members, sorted into those that can share a block."""
        splitting = [leaf.values for leaf in self._leaves if leaf.splits]
        if self._family:  # Its references vary by seed, and so cannot also vary by setting.
            splitting.append(np.array([learner.gamma for learner in self.learners]))
        alike = defaultdict(list)
        for member in range(len(self.indices)):
            alike[tuple(values[member].tobytes() for values in splitting)].append(member)
        return list(alike.values())

    def leaves(self, members: np.ndarray, seeds: np.ndarray, device: Any) -> list[Any]:
        """The leaves of a block of `members` and `seeds`. The tables that all share are on `device`."""
        if self._family:
            drawn = {
                seed: self._drawn_tables(seed, self.learners[members[0]]) for seed in set(seeds.tolist())
            }
            tables = [
                np.stack(leaves) for leaves in zip(*map(drawn.__getitem__, seeds.tolist()), strict=True)
            ]
        else:
            if device not in self._placed:
                self._placed[device] = jax.device_put(self._tables, device)
                if device.platform == "cpu":  # One copy in the host's memory is enough.
                    self._tables = self._placed[device]
            tables = self._placed[device]
        return [*tables, *(leaf.take(members) for leaf in self._leaves)]

    def release(self) -> None:
        """Free the cards' copies of the tables."""
        self._placed.clear()

    def task(self, seed: int) -> Env:
        """The environment of the run of `seed`."""
        return self._family.draw(seed) if self._family else self.env

    def _drawn_tables(self, seed: int, learner: Any) -> list[np.ndarray]:
        env = self.task(seed)
        tables = jax.tree.leaves((env, references_of(env, learner, self._budget, self._metrics)))
        drawn, first = (
            (jax.tree.structure(task), list(map(np.shape, leaves)))
            for task, leaves in ((env, tables), (self.env, self._tables))
        )
        if drawn != first:
            raise InputError(f"the tasks of seeds 0 and {seed} differ in shape; draw tables of one shape")
        return list(map(_canonical, tables))


def sort_by_program(settings: Sequence[Setting], budget: Budget, metrics: Sequence[Metric]) -> list[Members]:
    """`settings`, sorted by the program that they need."""
    alike: dict[Any, dict[int, Any]] = defaultdict(dict)
    for index, setting in enumerate(settings):
        learner = with_gamma(setting)
        leaves, structure = jax.tree.flatten(learner)
        alike[id(setting.env), structure, *(getattr(leaf, "shape", ()) for leaf in leaves)][index] = learner
    return [
        Members(settings[min(learners)].env, list(learners.values()), list(learners), budget, metrics)
        for learners in alike.values()
    ]


def _canonical(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
