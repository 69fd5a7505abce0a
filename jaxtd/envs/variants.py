"""A task that has no tables, with other policies or with a question."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome, follow_policy
from jaxtd.envs.signals import Question
from jaxtd.parts import Part


class GivenPolicy(Part):
    """A function of the observation, or else the task's own policy, with a share of uniform steps."""

    function: Any = None  # It gives probabilities [A], or an action.
    epsilon: float = 0.0


class Variant(Env):
    """What `with_policy` and `with_question` make of a `task` that has no tables."""

    task: Env
    target: GivenPolicy | None = None
    behaviour: GivenPolicy | None = None
    question: Question | None = None

    @classmethod
    def of(cls, env: Env) -> "Variant":
        """`env` as a variant, which changes nothing yet unless it is one already."""
        return env if isinstance(env, Variant) else cls(task=env)

    def policy(self, state: Any, behaviour: bool = False) -> Array:
        given = self.behaviour if behaviour else self.target
        if given is None:
            return self.task.policy(state, behaviour)
        if given.function is None:
            chosen = self.task.policy(state, behaviour)
        else:
            chosen = jnp.asarray(given.function(self.space.original(self.observe(state))))
        if chosen.ndim == 0:
            chosen = jax.nn.one_hot(chosen, self.space.num_actions)
        return (1 - given.epsilon) * chosen.astype(float) + given.epsilon * Env.policy(self, state)

    def follow(self, state: Any, rng: Rng, behaviour: bool = False) -> Array:
        if (self.behaviour if behaviour else self.target) is None:
            return self.task.follow(state, rng, behaviour)
        return follow_policy(self, state, rng, behaviour)

    @property
    def space(self) -> Space:
        return self.task.space

    def reset(self, rng: Rng) -> Any:
        return self.task.reset(rng)

    def step(self, state: Any, action: Array, rng: Rng) -> Outcome:
        return self.task.step(state, action, rng)

    def restart(self, state: Any, rng: Rng) -> Any:
        return self.task.restart(state, rng)

    def observe(self, state: Any) -> Array:
        return self.task.observe(state)

    def legal(self, state: Any) -> Array | None:
        return self.task.legal(state)

    @property
    def default_gamma(self) -> float:
        return self.task.default_gamma

    @property
    def default_time_limit(self) -> int | None:
        return self.task.default_time_limit

    @property
    def continuing(self) -> bool:
        return self.task.continuing
