"""Refusing a learner that would not read what the task tells it, or would read what the task cannot tell."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.envs.base import Env, hides_its_policy
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import asked_of
from jaxtd.envs.variants import Variant
from jaxtd.exact.average import check_ends_are_meant
from jaxtd.learners.transition import Transition, blank_transition

_OF_THE_POLICY = {"target_probability", "ratio", "next_policy"}
_CAPACITY = 16  # steps, for learners that store their episodes


def check_reading(env: Env, learner: Any) -> None:
    """Raise `InputError` if the learner ignores the task's question, or needs what the task leaves open."""
    for name in asked_of(env):
        # Interest is no part of what is predicted, and it also weighs the errors.
        if name != "interest" and name not in _fields_read(env, learner):
            raise InputError(
                f"it never reads the transition's `{name}`, so it would not learn this task's question; "
                "sum `t.cumulant` in place of `t.reward`, and multiply gamma by `t.discount`"
            )
    if learner.differential and isinstance(env, FiniteMDP):
        check_ends_are_meant(env)
    task = env.task if isinstance(env, Variant) and env.target is None else env
    if hides_its_policy(task) and not learner.controls and _OF_THE_POLICY & _fields_read(env, learner):
        raise InputError(
            f"it needs the policy's probabilities, and {type(task).__name__} defines only `follow`; "
            "define `policy`"
        )


def _fields_read(env: Env, learner: Any) -> frozenset[str]:
    leaves, structure = jax.tree.flatten((env.space, learner))
    return _traced_fields(
        structure, *(jax.ShapeDtypeStruct(jnp.shape(x), jnp.result_type(x)) for x in leaves)
    )


@functools.lru_cache(maxsize=256)
def _traced_fields(structure: Any, *shapes: jax.ShapeDtypeStruct) -> frozenset[str]:
    """The fields of a transition on which the learner's next state depends."""
    space, learner = jax.tree.unflatten(structure, shapes)

    def learn(t: Transition, space: Any, learner: Any) -> Any:
        rng = Rng.from_seed(0)
        return learner.learn(learner.init_with_room(space, rng, space.blank_observation(), _CAPACITY), t, rng)

    t = blank_transition(space.blank_observation(), space.num_actions)
    program = jax.make_jaxpr(learn)(t, space, learner).jaxpr
    needed = set(map(id, program.outvars))
    for step in reversed(program.eqns):
        if needed.intersection(map(id, step.outvars)):
            needed.update(map(id, step.invars))
    inputs = zip(jax.tree.leaves_with_path(t), program.invars, strict=False)
    return frozenset(path[0].name for (path, _), value in inputs if id(value) in needed)
