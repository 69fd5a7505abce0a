"""Gymnasium's tabular tasks, read from their `P` tables."""

import warnings
from typing import Any

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.tables import check_size

_TRIAL_STEPS = 2000
_TRIAL_RESETS = 200


def gymnasium(id: Any = "FrozenLake-v1", **options: Any) -> FiniteMDP:
    """A Gymnasium task with a `P` table, with its start distribution and time limit.

    `id` is a registered name, whose `options` go to `gymnasium.make`, or an environment, which is played
    for a while to check its table. The states are those in which an episode can need an action, and
    `labels` has Gymnasium's numbers for them.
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
    tasks = jax.tree.leaves(task), jax.tree.leaves(again)
    if len(tasks[0]) != len(tasks[1]) or not all(map(np.array_equal, *tasks)):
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
    start = _start(id, env, _outermost(layers, "initial_state_distrib", "isd"))
    _check_against_play(id, env, table, start)
    limits = [layer._max_episode_steps for layer in layers if isinstance(layer, gym.wrappers.TimeLimit)]
    return _convert(table, start, int(spaces[1].n), min(limits, default=None))


def _outermost(layers: list[Any], *names: str) -> Any:
    found = (getattr(layer, name, None) for layer in layers for name in names)
    return next((value for value in found if value is not None), None)


def _start(id: str, env: Any, distribution: Any) -> dict[int, float]:
    if distribution is not None:
        return {int(state): distribution[state] for state in np.flatnonzero(distribution)}
    seen = {int(env.reset(seed=seed)[0]) for seed in range(_TRIAL_RESETS)}
    if len(seen) > 1:
        raise InputError(f"{id} starts at random but does not say how; give it an `initial_state_distrib`")
    return {seen.pop(): 1.0}


def _check_against_play(id: str, env: Any, table: Any, start: dict[int, float]) -> None:
    """Refuse a task that does things which its tables do not list."""
    problem = f"the dynamics of {id} are not all in its table `P`"
    if getattr(env.unwrapped, "fickle_passenger", False):  # Too rare an event for random play to be sure of.
        raise InputError(f"{problem}: a fickle passenger is hidden state; leave fickle_passenger off")
    advice = "use a variant without hidden state or wrappers"
    actions, over = np.random.default_rng(0).integers(env.action_space.n, size=_TRIAL_STEPS), True
    for step, action in enumerate(actions.tolist()):
        if over:
            state = int(env.reset(seed=step)[0])
            if state not in start:
                raise InputError(f"{problem}: it started in state {state}, which has probability 0; {advice}")
        following, reward, terminated, truncated, _ = env.step(action)
        if [following, reward, terminated] not in [rest for chance, *rest in table[state][action] if chance]:
            raise InputError(f"{problem}: action {action} in state {state} had an unlisted outcome; {advice}")
        state, over = int(following), terminated or truncated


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
