"""A seed's random numbers."""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.indexing import select
from jaxtd.core.rng import Rng
from jaxtd.schedules import Clock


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
    metrics: Rng

    @classmethod
    def of(cls, seed: Array) -> "Streams":
        """The streams of `seed`."""
        return cls.of_words(cls.words(seed))

    @classmethod
    def words(cls, seed: Array) -> Rng:
        """The streams of `seed` as one batch, which is less to store and to compile."""
        return jax.vmap(Rng.from_seed(seed).fold_in)(jnp.arange(len(cls._fields), dtype=jnp.uint32))

    @classmethod
    def of_words(cls, words: Rng) -> "Streams":
        """The streams in a batch, whose last axis tells them apart."""
        return cls(*(jax.tree.map(itemgetter((..., index)), words) for index in range(len(cls._fields))))

    def at(self, step: Array, laps: Array | None = None) -> Draws:
        """The random numbers of one step. Each lap of the 32-bit counter reads streams of its own."""
        return Draws(*(_on_lap(rng, laps).fold_in(step) for rng in (self.env, self.act, self.learn)))

    def to_act(self, opening: Array, clock: Clock, episode: Array) -> Rng:
        """In one hash, the draw for the action `opening` an episode, or else for the one after this step."""
        stream = select(opening, self.first_act, _on_lap(self.act, clock.laps))
        return stream.fold_in(jnp.where(opening, episode, clock.step))


def _on_lap(stream: Rng, laps: Array | None) -> Rng:
    return stream if laps is None else jax.tree.map(lambda word: word ^ laps, stream)
