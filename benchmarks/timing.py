"""Timing, and the machine that it was done on."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax

from jaxtd.core.machine import cores

ROUNDS = 5


def seconds(call: Callable[[], Any]) -> float:
    """The wall time of one call."""
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def in_turns(calls: Mapping[str, Callable[[], Any]], rounds: int = ROUNDS) -> dict[str, float]:
    """The median time of warm calls. They take turns, so that a noisy machine hits all alike."""
    times = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in calls}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` with nothing compiled, and a peak memory of its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), _turn_off_the_store) as pool:
        return pool.submit(function, *arguments).result()


def _turn_off_the_store() -> None:
    jax.config.update("jax_enable_compilation_cache", False)


def peak_megabytes() -> int:
    """This process's largest resident size so far, on Linux."""
    return int(_proc("self/status", "VmHWM").split()[0]) // 1024


def hardware() -> dict[str, Any]:
    """What the figures were measured on."""
    device = jax.devices()[0]
    return {
        "cpu": _proc("cpuinfo", "model name"),
        "cores": cores(),
        "device": device.device_kind,
        "python": platform.python_version(),
        **{package: version(package) for package in ("jax", "numba")},
    }


def _proc(file: str, key: str) -> str:
    lines = Path("/proc", file).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "unknown")
