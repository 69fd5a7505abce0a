"""Reading and writing single entries of large arrays at a cost that does not grow with the array."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from jaxtd.core.compiling import Target, apart, current_target, kept_a_loop

Index = tuple[ArrayLike, ...]
State = TypeVar("State")
WRITES_A_TURN = 8
# Newer versions of XLA leave a loop to their runtime if its body has two operations on arrays this large that
# threads could run side by side. They do not count an operation that stands in a call of its own.
LARGE_BYTES = 128 << 10


def pick(array: ArrayLike, *index: ArrayLike) -> Array:
    """`array[index]` for scalar indices that are known to be in range."""
    array = jnp.asarray(array)
    is_large = current_target() == "native" and array.size * array.dtype.itemsize >= LARGE_BYTES
    return (apart(_pick, "native") if is_large else _pick)(array, index)


def _pick(array: Array, index: Index) -> Array:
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
        return jax.tree.map(lambda array: _read(array, index, 1)[0], self.value)

    def get_span(self, start: ArrayLike, length: int) -> Array:
        """`length` neighbouring entries of a vector."""
        return _read(self.value, (start,), length)

    def set(self, index: Index, entry: Any) -> "Store":
        """A store with `entry` at `index`."""
        if self.writable is not None:
            entry = select(self.writable, entry, self.get(*index))
        written = jax.tree.map(lambda a, e: _write(a, jnp.asarray(e, a.dtype), index), self.value, entry)
        return self._replace(value=written)

    def change(self, entries: list[Index], change: Callable[[Any], Any]) -> "Store":
        """A store with a change to each of some distinct entries."""
        # XLA copies the array unless each read comes before the next write, by feeding it.
        return functools.reduce(
            lambda store, entry: store.set(entry, change(store.get(*entry))), entries, self
        )

    def overwrite(self, value: Any) -> "Store":
        """A store with a whole new value."""
        if self.writable is not None:
            value = select(self.writable, value, self.value)
        return self._replace(value=value)


def rewritten(vector: Array, entries: list[Index], change: Callable[[Array], ArrayLike]) -> Array:
    """A vector that the step passes over anyway, with a change to each of some distinct entries."""
    if current_target() != "accelerator":
        return Store(vector).change(entries, change).value
    # One kernel can then make that pass and these changes, where a scatter is a launch of its own.
    places = jnp.arange(len(vector))
    return jnp.where(
        functools.reduce(jnp.logical_or, [places == place for (place,) in entries]), change(vector), vector
    )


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


def write_each(array: Array, entries: Array, index: Index) -> Array:
    """`array.at[index].set(entries)` as a loop, since a scatter cannot stand in a native function."""
    rest, size, places = array.shape[len(index) :], len(entries), _flat(array, index)
    group = math.gcd(size, size // 2, WRITES_A_TURN)  # Without a loop of two turns, XLA copies the array.

    def write_some(turn: Array, rows: Array) -> Array:
        some_places = pick(places.reshape(-1, group), turn)
        some = pick(entries.reshape(-1, group, *rest), turn)
        for place, entry in zip(some_places, some, strict=True):
            rows = lax.dynamic_update_slice(
                rows, entry[None], _corner(rows, (place,)), allow_negative_indices=False
            )
        return rows

    rows = lax.fori_loop(jnp.uint32(0), jnp.uint32(size // group), write_some, array.reshape(-1, *rest))
    return rows.reshape(array.shape)


def _read(array: Array, index: Index, length: int) -> Array:
    return _reader(length, current_target())(array, index)


def _write(array: Array, entry: Array, index: Index) -> Array:
    return _writer(current_target())(array, entry, index)


@functools.cache
def _reader(length: int, target: Target) -> Callable[..., Array]:
    """A function that reads `length` entries along the last indexed axis."""

    def read(array: Array, index: Index) -> Array:
        sizes = (1,) * (len(index) - 1) + (length,) + array.shape[len(index) :]
        block = lax.dynamic_slice(array, _corner(array, index), sizes, allow_negative_indices=False)
        return kept_a_loop(block, index, target).reshape(sizes[len(index) - 1 :])

    def gather(size: int, axes: Any, array: Array, index: Index) -> Array:
        if target in ("native", "fused") and axes[0] is not None:
            places = _flat(array, (np.arange(size), *index))
            array, index, axes = array.reshape(-1, *array.shape[1 + len(index) :]), (places,), (None, (0,))
        return apart(jax.vmap(read, axes), target)(array, index)

    return _batchable(read, gather, target)


@functools.cache
def _writer(target: Target) -> Callable[..., Array]:
    def write(array: Array, entry: Array, index: Index) -> Array:
        block = kept_a_loop(entry.reshape((1,) * len(index) + array.shape[len(index) :]), index, target)
        return lax.dynamic_update_slice(array, block, _corner(array, index), allow_negative_indices=False)

    def scatter(size: int, axes: Any, array: Array, entry: Array, index: Index) -> Array:
        if target != "native":
            return jax.vmap(write, axes)(array, entry, index)

        given: tuple[Any, ...] = array, entry, *index
        array, entry, *places = (
            jnp.broadcast_to(x, (size, *jnp.shape(x))) if axis is None else x
            for x, axis in zip(given, (*axes[:2], *axes[2]), strict=True)
        )
        return write_each(array, entry, (np.arange(size), *places))

    return _batchable(write, scatter, target)


def _batchable(plain: Callable[..., Array], each_own: Callable[..., Array], target: Target) -> Any:
    """`plain(*arrays, index)`, with `each_own(size, axes, ...)` for a batch in which each has its own index.

    A batch with one index between them reads or writes one row. `vmap` would make that a gather or scatter
    with the batch first, and XLA would transpose the array.
    """
    batchable = custom_vmap(apart(plain, target))
    function = jax.custom_jvp(batchable)  # JAX's own derivative of a rule that calls itself never ends.
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))

    @batchable.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> tuple[Array, bool]:
        if any(batched[-1]):
            axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
            return each_own(size, axes, *arguments), True
        arrays = [
            jnp.moveaxis(array, 0, -1) if flag else jnp.broadcast_to(array[..., None], (*array.shape, size))
            for array, flag in zip(arguments[:-1], batched, strict=False)
        ]
        return jnp.moveaxis(function(*arrays, arguments[-1]), -1, 0), True

    return jax.jit(function, inline=True)


def _flat(array: Array, index: Index) -> Array:
    """The places of a batch of indices once their axes are made one, which is vector arithmetic."""
    places = jnp.uint32(0)
    for length, indices in zip(array.shape, index, strict=False):
        places = places * length + jnp.minimum(jnp.asarray(indices).astype(jnp.uint32), length - 1)
    return places


def _corner(array: Array, index: Index) -> list[Array]:
    # XLA clamps every index, and an unsigned one in half the instructions.
    return [jnp.asarray(i).astype(jnp.uint32) for i in (*index, *[0] * (array.ndim - len(index)))]
