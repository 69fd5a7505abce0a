"""Values from an Equinox or Flax module."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.parts import choice, field
from jaxtd.values.base import Representation, Shape, require_states, require_zero_start
from jaxtd.values.libraries import adapt


class _Context(NamedTuple):
    space: Space
    rng: Rng  # The trained arrays come from the same draw as the fixed ones.
    fixed: Any


class Module(Representation):
    """An Equinox or Flax `module`, or a function from a key to one, which gives each seed its own weights.

    A learner's `values` takes a module as it is. Wrap it in this to choose its `label`, or its `inputs`: the
    observation as one vector, its position, a state's one-hot vector, or the observation in the task's
    `"original"` shape, such as an image or a dictionary.
    """

    module: Any = field(static=True, check=adapt)
    inputs: str = choice("observation", "position", "one_hot", "original")
    label: str | None = None

    def check(self, space: Space, outputs: Shape, initial_value: float) -> None:
        require_zero_start("your module sets its own starting weights", initial_value)
        if outputs == (1,):
            raise InputError(
                "a module's single output is a state's value; with one action, learn state values"
            )
        name, given = self.module.__name__, jax.eval_shape(self._encode, space, space.blank_observation())

        def start() -> tuple[Any, Any]:
            trained, fixed = self._arrays(space, Rng.from_seed(0))
            return trained, self.module.call(trained, fixed, jax.tree.map(jnp.zeros_like, given))

        try:
            trained, found = jax.eval_shape(start)
        except InputError:
            raise
        except Exception as error:  # Each library has its own, for a wrong shape or a missing key.
            choices = "observation", "position", "one_hot" if space.num_states else "original"
            others = " or ".join(f'inputs="{each}"' for each in choices if each != self.inputs)
            shapes = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", given)
            raise InputError(
                f"{name} fails when called on just one {shapes} "
                f"({error}); make it take that, or use values.Module(module=..., {others})"
            ) from error
        if (shape := jax.tree.map(jnp.shape, found)) not in (outputs, outputs or (1,)):
            raise InputError(f"{name} must return one array of shape {outputs} for this learner, not {shape}")
        if not jax.tree.leaves(trained):
            raise InputError(f"{name} has no parameters to learn")

    def prepare(self, space: Space, rng: Rng) -> _Context:
        return _Context(space, rng, self._arrays(space, rng)[1])

    def init(self, context: _Context, outputs: Shape, initial_value: ArrayLike, rng: Rng) -> Any:
        trained, _ = self._arrays(context.space, context.rng)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), trained)

    def apply(self, context: _Context, weights: Any, observation: Array) -> Array:
        output = self.module.call(weights, context.fixed, self._encode(context.space, observation))
        return jnp.asarray(output, float).squeeze()

    def _arrays(self, space: Space, rng: Rng) -> tuple[Any, Any]:
        return self.module.arrays(rng.key, self._encode(space, space.blank_observation()))

    def _encode(self, space: Space, observation: Array) -> Any:
        if self.inputs == "original":
            return space.original(observation)
        if self.inputs == "one_hot":
            return jax.nn.one_hot(observation, require_states(self, space))
        return space.position(observation) if self.inputs == "position" else observation
