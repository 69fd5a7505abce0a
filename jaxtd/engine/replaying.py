"""One run again, with every step kept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError
from jaxtd.engine.budget import Budget
from jaxtd.engine.drivers.alone import close_episode
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.settings import Setting
from jaxtd.engine.simulation import Carry, Simulation
from jaxtd.engine.single import Run, assemble, run
from jaxtd.engine.streams import Streams
from jaxtd.envs.base import Env
from jaxtd.identity import code_digest, tracing_as
from jaxtd.learners import Learner, Transition
from jaxtd.metrics import Metric

MAX_REPLAY_BYTES = 4 << 30


class Replay(NamedTuple):
    """A run with its whole trajectory, as NumPy arrays with a first axis of steps."""

    run: Run
    transitions: Transition
    weights: Any  # after each step, and after the updates owed if the step ended an episode


def replay(
    env: Env, learner: Learner, seed: int = 0, *, metrics: Sequence[str | Metric] | None = None, **budget: Any
) -> Replay:
    """`run`, with the same arguments, keeping every transition and the weights after it."""
    outcome = jax.device_get(run(env, learner, seed, metrics=metrics, **budget))
    steps = int(outcome.steps)
    needed = steps * (64 + sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(outcome.weights)))
    if needed > MAX_REPLAY_BYTES:
        raise InputError(
            f"the weights after each of {steps:,} steps take {needed / 2**30:.1f} GiB, over the limit of "
            f"{MAX_REPLAY_BYTES >> 30}; replay fewer episodes or steps, which gives the start of the same run"
        )
    simulation, start = assemble(Setting(env, learner), seed, Budget(**budget), metrics)
    with tracing_as(code_digest(simulation.env, simulation.learner, simulation.metrics)):
        return Replay(
            outcome, *jax.device_get(jax.jit(_every_step, static_argnums=2)(simulation, start, steps))
        )


def _every_step(simulation: Simulation, seed: Array, steps: int) -> tuple[Transition, Any]:
    streams, trajectory = Streams.of(seed), Trajectory.of(simulation)

    def step(carry: Carry, time: Array) -> tuple[Carry, tuple[Transition, Any]]:
        draws = streams.at(time)
        transition = trajectory.read(lambda simulation, carry: simulation.step(carry, draws)[1], carry)
        carry = close_episode(trajectory, trajectory.move(Simulation.advance, carry, draws), streams)
        return carry, (transition, trajectory.read(lambda s, carry: s.learner.weights(carry.state), carry))

    return lax.scan(step, trajectory.start(streams), jnp.arange(steps, dtype=jnp.uint32))[1]
