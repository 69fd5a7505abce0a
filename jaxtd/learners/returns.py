"""Credit by the forward view, which waits for rewards: n steps, Monte Carlo and the offline λ-return."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import LARGEST_INT32, InputError
from jaxtd.core.indexing import Store, when
from jaxtd.core.loops import in_any_run
from jaxtd.core.probing import used_by
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import Visit
from jaxtd.estimates.vectors import zeros_like
from jaxtd.kernels import inner_product, td_target
from jaxtd.kernels.backups import weighted
from jaxtd.learners.drift import Drift
from jaxtd.learners.step import Hindsight, Step, TDState
from jaxtd.learners.temporal_difference import Credit, TDLearner
from jaxtd.learners.transition import Transition, blank_transition, like
from jaxtd.learners.window import Ring, SlidingSum, Stretch
from jaxtd.parts import Part, choice, integer, number
from jaxtd.schedules import Clock

FEW_WEIGHTS = 64  # A vector of this many for each step is less work than a `Drift`.


class Unreserved(Part):
    """The memory of a learner that has no room for steps yet."""

    num_states: int | None = None
    num_actions: int


class History(NamedTuple):
    """The episode so far. Only some kinds of `Returns` have the fields that may be `None`."""

    length: Array
    visits: Ring
    steps: Ring  # of `Stretch`es: each step's cumulant and discount
    last: Transition  # of the latest step, just what hindsight reads
    tails: Ring  # for each step, what the backward pass found of its return
    tail: Any  # the backward pass's running value
    # The clock of any owed updates, and whether there are some. It is None where the caller makes them.
    owing: tuple[Clock, Array] | None
    arrivals: Ring | None = None  # `last`, for every step
    window: SlidingSum | None = None
    last_updated: Store | None = None  # for each state or pair, the episode of its last first visit
    drift: Drift | None = None


Stored = TDState[History]


class Returns(Credit):
    """Stores an episode's steps. At its end, each step still owed an update moves toward its return.

    An episode that was cut bootstraps from the state where it stopped. Off policy, a return is
    Gₜ = Rₜ₊₁ + γ (bootstrap + c (Gₜ₊₁ − v̂ₜ₊₁)), with the next step's correction c.
    """

    uses_returns = True
    defers = True
    touches_all_weights: ClassVar[bool] = False
    waits_for_episode_end = True

    @property
    def span(self) -> ArrayLike:
        """The most steps that it ever needs to hold at once."""
        return LARGEST_INT32

    def init(self, learner: TDLearner, space: Space, rng: Rng) -> TDState[Unreserved]:
        memory = Unreserved(num_states=space.num_states, num_actions=space.num_actions)
        return TDState(learner.new_estimate(space, rng), memory)

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        """`state` with room for `capacity` steps."""
        if capacity < 1 or capacity & (capacity - 1):
            raise InputError(f"capacity must be a power of two, not {capacity}")
        blank = blank_transition(jnp.asarray(observation), state.memory.num_actions)
        readers = [read for read in (hindsight.bootstrap, hindsight.correction) if read is not None]
        last = used_by(lambda t: [read(state, t) for read in readers], blank, even_idly=True)
        tail = self._empty(state, hindsight)
        visits, steps, tails = (
            Ring.of(each, capacity) for each in (hindsight.visit(blank), Stretch.empty(), tail)
        )
        owing = Clock(*blank.clock[:2]), jnp.bool_(False)
        arrivals = Ring.of(last, capacity) if self._revalues_each_step(hindsight) else None
        return state._replace(memory=History(jnp.int32(0), visits, steps, last, tails, tail, owing, arrivals))

    def leave_to_caller(self, state: Stored) -> Stored:
        """`state` for a caller that makes the owed updates before each `end_episode`."""
        return _with(state, owing=None)

    def owing(self, state: Stored) -> tuple[Clock, Array] | None:
        """Unless they are left to the caller: the owed updates' clock, and whether they are still due."""
        return _history(state).owing

    def store(self, state: Stored, step: Step, hindsight: Hindsight) -> Stored:
        """The state with one more step."""
        history = _history(state)
        time, last = history.length, like(history.last, step.transition)
        return _with(
            state,
            length=time + 1,
            visits=history.visits.write(time, step.visit),
            steps=history.steps.write(time, Stretch(step.cumulant, step.discount)),
            last=last,
            arrivals=None if history.arrivals is None else history.arrivals.write(time, last),
            owing=None
            if history.owing is None
            else (Clock(*map(jnp.uint32, step.clock[:2])), jnp.bool_(True)),
        )

    def backlog(self, state: Stored) -> Array:
        """The number of steps that are owed an update."""
        return state.memory.length

    def look_back(self, state: Stored, index: Array, hindsight: Hindsight) -> Stored:
        """Work out the return from the `index`-th owed step."""
        if hindsight.correction is not None:
            return state
        history = state.memory
        time = history.length - self.backlog(state) + index
        tail = self._extend(state, time, history.tail, hindsight)
        return _with(state, tails=history.tails.write(time, tail), tail=tail)

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        """Make the `index`-th owed update."""
        history = state.memory
        time = history.length - self.backlog(state) + index
        if hindsight.correction is None:
            target = self._target(state, time, hindsight)
        else:
            target = self._target_anew(state, time, history.length, hindsight)
        state = self._update_toward(target, state, time, clock, hindsight)
        return state if history.owing is None else _with(state, owing=(history.owing[0], jnp.bool_(False)))

    def end_episode(self, learner: TDLearner, state: Stored) -> Stored:
        state = super().end_episode(learner, state)
        return _with(state, length=jnp.int32(0), tail=self._cleared(state.memory.tail))

    @property
    def _lam(self) -> ArrayLike:
        """The share of the next step's return in a step's own."""
        return 1.0

    def _revalues_each_step(self, hindsight: Hindsight) -> bool:
        return hindsight.correction is not None

    def _empty(self, state: TDState[Any], hindsight: Hindsight) -> Any:
        """What the backward pass starts from."""
        return Stretch.empty()

    def _cleared(self, tail: Any) -> Any:
        return Stretch.empty()

    def _extend(self, state: Stored, time: Array, later: Any, hindsight: Hindsight) -> Any:
        """The tail from `time`, given the one from the step after."""
        return state.memory.steps.at(time).then(later)

    def _target(self, state: Stored, time: Array, hindsight: Hindsight) -> Array:
        """The return from `time`, on policy, under the weights as they now stand."""
        return state.memory.tails.at(time).toward(hindsight.bootstrap(state, state.memory.last))

    def _target_anew(self, state: Stored, start: Array, end: Array, hindsight: Hindsight) -> Array:
        """The return from `start` to `end`, summed forward for as long as a step has any weight in it."""
        history, arrivals = state.memory, state.memory.arrivals
        assert arrivals is not None

        def add_step(sums: _Sum) -> _Sum:
            time, step = sums.time, history.steps.at(sums.time)
            bootstrap = replaced = hindsight.bootstrap(state, arrivals.at(time))
            share = self._lam
            if hindsight.correction is not None:
                share *= hindsight.correction(state, arrivals.at(time + 1))
                replaced = state.estimate.value(*history.visits.at(time + 1))
            share = jnp.where(time + 1 < end, share, 0.0)
            total = sums.total + weighted(sums.weight, step.toward(bootstrap - weighted(share, replaced)))
            # One more step after the weight has gone, since the derivative at λ = 0 needs it.
            goes_on = (time + 1 < end) & (sums.weight != 0)
            return _Sum(time + 1, sums.weight * step.discount * share, total, goes_on)

        is_wanted = (start >= 0) & (start < end)
        first = _Sum(start, is_wanted.astype(float), jnp.zeros(()), is_wanted)
        return jax.lax.while_loop(lambda sums: in_any_run(sums.goes_on), add_step, first).total

    def _update_toward(
        self, target: Array, state: Stored, time: Array, clock: Clock, hindsight: Hindsight
    ) -> Stored:
        """w ← w + α (target − v̂) ∇v̂ for the visit at `time`, times ρ for state values off policy."""
        history = state.memory
        visit = history.visits.at(time)
        if history.owing is not None:  # By hand, nothing else stops an episode from outgrowing its room.
            target = jnp.where(history.length - time > history.visits.capacity, jnp.nan, target)
        error = target - state.estimate.value(*visit)
        if hindsight.correction is not None and history.arrivals is not None and not state.estimate.outputs:
            error *= hindsight.correction(state, history.arrivals.at(time))
        return state._replace(estimate=state.estimate.update(clock, error, *visit))


class _Sum(NamedTuple):
    time: Array
    weight: Array
    total: Array
    goes_on: Array


class NStep(Returns):
    """Each visit moves toward n rewards and the bootstrap after them, n steps late."""

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    waits_for_episode_end = False

    @property
    def span(self) -> ArrayLike:
        return self.n

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        window = SlidingSum.empty() if hindsight.correction is None else None
        return _with(super().reserve(state, observation, capacity, hindsight), window=window)

    def store(self, state: Stored, step: Step, hindsight: Hindsight) -> Stored:
        state = super().store(state, step, hindsight)
        history = state.memory
        now = history.length - 1
        due = now - self.n + 1
        if history.window is None:
            target = self._target_anew(state, due, history.length, hindsight)
        else:
            latest = Stretch(step.cumulant, step.discount)
            window, tails, last_n = history.window.slide(history.steps, history.tails, now, latest, self.n)
            state, target = _with(state, window=window, tails=tails), last_n.toward(step.bootstrap)
        return when(
            due >= 0, lambda state: self._update_toward(target, state, due, step.clock, hindsight), state
        )

    def backlog(self, state: Stored) -> Array:
        return jnp.minimum(state.memory.length, self.n - 1)

    def end_episode(self, learner: TDLearner, state: Stored) -> Stored:
        state = super().end_episode(learner, state)
        return state if state.memory.window is None else _with(state, window=SlidingSum.empty())


class FullReturn(Returns):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return."""

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def check(self, learner: TDLearner, space: Space) -> None:
        if self.visit == "first" and space.num_states is None:
            raise InputError('first visits need numbered states; use visit = "every"')

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        reserved = super().reserve(state, observation, capacity, hindsight)
        if self.visit == "every":
            return reserved
        never = jnp.zeros((state.memory.num_states, *state.estimate.outputs), jnp.uint32)
        return _with(reserved, last_updated=Store(never))

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        update, marks = super().catch_up, state.memory.last_updated
        if marks is None:
            return update(state, index, clock, hindsight)
        # Marking a state with the episode's number spares clearing the marks between episodes.
        observation, output = state.memory.visits.at(index)
        mark = clock.episode + 1
        is_first = marks.get(observation, *output) != mark
        state = when(is_first, lambda state: update(state, index, clock, hindsight), state)
        return _with(state, last_updated=marks.set((observation, *output), mark))

    def end_episode(self, learner: TDLearner, state: Stored) -> Stored:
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

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        reserved = super().reserve(state, observation, capacity, hindsight)
        if not self._drifts(state, hindsight):
            return reserved
        active = _active(reserved, reserved.memory.visits.at(jnp.int32(0)))
        return _with(reserved, drift=Drift.empty(state.estimate.weights.size, len(active), capacity))

    def store(self, state: Stored, step: Step, hindsight: Hindsight) -> Stored:
        time, state = _history(state).length, super().store(state, step, hindsight)
        if (drift := state.memory.drift) is None:
            return state
        return _with(state, drift=drift.seeing(time, step.discount * self.lam, step.transition.terminated))

    def look_back(self, state: Stored, index: Array, hindsight: Hindsight) -> Stored:
        state = super().look_back(state, index, hindsight)
        history = state.memory
        if history.drift is None or hindsight.reached is None:
            return state
        t, step, lam = self._arrival(state, index)
        reached, share = _active(state, hindsight.reached(t)), step.discount * (1 - lam)
        drift = history.drift.arrive(index + 1, history.length, reached, share)
        left = _active(state, history.visits.at(index))
        return _with(state, drift=drift.link(index, history.length, left, state.estimate.stored))

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        state = super().catch_up(state, index, clock, hindsight)
        if (drift := state.memory.drift) is None:
            return state
        active = _active(state, state.memory.visits.at(index))
        return _with(state, drift=drift.book(index, active, state.estimate.stored))

    def end_episode(self, learner: TDLearner, state: Stored) -> Stored:
        if (drift := state.memory.drift) is not None:
            state = _with(state, drift=drift.after(state.memory.length))
        return super().end_episode(learner, state)

    @property
    def _lam(self) -> ArrayLike:
        return self.lam

    def _revalues_each_step(self, hindsight: Hindsight) -> bool:
        return True

    def _arrival(self, state: Stored, time: Array) -> tuple[Transition, Stretch, Array]:
        """Step `time`, and its λ: the last step's return is all bootstrap."""
        history = state.memory
        assert history.arrivals is not None
        return (
            history.arrivals.at(time),
            history.steps.at(time),
            jnp.where(time == history.length - 1, 0.0, self.lam),
        )

    def _empty(self, state: TDState[Any], hindsight: Hindsight) -> Any:
        zero = jnp.zeros(())
        return (zero, zeros_like(state.estimate.weights)) if self._by_coefficients(state, hindsight) else zero

    def _cleared(self, tail: Any) -> Any:
        return zeros_like(tail)

    def _extend(self, state: Stored, time: Array, later: Any, hindsight: Hindsight) -> Any:
        t, step, lam = self._arrival(state, time)

        def blend(reward: ArrayLike, bootstrap: Array, later: Array) -> Array:
            return td_target(reward, step.discount, (1 - lam) * bootstrap + lam * later)

        if hindsight.reached is None or not self._by_coefficients(state, hindsight):
            return blend(step.reward, hindsight.bootstrap(state, t), later)
        constant, coefficients = later
        gradient = state.estimate.gradient(*hindsight.reached(t))
        return (
            step.reward + step.discount * lam * constant,
            jax.tree.map(lambda x, z: blend(0.0, x, z), gradient, coefficients),
        )

    def _target(self, state: Stored, time: Array, hindsight: Hindsight) -> Array:
        history, drift = state.memory, state.memory.drift
        if self.summed:
            return history.tails.at(time)
        if self._by_coefficients(state, hindsight):
            constant, coefficients = history.tails.at(time)
            return constant + inner_product(coefficients, state.estimate.weights)
        if drift is None:
            return self._target_anew(state, time, history.length, hindsight)
        active = _active(state, history.visits.at(time))
        moved = drift.of_return(time, history.length, active, state.estimate.stored)
        anew = self._target_anew(
            state, time, jnp.where(in_any_run(~drift.is_steady), history.length, 0), hindsight
        )
        return jnp.where(drift.is_steady, history.tails.at(time) + moved, anew)

    def _by_coefficients(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        return self._is_affine(state, hindsight) and not self._drifts(state, hindsight)

    def _drifts(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        estimate = state.estimate
        return (
            estimate.steps_sparsely
            and estimate.weights.size > FEW_WEIGHTS
            and self._is_affine(state, hindsight)
        )

    def _is_affine(self, state: TDState[Any], hindsight: Hindsight) -> bool:
        is_sampled = hindsight.reached is not None and hindsight.correction is None
        return is_sampled and state.estimate.representation.linear and not self.summed


def _active(state: Stored, visit: Visit) -> list[Array]:
    """Where a visit's sparse weights are stored."""
    estimate = state.estimate
    return estimate.representation.positions(estimate.context, estimate.weights.shape, *visit)


def _history(state: TDState[Any]) -> History:
    if isinstance(state.memory, Unreserved):
        raise InputError(
            "this learner stores an episode's steps, and has no room for them; feed it through jaxtd.Agent, "
            "or call `reserve(state, observation, capacity)` after `init`"
        )
    return state.memory


def _with(state: Stored, **changes: Any) -> Stored:
    return state._replace(memory=state.memory._replace(**changes))
