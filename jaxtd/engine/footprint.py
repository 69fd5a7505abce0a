"""The memory that one run needs and the kind of work that it does, read off its shapes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxtd.core.compiling import Target, compiling_for
from jaxtd.core.probing import paths_to_equations
from jaxtd.engine.provenance import remembered
from jaxtd.engine.simulation import Carry, Simulation
from jaxtd.engine.streams import Streams

ROW_BYTES = 32  # about what a seed, a setting's numbers and an ending's counts take


class Footprint(NamedTuple):
    """What one run needs."""

    weight_bytes: int
    state_bytes: int  # weights, traces and stored steps
    row_bytes: int  # what it is given and what it leaves, but for its records
    record_bytes: int
    shares_trajectory: bool
    sparse: bool  # A step touches only a few weights.
    often_alone: bool  # Its episodes end with owed updates, or its records are costly.
    pacing_fields: tuple[str, ...]  # The learner's that decide how often a step runs a loop, if one does.
    layered: bool = False  # Its values take several products of matrices, which lanes cannot share.
    costly_records: bool = False
    setting_bytes: int = 0  # the arrays that its setting does not share with the others

    def bytes_with(self, records: int) -> int:
        """All of its memory, with this many `records`."""
        return self.state_bytes + self.row_bytes + self.setting_bytes + records * self.record_bytes


@remembered
def measure_run(structure: Any, leaves: tuple[Any, ...], keep_weights: bool, target: Target) -> Footprint:
    """The footprint of a simulation with this structure and these leaves."""
    found: list[Footprint] = []
    with compiling_for(target):
        jax.eval_shape(lambda s: found.append(_measured(s, keep_weights)), structure.unflatten(leaves))
    return found[0]


def _measured(simulation: Simulation, keep_weights: bool) -> Footprint:
    carry, learner = simulation.start(Streams.of(jnp.uint32(0))), simulation.learner
    shared = {id(leaf) for leaf in jax.tree.leaves(simulation)}
    weights = bytes_of(learner.weights(carry.state))
    measured = sum(math.prod(simulation.measured_shape(metric)) for metric in simulation.metrics)
    sparse = simulation.is_sparse(carry.state)
    return Footprint(
        weight_bytes=weights,
        state_bytes=bytes_of([leaf for leaf in jax.tree.leaves(carry) if id(leaf) not in shared]),
        row_bytes=ROW_BYTES + (weights if keep_weights else 0),
        record_bytes=measured * jnp.result_type(float).itemsize,
        shares_trajectory=not learner.controls,
        sparse=sparse,
        often_alone=simulation.defers or not simulation.measures_quickly,
        pacing_fields=learner.pacing_fields(carry.state),
        costly_records=not simulation.measures_quickly,
        layered=not sparse and _products(simulation, carry) > 1,
    )


def _products(simulation: Simulation, carry: Carry) -> int:
    observation = simulation.env.observe(carry.world.env_state)
    traced = jax.make_jaxpr(lambda: simulation.learner.predict(carry.state, observation))()
    primitives = [path[-1].primitive for path in paths_to_equations(traced.jaxpr)]
    return primitives.count(lax.dot_general_p) + primitives.count(lax.conv_general_dilated_p)


def bytes_of(tree: Any) -> int:
    """The size of these arrays, or of arrays with these shapes."""
    return sum(math.prod(jnp.shape(leaf)) * jnp.result_type(leaf).itemsize for leaf in jax.tree.leaves(tree))
