"""Learners whose values are relative to the reward rate R̄, which they also learn."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError, check_number
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Estimate
from jaxtd.estimates.sums import compensated_sum
from jaxtd.learners.backups import Max
from jaxtd.learners.documenting import documented
from jaxtd.learners.temporal_difference import TDController, TDLearner
from jaxtd.learners.transition import Transition, cumulant_of
from jaxtd.parts import field, number


class DifferentialState(NamedTuple):
    """A `TDState` with R̄, and what rounding has lost of it: its steps are smaller than the weights'."""

    estimate: Estimate
    memory: Any
    average_reward: Array
    remainder: Array


def _discount(name: str, value: Any) -> float:
    return 1.0 if value is None else check_number(name, value, 0, 1)


class Centering(TDLearner):
    """Wraps a TD learner's step: R̄ is taken from each reward, and then R̄ ← R̄ + η α δ."""

    gamma: Any = field(1.0, check=_discount)
    eta: float = number(0.1, low=0)

    differential = True

    def init(self, space: Space, rng: Rng) -> Any:
        estimate, memory = super().init(space, rng)
        return DifferentialState(estimate, memory, jnp.zeros(()), jnp.zeros(()))

    def learn(self, state: Any, t: Transition, rng: Rng) -> Any:
        step = self.step_of(state, t)
        size = self.eta * state.estimate.step_size(step.clock, *step.visit)
        average, remainder = compensated_sum(state.average_reward, state.remainder, size * step.error)
        state = self.hand_down(state, step, self.credit)
        return state._replace(average_reward=average, remainder=remainder)

    def average_reward(self, state: DifferentialState) -> Array:
        """R̄."""
        return state.average_reward

    def validate(self) -> None:
        super().validate()
        if self.scale_rewards:
            raise InputError("R̄ would lag behind a changing scale of rewards; leave out scale_rewards")
        if self.credit.uses_returns:
            raise InputError("R̄ learns from each step's TD error, so it needs one-step credit or a trace")

    def _cumulant(self, state: Any, t: Transition) -> Array:
        return cumulant_of(t) - state.average_reward


@documented
class DifferentialTD(Centering):
    """Differential TD(0): `td0` for the average reward, or with rewards centered on it.

    δ = R − R̄ + γ v̂(S′) − v̂(S), then w ← w + α δ ∇v̂(S) and R̄ ← R̄ + η α δ.

    Wan, Naik and Sutton (2021), Learning and planning in average-reward Markov decision processes.
    Naik, Wan, Tomar and Sutton (2024), Reward centering.

    Args:
        gamma: 1 for the average reward. Below 1, this is reward centering.
        eta: η, the step size of R̄ as a multiple of α.
    """


@documented
class DifferentialSarsa(TDController, Centering):
    """Differential SARSA: `sarsa` for the average reward, or with rewards centered on it.

    δ = R − R̄ + γ q̂(S′, A′) − q̂(S, A), then w ← w + α δ ∇q̂(S, A) and R̄ ← R̄ + η α δ.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 10.3.
    Naik, Wan, Tomar and Sutton (2024), Reward centering.

    Args:
        gamma: 1 for the average reward. Below 1, this is reward centering.
        eta: η, the step size of R̄ as a multiple of α.
    """

    gamma: Any = field(1.0, check=_discount)

    looks_ahead = True


@documented
class DifferentialQLearning(TDController, Centering):
    """Differential Q-learning: `q_learning` for the average reward. R̄ estimates the best policy's.

    δ = R − R̄ + γ maxₐ q̂(S′, a) − q̂(S, A), then w ← w + α δ ∇q̂(S, A) and R̄ ← R̄ + η α δ.

    Wan, Naik and Sutton (2021), Learning and planning in average-reward Markov decision processes.
    Naik, Wan, Tomar and Sutton (2024), Reward centering.

    Args:
        gamma: 1 for the average reward. Below 1, this is reward centering.
        eta: η, the step size of R̄ as a multiple of α.
    """

    gamma: Any = field(1.0, check=_discount)

    backup = Max()
