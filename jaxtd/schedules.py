"""Step sizes and exploration rates that change as a run goes on."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_number
from jaxtd.parts import Part, choice, nested, number

__all__ = [
    "SCHEDULES",
    "Clock",
    "Linear",
    "Polynomial",
    "Schedule",
    "current",
    "per_episode",
    "per_step",
    "per_visit",
    "scheduled",
]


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
}


def scheduled(default: float, high: float = float("inf")) -> Any:
    """A field that holds a number from 0 to `high`, a `Schedule` or its name. Read it with `current`."""
    return nested(default, Schedule, SCHEDULES, or_else=partial(check_number, low=0, high=high))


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
