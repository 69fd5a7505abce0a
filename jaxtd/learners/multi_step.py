"""Methods that wait for rewards before they update: n-step, Monte Carlo and the offline λ-return."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import LARGEST_INT32, InputError
from jaxtd.core.indexing import Index, Store, when
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.traces import inner_product
from jaxtd.learners.base import Deferring, Transition
from jaxtd.learners.estimate import Estimate
from jaxtd.learners.temporal_difference import TDController, TDLearner, unless
from jaxtd.learners.window import Ring, SlidingSum, Stretch
from jaxtd.parts import choice, integer, number
from jaxtd.schedules import Clock

Visit = tuple[Array, Index]  # an observation, and which of its values


class History(NamedTuple):
    """An estimate, and the episode so far."""

    estimate: Estimate
    length: Array
    visits: Ring
    rewards: Ring
    last: Visit  # where the latest step arrived
    terminated: Array
    tails: Ring  # for each step, what the backward pass found of its return
    tail: Any  # the backward pass's running value
    extra: Any = None


class Recording(Deferring, TDLearner):
    """Stores an episode's steps. At its end, each step still owed an update moves toward its return.

    An episode that was cut bootstraps from the state where it stopped.
    """

    @property
    def span(self) -> ArrayLike:
        return LARGEST_INT32

    def reserve(self, state: Any, observation: Array, capacity: int) -> History:
        visit, tail = (observation, self.output(jnp.int32(0))), self.empty_tail(state.estimate)
        visits, rewards, tails = (Ring.of(example, capacity) for example in (visit, jnp.zeros(()), tail))
        return History(state.estimate, jnp.int32(0), visits, rewards, visit, jnp.bool_(False), tails, tail)

    def empty_tail(self, estimate: Estimate) -> Any:
        """What the backward pass starts from."""
        return Stretch.empty()

    def learn(self, state: History, t: Transition, rng: Rng) -> History:
        return state._replace(
            length=state.length + 1,
            visits=state.visits.write(state.length, (t.observation, self.output(t.action))),
            rewards=state.rewards.write(state.length, t.reward),
            last=(t.next_observation, self.output(t.next_action)),
            terminated=t.terminated,
        )

    def backlog(self, state: History) -> Array:
        return state.length

    def look_back(self, state: History, index: Array) -> History:
        time = state.length - self.backlog(state) + index
        tail = self.extend(state, time, state.tail)
        return state._replace(tails=state.tails.write(time, tail), tail=tail)

    def extend(self, state: History, time: Array, later: Any) -> Any:
        """The tail from `time`, given the one from the step after."""
        return Stretch(state.rewards.at(time), self.gamma).then(later)

    def catch_up(self, state: History, index: Array, clock: Clock) -> History:
        time = state.length - self.backlog(state) + index
        return self.update_toward(self.target(state, time), state, time, clock)

    def target(self, state: History, time: Array) -> Array:
        """The return from `time`, under the weights as they now stand."""
        return state.tails.at(time).toward(self.last_value(state))

    def last_value(self, state: History) -> Array:
        """What the latest state is worth."""
        return unless(state.terminated, state.estimate.value(*state.last))

    def update_toward(self, target: Array, state: History, time: Array, clock: Clock) -> History:
        """w ← w + α (target − v̂) ∇v̂, for the visit at `time`."""
        visit = state.visits.at(time)
        error = target - state.estimate.value(*visit)
        return state._replace(estimate=state.estimate.nudge(clock, visit[0], visit[1], error))

    def end_episode(self, state: History) -> History:
        estimate = state.estimate.commit()
        return state._replace(estimate=estimate, length=jnp.int32(0), tail=self.empty_tail(estimate))


class NStepTD(Recording):
    """n-step TD: each state moves toward n rewards and the value after them, n steps late."""

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    @property
    def span(self) -> ArrayLike:
        return self.n

    def reserve(self, state: Any, observation: Array, capacity: int) -> History:
        return super().reserve(state, observation, capacity)._replace(extra=SlidingSum.empty())

    def learn(self, state: History, t: Transition, rng: Rng) -> History:
        now, state = state.length, super().learn(state, t, rng)
        latest = Stretch(t.reward, self.gamma)
        sliding, tails, window = state.extra.slide(state.rewards, state.tails, now, latest, self.n)
        state = state._replace(extra=sliding, tails=tails)
        target, due = window.toward(self.last_value(state)), now - self.n + 1
        return when(due >= 0, lambda state: self.update_toward(target, state, due, t.clock), state)

    def backlog(self, state: History) -> Array:
        return jnp.minimum(state.length, self.n - 1)

    def end_episode(self, state: History) -> History:
        return super().end_episode(state)._replace(extra=SlidingSum.empty())


class NStepSarsa(TDController, NStepTD):
    """n-step SARSA: each pair moves toward n rewards and the value of the pair after them."""

    looks_ahead = True


class MonteCarlo(Recording):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return."""

    visit: str = choice("every", "first")

    def check(self, space: Space) -> None:
        super().check(space)
        if self.visit == "first" and space.num_states is None:
            raise InputError('first visits need numbered states; use visit = "every"')

    def init(self, space: Space, rng: Rng) -> Any:
        if self.visit == "every":
            return super().init(space, rng)
        never = jnp.zeros((space.num_states, *self.outputs(space)), jnp.uint32)
        return _Marked(self.new_estimate(space, rng), Store(never))

    def reserve(self, state: Any, observation: Array, capacity: int) -> History:
        history = super().reserve(state, observation, capacity)
        return history._replace(extra=state.last_updated) if self.visit == "first" else history

    def catch_up(self, state: History, index: Array, clock: Clock) -> History:
        update = super().catch_up
        if self.visit == "every":
            return update(state, index, clock)
        # Marking a state with the episode's number spares clearing the marks between episodes.
        observation, output = state.visits.at(index)
        mark = clock.episode + 1
        state = when(state.extra.get(observation, *output) != mark, lambda s: update(s, index, clock), state)
        return state._replace(extra=state.extra.set((observation, *output), mark))


class _Marked(NamedTuple):
    estimate: Estimate
    last_updated: Store


class MCActionValues(MonteCarlo):
    """Monte Carlo evaluation of a fixed policy's action values."""

    per_action = True


class MCControl(TDController, MonteCarlo):
    """On-policy Monte Carlo control with an ε-greedy policy."""

    looks_ahead = True


class LambdaReturn(Recording):
    """The offline λ-return algorithm: Gₜ = Rₜ₊₁ + γ ((1 − λ) v̂(Sₜ₊₁) + λ Gₜ₊₁), at the episode's end.

    Sequential updates change the weights under the later returns. Where values are linear, a return is
    c + zᵀw, and one backward pass finds every c and z. A network must work out each return anew.
    """

    lam: float = number(0.9, 0, 1)
    update: str = choice("sequential", "summed")

    spreads_credit = True

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def empty_tail(self, estimate: Estimate) -> Any:
        return (jnp.zeros(()), estimate.zeros()) if self._by_coefficients(estimate) else jnp.zeros(())

    def extend(self, state: History, time: Array, later: Any) -> Any:
        is_last = time == state.length - 1
        following = jnp.where(is_last, state.last[0], state.visits.at(time + 1)[0])
        lam, ended = jnp.where(is_last, 0.0, self.lam), is_last & state.terminated

        def blend(next_estimate: Array, later: Array) -> Array:
            return self.gamma * unless(ended, (1 - lam) * next_estimate + lam * later)

        if not self._by_coefficients(state.estimate):
            return state.rewards.at(time) + blend(state.estimate.value(following), later)
        constant, coefficients = later
        return (
            state.rewards.at(time) + self.gamma * lam * constant,
            blend(state.estimate.gradient(following), coefficients),
        )

    def target(self, state: History, time: Array) -> Array:
        if self.summed:
            return state.tails.at(time)
        if self._by_coefficients(state.estimate):
            constant, coefficients = state.tails.at(time)
            return constant + inner_product(coefficients, state.estimate.weights.value)
        last = state.length - 1
        return jax.lax.fori_loop(
            0, state.length - time, lambda back, later: self.extend(state, last - back, later), jnp.zeros(())
        )

    def _by_coefficients(self, estimate: Estimate) -> bool:
        return estimate.representation.linear and not self.summed
