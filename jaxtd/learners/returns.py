"""Credit by the forward view, which waits for rewards: n steps and Monte Carlo."""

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
from jaxtd.estimates.vectors import zeros_like
from jaxtd.kernels.backups import weighted
from jaxtd.learners.drift import Drift
from jaxtd.learners.step import Hindsight, Step, TDState
from jaxtd.learners.td_parts import Credit, Owner
from jaxtd.learners.transition import Transition, blank_transition, like
from jaxtd.learners.window import Ring, SlidingSum, Stretch
from jaxtd.parts import Part, choice, integer
from jaxtd.schedules import Clock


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

    def init(self, learner: Owner, space: Space, rng: Rng) -> TDState[Unreserved]:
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
        return with_history(state, owing=None)

    def owing(self, state: Stored) -> tuple[Clock, Array] | None:
        """Unless they are left to the caller: the owed updates' clock, and whether they are still due."""
        return history_of(state).owing

    def store(self, state: Stored, step: Step, hindsight: Hindsight) -> Stored:
        """The state with one more step."""
        history = history_of(state)
        time, last = history.length, like(history.last, step.transition)
        return with_history(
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
        return with_history(state, tails=history.tails.write(time, tail), tail=tail)

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        """Make the `index`-th owed update."""
        history = state.memory
        time = history.length - self.backlog(state) + index
        if hindsight.correction is None:
            target = self._target(state, time, hindsight)
        else:
            target = self._target_anew(state, time, history.length, hindsight)
        state = self._update_toward(target, state, time, clock, hindsight)
        return (
            state
            if history.owing is None
            else with_history(state, owing=(history.owing[0], jnp.bool_(False)))
        )

    def end_episode(self, learner: Owner, state: Stored) -> Stored:
        state = super().end_episode(learner, state)
        return with_history(state, length=jnp.int32(0), tail=self._cleared(state.memory.tail))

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
        return with_history(super().reserve(state, observation, capacity, hindsight), window=window)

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
            state, target = with_history(state, window=window, tails=tails), last_n.toward(step.bootstrap)
        return when(
            due >= 0, lambda state: self._update_toward(target, state, due, step.clock, hindsight), state
        )

    def backlog(self, state: Stored) -> Array:
        return jnp.minimum(state.memory.length, self.n - 1)

    def end_episode(self, learner: Owner, state: Stored) -> Stored:
        state = super().end_episode(learner, state)
        return state if state.memory.window is None else with_history(state, window=SlidingSum.empty())


class FullReturn(Returns):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return."""

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    @property
    def summed(self) -> bool:
        return self.update == "summed"

    def check(self, learner: Owner, space: Space) -> None:
        if self.visit == "first" and space.num_states is None:
            raise InputError('first visits need numbered states; use visit = "every"')

    def reserve(self, state: TDState[Any], observation: Array, capacity: int, hindsight: Hindsight) -> Stored:
        reserved = super().reserve(state, observation, capacity, hindsight)
        if self.visit == "every":
            return reserved
        never = jnp.zeros((state.memory.num_states, *state.estimate.outputs), jnp.uint32)
        return with_history(reserved, last_updated=Store(never))

    def catch_up(self, state: Stored, index: Array, clock: Clock, hindsight: Hindsight) -> Stored:
        update, marks = super().catch_up, state.memory.last_updated
        if marks is None:
            return update(state, index, clock, hindsight)
        # Marking a state with the episode's number spares clearing the marks between episodes.
        observation, output = state.memory.visits.at(index)
        mark = clock.episode + 1
        is_first = marks.get(observation, *output) != mark
        state = when(is_first, lambda state: update(state, index, clock, hindsight), state)
        return with_history(state, last_updated=marks.set((observation, *output), mark))

    def end_episode(self, learner: Owner, state: Stored) -> Stored:
        state = super().end_episode(learner, state)
        by_hand = state.memory.owing is not None  # Then nothing says that the clock counts episodes.
        return with_history(state, last_updated=zeros_like(state.memory.last_updated)) if by_hand else state


def history_of(state: TDState[Any]) -> History:
    """The episode so far, if the state has room for one."""
    if isinstance(state.memory, Unreserved):
        raise InputError(
            "this learner stores an episode's steps, and has no room for them; feed it through jaxtd.Agent, "
            "or call `reserve(state, observation, capacity)` after `init`"
        )
    return state.memory


def with_history(state: Stored, **changes: Any) -> Stored:
    """`state`, with changes to its history."""
    return state._replace(memory=state.memory._replace(**changes))
