"""Gymnasium's tabular tasks, read from their `P` tables."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtd.checks import InputError
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.tables import check_size
from jaxtd.parts import are_same

_TRIALS = 2000  # steps, and resets
# Gymnasium's wrappers that only watch, and the one whose effect is read.
_KNOWN_WRAPPERS = (
    *("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "TimeLimit"),
    *("HumanRendering", "RecordVideo", "RenderCollection"),
)


def gymnasium(id: Any = "FrozenLake-v1", **options: Any) -> FiniteMDP:
    """A Gymnasium task with a `P` table, with its start distribution and time limit.

    `id` is a registered name, whose `options` go to `gymnasium.make`, or an environment. The states are
    those in which an episode can need an action, and `labels` has Gymnasium's numbers for them. A wrapper
    that changes the task is refused, unless it is a `TimeLimit` or has a `P` of its own.
    """
    try:
        import gymnasium as gym
    except ImportError:
        raise InputError("this task needs Gymnasium; install it with `pip install gymnasium`") from None
    if isinstance(id, gym.Env):
        if options:
            raise InputError(
                f"{', '.join(options)} cannot change a Gymnasium task that is already made; give its id"
            )
        return _read(str(id.spec.id if id.spec else type(id.unwrapped).__name__), id)
    if not isinstance(id, str):
        raise InputError(
            f"id must be the name of a Gymnasium task or a gymnasium.Env, not a {type(id).__name__}"
        )
    with _make(id, options) as env, _make(id, options) as twin:
        task, again = _read(id, env), _read(id, twin)
    # An unknown start is NaN, which equals nothing.
    if not are_same(*(each.evolve(start=np.nan_to_num(each.start)) for each in (task, again))):
        raise InputError(
            f"{id} is a different task each time it is made, so no study of it could be repeated; fix what "
            "it draws, as with desc = generate_random_map(8, seed=0) for FrozenLake"
        )
    return task


def _make(id: str, options: dict[str, Any]) -> Any:
    import gymnasium as gym

    try:
        # An old version is also an error, which says the same as this warning.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gym.make(id, **options)
    except (gym.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"Gymnasium cannot make {id!r} with the options {options}: {error}") from None


def _read(id: str, env: Any) -> FiniteMDP:
    import gymnasium as gym

    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    table, spaces = _outermost(layers, "P"), [env.observation_space, env.action_space]
    if table is None or not all(isinstance(s, gym.spaces.Discrete) and s.start == 0 for s in spaces):
        raise InputError(f"{id} has no table `P` over numbered states; use a task such as FrozenLake-v1")
    for layer in layers:
        _check_is_described(id, layer)
    limits = [layer._max_episode_steps for layer in layers if isinstance(layer, gym.wrappers.TimeLimit)]
    limit, actions = min(limits, default=None), int(spaces[1].n)
    chances = (
        None if _overrides(env.unwrapped, "reset") else _outermost(layers, "initial_state_distrib", "isd")
    )
    if chances is None:
        seen = {int(env.reset(seed=seed)[0]) for seed in range(_TRIALS)}
        # Where starts vary, a rare one may not have been seen.
        starts = seen if len(seen) == 1 else seen | _ever_left(table)
        start = dict.fromkeys(starts, 1 / len(starts))
    else:
        start = {int(state): chances[state] for state in np.flatnonzero(chances)}
    _check_against_play(id, env, table, start, limit)
    task = _convert(table, start, actions, limit)
    return (
        task.replace(start=np.full_like(task.start, np.nan)) if chances is None and len(start) > 1 else task
    )


def _outermost(layers: list[Any], *names: str) -> Any:
    found = (getattr(layer, name, None) for layer in layers for name in names)
    return next((value for value in found if value is not None), None)


def _overrides(task: Any, method: str) -> bool:
    """Whether `task` inherits from one of Gymnasium's tasks, and so its tables, but not its `method`."""
    owners = [kind for kind in type(task).__mro__ if method in vars(kind)]
    return method in vars(task) or any(kind.__module__.startswith("gymnasium.envs") for kind in owners[1:])


def _check_is_described(id: str, layer: Any) -> None:
    """Refuse a wrapper or a subclass whose effect no table describes. Random play could miss it."""
    import gymnasium as gym

    is_described = not _overrides(layer, "step")
    if isinstance(layer, gym.Wrapper) and not _has_own_table(layer):
        known = [gym.Wrapper, *(getattr(gym.wrappers, name, gym.Wrapper) for name in _KNOWN_WRAPPERS)]
        is_described &= any(
            type(layer).step is kind.step and type(layer).reset is kind.reset for kind in known
        )
    if not is_described:
        raise InputError(
            f"{type(layer).__name__} may change {id} in ways that its table `P` does not show; leave it out, "
            "and make the change in `P` or in the task that jaxtd returns, as in "
            "task.replace(reward=100 * task.reward, time_limit=10)"
        )


def _has_own_table(wrapper: Any) -> bool:
    """A table that only repeats the wrapped task's says nothing of what the wrapper does."""
    if inspect.getattr_static(wrapper, "P", None) is None:
        return False
    return not (wrapper.env.has_wrapper_attr("P") and are_same(wrapper.env.get_wrapper_attr("P"), wrapper.P))


def _ever_left(table: Any) -> set[int]:
    """The states from which some action leads to another."""

    def items(entries: Any) -> Any:
        return entries.items() if isinstance(entries, Mapping) else enumerate(entries)

    moves = (
        (state, outcome[1]) for state, row in items(table) for _, listed in items(row) for outcome in listed
    )
    return {int(state) for state, following in moves if following != state}


def _check_against_play(id: str, env: Any, table: Any, start: dict[int, float], limit: int | None) -> None:
    """Refuse a task that is seen to do what its tables do not list."""
    problem = f"the dynamics of {id} are not all in its table `P`"
    if getattr(env.unwrapped, "fickle_passenger", False):  # Too rare an event for random play to be sure of.
        raise InputError(f"{problem}: a fickle passenger is hidden state; leave fickle_passenger off")
    advice = "use a variant without hidden state"
    actions, over = np.random.default_rng(0).integers(env.action_space.n, size=_TRIALS), True
    for step, action in enumerate(actions.tolist()):
        if over:
            state, length = int(env.reset(seed=step)[0]), 0
            if state not in start:
                raise InputError(f"{problem}: it started in state {state}, which has probability 0; {advice}")
        following, reward, terminated, truncated, _ = env.step(action)
        if [following, reward, terminated] not in [rest for chance, *rest in table[state][action] if chance]:
            raise InputError(f"{problem}: action {action} in state {state} had an unlisted outcome; {advice}")
        state, length, over = int(following), length + 1, terminated or truncated
        if truncated and length != limit:
            raise InputError(f"{problem}: it cut an episode at step {length}; leave that to a TimeLimit")


def _convert(table: Any, start: dict[int, float], actions: int, time_limit: Any) -> FiniteMDP:
    reached, pending = set(start), list(start)
    while pending:
        row = table[pending.pop()]
        onward = {
            int(s) for action in range(actions) for chance, s, _, ends in row[action] if chance and not ends
        }
        pending += onward - reached
        reached |= onward
    labels = sorted(reached)
    longest = max(len(table[label][action]) for label in labels for action in range(actions))
    shape = len(labels), actions, longest
    check_size(*shape)
    outcomes = np.zeros((*shape, 4))
    for state, action in np.ndindex(shape[:2]):
        listed = table[labels[state]][action]
        outcomes[state, action, : len(listed)] = np.reshape(listed, (-1, 4))
    probability, successor, reward, terminal = np.moveaxis(outcomes, -1, 0)
    return finite_mdp(
        probability,
        reward,
        successor=np.searchsorted(labels, successor),
        terminal=terminal,
        start=[start.get(label, 0.0) for label in labels],
        time_limit=time_limit,
    ).replace(labels=np.array(labels))
