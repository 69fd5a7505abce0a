"""Reading and writing single entries of large arrays at a cost that does not grow with the array."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.typing import ArrayLike

Index = tuple[ArrayLike, ...]
State = TypeVar("State")


def pick(array: ArrayLike, *index: ArrayLike) -> Array:
    """`array[index]` for scalar indices that are known to be in range."""
    array = jnp.asarray(array)
    rest = array.shape[len(index) :]
    sizes = (1,) * len(index) + rest
    return lax.dynamic_slice(array, _corner(array, index), sizes, allow_negative_indices=False).reshape(rest)


def select(condition: ArrayLike, new: Any, old: Any) -> Any:
    """`new` where `condition` holds and `old` elsewhere, over pytrees."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), new, old)


class Store(NamedTuple):
    """A large array (or pytree) in a learner's state that changes an entry at a time.

    When runs advance side by side, the engine holds some of them still. It would have to copy their
    plain arrays whole at every step to do so; a store is told instead, and skips the write.
    """

    value: Any
    writable: Array | None = None

    def get(self, *index: ArrayLike) -> Any:
        """The entry at `index`."""
        return jax.tree.map(lambda array: _reader(1)(array, index)[0], self.value)

    def get_span(self, start: ArrayLike, length: int) -> Array:
        """`length` neighbouring entries of a vector."""
        return _reader(length)(self.value, (start,))

    def set(self, index: Index, entry: Any) -> "Store":
        """A store with `entry` at `index`."""
        if self.writable is not None:
            entry = select(self.writable, entry, self.get(*index))
        written = jax.tree.map(lambda a, e: _write(a, jnp.asarray(e, a.dtype), index), self.value, entry)
        return self._replace(value=written)

    def overwrite(self, value: Any) -> "Store":
        """A store with a whole new value."""
        if self.writable is not None:
            value = select(self.writable, value, self.value)
        return self._replace(value=value)


def when(condition: ArrayLike, change: Callable[[State], State], state: State) -> State:
    """`change(state)` if `condition` holds and `state` if not, without a branch or a copy of any store."""

    def guard(node: Any) -> Any:
        if not _is_store(node):
            return node
        return node._replace(writable=condition if node.writable is None else node.writable & condition)

    def merge(old: Any, new: Any) -> Any:
        if not _is_store(old):
            return select(condition, new, old)
        if new.writable is None:  # `change` built it afresh, so it was never guarded.
            new = guard(old).overwrite(new.value)
        return old._replace(value=new.value)

    changed = change(jax.tree.map(guard, state, is_leaf=_is_store))
    return jax.tree.map(merge, state, changed, is_leaf=_is_store)


def _is_store(node: Any) -> bool:
    return isinstance(node, Store)


@functools.cache
def _reader(length: int) -> Callable[..., Array]:
    """A function that reads `length` entries along the last indexed axis."""

    def read(array: Array, index: Index) -> Array:
        sizes = (1,) * (len(index) - 1) + (length,) + array.shape[len(index) :]
        block = lax.dynamic_slice(array, _corner(array, index), sizes, allow_negative_indices=False)
        return block.reshape(sizes[len(index) - 1 :])

    return _by_rows(read)


def _write_plainly(array: Array, entry: Array, index: Index) -> Array:
    block = entry.reshape((1,) * len(index) + array.shape[len(index) :])
    return lax.dynamic_update_slice(array, block, _corner(array, index), allow_negative_indices=False)


def _by_rows(plain: Callable[..., Array]) -> Callable[..., Array]:
    """`plain(*arrays, index)`, such that a batch with one index between them reads or writes one row.

    `vmap` would make that a gather or scatter with the batch first, and XLA would transpose the array.
    """

    @custom_vmap
    def batchable(*arguments: Any) -> Array:
        if jax.default_backend() != "cpu":
            return plain(*arguments)
        # Fused with its neighbours, a read may be repeated after a write, which then needs a copy of the
        # array, and a write becomes a comparison at every entry.
        return set_xla_metadata(jax.jit(plain)(*arguments), inlineable="false")

    function = jax.custom_jvp(batchable)  # JAX's own derivative of a rule that calls itself never ends.
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))

    @batchable.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> tuple[Array, bool]:
        if any(batched[-1]):
            axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
            return jax.vmap(plain, axes)(*arguments), True
        arrays = [
            jnp.moveaxis(array, 0, -1) if flag else jnp.broadcast_to(array[..., None], (*array.shape, size))
            for array, flag in zip(arguments[:-1], batched, strict=False)
        ]
        return jnp.moveaxis(function(*arrays, arguments[-1]), -1, 0), True

    return jax.jit(function, inline=True)


_write = _by_rows(_write_plainly)


def _corner(array: Array, index: Index) -> list[Array]:
    # XLA clamps every index, and an unsigned one in half the instructions.
    return [jnp.asarray(i).astype(jnp.uint32) for i in (*index, *[0] * (array.ndim - len(index)))]
