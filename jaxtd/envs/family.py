"""Families of tasks, from which each run draws its own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from jax import Array

from jaxtd.checks import InputError, checking_keywords
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env
from jaxtd.parts import field


class TaskFamily(Env):
    """A task for each seed. Define `draw`, whose tasks may differ in their numbers but not in shape."""

    def draw(self, seed: int) -> Env:
        """The task that the run of `seed` gets. This is ordinary Python, and is never traced."""
        raise NotImplementedError(f"{type(self).__name__} must define `draw(self, seed)`")

    @functools.cached_property
    def example(self) -> Env:
        """One of its tasks, drawn once, which stands for all of them in checks."""
        return self.draw(0)

    @property
    def space(self) -> Space:
        return self.example.space

    @property
    def default_gamma(self) -> float:
        return self.example.default_gamma

    @property
    def default_time_limit(self) -> int | None:
        return self.example.default_time_limit

    @property
    def continuing(self) -> bool:
        return self.example.continuing

    def reset(self, rng: Rng) -> NoReturn:
        refuse_family()

    def step(self, state: Any, action: Array, rng: Rng) -> NoReturn:
        refuse_family()


class SeededTasks(TaskFamily):
    """What a factory makes of the same `options` with each seed."""

    factory: Callable[..., Env]
    options: tuple[tuple[str, Any], ...] = field(static=True)

    def draw(self, seed: int) -> Env:
        return self.factory(**dict(self.options), seed=seed)


def seeded(factory: Callable[..., Env]) -> Callable[..., Any]:
    """Let a factory's `seed` also be "run", for the family of all its tasks."""
    signature = inspect.signature(factory)

    @checking_keywords
    @functools.wraps(factory)
    def make(*positional: Any, **named: Any) -> Env:
        arguments = signature.bind(*positional, **named)
        arguments.apply_defaults()
        options = dict(arguments.arguments)
        seed = options.pop("seed")
        if not isinstance(seed, str):
            return factory(**options, seed=seed)
        if seed != "run":
            raise InputError(f'seed must be a whole number, or "run" for a task for each run, not {seed!r}')
        family = SeededTasks(factory=make, options=tuple(options.items()))
        _ = family.example  # Bad options are refused here, not in the first run.
        return family

    return make


def example_of(env: Env) -> Env:
    """The environment, or one task of a family, which stands for all of them in checks."""
    return env.example if isinstance(env, TaskFamily) else env


def refuse_family() -> NoReturn:
    """Raise the error for a family that is used as one task."""
    raise InputError(
        'a family of tasks (seed = "run") is not one task; take one with `draw(seed)`, or give a number as '
        "the task's seed"
    )
