"""Whether a learner predicts the return, so that its distance from the true values means something."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError
from jaxtd.core.spaces import Space
from jaxtd.learners.agent import absorb
from jaxtd.learners.base import Learner
from jaxtd.learners.hooks import is_users
from jaxtd.learners.methods import blank_start, fields_read, shapes_of
from jaxtd.learners.temporal_difference import TDLearner
from jaxtd.parts import is_traced

_EPISODES = 1000
_OFFSETS = np.array([0.5, -0.5])  # of the rewards that are tried, from the starting prediction
_TOLERANCE = 0.2
_DIVERGED = 1e4
_verdicts: dict[Any, bool] = {}


def estimates_values(learner: Learner[Any], space: Space) -> bool:
    """The learner's own word if it gives one, and otherwise true unless its code shows the contrary."""
    kind = type(learner)
    if learner.estimates_values is not None:
        return learner.estimates_values
    if isinstance(learner, TDLearner) and is_users(kind, "discount"):
        return False
    if learner.differential or not any(is_users(kind, name) for name in ("learn", "predict", "td_error")):
        return True
    # Its numbers are set aside, so that every setting of a sweep gets the same answer.
    defaults = {
        spec.name: spec.default for spec in dataclasses.fields(kind) if isinstance(spec.default, float)
    }
    usual = learner.evolve(**defaults | {"gamma": 0.9})
    if is_traced((usual, space)):
        return True
    if (form := shapes_of((usual, space))) not in _verdicts:
        _verdicts[form] = not _fails_trial(usual, space)
    return _verdicts[form]


def require_values(learner: Learner[Any], space: Space, metric: str) -> None:
    """Raise `InputError` unless the learner `estimates_values`."""
    if not estimates_values(learner, space):
        raise InputError(
            f"the metric {metric} needs estimates of the task's return, and this learner seems to predict "
            "something else; ask that with envs.with_question, or else set `estimates_values = True` in "
            "its class"
        )


def _fails_trial(learner: Learner[Any], space: Space) -> bool:
    """Episodes of one step pay a fixed reward, which any estimate of the return must approach.

    A learner fails if it never reads the reward, runs from it or past it, or settles somewhere else.
    """
    try:
        if "reward" not in fields_read(learner, space, asked=False):
            return True
        with jax.ensure_compile_time_eval():
            moves = np.array([jax.jit(_moves)(learner, space, offset) for offset in _OFFSETS])
    except Exception:  # The run itself will say what is wrong, and where.
        return False
    late = moves[:, _EPISODES // 2 :] * np.sign(_OFFSETS)[:, None]  # toward the reward
    if not np.all(np.abs(late) < _DIVERGED):
        return False
    low, high, gap = late.min(axis=1), late.max(axis=1), np.abs(_OFFSETS)
    settles_short = (high - low < 1e-3 * np.abs(high)) & (high < gap - _TOLERANCE)
    return bool(np.any((high < -_TOLERANCE) | (low > gap + _TOLERANCE) | settles_short))


def _moves(learner: Learner[Any], space: Space, offset: Array) -> Array:
    """How far the prediction for one state or pair has moved after each episode."""
    state, t, rng = blank_start(learner, space)

    def predicted(state: Any) -> Array:
        return jnp.ravel(learner.predict(state, t.observation))[0]

    start, one = predicted(state), jnp.ones(())
    t = t._replace(reward=start + offset, terminated=jnp.bool_(True))
    t = t if learner.controls else t._replace(ratio=one, target_probability=one)

    def episode(state: Any, number: Array) -> tuple[Any, Array]:
        state = absorb(
            learner, state, t._replace(clock=t.clock._replace(episode=number)), rng.fold_in(number)
        )
        return state, predicted(state) - start

    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    return lax.scan(episode, state, jnp.arange(_EPISODES, dtype=jnp.uint32))[1]
