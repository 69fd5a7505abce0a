"""Random numbers as parts receive them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_GENERATOR = "threefry2x32"  # Named, so that a user's default generator cannot change a run.
_ROTATIONS = (17, 29, 16, 24), (13, 15, 26, 6)
_PARITY = 0x1BD11BDA


class Rng(NamedTuple):
    """One fresh draw of 64 random bits, usable directly or as a `jax.random` key.

    The engine makes draws in bulk. `uniform` costs next to nothing; `key` serves any distribution.
    """

    bits: Array  # uint32[2]

    @classmethod
    def from_seed(cls, seed: ArrayLike) -> "Rng":
        """The draw that a seed from 0 to 2³² − 1 starts from."""
        words = jnp.stack([jnp.uint32(0), jnp.asarray(seed, jnp.uint32)])
        return cls(words).fold_in(0)

    @property
    def key(self) -> Array:
        """A key for `jax.random`."""
        return jax.random.wrap_key_data(self.bits, impl=_GENERATOR)

    def fold_in(self, counter: ArrayLike) -> "Rng":
        """An independent draw for each value of `counter`."""
        first, second = _threefry(*self.bits, jnp.asarray(counter, jnp.uint32))
        return Rng(jnp.where(jnp.arange(2) == 0, first, second))  # `stack` would compute the hash twice.

    def uniform(self, which: int = 0) -> Array:
        """The first (0) or second (1) of two independent numbers in [0, 1)."""
        return (self.bits[which] >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


@jax.jit
def _threefry(first: Array, second: Array, counter: Array) -> tuple[Array, Array]:
    """`jax.random.fold_in`, bit for bit. JAX's is a loop on CPUs; written out, it is one vector kernel."""
    keys = first, second, first ^ second ^ _PARITY
    x, y = first, second + counter
    for block in range(1, 6):
        for turn in _ROTATIONS[block % 2]:
            x += y
            y = x ^ ((y << turn) | (y >> (32 - turn)))
        x, y = x + keys[block % 3], y + keys[(block + 1) % 3] + block
    return x, y
