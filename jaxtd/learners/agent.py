"""A learner outside the engine: fed by hand, or inside the user's own loop."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_choice, check_flag, check_integer, check_seed
from jaxtd.core.carrying import strongly_typed, typed_like
from jaxtd.core.compiling import compiling_for
from jaxtd.core.promotion import promoting
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates.moments import scales_in, with_scales
from jaxtd.kernels import greedy_actions, sample_uniformly
from jaxtd.learners import feeding
from jaxtd.learners.base import Controller, Learner, make_owed_updates
from jaxtd.learners.feeding import FIELDS
from jaxtd.learners.transition import MASKS, QUESTION, Transition
from jaxtd.parts import Part, field, is_traced
from jaxtd.schedules import Clock

_OVERFLOW, _GAP, _END = range(len(FIELDS), len(FIELDS) + 3)  # problems beside a field that is out of range
_ACTING = 2**32 - 1  # keeps the draws for acting apart from those for learning
FEW_WEIGHTS = 8192  # A pass over so many costs less than the operations that would avoid it.


class _Stream(NamedTuple):
    """Where an agent's experience stands."""

    episode_length: Array
    reached: Array  # the observation from which the episode goes on
    problem: Array  # the first one met, or −1


class Agent(Part):
    """A learner with its state and its clock. It is a pytree, so it can be the carry of a `scan`.

    >>> from jaxtd import Space, learners
    >>> agent = Agent.start(learners.MonteCarlo(alpha=1, gamma=0.5), Space(num_states=2, num_actions=1))
    >>> agent = agent.feed(observation=[0, 1], reward=[1, 4], next_observation=[1, 0], terminated=[0, 1])
    >>> agent.weights.tolist()
    [3.0, 4.0]
    """

    learner: Learner[Any]
    state: Any
    space: Space
    clock: Clock
    stream: _Stream
    rng: Rng
    capacity: int
    of_task: tuple[str, ...] = field(static=True)  # the optional fields that its task's steps have

    _draws: ClassVar[int] = 0  # actions drawn without a key

    @classmethod
    def start(
        cls,
        learner: Learner[Any],
        task: Any,
        seed: Any = 0,
        *,
        weights: Any = None,
        scales: Any = None,
        capacity: int = 16_384,
    ) -> Self:
        """An agent with no experience of `task`, which is an environment, a Gymnasium one, or a `Space`.

        Args:
            seed: A whole number or a `jax.random` key, for starting weights, double learning's coin,
                and actions drawn without a key.
            weights: A `TDLearner`'s starting weights, in the shape that `Agent.weights` has.
            scales: The `scales` of the run or agent that learned them, if it scaled observations or rewards.
            capacity: The most steps of an episode that Monte Carlo and the λ-return can store.
        """
        task = feeding.gymnasium_space(task) if hasattr(task, "observation_space") else task
        space = task if isinstance(task, Space) else getattr(task, "space", None)
        if not isinstance(learner, Learner) or not isinstance(space, Space):
            raise InputError("an agent needs a jaxtd.Learner and an environment or Space, in that order")
        if learner.gamma is None and task is space:
            raise InputError("a Space or a Gymnasium task has no discount; give the learner a gamma")
        learner = learner.evolve(gamma=task.default_gamma) if learner.gamma is None else learner
        learner.check(space)
        capacity = check_integer("capacity", capacity, 1)
        if learner.defers and not is_traced(span := learner.span):
            capacity = min(capacity, int(np.max(span)))
        capacity = 1 << (capacity - 1).bit_length()
        rng = _rng_of(seed)
        state = _start(learner, space, rng.fold_in(0), capacity)
        if weights is not None:
            if not hasattr(state, "estimate"):
                raise InputError(f"{type(learner).__name__} keeps no Estimate, so it takes no weights")
            state = state._replace(estimate=state.estimate.with_weights(weights))
        if weights is not None or scales is not None:
            state = _with_scales(state, scales)
        agent = cls(
            learner=learner,
            state=state,
            space=space,
            clock=Clock(jnp.uint32(0), jnp.uint32(0)),
            stream=_Stream(jnp.int32(0), space.blank_observation(), jnp.int32(-1)),
            rng=rng.fold_in(1),
            capacity=capacity,
            of_task=() if task is space else _optional_fields(task),
        )
        return jax.device_put(agent)  # Otherwise each call would copy its numbers there.

    def feed(self, transitions: Transition | None = None, /, **fields: Any) -> Self:
        """The agent after one step, or many along a first axis, and the updates owed at episodes' ends.

        Give a `Transition` or its fields by name. The agent keeps the clock, `truncated` is false unless
        given, and a field may be left out if the learner does not read it. One value serves every step.
        Steps that cannot be used raise `InputError`. Under `jit` they are not learned, and set `problem`.
        """
        given = fields if transitions is None else transitions._asdict() | fields
        for name in fields.keys() - FIELDS:
            check_choice("field", name, FIELDS)
        steps = feeding.columns(self.space, given)
        state, clock, stream, wanted = _feed(self, steps, _is_eager(self))
        if wanted and (is_traced(steps["terminated"]) or not np.all(steps["terminated"])):
            feeding.refuse_missing(min(wanted))
        fed = self.evolve(state=state, clock=clock, stream=stream)
        if not isinstance(stream.problem, jax.core.Tracer) and (problem := fed.problem):
            raise InputError(problem)
        return fed

    def predict(self, observation: ArrayLike) -> Array:
        """The observation's value, or its action values [A]; or those of each along a first axis."""
        return _predict(self, feeding.observed(self.space, observation))

    def act(
        self,
        observation: ArrayLike,
        key: Array | Rng | None = None,
        legal: ArrayLike | None = None,
        *,
        greedy: bool = False,
    ) -> Array:
        """A controller's action, or with `greedy` one of the best. Give `legal` if the task has illegal ones.

        It is drawn with a `jax.random` key, or outside `jit` with the agent's own random numbers.
        """
        if not isinstance(self.learner, Controller) or not self.learner.controls:
            raise InputError(f"{type(self.learner).__name__} only predicts; `env.follow` draws its actions")
        seen = feeding.observed(self.space, observation)
        if seen.ndim > self.stream.reached.ndim:
            raise InputError("act takes one observation; use jax.vmap for several")
        if legal is None and "legal" in self.of_task:
            raise InputError("this task has illegal actions; pass legal=env.legal(state)")
        mask = None if legal is None else feeding.cast(self.space, "legal", legal)
        if isinstance(mask, np.ndarray) and not mask.any():
            raise InputError("legal must allow at least one action")
        greedy = check_flag("greedy", greedy)
        if key is not None:
            return _act(self, seen, mask, key, None, greedy, _is_eager(self))
        vars(self)["_draws"] = (self._draws + 1) % 2**32
        action = _act(self, seen, mask, None, np.uint32(self._draws), greedy, _is_eager(self))
        if isinstance(action, jax.core.Tracer) and not greedy:
            raise InputError("under jit, scan or vmap, act needs a jax.random key")
        return action

    @property
    def weights(self) -> Any:
        """What has been learned."""
        weights = self.learner.weights(self.state)
        return _unless_failed(self, weights) if is_traced(self.stream) or self.problem else weights

    @property
    def scales(self) -> Any:
        """The running means and variances by which it scales observations and rewards, if it does."""
        return scales_in(self.state) or None

    @property
    def problem(self) -> str | None:
        """Why steps that were fed under `jit` could not be used, if so. Weights and values then read NaN."""
        problem = max(np.asarray(self.stream.problem).flat)
        if problem == _OVERFLOW:
            return (
                f"an episode outgrew the room for {self.capacity:,} steps; raise Agent.start's capacity, or "
                "end it with `terminated` or `truncated`"
            )
        if problem == _GAP:
            return (
                f"{type(self.learner).__name__} remembers its episode, but a step does not start where the "
                "last one led; feed one environment's steps in order, and set `truncated` before any jump"
            )
        if problem == _END:
            return "an average reward needs a task that goes on; feed each end as an ordinary step"
        return None if problem < 0 else feeding.requirement(self.space, FIELDS[problem])


def absorb(learner: Learner[Any], state: Any, t: Transition, rng: Rng) -> Any:
    """`learn`, followed by any owed updates and `end_episode` if the step ends an episode."""

    def close(state: Any) -> Any:
        owing = make_owed_updates(learner, state, t.clock) if learner.defers else state
        return typed_like(state, learner.end_episode(owing))

    learned = typed_like(state, learner.learn(state, t, rng))
    return lax.cond(t.terminated | t.truncated, close, lambda state: state, learned)


@promoting
def _optional_fields(env: Any) -> tuple[str, ...]:
    env = getattr(env, "example", env)  # A family of tasks has no states of its own.
    has_masks = jax.eval_shape(lambda: env.legal(env.reset(Rng.from_seed(0)))) is not None
    has_question = getattr(env, "question", None) is not None
    return *(MASKS if has_masks else ()), *(QUESTION if has_question else ())


def _with_scales(state: Any, scales: Any) -> Any:
    own, given = scales_in(state), [] if scales is None else jax.tree.map(jnp.asarray, scales)
    if jax.tree.map(jnp.shape, given) != jax.tree.map(jnp.shape, own):
        raise InputError(
            "scales must be those of a run or agent with this learner and task, as in scales=run.scales. "
            "Weights that were learned with scale_observations or scale_rewards mean nothing without them"
        )
    return typed_like(state, with_scales(state, given))


def _rng_of(seed: Any) -> Rng:
    is_key = isinstance(seed, Array) and (seed.ndim or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key))
    if is_key or isinstance(seed, Rng):
        return Rng.of(seed)
    return Rng.from_seed(seed if is_traced(seed) else check_seed(seed))


def _is_eager(agent: Agent) -> bool:
    return not isinstance(agent.clock.step, jax.core.Tracer)


def _in_few_operations(wanted: bool) -> AbstractContextManager[None]:
    """Trace as for a GPU. A single step copies the weights anyway, and pays for each operation dispatched."""
    return compiling_for("accelerator") if wanted else nullcontext()


@partial(jax.jit, static_argnums=3)
@promoting
def _start(learner: Learner[Any], space: Space, rng: Rng, capacity: int) -> Any:
    weights = jax.eval_shape(lambda: learner.weights(learner.init(space, rng)))
    with _in_few_operations(sum(leaf.size for leaf in jax.tree.leaves(weights)) <= FEW_WEIGHTS):
        state = learner.init(space, rng)
    state = learner.reserve(state, space.blank_observation(), capacity) if learner.defers else state
    return strongly_typed(state)


@jax.jit
@promoting
def _predict(agent: Agent, observation: Array) -> Array:
    def predict(observation: Array) -> Array:
        values = agent.learner.predict(agent.state, observation)
        if (states := agent.space.num_states) is None:
            return values
        return jnp.where((observation >= 0) & (observation < states), values, jnp.nan)

    values = (jax.vmap(predict) if observation.ndim > agent.stream.reached.ndim else predict)(observation)
    return _unless_failed(agent, values)


@partial(jax.jit, static_argnums=(5, 6))
@promoting
def _act(
    agent: Agent,
    observation: Array,
    legal: Array | None,
    key: Any,
    draw: Array | None,
    greedy: bool,
    eager: bool,
) -> Array:
    learner: Any = agent.learner
    rng = Rng.of(key) if draw is None else agent.rng.fold_in(_ACTING).fold_in(agent.clock.step).fold_in(draw)
    with _in_few_operations(eager):
        if not greedy:
            return learner.act(agent.state, observation, legal, agent.clock, rng)
        return sample_uniformly(
            greedy_actions(learner.predict(agent.state, observation), legal), rng.uniform()
        )


@partial(jax.jit, static_argnums=2)
@promoting
def _feed(agent: Agent, given: dict[str, Array], eager: bool) -> tuple[Any, Clock, _Stream, dict[str, None]]:
    """The new state, clock and stream, and the names of any `next_` fields that were wanted and not given."""
    learner, stream, steps = agent.learner, agent.stream, feeding.stacked(agent.space, given)
    transition, wanted = feeding.transition_maker(agent.space, set(given), set(agent.of_task))
    steps, out_of_range = feeding.within_range(agent.space, steps)

    def step(carry: tuple[Any, Clock, _Stream], fields: dict[str, Array]) -> tuple[Any, None]:
        state, clock, (length, reached, problem) = carry
        t = transition(fields, clock)
        over = t.terminated | t.truncated
        if {"observation", "next_observation"} <= given.keys() and _remembers_episode(learner, state):
            jumps = (length > 0) & (fields["observation"] != reached).any()
            problem = jnp.where(jumps & (problem < 0), _GAP, problem)
        if learner.differential:
            problem = jnp.where(t.terminated, _END, problem)
        if learner.defers:
            problem = jnp.where(jnp.minimum(length + 1, learner.span) > agent.capacity, _OVERFLOW, problem)
        state = absorb(learner, state, t, agent.rng.fold_in(clock.step))
        stream = _Stream(jnp.where(over, 0, length + 1), fields.get("next_observation", reached), problem)
        return (state, Clock(clock.step + 1, clock.episode + over), stream), None

    stream = stream._replace(problem=jnp.where(stream.problem < 0, out_of_range, stream.problem))
    start = agent.state, agent.clock, stream
    with _in_few_operations(eager and len(steps["terminated"]) == 1):
        state, clock, stream = lax.cond(
            stream.problem < 0, lambda: lax.scan(step, start, steps)[0], lambda: start
        )
    return state, clock, stream, dict.fromkeys(wanted)


def _remembers_episode(learner: Learner[Any], state: Any) -> bool:
    """Whether one step's update depends on the steps before it, as with a trace."""
    before, after = jax.tree.leaves(state), jax.tree.leaves(learner.end_episode(state))
    return learner.defers or any(old is not new for old, new in zip(before, after, strict=True))


def _unless_failed(agent: Agent, values: Any) -> Any:
    """`values`, or NaN if the agent has a problem. Under `vmap`, each agent's are on a first axis."""

    def shown(value: Array) -> Array:
        failed = jnp.expand_dims(agent.stream.problem >= 0, range(agent.stream.problem.ndim, jnp.ndim(value)))
        return (
            jnp.where(failed, jnp.nan, value)
            if jnp.issubdtype(jnp.result_type(value), jnp.inexact)
            else value
        )

    return jax.tree.map(shown, values)
