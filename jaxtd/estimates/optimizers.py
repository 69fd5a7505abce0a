"""Optax optimizers as update rules, so that their numbers can be swept, and every rule's name."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_choice, check_flag, check_number
from jaxtd.estimates.rules import TIDBD, ObGD, UpdateRule
from jaxtd.estimates.vectors import Weights, scaled
from jaxtd.parts import field, is_traced

_DECAYS = {"b1", "b2", "b3", "decay", "momentum", "rho"}
_RULES: dict[str, type[UpdateRule]] = {"obgd": ObGD, "tidbd": TIDBD}


class Optimizer(UpdateRule):
    """An optax optimizer whose learning rate is the learner's α. Build one with `optimizer`."""

    factory: Callable[..., Any]
    numbers: dict[str, Any] = field()
    choices: tuple[tuple[str, Any], ...] = field(static=True)

    reads_gradient = False

    def build(self, learning_rate: ArrayLike) -> Any:
        """The optax transformation."""
        return self.factory(learning_rate=learning_rate, **self.numbers, **dict(self.choices))

    def init_all(self, weights: Weights, alpha: ArrayLike) -> Any:
        return self.build(alpha).init(weights)

    def update_all(
        self,
        numbers: Any,
        alpha: ArrayLike,
        error: ArrayLike,
        trace: Weights,
        gradient: Weights,
        weights: Weights,
    ) -> tuple[Weights, Any]:
        return self.follow(numbers, alpha, scaled(error, trace), weights)

    def follow(
        self, numbers: Any, alpha: ArrayLike, direction: Weights, weights: Weights
    ) -> tuple[Weights, Any]:
        return self.build(alpha).update(scaled(-1.0, direction), numbers, weights)


def optimizer(factory: str | Callable[..., Any], /, **options: Any) -> UpdateRule:
    """An update rule by name, or any function from `learning_rate` and `options` to an optax transformation.

    Numbers among the options are traced, so they can be swept without compiling again.
    """
    if isinstance(factory, str) and factory in _RULES:
        return _RULES[factory](**options)

    import optax  # slow to import, and most studies do without it

    if isinstance(factory, str):
        factory = getattr(optax, check_choice("optimizer", factory, OPTIMIZERS))
    if not callable(factory):
        raise InputError(f"optimizer needs a name or a function such as optax.adam, not {factory!r}")
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    is_optax = any(factory is getattr(optax, name, None) for name in _NAMES.split())
    numbers, choices = {}, {}
    for key, value in options.items():
        if key == "learning_rate":
            raise InputError("an optimizer's learning_rate is the learner's alpha; set that instead")
        if not takes_any:
            check_choice("optimizer option", key, parameters)
        default = parameters[key].default if key in parameters else value
        if is_traced(value):
            numbers[key] = value
        elif isinstance(default, bool) and not callable(value):
            choices[key] = check_flag(key, value)
        elif isinstance(default, float) or (isinstance(value, Real) and not _is_discrete(value, default)):
            bounds = (0, 1 if key in _DECAYS else math.inf) if is_optax else ()
            numbers[key] = check_number(key, value, *bounds)
        else:
            choices[key] = value
    made = Optimizer(factory=factory, numbers=numbers, choices=tuple(sorted(choices.items())))
    try:
        jax.eval_shape(_first_update, made, jnp.ones(()), jnp.ones(1))
    except (TypeError, ValueError) as error:
        raise InputError(f"the optimizer cannot make an update with {options}: {error}") from error
    return made


def _is_discrete(value: Any, default: Any) -> bool:
    return isinstance(value, bool) or type(value) is type(default) is int


def _first_update(made: Optimizer, learning_rate: Array, weights: Array) -> Any:
    transformation = made.build(learning_rate)
    return transformation.update(weights, transformation.init(weights), weights)


def _named(name: str) -> Callable[..., UpdateRule]:
    def factory(**options: Any) -> UpdateRule:
        return optimizer(name, **options)

    factory.__doc__ = f"optax.{name}, with alpha as its learning rate and its other options by name."
    return factory


_NAMES = """sgd adam adamw adamax adamaxw nadam nadamw radam amsgrad adabelief adadelta adagrad adan rmsprop
    lamb lars lion novograd sign_sgd yogi"""
OPTIMIZERS: dict[str, Callable[..., UpdateRule]] = {
    **_RULES,
    **{name: _named(name) for name in _NAMES.split()},
}
