"""Batches of streams with time as the first axis, as a `scan` over parallel environments stacks them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jaxtd.checks import InputError
from jaxtd.kernels.rows import as_array

P = ParamSpec("P")
R = TypeVar("R")


def time_major(kernel: Callable[P, R]) -> Callable[P, R]:
    """A multi-step `kernel` for B streams at once. Every array, positional or keyword, is [T, B, ...].

    >>> from jaxtd.kernels import discounted_returns
    >>> ones, cut = jax.numpy.ones((2, 2)), [[False, True], [False, False]]
    >>> time_major(discounted_returns)(ones, ones, 0.0, truncated_t=cut).tolist()
    [[2.0, 1.0], [1.0, 1.0]]
    """
    signature = inspect.signature(kernel)

    @functools.wraps(kernel)
    def batched(*args: P.args, **kwargs: P.kwargs) -> R:
        shared = dict(signature.bind(*args, **kwargs).arguments)
        arrays = {name: as_array(name, value) for name, value in shared.items() if value is not None}
        streams = {name: array for name, array in arrays.items() if array.ndim or name == "r_t"}
        first = next(iter(streams))
        for name, array in streams.items():
            if array.ndim < 2:
                raise InputError(f"{name} must be of shape [T, B, ...], not {array.shape}; broadcast it")
            if array.shape[1] != streams[first].shape[1]:
                size = streams[first].shape[1]
                raise InputError(
                    f"{name} must be of shape [T, B, ...] with B = {size} as in {first}, not {array.shape}"
                )
        call: Callable[..., R] = kernel
        return jax.vmap(lambda stream: call(**shared | stream), in_axes=1, out_axes=1)(streams)

    return batched


def mapped_like(rewards: Array, flags: Array, name: str) -> Array:
    """`flags`, unless `vmap` took rewards [T, B] along B and these along T.

    It maps every keyword along axis 0 whatever `in_axes` says, and where T = B no shape gives that away.
    """
    return _guard().bind(lax.stop_gradient(rewards), flags, name=name)


@functools.cache
def _guard() -> Primitive:
    """An identity that compiles to nothing. Only a primitive's batching rule is told the mapped axes."""
    guard = Primitive("mapped_like")

    def batch(arrays: tuple[Array, Array], axes: tuple[Any, Any], name: str) -> tuple[Array, Any]:
        flags = arrays[1]
        if axes[0] and axes[1] == 0 and flags.shape[0] == flags.shape[1] > 1:
            raise InputError(
                f"{name} is mapped along axis 0, as vmap maps every keyword, but r_t along axis {axes[0]}; "
                "for [T, B] arrays call kernels.time_major(kernel)(...) in place of vmap"
            )
        return guard.bind(*arrays, name=name), axes[1]

    guard.def_impl(lambda rewards, flags, name: flags)
    guard.def_abstract_eval(lambda rewards, flags, name: flags)
    mlir.register_lowering(guard, lambda context, rewards, flags, name: [flags])
    batching.primitive_batchers[guard] = batch
    return guard
