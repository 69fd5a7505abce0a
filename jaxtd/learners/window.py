"""An episode's latest steps, and the discounted sums of their rewards."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Store, select
from jaxtd.kernels import td_target


class Stretch(NamedTuple):
    """Consecutive steps, reduced to their discounted reward and their total discount."""

    reward: Array
    discount: Array

    @classmethod
    def empty(cls) -> "Stretch":
        """No steps."""
        return cls(jnp.zeros(()), jnp.ones(()))

    def then(self, later: "Stretch") -> "Stretch":
        """These steps followed by `later`."""
        return Stretch(self.reward + self.discount * later.reward, self.discount * later.discount)

    def toward(self, value: ArrayLike) -> Array:
        """The return, if what follows is worth `value`."""
        return td_target(self.reward, self.discount, value)


class Ring(NamedTuple):
    """A record for each of the latest steps, addressed by time within the episode."""

    store: Store

    @classmethod
    def of(cls, example: Any, capacity: int) -> "Ring":
        """Room for `capacity` records like `example`. The capacity is a power of two."""
        return cls(Store(jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)))

    @property
    def capacity(self) -> int:
        """The number of records that it holds."""
        return max((len(leaf) for leaf in jax.tree.leaves(self.store.value)), default=1)

    def at(self, time: Array) -> Any:
        """The record of `time`."""
        return self.store.get(self._slot(time))

    def write(self, time: Array, record: Any) -> "Ring":
        """A ring with `record` at `time`."""
        return Ring(self.store.set((self._slot(time),), record))

    def _slot(self, time: Array) -> Array:
        return time & (self.capacity - 1)


class SlidingSum(NamedTuple):
    """The discounted sum of the last n rewards, at a cost a step that does not depend on n.

    Subtracting the oldest reward and dividing by γ would amplify rounding errors. Instead, time is cut
    into blocks of n // 2 steps. While one block fills, the one before it is summed backward, an entry a
    step. The last n steps are then a tail of one block, followed by everything since that block's end.
    """

    offset: Array  # steps so far in this block
    this_block: Stretch
    two_blocks: Stretch  # the previous block and this one
    tail: Stretch  # the backward sum over the previous block, as far as it has got

    @classmethod
    def empty(cls) -> "SlidingSum":
        """The sum at an episode's start."""
        return cls(jnp.int32(0), Stretch.empty(), Stretch.empty(), Stretch.empty())

    def slide(
        self, steps: Ring, tails: Ring, time: Array, latest: Stretch, n: ArrayLike
    ) -> tuple["SlidingSum", Ring, Stretch]:
        """Take in step `time`. Returns the new state, `tails`, and the last n steps once there are n."""
        half = jnp.maximum(jnp.asarray(n) >> 1, 1)
        earlier = time - 2 * self.offset - 1
        tail = steps.at(earlier).then(self.tail)
        tails = tails.write(earlier, tail)
        this_block, two_blocks = self.this_block.then(latest), self.two_blocks.then(latest)

        head = select(n - 1 > self.offset, tails.at(time - n + 1), Stretch.empty())
        window = head.then(select(n - 1 > self.offset + half, two_blocks, this_block))

        going_on = SlidingSum(self.offset + 1, this_block, two_blocks, tail)
        next_block = SlidingSum.empty()._replace(two_blocks=this_block)
        return select(self.offset + 1 == half, next_block, going_on), tails, window
