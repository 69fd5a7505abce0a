"""Episode metrics under a budget in steps.

A record is the mean over the episodes that began and ended since the one before, or else the latest
episode's score. The episode that spans a record is left out, since long ones are the likelier to span it.
But the run's first episode, and one in which the agent is stuck, fill every record that they span.

Their score is known only when they end, which can be many records later. So a record is taken as a `Draft`,
and `resolve` completes the drafts once the run is over.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxtd.engine.ledger import Sum
from jaxtd.metrics.base import Metric

Records = TypeVar("Records", Array, np.ndarray)
Scores = Mapping[str, Array]  # of one episode, by metric

# What has become of the episode that spanned the last record.
NOT_ENDED, LEFT_OUT, FILLS = range(3)
STUCK_AFTER = 10  # An episode can count as stuck once it has lasted one part in this many of the run.


class Draft(NamedTuple):
    """A record as it is measured, with these fields along its first axis."""

    score: Array  # if the episode under way is left out
    waiting: Array  # the share of the record that this episode takes if it is not
    spanning_fate: Array
    spanning_score: Array


class SinceRecord(NamedTuple):
    """The time since the last record."""

    steps: Array
    episodes: Array  # that ended in it
    length: Array  # of the latest episode, which may have begun earlier

    @property
    def is_spanning(self) -> Array:
        """Whether the latest episode began before the last record."""
        return self.length > self.steps

    @property
    def overlap(self) -> Array:
        """The latest episode's steps since the last record."""
        return jnp.minimum(self.length, self.steps)


class MetricTotals(NamedTuple):
    """One metric's scores of the episodes that have ended since the last record."""

    total: Sum
    spanning: Array
    latest: Array  # It outlasts the record.


class EpisodeScores(NamedTuple):
    """What a run keeps of its finished episodes."""

    totals: dict[str, MetricTotals]
    spanning_fate: Array
    stuck_after: Array  # The episode under way fills records if it has more steps than this.

    @classmethod
    def at_start(cls, scores: Scores) -> "EpisodeScores":
        """No episodes, with room for scores like these."""
        blanks = {name: jnp.zeros_like(score) for name, score in scores.items()}
        totals = {name: MetricTotals(Sum(zero, zero), zero, zero) for name, zero in blanks.items()}
        return cls(totals, jnp.int32(NOT_ENDED), stuck_after=jnp.int32(0))

    def with_episode(
        self, metrics: Sequence[Metric], scores: Scores, interval: SinceRecord, run_steps: ArrayLike
    ) -> "EpisodeScores":
        """With the episode that has just ended, in a run of `run_steps`."""

        def added(metric: Metric) -> MetricTotals:
            (total, spanning, latest), score = self.totals[metric.name], scores[metric.name]
            spanning = jnp.where(interval.is_spanning, score, spanning)
            if metric.step_weighted:
                return MetricTotals(total.plus(score * interval.overlap.astype(float)), spanning, latest)
            return MetricTotals(total.plus(jnp.where(interval.is_spanning, 0.0, score)), spanning, score)

        return EpisodeScores(
            {metric.name: added(metric) for metric in metrics},
            jnp.where(interval.is_spanning, self._fate(interval), self.spanning_fate),
            jnp.maximum(interval.length, jnp.asarray(run_steps, jnp.int32) // STUCK_AFTER),
        )

    def draft(self, metric: Metric, score: Array, interval: SinceRecord, is_last: Array) -> Array:
        """A record, given the `score` so far of the episode under way."""
        total, spanning_score, latest = self.totals[metric.name]
        fate, fate_if_ended = self.spanning_fate, self._fate(interval)
        if metric.step_weighted:
            counted = (interval.steps - interval.overlap).astype(float)
            waiting = interval.overlap.astype(float) / interval.steps.astype(float)
            fate, fate_if_ended = jnp.where(fate == NOT_ENDED, NOT_ENDED, FILLS), jnp.int32(FILLS)
        else:
            counted = (interval.episodes - (fate != NOT_ENDED).astype(jnp.int32)).astype(float)
            waiting = (interval.length > 0).astype(float)
        record = jnp.where(counted > 0, total.total / jnp.maximum(counted, 1.0), latest)

        # The end of the run settles the episode under way, with what it has.
        record = _filled(record, jnp.where(is_last & (fate_if_ended == FILLS), waiting, 0.0), score)
        cut_short = is_last & interval.is_spanning
        draft = Draft(
            record,
            jnp.where(is_last, 0.0, waiting),
            jnp.where(cut_short, fate_if_ended, fate).astype(float),
            jnp.where(cut_short, score, spanning_score),
        )
        return jnp.stack([jnp.broadcast_to(field, score.shape) for field in draft])

    def after_record(self) -> "EpisodeScores":
        """For the episodes up to the next record."""
        totals = {name: kept._replace(total=kept.total.cleared()) for name, kept in self.totals.items()}
        return self._replace(totals=totals, spanning_fate=jnp.int32(NOT_ENDED))

    def _fate(self, interval: SinceRecord) -> Array:
        return jnp.where(interval.length > self.stuck_after, jnp.int32(FILLS), jnp.int32(LEFT_OUT))


def resolve(measured: Records) -> Records:
    """Records [T, ...] from the drafts that were `measured`, [T, 4, ...], in NumPy or in JAX."""
    xp, last = measured.__array_namespace__(), len(measured) - 1
    draft = Draft(*xp.moveaxis(measured, 1, 0))
    numbers = xp.arange(last + 1, dtype=xp.int32).reshape(-1, *[1] * (measured.ndim - 2))
    # The episode under way at a record is described by the next record that tells of a fate.
    telling = xp.where(draft.spanning_fate == NOT_ENDED, last, numbers)
    later = xp.concatenate([telling[1:], telling[-1:]])
    told_at = xp.minimum.accumulate(later[::-1], axis=0)[::-1]
    fate, score = (
        xp.take_along_axis(x, told_at, axis=0) for x in (draft.spanning_fate, draft.spanning_score)
    )
    return _filled(xp.asarray(draft.score), xp.where(fate == FILLS, draft.waiting, 0), score)


def _filled(record: Records, share: Records, score: Records) -> Records:
    """`record`, with a `share` of it given to `score`. A part with no share need not be finite."""
    xp = record.__array_namespace__()
    return (1 - share) * xp.where(share < 1, record, 0) + share * xp.where(share > 0, score, 0)
