"""A replay as a table that a person can follow: each step, its TD error, and the values that it changed."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners import Learner, TDLearner, Transition
from jaxtd.learners.double import DoubleEstimate, SplitState
from jaxtd.learners.traces import DutchTrace

if TYPE_CHECKING:
    import pandas as pd

MOST_CHANGES = 20  # named for each step


class Changes(NamedTuple):
    """How many entries of an array changed, and the first few: their indices, old values and new."""

    total: Array
    indices: Array
    old: Array
    new: Array


class Note(NamedTuple):
    """What the learner made of one step."""

    errors: dict[str, Array]
    changes: dict[str, Changes]


def note_step(learner: Learner[Any], space: Space, before: Any, t: Transition, rng: Rng, after: Any) -> Note:
    """The note for a step that took the learner's state from `before` to `after`."""
    old, new = (_estimates(learner, space, state) for state in (before, after))
    return Note(_errors(learner, before, t, rng), {name: _changes(old[name], new[name]) for name in old})


def tabulate(t: Any, notes: Any) -> "pd.DataFrame":
    """The table of transitions `t` and their `notes`, both with a first axis of steps."""
    import pandas as pd

    successors = zip(_states(t.next_observation), t.terminated, strict=True)
    columns = {
        "episode": t.clock.episode.astype(int) + 1,
        "S": _states(t.observation),
        "A": t.action,
        "R": t.reward,
        "S′": pd.Series(["terminal" if ended else state for state, ended in successors], dtype=object),
        **({"cut": t.truncated} if t.truncated.any() else {}),
        **{name: notes.errors[name] for name in ("target", "δ") if name in notes.errors},
        "changes": [_spelled(notes.changes, step) for step in range(len(t.reward))],
    }
    return pd.DataFrame(columns).rename_axis("step")


def _errors(learner: Learner[Any], state: Any, t: Transition, rng: Rng) -> dict[str, Array]:
    """The target and δ, if this step's update rests on the learner's `td_error` of this very step."""
    if not isinstance(learner, TDLearner):
        return {}
    # A dutch trace spells the same error out, since it needs the terms apart.
    seen = [state] if type(learner.credit) is DutchTrace and not learner.customises("learn") else []

    def listen(view: Any, step: Transition) -> Array:
        if step is t and (view.whole if isinstance(view, SplitState) else view) is state:
            seen.append(view)
        return learner.td_error(view, step)

    learner.evolve(td_error=listen).learn(state, t, rng)
    if not seen:
        return {}
    error = learner.td_error(seen[0], t)
    return {"target": seen[0].estimate.value(*learner.here(t)) + error, "δ": error}


def _estimates(learner: Learner[Any], space: Space, state: Any) -> dict[str, Array]:
    """Every state's values, or the weights where states cannot be listed."""
    if space.num_states is None:
        leaves = jax.tree.leaves_with_path(learner.weights(state))
        return {f"w{jax.tree_util.keystr(path)}": leaf for path, leaf in leaves}
    states, estimate = jnp.arange(space.num_states), getattr(state, "estimate", None)
    if isinstance(estimate, DoubleEstimate):
        return {f"Q{number}": jax.vmap(estimate.side(number == 1).values)(states) for number in (1, 2)}
    values = jax.vmap(lambda observation: learner.predict(state, observation))(states)
    return {"Q" if values.ndim > 1 else "V": values}


def _changes(old: Array, new: Array) -> Changes:
    old, new = jnp.atleast_1d(old), jnp.atleast_1d(new)
    changed = (old != new) & ~(jnp.isnan(old) & jnp.isnan(new))
    indices = jnp.nonzero(changed, size=min(MOST_CHANGES, old.size))
    return Changes(changed.sum(), jnp.stack(indices, axis=-1), old[indices], new[indices])


def _spelled(changes: dict[str, Changes], step: int) -> str:
    named, total = [], 0
    for name, each in changes.items():
        count = int(each.total[step])
        for index, old, new in zip(*(part[step, :count] for part in each[1:]), strict=True):
            named.append(f"{name}({', '.join(map(str, index))}): {old:.6g} → {new:.6g}")
        total += count
    return "; ".join(named[:MOST_CHANGES] + [f"and {total - MOST_CHANGES:,} more"] * (total > MOST_CHANGES))


def _states(observations: np.ndarray) -> list[Any]:
    if observations.ndim == 1:
        return observations.tolist()
    return [tuple(float(f"{x:.4g}") for x in row.ravel()) for row in observations]
