"""The methods that a run calls on a learner. Whatever traces a learner as a whole goes through this table."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.probing import used_by
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners.transition import QUESTION, Transition, blank_transition, without

CAPACITY = 16  # steps, for learners that store their episodes


def call_every_method(
    call: Callable[..., Any], learner: Any, space: Space, state: Any, t: Transition, rng: Rng, index: Array
) -> None:
    """`call(name, *arguments)` for each method or property that a run uses once it has its `state`."""
    if learner.defers:
        call("span")
        call("backlog", state)
        call("look_back", state, index)
        call("catch_up", state, index, t.clock)
    call("learn", state, t, rng)
    call("end_episode", state)
    call("weights", state)
    call("predict", state, t.observation)
    if learner.is_linear(space) and not learner.per_action:
        call("features", state, t.observation)
    if learner.controls:
        call("act", state, t.observation, t.legal, t.clock, rng)
        call("probabilities", state, t.observation, t.legal, t.clock)


def as_given_to(learner: Any, t: Transition) -> Transition:
    """`t`, without the fields that a run withholds from this learner."""
    if not learner.controls:
        return t
    unchosen = () if learner.looks_ahead else ("next_action",)
    return without(t, "target_probability", "ratio", "next_policy", *unchosen)


def blank_start(learner: Any, space: Space) -> tuple[Any, Transition, Rng]:
    """A first state, a transition and a draw, for tracing the learner's methods."""
    t, rng = blank_transition(space.blank_observation(), space.num_actions), Rng(jnp.zeros(2, jnp.uint32))
    state = learner.init_with_room(space, rng, t.observation, CAPACITY)
    return state, without(as_given_to(learner, t), *QUESTION), rng


def fields_read(learner: Any, space: Space, *, asked: bool = True) -> frozenset[str]:
    """The transition's fields on which the learner's next state depends, with a question `asked` or not."""
    return _fields_read(*shapes_of((learner, space)), asked)


def shapes_of(parts: Any) -> tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]:
    """A pytree's structure and its leaves' shapes, by which settings that trace alike share a result."""
    leaves, structure = jax.tree.flatten(parts)
    return structure, tuple(jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)


@functools.lru_cache(maxsize=256)
def _fields_read(structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...], asked: bool) -> frozenset[str]:
    def learn(given: tuple[Transition, Any, Space]) -> Any:
        t, learner, space = given
        state, _, rng = blank_start(learner, space)
        return learner.learn(state, t, rng)

    learner, space = structure.unflatten(shapes)
    t = blank_transition(space.blank_observation(), space.num_actions)
    used, _, _ = used_by(learn, (t if asked else without(t, *QUESTION), learner, space))
    return frozenset(name for name, value in used._asdict().items() if jax.tree.leaves(value))
