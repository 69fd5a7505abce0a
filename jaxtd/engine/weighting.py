"""Episode metrics under a budget in steps, where each step carries the score of its own episode.

That score is known only when the episode ends, which can be many records later. So a record is taken as four
numbers, and `resolve` completes them once the run is over.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxtd.engine.ledger import Sum

MEASURED = (4,)


class Weighted(NamedTuple):
    """The episodes that have ended since the last record."""

    scores: Sum  # each times its steps since that record
    first: Array  # the first one's score, which earlier records may be waiting for

    @classmethod
    def empty(cls) -> "Weighted":
        """No episodes."""
        return cls(Sum.zero(), jnp.zeros(()))

    def with_episode(self, score: Array, length: Array, recent_steps: Array) -> "Weighted":
        """With an episode of `length` steps that has just ended."""
        steps = jnp.minimum(length.astype(recent_steps.dtype), recent_steps)
        return Weighted(self.scores.plus(score * steps), jnp.where(steps == recent_steps, score, self.first))

    def measured(self, score: Array, length: Array, recent_steps: Array) -> Array:
        """A record, given the `score` and `length` so far of the episode under way."""
        ended = recent_steps - jnp.minimum(length.astype(recent_steps.dtype), recent_steps)
        return jnp.stack([self.scores.total / recent_steps, ended / recent_steps, self.first, score])


def resolve(measured: Array) -> Array:
    """Records [T, ...] from what was `measured` [T, 4, ...]. The last episode counts with what it has."""

    def earlier(waited_for: Array, record: Array) -> tuple[Array, Array]:
        known, share_ended, first, _ = record
        waiting = jnp.where(share_ended < 1, (1 - share_ended) * waited_for, 0.0)
        return jnp.where(share_ended > 0, first, waited_for), known + waiting

    return lax.scan(earlier, measured[-1, 3], measured, reverse=True)[1]
