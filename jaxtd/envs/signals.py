"""What a question reads off each step: its cumulant, discount and interest."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.core.indexing import pick
from jaxtd.parts import Part


class Experience(NamedTuple):
    """One step. With a finite task's tables as its entries, it is all possible steps [S, A, K] at once."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any
    slot: Any = None  # which of the action's outcomes it was, on a finite task


class UserFunction(Part):
    """A function as a part. Those that differ only in a `jax.tree_util.Partial`'s numbers share a program."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, given: Any) -> Self | Any:
        """`given` as a part if it is a function, and otherwise as it is."""
        if isinstance(given, jax.tree_util.Partial):
            return cls(function=given.func, arguments=given.args, keywords=dict(given.keywords))
        return cls(function=given) if callable(given) and not isinstance(given, Part) else given

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*self.arguments, *inputs, **(self.keywords or {}))


class Signal(Part):
    """A number for each step."""

    def at(self, step: Experience) -> Array:
        """Its value on one step."""
        raise NotImplementedError

    def table(self, steps: Experience) -> Any:
        """Its mean on all the steps of a finite task, in a shape that broadcasts to [S, A, K]."""
        raise NotImplementedError


class OnEntering(Signal):
    """The entry of the state entered, or `at_end` if that is terminal, plus a multiple of the reward."""

    values: np.ndarray  # [S]
    at_end: float
    reward_weight: float = 0.0

    def at(self, step: Experience) -> Array:
        entered = jnp.where(step.terminated, self.at_end, pick(self.values, step.next_observation))
        return entered + self.reward_weight * step.reward

    def table(self, steps: Experience) -> Any:
        entered = steps.terminated * self.at_end + ~steps.terminated * self.values[steps.next_observation]
        return entered + self.reward_weight * steps.reward


class OnLeaving(Signal):
    """The entry of the state left."""

    values: np.ndarray  # [S]

    def at(self, step: Experience) -> Array:
        return pick(self.values, step.observation)

    def table(self, steps: Experience) -> Any:
        return self.values[steps.observation]


class ByOutcome(Signal):
    """A function, worked out ahead for each outcome of a finite task."""

    values: np.ndarray  # [S, A, K]

    def at(self, step: Experience) -> Array:
        return pick(self.values, step.observation, step.action, step.slot)

    def table(self, steps: Experience) -> Any:
        return self.values


class Computed(Signal):
    """A function that is called at each step."""

    function: Any

    def at(self, step: Experience) -> Array:
        return jnp.asarray(self.function(*step[:4]), float)


class OfNoisyReward(Computed):
    """A function on a finite task, which cannot be worked out ahead because it reads a noisy reward."""

    means: np.ndarray | None  # [S, A, K], if they are known
    end: int  # the number that stands for every terminal state

    def at(self, step: Experience) -> Array:
        following = jnp.where(step.terminated, self.end, step.next_observation)
        return super().at(step._replace(next_observation=following))

    def table(self, steps: Experience) -> Any:
        return self.means


class Question(Part):
    """What is predicted in place of the return. `None` stands for the reward, 1 and 1."""

    cumulant: Signal | None = None
    discount: Signal | None = None
    interest: Signal | None = None
