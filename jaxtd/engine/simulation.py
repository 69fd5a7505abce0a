"""One run, as the handful of moves that a driver strings together."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.indexing import pick, select
from jaxtd.core.rng import Rng
from jaxtd.engine.budget import Budget
from jaxtd.learners import Transition
from jaxtd.metrics.base import Metric
from jaxtd.metrics.snapshot import Episode, Snapshot
from jaxtd.parts import Part, field
from jaxtd.schedules import Clock


class Streams(NamedTuple):
    """A seed's independent sources of randomness. Each is read by step or by episode number."""

    env: Rng
    act: Rng
    learn: Rng
    reset: Rng
    first_act: Rng
    init: Rng

    @classmethod
    def of(cls, seed: Array) -> "Streams":
        """The streams of `seed`."""
        drawn = jax.vmap(Rng.from_seed(seed).fold_in)(jnp.arange(len(cls._fields), dtype=jnp.uint32))
        return cls(*map(Rng.of_bits, drawn.bits))

    def at(self, step: Array | int) -> "Draws":
        """The random numbers of one step."""
        return Draws(self.env.fold_in(step), self.act.fold_in(step), self.learn.fold_in(step))


class Draws(NamedTuple):
    """The random numbers of one step."""

    env: Rng
    act: Rng
    learn: Rng


class World(NamedTuple):
    """All of a run but its learner. In prediction it is the same for every setting."""

    env_state: Any
    action: Array  # the one about to be taken
    clock: Clock
    episode: Episode
    terminated: Array
    over: Array  # The episode has ended and is not yet closed.
    last_episode: Episode
    cut_episodes: Array
    longest_episode: Array


class Carry(NamedTuple):
    """A run in progress."""

    world: World
    state: Any  # the learner's
    references: tuple[Any, ...]  # for each metric


class Ending(NamedTuple):
    """What is known of a run once it is over."""

    diverged: Array
    cut_episodes: Array
    steps: Array
    longest_episode: Array
    weights: Any


class Simulation(Part):
    """An environment, a learner and what to record. Every method is a pure function of a `Carry`."""

    env: Any
    learner: Any
    references: tuple[Any, ...]
    metrics: tuple[Metric, ...]
    budget: Budget = field(static=True)
    episode_limit: int
    capacity: int  # steps that a deferring learner can hold

    @property
    def defers(self) -> bool:
        """Whether the learner owes updates when an episode ends."""
        return self.learner.defers

    def start(self, streams: Streams) -> Carry:
        """A run before its first step."""
        clock = Clock(jnp.uint32(0), jnp.uint32(0))
        env_state = _strong(self.env.reset(streams.reset.fold_in(clock.episode)))
        state = self.learner.start(self.env.space, streams.init, self.env.observe(env_state), self.capacity)
        state = _strong(state)
        action = self._act(state, env_state, clock, streams.first_act.fold_in(clock.episode))
        episode, no, zero = _opened_with(action), jnp.bool_(False), jnp.int32(0)
        world = World(env_state, action, clock, episode, no, no, episode, zero, zero)
        snapshot = self._snapshot(Carry(world, state, ()))
        prepared = (m.prepare(snapshot, r) for m, r in zip(self.metrics, self.references, strict=True))
        return Carry(world, state, tuple(prepared))

    def advance(self, carry: Carry, draws: Draws) -> Carry:
        """One step."""
        return self.step(carry, draws)[0]

    def step(self, carry: Carry, draws: Draws) -> tuple[Carry, Transition]:
        """One step, and the transition that the learner saw."""
        env, learner, world = self.env, self.learner, carry.world
        outcome = env.step(world.env_state, world.action, draws.env)
        env_state, reward = _like(world.env_state, outcome.state), jnp.asarray(outcome.reward, float)
        episode = world.episode._replace(
            total_reward=world.episode.total_reward + reward, length=world.episode.length + 1
        )
        terminated = jnp.asarray(outcome.terminated, bool)
        over = terminated | jnp.asarray(outcome.truncated, bool) | (episode.length >= self.episode_limit)
        transition = Transition(
            observation=env.observe(world.env_state),
            action=world.action,
            reward=reward,
            next_observation=env.observe(env_state),
            terminated=terminated,
            truncated=over & ~terminated,
            clock=world.clock,
            legal=env.legal(world.env_state),
            next_legal=env.legal(env_state),
        )
        if not learner.controls:
            transition = self._with_policies(transition, world.env_state, env_state)

        clock = world.clock._replace(step=world.clock.step + 1)
        if learner.controls and not learner.looks_ahead:
            state = learner.learn(carry.state, transition, draws.learn)
            action = self._act(state, env_state, clock, draws.act)
        else:
            action = self._act(carry.state, env_state, clock, draws.act)
            transition = transition._replace(next_action=action)
            state = learner.learn(carry.state, transition, draws.learn)
        world = world._replace(
            env_state=env_state, action=action, clock=clock, episode=episode, terminated=terminated, over=over
        )
        return carry._replace(world=world, state=_like(carry.state, state)), transition

    def backlog(self, carry: Carry) -> Array:
        """Updates that a deferring learner owes."""
        return self.learner.backlog(carry.state)

    def look_back(self, carry: Carry, index: Array) -> Carry:
        """One step of a deferring learner's backward pass."""
        return carry._replace(state=_like(carry.state, self.learner.look_back(carry.state, index)))

    def catch_up(self, carry: Carry, index: Array) -> Carry:
        """One owed update, on the clock of the episode's last step."""
        clock = carry.world.clock._replace(step=carry.world.clock.step - 1)
        return carry._replace(state=_like(carry.state, self.learner.catch_up(carry.state, index, clock)))

    def next_episode(self, carry: Carry, streams: Streams) -> Carry:
        """Close the episode that is over, and open another."""
        world, state = carry.world, _like(carry.state, self.learner.end_episode(carry.state))
        clock = world.clock._replace(episode=world.clock.episode + 1)
        env_state = _like(
            world.env_state, self.env.restart(world.env_state, streams.reset.fold_in(clock.episode))
        )
        # Always the new state. But a start that `vmap` knows to be common would be read as a row across runs.
        env_state = select(world.over, env_state, world.env_state)
        action = self._act(state, env_state, clock, streams.first_act.fold_in(clock.episode))
        world = World(
            env_state=env_state,
            action=action,
            clock=clock,
            episode=_opened_with(action),
            terminated=world.terminated,
            over=jnp.bool_(False),
            last_episode=world.episode,
            cut_episodes=world.cut_episodes + (~world.terminated).astype(jnp.int32),
            longest_episode=jnp.maximum(world.longest_episode, world.episode.length),
        )
        return carry._replace(world=world, state=state)

    def record_time(self, index: Array) -> Array:
        """The episode or step after which record `index` is taken."""
        return jnp.minimum((index.astype(jnp.uint32) + 1) * self.budget.interval, self.budget.length)

    def is_due(self, world: World, index: Array) -> Array:
        """Whether record `index` is to be taken now."""
        reached = getattr(world.clock, self.budget.unit) >= self.record_time(index)
        return reached & ~world.over & (index < self.budget.records)

    def blank_records(self, count: int, lanes: tuple[int, ...]) -> tuple[Array, ...]:
        """Room for `count` measurements of each metric."""
        return tuple(jnp.zeros((count, *metric.shape(self.env), *lanes)) for metric in self.metrics)

    def measure(self, carry: Carry) -> tuple[Array, ...]:
        """A record of each metric."""
        snapshot, records = self._snapshot(carry), []
        for metric, reference in zip(self.metrics, carry.references, strict=True):
            record = jnp.asarray(metric.measure(snapshot, reference), float)
            if record.shape != metric.shape(self.env):
                raise InputError(
                    f"the metric {metric.name} must measure one number, not shape {record.shape}"
                )
            records.append(
                jnp.where(snapshot.clock.episode > 0, record, jnp.nan) if metric.of_episodes else record
            )
        return tuple(records)

    def finish(self, carry: Carry) -> Ending:
        """The run's outcome."""
        world, weights = carry.world, self.learner.weights(carry.state)
        finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)], bool).all()
        longest = jnp.maximum(world.longest_episode, world.episode.length)
        return Ending(~finite, world.cut_episodes, world.clock.step, longest, weights)

    def _act(self, state: Any, env_state: Any, clock: Clock, rng: Rng) -> Array:
        env, learner = self.env, self.learner
        if learner.controls:
            action = learner.act(state, env.observe(env_state), env.legal(env_state), clock, rng)
        else:
            action = env.follow(env_state, rng, learner.off_policy)
        return jnp.asarray(action, jnp.int32)

    def _with_policies(self, transition: Transition, env_state: Any, next_env_state: Any) -> Transition:
        target = pick(self.env.policy(env_state), transition.action)
        followed = pick(self.env.policy(env_state, self.learner.off_policy), transition.action)
        next_policy = self.env.policy(next_env_state)
        return transition._replace(
            target_probability=target, ratio=target / followed, next_policy=next_policy
        )

    def _snapshot(self, carry: Carry) -> Snapshot:
        world = carry.world
        return Snapshot(self.env, self.learner, carry.state, world.env_state, world.clock, world.last_episode)


def _opened_with(action: Array) -> Episode:
    return Episode(jnp.zeros(()), jnp.int32(0), action)


def _strong(tree: Any) -> Any:
    """Python numbers as arrays of a fixed type, so that a loop's carry keeps its types."""
    return jax.tree.map(lambda x: x if _is_strong(x) else jnp.asarray(x, jnp.result_type(x)), tree)


def _like(old: Any, new: Any) -> Any:
    """`new` with the types of `old`, short of a cast that would round its values."""

    def cast(before: Array, after: Any) -> Array:
        if _is_strong(after) and after.dtype == before.dtype:
            return after
        if jnp.issubdtype(jnp.result_type(after), jnp.floating) and not jnp.issubdtype(
            before.dtype, jnp.floating
        ):
            raise InputError(
                f"state that starts as {before.dtype} became a float; start it as one (0.0, not 0)"
            )
        return jnp.asarray(after, before.dtype)

    return jax.tree.map(cast, old, new)


def _is_strong(leaf: Any) -> bool:
    return isinstance(leaf, Array) and not jax.typeof(leaf).weak_type
