"""Compiling a whole loop nest into one native function on the CPU.

XLA's CPU runtime dispatches each operation in a loop body by itself, which costs more than a tabular
step. It compiles loops whole only when it judges them small. This module asks it to for ours, through
attributes and options that are XLA's internals.
"""

import functools
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import jax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.stages import Traced

from jaxtd.core.compiling import avoiding_threads
from jaxtd.engine.drivers.base import Compiled
from jaxtd.engine.drivers.obstacles import obstacle
from jaxtd.engine.drivers.rewriting import with_native_forms
from jaxtd.engine.executables import Executable, compile_traced

T = TypeVar("T")

OPTIONS: dict[str, Any] = {
    # Library calls for reductions cannot stand inside a native function.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,  # At 3, LLVM unrolls loops of a few dozen turns into scalar code.
}
# Work that is shared among threads cannot stand in one either, and a split reduction is no vector work.
SKIPPED_PASSES = ["cpu-parallel-task-assigner", "tree_reduction_rewriter"]
# This pass comes before XLA merges repeated reads, and hides them from it. Only users' parts may need it.
HOISTING = "while-loop-invariant-code-motion"
# Do not add xla_cpu_copy_insertion_use_region_analysis: on JAX 0.10 and 0.11 it miscompiles nested loops.

# The optimized HLO is the same whether or not a loop is native. Only the executable lists what is dispatched.
_DISPATCHED_LOOP = re.compile(rb"\n\x05while\x12..?\n.(while[.\d]*)", re.DOTALL)
_INNER = "inner_loop"
_INNER_LOOP = re.compile(rf'%(while[.\d]*) = .*op_name="[^"]*{_INNER}/while"')
# Set where each inner loop is a native function of its own.
_marking_loops = ContextVar("marking_loops", default=False)


class NotNativeError(Exception):
    """The function cannot be compiled whole. The message says what stands in the way."""


def inner_loop(condition: Callable[[T], Any], change: Callable[[T], T], value: T) -> T:
    """`lax.while_loop`, for a loop that turns so often that a block is slow unless it is native."""

    def loop(value: T) -> T:
        with jax.named_scope(_INNER):
            return lax.while_loop(condition, change, value)

    # Marking a loop's body in this way is no alternative: JAX 0.12 miscompiles that.
    return _marked(loop)(value) if _marking_loops.get() else loop(value)


def dispatches_inner_loop(executable: Executable) -> bool:
    """Whether XLA has left an `inner_loop` to its runtime, which it may do without a word."""
    image = executable.image or executable.call.runtime_executable().serialize()
    dispatched = set(map(bytes.decode, _DISPATCHED_LOOP.findall(image)))
    return bool(dispatched and dispatched.intersection(_INNER_LOOP.findall(executable.call.as_text())))


def options_for(built_in: bool) -> dict[str, Any]:
    """The compiler's options for a block, whose parts may all be `built_in`."""
    return OPTIONS | {"xla_disable_hlo_passes": ",".join(SKIPPED_PASSES + [HOISTING] * built_in)}


def compile_whole(
    function: Callable[..., Any],
    shapes: Sequence[Any],
    device: Any,
    options: dict[str, Any],
    long_steps: bool,
) -> Compiled:
    """`function` as one native function, or else with each of its inner loops as one.

    With `long_steps`, which pass over large arrays, it does not matter what XLA leaves to its runtime.
    """

    def trace(whole: bool) -> Traced:
        def block(*arguments: Any) -> Any:
            *inputs, state, steps = arguments
            advance = functools.partial(function, *inputs)
            return (_marked(advance) if whole else advance)(state, steps)

        context = copy_context()
        context.run(_marking_loops.set, avoiding_threads.get() or not whole)
        return context.run(jax.jit(block).trace, *shapes)

    def attempt() -> Executable:
        if obstacle(traced := trace(whole=True)):
            if operation := obstacle(traced, _INNER):
                raise NotNativeError(f"a part uses {operation}")
            traced = trace(whole=False)  # It is done as a run starts or ends, where the runtime costs little.
        try:
            return compile_traced(traced, options, device)
        except jax.errors.JaxRuntimeError as error:
            raise NotNativeError(f"XLA refused it ({str(error).splitlines()[0][:120]})") from error

    executable = attempt()
    if not long_steps and dispatches_inner_loop(executable):
        again = copy_context()
        again.run(avoiding_threads.set, True)
        executable = again.run(attempt)
        if dispatches_inner_loop(executable):
            reason = "its loop is not one native function, since XLA spreads its large arrays over threads"
            return Compiled(executable, reason)
    return Compiled(executable)


def _marked(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, which reads all its arguments, as a native function."""

    def marked(*arguments: Any) -> T:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        enclosed = {at: value for at, value in enumerate(traced.consts) if isinstance(value, jax.core.Tracer)}

        def native(enclosed: dict[int, Array], leaves: list[Array]) -> Any:
            values = [enclosed.get(at, value) for at, value in enumerate(traced.consts)]
            # XLA aborts the process if a native function is left with an argument that it never reads.
            used = sum((value.ravel()[:1] != 0).sum() for value in enclosed.values())
            return jax.core.eval_jaxpr(with_native_forms(traced.jaxpr), values, *leaves), used

        results = jax.jit(native)(enclosed, jax.tree.leaves(arguments))
        results = set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(jax.tree.structure(shapes), lax.optimization_barrier(results)[0])

    return marked
