"""A TD learner: a policy, a backup that values the next state, and a credit that moves the weights.

Data flows one way. `TDLearner.step_of` works a transition out, once, and the credit applies that `Step`.
"""

from typing import Any, Self, cast

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates import OPTIMIZERS, Estimate, UpdateRule, Visit, new_estimate
from jaxtd.estimates.moments import RewardScale, in_task_units
from jaxtd.estimates.vectors import Weights
from jaxtd.kernels import td_target
from jaxtd.learners.backups import Sampled
from jaxtd.learners.base import Controller, Learner, make_owed_updates
from jaxtd.learners.hooks import count_calls, hook
from jaxtd.learners.returns import Returns
from jaxtd.learners.step import Hindsight, State, Step
from jaxtd.learners.td_parts import Backup, Credit, OneStep, passed_on, task_correction
from jaxtd.learners.transition import Transition, cumulant_of, discount_of
from jaxtd.parts import Default, Part, is_traced, nested, number, overrides
from jaxtd.schedules import Clock, Schedule, counts_visits, scheduled
from jaxtd.values import Representation, values_field
from jaxtd.values.bounds import Bounded
from jaxtd.values.sparse import Partitions

# A plain float32 sum stalls about 2⁻²⁴ / α of a value's size from its target, which shows below this α.
SMALL_STEP = 2.0**-10


class TDLearner(Learner[State]):
    """Moves an estimate toward targets. Its state is a named tuple whose `estimate` is that estimate.

    As it stands it is TD(0). A subclass replaces its `backup` or `credit`, or overrides `bootstrap`,
    `discount`, `td_error` or `learn`, and keeps every representation, schedule and optimizer.
    """

    alpha: Any = scheduled(Default(0.1))
    initial_value: float = number(0.0)
    values: Representation = values_field("natural")
    optimizer: UpdateRule | None = nested(None, UpdateRule, OPTIMIZERS)
    split_alpha: bool | None = None
    scale_observations: bool = False
    scale_rewards: bool = False

    _derived = ("_compensated", "_splits_by_default")
    _compensated = True
    _splits_by_default = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # Small or scheduled steps need compensated sums. The flag is static, so others pay nothing for them.
        small = SMALL_STEP / self.values.step_gain
        plain = all(isinstance(step, float) and not 0 < step < small for step in self._step_sizes())
        object.__setattr__(self, "_compensated", not plain)
        # A trace on several tilings diverges at the default α, unless they share it.
        left_out = isinstance(self.alpha, Default) and self.split_alpha is None and self.optimizer is None
        object.__setattr__(self, "_splits_by_default", left_out and self.credit.has_trace)

    @property
    def backup(self) -> Backup:
        """How the next state is valued in a target."""
        return Sampled()

    @property
    def credit(self) -> Credit:
        """Which earlier visits an error reaches."""
        return OneStep()

    # One step, from the transition to the weights.

    def learn(self, state: State, t: Transition, rng: Rng) -> State:
        if self.scale_rewards:
            return TDLearner.learn(*self.in_scaled_units(state, t), rng)
        if overrides(self.backup, "learn", Backup) or overrides(self.credit, "learn", Credit):
            return self.backup.learn(self, state, t, rng)
        return self.hand_down(state, self.step_of(state, t), self.credit)

    def step_of(self, state: State, t: Transition) -> Step:
        """All that its credit needs to know of this transition."""
        credit = self.credit
        step = Step(t, t.clock, self.here(t), self._cumulant(state, t), self.discount(t))
        if credit.uses_returns:
            step = step._replace(bootstrap=self.bootstrap(state, t))
        else:
            delta = self.td_error(state, t)
            step = step._replace(delta=delta, error=self.backup.weigh(delta, t))
        if not credit.has_trace:
            return step
        # A terminal state's trace is cleared anyway, and a factor of 0 would cost a scaled one a fold.
        onward = jnp.where(t.terminated, self.gamma, step.discount)
        onward = onward if self.per_action else onward * self.continuation(t)
        return step._replace(decay=self.decay(state, t), onward=onward)

    def hand_down(self, state: State, step: Step, credit: Credit) -> State:
        """The state once `credit` has taken the step."""
        if isinstance(credit, Returns):
            return credit.store(state, step, self._hindsight)
        if not credit.uses_returns and overrides(credit, "assign", Credit):
            return passed_on(credit.assign(self, state, step.transition, step.error), step)
        return passed_on(credit.apply(state, step), step)

    @hook
    def here(self, t: Transition) -> Visit:
        """The observation and output whose value this step is about: S, or S and A."""
        return t.observation, (t.action,) if self.per_action else ()

    @hook
    def discount(self, t: Transition) -> Array:
        """γ times any question's discount, or 0 if the next state is terminal."""
        return discount_of(t, self.gamma)

    @hook
    def bootstrap(self, state: State, t: Transition) -> Array:
        """The next state's value, according to the `backup`."""
        return self.backup.bootstrap(self, state, t)

    @hook
    def td_error(self, state: State, t: Transition) -> Array:
        """δ = R + γ · bootstrap − v̂(S)."""
        scale = state.estimate.reward_scale if self.scale_rewards else None
        cumulant, discount = self._cumulant(state, t), self.discount(t)
        target = td_target(cumulant, discount, in_task_units(self.bootstrap(state, t), scale))
        return target - in_task_units(state.estimate.value(*self.here(t)), scale)

    @hook
    def decay(self, state: State, t: Transition) -> Array:
        """With a trace: γλc, the factor by which it decays before this step's visit is added."""
        decay = state.estimate.carried * self.credit.lam  # type: ignore[attr-defined]
        if not self.controls:
            return decay * self.continuation(t) if self.per_action else decay
        kind = self.credit.correction_kind(self.backup.is_off_policy(self))
        return decay if kind is None else decay * self.backup.correction_for(self, state, t, kind)

    @hook
    def continuation(self, t: Transition) -> ArrayLike:
        """With a trace, in prediction: the off-policy correction c for this step's action."""
        kind = self.credit.correction_kind(self.backup.is_off_policy(self))
        return 1.0 if kind is None else task_correction(t, kind)

    def _cumulant(self, state: State, t: Transition) -> Array:
        return cumulant_of(t)

    def in_scaled_units(self, state: State, t: Transition) -> tuple[Self, State, Transition]:
        """A learner that scales no rewards, the state with this one counted, and the step with it scaled."""
        assert state.estimate.reward_scale is not None
        scale = state.estimate.reward_scale.including(cumulant_of(t), self.gamma, t.terminated | t.truncated)
        cumulant = None if t.cumulant is None else t.cumulant / scale.spread
        scaled = t._replace(reward=t.reward / scale.spread, cumulant=cumulant)
        counted = state._replace(estimate=state.estimate.with_reward_scale(scale))
        return self.evolve(scale_rewards=False), counted, scaled

    # Its state.

    def init(self, space: Space, rng: Rng) -> State:
        return self.backup.init(self, space, rng)

    def new_estimate(
        self, space: Space, rng: Rng, *, trace: bool = False, second: bool = False, **changes: Any
    ) -> Estimate:
        """An estimate at its starting weights: with a `trace` if asked, and the `second` weights of GTD.

        `changes` set it apart from the learner's own, as `per_action=False, alpha=0.5` would a critic's.
        """
        options = {
            "alpha": self.alpha,
            "per_action": self.per_action,
            "initial_value": self.initial_value,
            "optimizer": self.optimizer,
            "split_alpha": bool(self.settled(space).split_alpha),
            "scale_observations": self.scale_observations,
            "count_visits": self.counts_visits,
            "summed": self.summed,
            "compensated": self._compensated,
            "in_lanes": not self.controls,
        }
        estimate = new_estimate(self.values, space, rng, trace=trace, second=second, **options | changes)
        return estimate.evolve(
            carried=jnp.ones(()) * self.gamma if self.credit.has_trace else None,
            reward_scale=RewardScale.empty() if self.scale_rewards else None,
        )

    def end_episode(self, state: State) -> State:
        if self.credit.defers and (owing := self._storing.owing(state)) is not None:
            state = make_owed_updates(self, state, *owing)
        return self.credit.end_episode(self, state)

    def predict(self, state: State, observation: Array) -> Array:
        return in_task_units(state.estimate.values(observation), state.estimate.reward_scale)

    def weights(self, state: State) -> Weights:
        return state.estimate.weights

    def features(self, state: State, observation: Array) -> Array:
        return state.estimate.gradient(observation).ravel()

    def outputs(self, space: Space) -> tuple[int, ...]:
        """The shape of an observation's values."""
        return (space.num_actions,) if self.per_action else ()

    def output(self, action: Any) -> Index:
        """Which of an observation's values an action concerns."""
        return (action,) if self.per_action else ()

    # What the engine asks of it.

    @property
    def summed(self) -> bool:
        """Whether increments wait for the episode's end."""
        return self.credit.summed

    @property
    def counts_visits(self) -> bool:
        """Whether any of its schedules runs on visits."""
        return counts_visits((self, self.backup, self.credit))

    @property
    def waits_for_episode_end(self) -> bool:
        return self.credit.waits_for_episode_end

    @property
    def hooked_parts(self) -> tuple[Part, ...]:
        return self.backup, self.credit

    def settled(self, space: Space) -> Self:
        values = self.values.resolve(space)
        several = self._splits_by_default and isinstance(values, Partitions) and values.shape(space)[0] > 1
        return self.evolve(split_alpha=True) if several else self

    def updates_sparsely(self, space: Space) -> bool:
        by_entries = self.optimizer is None or self.optimizer.steps_sparsely(self.alpha)
        return by_entries and self.values.resolve(space).sparse and not self.credit.touches_all_weights

    def is_linear(self, space: Space) -> bool:
        return self.values.resolve(space).linear

    def validate(self) -> None:
        super().validate()
        if self.optimizer is not None and counts_visits(self.alpha):
            raise InputError("an optimizer has one learning rate; give alpha a schedule by step or episode")

    def check(self, space: Space) -> None:
        values, rule = self.values.resolve(space), self.optimizer
        values.check(space, self.outputs(space), self.initial_value)
        name = type(values).__name__
        if self.credit.needs_linear and not values.linear:
            raise InputError(f"this method is defined for linear values only, and {name} is not linear")
        if self.counts_visits and not values.sparse:
            raise InputError(f"{name} has no visits to count; use a schedule by step or episode, such as 1/t")
        if self.split_alpha and not values.sparse:
            raise InputError(f"split_alpha shares α among a few active features, which {name} does not have")
        if self.scale_observations and (space.num_states or values.sparse or isinstance(values, Bounded)):
            raise InputError(
                f"scale_observations is for vectors that go into a network or your own features; {name} goes "
                "by the task's own states or bounds here"
            )
        if rule is not None and isinstance(self.alpha, Schedule) and not rule.follows_schedules():
            raise InputError(
                "this optimizer only starts from alpha, and would ignore its schedule; give a number"
            )
        if self.scale_rewards and not is_traced(self.initial_value) and self.initial_value != 0:
            raise InputError("scale_rewards rescales all values as it goes, so initial_value must be 0")
        self.backup.check(self)
        self.credit.check(self, space)
        super().check(space)
        if self.scale_rewards and overrides(self, "learn", TDLearner):
            calls = count_calls(self, space, ((type(self), "in_scaled_units"),))
            if any(count != 1 for count in calls.values()):
                raise InputError(
                    "scale_rewards needs a `learn` that calls `super().learn` once for each step"
                )

    def _step_sizes(self) -> list[Any]:
        return [self.alpha]

    # With a credit that stores steps.

    @property
    def defers(self) -> bool:
        return self.credit.defers

    @property
    def span(self) -> ArrayLike:
        return self._storing.span

    def reserve(self, state: State, observation: Array, capacity: int) -> State:
        return self._storing.reserve(state, observation, capacity, self._hindsight)

    def init_with_room(self, space: Space, rng: Rng, observation: Array, capacity: int) -> State:
        state = super().init_with_room(space, rng, observation, capacity)
        return self._storing.leave_to_caller(state) if self.credit.defers else state

    def backlog(self, state: State) -> Array:
        return self._storing.backlog(state)

    def look_back(self, state: State, index: Array) -> State:
        return self._storing.look_back(state, index, self._hindsight)

    def catch_up(self, state: State, index: Array, clock: Clock) -> State:
        return self._storing.catch_up(state, index, clock, self._hindsight)

    @property
    def _storing(self) -> Returns:
        return cast(Returns, self.credit)

    @property
    def _hindsight(self) -> Hindsight:
        backup, kind = self.backup, "tree_backup" if self.per_action else "importance"

        def correction(state: State, t: Transition) -> Array:
            return backup.correction_for(self, state, t, kind)

        def reached(t: Transition) -> Visit:
            return t.next_observation, self.output(t.next_action)

        is_next_value = backup.is_next_value and not overrides(self, "bootstrap", TDLearner)
        off_policy = backup.is_off_policy(self)
        return Hindsight(
            self.here, self.bootstrap, correction if off_policy else None, reached if is_next_value else None
        )


class TDController(Controller[State], TDLearner):
    """A `TDLearner` that chooses actions by its action values."""

    def visits(self, state: State, observation: Array) -> Array:
        return state.estimate.visits_to(observation)

    @hook
    def evaluate(self, state: State, selector: Array, evaluator: Array, t: Transition, draw: Array) -> Array:
        """With a double backup: the next state's value, from the two estimates' action values there."""
        return self.backup.evaluate(self, state, selector, evaluator, t, draw)  # type: ignore[attr-defined]
