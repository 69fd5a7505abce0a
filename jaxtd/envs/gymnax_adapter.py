"""gymnax environments, through the layer that does not reset itself."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import LARGEST_FLOAT32, LARGEST_INT32, InputError, suggest
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space, flattened
from jaxtd.envs.base import Env, Outcome
from jaxtd.parts import field

_LIMIT = "max_steps_in_episode"
_METHODS = "reset_env", "step_env", "action_space", "observation_space"
# gymnax's own wrappers that leave the task as it is
_NEUTRAL_WRAPPERS = "FlattenObservationWrapper", "LogWrapper", "LegacyStepAPIWrapper"


class GymnaxState(NamedTuple):
    observation: Array
    inner: Any  # gymnax's own state


class GymnaxEnv(Env):
    """Build one with `from_gymnax`."""

    task: Any = field(static=True)
    params: Any
    layout: Space
    time_limit: int | None = None

    @property
    def space(self) -> Space:
        return self.layout

    def reset(self, rng: Rng) -> GymnaxState:
        return self._state(*self.task.reset_env(rng.key, self.params))

    def step(self, state: GymnaxState, action: Array, rng: Rng) -> Outcome:
        observation, inner, reward, done, _ = self.task.step_env(rng.key, state.inner, action, self.params)
        # `done` may include the time limit. An episode has terminated only if it would also end without one.
        done_anyway = done
        if hasattr(self.params, _LIMIT):
            unlimited = _replaced(self.params, **{_LIMIT: LARGEST_INT32})
            done_anyway = self.task.step_env(rng.key, state.inner, action, unlimited)[3]
        done, done_anyway = (jnp.asarray(flag, bool).reshape(()) for flag in (done, done_anyway))
        reward = jnp.asarray(reward, float).reshape(())
        outcome = Outcome(self._state(observation, inner), reward, done & done_anyway, done & ~done_anyway)
        if _truncates_by_its_own_rule(self.task):
            is_cut = jnp.asarray(self.task.is_truncated(inner, self.params), bool).reshape(())
            outcome = outcome._replace(truncated=outcome.truncated | is_cut)
        return outcome

    def observe(self, state: GymnaxState) -> Array:
        return state.observation

    @property
    def default_time_limit(self) -> int | None:
        return self.time_limit

    def _state(self, observation: Any, inner: Any) -> GymnaxState:
        if self.layout.num_states is None:
            observation = flattened(_nested_like(self.layout.original(self.layout.low), observation))
        else:
            observation = jnp.asarray(observation, jnp.int32).reshape(())
        return GymnaxState(observation, jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), inner))


def from_gymnax(env: Any, params: Any = None) -> GymnaxEnv:
    """Adapt anything with gymnax's `reset_env` and `step_env` and numbered actions.

    Learners see an image or a nested observation as one vector, and `space.original` turns that back.
    """
    if missing := [name for name in _METHODS if not hasattr(env, name)]:
        raise InputError(
            f"{type(env).__name__} has no `{missing[0]}`; call from_gymnax(*gymnax.make(ID)), or pass an "
            "environment like gymnax's"
        )
    task = _unwrapped(env)
    params = env.default_params if params is None else params
    actions, observations = env.action_space(params), env.observation_space(params)
    if not hasattr(actions, "n"):
        raise InputError(f"{type(task).__name__} has continuous actions; use a task with discrete ones")
    if hasattr(observations, "n"):
        space = Space(num_actions=int(actions.n), num_states=int(observations.n))
    else:
        low, high = _bound(observations, "low"), _bound(observations, "high")
        space = Space(num_actions=int(actions.n), low=low, high=high)
    limit = None if _truncates_by_its_own_rule(task) else getattr(params, _LIMIT, None)
    return GymnaxEnv(task=task, params=params, layout=space, time_limit=None if limit is None else int(limit))


def gymnax(id: str = "CartPole-v1", **options: Any) -> GymnaxEnv:
    """A registered gymnax task with discrete actions, such as "Breakout-MinAtar" or "DeepSea-bsuite".

    `options` go to `gymnax.make`, as `size` does, or replace the task's parameters, as `max_steps_in_episode`
    does.
    """
    try:
        import gymnax as library
    except ImportError:
        raise InputError("this task needs gymnax; install it with `pip install gymnax`") from None
    if id not in library.registered_envs:
        raise InputError(f"unknown gymnax id {id!r}; {suggest(id, library.registered_envs)}")
    try:
        return from_gymnax(*_make(library.make, id, options))
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"gymnax cannot make {id!r} with the options {options}: {error}") from None


def _make(make: Callable[..., tuple[Any, Any]], id: str, options: dict[str, Any]) -> tuple[Any, Any]:
    with contextlib.suppress(TypeError):  # Some options may be parameters instead.
        return make(id, **options)
    env, params = make(id)
    own, parameters = inspect.signature(type(env)).parameters, inspect.signature(type(params)).parameters
    for name in options:
        if name not in own and name not in parameters:
            raise InputError(f"unknown key {name!r} for {id}; {suggest(name, [*own, *parameters])}")
    env, params = make(id, **{name: value for name, value in options.items() if name in own})
    return env, _replaced(params, **{name: value for name, value in options.items() if name not in own})


def _replaced(params: Any, **changes: Any) -> Any:
    if dataclasses.is_dataclass(type(params)):
        return dataclasses.replace(params, **changes)
    return params._replace(**changes) if isinstance(params, tuple) else params.replace(**changes)  # type: ignore[attr-defined]


def _truncates_by_its_own_rule(task: Any) -> bool:
    """Whether it has an `is_truncated` other than gymnax's, which only counts steps as the engine does."""
    rule = getattr(task, "is_truncated", None)
    return rule is not None and getattr(rule, "__module__", None) != "gymnax.environments.environment"


def _unwrapped(env: Any) -> Any:
    """`env` without neutral wrappers. Whatever else changes `step` or `reset` alone would be bypassed."""
    while type(env).__module__.startswith("gymnax.") and type(env).__name__ in _NEUTRAL_WRAPPERS:
        env = env._env
    for method in "step", "reset":
        if not hasattr(env, method):
            continue
        outer, inner = getattr(env, method), getattr(env, f"{method}_env")
        owner = getattr(outer, "__self__", env)
        defined = [vars(kind).keys() & {method, f"{method}_env"} for kind in type(owner).__mro__]
        has_own_inner = hasattr(type(owner), f"{method}_env")
        is_forwarded = owner is not getattr(inner, "__self__", env) and not has_own_inner
        if is_forwarded or next(filter(None, defined), None) == {method}:
            raise InputError(
                f"{type(owner).__name__} changes `{method}` but not `{method}_env`, which is what jaxtd "
                f"calls; make the change in `{method}_env`, or write the task as a jaxtd.Env"
            )
    return env


def _bound(space: Any, side: str) -> Any:
    """The "low" or "high" end of a gymnax space, nested as it is."""
    if hasattr(space, "spaces"):
        if isinstance(space.spaces, Mapping):
            return {name: _bound(part, side) for name, part in space.spaces.items()}
        return tuple(_bound(part, side) for part in space.spaces)
    if hasattr(space, "n"):
        return np.array(0.0 if side == "low" else space.n - 1.0)
    bound = np.broadcast_to(np.asarray(getattr(space, side), float), space.shape)
    return np.where(np.abs(bound) >= LARGEST_FLOAT32, np.copysign(np.inf, bound), bound)  # its "unbounded"


def _nested_like(model: Any, observation: Any) -> Any:
    """`observation` in the containers of `model`, so that their arrays come in the same order."""
    if isinstance(model, dict):
        parts = observation if isinstance(observation, Mapping) else vars(observation)
        return {name: _nested_like(part, parts[name]) for name, part in model.items()}
    if isinstance(model, tuple):
        return tuple(map(_nested_like, model, observation))
    return jnp.asarray(observation, float).ravel()
