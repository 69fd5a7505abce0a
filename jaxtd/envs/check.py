"""`check_env`, which finds the usual mistakes in an environment before a study does."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import InputError, check_integer, check_number
from jaxtd.core.carrying import strongly_typed, typed_like
from jaxtd.core.indexing import select
from jaxtd.core.probing import describe, expect, outline, require, require_traceable, trace
from jaxtd.core.promotion import promoting
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.grids import Gridworld
from jaxtd.parts import is_traced

_RUNS, _STEPS = 8, 256
_POLICIES = {"target": False, "behaviour": True}
_AN_OUTCOME = "`step` must return an Outcome(state, reward, terminated)"
_IMPLAUSIBLE = 8.0  # standard deviations


@promoting
def check_env(env: Env) -> None:
    """Raise `InputError` for the first mistake found by tracing `env` and playing it at random.

    >>> from jaxtd.envs import random_walk
    >>> check_env(random_walk())
    """
    if not isinstance(env, Env):
        raise InputError(f"check_env needs an instance of a subclass of jaxtd.envs.Env, not {env!r}")
    try:
        if isinstance(env, TaskFamily):
            env = _check_family(env)
        _check_description(env)
        _check_signatures(env)
        seen = jax.device_get(_played(env, limit=env.default_time_limit or _STEPS))
        _check_play(env, seen)
        _check_policies(seen)
    except (InputError, NotImplementedError) as error:
        raise InputError(f"{type(env).__name__}: {error}") from error


def check_policies(env: Env) -> None:
    """The part of `check_env` that looks at the policies. Inside a trace there is nothing to look at."""
    if not is_traced(seen := _played(env)):
        _check_policies(jax.device_get(seen))


@promoting
def check_outcome(env: Env) -> None:
    """The part of `check_env` without which a run fails obscurely."""
    rng = Rng(jnp.zeros(2, jnp.uint32))
    outcome = trace("step", lambda env: env.step(strongly_typed(env.reset(rng)), jnp.int32(0), rng), env)
    require(hasattr(outcome, "terminated"), _AN_OUTCOME)


@promoting
def check_states(env: Env, limit: int, at_random: bool) -> None:
    """The part of `check_env` without which a run could learn one state's value in another's place."""
    if not is_traced(seen := _played(env, {}, limit, at_random)):
        _check_states(env.space, _observed(jax.device_get(seen)))


def _check_family(family: TaskFamily) -> Env:
    first, again, other = family.example, family.draw(0), family.draw(1)
    require(isinstance(first, Env), "`draw` must return an Env")
    require(
        _shared_by_family(first) == _shared_by_family(other),
        "`draw` gives tasks of different shapes or static fields; only their numbers may differ",
    )
    require(
        jax.tree.all(jax.tree.map(np.array_equal, first, again)),
        "`draw` gives two tasks for one seed; take all its random numbers from the seed",
    )
    return first


def _shared_by_family(env: Env) -> tuple[Any, ...]:
    if isinstance(env, Gridworld):  # A study pads the tables of maps that differ.
        return env.moves, env.gamma, env.time_limit, env.continuing, env.legal_actions is None
    return outline(env)


def _check_description(env: Env) -> None:
    space = env.space
    require(isinstance(space, Space), "`space` must be a @property that returns a jaxtd.Space")
    check_integer("space.num_actions", space.num_actions, 1)
    if space.num_states is None:
        require(space.low is not None, "`space` needs either num_states, or `low` and `high`")
    else:
        check_integer("space.num_states", space.num_states, 1)
    for name in "coordinates", "features", "afterstates":
        table = getattr(space, name)
        fits = table is None or (np.ndim(table) == 2 and len(table) == space.num_states)
        require(fits, f"space.{name} must be a matrix with a row for each of num_states")
    check_number("default_gamma", env.default_gamma, 0, 1)
    if env.default_time_limit is not None:
        check_integer("default_time_limit", env.default_time_limit, 1)
    require_traceable(env)


def _check_signatures(env: Env) -> None:
    space, rng = env.space, Rng(jnp.zeros(2, jnp.uint32))
    action = jnp.int32(0)
    state = trace("reset", lambda env, rng: env.reset(rng), env, rng)
    outcome = trace("step", lambda env, *rest: env.step(*rest), env, state, action, rng)
    require(isinstance(outcome, Outcome), _AN_OUTCOME)
    restarted = trace("restart", lambda env, *rest: env.restart(*rest), env, state, rng)
    for name, later in ("step", outcome.state), ("restart", restarted):
        require(
            describe(later) == describe(state),
            f"`{name}` gives the state {describe(later)} and `reset` gives {describe(state)}; make their "
            "shapes and types equal",
        )
    expect("the reward", outcome.reward, (), "iuf", "one number")
    expect("`terminated`", outcome.terminated, (), "b", "one boolean")
    expect("`truncated`", outcome.truncated, (), "b", "one boolean")

    observation = trace("observe", lambda env, state: env.observe(state), env, state)
    if space.num_states is None:
        expect("the observation", observation, np.shape(space.low), "iuf", "a vector like space.low")
    else:
        expect("the observation", observation, (), "iu", "a state's number (define `observe`)")
    actions = (space.num_actions,)
    if (legal := trace("legal", lambda env, state: env.legal(state), env, state)) is not None:
        expect("`legal`", legal, actions, "b", "a boolean for each action")
    policy = trace("policy", lambda env, state: env.policy(state, True), env, state)
    expect("`policy`", policy, actions, "f", "a probability for each action")
    followed = trace("follow", lambda env, *rest: env.follow(*rest, True), env, state, rng)
    expect("`follow`", followed, (), "iu", "an action's number")


def _played(
    env: Env, policies: dict[str, bool] = _POLICIES, limit: int = _STEPS, at_random: bool = True
) -> dict[str, Any]:
    """What happens at each step of a few runs, of uniformly random legal actions or of the task's own."""

    def play(env: Env, bits: Array) -> dict[str, Any]:
        start = strongly_typed(env.reset(Rng(bits[0, 0]))), jnp.int32(0)
        return jax.lax.scan(partial(advance, env), start, bits[1:])[1]

    def advance(env: Env, carry: tuple[Any, Array], draws: Array) -> tuple[Any, dict[str, Any]]:
        (state, length), (choosing, stepping, following, restarting) = carry, map(Rng, draws)
        action = Env.follow(env, state, choosing) if at_random else env.follow(state, choosing, False)
        outcome = env.step(state, jnp.asarray(action, jnp.int32), stepping)
        reached, terminated = typed_like(state, outcome.state), jnp.asarray(outcome.terminated, bool)
        seen: dict[str, Any] = {
            "observation": env.observe(state),
            "next_observation": env.observe(reached),
            "legal": env._allowed(state),
            "reward": outcome.reward,
            "terminated": terminated,
        }
        for name, flag in policies.items():
            seen[name] = env.policy(state, flag), env.follow(state, following, flag)
        over = terminated | jnp.asarray(outcome.truncated, bool) | (length + 1 >= limit)
        restarted = typed_like(state, env.restart(reached, restarting))
        return (select(over, restarted, reached), jnp.where(over, 0, length + 1)), seen

    bits = np.random.default_rng(0).integers(2**32, size=(_RUNS, 1 + _STEPS, 4, 2), dtype=np.uint32)
    return jax.jit(jax.vmap(play, (None, 0)))(env, bits)


def _observed(seen: dict[str, Any]) -> np.ndarray:
    """Nothing is read of a terminal state, so it may lie outside the space."""
    return np.concatenate([*seen["observation"], seen["next_observation"][~seen["terminated"]]])


def _check_states(space: Any, observed: np.ndarray) -> None:
    if (outside := observed[(observed < 0) | (observed >= space.num_states)]).size:
        raise InputError(f"it reached state {outside[0]}; keep states from 0 to {space.num_states - 1}")


def _check_play(env: Env, seen: dict[str, Any]) -> None:
    space, legal = env.space, seen["legal"]
    observed = _observed(seen)
    require(np.isfinite(observed), "an observation is not finite")
    if space.num_states is not None:
        _check_states(space, observed)
    else:
        slack = 1e-5 * (1 + np.abs(observed))
        inside = (observed >= np.asarray(space.low) - slack) & (observed <= np.asarray(space.high) + slack)
        stray = observed[np.argmin(inside.all(axis=1))]
        require(inside, f"the observation {stray} lies outside space.low and space.high; widen them, or clip")
    require(legal.any(axis=-1), "a state has no legal action; end the episode on entering it")
    require(np.isfinite(seen["reward"]), "a reward is not finite")
    require(
        not (env.continuing and seen["terminated"].any()), "it is `continuing`, but an episode terminated"
    )


def _check_policies(seen: dict[str, Any]) -> None:
    legal = seen["legal"]
    for name in _POLICIES:
        policy, action = seen[name]
        is_distribution = (policy >= 0).all() and np.allclose(policy.sum(axis=-1), 1, atol=1e-4)
        require(is_distribution, f"the {name} `policy` must be probabilities that sum to 1")
        require(legal | (policy == 0), f"the {name} `policy` gives an illegal action some probability")
        taken = action[..., None] == np.arange(legal.shape[-1])
        surplus, variance = (taken - policy).sum(axis=(0, 1)), (policy * (1 - policy)).sum(axis=(0, 1))
        require(
            (taken & (policy > 0)).any(axis=-1).all()
            and (surplus**2 <= _IMPLAUSIBLE**2 * (variance + 1)).all(),
            f"`follow` does not draw from the {name} `policy`; mend it, or define `policy` alone",
        )
    covered = (seen["behaviour"][0] > 0) | (seen["target"][0] == 0)
    require(covered, "the behaviour `policy` never takes an action that the target does; give it some chance")
