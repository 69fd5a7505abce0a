"""A learner outside the engine: fed by hand, or inside the user's own loop."""

import contextlib
import reprlib
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_choice, check_integer
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.base import Controller, Learner, make_owed_updates
from jaxtd.learners.transition import MASKS, QUESTION, Transition, blank_transition
from jaxtd.parts import Part, is_traced
from jaxtd.schedules import Clock

_FIELDS = [name for name in Transition._fields if name != "clock"]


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
    episode_length: Array
    rng: Rng
    capacity: int
    has_illegal_actions: bool

    @classmethod
    def start(
        cls, learner: Learner[Any], task: Any, seed: Any = 0, *, weights: Any = None, capacity: int = 16_384
    ) -> Self:
        """An agent with no experience of `task`, which is an environment or a `Space`.

        Args:
            seed: A whole number or a `jax.random` key, for starting weights and double learning's coin.
            weights: A `TDLearner`'s starting weights, in the shape that `Agent.weights` has.
            capacity: The most steps of an episode that Monte Carlo and the λ-return can store. A longer one
                raises `InputError`, or under `jit` makes the values NaN.
        """
        space = task if isinstance(task, Space) else getattr(task, "space", None)
        if not isinstance(learner, Learner) or not isinstance(space, Space):
            raise InputError("an agent needs a jaxtd.Learner and an environment or Space, in that order")
        if learner.gamma is None and task is space:
            raise InputError("a Space has no discount; give the learner a gamma, or pass the environment")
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
        clock, length = Clock(jnp.uint32(0), jnp.uint32(0)), jnp.int32(0)
        return cls(
            learner=learner,
            state=state,
            space=space,
            clock=clock,
            episode_length=length,
            rng=rng.fold_in(1),
            capacity=capacity,
            has_illegal_actions=task is not space and _has_illegal_actions(task),
        )

    def feed(self, transitions: Transition | None = None, /, **fields: Any) -> Self:
        """The agent after one step, or many along a first axis, and the updates owed at episodes' ends.

        Give a `Transition` or its fields by name. The agent keeps the clock, `truncated` is false unless
        given, and a field may be left out if the learner does not read it. One value serves every step.
        """
        given = {} if transitions is None else transitions._asdict()
        given |= {check_choice("field", name, _FIELDS): value for name, value in fields.items()}
        steps = _columns(self.space, {name: given[name] for name in _FIELDS if given.get(name) is not None})
        agent, overflowed = _feed(self, steps)
        if not is_traced(overflowed) and overflowed:
            raise InputError(
                f"an episode outgrew the room for {self.capacity:,} steps; raise Agent.start's capacity, or "
                "end it with `terminated` or `truncated`"
            )
        return agent

    def predict(self, observation: ArrayLike) -> Array:
        """The observation's value, or its action values [A]; or those of each along a first axis."""
        predict, observation = partial(self.learner.predict, self.state), self._observation(observation)
        several = observation.ndim > self.space.blank_observation().ndim
        return (jax.vmap(predict) if several else predict)(observation)

    def act(self, observation: ArrayLike, key: Array | Rng, legal: ArrayLike | None = None) -> Array:
        """A controller's action, drawn with a `jax.random` key. Give `legal` if the task has illegal ones."""
        if not isinstance(self.learner, Controller) or not self.learner.controls:
            raise InputError(f"{type(self.learner).__name__} only predicts; `env.follow` draws its actions")
        if jnp.ndim(observation := self._observation(observation)) > self.space.blank_observation().ndim:
            raise InputError("act takes one observation; use jax.vmap for several")
        if legal is None and self.has_illegal_actions:
            raise InputError("this task has illegal actions; pass legal=env.legal(state)")
        mask = None if legal is None else jnp.asarray(legal, bool)
        return self.learner.act(self.state, observation, mask, self.clock, Rng.of(key))

    @property
    def weights(self) -> Any:
        """What has been learned."""
        return self.learner.weights(self.state)

    def _observation(self, observation: ArrayLike) -> Array:
        return jnp.asarray(_checked("observation", observation, self.space.blank_observation(), self.space))


def absorb(learner: Learner[Any], state: Any, t: Transition, rng: Rng) -> Any:
    """`learn`, followed by any owed updates and `end_episode` if the step ends an episode."""

    def close(state: Any) -> Any:
        owing = make_owed_updates(learner, state, t.clock) if learner.defers else state
        return _typed_like(state, learner.end_episode(owing))

    learned = _typed_like(state, learner.learn(state, t, rng))
    return lax.cond(t.terminated | t.truncated, close, lambda state: state, learned)


class _Given(Transition):
    """A transition that names a field which was left out, if the learner reads it."""

    optional: tuple[str, ...] = (*MASKS, *QUESTION)

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if value is None and name in _FIELDS and name not in type(self).optional:
            raise InputError(f"the learner reads the field `{name}`, which is missing; pass {name}=...")
        return value


class _GivenWithMasks(_Given):
    optional = QUESTION


def _has_illegal_actions(env: Any) -> bool:
    env = getattr(env, "example", env)  # A family of tasks has no states of its own.
    return jax.eval_shape(lambda: env.legal(env.reset(Rng.from_seed(0)))) is not None


def _rng_of(seed: Any) -> Rng:
    is_key = isinstance(seed, Array) and (seed.ndim or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key))
    if is_key or isinstance(seed, Rng):
        return Rng.of(seed)
    return Rng.from_seed(seed if is_traced(seed) else check_integer("seed", seed, 0, 2**32 - 1))


@partial(jax.jit, static_argnums=3)
def _start(learner: Learner[Any], space: Space, rng: Rng, capacity: int) -> Any:
    state = learner.init(space, rng)
    state = learner.reserve(state, space.blank_observation(), capacity) if learner.defers else state
    return _typed_like(state, state)


@jax.jit
def _feed(agent: Agent, steps: dict[str, Array]) -> tuple[Any, Array]:
    learner, kind = agent.learner, _GivenWithMasks if agent.has_illegal_actions else _Given

    def step(carry: tuple[Any, Clock, Array], fields: dict[str, Any]) -> tuple[Any, Array]:
        state, clock, length = carry
        t = kind._make(map((fields | {"clock": clock}).get, Transition._fields))
        state, over = absorb(learner, state, t, agent.rng.fold_in(clock.step)), t.terminated | t.truncated
        clock, length = Clock(clock.step + 1, clock.episode + over), length + 1
        return (state, clock, jnp.where(over, 0, length)), length

    (state, clock, length), lengths = lax.scan(step, (agent.state, agent.clock, agent.episode_length), steps)
    overflowed = jnp.minimum(lengths.max(initial=0), learner.span if learner.defers else 0) > agent.capacity
    return agent.evolve(state=state, clock=clock, episode_length=length), overflowed


def _columns(space: Space, given: dict[str, Any]) -> dict[str, Array]:
    """The fields in their types, each with a first axis of steps."""
    if "terminated" not in given:
        raise InputError("the field `terminated` is missing; pass terminated=...")
    blank = blank_transition(space.blank_observation(), space.num_actions)._asdict()
    given = {"truncated": False} | given
    reached, terminated = given.get("next_observation"), given["terminated"]
    if space.num_states and reached is not None and not is_traced((reached, terminated)):
        # A terminal state need not be one of the numbered ones.
        with contextlib.suppress(TypeError, ValueError):  # Wrong shapes are named below.
            given["next_observation"] = np.where(
                terminated, np.clip(reached, 0, space.num_states - 1), reached
            )
    arrays = {name: _checked(name, value, blank[name], space) for name, value in given.items()}
    if not is_traced(arrays["terminated"]) and np.all(arrays["terminated"]):  # Then nothing comes next.
        arrays = {name: blank[name] for name in _FIELDS if name.startswith("next_")} | arrays
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim > blank[name].ndim}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the fields must cover the same number of steps, not {lengths}")
    steps = max(lengths.values(), default=1)
    return {name: jnp.broadcast_to(array, (steps, *blank[name].shape)) for name, array in arrays.items()}


def _checked(name: str, value: Any, blank: Array, space: Space) -> Any:
    """`value` as an array like `blank`, perhaps with a first axis of steps."""
    numbers = jnp if is_traced(value) else np
    try:
        array = numbers.asarray(value)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biuf" or blank.shape not in (array.shape, array.shape[1:]):
        raise InputError(
            f"{name} must be numbers of shape {blank.shape}, or that for each step, not {reprlib.repr(value)}"
        )
    if numbers is np and blank.dtype.kind in "ib":
        count: Any = space.num_actions if "action" in name else space.num_states
        last = 1 if blank.dtype.kind == "b" else count - 1
        if not ((array >= 0) & (array <= last) & (array % 1 == 0)).all():
            raise InputError(f"{name} must be whole numbers from 0 to {last}, not {reprlib.repr(value)}")
    if numbers is np and not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, not {reprlib.repr(value)}")
    return array.astype(blank.dtype)


def _typed_like(old: Any, new: Any) -> Any:
    return jax.tree.map(lambda before, after: jnp.asarray(after, jnp.result_type(before)), old, new)
