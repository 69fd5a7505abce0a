"""How a learner's action values become its actions."""

from typing import Any, Self

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import check_number
from jaxtd.core.rng import Rng
from jaxtd.kernels import epsilon_greedy, sample_categorical, sample_epsilon_greedy, softmax
from jaxtd.parts import Part, is_traced
from jaxtd.schedules import Clock, Schedule, current, scheduled


class Policy(Part):
    """A rule from action values to actions. Define `probabilities`.

    A field made with `jaxtd.schedules.scheduled` holds its present value whenever these methods are called.
    """

    def probabilities(self, q: Array, legal: Array | None) -> Array:
        """π(· | s) [A], from the state's action values. It is zero where `legal` is false."""
        raise NotImplementedError(f"{type(self).__name__} must define `probabilities(self, q, legal)`")

    def sample(self, q: Array, legal: Array | None, rng: Rng) -> Array:
        """An action drawn from `probabilities`."""
        return sample_categorical(self.probabilities(q, legal), rng.uniform(0))

    def at(self, clock: Clock, visits: ArrayLike | None = None) -> Self:
        """This policy, with its schedules' present values in their place."""
        return jax.tree.map(
            lambda rate: current(rate, clock, visits), self, is_leaf=lambda node: isinstance(node, Schedule)
        )


class EpsilonGreedy(Policy):
    """With probability ε any legal action, and otherwise a best one, with ties broken at random."""

    epsilon: Any = scheduled(0.1, high=1)

    def validate(self) -> None:
        if isinstance(self.epsilon, Schedule) and not is_traced(self.epsilon):
            check_number("epsilon's start", self.epsilon.start, 0, 1)
            check_number("epsilon's end", self.epsilon.end, 0, 1)

    def probabilities(self, q: Array, legal: Array | None) -> Array:
        return epsilon_greedy(q, self.epsilon, legal)

    def sample(self, q: Array, legal: Array | None, rng: Rng) -> Array:
        return sample_epsilon_greedy(q, self.epsilon, rng.uniform(0), rng.uniform(1), legal)


class Softmax(Policy):
    """Legal actions in proportion to exp(q / temperature). At temperature 0 it is greedy."""

    temperature: Any = scheduled(1.0)

    def probabilities(self, q: Array, legal: Array | None) -> Array:
        return softmax(q, self.temperature, legal)


class TaskPolicy(Policy):
    """The task's own fixed policy, which `TD` then evaluates: by state, or by action if `per_action`.

    If `off_policy`, the actions come from the task's behaviour policy.
    """

    per_action: bool = False
    off_policy: bool = False


POLICIES: dict[str, type[Policy]] = {"epsilon_greedy": EpsilonGreedy, "softmax": Softmax}
