"""The multi-step kernels beside rlax's: seconds to compile, and to run on a batch of streams."""

import functools
import inspect
import time
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import rlax

from jaxtd import kernels

SHAPES = [(1, 1000), (256, 128)]  # streams, steps
ACTIONS = 6
REPEATS = 5
CASES: list[tuple[str, dict[str, int]]] = [
    ("lambda_returns", {}),
    ("discounted_returns", {}),
    ("n_step_bootstrapped_returns", {"n": 5}),
    ("n_step_bootstrapped_returns", {"n": 64}),
    ("general_off_policy_returns_from_action_values", {}),
    ("general_off_policy_returns_from_q_and_v", {}),
    ("td_lambda", {}),
    ("sarsa_lambda", {}),
    ("q_lambda", {}),
    ("retrace", {}),
    ("truncated_generalized_advantage_estimation", {}),
    ("vtrace", {}),
    ("vtrace_td_error_and_advantage", {}),
]


def measure() -> list[dict[str, Any]]:
    """A row for each kernel and shape. Each time is the best of several, with the libraries taking turns."""
    rows = []
    for shape in SHAPES:
        streams = _streams(*shape)
        for name, options in CASES:
            arguments = _arguments(name, streams)
            pair = [functools.partial(getattr(library, name), **options) for library in (kernels, rlax)]
            ours, theirs = np.min(
                [[_seconds(kernel, arguments) for kernel in pair] for _ in range(REPEATS)], axis=0
            ).tolist()
            rows.append(
                {
                    "kernel": name + "".join(f" ({key} = {value})" for key, value in options.items()),
                    "shape": list(shape),
                    "µs": ours[0] * 1e6,
                    "rlax µs": theirs[0] * 1e6,
                    "compile ms": ours[1] * 1e3,
                    "rlax compile ms": theirs[1] * 1e3,
                }
            )
    return rows


def _arguments(name: str, streams: dict[str, jax.Array]) -> dict[str, jax.Array]:
    if name.endswith("from_q_and_v"):
        streams = streams | {"q_t": streams["q_t"][:, :-1, 0], "c_t": streams["c_t"][:, :-1]}
    parameters = inspect.signature(getattr(rlax, name)).parameters
    return {key: value for key, value in streams.items() if key in parameters}


def _streams(streams: int, steps: int) -> dict[str, jax.Array]:
    rng = np.random.default_rng(0)
    shape = (streams, steps)
    arrays = {
        **{name: rng.normal(size=shape) for name in ("r_t", "v_tm1", "v_t")},
        **{name: rng.normal(size=(*shape, ACTIONS)) for name in ("q_tm1", "q_t")},
        **{name: rng.integers(ACTIONS, size=shape) for name in ("a_tm1", "a_t")},
        **{name: rng.uniform(0.5, 1.2, shape) for name in ("rho_tm1", "c_t")},
        "discount_t": 0.99 * (rng.random(shape) > 0.02),
        "mu_t": rng.uniform(0.1, 1, shape),
        "lambda_": np.full(streams, 0.9),
        "pi_t": rng.dirichlet(np.ones(ACTIONS), shape),
        "values": rng.normal(size=(streams, steps + 1)),
    }
    return jax.device_put(arrays)


def _seconds(kernel: Callable[..., Any], arguments: dict[str, jax.Array]) -> tuple[float, float]:
    """Seconds for one call, and for tracing and compiling."""
    start = time.perf_counter()
    # A new lambda each time, so that no earlier compilation is reused.
    compiled = jax.jit(jax.vmap(lambda stream: kernel(**stream))).lower(arguments).compile()
    compile_seconds = time.perf_counter() - start
    calls = timeit.repeat(lambda: jax.block_until_ready(compiled(arguments)), number=1, repeat=50)
    return min(calls), compile_seconds
