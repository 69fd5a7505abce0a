"""What a run has earned: the sums of rewards that its metrics read, and no others."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.estimates.sums import compensated_sum
from jaxtd.metrics.snapshot import Episode


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain float32 sum of 100,000 rewards is wrong in its fourth digit."""

    total: Array
    lost: Array

    @classmethod
    def zero(cls) -> "Sum":
        """The sum of nothing."""
        return cls(jnp.zeros(()), jnp.zeros(()))

    def cleared(self) -> "Sum":
        """The sum of nothing, in the same shape."""
        return Sum(jnp.zeros_like(self.total), jnp.zeros_like(self.lost))

    def plus(self, term: ArrayLike) -> "Sum":
        """The sum with one more term."""
        return Sum(*compensated_sum(self.total, self.lost, term))


class Ledger(NamedTuple):
    """Each field is `None` unless a metric reads it, since every number that a run carries costs time."""

    episode_reward: Sum | None
    discounted_return: Sum | None
    discount: Array | None
    first_action: Array | None
    last_episode: Any  # an `Episode`
    total_reward: Sum | None
    recent_reward: Sum | None

    @classmethod
    def opened(cls, reads: Collection[str], action: Array) -> "Ledger":
        """An empty ledger that serves the fields in `reads`, as `Gauge.fields_read` names them."""

        def if_read(value: Any, *names: str) -> Any:
            return value if any(name in reads for name in names) else None

        def of_episodes(value: Any, name: str) -> Any:
            return if_read(value, f"episode.{name}", f"last_episode.{name}")

        blank = _blank_episode()._replace(first_action=action)._asdict()
        return cls(
            episode_reward=of_episodes(Sum.zero(), "total_reward"),
            discounted_return=of_episodes(Sum.zero(), "discounted_return"),
            discount=of_episodes(jnp.ones(()), "discounted_return"),
            first_action=of_episodes(action, "first_action"),
            last_episode=Episode(*(if_read(value, f"last_episode.{name}") for name, value in blank.items())),
            total_reward=if_read(Sum.zero(), "total_reward"),
            recent_reward=if_read(Sum.zero(), "recent_reward"),
        )

    def after_step(self, reward: Array, at_gamma: Array, gamma: Any) -> "Ledger":
        """The ledger with one more reward. `at_gamma` has a terminal state's own reward discounted."""
        ledger = self._replace(
            episode_reward=_plus(self.episode_reward, reward),
            total_reward=_plus(self.total_reward, reward),
            recent_reward=_plus(self.recent_reward, reward),
        )
        if self.discounted_return is None or self.discount is None:
            return ledger
        # Near 1, float32 holds 1 − γ far more closely than γ.
        discount = self.discount - (1 - gamma) * self.discount
        return ledger._replace(
            discounted_return=self.discounted_return.plus(self.discount * at_gamma), discount=discount
        )

    def after_episode(self, length: Array) -> "Ledger":
        """The ledger for a new episode."""
        pairs = zip(self.last_episode, self.episode(length), strict=True)
        return self._replace(
            episode_reward=_cleared(self.episode_reward),
            discounted_return=_cleared(self.discounted_return),
            discount=None if self.discount is None else jnp.ones(()),
            last_episode=Episode._make(None if old is None else new for old, new in pairs),
        )

    def opened_with(self, action: Array, opening: ArrayLike) -> "Ledger":
        """The ledger with `action` as the episode's first, if it is the `opening` one."""
        if self.first_action is None:
            return self
        return self._replace(first_action=jnp.where(opening, action, self.first_action))

    def after_record(self) -> "Ledger":
        """The ledger for the steps up to the next record."""
        return self._replace(recent_reward=_cleared(self.recent_reward))

    def episode(self, length: Array) -> Episode:
        """The episode under way."""
        counted = _total(self.episode_reward), length, self.first_action, _total(self.discounted_return)
        return _filled(counted)

    def shown(self, length: Array) -> dict[str, Any]:
        """Its fields of a `Snapshot`. What no metric reads is zero."""
        return {
            "last_episode": _filled(self.last_episode),
            "episode": self.episode(length),
            "total_reward": _total(self.total_reward),
            "recent_reward": _total(self.recent_reward),
        }


def _blank_episode() -> Episode:
    return Episode(jnp.zeros(()), jnp.int32(0), jnp.int32(0), jnp.zeros(()))


def _filled(fields: Any) -> Episode:
    return Episode(*(zero if x is None else x for x, zero in zip(fields, _blank_episode(), strict=True)))


def _total(counted: Sum | None) -> Array:
    return jnp.zeros(()) if counted is None else counted.total


def _plus(counted: Sum | None, reward: Array) -> Sum | None:
    return None if counted is None else counted.plus(reward)


def _cleared(counted: Sum | None) -> Sum | None:
    return None if counted is None else counted.cleared()
