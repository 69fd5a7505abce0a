"""gymnax environments, through the layer that does not reset itself."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import LARGEST_FLOAT32, LARGEST_INT32, InputError, suggest
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome
from jaxtd.parts import field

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
    time_limit: int

    @property
    def space(self) -> Space:
        return self.layout

    def reset(self, rng: Rng) -> GymnaxState:
        return self._state(*self.task.reset_env(rng.key, self.params))

    def step(self, state: GymnaxState, action: Array, rng: Rng) -> Outcome:
        observation, inner, reward, done, _ = self.task.step_env(rng.key, state.inner, action, self.params)
        # `done` may include the time limit. An episode has terminated only if it would also end without one.
        unlimited = self.params.replace(max_steps_in_episode=LARGEST_INT32)
        done_anyway = self.task.step_env(rng.key, state.inner, action, unlimited)[3]
        done, done_anyway = (jnp.asarray(flag, bool).reshape(()) for flag in (done, done_anyway))
        reward = jnp.asarray(reward, float).reshape(())
        return Outcome(self._state(observation, inner), reward, done & done_anyway, done & ~done_anyway)

    def observe(self, state: GymnaxState) -> Array:
        return state.observation

    @property
    def default_time_limit(self) -> int:
        return self.time_limit

    def _state(self, observation: Any, inner: Any) -> GymnaxState:
        if self.layout.num_states is None:
            observation = jnp.asarray(observation, float).ravel()
        else:
            observation = jnp.asarray(observation, jnp.int32).reshape(())
        return GymnaxState(observation, jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), inner))


def from_gymnax(env: Any, params: Any = None) -> GymnaxEnv:
    """Adapt anything with gymnax's `reset_env` and `step_env` and numbered actions. Arrays are flattened."""
    if missing := [name for name in _METHODS if not hasattr(env, name)]:
        raise InputError(
            f"{type(env).__name__} has no `{missing[0]}`; call from_gymnax(*gymnax.make(ID)), or pass an "
            "environment like gymnax's"
        )
    env = _unwrapped(env)
    params = env.default_params if params is None else params
    actions, observations = env.action_space(params), env.observation_space(params)
    if not hasattr(actions, "n"):
        raise InputError(f"{type(env).__name__} has continuous actions; use a task with discrete ones")
    if hasattr(observations, "n"):
        space = Space(num_actions=int(actions.n), num_states=int(observations.n))
    elif hasattr(observations, "low"):
        low, high = (_bound(side, observations.shape) for side in (observations.low, observations.high))
        space = Space(num_actions=int(actions.n), low=low, high=high)
    else:
        raise InputError(f"{type(env).__name__} has nested observations; use a task that gives one array")
    return GymnaxEnv(task=env, params=params, layout=space, time_limit=int(params.max_steps_in_episode))


def gymnax(id: str = "CartPole-v1") -> GymnaxEnv:
    """A registered gymnax task with discrete actions, with its default parameters and time limit."""
    try:
        import gymnax as library
    except ImportError:
        raise InputError("this task needs gymnax; install it with `pip install gymnax`") from None
    if id not in library.registered_envs:
        raise InputError(f"unknown gymnax id {id!r}; {suggest(id, library.registered_envs)}")
    return from_gymnax(*library.make(id))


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
        is_forwarded = owner is not getattr(inner, "__self__", env) and not hasattr(
            type(owner), f"{method}_env"
        )
        if is_forwarded or next(filter(None, defined), None) == {method}:
            raise InputError(
                f"{type(owner).__name__} changes `{method}` but not `{method}_env`, which is what jaxtd "
                f"calls; make the change in `{method}_env`, or write the task as a jaxtd.Env"
            )
    return env


def _bound(side: Any, shape: Any) -> np.ndarray:
    """gymnax writes "unbounded" as the largest float."""
    bound = np.broadcast_to(np.asarray(side, float), shape).ravel()
    return np.where(np.abs(bound) >= LARGEST_FLOAT32, np.copysign(np.inf, bound), bound)
