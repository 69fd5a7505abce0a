"""A seed's random numbers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.rng import Rng


class Draws(NamedTuple):
    """The random numbers of one step."""

    env: Rng
    act: Rng
    learn: Rng


class Streams(NamedTuple):
    """A seed's independent sources of randomness. Each is read by step or by episode number."""

    env: Rng
    act: Rng
    learn: Rng
    reset: Rng
    first_act: Rng
    init: Rng

    @classmethod
    def of(cls, seed: Array) -> "Streams":
        """The streams of `seed`."""
        drawn = jax.vmap(Rng.from_seed(seed).fold_in)(jnp.arange(len(cls._fields), dtype=jnp.uint32))
        return cls(*map(Rng.of_bits, drawn.bits))

    def at(self, step: Array, laps: Array | None = None) -> Draws:
        """The random numbers of one step. Each lap of the 32-bit counter reads streams of its own."""
        streams = self.env, self.act, self.learn
        return Draws(
            *((rng if laps is None else Rng.of_bits(rng.bits ^ laps)).fold_in(step) for rng in streams)
        )
