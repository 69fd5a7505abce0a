"""Update rules, which turn a TD error and a trace into a change of the weights."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.probing import paths_to_equations, used_by
from jaxtd.estimates.vectors import Weights
from jaxtd.parts import Part, is_traced, number, overrides
from jaxtd.schedules import Schedule


class UpdateRule(Part):
    """How an error moves the weights, in place of w ← w + α δ z. A learner takes one as its `optimizer`.

    Define `limit`, or `update` with `init` for any numbers that it keeps. Those two are given one array of
    weights at a time, or all as one vector if `update` sums over them. Set `lazy = True` if, wherever x is 0,
    `update` only moves the weight and its numbers by fixed multiples of δ z. A step on a table or tiles then
    costs no more for there being many weights.
    """

    lazy: ClassVar[bool] = False

    def init(self, weights: Array, alpha: ArrayLike) -> Any:
        """The numbers that it keeps for these weights: arrays of their shape, in any pytree."""
        return None

    def limit(self, alpha: ArrayLike, error: ArrayLike, size: ArrayLike) -> ArrayLike:
        """The error that `update` is given, from α, δ and ‖z‖₁ over all the weights."""
        return error

    def update(
        self, numbers: Any, alpha: ArrayLike, error: ArrayLike, trace: Array, gradient: Array
    ) -> tuple[Array, Any]:
        """The weights' change and their new numbers, from α, δ, z and x. Without a trace, z is x."""
        return trace * error * alpha, numbers

    def init_all(self, weights: Weights, alpha: ArrayLike) -> Any:
        """`init`, for all the weights."""
        return [self.init(array, alpha) for array in self._arrays(weights)[0]]

    def update_all(
        self,
        numbers: Any,
        alpha: ArrayLike,
        error: ArrayLike,
        trace: Weights,
        gradient: Weights,
        weights: Weights,
    ) -> tuple[Weights, Any]:
        """`update`, for all the weights. A rule that needs the weights themselves overrides this."""
        (traces, rebuild), (gradients, _) = self._arrays(trace), self._arrays(gradient)
        arrays = zip(numbers, traces, gradients, strict=True)
        changes, numbers = zip(*(self.update(own, alpha, error, z, x) for own, z, x in arrays), strict=True)
        return rebuild(changes), list(numbers)

    def follow(
        self, numbers: Any, alpha: ArrayLike, direction: Weights, weights: Weights
    ) -> tuple[Weights, Any]:
        """`update_all` for a direction that is not an error times a trace, as in gradient TD."""
        refuse_direction(self)

    @property
    def takes_plain_steps(self) -> bool:
        """Whether it changes nothing but the error."""
        return not (overrides(self, "update", UpdateRule) or overrides(self, "update_all", UpdateRule))

    @property
    def reads_gradient(self) -> bool:
        """Whether it may need x beside a trace."""
        return not self.takes_plain_steps

    def steps_sparsely(self, alpha: ArrayLike | Schedule) -> bool:
        """Whether weights whose features are not active can wait for their steps."""
        return self.takes_plain_steps or (self.lazy and not isinstance(alpha, Schedule))

    def follows_schedules(self) -> bool:
        """Whether its steps read α, rather than only start from it."""

        def step(alpha: Array) -> Any:
            ones = jnp.ones(1)
            return self.update_all(self.init_all(ones, 1.0), alpha, 1.0, ones, ones, ones)

        return used_by(step, jnp.ones(())) is not None

    def validate(self) -> None:
        if self.lazy and not is_traced(self) and not _is_lazy(self):
            raise InputError(
                f"{type(self).__name__} is not lazy: where x is 0, two steps differ from one with their "
                "summed δ z; leave out `lazy = True`"
            )

    def _arrays(self, vector: Weights) -> tuple[list[Array], Callable[[Any], Weights]]:
        """The arrays that `update` takes in turn, and the way back from arrays like those."""
        arrays, structure = jax.tree.flatten(vector)
        if len(arrays) == 1 or not self._mixes_weights(arrays[0]):
            return arrays, lambda arrays: jax.tree.unflatten(structure, arrays)
        whole, unravel = ravel_pytree(vector)
        return [whole], lambda arrays: unravel(arrays[0])

    def _mixes_weights(self, like: Array) -> bool:
        traced = jax.make_jaxpr(lambda a, x: self.update(self.init(x, a), a, a, x, x))(jnp.ones(()), like)
        operations = (path[-1].primitive.name for path in paths_to_equations(traced.jaxpr))
        return any(name.startswith(("reduce_", "dot_", "arg", "cum", "sort")) for name in operations)


class ObGD(UpdateRule):
    """Overshooting-bounded steps: w ← w + α δ z / max(1, α κ max(1, |δ|) ‖z‖₁).

    Elsayed, Vasan and Mahmood (2024), Streaming deep reinforcement learning finally works.

    Args:
        kappa: κ. A larger one bounds the step more tightly.
    """

    kappa: float = number(2.0, low=0)

    def limit(self, alpha: ArrayLike, error: ArrayLike, size: ArrayLike) -> ArrayLike:
        return error / jnp.maximum(1.0, alpha * self.kappa * jnp.maximum(1.0, jnp.abs(error)) * size)


class StepSizes(NamedTuple):
    """What TIDBD keeps for each weight."""

    beta: Array  # the logarithm of its step size, less that of α
    h: Array  # its recent changes


class TIDBD(UpdateRule):
    """A step size a for each weight, from α, which grows while the weight's updates agree in sign.

    From β = h = 0: β ← β + θ δ x h, a = α exp β, w ← w + a δ z, and
    h ← h max(0, 1 − a x z) + a δ z.

    Kearney, Veeriah, Travnik, Sutton and Pilarski (2018), TIDBD: adapting temporal-difference step-sizes
    through stochastic meta-descent.

    Args:
        theta: θ, the step size of β.
    """

    theta: float = number(0.01, low=0)

    lazy = True

    def init(self, weights: Array, alpha: ArrayLike) -> StepSizes:
        return StepSizes(jnp.zeros_like(weights), jnp.zeros_like(weights))

    def update(
        self, numbers: StepSizes, alpha: ArrayLike, error: ArrayLike, trace: Array, gradient: Array
    ) -> tuple[Array, StepSizes]:
        beta = numbers.beta + self.theta * error * gradient * numbers.h
        step_size = alpha * jnp.exp(beta)
        change = step_size * error * trace
        return change, StepSizes(
            beta, numbers.h * jnp.maximum(0.0, 1 - step_size * gradient * trace) + change
        )


def refuse_direction(rule: UpdateRule) -> NoReturn:
    """Raise `InputError` for an update that is not an error times a trace."""
    raise InputError(
        f"{type(rule).__name__} needs an update of the form δ z, which this learner does not make; use plain "
        "steps or an optax optimizer"
    )


def _is_lazy(rule: UpdateRule) -> bool:
    """Try the claim on weights that have been visited twice, with traces from small to large."""
    if type(rule) is TIDBD:  # It is known to be, and a sweep may build thousands.
        return True
    with jax.ensure_compile_time_eval():
        ones, traces = jnp.ones(4), jnp.array([1e-2, -0.5, 2.0, -300.0])
        numbers = rule.init(ones, 0.1)
        for error in 0.5, -0.25:
            numbers = rule.update(numbers, 0.1, error, ones, ones)[1]
        first, between = rule.update(numbers, 0.1, 0.5, traces, 0 * ones)
        second, after = rule.update(between, 0.1, -2.0, 0.75 * traces, 0 * ones)
        at_once = rule.update(numbers, 0.1, 1.0, -traces, 0 * ones)
        pairs = zip(jax.tree.leaves((first + second, after)), jax.tree.leaves(at_once), strict=True)
        return all(np.shape(a) == ones.shape and np.allclose(a, b, rtol=1e-4, atol=1e-7) for a, b in pairs)
