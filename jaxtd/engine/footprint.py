"""The memory and time that one run needs, read off its shapes."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxtd.core.compiling import Target, compiling_for
from jaxtd.engine.simulation import Simulation
from jaxtd.engine.streams import Streams
from jaxtd.identity import tracing_as
from jaxtd.learners.scaled_trace import ScaledTrace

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
    folds: bool  # It has a scaled trace, so a step now and then runs a loop whose length follows γ and λ.


@functools.lru_cache(maxsize=256)
def measure_run(
    structure: Any, leaves: tuple[Any, ...], keep_weights: bool, identity: str | None, target: Target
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
        folds = any(map(_is_scaled, jax.tree.leaves(carry.state, is_leaf=_is_scaled)))
        found.append(
            Footprint(
                weight_bytes=weights,
                state_bytes=_bytes([leaf for leaf in jax.tree.leaves(carry) if id(leaf) not in shared]),
                output_bytes=4 * (budget.records + 10) * measured + keep_weights * weights,
                steps=budget.steps or budget.length * min(TYPICAL_EPISODE, simulation.episode_limit),
                shares_trajectory=not learner.controls,
                sparse=folds or bool(learner.updates_sparsely(simulation.env.space)),
                often_alone=simulation.defers or not simulation.measures_quickly,
                folds=folds,
            )
        )

    with tracing_as(identity), compiling_for(target):
        jax.eval_shape(trace, structure.unflatten(leaves))
    return found[0]


def _is_scaled(node: Any) -> bool:
    return isinstance(node, ScaledTrace)


def _bytes(tree: Any) -> int:
    return sum(jnp.size(leaf) * jnp.result_type(leaf).itemsize for leaf in jax.tree.leaves(tree))
