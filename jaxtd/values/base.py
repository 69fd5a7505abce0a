"""What a representation of values is."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.indexing import Index, Store
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import Part, is_traced

MAX_WEIGHTS = 100_000_000
Shape = tuple[int, ...]


class Representation(Part):
    """Values as a differentiable function of weights. Define `init` and `apply`.

    `outputs` is `()` for state values and `(A,)` for action values, and `output` indexes it. `context` is
    whatever `prepare` returned: by default, the environment's `Space`.
    """

    linear: ClassVar[bool] = False
    sparse: ClassVar[bool] = False  # The gradient is 1 at a few `entries` and 0 elsewhere.

    @property
    def step_gain(self) -> float:
        """About the least that a step moves a value, in multiples of a table's step."""
        return 1.0

    def resolve(self, space: Space) -> "Representation":
        """The representation to use on `space`."""
        return self

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        """Raise `InputError` if it cannot represent these values."""

    def prepare(self, space: Space, rng: Rng) -> Any:
        """What stays fixed through a run."""
        return space

    def init(self, context: Any, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Any:
        """The starting weights."""
        raise NotImplementedError

    def apply(self, context: Any, weights: Any, observation: Array) -> Array:
        """All of an observation's values, with shape `outputs`."""
        raise NotImplementedError

    def value(self, context: Any, weights: Any, observation: Array, output: Index) -> Array:
        """One of them."""
        values = self.apply(context, weights, observation)
        # The gradient of an indexed read would be a scatter, with which runs cannot step together.
        return jnp.where(jnp.arange(len(values)) == output[0], values, 0).sum() if output else values

    def gradient(self, context: Any, weights: Any, observation: Array, output: Index) -> Any:
        """The gradient of `value`, shaped like the weights."""
        if not self.sparse:
            return jax.grad(self.value, argnums=1)(context, weights, observation, output)
        marks = Store(jnp.zeros(weights.size))
        for position in self.positions(context, weights.shape, observation, output):
            marks = marks.set((position,), 1.0)
        return marks.value.reshape(weights.shape)

    def entries(self, context: Any, observation: Array, output: Index) -> list[Index]:
        """For a sparse representation, the distinct weights whose sum is `value`."""
        raise NotImplementedError

    def positions(self, context: Any, shape: Shape, observation: Array, output: Index) -> list[Any]:
        """Where the `entries` lie once weights of this `shape` are flattened."""
        columns = math.prod(shape[1:])
        return [row * columns + sum(column) for row, *column in self.entries(context, observation, output)]


def random_mask(rng: Rng, shape: tuple[int, int], chosen: int) -> Array:
    """Flags of this `shape`, with exactly `chosen` in each column set, at random."""

    # Selection sampling needs no sort: each flag is set with probability (still wanted) / (still to come).
    def choose(wanted: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        draws, to_come = inputs
        is_set = draws * to_come < wanted
        return wanted - is_set.astype(jnp.float32), is_set

    rows, columns = shape
    inputs = jax.random.uniform(rng.key, shape, jnp.float32), jnp.arange(rows, 0, -1, dtype=jnp.float32)
    return jax.lax.scan(choose, jnp.full(columns, chosen, jnp.float32), inputs)[1]


def traced_result(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes and types of what a user's `function` returns when it is traced."""
    if not callable(function):
        raise InputError(f"{name} must be a function, not {function!r}")
    try:
        return jax.eval_shape(function, *arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"{name} needs a traced value as a Python or NumPy one; use jax.numpy, and jnp.where for `if`"
        ) from error


def require_states(representation: Representation, space: Space) -> int:
    """The number of states, for a representation that needs them numbered."""
    if space.num_states is None:
        raise InputError(
            f"{type(representation).__name__} needs numbered states, and this environment's observations are "
            'vectors; use values = "tiles", "fourier" or "mlp"'
        )
    return space.num_states


def require_size(
    representation: Representation, features: int, outputs: Shape, advice: str = "make it coarser"
) -> None:
    """Refuse more weights than a run can hold."""
    if features * max(outputs, default=1) > MAX_WEIGHTS:
        raise InputError(
            f"{type(representation).__name__} would have over {MAX_WEIGHTS:,} weights here; {advice}"
        )


def require_zero_start(reason: str, initial_value: float) -> None:
    """Refuse an `initial_value` that no choice of weights is known to give."""
    if not is_traced(initial_value) and initial_value != 0:
        raise InputError(f"initial_value = {initial_value} cannot be met, because {reason}; leave it at 0")
