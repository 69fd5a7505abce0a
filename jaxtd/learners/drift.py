"""How sequential updates of sparse weights move an episode's later λ-returns, without a vector for each step.

A return is linear in the weights. Each weight first enters it at the weight's next visit, with a coefficient
(its `share`) that covers that visit and all later ones. When a weight changes, the change times its share is
recorded ("booked") at its next visit. A return has then moved by the sum of the bookings ahead of it, each
discounted by γλ for every step in between. A Fenwick tree keeps those sums.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Store
from jaxtd.learners.window import Ring


class Link(NamedTuple):
    """From one of a step's active weights to its next visit."""

    time: Array  # 0 if there is none
    share: Array
    start: Array  # the weight when the episode ended


class Drift(NamedTuple):
    """The bookings of one episode. Visit t is where step t begins."""

    origin: Array  # the steps of earlier episodes, which spares clearing `ahead`
    ahead: Store  # in the backward pass, each weight's next visit (counted from the run's start) and share
    links: Ring  # for each step, a `Link` for each active weight
    decay: Array  # γλ of the episode's first step
    is_steady: Array  # Every later step's is the same. Otherwise the bookings are of no use.
    sums: Ring  # Node n has the bookings of visits n up to n + (n's lowest bit), discounted to n.

    @classmethod
    def empty(cls, weights: int, active: int, capacity: int) -> "Drift":
        """Room for `capacity` steps, each with `active` of the `weights`."""
        link = Link(jnp.int32(0), jnp.zeros(()), jnp.zeros(()))
        ahead = Store((jnp.zeros(weights, jnp.uint32), jnp.zeros(weights)))
        links, sums = Ring.of([link] * active, capacity), Ring.of(link.share, capacity)
        return cls(jnp.uint32(0), ahead, links, jnp.zeros(()), jnp.bool_(True), sums)

    def seeing(self, time: Array, decay: Array, terminated: Array) -> "Drift":
        """As the episode goes, take in the γλ of step `time`."""
        is_steady = (time == 0) | (self.is_steady & (terminated | (decay == self.decay)))
        return self._replace(decay=jnp.where(time == 0, decay, self.decay), is_steady=is_steady)

    def arrive(self, time: Array, length: Array, active: list[Any], share: Array) -> "Drift":
        """Going backward, take in visit `time`, whose value has this `share` in the return before it."""
        drift, stamp = self, self.origin + time.astype(jnp.uint32)
        for position in active:
            later, rest = drift._next(position, length)
            # Always `stamp`. But XLA copies an array unless the write to it depends on the read.
            entry = jnp.where(later < 0, 0, stamp), share + _discounted(rest, self.decay, later - time)
            drift = drift._replace(ahead=drift.ahead.set((position,), entry))
        return drift._replace(sums=self.sums.write(time, 0.0))

    def link(self, time: Array, length: Array, active: list[Any], weights: Store) -> "Drift":
        """Going backward, note where the weights of visit `time` are next used."""
        links = [Link(*self._next(position, length), weights.get(position)) for position in active]
        return self._replace(links=self.links.write(time, links))

    def of_return(self, time: Array, length: Array, active: list[Any], weights: Store) -> Array:
        """Going forward, how far the return from `time` has moved."""
        node, total, discount = time + 1, jnp.zeros(()), jnp.ones(())
        for span, power in self._levels():
            taken = (node & span > 0) & (node <= length)
            total += jnp.where(taken, discount * self.sums.at(node), 0.0)
            node, discount = node + (node & span), jnp.where(taken, discount * power, discount)
        for visit, moved in self._moved(time, active, weights):  # These are between bookings just now.
            total += _discounted(moved, self.decay, visit - time - 1)
        return total

    def book(self, time: Array, active: list[Any], weights: Store) -> "Drift":
        """Going forward, book the weights of visit `time`, once they have been updated."""
        sums = self.sums
        for node, amount in self._moved(time, active, weights):
            for span, power in self._levels():
                taken = node & span > 0
                sums = sums.write(node, sums.at(node) + jnp.where(taken, amount, 0.0))
                node, amount = node - (node & span), jnp.where(taken, amount * power, amount)
        return self._replace(sums=sums)

    def after(self, length: Array) -> "Drift":
        """Ready for the episode after one of this length."""
        return self._replace(origin=self.origin + length.astype(jnp.uint32))

    def _levels(self) -> Iterator[tuple[int, Array]]:
        """Each number of visits that a node may cover, and the discount across them."""
        decay = self.decay
        for level in range(self.sums.capacity.bit_length()):
            yield 1 << level, decay
            decay = decay * decay

    def _next(self, position: Array, length: Array) -> tuple[Array, Array]:
        stamp, share = self.ahead.get(position)
        time = (stamp - self.origin).astype(jnp.int32)
        current = (time > 0) & (time <= length)
        return jnp.where(current, time, 0), jnp.where(current, share, 0.0)

    def _moved(self, time: Array, active: list[Any], weights: Store) -> list[tuple[Array, Array]]:
        pairs = zip(active, self.links.at(time), strict=True)
        return [(link.time, link.share * (weights.get(position) - link.start)) for position, link in pairs]


def _discounted(amount: Array, decay: ArrayLike, steps: Array) -> Array:
    return amount * jnp.power(decay, jnp.maximum(steps, 0))
