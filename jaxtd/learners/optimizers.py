"""Optax optimizers as parts, so that their numbers can be swept."""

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
from jaxtd.parts import Part, field, is_traced

_DECAYS = {"b1", "b2", "b3", "decay", "momentum", "rho"}


class Optimizer(Part):
    """An optax optimizer whose learning rate is the learner's α. Build one with `optimizer`."""

    factory: Callable[..., Any]
    numbers: dict[str, Any] = field()
    choices: tuple[tuple[str, Any], ...] = field(static=True)

    def build(self, learning_rate: ArrayLike) -> Any:
        """The optax transformation."""
        return self.factory(learning_rate=learning_rate, **self.numbers, **dict(self.choices))


def optimizer(factory: str | Callable[..., Any], /, **options: Any) -> Optimizer:
    """An optax optimizer by name, or any function from `learning_rate` and `options` to a transformation.

    Numbers among the options are traced, so they can be swept without compiling again.
    """
    import optax  # slow to import, and most studies do without it

    if isinstance(factory, str):
        factory = getattr(optax, check_choice("optimizer", factory, OPTIMIZERS))
    if not callable(factory):
        raise InputError(f"optimizer needs a name or a function such as optax.adam, not {factory!r}")
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    is_optax = any(factory is getattr(optax, name, None) for name in OPTIMIZERS)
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


def _named(name: str) -> Callable[..., Optimizer]:
    def factory(**options: Any) -> Optimizer:
        return optimizer(name, **options)

    factory.__doc__ = f"optax.{name}, with alpha as its learning rate and its other options by name."
    return factory


_NAMES = """sgd adam adamw adamax adamaxw nadam nadamw radam amsgrad adabelief adadelta adagrad adan rmsprop
    lamb lars lion novograd sign_sgd yogi"""
OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {name: _named(name) for name in _NAMES.split()}
