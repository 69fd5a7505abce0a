"""Compiling a whole loop nest into one native function on the CPU.

XLA's CPU runtime dispatches each operation in a loop body by itself, which costs more than a tabular
step. It compiles loops whole only when it judges them small. This module asks it to for ours, through
attributes and options that are XLA's internals.
"""

import re
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, TypeVar

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxtd.core.compiling import avoiding_threads
from jaxtd.engine.batch import BlockShape
from jaxtd.engine.drivers.base import Compiled
from jaxtd.engine.drivers.obstacles import obstacle
from jaxtd.engine.executables import Executable, compile_lowered

T = TypeVar("T")

OPTIONS: dict[str, Any] = {
    # Library calls for reductions cannot stand inside a native function.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}
# Work that is shared among threads cannot stand in one either, and a split reduction is no vector work.
SKIPPED_PASSES = ["cpu-parallel-task-assigner", "tree_reduction_rewriter"]
# This pass comes before XLA merges repeated reads, and hides them from it. Only users' parts may need it.
HOISTING = "while-loop-invariant-code-motion"
# Do not add xla_cpu_copy_insertion_use_region_analysis: on JAX 0.10 and 0.11 it miscompiles nested loops.

# The optimized HLO is the same whether or not a loop is native. Only the executable lists what is dispatched.
_DISPATCHED_LOOP = re.compile(rb"\n\x05while\x12..?\n.(while[.\d]*)", re.DOTALL)
_INNER_LOOP = re.compile(r'%(while[.\d]*) = .*op_name="[^"]*inner_loop/while"')


class NotNativeError(Exception):
    """The function cannot be compiled whole. The message says what stands in the way."""


def inner_loop(condition: Callable[[T], Any], change: Callable[[T], T], value: T) -> T:
    """`lax.while_loop`, for a loop that turns so often that a block is slow unless it is native."""

    def loop(value: T) -> T:
        with jax.named_scope("inner_loop"):
            return lax.while_loop(condition, change, value)

    # Marking a loop's body in this way is no alternative: JAX 0.12 miscompiles that.
    return _marked(loop)(value) if avoiding_threads.get() else loop(value)


def dispatches_inner_loop(compiled: Any) -> bool:
    """Whether XLA has left an `inner_loop` to its runtime, which it may do without a word."""
    dispatched = set(map(bytes.decode, _DISPATCHED_LOOP.findall(compiled.runtime_executable().serialize())))
    return bool(dispatched and dispatched.intersection(_INNER_LOOP.findall(compiled.as_text())))


def options_for(shape: BlockShape, sparse: bool, built_in: bool) -> dict[str, Any]:
    """The compiler's options for a block of this `shape`, whose parts may all be `built_in`."""
    # At level 3, LLVM unrolls loops of a few dozen turns. That makes scalar code of a loop over lanes, but
    # lets a single network's layers be vector code.
    is_one_dense_run = not (sparse or shape.in_lanes or shape.width > 1)
    return OPTIONS | {
        "xla_backend_optimization_level": 3 if is_one_dense_run else 2,
        "xla_disable_hlo_passes": ",".join(SKIPPED_PASSES + [HOISTING] * built_in),
    }


def compile_whole(
    function: Callable[..., Any], shapes: Sequence[Any], device: Any, together: bool, options: dict[str, Any]
) -> Compiled:
    """`function` as one native function, or else with each of its inner loops as one."""

    def attempt() -> Executable:
        def using_every_argument(*arguments: Any) -> Any:
            # XLA aborts the process if a native function is left with an argument that it never reads.
            used = sum((leaf.ravel()[:1] != 0).sum() for leaf in jax.tree.leaves(arguments))
            return *function(*arguments), used

        traced = jax.jit(_marked(using_every_argument)).trace(*shapes)
        if operation := obstacle(traced, together):
            raise NotNativeError(f"a part uses {operation}")
        try:
            return compile_lowered(traced.lower(), options, device)
        except jax.errors.JaxRuntimeError as error:
            raise NotNativeError(f"XLA refused it ({str(error).splitlines()[0][:120]})") from error

    executable = attempt()
    if dispatches_inner_loop(executable.call):
        again = copy_context()
        again.run(avoiding_threads.set, True)
        executable = again.run(attempt)
        if dispatches_inner_loop(executable.call):
            reason = "its loop is not one native function, since XLA spreads its large arrays over threads"
            return Compiled(executable, reason)
    return Compiled(executable)


def _marked(function: Callable[..., T]) -> Callable[..., T]:
    def marked(*arguments: Any) -> T:
        return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")

    return marked
