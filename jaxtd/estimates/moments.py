"""Running means and variances, by which observations and rewards are scaled."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class RunningMoments(NamedTuple):
    """The mean and variance of the samples so far, entry by entry."""

    samples: Array
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "RunningMoments":
        """Before any sample."""
        return cls(jnp.zeros(()), jnp.zeros(shape), jnp.zeros(shape))

    def including(self, sample: Array) -> "RunningMoments":
        """With one more sample, by Welford's method."""
        samples, deviation = self.samples + 1, sample - self.mean
        mean = self.mean + deviation / samples
        return RunningMoments(
            samples, mean, self.variance + (deviation * (sample - mean) - self.variance) / samples
        )

    def standardised(self, sample: Array) -> Array:
        """`sample`, in standard deviations from the mean. It counts in both, which keeps it bounded."""
        moments = self.including(sample)
        return (sample - moments.mean) / jnp.sqrt(jnp.where(moments.variance > 0, moments.variance, 1.0))


class RewardScale(NamedTuple):
    """The running spread of u ← γ u + R."""

    discounted_sum: Array  # u
    moments: RunningMoments

    @classmethod
    def empty(cls) -> "RewardScale":
        """Before any reward."""
        return cls(jnp.zeros(()), RunningMoments.empty())

    def including(self, reward: Array, gamma: ArrayLike, ends_episode: Array) -> "RewardScale":
        """With one more reward."""
        total = gamma * self.discounted_sum + reward
        return RewardScale(jnp.where(ends_episode, 0.0, total), self.moments.including(total))

    @property
    def spread(self) -> Array:
        """The standard deviation of u. Until u has varied it is u's size, or 1 if that is 0."""
        square = jnp.where(self.moments.variance > 0, self.moments.variance, self.moments.mean**2)
        return jnp.sqrt(jnp.where(square > 0, square, 1.0))


def scales_in(state: Any) -> list[RunningMoments]:
    """All the running moments in a learner's state. Its weights mean nothing without them."""
    return list(filter(_are_moments, jax.tree.leaves(state, is_leaf=_are_moments)))


def with_scales(state: Any, scales: list[RunningMoments]) -> Any:
    """`state` with others in place of its `scales_in`."""
    others = iter(scales)
    return jax.tree.map(lambda own: next(others) if _are_moments(own) else own, state, is_leaf=_are_moments)


def in_task_units(values: Array, scale: RewardScale | None) -> Array:
    """Values that were learned from rewards on this `scale`, if they had one."""
    return values if scale is None else values * scale.spread


def _are_moments(node: Any) -> bool:
    return isinstance(node, RunningMoments)
