"""What a learner is, and what it is told."""

from typing import Any, ClassVar, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_number
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.policies import sample_epsilon_greedy
from jaxtd.parts import Part, is_traced, number
from jaxtd.schedules import Clock, Schedule, counts_visits, current, scheduled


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


class Learner(Part):
    """A prediction algorithm for one run, as pure functions of a state. Define `init`, `learn` and `predict`.

    `gamma` is the environment's own unless given; inside a run it is always a number.
    """

    gamma: Any = number(None, 0, 1)

    controls: ClassVar[bool] = False  # It chooses its own actions.
    per_action: ClassVar[bool] = False  # It estimates action values.
    off_policy: ClassVar[bool] = False  # It watches the behaviour policy while it evaluates the target.

    def check(self, space: Space) -> None:
        """Raise `InputError` if this learner cannot work on `space`."""

    def init(self, space: Space, rng: Rng) -> Any:
        """The state before any experience: any pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define `init(self, space, rng)`")

    def learn(self, state: Any, transition: Transition, rng: Rng) -> Any:
        """The state after one more step."""
        raise NotImplementedError(f"{type(self).__name__} must define `learn(self, state, transition, rng)`")

    def predict(self, state: Any, observation: Array) -> Array:
        """The observation's value, or its action values [A]."""
        raise NotImplementedError(f"{type(self).__name__} must define `predict(self, state, observation)`")

    def end_episode(self, state: Any) -> Any:
        """The state for the next episode, whether the last one terminated or was cut."""
        return state

    def weights(self, state: Any) -> Any:
        """What has been learned. A run has diverged if any of it is not finite."""
        return state

    def updates_sparsely(self, space: Space) -> bool:
        """Whether a step touches only a few weights. The engine sizes its blocks by this."""
        return False

    def is_linear(self, space: Space) -> bool:
        """Whether `features` is defined."""
        return False

    def features(self, state: Any, observation: Array) -> Array:
        """The vector x(s) in which a state's value is linear."""
        raise NotImplementedError


class Controller(Learner):
    """A learner of action values that acts on them, ε-greedily unless `act` is overridden."""

    epsilon: Any = scheduled(0.1, high=1)

    controls = True
    per_action = True
    looks_ahead: ClassVar[bool] = False  # The next action is chosen before the update, as in SARSA.

    def validate(self) -> None:
        super().validate()
        if isinstance(self.epsilon, Schedule) and not is_traced(self.epsilon):
            check_number("epsilon's start", self.epsilon.start, 0, 1)
            check_number("epsilon's end", self.epsilon.end, 0, 1)

    def act(self, state: Any, observation: Array, legal: Array | None, clock: Clock, rng: Rng) -> Array:
        """The action to take."""
        epsilon = self.exploration(state, observation, clock)
        q = self.predict(state, observation)
        return sample_epsilon_greedy(q, epsilon, rng.uniform(0), rng.uniform(1), legal)

    def exploration(self, state: Any, observation: Array, clock: Clock) -> Array:
        """ε, here and now."""
        visits = self.visits(state, observation) if counts_visits(self.epsilon) else None
        return current(self.epsilon, clock, visits)

    def visits(self, state: Any, observation: Array) -> Array:
        """How often the observation's values have been updated."""
        raise InputError(
            f"{type(self).__name__} counts no visits; give epsilon a schedule by step or episode"
        )


class Deferring(Learner):
    """A learner that stores steps and still owes updates when an episode ends.

    The engine then calls `look_back` for each of the `backlog` steps from last to first, `catch_up` for
    each from first to last, and `end_episode`. Leaving these loops to the engine lets it batch them.
    """

    @property
    def span(self) -> ArrayLike:
        """The most steps that it ever needs to hold at once."""
        raise NotImplementedError

    def reserve(self, state: Any, observation: Array, capacity: int) -> Any:
        """`state` with room for `capacity` steps, a power of two."""
        raise NotImplementedError

    def backlog(self, state: Any) -> Array:
        """The number of steps that are owed an update."""
        raise NotImplementedError

    def look_back(self, state: Any, index: Array) -> Any:
        """Work out the return from the `index`-th owed step."""
        raise NotImplementedError

    def catch_up(self, state: Any, index: Array, clock: Clock) -> Any:
        """Make the `index`-th owed update."""
        raise NotImplementedError
