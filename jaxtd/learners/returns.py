"""Credit by the forward view, which waits for rewards: n steps, Monte Carlo and the offline λ-return."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import LARGEST_INT32, InputError
from jaxtd.core.indexing import Index, Store, when
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels import inner_product, td_target
from jaxtd.learners.base import make_owed_updates
from jaxtd.learners.drift import Drift
from jaxtd.learners.estimate import zeros_like
from jaxtd.learners.temporal_difference import Credit, Sampled, TDLearner, TDState
from jaxtd.learners.traces import require_plain_returns
from jaxtd.learners.transition import Transition, blank_transition, like, read_by, without
from jaxtd.learners.window import Ring, SlidingSum, Stretch
from jaxtd.parts import Part, choice, integer, number
from jaxtd.schedules import Clock

FEW_WEIGHTS = 64  # A vector of this many for each step is less work than a `Drift`.


class Unreserved(Part):
    """The memory of a learner that has no room for steps yet."""

    num_states: int | None = None
    num_actions: int


class History(NamedTuple):
    """The episode so far. Only one kind of `Returns` has each of the fields that may be `None`."""

    length: Array
    visits: Ring
    rewards: Ring
    last: Transition  # of the latest step, just what its discount and bootstrap read
    tails: Ring  # for each step, what the backward pass found of its return
    tail: Any  # the backward pass's running value
    # Whether updates are owed, and their clock. It is None where the caller has undertaken to make them.
    owing: tuple[Array, Clock] | None
    window: SlidingSum | None = None
    last_updated: Store | None = None  # for each state or pair, the episode of its last first visit
    arrivals: Ring | None = None  # `last`, for every step
    drift: Drift | None = None


State = TDState[History]


class Returns(Credit):
    """Stores an episode's steps. At its end, each step still owed an update moves toward its return.

    An episode that was cut bootstraps from the state where it stopped.
    """

    defers = True
    touches_all_weights: ClassVar[bool] = False
    waits_for_episode_end = True

    @property
    def span(self) -> ArrayLike:
        """The most steps that it ever needs to hold at once."""
        return LARGEST_INT32

    def check(self, learner: TDLearner, space: Space) -> None:
        require_plain_returns(learner, f"the credit {type(self).__name__}")

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[Unreserved]:
        memory = Unreserved(num_states=space.num_states, num_actions=space.num_actions)
        return TDState(learner.new_estimate(space, rng), memory)

    def reserve(self, learner: TDLearner, state: Any, observation: Array, capacity: int) -> State:
        """`state` with room for `capacity` steps."""
        if capacity < 1 or capacity & (capacity - 1):
            raise InputError(f"capacity must be a power of two, not {capacity}")
        blank = blank_transition(jnp.asarray(observation), state.memory.num_actions)
        tail = self._empty(learner, state)
        last = read_by(lambda t: self._future(learner, state, t), blank)
        visits, rewards, tails = (
            Ring.of(each, capacity) for each in (learner.here(blank), blank.reward, tail)
        )
        owing = jnp.bool_(False), Clock(*blank.clock[:2])
        return state._replace(memory=History(jnp.int32(0), visits, rewards, last, tails, tail, owing))

    def leave_to_caller(self, state: State) -> State:
        """`state` for a caller that makes the owed updates before each `end_episode`."""
        return _with(state, owing=None)

    def learn(self, learner: TDLearner, state: State, t: Transition) -> State:
        history = _history(learner, state)
        return _with(
            state,
            length=history.length + 1,
            visits=history.visits.write(history.length, learner.here(t)),
            rewards=history.rewards.write(history.length, t.reward),
            last=like(history.last, t),
            owing=history.owing and (jnp.bool_(True), Clock(*map(jnp.uint32, t.clock[:2]))),
        )

    def backlog(self, state: State) -> Array:
        """The number of steps that are owed an update."""
        return state.memory.length

    def look_back(self, learner: TDLearner, state: State, index: Array) -> State:
        """Work out the return from the `index`-th owed step."""
        history = state.memory
        time = history.length - self.backlog(state) + index
        tail = self._extend(learner, state, time, history.tail)
        return _with(state, tails=history.tails.write(time, tail), tail=tail)

    def catch_up(self, learner: TDLearner, state: State, index: Array, clock: Clock) -> State:
        """Make the `index`-th owed update."""
        history = state.memory
        time = history.length - self.backlog(state) + index
        state = self._update_toward(self._target(learner, state, time), state, time, clock)
        return _with(state, owing=history.owing and (jnp.bool_(False), history.owing[1]))

    def end_episode(self, learner: TDLearner, state: State) -> State:
        if (owing := _history(learner, state).owing) is not None:
            state = make_owed_updates(learner, state, clock=owing[1], due=owing[0])
        state = super().end_episode(learner, state)
        return _with(state, length=jnp.int32(0), tail=self._empty(learner, state))

    def _empty(self, learner: TDLearner, state: Any) -> Any:
        """What the backward pass starts from."""
        return Stretch.empty()

    def _extend(self, learner: TDLearner, state: State, time: Array, later: Any) -> Any:
        """The tail from `time`, given the one from the step after."""
        return Stretch(state.memory.rewards.at(time), learner.gamma).then(later)

    def _target(self, learner: TDLearner, state: State, time: Array) -> Array:
        """The return from `time`, under the weights as they now stand."""
        return state.memory.tails.at(time).toward(self._future(learner, state, state.memory.last))

    def _future(self, learner: TDLearner, state: Any, t: Transition) -> Array:
        return jnp.where(t.terminated, 0.0, learner.bootstrap(state, t))

    def _update_toward(self, target: Array, state: State, time: Array, clock: Clock) -> State:
        """w ← w + α (target − v̂) ∇v̂, for the visit at `time`."""
        history = state.memory
        visit = history.visits.at(time)
        if history.owing is not None:  # By hand, nothing else stops an episode from outgrowing its room.
            target = jnp.where(history.length - time > history.visits.capacity, jnp.nan, target)
        error = target - state.estimate.value(*visit)
        return state._replace(estimate=state.estimate.update(clock, error, *visit))


class NStep(Returns):
    """Each visit moves toward n rewards and the bootstrap after them, n steps late."""

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    waits_for_episode_end = False

    @property
    def span(self) -> ArrayLike:
        return self.n

    def reserve(self, learner: TDLearner, state: Any, observation: Array, capacity: int) -> State:
        return _with(super().reserve(learner, state, observation, capacity), window=SlidingSum.empty())

    def learn(self, learner: TDLearner, state: State, t: Transition) -> State:
        state = super().learn(learner, state, t)
        history, latest = state.memory, Stretch(t.reward, learner.gamma)
        assert history.window is not None
        now = history.length - 1
        window, tails, rewards = history.window.slide(history.rewards, history.tails, now, latest, self.n)
        state = _with(state, window=window, tails=tails)
        target, due = rewards.toward(self._future(learner, state, t)), now - self.n + 1
        return when(due >= 0, lambda state: self._update_toward(target, state, due, t.clock), state)

    def backlog(self, state: State) -> Array:
        return jnp.minimum(state.memory.length, self.n - 1)

    def end_episode(self, learner: TDLearner, state: State) -> State:
        return _with(super().end_episode(learner, state), window=SlidingSum.empty())


class FullReturn(Returns):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return."""

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def check(self, learner: TDLearner, space: Space) -> None:
        super().check(learner, space)
        if self.visit == "first" and space.num_states is None:
            raise InputError('first visits need numbered states; use visit = "every"')

    def reserve(self, learner: TDLearner, state: Any, observation: Array, capacity: int) -> State:
        reserved = super().reserve(learner, state, observation, capacity)
        if self.visit == "every":
            return reserved
        never = jnp.zeros((state.memory.num_states, *state.estimate.outputs), jnp.uint32)
        return _with(reserved, last_updated=Store(never))

    def catch_up(self, learner: TDLearner, state: State, index: Array, clock: Clock) -> State:
        update, marks = super().catch_up, state.memory.last_updated
        if marks is None:
            return update(learner, state, index, clock)
        # Marking a state with the episode's number spares clearing the marks between episodes.
        observation, output = state.memory.visits.at(index)
        mark = clock.episode + 1
        state = when(
            marks.get(observation, *output) != mark, lambda s: update(learner, s, index, clock), state
        )
        return _with(state, last_updated=marks.set((observation, *output), mark))

    def end_episode(self, learner: TDLearner, state: State) -> State:
        state = super().end_episode(learner, state)
        by_hand = state.memory.owing is not None  # Then nothing says that the clock counts episodes.
        return _with(state, last_updated=zeros_like(state.memory.last_updated)) if by_hand else state


class LambdaReturns(Returns):
    """At the episode's end, each visit moves toward Gₜ = Rₜ₊₁ + γ ((1 − λ) bootstrap + λ Gₜ₊₁)."""

    # Each sequential update changes the returns of the later steps. With linear values and a sampled backup,
    # a return is c + zᵀw, so one backward pass finds every c and z. With many sparse weights, a `Drift`
    # tracks the changes instead. Otherwise each return is worked out anew.

    lam: float = number(0.9, 0, 1)
    update: str = choice("sequential", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def reserve(self, learner: TDLearner, state: Any, observation: Array, capacity: int) -> State:
        reserved = super().reserve(learner, state, observation, capacity)
        reserved = _with(reserved, arrivals=Ring.of(without(reserved.memory.last, "terminated"), capacity))
        if not self._drifts(learner, state):
            return reserved
        active = _active(state, jnp.asarray(observation), learner.output(0))
        return _with(reserved, drift=Drift.empty(state.estimate.weights.size, len(active), capacity))

    def learn(self, learner: TDLearner, state: State, t: Transition) -> State:
        state = super().learn(learner, state, t)
        history = state.memory
        assert history.arrivals is not None
        arrival = without(history.last, "terminated")
        return _with(state, arrivals=history.arrivals.write(history.length - 1, arrival))

    def look_back(self, learner: TDLearner, state: State, index: Array) -> State:
        state = super().look_back(learner, state, index)
        history = state.memory
        if history.drift is None:
            return state
        t, lam = self._arrival(state, index)
        reached = _active(state, t.next_observation, learner.output(t.next_action))
        share, decay = learner.discount(t) * (1 - lam), learner.gamma * self.lam
        drift = history.drift.arrive(index + 1, history.length, reached, share, decay)
        left = _active(state, *history.visits.at(index))
        return _with(state, drift=drift.link(index, history.length, left, state.estimate.stored))

    def catch_up(self, learner: TDLearner, state: State, index: Array, clock: Clock) -> State:
        state = super().catch_up(learner, state, index, clock)
        if (drift := state.memory.drift) is None:
            return state
        active = _active(state, *state.memory.visits.at(index))
        return _with(state, drift=drift.book(index, active, state.estimate.stored, learner.gamma * self.lam))

    def end_episode(self, learner: TDLearner, state: State) -> State:
        length, state = _history(learner, state).length, super().end_episode(learner, state)
        return _with(state, drift=state.memory.drift and state.memory.drift.after(length))

    def _arrival(self, state: State, time: Array) -> tuple[Transition, Array]:
        """Step `time`, and its λ: the last step's return is all bootstrap."""
        history = state.memory
        assert history.arrivals is not None
        is_last = time == history.length - 1
        t = history.arrivals.at(time)._replace(terminated=is_last & history.last.terminated)
        return t, jnp.where(is_last, 0.0, self.lam)

    def _empty(self, learner: TDLearner, state: Any) -> Any:
        zero = jnp.zeros(())
        return (zero, zeros_like(state.estimate.weights)) if self._by_coefficients(learner, state) else zero

    def _extend(self, learner: TDLearner, state: State, time: Array, later: Any) -> Any:
        t, lam = self._arrival(state, time)
        reward, discount = state.memory.rewards.at(time), learner.discount(t)

        def blend(reward: ArrayLike, bootstrap: Array, later: Array) -> Array:
            return td_target(reward, discount, (1 - lam) * bootstrap + lam * later)

        if not self._by_coefficients(learner, state):
            return blend(reward, learner.bootstrap(state, t), later)
        constant, coefficients = later
        gradient = state.estimate.gradient(t.next_observation, learner.output(t.next_action))
        return (
            reward + learner.gamma * lam * constant,
            jax.tree.map(lambda x, z: blend(0.0, x, z), gradient, coefficients),
        )

    def _target(self, learner: TDLearner, state: State, time: Array) -> Array:
        history = state.memory
        if self.summed:
            return history.tails.at(time)
        if history.drift is not None:
            active, decay = _active(state, *history.visits.at(time)), learner.gamma * self.lam
            moved = history.drift.of_return(time, history.length, active, state.estimate.stored, decay)
            return history.tails.at(time) + moved
        if self._by_coefficients(learner, state):
            constant, coefficients = history.tails.at(time)
            return constant + inner_product(coefficients, state.estimate.weights)

        def extend(back: Array, later: Array) -> Array:
            return self._extend(learner, state, history.length - 1 - back, later)

        return jax.lax.fori_loop(0, history.length - time, extend, jnp.zeros(()))

    def _by_coefficients(self, learner: TDLearner, state: Any) -> bool:
        return self._is_affine(learner, state) and not self._drifts(learner, state)

    def _drifts(self, learner: TDLearner, state: Any) -> bool:
        estimate = state.estimate
        many = estimate.representation.sparse and estimate.weights.size > FEW_WEIGHTS
        return many and not learner.optimizer and self._is_affine(learner, state)

    def _is_affine(self, learner: TDLearner, state: Any) -> bool:
        is_sampled = type(learner.backup) is Sampled and not learner.customises("bootstrap")
        return is_sampled and state.estimate.representation.linear and not self.summed


def _active(state: State, observation: Array, output: Index) -> list[Any]:
    """Where a visit's sparse weights are stored."""
    estimate = state.estimate
    return estimate.representation.positions(estimate.context, estimate.weights.shape, observation, output)


def _history(learner: TDLearner, state: TDState[Any]) -> History:
    if isinstance(state.memory, Unreserved):
        raise InputError(
            f"{type(learner).__name__} stores an episode's steps, and has no room for them; feed it through "
            "jaxtd.Agent, or call `reserve(state, observation, capacity)` after `init`"
        )
    return state.memory


def _with(state: State, **changes: Any) -> State:
    return state._replace(memory=state.memory._replace(**changes))
