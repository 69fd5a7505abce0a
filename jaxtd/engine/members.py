"""Settings that one compiled program can serve, as arrays of numbers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.compiling import Target
from jaxtd.core.probing import outline
from jaxtd.engine import padding
from jaxtd.engine.batch import Axis, BlockShape
from jaxtd.engine.budget import SMALL_STUDY_STEPS, Budget
from jaxtd.engine.settings import Setting, references_of, simulation_of, steps_to_hold, with_gamma
from jaxtd.envs import Env, FiniteMDP, TaskFamily
from jaxtd.envs.family import SeededTasks, example_of
from jaxtd.envs.questions import question_of
from jaxtd.identity import code_digest, fingerprint, own_code
from jaxtd.metrics import Metric

MOST_PADDED_OUTCOMES = 1_000_000  # Padding larger tables takes about as long as compiling.


class Leaf(NamedTuple):
    """One leaf of a simulation, for each member."""

    distinct: np.ndarray  # with a first axis
    chosen: np.ndarray  # each member's place along it
    varies: bool  # within a block
    splits: bool = False  # It differs between members, and a block must hold only one value of it.

    @classmethod
    def of(cls, leaves: Sequence[Any], may_steer: bool) -> "Leaf":
        """From each member's own."""
        _, firsts, chosen = np.unique(list(map(id, leaves)), return_index=True, return_inverse=True)
        if len(firsts) == 1:
            distinct = _canonical(leaves[0])[None]
        else:
            distinct = _canonical([leaves[first] for first in firsts])
        differs = len(distinct) > 1 and bool((distinct != distinct[:1]).any())
        # Whole numbers, such as n, steer loops and indices, which settings on one trajectory must share.
        splits = differs and may_steer and distinct.dtype.kind != "f"
        return cls(distinct, chosen, differs and not splits, splits)

    def free_to_vary(self, even_if_whole: bool) -> "Leaf":
        """The leaf as one that varies within a block, if it is a single number."""
        is_free = self.distinct.ndim == 1 and (even_if_whole or self.distinct.dtype.kind == "f")
        return self._replace(varies=self.varies or is_free)

    def take(self, members: Any) -> np.ndarray:
        """Its value for one member, or for each of several."""
        return self.distinct[self.chosen[members]]


class Members:
    """Settings with one task and one kind of learner, which differ only in their numbers or questions."""

    def __init__(
        self,
        settings: Sequence[Setting],
        indices: Sequence[int],
        seeds: np.ndarray,
        budget: Budget,
        metrics: Sequence[Metric],
        target: Target,
    ) -> None:
        self.indices, self._budget, self._metrics, self._target = np.array(indices), budget, metrics, target
        self._envs, self.learners = [env for env, _ in settings], [learner for _, learner in settings]
        self._family = settings[0].env if isinstance(settings[0].env, TaskFamily) else None
        env, learner = example_of(settings[0].env), self.learners[0]
        self.identity = code_digest(env, learner, metrics)
        self.steps_to_hold = np.array([steps_to_hold(env, learner, budget) for learner in self.learners])
        self._steps = len(indices) * len(seeds) * budget.guess_steps(env)
        self._is_small = self._steps <= SMALL_STUDY_STEPS
        self._only_tables = padding.is_only_tables(env, metrics)
        self._size = self._common_size(env, seeds) if self._only_tables else None

        pairs = {(id(env), learner.gamma): (example_of(env), learner) for env, learner in settings}
        tasks = {key: self._as_simulated(*pair) for key, pair in pairs.items()}
        task, references = next(iter(tasks.values()))
        self.simulation = simulation_of(task, learner, references, budget, metrics, 1)
        # A simulation's leaves are those of its task, its references, and then the rest.
        of_tasks = {key: jax.tree.leaves(task) for key, task in tasks.items()}
        by_task = zip(*(of_tasks[id(env), learner.gamma] for env, learner in settings), strict=True)
        by_learner = zip(*map(jax.tree.leaves, self.learners), strict=True)
        common = jax.tree.leaves((tuple(metrics), self.simulation.budget))
        self._tables = [Leaf.of(leaves, may_steer=False) for leaves in by_task]
        self._numbers = [Leaf.of(leaves, may_steer=not learner.controls) for leaves in by_learner]
        # Sweeping another number then needs no new program. It costs a little where settings are lanes.
        self.sweeps_any_number = learner.controls or (self._is_small and not self.identity)
        if self.sweeps_any_number:
            self._numbers = [leaf.free_to_vary(learner.controls) for leaf in self._numbers]
        self._common = [_canonical(leaf) for leaf in common]
        self._placed: dict[Any, dict[int, Any]] = {}

    @property
    def shapes(self) -> tuple[jax.ShapeDtypeStruct, ...]:
        """Those of one run's leaves."""
        first = [*(leaf.distinct[0] for leaf in (*self._tables, *self._numbers)), *self._common]
        return tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in first)

    @property
    def draws_tasks(self) -> bool:
        """Whether each seed has a task of its own."""
        return self._family is not None

    @property
    def table_bytes(self) -> int:
        """The size of one task's tables on a device."""
        return sum(leaf.distinct[0].nbytes for leaf in self._tables)

    @property
    def setting_bytes(self) -> int:
        """The size of the arrays that a setting has to itself."""
        return sum(
            x.distinct[0].nbytes for x in (*self._tables, *self._numbers) if x.varies and x.distinct.ndim > 1
        )

    def axes(self, shape: BlockShape) -> tuple[Axis, ...]:
        """How each leaf lies in a block of this `shape`."""
        by_setting: Axis = "lane" if shape.in_lanes else "row"
        axes = [by_setting if leaf.varies else None for leaf in (*self._tables, *self._numbers)]
        if self._family:
            axes[: len(self._tables)] = ["row"] * len(self._tables)
        return *axes, *[None] * len(self._common)

    def keep_apart(self, *names: str) -> None:
        """Let a block hold only one value of the learner's numbers that have these names."""
        for index, (path, _) in enumerate(jax.tree.leaves_with_path(self.learners[0])):
            if self._numbers[index].varies and getattr(path[-1], "name", None) in names:
                self._numbers[index] = self._numbers[index]._replace(varies=False, splits=True)

    def block_mates(self) -> list[list[int]]:
        """The members, sorted into those that can share a block."""
        splitting = [leaf for leaf in self._numbers if leaf.splits]
        alike = defaultdict(list)
        for member, learner in enumerate(self.learners):
            # A family's references vary by seed, and so cannot also vary with γ.
            gamma = learner.gamma if self._family else None
            alike[gamma, *(leaf.take(member).tobytes() for leaf in splitting)].append(member)
        return list(alike.values())

    def leaves(self, members: np.ndarray, seeds: np.ndarray, shape: BlockShape, device: Any) -> list[Any]:
        """A block's leaves, given the member of each lane or row and the seed of each row."""

        def take(leaf: Leaf) -> np.ndarray:
            if not leaf.varies:
                return leaf.take(members[0])
            return np.moveaxis(leaf.take(members), 0, -1) if shape.in_lanes else leaf.take(members)

        if self._family:
            distinct, rows = np.unique(seeds, return_inverse=True)
            drawn = [self._drawn_tables(int(seed), self.learners[members[0]]) for seed in distinct]
            tables = [np.stack(leaves)[rows] for leaves in zip(*drawn, strict=True)]
        else:
            placed = self._shared_tables(device)
            tables = [placed[i] if i in placed else take(leaf) for i, leaf in enumerate(self._tables)]
        return [*tables, *map(take, self._numbers), *self._common]

    def release(self) -> None:
        """Free the cards' copies of the tables."""
        self._placed = {device: kept for device, kept in self._placed.items() if device.platform == "cpu"}

    def task(self, member: int, seed: int) -> Env:
        """The environment of a run, as it was given."""
        return self._family.draw(seed) if self._family else self._envs[member]

    def unpadded(self, weights: dict[str, np.ndarray], seeds: np.ndarray) -> dict[str, np.ndarray]:
        """A block's weights [setting, seed, ...], without those of states that padding added."""
        task: Any = self.simulation.env
        if self._size is None or task.states_in_use is None:
            return weights
        states = np.array([self.task(0, int(seed)).space.num_states for seed in seeds])
        names, axes = list(weights), padding.state_axes(self.learners[0], task, self._target)
        return {
            name: padding.unpadded_weights(weights[name], 2 + axis, states)
            for name, axis in zip(names, axes, strict=True)
        }

    def _common_size(self, env: Any, seeds: np.ndarray) -> padding.TaskSize | None:
        """The size to which the task is padded, if it is."""
        size = own = padding.TaskSize.of(env)
        may_differ = not isinstance(self._family, SeededTasks | None)
        if may_differ:
            tasks = (self.task(0, int(seed)) for seed in seeds)
            sizes = {padding.TaskSize.of(task) for task in tasks if isinstance(task, FiniteMDP)}
            size = padding.TaskSize.holding({own, *sizes})
            if len({own.states, *(each.states for each in sizes)}) > 1:
                size = size._replace(states=size.states + 1)  # so that every one of them is padded
            elif len({own, *sizes}) > 1:
                return None if env.question else size
        elif self._is_small and env.reward.size <= MOST_PADDED_OUTCOMES:
            size = own._replace(states=own.states + 1).rounded()
        learner, target, steps = self.learners[0], self._target, self._steps
        if size == own or not padding.can_pad(env, size.states, learner, self._metrics, target):
            return None
        return size if may_differ or padding.is_cheap(env, size.states, learner, steps, target) else None

    def _as_simulated(self, env: Any, learner: Any) -> tuple[Env, Any]:
        """The task and the metrics' references, as the program takes them."""
        references = references_of(env, learner, self._budget, self._metrics)
        if not (self._only_tables and padding.is_only_tables(env, ())):
            return env, references
        if self._size is None:
            return padding.as_tables(env), references
        if self._size.states > env.space.num_states:
            references = padding.padded_references(references, self._size.states)
        return padding.padded(padding.as_tables(env), self._size), references

    def _shared_tables(self, device: Any) -> dict[int, Any]:
        if (placed := self._placed.get(device)) is None:
            shared = {i: x.distinct[0] for i, x in enumerate(self._tables) if not x.varies}
            placed = self._placed[device] = jax.device_put(shared, device)
            if device.platform == "cpu":  # One copy in the host's memory is enough.
                for index, table in placed.items():
                    self._tables[index] = self._tables[index]._replace(distinct=np.asarray(table)[None])
        return placed

    def _drawn_tables(self, seed: int, learner: Any) -> list[np.ndarray]:
        leaves, structure = jax.tree.flatten(self._as_simulated(self.task(0, seed), learner))
        first: Any = jax.tree.structure((self.simulation.env, self.simulation.references))
        if first != structure or list(map(np.shape, leaves)) != [x.distinct.shape[1:] for x in self._tables]:
            raise InputError(
                f"the tasks of seeds 0 and {seed} differ in shape; draw tasks with the same actions, γ and "
                "time limit, and with one number of states unless built-in learners keep a table of them "
                "and the metrics are returns, lengths, rmse or q_rmse"
            )
        return list(map(_canonical, leaves))


def sort_by_program(
    settings: Sequence[Setting], seeds: np.ndarray, budget: Budget, metrics: Sequence[Metric], target: Target
) -> list[Members]:
    """`settings`, sorted by the program that they need."""
    tasks: dict[tuple[int, bool], Any] = {}
    alike: dict[Any, dict[int, Setting]] = defaultdict(dict)
    for index, setting in enumerate(settings):
        env, learner = setting.env, with_gamma(setting)
        if (key := (id(env), learner.off_policy)) not in tasks:
            tasks[key] = _what_steers(env, learner.off_policy)
        alike[tasks[key], outline(learner)][index] = Setting(env, learner)
    return [
        Members(list(each.values()), list(each), seeds, budget, metrics, target) for each in alike.values()
    ]


def _what_steers(env: Any, off_policy: bool) -> Any:
    """Equal for questions that can be asked of one trajectory, by one program."""
    if question_of(env) is None:
        return id(env)
    task = env.evolve(question=None)
    if off_policy and isinstance(task, FiniteMDP):
        task = task.evolve(target_policy=None)
    # Users' own code is in the outline, and the numbers that it is given must be the very same.
    return outline(env), tuple(map(id, jax.tree.leaves(task))) if own_code(task) else fingerprint(task)


def _canonical(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
