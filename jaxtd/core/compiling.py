"""What is being compiled for, and telling a CPU's compiler what to fuse. None of this changes a value."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import ArrayLike

T = TypeVar("T")
# "native" is a CPU inside one native function, and "fused" is the same inside `read_together`.
Target = Literal["cpu", "native", "fused", "accelerator"]
_target: ContextVar[Target | None] = ContextVar("target", default=None)
# Set for a second try, once XLA has declined a loop because threads could share its work on large arrays.
avoiding_threads = ContextVar("avoiding_threads", default=False)
SHORT_ROWS = (16,), (32,)


@contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    """Trace reads and writes in the form that `target` needs, whatever the default backend is."""
    token = _target.set(target)
    try:
        with in_full_precision():
            yield
    finally:
        _target.reset(token)


def in_full_precision() -> AbstractContextManager[Any]:
    """Trace matrix products in full, unless the caller chose a precision. A GPU would round to TF32."""
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


def current_target() -> Target:
    """What is being compiled for."""
    return _target.get() or ("cpu" if jax.default_backend() == "cpu" else "accelerator")


def apart(function: Callable[..., T], target: Target) -> Callable[..., T]:
    """`function`, which a CPU's compiler may not fuse with its neighbours.

    Fused, a read may be repeated after a write, which then needs a copy of the array, and a write becomes a
    comparison at every entry.
    """
    if target in ("fused", "accelerator"):
        return function
    return lambda *arguments: set_xla_metadata(jax.jit(function)(*arguments), inlineable="false")


def read_together(reads: Callable[[], T]) -> T:
    """`reads()` as one operation, which saves the many reads in it a trip through memory each.

    A write of any of its results then comes after all of its reads.
    """
    if (target := current_target()) in ("fused", "accelerator"):
        return reads()
    with compiling_for("fused"):
        traced, shapes = jax.make_jaxpr(reads, return_shape=True)()

    names = list(map(id, traced.jaxpr.outvars))

    def plain(*used: Array) -> list[Array]:
        """Each distinct result, since every one costs a few stores."""
        return list(dict(zip(names, jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, used))(), strict=True)).values())

    def one_by_one(*used: Array) -> list[Array]:
        return [apart(lambda *used, i=i: plain(*used)[i], target)(*used) for i in range(len(set(names)))]

    body = one_by_one if avoiding_threads.get() else plain
    together = custom_vmap(apart(body, target))

    @together.def_vmap
    def _(size: int, batched: list[bool], *used: Array) -> tuple[list[Array], list[bool]]:
        # An operation's arguments lie in memory as they are given. Unless indices differ, the batch is lanes.
        axis = 0 if any(flag and x.dtype.kind == "i" for flag, x in zip(batched, used, strict=True)) else -1
        arrays = [jnp.moveaxis(x, 0, axis) if flag else x for flag, x in zip(batched, used, strict=True)]
        axes = [axis if flag else None for flag in batched]
        varying = batched_results(lambda used: plain(*used), arrays, axes, size)
        mapped = jax.vmap(body, tuple(axes), [0 if flag else None for flag in varying])
        return apart(mapped, target)(*arrays), varying

    function = jax.custom_jvp(together)
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    results = dict(zip(dict.fromkeys(names), function(*traced.consts), strict=True))
    return jax.tree.unflatten(jax.tree.structure(shapes), [results[name] for name in names])


def computed_once(value: Array) -> Array:
    """`value`, kept in memory. A CPU's compiler would work it out again for everything that uses it."""
    return apart(_same, "native")(value) if current_target() == "native" else value


def _same(value: Array) -> Array:
    return value


def kept_a_loop(rows: Array, index: tuple[ArrayLike, ...], target: Target) -> Array:
    """`rows`, after a few idle operations if each row is one or two vectors long.

    LLVM unrolls a short loop with little in it into scalar code, before it would make vector code of it.
    """
    is_short = rows.shape[-1:] in SHORT_ROWS and rows.dtype == jnp.float32
    return _idled(rows, index[0]) if is_short and index and target in ("native", "fused") else rows


@jax.custom_jvp
def _idled(rows: Array, unknown: ArrayLike) -> Array:
    number = jnp.asarray(unknown).astype(jnp.uint32)
    bits, zero = rows.view(jnp.uint32), number * (number + 1) % 2  # The compiler cannot see that this is 0.
    for _ in range(4):
        bits = (bits ^ zero) + zero
    return bits.view(jnp.float32)


_idled.defjvps(lambda tangent, *_: tangent, None)


def batched_results(function: Callable[[Any], list[Array]], leaves: Any, axes: Any, size: int) -> list[bool]:
    """Which of the results of `function(leaves)` have a batch, under `vmap` along `axes`."""
    found: list[bool] = []

    @custom_vmap
    def report(lane: Array, results: list[Array]) -> Array:
        return lane

    @report.def_vmap
    def _(size: int, batched: list[Any], lane: Array, results: list[Array]) -> tuple[Array, bool]:
        found.extend(batched[1])
        return lane, True

    mapped = jax.vmap(lambda lane, leaves: report(lane, function(leaves)), (0, axes))
    jax.eval_shape(mapped, jnp.zeros(size), leaves)
    return found
