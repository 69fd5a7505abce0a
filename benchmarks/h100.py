"""What XLA makes of the workloads for an H100. It needs `jax[cuda13]` but no GPU, since nothing is run."""

import math
import os
import re
from collections import Counter
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from benchmarks.timing import in_new_process
from benchmarks.workloads import WORKLOADS
from jaxtd import engine
from jaxtd.engine.drivers.masked import UNROLL, Pace
from jaxtd.engine.program import block_function

RUNS = 100_000
MEMORY = 85_049_802_752
# The card's data sheet, in the form that XLA's compiler takes.
DESCRIPTION = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version {{ major: 13 minor: 0 }}
dnn_version_info {{ major: 9 minor: 22 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 minor: 0 }}
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: {MEMORY} memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}}
"""
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (.*?) ([a-z][a-z-]*)\((.*)")


class Card:
    """What the engine asks of a device when it plans."""

    platform = "gpu"

    def memory_stats(self) -> dict[str, int]:
        return {"bytes_limit": int(0.75 * MEMORY)}  # JAX's default share


class Instruction(NamedTuple):
    """A line of optimized HLO."""

    name: str
    result: str
    operation: str
    rest: str


def measure() -> list[dict[str, Any]]:
    """A row for each workload."""
    os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")  # for the new processes
    return [in_new_process(measure_one, name) for name in WORKLOADS]


def measure_one(name: str) -> dict[str, Any]:
    """Launches and bytes written a step, with episodes' ends and records shared among the steps."""
    compiled, group = compile_workload(name)
    program, shape = _computations(compiled.as_text()), group.plan.tiling.shape
    # The loop that takes the steps between two looks from the host is the one with the most launches.
    loops = [_work_of(program, [line]) for body in program.values() for line in body if _is_counted(line)]
    chunk = max(loops, key=lambda work: work["kernels"])
    steps = Pace.of(group.members.simulation).chunk // UNROLL * UNROLL  # Any others stand after the loop.
    runs = shape.rows * shape.lanes
    memory = compiled.memory_analysis()
    block = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return {
        "workload": name,
        "kernels a step": chunk["kernels"] / steps,
        "copies a step": chunk["copies"] / steps,
        "bytes written a step and run": chunk["bytes"] / steps / runs,
        "runs a block": runs,
        "MB a block": block / 1e6,
    }


def compile_workload(name: str) -> tuple[Any, Any]:
    """The program that an H100 would get for about `RUNS` runs of a workload, and its group."""
    make = WORKLOADS[name]().study
    study = make(seeds=RUNS // len(make(seeds=1).settings))
    work = engine.prepare(study.settings, study.seed_values(), study.budget, study.metrics, devices=[Card()])
    group = max(work.groups, key=lambda group: group.runs)
    signature = group.signature(group.plan.tiling.shape, group.plan.capacity)
    card = topologies.get_topology_desc("h100", "cuda", target_config=DESCRIPTION, topology="1x1x1").devices[
        0
    ]
    function, shapes, _ = block_function(signature, signature.driver.target(card))
    sharding = jax.sharding.make_single_device_sharding(card)
    lowered = jax.jit(function).lower(*jax.tree.map(lambda leaf: leaf.update(sharding=sharding), shapes))
    return lowered.compile({"xla_gpu_autotune_level": 0}), group


def _computations(text: str) -> dict[str, list[Instruction]]:
    found = re.findall(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return {
        name: [Instruction(*line.groups()) for line in map(_INSTRUCTION.match, body.splitlines()) if line]
        for name, body in found
    }


def _is_counted(line: Instruction) -> bool:
    """Whether this is a loop that runs without consulting the host."""
    return line.operation == "while" and "known_trip_count" in line.rest


def _body(line: Instruction) -> str:
    return re.findall(r"(?:body|calls|to_apply)=%([\w.-]+)", line.rest)[0]


def _work_of(program: dict[str, list[Instruction]], lines: list[Instruction]) -> Counter[str]:
    """What these lines launch and write."""
    work: Counter[str] = Counter()
    for line in lines:
        if line.operation in ("while", "call"):
            trips = int((re.findall(r'known_trip_count":\{"n":"(\d+)"', line.rest) or [1])[0])
            work.update(
                {key: trips * count for key, count in _work_of(program, program[_body(line)]).items()}
            )
        elif line.operation not in _FREE:
            inside = program[_body(line)] if line.operation == "fusion" else [line]
            is_copy = {each.operation for each in inside} - _FREE == {"copy"}
            work.update({"copies" if is_copy else "kernels": 1, "bytes": _bytes_written(line, inside)})
    return work


def _bytes_written(line: Instruction, inside: list[Instruction]) -> int:
    """A scatter or a slice's update writes only its entries, in place."""
    results, total = {each.name: each.result for each in inside}, _bytes(line.result)
    for each in inside:
        if each.operation in ("scatter", "dynamic-update-slice") and line.operation == "fusion":
            entries = re.findall(r"%([\w.-]+)", each.rest)[2 if each.operation == "scatter" else 1]
            total += _bytes(results[entries]) - _bytes(each.result)
    return total


def _bytes(result: str) -> int:
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", result)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, axes.split(",")))) for bits, axes in arrays
    )
