"""The memory and time that one run needs, read off its shapes."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxtd.engine.simulation import Simulation
from jaxtd.engine.streams import Streams
from jaxtd.identity import tracing_as

TYPICAL_EPISODE = 100


class Footprint(NamedTuple):
    """What one run needs."""

    weight_bytes: int
    state_bytes: int  # weights, traces and stored steps
    output_bytes: int
    steps: int  # a guess, under a budget in episodes
    shares_trajectory: bool
    sparse: bool  # A step touches only a few weights.
    often_alone: bool  # Its episodes end with owed updates, or its records are costly.


@functools.lru_cache(maxsize=256)
def measure_run(
    structure: Any, leaves: tuple[Any, ...], keep_weights: bool, identity: str | None
) -> Footprint:
    """The footprint of a simulation with this structure, these leaves and the code that has this identity."""
    found: list[Footprint] = []

    def trace(simulation: Simulation) -> None:
        carry, budget, learner = (
            simulation.start(Streams.of(jnp.uint32(0))),
            simulation.budget,
            simulation.learner,
        )
        shared = {id(leaf) for leaf in jax.tree.leaves(simulation)}
        weights = _bytes(learner.weights(carry.state))
        measured = sum(math.prod(simulation.measured_shape(metric)) for metric in simulation.metrics)
        found.append(
            Footprint(
                weight_bytes=weights,
                state_bytes=_bytes([leaf for leaf in jax.tree.leaves(carry) if id(leaf) not in shared]),
                output_bytes=4 * (budget.records + 10) * measured + keep_weights * weights,
                steps=budget.steps or budget.length * min(TYPICAL_EPISODE, simulation.episode_limit),
                shares_trajectory=not learner.controls,
                sparse=bool(learner.updates_sparsely(simulation.env.space)),
                often_alone=simulation.defers or not simulation.measures_quickly,
            )
        )

    with tracing_as(identity):
        jax.eval_shape(trace, structure.unflatten(leaves))
    return found[0]


def _bytes(tree: Any) -> int:
    return sum(jnp.size(leaf) * jnp.result_type(leaf).itemsize for leaf in jax.tree.leaves(tree))
