"""Average-reward learners, whose values are relative to the reward rate R̄ that they also learn."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError, check_number
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.backups import Max
from jaxtd.learners.estimate import Estimate, compensated_sum
from jaxtd.learners.temporal_difference import TDController, TDLearner
from jaxtd.learners.transition import Transition
from jaxtd.parts import field, number


class DifferentialState(NamedTuple):
    """A `TDState` with R̄, and what rounding has lost of it: its steps are smaller than the weights'."""

    estimate: Estimate
    memory: Any
    average_reward: Array
    remainder: Array


def _undiscounted(name: str, value: Any) -> float:
    if value is not None and check_number(name, value) != 1:
        raise InputError(f"a differential learner has no discount; leave out {name} = {value}")
    return 1.0


class DifferentialTD(TDLearner):
    """Differential TD(0): δ = R − R̄ + v̂(S′) − v̂(S), and R̄ ← R̄ + η α δ."""

    gamma: Any = field(1.0, check=_undiscounted)
    eta: float = number(0.1, low=0)

    differential = True

    def init(self, space: Space, rng: Rng) -> DifferentialState:
        estimate, memory = super().init(space, rng)
        return DifferentialState(estimate, memory, jnp.zeros(()), jnp.zeros(()))

    def average_reward(self, state: DifferentialState) -> Array:
        """R̄."""
        return state.average_reward

    def td_error(self, state: DifferentialState, t: Transition) -> Array:
        return super().td_error(state, t._replace(reward=t.reward - state.average_reward))

    def learn(self, state: DifferentialState, t: Transition, rng: Rng) -> DifferentialState:
        error = self.backup.weigh(self.td_error(state, t), t)
        step = self.eta * state.estimate.step_size(t.clock, *self.here(t))
        average, remainder = compensated_sum(state.average_reward, state.remainder, step * error)
        return self.credit.assign(self, state, t, error)._replace(average_reward=average, remainder=remainder)


class DifferentialSarsa(TDController, DifferentialTD):
    """Differential SARSA: `sarsa` for the average reward."""

    gamma: Any = field(1.0, check=_undiscounted)

    looks_ahead = True


class DifferentialQLearning(TDController, DifferentialTD):
    """Differential Q-learning: `q_learning` for the average reward. R̄ estimates the best policy's."""

    gamma: Any = field(1.0, check=_undiscounted)

    backup = Max()
