"""What a TD learner works out from a transition, and hands down to its credit."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from jax import Array
from jax.typing import ArrayLike

from jaxtd.estimates import Estimate, Visit
from jaxtd.learners.transition import Transition, required
from jaxtd.schedules import Clock

Memory = TypeVar("Memory")
_UNASKED: Any = None  # in a step, for what its kind of credit does not read


class TDState(NamedTuple, Generic[Memory]):
    """An estimate, and whatever else its learner takes from one step to the next."""

    estimate: Estimate
    memory: Memory


State = TDState[Any]  # or any other named tuple with an `estimate`


class Step(NamedTuple):
    """A transition as every credit reads it, after any question and any overridden hook have had their say.

    Attributes:
        transition: What happened.
        clock: The steps and episodes before it.
        visit: The observation and output whose value it is about: S, or S and A.
        cumulant: What is summed: the reward, unless the task asks another question.
        discount: γ on this step, which is 0 at a terminal state.
        delta: The TD error δ.
        error: δ times any importance ratio.
        bootstrap: The next state's value. A credit that works with returns has it in place of δ and `error`.
        decay: For a credit that `has_trace`: λ times the last step's discount and any correction.
        onward: For the same: what this step passes on to the next one's decay.
    """

    transition: Transition
    clock: Clock
    visit: Visit
    cumulant: Array
    discount: Array
    delta: Array = _UNASKED
    error: Array = _UNASKED
    bootstrap: Array = _UNASKED
    decay: Array = _UNASKED
    onward: Array | None = None

    @property
    def ratio(self) -> Array:
        """In prediction: π(A | S) / b(A | S)."""
        return required(self.transition, "ratio")

    @property
    def interest(self) -> ArrayLike:
        """The interest in the state left, which is 1 unless the task asks a question."""
        return 1.0 if self.transition.interest is None else self.transition.interest


class Hindsight(NamedTuple):
    """How a credit that stores steps values them later, under the weights as they then stand."""

    visit: Callable[[Transition], Visit]
    bootstrap: Callable[[State, Transition], Array]
    # Off policy: ρ for state values, and π(A | S) for action values.
    correction: Callable[[State, Transition], Array] | None
    # The next visit, if the bootstrap is just its value.
    reached: Callable[[Transition], Visit] | None
