"""Values from a differentiable function of any form."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.compiling import computed_once
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import choice, integer
from jaxtd.values.base import Representation, Shape, require_size, require_zero_start, traced_result


class Network(Representation):
    """Your own `forward(params, observation)`, with parameters from `initialize(key)`.

    It returns a scalar for state values, and a vector [A] for action values.
    """

    initialize: Callable[[Array], Any]
    forward: Callable[[Any, Array], Array]

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_zero_start("your network sets its own starting weights", initial_value)
        weights = traced_result("initialize", self.initialize, Rng.from_seed(0).key)
        if not all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(weights)):
            raise InputError("initialize must return arrays of floats; write 0.0, not 0")
        found = traced_result("forward", self.forward, weights, space.blank_observation())
        if (shape := jax.tree.map(lambda leaf: leaf.shape, found)) != outputs:
            raise InputError(
                f"forward must return one array of shape {outputs} for this learner, not {shape}"
            )

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Any:
        return self.initialize(rng.key)

    def apply(self, context: Space, weights: Any, observation: Array) -> Array:
        return self.forward(weights, observation)


class MLP(Representation):
    """A multilayer perceptron on the observation's position, with `depth` hidden layers of `width` units."""

    width: int = integer(32, low=1)
    depth: int = integer(1, low=1, high=64)
    activation: str = choice("tanh", "relu")

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_size(self, self.width * (space.dimensions + self.width * (self.depth - 1)), ())

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> dict[str, Any]:
        sizes = itertools.pairwise([context.dimensions, *[self.width] * self.depth])
        hidden = []
        for layer, (inputs, units) in enumerate(sizes):
            # The last row is the bias. Drawing it too spreads the units over a low-dimensional input.
            drawn = jax.random.normal(rng.fold_in(layer).key, (inputs + 1, units)) / inputs**0.5
            hidden.append({"weight": drawn[:-1], "bias": drawn[-1]})
        # With zero weights in the last layer, every value starts at exactly `initial_value`.
        last = {"weight": jnp.zeros((self.width, *outputs)), "bias": jnp.full(outputs, initial_value, float)}
        return {"hidden": hidden, "last": last}

    def apply(self, context: Space, weights: dict[str, Any], observation: Array) -> Array:
        activity = 2 * context.position(observation) - 1
        for layer in weights["hidden"]:
            activity = computed_once(getattr(jax.nn, self.activation)(_affine(layer, activity)))
        return _affine(weights["last"], activity)


def _affine(layer: dict[str, Array], inputs: Array) -> Array:
    # Each run has its own weights and one input, so there is no matrix product worth a library call.
    weight = layer["weight"]
    return jnp.sum(jnp.expand_dims(inputs, range(1, weight.ndim)) * weight, axis=0) + layer["bias"]
