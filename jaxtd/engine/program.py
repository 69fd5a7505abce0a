"""A block of settings × seeds as one compiled function."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import source_info_util

from jaxtd.core.compiling import Target, compiling_for
from jaxtd.engine import store
from jaxtd.engine.batch import Axis, Batch, BlockShape, Output
from jaxtd.engine.drivers.base import CannotAdvanceTogetherError, Driver
from jaxtd.engine.executables import Executable, load_executable, turn_to_trace
from jaxtd.engine.footprint import measure_run
from jaxtd.engine.lanes import CarryLayout
from jaxtd.engine.provenance import describe, jax_settings, recipe_key
from jaxtd.identity import tracing_as
from jaxtd.identity.fields import is_built_in

Shapes = tuple[jax.ShapeDtypeStruct, ...]
_locks: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
_lock_of_locks = threading.Lock()


class Signature(NamedTuple):
    """All that a block's compiled code depends on."""

    structure: Any  # of a `Simulation`
    leaves: Shapes  # one run's
    axes: tuple[Axis, ...]
    identity: str | None  # of what users' parts compute
    shape: BlockShape
    driver: Driver
    keep_weights: bool


class Program(NamedTuple):
    """`executable.call(leaves, seeds, wanted, state, steps)` is the driver's `advance`, on flat lists.

    Its results begin with the new state and the status. The last arrays of the state are the `output`.
    """

    executable: Executable
    state: Shapes
    output: Any  # its structure
    slow_because: str | None

    def output_of(self, state: list[Any]) -> Output:
        """The output that `state` holds."""
        return self.output.unflatten(state[-self.output.num_leaves :])


def program_for(signature: Signature, device: Any) -> Program:
    """The program from this process, or from the store, or else compiled now by one thread."""
    with _lock_of_locks:
        lock = _locks.setdefault((signature, device), threading.Lock())
    with lock:
        return _program(signature, device, jax_settings())


def block_function(signature: Signature, target: Target) -> tuple[Callable[..., Any], tuple[Any, ...], Any]:
    """The function that `Program` describes, the shapes of its arguments, and the structure of its output."""
    shape, driver = signature.shape, signature.driver
    given, own = [], []
    for leaf, axis in zip(signature.leaves, signature.axes, strict=True):
        own.append(leaf.update(shape=(*leaf.shape, shape.lanes)) if axis == "lane" else leaf)
        given.append(leaf.update(shape=(shape.rows, *leaf.shape)) if axis == "row" else own[-1])
    with compiling_for(target):
        layout = CarryLayout.of(
            signature.structure, own, [-1 if a == "lane" else None for a in signature.axes]
        )
    batch = functools.partial(Batch, layout, shape, signature.axes, signature.keep_weights)

    def blank(*inputs: Any) -> tuple[Any, Output]:
        return driver.blank(batch(*inputs)), batch(*inputs).blank_output()

    count = jax.ShapeDtypeStruct((), jnp.int32)
    inputs = given, jax.ShapeDtypeStruct((shape.rows,), jnp.uint32), count
    blanks = jax.eval_shape(blank, *inputs)
    shapes, structure = jax.tree.flatten(blanks)

    def block(leaves: list[Array], seeds: Array, wanted: Array, state: list[Array], steps: Array) -> Any:
        running, output = jax.tree.unflatten(structure, state)
        with compiling_for(target):
            *later, status = driver.advance(batch(leaves, seeds, wanted), running, output, steps)
        return jax.tree.leaves(later), list(status)

    return block, (*inputs, shapes, count), jax.tree.structure(blanks[1])


@functools.lru_cache(maxsize=256)
def _program(signature: Signature, device: Any, settings: str) -> Program:
    built_in = not signature.identity and is_built_in(type(signature.driver))
    key = recipe_key("program", signature, describe(device)) if built_in else None
    if (recipe := store.load(key)) and (executable := load_executable(recipe[0], device)):
        return Program(executable, *recipe[1:])
    # Noting where each operation came from is a fifth of tracing and lowering, and only users' code needs it.
    origin = source_info_util.current().traceback if built_in else None
    with turn_to_trace(), tracing_as(signature.identity), source_info_util.user_context(origin):
        program = _compile(signature, device)
    store.save(key, (program.executable.key, *program[1:]))
    return program


def _compile(signature: Signature, device: Any) -> Program:
    driver, target = signature.driver, signature.driver.target(device)
    block, shapes, output = block_function(signature, target)
    sharding = jax.sharding.make_single_device_sharding(device)
    arguments = jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes)
    run = measure_run(
        signature.structure, signature.leaves, signature.keep_weights, target, identity=signature.identity
    )
    try:
        compiled = driver.compile(block, arguments, device, signature.shape, run, not signature.identity)
        return Program(compiled.executable, tuple(shapes[3]), output, compiled.slow_because)
    except CannotAdvanceTogetherError as error:
        program = _compile(
            signature._replace(shape=signature.shape._replace(width=1, never_alone=False)), device
        )
        reason = program.slow_because or f"its runs advance one at a time, since {error}"
        return program._replace(slow_because=reason)
