"""A block of settings × seeds as one compiled function."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.core.compiling import Target, compiling_for
from jaxtd.engine.batch import Batch, Shape, Varies
from jaxtd.engine.drivers.base import CannotAdvanceTogetherError, Compiled, Driver
from jaxtd.engine.footprint import measure_run
from jaxtd.engine.lanes import Form
from jaxtd.identity import tracing_as


class Signature(NamedTuple):
    """All that a block's compiled code depends on."""

    structure: Any  # of a `Simulation`
    leaves: tuple[jax.ShapeDtypeStruct, ...]  # one run's
    varies: tuple[Varies, ...]
    identity: str | None  # of what users' parts compute
    shape: Shape
    driver: Driver
    keep_weights: bool


class Program(NamedTuple):
    """`compiled.call(leaves, seeds, counts, state, steps)` is the driver's `advance`, on a flat state."""

    compiled: Compiled
    state: tuple[jax.ShapeDtypeStruct, ...]


def block_function(signature: Signature, target: Target) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The function that `Program` describes, and the shapes of its arguments."""
    shape, driver = signature.shape, signature.driver
    given, own = [], []
    for leaf, varies in zip(signature.leaves, signature.varies, strict=True):
        before, after = (shape.seeds,) * (varies == "seed"), (shape.settings,) * (varies == "setting")
        given.append(leaf.update(shape=before + leaf.shape + after))
        own.append(leaf.update(shape=leaf.shape + after * shape.in_lanes))
    axes = [-1 if varies == "setting" and shape.in_lanes else None for varies in signature.varies]
    with compiling_for(target):
        form = Form.of(signature.structure, own, axes)

    def batch(*inputs: Any) -> Batch:
        return Batch(form, shape, signature.varies, signature.keep_weights, *inputs)

    inputs = given, jax.ShapeDtypeStruct((shape.seeds,), jnp.uint32), jax.ShapeDtypeStruct((2,), jnp.int32)
    blank, structure = jax.tree.flatten(jax.eval_shape(lambda *inputs: driver.blank(batch(*inputs)), *inputs))

    def block(leaves: list[Array], seeds: Array, counts: Array, state: list[Array], steps: Array) -> Any:
        with compiling_for(target):
            state, status, output = driver.advance(
                batch(leaves, seeds, counts), jax.tree.unflatten(structure, state), steps
            )
        return jax.tree.leaves(state), status, output

    return block, (*inputs, blank, jax.ShapeDtypeStruct((), jnp.int32))


@functools.lru_cache(maxsize=256)
def compile_block(signature: Signature, device: Any) -> Program:
    """`block_function`, compiled for `device`."""
    with tracing_as(signature.identity):
        return _compile(signature, device)


def _compile(signature: Signature, device: Any) -> Program:
    driver, target = signature.driver, signature.driver.target(device)
    block, shapes = block_function(signature, target)
    sharding = jax.sharding.make_single_device_sharding(device)
    shapes = jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes)
    run = measure_run(
        signature.structure, signature.leaves, signature.keep_weights, signature.identity, target
    )
    try:
        compiled = driver.compile(
            block, signature.shape, device, *shapes, sparse=run.sparse, built_in=not signature.identity
        )
        return Program(compiled, tuple(shapes[3]))
    except CannotAdvanceTogetherError as error:
        compiled, state = _compile(signature._replace(shape=signature.shape._replace(width=1)), device)
        reason = compiled.slow_because or f"its runs advance one at a time, since {error}"
        return Program(compiled._replace(slow_because=reason), state)
