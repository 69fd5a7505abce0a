"""From the fields that a user gives an `Agent` to checked transitions.

Types and shapes are checked on the host, with few calls, since a live task pays for them at every step.
Ranges are checked in the compiled program, so that the same checks hold under `jit`.
"""

import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.spaces import Space
from jaxtd.learners.transition import MASKS, QUESTION, Transition, blank_transition
from jaxtd.schedules import Clock

FIELDS = tuple(name for name in Transition._fields if name != "clock")
Fields = dict[str, Any]


def gymnasium_space(env: Any) -> Space:
    """The `Space` of a Gymnasium task whose actions are numbered, and whose observations are too or a box."""
    observations, actions = env.observation_space, env.action_space
    if _is_numbered(actions) and _is_numbered(observations):
        return Space(num_actions=int(actions.n), num_states=int(observations.n))
    if _is_numbered(actions) and hasattr(observations, "low"):
        return Space(num_actions=int(actions.n), low=observations.low, high=observations.high)
    if hasattr(env, "single_action_space"):
        raise InputError("an agent learns from one environment; use gymnasium.make, not a vector of them")
    advice = "; wrap the task in gymnasium.wrappers.FlattenObservation" if _is_numbered(actions) else ""
    raise InputError(
        f"an agent needs Discrete actions and Discrete or Box states, not {actions} and {observations}"
        + advice
    )


def columns(space: Space, given: Fields) -> Fields:
    """The given fields in their types."""
    if given.get("terminated") is None:
        raise InputError("the field `terminated` is missing; pass terminated=...")
    blanks = _blanks(space)
    return {name: cast(space, name, given[name], blanks) for name in FIELDS if given.get(name) is not None}


def cast(space: Space, name: str, value: Any, blanks: Fields | None = None) -> Any:
    """`value` as an array of the field's type and shape, perhaps with a first axis of steps."""
    blank = (blanks or _blanks(space))[name]
    try:
        array: Any = value if isinstance(value, jax.core.Tracer) else np.array(value)  # Tasks reuse arrays.
    except jax.errors.TracerArrayConversionError:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.ndim > 1 and "observation" in name and array.shape == np.shape(space.original(blank)):
        array = array.ravel()
    if array.dtype.kind not in "biuf" or blank.shape not in (array.shape, array.shape[1:]):
        raise InputError(
            f"{name} must be numbers of shape {blank.shape}, or that for each step, not {reprlib.repr(value)}"
        )
    if array.dtype == blank.dtype:
        return array
    converted = array.astype(blank.dtype)
    if isinstance(array, np.ndarray) and blank.dtype.kind != "f" and converted.tolist() != array.tolist():
        raise InputError(f"{requirement(space, name)}, not {reprlib.repr(value)}")
    return converted


def observed(space: Space, observation: Any) -> Any:
    """An observation to act on or to predict for, or several."""
    array = cast(space, "observation", observation)
    if isinstance(array, np.ndarray):
        count, values = space.num_states, array.ravel().tolist()
        if not all(math.isfinite(value) if count is None else 0 <= value < count for value in values):
            raise InputError(f"{requirement(space, 'observation')}, not {reprlib.repr(observation)}")
    return array


def requirement(space: Space, name: str) -> str:
    """What a field's values must be."""
    count = _count(space, name, _blanks(space)[name])
    return (
        f"{name} must be finite" if count is None else f"{name} must be whole numbers from 0 to {count - 1}"
    )


def refuse_missing(name: str) -> NoReturn:
    """Name a field that was left out."""
    raise InputError(f"the learner reads the field `{name}`, which is missing; pass {name}=...")


def stacked(space: Space, given: Fields) -> Fields:
    """The fields, each with a first axis of steps."""
    given, blanks = {"truncated": jnp.bool_(False)} | given, _blanks(space)
    lengths = {name: len(array) for name, array in given.items() if array.ndim > blanks[name].ndim}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the fields must cover the same number of steps, not {lengths}")
    steps = max(lengths.values(), default=1)
    return {name: jnp.broadcast_to(array, (steps, *blanks[name].shape)) for name, array in given.items()}


def within_range(space: Space, steps: Fields) -> tuple[Fields, Array]:
    """The steps, and the place in `FIELDS` of one with a value out of range, or −1.

    What follows a termination is never used, so it need not be in range, and is brought there.
    """
    steps, problem = dict(steps), jnp.int32(-1)
    for name, array in steps.items():
        count = _count(space, name, array)
        valid = jnp.isfinite(array) if count is None else (array >= 0) & (array < count)
        if name.startswith("next_"):
            steps[name] = array if count is None else array.clip(0, count - 1).astype(array.dtype)
            valid |= jnp.expand_dims(steps["terminated"], range(1, array.ndim))
        problem = jnp.where(valid.all(), problem, FIELDS.index(name))
    return steps, problem


def transition_maker(
    space: Space, given: set[str], of_task: set[str]
) -> tuple[Callable[[Fields, Clock], Transition], set[str]]:
    """A function from one step's fields to its transition, and the blank `next_` fields that get read.

    Masks and a question's fields are needed only if they are among those `of_task`.
    """
    missing = set(FIELDS) - {"truncated", *given} - ({*QUESTION, *MASKS} - of_task)
    blanks, wanted = {name: _blanks(space)[name] for name in missing if name.startswith("next_")}, set()

    class Watched(Transition):
        def __getattribute__(self, name: str) -> Any:
            if name in blanks:  # They are needed unless the step terminates.
                wanted.add(name)
            elif name in missing and super().__getattribute__(name) is None:
                refuse_missing(name)
            return super().__getattribute__(name)

    def make(fields: Fields, clock: Clock) -> Transition:
        fields = {name: jnp.asarray(blank) for name, blank in blanks.items()} | fields | {"clock": clock}
        return Watched._make(map(fields.get, Transition._fields))

    return make, wanted


def _is_numbered(space: Any) -> bool:
    return getattr(space, "start", None) is not None and space.shape == () and space.start == 0


def _count(space: Space, name: str, array: Any) -> int | None:
    """How many values a field can take, unless it holds real numbers."""
    if array.dtype.kind == "i":
        return space.num_actions if "action" in name else space.num_states
    return 2 if array.dtype.kind == "b" else None


def _blanks(space: Space) -> dict[str, np.ndarray]:
    """An example of each field."""
    shape = space.low.shape if space.num_states is None else ()
    return _blanks_of(shape, space.num_actions, jax.config.jax_enable_x64)  # type: ignore[attr-defined]


@functools.cache
def _blanks_of(shape: tuple[int, ...], actions: int, is_double: bool) -> dict[str, np.ndarray]:
    types = jax.eval_shape(lambda: blank_transition(jnp.zeros(shape, float if shape else jnp.int32), actions))
    kinds = {name: getattr(types, name) for name in FIELDS}
    return {name: np.full(kind.shape, name in MASKS, kind.dtype) for name, kind in kinds.items()}
