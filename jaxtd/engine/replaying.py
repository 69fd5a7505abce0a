"""One run again, with every step kept."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError, check_integer, checking_keywords
from jaxtd.core.promotion import promoting
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.engine.budget import DEFAULT_DIVERGENCE_FACTOR, Budget
from jaxtd.engine.drivers.alone import close_episode
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.replay_table import Note, note_step, tabulate
from jaxtd.engine.simulation import Carry, Simulation
from jaxtd.engine.single import Assembly, Run
from jaxtd.engine.streams import Streams
from jaxtd.envs.base import Env
from jaxtd.learners import Learner, Transition
from jaxtd.metrics import Metric

if TYPE_CHECKING:
    import pandas as pd

MAX_REPLAY_BYTES = 4 << 30
MAX_TABLE_STEPS = 1_000_000
STEPS_SHOWN = 30


class _Arrays(NamedTuple):
    run: Run
    transitions: Transition
    weights: Any


class Replay(_Arrays):
    """A run with its whole trajectory. It prints as the start of its `table`.

    Attributes:
        run: What `run` returns.
        transitions: NumPy arrays with a first axis of steps.
        weights: After each step, and after the updates owed if the step ended an episode.
    """

    _take_notes: Callable[[int], Note] | None = None

    def table(self, steps: int | None = None) -> "pd.DataFrame":
        """A row for each step, or the first `steps`: S, A, R, S′, the target, δ and the changed values.

        A learner that does not learn from each step's own TD error, such as Monte Carlo, has no target or δ.
        """
        total = len(self.transitions.reward)
        steps = total if steps is None else min(check_integer("steps", steps, 1), total)
        if steps > MAX_TABLE_STEPS:
            raise InputError(f"a table holds at most {MAX_TABLE_STEPS:,} steps, not {steps:,}; give `steps`")
        transitions = jax.tree.map(lambda column: np.asarray(column[:steps]), self.transitions)
        return tabulate(transitions, self._take_notes(steps) if self._take_notes else Note({}, {}))

    def __repr__(self) -> str:
        return f"{self.table(STEPS_SHOWN).to_string(max_colwidth=80)}\n{self._length()}"

    def _repr_html_(self) -> str:
        return f"{self.table(STEPS_SHOWN).to_html()}<p>{self._length()}</p>"

    def _length(self) -> str:
        total = len(self.transitions.reward)
        if total <= STEPS_SHOWN:
            return f"{total} of {total} steps"
        return f"{STEPS_SHOWN} of {total:,} steps; table() has them all"


@promoting
@checking_keywords
def replay(
    env: Env | str,
    learner: Learner | str,
    seed: int = 0,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    record_every: int | None = None,
    max_episode_steps: int | None = None,
    metrics: Sequence[str | Metric] | None = None,
    divergence_factor: float = DEFAULT_DIVERGENCE_FACTOR,
) -> Replay:
    """`run`, with the same arguments, keeping every transition and the weights after it."""
    budget = Budget(
        episodes=episodes,
        steps=steps,
        record_every=record_every,
        max_episode_steps=max_episode_steps,
        divergence_factor=divergence_factor,
    )
    assembly = Assembly.of(env, learner, seed, budget, metrics)
    outcome = jax.device_get(assembly.run())
    steps = int(outcome.steps)
    needed = steps * (64 + sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(outcome.weights)))
    if needed > MAX_REPLAY_BYTES:
        raise InputError(
            f"the weights after each of {steps:,} steps take {needed / 2**30:.1f} GiB, over the limit of "
            f"{MAX_REPLAY_BYTES >> 30}; replay fewer episodes or steps, which gives the start of the same run"
        )
    replayed = Replay(outcome, *jax.device_get(assembly.call(_every_step, _transition_and_weights, steps)))
    # Left for later, since it reads every state's value.
    replayed._take_notes = partial(_take_notes, assembly)
    return replayed


@promoting
def _take_notes(assembly: Assembly, steps: int) -> Note:
    if assembly.is_edited:
        raise InputError("the code of this replay's learner or task has changed since; replay it again")
    return jax.device_get(assembly.call(_every_step, note_step, steps))


def _transition_and_weights(
    learner: Learner, space: Space, before: Any, t: Transition, rng: Rng, after: Any
) -> Any:
    return t, learner.weights(after)


@partial(jax.jit, static_argnums=(2, 3))
def _every_step(simulation: Simulation, seed: Array, keep: Callable[..., Any], steps: int) -> Any:
    """What `keep` makes of each step, and of the learner's states before and after it."""
    streams, trajectory = Streams.of(seed), Trajectory.of(simulation)

    def step(carry: Carry, time: Array) -> tuple[Carry, Any]:
        draws = streams.at(time)
        before, transition = trajectory.read(lambda s, carry: (carry.state, s.step(carry, draws)[1]), carry)
        carry = close_episode(trajectory, trajectory.move(Simulation.advance, carry, draws), streams)
        after = trajectory.read(lambda _, carry: carry.state, carry)
        return carry, keep(simulation.learner, simulation.env.space, before, transition, draws.learn, after)

    return lax.scan(step, trajectory.start(streams), jnp.arange(steps, dtype=jnp.uint32))[1]
