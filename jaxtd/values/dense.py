"""Values that are linear in a dense vector of features."""

import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core import waves
from jaxtd.core.compiling import computed_once
from jaxtd.core.indexing import Index, pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import field, integer, is_traced
from jaxtd.values.base import (
    Representation,
    Shape,
    random_mask,
    require_size,
    require_states,
    require_zero_start,
    traced_result,
)
from jaxtd.values.bounds import Bounded

MAX_BASIS_FUNCTIONS = 100_000


class Dense(Representation):
    """wᵀx(s), with a column of weights for each action."""

    linear = True

    def encode(self, context: Any, observation: Array) -> Array:
        """The features x(s) [F]."""
        raise NotImplementedError

    def apply(self, context: Any, weights: Array, observation: Array) -> Array:
        features = self.encode(context, observation)
        return jnp.sum(jnp.expand_dims(features, range(1, weights.ndim)) * weights, axis=0)

    def gradient(self, context: Any, weights: Array, observation: Array, output: Index) -> Array:
        features = self.encode(context, observation)
        if not output:
            return features
        return jnp.where((jnp.arange(weights.shape[1]) == output[0])[None, :], features[:, None], 0.0)


def _check_matrix(name: str, value: Any) -> np.ndarray:
    try:
        matrix = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of numbers of equal length, a row for each state") from None
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be finite numbers with shape [states, features], not {matrix.shape}")
    return matrix


class Features(Dense):
    """A feature matrix with a row for each state: yours, or by default the environment's own."""

    matrix: Any = field(None, check=_check_matrix)

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        matrix, states = self._matrix(space), require_states(self, space)
        if matrix is None:
            raise InputError("this environment has no features of its own; give matrix, a row for each state")
        if len(matrix) != states:
            raise InputError(f"matrix has {len(matrix)} rows, and the environment has {states} states")
        if self._prescribed(space):
            require_zero_start("the environment prescribes its starting weights", initial_value)
        elif not is_traced(matrix):
            sums = np.sum(matrix, axis=1)
            if sums[0] == 0 or not np.allclose(sums, sums[0]):
                require_zero_start(
                    "the rows of the feature matrix do not share one non-zero sum", initial_value
                )

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        row = jnp.asarray(self._matrix(context))[0]
        if self._prescribed(context):
            weights = jnp.asarray(context.initial_weights, float)
        else:
            weights = jnp.full(len(row), initial_value / jnp.where(row.sum() == 0, 1.0, row.sum()), float)
        return _in_every_column(weights, outputs)

    def encode(self, context: Space, observation: Array) -> Array:
        return pick(self._matrix(context), observation).astype(float)

    def _matrix(self, space: Space) -> Any:
        return space.features if self.matrix is None else self.matrix

    def _prescribed(self, space: Space) -> bool:
        return self.matrix is None and space.initial_weights is not None


class FeatureFunction(Dense):
    """Your own `function(observation)`, which returns a vector of features."""

    function: Callable[[Array], Array]

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_zero_start("nothing is known of your features' sum", initial_value)
        if not callable(self.function):
            raise InputError(f"function must be a function of the observation, not {self.function!r}")
        if len(shape := self._shape(space)) != 1 or shape == (0,):
            raise InputError(f"function must return a vector of features, not an array of shape {shape}")

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        return jnp.zeros((*self._shape(context), *outputs))

    def encode(self, context: Space, observation: Array) -> Array:
        return jnp.asarray(self.function(observation), float)

    def _shape(self, space: Space) -> Shape:
        return traced_result("function", self.encode, space, space.blank_observation()).shape


class RandomBinary(Dense):
    """For each state, `features` binary features with `active` of them on, drawn anew for each seed."""

    features: int = integer(6, low=1, high=10_000)
    active: int = integer(3, low=1)

    def validate(self) -> None:
        if self.active > self.features:
            raise InputError(f"active = {self.active} exceeds features = {self.features}; lower it")

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_size(self, self.features * require_states(self, space), ())

    def prepare(self, space: Space, rng: Rng) -> Array:
        return random_mask(rng, (self.features, require_states(self, space)), self.active).T.astype(float)

    def init(self, context: Array, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        return jnp.full((self.features, *outputs), initial_value / self.active, float)

    def encode(self, context: Array, observation: Array) -> Array:
        return pick(context, observation)


class Basis(Bounded, Dense):
    """A function of the position in [0, 1]ᴰ for each vector c in {0, …, order}ᴰ. The first is constant."""

    order: int = integer(5)

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        self.check_bounds(space)
        if (self.order + 1) ** space.dimensions > MAX_BASIS_FUNCTIONS:
            raise InputError(
                f"order = {self.order} makes over {MAX_BASIS_FUNCTIONS:,} features here; lower it"
            )

    def init(self, context: Space, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Array:
        constant = np.arange(len(self.coefficients(context))) == 0
        return _in_every_column(jnp.where(constant, jnp.asarray(initial_value, float), 0.0), outputs)

    def position(self, space: Space, observation: Array) -> Array:
        """The observation in [0, 1]ᴰ. Past bounds that the user chose, it counts as on them."""
        position = space.position(observation)
        return jnp.clip(position, 0, 1) if self._corners else position

    def coefficients(self, space: Space) -> np.ndarray:
        """The vectors c [F, D]."""
        return np.array(list(itertools.product(range(self.order + 1), repeat=space.dimensions)), np.float32)


class Polynomials(Basis):
    """The polynomial basis: every product of the position's components, each to a power up to `order`."""

    def encode(self, context: Space, observation: Array) -> Array:
        powers = self.position(context, observation)[None, :] ** self.coefficients(context)
        return computed_once(jnp.prod(powers, axis=1))


class Fourier(Basis):
    """The Fourier cosine basis, cos(π c·position), with each entry of c up to `order`."""

    def encode(self, context: Space, observation: Array) -> Array:
        angles = jnp.sum(self.position(context, observation)[None, :] * self.coefficients(context), 1)
        return computed_once(waves.cos(jnp.pi * angles))


def _in_every_column(weights: Array, outputs: Shape) -> Array:
    return jnp.broadcast_to(weights[:, None], (len(weights), *outputs)) if outputs else weights
