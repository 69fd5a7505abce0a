"""One step of experience, and a place to keep many."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Store
from jaxtd.core.spaces import Space
from jaxtd.schedules import Clock

MASKS = "legal", "next_legal"
QUESTION = "cumulant", "discount", "interest"


class Transition(NamedTuple):
    """One step of experience. A field that a learner does not read costs nothing."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array  # the true one, even at an episode's end
    terminated: Array  # The next state is terminal: bootstrap from zero.
    truncated: Array  # A time limit ends the episode here: bootstrap as usual.
    clock: Clock
    legal: Array | None = None  # [A], or None if every action is
    next_legal: Array | None = None
    next_action: Array | None = None  # for prediction, and for controllers that look ahead
    # For prediction alone:
    target_probability: Array | None = None  # π(a | s)
    ratio: Array | None = None  # π(a | s) / b(a | s)
    next_policy: Array | None = None  # π(· | s′) [A]
    # Where the task asks a question of its own, and otherwise None:
    cumulant: Array | None = None  # what is summed in place of the reward
    discount: Array | None = None  # a factor on γ for this step
    interest: Array | None = None  # in the state that the step leaves


def required(t: Transition, name: str) -> Array:
    """A field that not every transition has."""
    if (value := getattr(t, name)) is None:
        advice = "; a controller that reads it must set looks_ahead = True" if name == "next_action" else ""
        raise InputError(f"the learner needs the transition's `{name}`, which is missing{advice}")
    return value


def cumulant_of(t: Transition) -> Array:
    """What is summed: a question's cumulant, or else the reward."""
    return t.reward if t.cumulant is None else t.cumulant


def discount_of(t: Transition, gamma: ArrayLike) -> Array:
    """γ times any question's discount, or 0 if the next state is terminal."""
    return jnp.where(t.terminated, 0.0, gamma if t.discount is None else gamma * t.discount)


def blank_transition(observation: Array, actions: int) -> Transition:
    """A transition with every field, for their shapes and types. Every action is legal."""
    action, number, no, legal = jnp.int32(0), jnp.zeros(()), jnp.bool_(False), jnp.ones(actions, bool)
    clock = Clock(*[jnp.uint32(0)] * 3)
    step = observation, action, number, observation, no, no, clock
    return Transition(*step, legal, legal, action, number, number, jnp.zeros(actions), number, number, number)


def without(t: Transition, *names: str) -> Transition:
    """`t`, with `None` for some fields."""
    return Transition._make(None if name in names else value for name, value in t._asdict().items())


def like(example: Transition, t: Transition) -> Transition:
    """`t`, with just the fields that `example` has, in their types."""

    def take(name: str, wanted: Any) -> Any:
        if not jax.tree.leaves(wanted):
            return wanted
        if name == "cumulant":
            return cast(wanted, cumulant_of(t))
        if name in MASKS + QUESTION and getattr(t, name) is None:
            return jnp.ones_like(wanted)
        return jax.tree.map(cast, wanted, required(t, name), is_leaf=lambda node: node is None)

    def cast(wanted: Array | None, value: Array | None) -> Array | None:
        return None if wanted is None else jnp.asarray(0 if value is None else value, wanted.dtype)

    return Transition(*map(take, Transition._fields, example))


class Buffer(NamedTuple):
    """An array of transitions, for a model or for replay. Reads and writes take constant time."""

    store: Store

    @classmethod
    def of(cls, space: Space, size: int, *, questions: bool = False) -> "Buffer":
        """Room for `size` steps on `space`, with their observations, action, reward, ending and masks.

        With `questions` it also keeps their cumulant, discount and interest.
        """
        blank = blank_transition(space.blank_observation(), space.num_actions)
        kept = without(blank, "clock", "next_action", "target_probability", "ratio", "next_policy")
        kept = kept if questions else without(kept, *QUESTION)
        return cls(Store(jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), kept)))

    def get(self, index: ArrayLike, clock: Clock) -> Transition:
        """The transition at `index`, as if it happened at `clock`."""
        return self.store.get(index)._replace(clock=clock)

    def set(self, index: ArrayLike, t: Transition) -> "Buffer":
        """A buffer with `t` at `index`."""
        if t.cumulant is not None and self.store.value.cumulant is None:
            raise InputError("this buffer would drop the task's question; make it with questions=True")
        return Buffer(self.store.set((index,), like(self.store.get(index), t)))
