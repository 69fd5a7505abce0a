"""A replay as a table that a person can follow: each step, its TD error, and the values that it changed."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.learners import Learner, Transition
from jaxtd.learners.explaining import errors_of, tables_of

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
    old, new = (tables_of(learner, space, state) for state in (before, after))
    return Note(errors_of(learner, before, t, rng), {name: _changes(old[name], new[name]) for name in old})


def tabulate(t: Any, notes: Any) -> "pd.DataFrame":
    """The table of transitions `t` and their `notes`, both with a first axis of steps."""
    import pandas as pd

    successors = zip(_states(t.next_observation), t.terminated, strict=True)
    columns = {
        "episode": t.clock.episode.astype(int) + 1,
        "S": _states(t.observation),
        "A": t.action,
        "R": t.reward,
        **({} if t.cumulant is None else {"cumulant": t.cumulant, "discount": t.discount}),
        "S′": pd.Series(["terminal" if ended else state for state, ended in successors], dtype=object),
        **({"cut": t.truncated} if t.truncated.any() else {}),
        **{name: notes.errors[name] for name in ("target", "δ") if name in notes.errors},
        "changes": [_spelled(notes.changes, step) for step in range(len(t.reward))],
    }
    return pd.DataFrame(columns).rename_axis("step")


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
    if total > MOST_CHANGES:
        named[MOST_CHANGES:] = [f"and {total - MOST_CHANGES:,} more"]
    return "; ".join(named)


def _states(observations: np.ndarray) -> list[Any]:
    if observations.ndim == 1:
        return observations.tolist()
    return [tuple(float(f"{x:.4g}") for x in row.ravel()) for row in observations]
