"""Values from a differentiable function of any form."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_number
from jaxtd.core.compiling import current_target
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import choice, field, integer
from jaxtd.values.base import (
    Representation,
    Shape,
    random_mask,
    require_size,
    require_zero_start,
    traced_result,
)

_LAYER_NORM_EPSILON = 1e-5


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
    """A multilayer perceptron on the observation's position, with `depth` hidden layers of `width` units.

    `layer_norm` standardises each hidden layer before its `activation`, with no gain or shift to learn.
    `sparsity` is the share of each hidden unit's weights that start at 0; it keeps at least one. As in
    Elsayed, Vasan and Mahmood (2024), the rest are then uniform within ±1 / √inputs, and biases start at 0.
    """

    width: int = integer(32, low=1)
    depth: int = integer(1, low=1, high=64)
    activation: str = choice("tanh", "relu", "leaky_relu")
    layer_norm: bool = False
    sparsity: float = field(0.0, static=True, check=partial(check_number, low=0, high=1))

    @property
    def step_gain(self) -> float:
        return max(1.0, self.width / 4)  # Each unit adds the square of its activity.

    def validate(self) -> None:
        if self.layer_norm and self.width == 1:
            raise InputError("layer_norm makes a single unit 0 whatever its input; raise width")

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_size(self, self.width * (space.dimensions + self.width * (self.depth - 1)), ())

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> dict[str, Any]:
        sizes = [context.dimensions, *[self.width] * (self.depth - 1)]
        hidden = [self._hidden_layer(inputs, rng.fold_in(layer)) for layer, inputs in enumerate(sizes)]
        # With zero weights in the last layer, every value starts at exactly `initial_value`.
        last = {"weight": jnp.zeros((self.width, *outputs)), "bias": jnp.full(outputs, initial_value, float)}
        return {"hidden": hidden, "last": last}

    def apply(self, context: Space, weights: dict[str, Any], observation: Array) -> Array:
        activity = 2 * context.position(observation) - 1
        for layer in weights["hidden"]:
            sums = _affine(layer, activity)
            if self.layer_norm:
                centred = sums - sums.mean()
                sums = centred * jax.lax.rsqrt(jnp.mean(centred**2) + _LAYER_NORM_EPSILON)
            activity = getattr(jax.nn, self.activation)(sums)
        return _affine(weights["last"], activity)

    def _hidden_layer(self, inputs: int, rng: Rng) -> dict[str, Array]:
        # Always in float32, so that a seed starts from the same weights with and without x64.
        if not self.sparsity:
            # The last row is the bias. Drawing it too spreads the units over a low-dimensional input.
            drawn = jax.random.normal(rng.key, (inputs + 1, self.width), jnp.float32) / inputs**0.5
            return {"weight": drawn[:-1].astype(float), "bias": drawn[-1].astype(float)}
        drawn = jax.random.uniform(rng.key, (inputs, self.width), jnp.float32, -1, 1) / inputs**0.5
        zeros = math.ceil(round(self.sparsity * inputs, 6))
        is_kept = random_mask(rng.fold_in(1), drawn.shape, max(inputs - zeros, 1))
        return {"weight": jnp.where(is_kept, drawn, 0).astype(float), "bias": jnp.zeros(self.width)}


def _affine(layer: dict[str, Array], inputs: Array) -> Array:
    weight = layer["weight"]
    if current_target() != "accelerator":
        return inputs @ weight + layer["bias"]
    # Each run has its own weights and one input, so there is no matrix product worth a launch of its own.
    return jnp.sum(jnp.expand_dims(inputs, range(1, weight.ndim)) * weight, axis=0) + layer["bias"]
