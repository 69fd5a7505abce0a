"""Step sizes and exploration rates that change as a run goes on."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import LARGEST_INT32, InputError, check_number
from jaxtd.parts import Part, choice, is_traced, nested, number

__all__ = [
    "SCHEDULES",
    "Clock",
    "Exponential",
    "Linear",
    "Polynomial",
    "Schedule",
    "current",
    "per_episode",
    "per_step",
    "per_visit",
    "scheduled",
]

_MOST_STEPS = float(LARGEST_INT32 - 127)  # the largest int32 that is also a float32


class Clock(NamedTuple):
    """The steps and episodes that a run has completed."""

    step: Array
    episode: Array
    laps: Array | None = None  # how often `step` has passed 2³², in a run that could


class Schedule(Part):
    """A number that depends on how many steps, episodes or visits there have been."""

    start: float = number(1.0, low=0)
    end: float = number(0.0, low=0)
    per: str = choice("step", "episode", "visit")

    def after(self, count: Array) -> Array:
        """The value once `count` steps, episodes or visits are over."""
        raise NotImplementedError


class Polynomial(Schedule):
    """end + (start − end) / (1 + count / scale) ** power."""

    power: float = number(1.0, low=0)
    scale: float = number(1.0, low=1e-9)

    def after(self, count: Array) -> Array:
        return self.end + (self.start - self.end) / (1 + count / self.scale) ** self.power


class Linear(Schedule):
    """A straight line from start to end over duration, then constant."""

    duration: float = number(1000.0, low=1e-9)

    def after(self, count: Array) -> Array:
        return self.end + (self.start - self.end) * jnp.maximum(1 - count / self.duration, 0.0)


class Exponential(Schedule):
    """max(end, start * rate ** count)."""

    rate: float = number(0.999, low=0, high=1)

    def after(self, count: Array) -> Array:
        return jnp.maximum(self.end, self.start * self.rate**count)


class OfSteps(Schedule):
    """A function of the steps so far, such as an optax schedule. A field wraps one that it is given."""

    function: Callable[[Array], ArrayLike]

    # The function alone says what the values are, so these are no fields.
    start: ClassVar[float] = 0.0  # type: ignore[misc]
    end: ClassVar[float] = 0.0  # type: ignore[misc]
    per: ClassVar[str] = "step"  # type: ignore[misc]

    def after(self, count: Array) -> Array:
        return jnp.asarray(self.function(jnp.minimum(count, _MOST_STEPS).astype(jnp.int32)), float)


def per_visit(start: float = 1.0) -> Schedule:
    """start / n at the n-th visit to a state, or to a pair for α with action values."""
    return Polynomial(start=start, per="visit")


def per_step(start: float = 1.0) -> Schedule:
    """start / t at the run's t-th step."""
    return Polynomial(start=start, per="step")


def per_episode(start: float = 1.0) -> Schedule:
    """start / k in the run's k-th episode."""
    return Polynomial(start=start, per="episode")


SCHEDULES: dict[str, Callable[..., Schedule]] = {
    "1/n": per_visit,
    "1/t": per_step,
    "1/episode": per_episode,
    "polynomial": Polynomial,
    "linear": Linear,
    "exponential": Exponential,
}


def scheduled(default: float, high: float = float("inf")) -> Any:
    """A field that holds a number from 0 to `high`, a schedule or optax's. Read it with `current`."""
    return nested(default, Schedule, SCHEDULES, or_else=partial(_number_or_function, high=high))


def _number_or_function(name: str, value: Any, high: float) -> float | Schedule:
    if not callable(value):
        return check_number(name, value, 0, high)
    schedule, steps = OfSteps(function=value), np.r_[0, np.geomspace(1, _MOST_STEPS, 255).round()]
    try:
        values = jax.jit(jax.vmap(lambda step: schedule.after(step).reshape(())))(steps)
    except (TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} must be a JAX function from a step to one number ({reason})") from error
    for step, rate in [] if is_traced(values) else zip(steps, values.tolist(), strict=True):
        check_number(f"{name} at step {step:,.0f}", round(rate, 6), 0, high)
    return schedule


def counts_visits(rates: Any) -> bool:
    """Whether `rates` is a schedule that runs on visits, or a part that holds one."""
    leaves = jax.tree.leaves(rates, is_leaf=lambda node: isinstance(node, Schedule))
    return any(isinstance(leaf, Schedule) and leaf.per == "visit" for leaf in leaves)


def current(rate: Any, clock: Clock, visits: ArrayLike | None = None) -> Array:
    """The current value of a number or a schedule. A schedule by visits also needs their count."""
    if not isinstance(rate, Schedule):
        return rate
    if rate.per == "visit" and visits is None:
        raise InputError(
            "a schedule by visits needs their count; pass visits=estimate.visits_to(observation)"
        )
    count = jnp.asarray(visits if rate.per == "visit" else getattr(clock, rate.per), float)
    if rate.per == "step" and clock.laps is not None:
        count += 2.0**32 * jnp.asarray(clock.laps, float)
    return rate.after(count)
