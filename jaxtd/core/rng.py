"""Random numbers as parts receive them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.core.compiling import apart, current_target
from jaxtd.core.indexing import select

_GENERATOR = "threefry2x32"  # Named, so that a user's default generator cannot change a run.
_ROTATIONS = (17, 29, 16, 24), (13, 15, 26, 6)
_PARITY = 0x1BD11BDA


class Rng:
    """One fresh draw of 64 random bits, usable directly or as a `jax.random` key, and made from one.

    The engine makes draws in bulk. `uniform` costs next to nothing; `key` serves any distribution.
    """

    words: tuple[Array, Array]  # Kept apart, so that a batch of either is one plain vector.

    def __init__(self, bits: Array) -> None:
        is_key = isinstance(bits, Array) and jnp.issubdtype(bits.dtype, jax.dtypes.prng_key)
        words = jax.random.key_data(bits) if is_key else bits
        if getattr(words, "dtype", None) != jnp.uint32 or words.shape[-1:] not in ((2,), (4,)):
            raise InputError(
                f"rng must be a jax.random key, such as jax.random.key(0), or a jaxtd.Rng, not {bits!r}"
            )
        words = jax.random.bits(bits, (2,), jnp.uint32) if words.shape[-1] == 4 else jnp.asarray(words)
        # A key straight from a seed is just 0 and that seed, and has yet to be made random.
        first, second = words[..., 0], words[..., 1]
        self.words = select(first == 0, _threefry(first, second, jnp.uint32(0)), (first, second))

    @classmethod
    def of(cls, rng: "Rng | Array") -> "Rng":
        """`rng` itself, or the draw of a `jax.random` key."""
        return rng if isinstance(rng, Rng) else cls(rng)

    @classmethod
    def of_bits(cls, bits: Array) -> "Rng":
        """The draw with just these bits, which must be random already."""
        return cls._of_words(bits[..., 0], bits[..., 1])

    @classmethod
    def from_seed(cls, seed: ArrayLike) -> "Rng":
        """The draw that a seed from 0 to 2³² − 1 starts from."""
        return cls._of_words(jnp.uint32(0), jnp.asarray(seed, jnp.uint32)).fold_in(0)

    @property
    def bits(self) -> Array:
        """Its bits, as uint32[2]."""
        return jnp.stack(self.words, axis=-1)

    @property
    def key(self) -> Array:
        """A key for `jax.random`."""
        return jax.random.wrap_key_data(self.bits, impl=_GENERATOR)

    def fold_in(self, counter: ArrayLike) -> "Rng":
        """An independent draw for each value of `counter`."""
        arguments = *self.words, jnp.asarray(counter, jnp.uint32)
        if current_target() != "native":
            return Rng._of_words(*_threefry(*arguments))
        # A CPU kernel has one result, so each word would repeat the hash. A complex number holds both.
        packed = apart(_packed_threefry, "native")(*arguments)
        return Rng._of_words(
            *(lax.bitcast_convert_type(half, jnp.uint32) for half in (packed.real, packed.imag))
        )

    def uniform(self, which: int = 0) -> Array:
        """The first (0) or second (1) of two independent numbers in [0, 1)."""
        return (self.words[which] >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24

    def __repr__(self) -> str:
        return f"Rng({self.bits!r})"

    @classmethod
    def _of_words(cls, *words: Any) -> "Rng":
        rng = object.__new__(cls)
        rng.words = words
        return rng


jax.tree_util.register_pytree_node(Rng, lambda rng: (rng.words, None), lambda _, words: Rng._of_words(*words))


def _packed_threefry(first: Array, second: Array, counter: Array) -> Array:
    return lax.complex(
        *(lax.bitcast_convert_type(word, jnp.float32) for word in _threefry(first, second, counter))
    )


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
