"""What a learner made of one step, for a person to follow."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates.double import DoubleEstimate
from jaxtd.estimates.moments import in_task_units
from jaxtd.learners.base import Learner
from jaxtd.learners.double import SplitState
from jaxtd.learners.step import State
from jaxtd.learners.temporal_difference import TDLearner
from jaxtd.learners.transition import Transition


def errors_of(learner: Learner[Any], state: Any, t: Transition, rng: Rng) -> dict[str, Array]:
    """The target and δ, if this step's update rests on the TD error of this very step."""
    if not isinstance(learner, TDLearner) or learner.defers:
        return {}
    if learner.scale_rewards:
        learner, state, t = learner.in_scaled_units(state, t)
    seen: list[State] = []

    def listening(method: Any) -> Any:
        def listen(view: Any, step: Transition) -> Any:
            if step is t and (view.whole if isinstance(view, SplitState) else view) is state:
                seen.append(view)
            return method(view, step)

        return listen

    learner.evolve(td_error=listening(learner.td_error), step_of=listening(learner.step_of)).learn(
        state, t, rng
    )
    if not seen:
        return {}
    error = learner.td_error(seen[0], t)
    errors = {"target": seen[0].estimate.value(*learner.here(t)) + error, "δ": error}
    return {name: in_task_units(value, state.estimate.reward_scale) for name, value in errors.items()}


def tables_of(learner: Learner[Any], space: Space, state: Any) -> dict[str, Array]:
    """Every state's values, or the weights where states cannot be listed, by the names to show them under."""
    if space.num_states is None:
        leaves = jax.tree.leaves_with_path(learner.weights(state))
        return {f"w{jax.tree_util.keystr(path)}": leaf for path, leaf in leaves}
    states, estimate = jnp.arange(space.num_states), getattr(state, "estimate", None)
    if isinstance(estimate, DoubleEstimate):
        return {f"Q{number}": jax.vmap(estimate.side(number == 1).values)(states) for number in (1, 2)}
    values = jax.vmap(lambda observation: learner.predict(state, observation))(states)
    return {"Q" if values.ndim > 1 else "V": values}
