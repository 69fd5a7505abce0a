"""What an environment is."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space, flattened
from jaxtd.kernels.policies import sample_categorical, sample_uniformly
from jaxtd.parts import Part

_RNG_POSITION = {"reset": 1, "step": 3, "restart": 2, "follow": 2}  # among each method's arguments


class Outcome(NamedTuple):
    """The result of one action. `state` is the true next state, even when the episode has ended."""

    state: Any
    reward: ArrayLike
    terminated: ArrayLike
    truncated: ArrayLike = False


class Env(Part):
    """A task, as pure functions of a state. Define `space`, `reset` and `step`.

    An environment neither resets itself nor counts its steps: the engine does both. Callers may pass a
    `jax.random` key wherever a method takes `rng`, and the method still receives an `Rng`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if _depth(cls, "policy") < _depth(cls, "follow"):  # That `follow` was written for another policy.
            cls.follow = follow_policy  # type: ignore[method-assign, assignment]
        _adapt_methods(cls)

    @property
    def space(self) -> Space:
        """Its observations and actions."""
        raise NotImplementedError(f"{type(self).__name__} must define the property `space`")

    def reset(self, rng: Rng) -> Any:
        """The state in which a run starts."""
        raise NotImplementedError(f"{type(self).__name__} must define `reset(self, rng)`")

    def step(self, state: Any, action: Array, rng: Rng) -> Outcome:
        """Take `action` in `state`."""
        raise NotImplementedError(f"{type(self).__name__} must define `step(self, state, action, rng)`")

    def restart(self, state: Any, rng: Rng) -> Any:
        """The state in which the next episode starts. Override it to carry something across episodes."""
        return self.reset(rng)

    def observe(self, state: Any) -> Array:
        """What the learner sees of `state`. Callers get an image or a dictionary as one vector."""
        return state

    def legal(self, state: Any) -> Array | None:
        """A mask [A] of the actions allowed in `state`, or `None` if all always are."""
        return None

    def policy(self, state: Any, behaviour: bool = False) -> Array:
        """Probabilities [A] under the policy that prediction evaluates, or the `behaviour` that off-policy
        learners follow. Both are uniform over the legal actions unless this is overridden."""
        allowed = self._allowed(state).astype(float)
        return allowed / allowed.sum()

    def follow(self, state: Any, rng: Rng, behaviour: bool = False) -> Array:
        """An action drawn from `policy`."""
        return sample_uniformly(self._allowed(state), rng.uniform())

    @property
    def default_gamma(self) -> float:
        """The discount of learners that name none."""
        return 1.0

    @property
    def default_time_limit(self) -> int | None:
        """The task's own limit on an episode's steps, if it has one."""
        return None

    @property
    def continuing(self) -> bool:
        """Whether the task has no terminal state."""
        return False

    def _allowed(self, state: Any) -> Array:
        legal = self.legal(state)
        return jnp.ones(self.space.num_actions, bool) if legal is None else legal


def follow_policy(env: Env, state: Any, rng: Rng, behaviour: bool = False) -> Array:
    """An action drawn from the probabilities that `env.policy` gives."""
    return sample_categorical(env.policy(state, behaviour), rng.uniform())


def hides_its_policy(env: Env) -> bool:
    """Whether `env` has a `follow` of its own, whose probabilities `policy` does not give."""
    return _depth(type(env), "follow") < _depth(type(env), "policy") == type(env).__mro__.index(Env)


def _depth(cls: type, name: str) -> int:
    """How far up among its bases `cls` finds the method `name`."""
    return next(depth for depth, base in enumerate(cls.__mro__) if name in vars(base))


def _adapt_methods(cls: type) -> None:
    """Let the methods of `cls` take keys, and have its observations flattened."""
    for name in "reset", "step", "restart", "follow", "observe":
        method = inspect.getattr_static(cls, name)
        if inspect.isfunction(method) and not hasattr(method, "is_adapted"):
            adapted = _flattening(method) if name == "observe" else _taking_keys(method, _RNG_POSITION[name])
            vars(adapted)["is_adapted"] = True
            setattr(cls, name, adapted)


def _flattening(observe: Callable[..., Any]) -> Callable[..., Any]:
    """`observe`, with its result as one vector, unless a subclass calls it on the way to its own."""

    @functools.wraps(observe)
    def flattening(env: Env, *arguments: Any, **keywords: Any) -> Any:
        observation = observe(env, *arguments, **keywords)
        return flattened(observation) if type(env).observe is flattening else observation

    return flattening


def _taking_keys(method: Callable[..., Any], position: int) -> Callable[..., Any]:
    """`method`, with a key at `position` among its arguments turned into an `Rng`."""
    names = list(inspect.signature(method).parameters)
    keyword = names[position] if position < len(names) else None

    def convert(rng: Any) -> Any:
        return None if rng is None else Rng.of(rng)  # A task with no chance in it needs none.

    @functools.wraps(method)
    def converting(*arguments: Any, **keywords: Any) -> Any:
        return method(
            *(convert(value) if index == position else value for index, value in enumerate(arguments)),
            **{name: convert(value) if name == keyword else value for name, value in keywords.items()},
        )

    return converting


_adapt_methods(Env)
