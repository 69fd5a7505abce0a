"""Values by Monte Carlo, where there are no exact ones: a sample of states, and rollouts from each."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.core.carrying import strongly_typed, typed_like
from jaxtd.core.indexing import select
from jaxtd.core.rng import Rng
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import Answer, ask

NEGLIGIBLE_DISCOUNT = 1e-4  # A rollout ends once the rest of it would count for less than this.
# This many rollouts from each state come first. If they agree, chance plays no part, and no more are made.
TRIAL_ROLLOUTS = 4
# If they are long, the rest are cut down to about this many steps from each state, but not below this number.
AFFORDABLE_TURNS, LEAST_ROLLOUTS = 100_000, 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples spread evenly over [0, 1).


class Visits(NamedTuple):
    """States that the target policy visits, along a first axis."""

    observations: Array
    actions: Array  # that it takes there
    returns: Array  # the mean from each state, or from each pair; NaN if they cannot be found
    has_interest: Array  # Some step that was seen had any.


class _Position(NamedTuple):
    """Where the target policy is, and what it is about to do."""

    state: Any
    action: Array


def sample_returns(
    env: Env,
    gamma: float,
    episode_limit: int,
    rollouts: int,
    max_steps: int,
    *,
    states: int,
    per_action: bool,
) -> Visits:
    """The same sample at every call. Episodes are cut at `episode_limit`, but rollouts from them are not."""
    # As constants, these bits would have the compiler work out the first hashes itself, slowly.
    bits = np.random.RandomState(0).randint(2**32, size=(5, states, 2), dtype=np.uint32)
    return _sample(env, gamma, bits, episode_limit, rollouts, max_steps, per_action)


@partial(jax.jit, static_argnames="per_action")
def _sample(
    env: Env, gamma: Array, bits: Array, episode_limit: int, rollouts: int, max_steps: int, per_action: bool
) -> Visits:
    resetting, opening, walking, beginning, rolling = map(Rng.of_bits, bits)
    starts = jax.vmap(lambda rng: strongly_typed(env.reset(rng)))(resetting)
    starts = jax.vmap(partial(_position, env))(starts, opening)
    visited, has_interest = _visited(env, gamma, starts, walking, episode_limit)
    mean_returns = partial(_mean_returns, per_action=per_action)

    @jax.custom_jvp
    def returns(gamma: Array, given: tuple[Any, ...]) -> Array:
        return mean_returns(gamma, *given)

    @returns.defjvp
    def _(primals: tuple[Array, Any], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
        # Reverse mode cannot enter a loop of unknown length, so the slope in γ is found first.
        gamma, given = primals
        means, slopes = jax.jvp(lambda gamma: mean_returns(gamma, *given), [gamma], [jnp.ones_like(gamma)])
        return means, slopes * tangents[0]

    means = returns(jnp.asarray(gamma, float), (env, visited, beginning, rolling, rollouts, max_steps))
    observations = jax.vmap(env.observe)(visited.state)
    return Visits(observations, visited.action, jnp.where(has_interest, means, jnp.nan), has_interest)


def _position(env: Env, state: Any, rng: Rng) -> _Position:
    return _Position(state, jnp.asarray(env.follow(state, rng, False), jnp.int32))


def _draws(stream: Rng, turn: Array) -> tuple[Rng, Rng]:
    """A turn's draws for the task and for the policy. One hash of two counters compiles sooner than two."""
    both = jax.vmap(stream.fold_in)(2 * turn.astype(jnp.uint32) + np.arange(2, dtype=np.uint32))
    return jax.tree.map(itemgetter(0), both), jax.tree.map(itemgetter(1), both)


def _take_step(env: Env, gamma: Any, position: _Position, rng: Rng) -> tuple[Outcome, Answer]:
    """What comes of the action, and what the task's question reads off that."""
    state, reward, terminated, truncated = env.step(*position, rng)
    reward = jnp.asarray(reward, float)
    if isinstance(env, FiniteMDP):
        reward = env.reward_at_gamma(gamma, *position, reward, rng)
    outcome = Outcome(typed_like(position.state, state), reward, *map(jnp.bool_, (terminated, truncated)))
    return outcome, ask(env, *position, outcome, rng) or Answer(reward, discount=1.0, interest=1.0)


class _Walk(NamedTuple):
    position: _Position
    steps: Array
    interest: Array  # of the steps so far
    stopped: Array


def _visited(env: Env, gamma: Any, starts: _Position, streams: Rng, limit: int) -> tuple[_Position, Array]:
    """Steps drawn from the episodes in proportion to their interest, and whether any had some."""
    gamma = lax.stop_gradient(gamma)

    def walk_until(episode: Array, interest: Array) -> _Walk:
        """The episode up to the step that takes its interest past `interest`, or else to its end."""
        start, stream = jax.tree.map(itemgetter(episode), (starts, streams))

        def step(walk: _Walk) -> _Walk:
            stepping, acting = _draws(stream, walk.steps)
            outcome, answer = _take_step(env, gamma, walk.position, stepping)
            steps, so_far = walk.steps + 1, walk.interest + answer.interest
            stopped = (so_far > interest) | outcome.terminated | outcome.truncated | (steps >= limit)
            position = select(stopped, walk.position, _position(env, outcome.state, acting))
            return _Walk(position, steps, so_far, stopped)

        first = _Walk(start, jnp.int32(0), jnp.zeros(()), jnp.bool_(False))
        return lax.while_loop(lambda walk: ~walk.stopped, step, first)

    count = len(starts.action)
    numbers = np.arange(count, dtype=np.int32)

    def walk_and_choose(goals: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], _Walk]:
        walks = jax.vmap(walk_until)(*goals)
        weights = walks.interest
        episodes = jnp.searchsorted(weights.cumsum(), (numbers + 0.5) / count * weights.sum())
        return (episodes, (numbers + 0.5) * _GOLDEN_RATIO % 1 * weights[episodes]), walks

    # Each episode is walked once to weigh it, and then again, with the same draws, as far as a chosen step.
    _, walks = lax.scan(walk_and_choose, (jnp.asarray(numbers), jnp.full(count, jnp.inf, float)), length=2)
    return jax.tree.map(itemgetter(1), walks.position), walks.interest[0].sum() > 0


class _Rollouts(NamedTuple):
    """The rollouts from one state, which are made one after another."""

    position: _Position
    steps: Array
    discount: Array
    earned: Array
    finished: Array
    mean: Array
    varies: Array


def _mean_returns(
    gamma: Array,
    env: Env,
    origins: _Position,
    first_draws: Rng,
    streams: Rng,
    rollouts: Array,
    max_steps: Array,
    *,
    per_action: bool,
) -> Array:
    """The mean return from each of `origins`. All are NaN if a rollout outlasts `max_steps`."""
    trial = jnp.minimum(rollouts, TRIAL_ROLLOUTS).astype(jnp.int32)

    def begin(origin: _Position, rng: Rng, finished: Array, mean: Array, varies: Array) -> _Rollouts:
        position = origin if per_action else _position(env, origin.state, rng)
        return _Rollouts(position, jnp.int32(0), jnp.ones(()), jnp.zeros(()), finished, mean, varies)

    def step(now: _Rollouts, origin: _Position, stream: Rng, turn: Array) -> _Rollouts:
        stepping, acting = _draws(stream, turn)
        outcome, answer = _take_step(env, gamma, now.position, stepping)
        earned, discount = now.earned + now.discount * answer.cumulant, now.discount * gamma * answer.discount
        position = _position(env, outcome.state, acting)
        going_on = now._replace(position=position, steps=now.steps + 1, discount=discount, earned=earned)
        finished, varies = now.finished + 1, now.varies | ((now.finished > 0) & (earned != now.mean))
        mean = now.mean + (earned - now.mean) / finished.astype(float)
        # Even at γ = 0 there is a second step, on which the slope in γ depends.
        is_over = outcome.terminated | ((discount < NEGLIGIBLE_DISCOUNT) & (now.steps > 0))
        return select(is_over, begin(origin, acting, finished, mean, varies), going_on)

    def quota_after_trial(each: _Rollouts, turns: Array) -> Array:
        affordable = jnp.maximum(TRIAL_ROLLOUTS * AFFORDABLE_TURNS // turns, LEAST_ROLLOUTS)
        return jnp.where(each.varies.any(), jnp.minimum(affordable, rollouts), trial).astype(jnp.int32)

    def step_all(state: tuple[_Rollouts, Array, Array]) -> tuple[_Rollouts, Array, Array]:
        each, turn, quota = state
        stepped = jax.vmap(step, (0, 0, 0, None))(each, origins, streams, turn)
        each = jax.vmap(select)(each.finished < quota, stepped, each)
        ends_trial = (quota == trial) & (each.finished == trial).all()
        return each, turn + 1, jnp.where(ends_trial, quota_after_trial(each, turn + 1), quota)

    def go_on(state: tuple[_Rollouts, Array, Array]) -> Array:
        each, _, quota = state
        return (each.finished < quota).any() & (each.steps < max_steps).all()

    nothing = jnp.int32(0), jnp.zeros(()), jnp.bool_(False)
    first = jax.vmap(lambda origin, rng: begin(origin, rng, *nothing))(origins, first_draws)
    last, _, quota = lax.while_loop(go_on, step_all, (first, jnp.int32(0), trial))
    return jnp.where((last.finished < quota).any(), jnp.nan, last.mean)
