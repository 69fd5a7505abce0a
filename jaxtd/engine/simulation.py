"""One run, as the handful of moves that a driver strings together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.carrying import strongly_typed, typed_like
from jaxtd.core.compiling import computed_once
from jaxtd.core.indexing import pick, select, when
from jaxtd.core.ordering import noting_reads
from jaxtd.core.rng import Rng
from jaxtd.engine.budget import Timetable
from jaxtd.engine.divergence import Scale, has_diverged
from jaxtd.engine.episode_scores import Draft, EpisodeScores, SinceRecord
from jaxtd.engine.gauges import Gauge, after_summing
from jaxtd.engine.ledger import Ledger
from jaxtd.engine.streams import Draws, Streams
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import ask
from jaxtd.estimates.moments import scales_in
from jaxtd.learners import Transition
from jaxtd.metrics.base import Metric
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import Part
from jaxtd.schedules import Clock


class World(NamedTuple):
    """All of a run but its learner. In prediction it is the same for every setting."""

    env_state: Any
    action: Array  # the one about to be taken
    clock: Clock
    length: Array  # of the episode so far
    terminated: Array
    over: Array  # The episode has ended and is not yet closed.
    cut_episodes: Array
    longest_episode: Array
    recorded: Array  # how many records there are
    recorded_at: Clock
    ledger: Ledger
    # The draw that will choose `action`, where the choice waits for the step. That needs the same state's
    # values under the same weights, so a network makes one forward pass for both.
    choice: Rng | None = None


class Carry(NamedTuple):
    """A run in progress."""

    world: World
    state: Any  # the learner's
    scale: Scale
    gauges: tuple[Gauge, ...]  # for each metric
    episodes: EpisodeScores | None  # if a metric `is_drafted`


class Ending(NamedTuple):
    """What is known of a run once it is over."""

    diverged: Array
    cut_episodes: Array
    clock: Clock
    longest_episode: Array
    weights: Any
    scales: Any = None


class Simulation(Part):
    """An environment, a learner and what to record. Every method is a pure function of a `Carry`."""

    env: Env
    references: tuple[Any, ...]
    learner: Any
    metrics: tuple[Metric, ...]
    budget: Timetable
    capacity: int  # steps that a deferring learner can hold

    @property
    def defers(self) -> bool:
        """Whether the learner owes updates when an episode ends."""
        return self.learner.defers

    @property
    def measures_quickly(self) -> bool:
        """Whether a record costs no more than a few steps."""
        return all(metric.is_quick(self.env) for metric in self.metrics)

    def is_sparse(self, state: Any) -> bool:
        """Whether a step of the learner, in this `state`, touches only a few weights."""
        return self.learner.is_sparse(state, self.env.space)

    def is_drafted(self, metric: Metric) -> bool:
        """Whether `metric`'s records wait for episodes to end, so that `episode_scores.resolve` is needed."""
        return self.budget.unit == "step" and metric.of_episodes and metric.step_weighted is not False

    def measured_shape(self, metric: Metric) -> tuple[int, ...]:
        """The shape of what `measure` gives for `metric`."""
        shape = metric.shape(self.env)
        return (len(Draft._fields), *shape) if self.is_drafted(metric) else shape

    def start(self, streams: Streams) -> Carry:
        """A run before its first step."""
        clock = Clock(jnp.uint32(0), jnp.uint32(0), jnp.uint32(0) if self.budget.counts_laps else None)
        env_state = strongly_typed(self.env.reset(streams.reset.fold_in(clock.episode)))
        state = self.learner.init_with_room(
            self.env.space, streams.init, self.env.observe(env_state), self.capacity
        )
        state = strongly_typed(state)
        choice = streams.first_act.fold_in(clock.episode)
        action = self._act(state, env_state, clock, choice)
        no, zero = jnp.bool_(False), jnp.int32(0)
        world = World(
            env_state=env_state,
            action=action,
            clock=clock,
            length=zero,
            terminated=no,
            over=no,
            cut_episodes=zero,
            longest_episode=zero,
            recorded=zero,
            recorded_at=clock,
            ledger=Ledger.opened((), action),
        )
        snapshot = self._snapshot(world, state)
        gauges, reads = self._open_gauges(world, snapshot, streams)
        scores = self._episode_scores(snapshot, gauges)
        if self._learns_before_acting and not self.is_sparse(state) and "episode.first_action" not in reads:
            world = world._replace(choice=choice)
        return Carry(
            world._replace(ledger=Ledger.opened(reads, action)),
            state,
            Scale.at_start(snapshot),
            gauges,
            EpisodeScores.at_start(scores) if scores else None,
        )

    def advance(self, carry: Carry, draws: Draws) -> Carry:
        """One step."""
        with noting_reads():
            return self.step(carry, draws)[0]

    def step(self, carry: Carry, draws: Draws) -> tuple[Carry, Transition]:
        """One step, and the transition that the learner saw."""

        def choose(carry: Carry) -> Carry:
            return carry._replace(world=self._choose(carry.world, carry.state, draws.act))

        return self._step(carry, draws, choose)

    def step_with_reset(self, carry: Carry, streams: Streams) -> Carry:
        """`advance`, and `next_episode` where that is due, with no branch and a single choice of action.

        A learner that looks ahead has chosen already in its episode's last step, so it opens the next
        episode in a turn of its own. This is not for a learner that `defers`.
        """
        was_over, clock = carry.world.over, carry.world.clock
        draws = streams.at(clock.step, clock.laps)
        if not self.learner.controls:
            carry = self.advance(carry, draws)
            return when(carry.world.over, lambda carry: self.next_episode(carry, streams), carry)

        def reopened(carry: Carry) -> Carry:
            return when(carry.world.over, lambda carry: self._reopen(carry, streams), carry)

        def choose(world: World, state: Any, opening: Array) -> World:
            return self._choose(world, state, streams.to_act(opening, clock, world.clock.episode), opening)

        def reopen_and_choose(carry: Carry) -> Carry:
            opening, carry = carry.world.over, reopened(carry)
            return carry._replace(world=choose(carry.world, carry.state, opening))

        if self._learns_before_acting:
            return self._step(carry, draws, reopen_and_choose)[0]
        world, transition = self._interact(carry.world, draws.env)
        carry = reopened(carry)
        world = choose(select(was_over, carry.world, world), carry.state, was_over)
        transition = transition._replace(next_action=world.action)
        carry = when(~was_over, lambda carry: self._learn(carry, carry.world, transition, draws.learn), carry)
        return carry._replace(world=world)

    def backlog(self, carry: Carry) -> Array:
        """Updates that a deferring learner owes."""
        return self.learner.backlog(carry.state)

    def look_back(self, carry: Carry, index: Array) -> Carry:
        """One step of a deferring learner's backward pass."""
        return carry._replace(state=typed_like(carry.state, self.learner.look_back(carry.state, index)))

    def catch_up(self, carry: Carry, index: Array) -> Carry:
        """One owed update, on the clock of the episode's last step."""
        clock = carry.world.clock._replace(step=carry.world.clock.step - 1)
        return carry._replace(state=typed_like(carry.state, self.learner.catch_up(carry.state, index, clock)))

    def next_episode(self, carry: Carry, streams: Streams) -> Carry:
        """Close the episode that is over, and open another."""
        carry = self._reopen(carry, streams)
        rng = streams.first_act.fold_in(carry.world.clock.episode)
        return carry._replace(world=self._choose(carry.world, carry.state, rng, opening=True))

    def record_time(self, world: World) -> Array:
        """The episode or step after which the next record is taken."""
        return jnp.minimum((world.recorded.astype(jnp.uint32) + 1) * self.budget.interval, self.budget.length)

    def is_due(self, world: World) -> Array:
        """Whether a record is to be taken now."""
        reached = getattr(world.clock, self.budget.unit) >= self.record_time(world)
        return reached & ~world.over & ~self.is_finished(world)

    def is_finished(self, world: World) -> Array:
        """Whether the run has all its records."""
        return world.recorded >= self.budget.records

    def share_done(self, world: World) -> Array:
        """How much of the budget is spent, from 0 to 1."""
        return getattr(world.clock, self.budget.unit).astype(float) / self.budget.length.astype(float)

    def measure(self, carry: Carry) -> tuple[Array, ...]:
        """What is recorded of each metric."""
        snapshot, measured = self._snapshot(carry.world, carry.state), []
        for metric, gauge in zip(self.metrics, carry.gauges, strict=True):
            if carry.episodes is not None and self.is_drafted(metric):
                score, is_last = gauge.score(metric, snapshot), snapshot.clock.step >= self.budget.length
                measured.append(carry.episodes.draft(metric, score, _since_record(carry.world), is_last))
            elif metric.of_episodes:
                measured.append(
                    jnp.where(snapshot.clock.episode > 0, gauge.record(metric, snapshot), jnp.nan)
                )
            else:
                measured.append(gauge.record(metric, snapshot))
        return tuple(measured)

    def next_record(self, carry: Carry) -> Carry:
        """Count the record that was just measured, and start on another."""
        world = carry.world
        world = world._replace(
            recorded=world.recorded + 1, recorded_at=world.clock, ledger=world.ledger.after_record()
        )
        episodes = None if carry.episodes is None else carry.episodes.after_record()
        gauges = tuple(gauge.after_record() for gauge in carry.gauges)
        return carry._replace(world=world, gauges=gauges, episodes=episodes)

    def finish(self, carry: Carry) -> Ending:
        """The run's outcome."""
        world = carry.world
        longest = jnp.maximum(world.longest_episode, world.length)
        # A cut episode's values go on from where it was cut.
        horizon = longest.astype(float) * (1 + world.cut_episodes.astype(float))
        snapshot = self._snapshot(world, carry.state)
        diverged = has_diverged(snapshot, carry.scale, horizon, self.budget.divergence_factor)
        learned = self.learner.weights(carry.state), scales_in(carry.state) or None
        return Ending(diverged, world.cut_episodes, world.clock, longest, *learned)

    @property
    def _learns_before_acting(self) -> bool:
        return self.learner.controls and not self.learner.looks_ahead

    def _step(self, carry: Carry, draws: Draws, choose: Callable[[Carry], Carry]) -> tuple[Carry, Transition]:
        """The order of a step. Most controllers learn and then `choose`; the rest need the choice first."""
        if (choice := carry.world.choice) is not None:
            world = self._choose(
                carry.world._replace(choice=None), carry.state, choice, carry.world.length == 0
            )
            carry = carry._replace(world=world._replace(choice=choice))
        world, transition = self._interact(carry.world, draws.env)
        if self._learns_before_acting:
            return choose(self._learn(carry, world, transition, draws.learn)), transition
        world = choose(carry._replace(world=world)).world
        transition = transition._replace(next_action=world.action)
        return self._learn(carry, world, transition, draws.learn), transition

    def _interact(self, world: World, rng: Rng) -> tuple[World, Transition]:
        """The environment's part of a step."""
        env = self.env
        outcome = env.step(world.env_state, world.action, rng)
        env_state, reward = typed_like(world.env_state, outcome.state), jnp.asarray(outcome.reward, float)
        terminated, length = jnp.asarray(outcome.terminated, bool), world.length + 1
        has_physics = any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(env_state))
        if has_physics:  # It is costly to repeat.
            env_state, terminated = jax.tree.map(computed_once, (env_state, terminated))
        over = terminated | jnp.asarray(outcome.truncated, bool) | (length >= self.budget.episode_limit)
        paid = whole = reward
        if isinstance(env, FiniteMDP):
            step = world.env_state, world.action, reward, rng
            paid, whole = env.reward_at_gamma(self.learner.gamma, *step), env.reward_at_gamma(1.0, *step)
        transition = Transition(
            observation=env.observe(world.env_state),
            action=world.action,
            reward=paid,
            next_observation=env.observe(env_state),
            terminated=terminated,
            truncated=over & ~terminated,
            clock=world.clock,
            legal=env.legal(world.env_state),
            next_legal=env.legal(env_state),
        )
        if answer := ask(env, world.env_state, world.action, Outcome(env_state, paid, terminated), rng):
            transition = transition._replace(**answer._asdict())
        if not self.learner.controls:
            transition = self._with_policies(transition, world.env_state, env_state)
        return world._replace(
            env_state=env_state,
            clock=later(world.clock, jnp.uint32(1)),
            length=length,
            terminated=terminated,
            over=over,
            ledger=world.ledger.after_step(whole, reward, env.default_gamma),
        ), transition

    def _learn(self, carry: Carry, world: World, transition: Transition, rng: Rng) -> Carry:
        before = self._snapshot(carry.world, carry.state)
        pairs = zip(self.metrics, carry.gauges, strict=True)
        gauges = tuple(gauge.after_step(metric, before, transition) for metric, gauge in pairs)
        waiting = after_summing(transition, gauges, never=carry.world.length < 0)
        state = typed_like(carry.state, self.learner.learn(carry.state, waiting, rng))
        return carry._replace(world=world, state=state, scale=carry.scale.seeing(transition), gauges=gauges)

    def _choose(self, world: World, state: Any, rng: Rng, opening: Any = None) -> World:
        """The world with the action to take next, which may be the one `opening` an episode."""
        if world.choice is not None:
            return world._replace(choice=rng)
        action = self._act(state, world.env_state, world.clock, rng)
        ledger = world.ledger if opening is None else world.ledger.opened_with(action, opening)
        return world._replace(action=action, ledger=ledger)

    def _reopen(self, carry: Carry, streams: Streams) -> Carry:
        """`next_episode`, up to the choice of its first action."""
        world, state = carry.world, typed_like(carry.state, self.learner.end_episode(carry.state))
        if (episodes := carry.episodes) is not None:
            scores = self._episode_scores(self._snapshot(world, state), carry.gauges)
            drafted = [metric for metric in self.metrics if self.is_drafted(metric)]
            episodes = episodes.with_episode(drafted, scores, _since_record(world), self.budget.length)
        clock = world.clock._replace(episode=world.clock.episode + 1)
        env_state = self.env.restart(world.env_state, streams.reset.fold_in(clock.episode))
        world = world._replace(
            # The condition is always true. It keeps the start state batched, so each run reads one entry.
            env_state=select(world.over, typed_like(world.env_state, env_state), world.env_state),
            clock=clock,
            length=jnp.int32(0),
            over=jnp.bool_(False),
            cut_episodes=world.cut_episodes + (~world.terminated).astype(jnp.int32),
            longest_episode=jnp.maximum(world.longest_episode, world.length),
            ledger=world.ledger.after_episode(world.length),
        )
        gauges = tuple(gauge.after_episode() for gauge in carry.gauges)
        return carry._replace(world=world, state=state, gauges=gauges, episodes=episodes)

    def _act(self, state: Any, env_state: Any, clock: Clock, rng: Rng) -> Array:
        env, learner = self.env, self.learner
        if learner.controls:
            action = learner.act(state, env.observe(env_state), env.legal(env_state), clock, rng)
        else:
            action = env.follow(env_state, rng, learner.off_policy)
        return jnp.asarray(action, jnp.int32)

    def _with_policies(self, transition: Transition, env_state: Any, next_env_state: Any) -> Transition:
        target = pick(self.env.policy(env_state, False), transition.action)
        followed = pick(self.env.policy(env_state, self.learner.off_policy), transition.action)
        next_policy = self.env.policy(next_env_state, False)
        return transition._replace(
            target_probability=target, ratio=target / followed, next_policy=next_policy
        )

    def _snapshot(self, world: World, state: Any) -> Snapshot:
        counted = world.ledger.shown(world.length)
        recent = _steps_between(world.recorded_at, world.clock)
        env = self.env.at_gamma(self.learner.gamma) if isinstance(self.env, FiniteMDP) else self.env
        return Snapshot(
            env, self.learner, state, world.env_state, world.clock, recent_steps=recent, **counted
        )

    def _open_gauges(
        self, world: World, snapshot: Snapshot, streams: Streams
    ) -> tuple[tuple[Gauge, ...], set[str]]:
        """Each metric's gauge, and the fields of a snapshot that any of them reads."""
        _, example = self._interact(world, streams.env)  # for its shapes alone
        if not self._learns_before_acting:
            example = example._replace(next_action=world.action)
        gauges, reads = [], set()
        for metric, reference in zip(self.metrics, self.references, strict=True):
            gauge = Gauge.opened(metric, reference, snapshot, example, streams.metrics)
            read = gauge.fields_read(metric, snapshot, example, self.is_drafted(metric))
            is_random = any(name.startswith("rng.") for name in read)
            gauges.append(gauge if is_random else gauge._replace(rng=None))
            reads |= read
        return tuple(gauges), reads

    def _episode_scores(self, snapshot: Snapshot, gauges: Sequence[Gauge]) -> dict[str, Array]:
        """The episode under way, by each metric that is drafted."""
        pairs = zip(self.metrics, gauges, strict=True)
        return {
            metric.name: gauge.score(metric, snapshot) for metric, gauge in pairs if self.is_drafted(metric)
        }


def later(clock: Clock, steps: Array) -> Clock:
    """The clock after more steps of the same episode."""
    step = clock.step + steps
    return clock._replace(step=step, laps=None if clock.laps is None else clock.laps + (step < clock.step))


def _steps_between(earlier: Clock, clock: Clock) -> Array:
    steps = clock.step - earlier.step
    if clock.laps is None or earlier.laps is None:
        return steps
    return steps + 2.0**32 * (clock.laps - earlier.laps - (clock.step < earlier.step))


def _since_record(world: World) -> SinceRecord:
    steps = world.clock.step - world.recorded_at.step
    episodes = world.clock.episode - world.recorded_at.episode
    return SinceRecord(steps.astype(jnp.int32), episodes.astype(jnp.int32), world.length)
