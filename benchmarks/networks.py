"""Online control with traces and a network: microseconds of one core a step, beside JAX and Numba."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

import jaxtd
from benchmarks.baselines import networks_jax, networks_numba
from benchmarks.timing import in_turns
from jaxtd import Env, Outcome, Rng, Space, envs, values
from jaxtd.core.machine import cores

SIDE, CHANNELS = 10, 4  # of MinAtar's images
RUNS_A_CORE = 4


class Catch(Env):
    """A paddle moves under a falling ball. It looks like a MinAtar game, and costs next to nothing."""

    @property
    def space(self) -> Space:
        return Space(num_actions=3, low=np.zeros(SIDE**2 * CHANNELS), high=np.ones(SIDE**2 * CHANNELS))

    def reset(self, rng: Rng) -> Array:
        return jnp.array([0, rng.uniform() * SIDE, SIDE // 2], jnp.int32)

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        row, column, paddle = state[0] + 1, state[1], jnp.clip(state[2] + action - 1, 0, SIDE - 1)
        landed = row == SIDE - 1
        return Outcome(jnp.stack([row, column, paddle]), 1.0 * (landed & (paddle == column)), landed)

    def observe(self, state: Array) -> Array:
        places = jnp.arange(SIDE**2 * CHANNELS)
        ball, paddle = state[0] * SIDE + state[1], (SIDE - 1) * SIDE + state[2]
        return 1.0 * ((places == ball * CHANNELS) | (places == paddle * CHANNELS + 1))


def convolutional() -> values.Network:
    """MinAtar's usual network: 16 filters of 3 × 3, then 128 units."""
    shapes = (3, 3, CHANNELS, 16), (16 * (SIDE - 2) ** 2, 128), (128, 3)

    def initialize(key: Array) -> list[tuple[Array, Array]]:
        draw, keys = jax.nn.initializers.lecun_normal(), jax.random.split(key, len(shapes))
        return [(draw(key, shape), jnp.zeros(shape[-1])) for key, shape in zip(keys, shapes, strict=True)]

    def forward(layers: list[tuple[Array, Array]], observation: Array) -> Array:
        (filters, first_bias), (hidden, hidden_bias), (last, last_bias) = layers
        image, axes = observation.reshape(1, SIDE, SIDE, CHANNELS), ("NHWC", "HWIO", "NHWC")
        maps = lax.conv_general_dilated(image, filters, (1, 1), "VALID", dimension_numbers=axes) + first_bias
        return jax.nn.relu(jax.nn.relu(maps).ravel() @ hidden + hidden_bias) @ last + last_bias

    return values.Network(initialize=initialize, forward=forward)


class Case(NamedTuple):
    """A row of the table."""

    name: str
    network: values.Representation
    steps: int
    learner: str = "sarsa_lambda"
    alpha: float = 1e-3
    optimizer: str | None = None
    env: Env = envs.cart_pole()
    has_numba: bool = False


def layers(width: int, **options: Any) -> values.MLP:
    """Two hidden layers of ReLUs."""
    return values.MLP(width=width, depth=2, activation="relu", **options)


def cases() -> list[Case]:
    widths = {32: 20_000, 64: 15_000, 128: 6000, 256: 2000, 512: 400}
    return [
        *(Case(f"SARSA(λ), 2 × {n}", layers(n), steps, has_numba=True) for n, steps in widths.items()),
        Case("SARSA(λ), 2 × 128, compensated sums", layers(128), 8000, alpha=1e-5, has_numba=True),
        Case(
            "Q(λ), 2 × 128, LayerNorm, Adam",
            layers(128, layer_norm=True),
            3000,
            "watkins_q_lambda",
            optimizer="adam",
        ),
        Case("Q(λ), convolutional", convolutional(), 5000, "watkins_q_lambda", env=Catch()),
    ]


def everyday(case: Case, runs: int) -> Any:
    """A call that makes the runs in everyday JAX, with a thread for each core."""
    space = case.env.space
    run = networks_jax.control(
        case.env,
        lambda key: case.network.init(space, (space.num_actions,), 0.0, Rng(key)),
        partial(case.network.apply, space),
        getattr(optax, case.optimizer or "sgd")(case.alpha),
        watkins=case.learner == "watkins_q_lambda",
        steps=case.steps,
    )
    compiled = jax.jit(run)

    def call() -> list[int]:
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(lambda seed: int(compiled(jax.random.key(seed))), range(runs)))

    return call


def measure() -> list[dict[str, Any]]:
    table, runs = [], RUNS_A_CORE * cores()
    for case in cases():
        options = {"values": case.network, "alpha": case.alpha, "lam": 0.8, "optimizer": case.optimizer}
        study = jaxtd.Study(
            case.env,
            jaxtd.grid(case.learner, **options),
            seeds=runs,
            steps=case.steps,
            metrics=["episodes_completed"],
        )
        calls = {"jaxtd": study.run, "everyday JAX": everyday(case, runs)}
        if case.has_numba:
            calls["Numba"] = partial(
                networks_numba.sarsa_lambda, case.alpha, runs, case.network.width, case.steps
            )
        in_turns(calls, rounds=1)  # to compile
        times = {
            name: 1e6 * took / (RUNS_A_CORE * case.steps) for name, took in in_turns(calls, rounds=3).items()
        }
        ours = times.pop("jaxtd")
        table.append(
            {"study": case.name, "µs a step": ours, **{f"× {name}": t / ours for name, t in times.items()}}
        )
    return table
