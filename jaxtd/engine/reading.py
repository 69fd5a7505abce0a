"""Refusing a learner that would not read what the task tells it, or would read what the task cannot tell."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.envs.base import Env, hides_its_policy
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import asked_of
from jaxtd.envs.variants import Variant
from jaxtd.exact.average import check_ends_are_meant
from jaxtd.learners.methods import fields_read
from jaxtd.parts import is_traced

_OF_THE_POLICY = {"target_probability", "ratio", "next_policy"}


def check_reading(env: Env, learner: Any) -> None:
    """Raise `InputError` if the learner ignores the task's question, or needs what the task leaves open."""
    for name in asked_of(env):
        # Interest is no part of what is predicted, and it also weighs the errors.
        if name != "interest" and name not in fields_read(learner, env.space):
            raise InputError(
                f"it never reads the transition's `{name}`, so it would not learn this task's question; "
                "sum `t.cumulant` in place of `t.reward`, and multiply gamma by `t.discount`"
            )
    if learner.differential:
        _check_goes_on(env)
    task = env.task if isinstance(env, Variant) and env.target is None else env
    if hides_its_policy(task) and not learner.controls and _OF_THE_POLICY & fields_read(learner, env.space):
        raise InputError(
            f"it needs the policy's probabilities, and {type(task).__name__} defines only `follow`; "
            "define `policy`"
        )


def _check_goes_on(env: Env) -> None:
    """An end's bootstrap of 0 would tie the values down, and R̄ would no longer be the reward rate."""
    if isinstance(env, FiniteMDP):
        check_ends_are_meant(env)
    if "discount" in asked_of(env):
        raise InputError("taking R̄ from each reward would change a question that has its own discount")
    if not env.continuing and (isinstance(env, FiniteMDP) or _can_terminate(env)):
        raise InputError(
            "it learns the reward rate of a task that goes on, and this one can end; use a learner such as "
            "td0 or q_learning, or if your task never terminates, have its `continuing` return true"
        )


def _can_terminate(env: Env) -> bool:
    """True unless the task's `step` gives a plain false, whatever the state and action."""
    found = []

    def step(state: Any, action: Array, rng: Rng) -> None:
        with jax.ensure_compile_time_eval():
            terminated = env.step(state, action, rng).terminated
            found.append(is_traced(terminated) or bool(terminated))

    rng = Rng.from_seed(0)
    jax.eval_shape(step, jax.eval_shape(env.reset, rng), jnp.int32(0), rng)
    return found[0]
