"""Compiling a whole loop nest into one native function on the CPU.

XLA's CPU runtime dispatches each operation in a loop body by itself, which costs more than a tabular
step. It compiles loops whole only when it judges them small. This module asks it to for ours, through
attributes and options that are XLA's internals.
"""

import re
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxtd.engine.drivers.base import Compiled, bytes_needed

OPTIONS: dict[str, Any] = {
    # Library calls for reductions cannot stand inside a native function.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # At 3, LLVM unrolls a loop over a few dozen lanes into scalar code.
    "xla_backend_optimization_level": 2,
    "xla_cpu_prefer_vector_width": 512,
}
# Work that is shared among threads cannot stand in one either, and a split reduction is no vector work.
SKIPPED_PASSES = ["cpu-parallel-task-assigner", "tree_reduction_rewriter"]
# This pass comes before XLA merges repeated reads, and hides them from it. Only users' parts may need it.
HOISTING = "while-loop-invariant-code-motion"
# Do not add xla_cpu_copy_insertion_use_region_analysis: on JAX 0.10 and 0.11 it miscompiles nested loops.

_NEEDS_RUNTIME = {
    r"custom_call @\w*callback": "a callback to Python",
    r"custom_call(?! @LayoutConstraint)": "a library call, such as linear algebra",
    r"(sort|top_k)\b": "a sort",
    r"fft\b": "a Fourier transform",
}
# XLA turns one run's scatter into a single write, but not that of many runs together.
_SCATTER = {"scatter": "a scatter, such as `.at[]` in place of a `Store` or an `Estimate`"}


class NotNativeError(Exception):
    """The function cannot be compiled whole. The message says what stands in the way."""


def obstacle(lowered: Any, together: bool) -> str | None:
    """An operation of `lowered` that cannot stand in a native function, in which runs may step `together`."""
    text, patterns = lowered.as_text(), _NEEDS_RUNTIME | (_SCATTER if together else {})
    return next((name for pattern, name in patterns.items() if re.search(rf"hlo\.{pattern}", text)), None)


def compile_whole(function: Callable[..., Any], *shapes: Any, together: bool, built_in: bool) -> Compiled:
    """`function` as one native function."""
    jitted = jax.jit(function)

    @jax.jit
    def using_every_argument(*arguments: Any) -> Any:
        # XLA aborts the process if optimizing leaves a native function with an argument that it never reads.
        return jitted(*arguments), sum((leaf.ravel()[:1] != 0).sum() for leaf in jax.tree.leaves(arguments))

    def marked(*arguments: Any) -> Any:
        return set_xla_metadata(
            using_every_argument(*arguments), xla_cpu_small_call="true", inlineable="false"
        )

    lowered = jax.jit(marked).lower(*shapes)
    if operation := obstacle(lowered, together):
        raise NotNativeError(f"a part uses {operation}")
    try:
        compiled = lowered.compile(
            OPTIONS | {"xla_disable_hlo_passes": ",".join(SKIPPED_PASSES + [HOISTING] * built_in)}
        )
    except jax.errors.JaxRuntimeError as error:
        raise NotNativeError(f"XLA refused it ({str(error).splitlines()[0][:120]})") from error
    return Compiled(lambda *arguments: compiled(*arguments)[0], bytes_needed(compiled))
