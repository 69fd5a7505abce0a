"""What a run keeps for one metric: its reference, its random stream and what it has added up."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.probing import used_by
from jaxtd.core.rng import Rng
from jaxtd.engine.ledger import Sum
from jaxtd.learners import Transition
from jaxtd.metrics.base import Metric
from jaxtd.metrics.snapshot import Snapshot

_FOR_RECORDS = 2**32 - 1  # Steps count up from 0 in the same stream.
# The fields of a snapshot that a run keeps only if some metric reads them.
_OPTIONAL = "last_episode", "episode", "total_reward", "recent_reward", "recent_steps", "rng"


class Gauge(NamedTuple):
    """Each field but the first is `None` unless the metric uses it."""

    reference: Any
    rng: Rng | None
    summed: Sum | None = None  # since the last record, or over the episode under way
    last_summed: Array | None = None  # over the last episode, for a metric of episodes

    @classmethod
    def opened(
        cls, metric: Metric, reference: Any, snapshot: Snapshot, example: Transition, stream: Rng
    ) -> "Gauge":
        """The gauge before the first step. A stream goes by its metric's name, so others cannot change it."""
        rng = stream.fold_in(jnp.uint32(zlib.crc32(metric.name.encode())))
        snapshot = snapshot._replace(rng=_for_record(rng, snapshot))
        gauge = cls(metric.prepare(snapshot, reference), rng)
        if not metric.sums_steps:
            return gauge
        zero = jnp.zeros(jax.eval_shape(lambda: gauge._term(metric, snapshot, example)).shape)
        return gauge._replace(summed=Sum(zero, zero), last_summed=zero if metric.of_episodes else None)

    def fields_read(self, metric: Metric, snapshot: Snapshot, example: Transition, drafted: bool) -> set[str]:
        """The optional fields of a snapshot that the metric uses, such as "last_episode.length"."""
        bare = self._replace(rng=None)

        def use(fields: dict[str, Any]) -> tuple[Array, Array | None]:
            seen = snapshot._replace(**fields)
            record = bare.score(metric, seen) if drafted else bare.record(metric, seen)
            return record, bare._term(metric, seen, example) if metric.sums_steps else None

        fields = {name: getattr(snapshot, name) for name in _OPTIONAL} | {"rng": self.rng}
        read = jax.tree.leaves_with_path(used_by(use, fields, even_idly=True))
        return {jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in read}

    def record(self, metric: Metric, snapshot: Snapshot) -> Array:
        """What the metric measures now."""
        if self.rng is not None:
            snapshot = snapshot._replace(rng=_for_record(self.rng, snapshot))
        if self.summed is not None:
            snapshot = snapshot._replace(summed=self.last_summed if metric.of_episodes else self.summed.total)
        record = jnp.asarray(metric.measure(snapshot, self.reference), float)
        if record.shape != (shape := metric.shape(snapshot.env)):
            wanted = f"shape {shape}" if shape else "one number, unless it defines `shape`"
            raise InputError(f"the metric {metric.name} must measure {wanted}, not shape {record.shape}")
        return record

    def score(self, metric: Metric, snapshot: Snapshot) -> Array:
        """What a metric of episodes would measure if the one under way ended now."""
        return self.after_episode().record(metric, snapshot._replace(last_episode=snapshot.episode))

    def after_step(self, metric: Metric, before: Snapshot, transition: Transition) -> "Gauge":
        """The gauge with one more step added up."""
        if self.summed is None:
            return self
        if self.rng is not None:
            before = before._replace(rng=self.rng.fold_in(before.clock.step))
        return self._replace(summed=self.summed.plus(self._term(metric, before, transition)))

    def after_episode(self) -> "Gauge":
        """The gauge for a new episode."""
        if self.summed is None or self.last_summed is None:
            return self
        return self._replace(summed=self.summed.cleared(), last_summed=self.summed.total)

    def after_record(self) -> "Gauge":
        """The gauge for the steps up to the next record."""
        if self.summed is None or self.last_summed is not None:
            return self
        return self._replace(summed=self.summed.cleared())

    def _term(self, metric: Metric, before: Snapshot, transition: Transition) -> Array:
        return jnp.asarray(metric.each_step(before, transition, self.reference), float)


def after_summing(t: Transition, gauges: Sequence[Gauge], never: Array) -> Transition:
    """`t` unchanged, but depending on the gauges' sums through a condition that is `never` true.

    XLA would otherwise copy the weights at every step, in case a metric read them after the update.
    """
    for gauge in gauges:
        if gauge.summed is not None:
            read = gauge.summed.total.sum()
            cumulant = None if t.cumulant is None else jnp.where(never, read, t.cumulant)
            t = t._replace(reward=jnp.where(never, read, t.reward), cumulant=cumulant)
    return t


def _for_record(stream: Rng, snapshot: Snapshot) -> Rng:
    return stream.fold_in(jnp.uint32(_FOR_RECORDS)).fold_in(snapshot.clock.step)
