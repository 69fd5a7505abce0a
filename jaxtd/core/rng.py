"""Random numbers as parts receive them."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError

_GENERATOR = "threefry2x32"  # Named, so that a user's default generator cannot change a run.
_ROTATIONS = (17, 29, 16, 24), (13, 15, 26, 6)
_PARITY = 0x1BD11BDA


class Rng:
    """One fresh draw of 64 random bits, usable directly or as a `jax.random` key, and made from one.

    The engine makes draws in bulk. `uniform` costs next to nothing; `key` serves any distribution.
    """

    bits: Array  # uint32[2]

    def __init__(self, bits: Array) -> None:
        is_key = isinstance(bits, Array) and jnp.issubdtype(bits.dtype, jax.dtypes.prng_key)
        words = jax.random.key_data(bits) if is_key else bits
        if getattr(words, "dtype", None) != jnp.uint32 or words.shape[-1:] not in ((2,), (4,)):
            raise InputError(
                f"rng must be a jax.random key, such as jax.random.key(0), or a jaxtd.Rng, not {bits!r}"
            )
        words = jax.random.bits(bits, (2,), jnp.uint32) if words.shape[-1] == 4 else jnp.asarray(words)
        # A key straight from a seed is just 0 and that seed, and has yet to be made random.
        hashed = jnp.stack(_threefry(words[..., 0], words[..., 1], jnp.uint32(0)), axis=-1)
        self.bits = jnp.where(words[..., :1] == 0, hashed, words)

    @classmethod
    def of(cls, rng: "Rng | Array") -> "Rng":
        """`rng` itself, or the draw of a `jax.random` key."""
        return rng if isinstance(rng, Rng) else cls(rng)

    @classmethod
    def of_bits(cls, bits: Array) -> "Rng":
        """The draw with just these bits, which must be random already."""
        rng = object.__new__(cls)
        rng.bits = bits
        return rng

    @classmethod
    def from_seed(cls, seed: ArrayLike) -> "Rng":
        """The draw that a seed from 0 to 2³² − 1 starts from."""
        words = jnp.stack([jnp.uint32(0), jnp.asarray(seed, jnp.uint32)])
        return cls.of_bits(words).fold_in(0)

    @property
    def key(self) -> Array:
        """A key for `jax.random`."""
        return jax.random.wrap_key_data(self.bits, impl=_GENERATOR)

    def fold_in(self, counter: ArrayLike) -> "Rng":
        """An independent draw for each value of `counter`."""
        first, second = _threefry(*self.bits, jnp.asarray(counter, jnp.uint32))
        # `stack` would compute the hash twice.
        return Rng.of_bits(jnp.where(jnp.arange(2) == 0, first, second))

    def uniform(self, which: int = 0) -> Array:
        """The first (0) or second (1) of two independent numbers in [0, 1)."""
        return (self.bits[which] >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24

    def __repr__(self) -> str:
        return f"Rng({self.bits!r})"


jax.tree_util.register_pytree_node(Rng, lambda rng: ((rng.bits,), None), lambda _, bits: Rng.of_bits(*bits))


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
