"""Finite tasks in a common form, so that those of like size share a program.

A padded task has more states, which no run ever reaches. A task is padded only where that cannot show: all
parts are built in, values are a table, and the learner's state keeps its form.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.core.compiling import Target, compiling_for
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.engine.drivers.base import rounded_up
from jaxtd.engine.provenance import remembered
from jaxtd.envs import Env, FiniteMDP
from jaxtd.identity import own_code
from jaxtd.metrics import Metric
from jaxtd.values import Table

# Above these, a size is rounded up by at most a quarter. A sum over more than 20 states is slower in lanes.
COMMON_STATES = 20, 96, 384
MOST_IDLE_UPDATES = 1_000_000_000  # of added states' numbers: about a tenth of a second
_BY_OUTCOME = "probability", "successor", "reward", "terminal", "reward_noise"
_BY_ACTION = "target_policy", "behaviour_policy", "legal_actions"


class TaskSize(NamedTuple):
    """The lengths of a finite task's tables."""

    states: int
    outcomes: int
    starts: int
    has_own_chances: bool  # Its actions' outcomes are not all drawn from one distribution.

    @classmethod
    def of(cls, mdp: FiniteMDP) -> "TaskSize":
        """The task's own."""
        states, _, outcomes = mdp.reward.shape
        return cls(states, outcomes, len(mdp.samplers["start"]), mdp.samplers["outcome"].ndim > 1)

    @classmethod
    def holding(cls, sizes: Iterable["TaskSize"]) -> "TaskSize":
        """The least size that holds all these."""
        return cls._make(map(max, zip(*sizes, strict=True)))

    def rounded(self) -> "TaskSize":
        """The next common size."""
        states = next((count for count in COMMON_STATES if count >= self.states), rounded_up(self.states, 3))
        return self._replace(states=states, starts=min(rounded_up(self.starts), states))


def is_only_tables(env: Env, metrics: Sequence[Metric]) -> bool:
    """Whether a run reads nothing of `env` but its tables, and so not a map or labels."""
    if not isinstance(env, FiniteMDP) or own_code((env, tuple(metrics))):
        return False
    return env.terminal_rewards is None and env.samplers["start"] is not None


def as_tables(mdp: FiniteMDP) -> FiniteMDP:
    """The task without what only describes it."""
    fields = {spec.name: getattr(mdp, spec.name) for spec in dataclasses.fields(FiniteMDP)}
    return FiniteMDP.unchecked(**fields | {"labels": None, "has_presumed_ends": False})


def can_pad(mdp: FiniteMDP, states: int, learner: Any, metrics: Sequence[Metric], target: Target) -> bool:
    """Whether the runs on `mdp` would be just the same with this many `states`."""
    if mdp.question or own_code(learner) or not all(metric.ignores_padding(learner) for metric in metrics):
        return False
    if not isinstance(learner.values.resolve(mdp.space), Table):
        return False
    own, padded = (_state_form(learner, mdp, count, target) for count in (len(mdp.start), states))
    return own.names == padded.names


def is_cheap(mdp: FiniteMDP, states: int, learner: Any, steps: int, target: Target) -> bool:
    """Whether this many `states` would cost a study of so many `steps` less than a program of its own."""
    own, padded = (_state_form(learner, mdp, count, target).passed for count in (len(mdp.start), states))
    is_linear = padded * len(mdp.start) <= own * states  # A matrix, such as LSTD's, grows faster.
    return is_linear and steps * (padded - own) <= MOST_IDLE_UPDATES


def padded(mdp: FiniteMDP, size: TaskSize) -> FiniteMDP:
    """`mdp` with tables of this `size`. States that are added have no coordinates or features."""
    (states, actions, outcomes), tables = mdp.reward.shape, {}
    for name in *_BY_OUTCOME, *_BY_ACTION:
        if (table := getattr(mdp, name)) is not None:
            if name in _BY_OUTCOME:
                table = np.pad(table, [(0, 0), (0, 0), (0, size.outcomes - outcomes)])
            tables[name] = table[np.minimum(np.arange(size.states), states - 1)]
    task = mdp.evolve(**tables, start=_with_zeros(mdp.start, size.states))
    task.validate()
    samplers = task.samplers
    for name in "start", "start_states":
        samplers[name] = np.pad(samplers[name], (0, size.starts - len(samplers[name])), "edge")
    if size.has_own_chances:
        samplers["outcome"] = np.broadcast_to(samplers["outcome"], task.reward.shape)
    if size.states == states and mdp.states_in_use is None:
        return task
    return task.evolve(layout=_plain_space(actions, size.states), states_in_use=np.int32(states))


def padded_references(references: Any, states: int) -> Any:
    """The metrics' references for a task that was padded to this many `states`."""
    return jax.tree.map(lambda by_state: _with_zeros(by_state, states), references)


def unpadded_weights(weights: np.ndarray, axis: int, states: np.ndarray) -> np.ndarray:
    """`weights` [setting, seed, ...] with each seed's `states` along `axis`, or NaN beyond them."""
    by_state = np.moveaxis(weights, axis, -1)[..., : states.max()]
    is_real = np.arange(states.max()) < states.reshape(-1, *[1] * (weights.ndim - 2))
    return np.moveaxis(np.where(is_real, by_state, np.nan), -1, axis)


def state_axes(learner: Any, mdp: FiniteMDP, target: Target) -> list[int]:
    """For each leaf of the learner's weights on the padded `mdp`, the axis along which states lie."""
    fewer, more = (_state_form(learner, mdp, len(mdp.start) + extra, target).weights for extra in (0, 1))
    return [int(np.argmax(np.not_equal(*shapes))) for shapes in zip(fewer, more, strict=True)]


class _StateForm(NamedTuple):
    names: list[str]  # of the arrays in a learner's state
    passed: int  # the numbers that a step passes over
    weights: list[tuple[int, ...]]  # their shapes


def _state_form(learner: Any, mdp: FiniteMDP, states: int, target: Target) -> _StateForm:
    leaves, structure = jax.tree.flatten(learner)
    shapes = tuple(jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf)) for leaf in leaves)
    return _traced_state_form(structure, shapes, mdp.space.num_actions, states, target)


@remembered
def _traced_state_form(structure: Any, leaves: Any, actions: int, states: int, target: Target) -> _StateForm:
    space = _plain_space(actions, states)

    def start(learner: Any) -> tuple[Any, Any]:
        state = learner.init_with_room(space, Rng.from_seed(0), space.blank_observation(), capacity=1)
        return state, learner.weights(state)

    with compiling_for(target):
        state, weights = jax.eval_shape(start, learner := structure.unflatten(leaves))
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)]
    passed = 0 if learner.is_sparse(state, space) else sum(leaf.size for leaf in jax.tree.leaves(state))
    return _StateForm(names, passed, [leaf.shape for leaf in jax.tree.leaves(weights)])


def _plain_space(actions: int, states: int) -> Space:
    return Space(num_actions=actions, num_states=states)


def _with_zeros(by_state: np.ndarray, states: int) -> np.ndarray:
    return np.pad(by_state, [(0, states - len(by_state))] + [(0, 0)] * (by_state.ndim - 1))
