"""One run as a public, pure function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.checks import InputError, check_seed, checking_keywords
from jaxtd.core.compiling import in_full_precision
from jaxtd.core.naming import built
from jaxtd.core.promotion import promoting
from jaxtd.engine import episode_scores
from jaxtd.engine.budget import DEFAULT_DIVERGENCE_FACTOR, Budget
from jaxtd.engine.derivatives import differentiable
from jaxtd.engine.drivers.masked import whole_run
from jaxtd.engine.lanes import Trajectory
from jaxtd.engine.settings import (
    Setting,
    capacity_for,
    check_setting,
    references_of,
    simulation_of,
    steps_to_hold,
    with_gamma,
)
from jaxtd.engine.simulation import Simulation
from jaxtd.engine.streams import Streams
from jaxtd.envs import ENVS, Env, TaskFamily
from jaxtd.identity import code_digest, tracing_as
from jaxtd.learners import LEARNERS, Learner
from jaxtd.metrics import Metric, choose_metrics, on_host
from jaxtd.parts import is_traced

Result = TypeVar("Result")


class Run(NamedTuple):
    """The outcome of one run."""

    records: dict[str, Array]  # each metric's curve [T]
    weights: Any
    diverged: Array
    cut_episodes: Array
    steps: Array
    scales: Any = None  # of a learner that scales observations or rewards, for `Agent.start`


@promoting
@checking_keywords
def run(
    env: Env | str,
    learner: Learner | str,
    seed: ArrayLike = 0,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    record_every: int | None = None,
    max_episode_steps: int | None = None,
    metrics: Sequence[str | Metric] | None = None,
    divergence_factor: float = DEFAULT_DIVERGENCE_FACTOR,
) -> Run:
    """The run that a sweep makes for this setting and whole-number `seed`. Names get their defaults.

    It works under `jit` and `vmap`, and under `grad` with respect to a prediction learner's numbers. Other
    numbers can change the steps that are taken, so a derivative in them is refused.
    A learner that stores episodes sets aside room for `max_episode_steps`, so lower that in a large batch.

    >>> from jaxtd import envs, learners
    >>> run(envs.random_walk(), learners.TD0(alpha=0.1), seed=0, episodes=10).records["rmse"].shape
    (10,)
    """
    budget = Budget(
        episodes=episodes,
        steps=steps,
        record_every=record_every,
        max_episode_steps=max_episode_steps,
        divergence_factor=divergence_factor,
    )
    return Assembly.of(env, learner, seed, budget, metrics).run()


class Assembly(NamedTuple):
    """A checked simulation with room for the longest possible episode, and its seed."""

    simulation: Simulation
    seed: Array
    digest: str | None  # of what the users' own code computed when it was made

    @classmethod
    def of(
        cls, env: Any, learner: Any, seed: Any, budget: Budget, requested: Sequence[str | Metric] | None
    ) -> "Assembly":
        """From an environment and a learner, either of which may be given by name."""
        setting = Setting(built(env, "env", ENVS), built(learner, "learner", LEARNERS))
        check_setting(setting, budget, ())
        if jnp.shape(seed) or (isinstance(seed, Array) and not jnp.issubdtype(seed.dtype, jnp.integer)):
            raise InputError(
                "seed must be one whole number, not a key or an array; vmap over seeds for several"
            )
        env, learner = setting.env, with_gamma(setting)
        if not is_traced(seed):
            seed = check_seed(seed)
            env = env.draw(seed) if isinstance(env, TaskFamily) else env
        elif isinstance(env, TaskFamily):
            raise InputError("a family draws its tasks in Python, so the seed cannot be traced; use a sweep")
        metrics = choose_metrics(requested, [Setting(env, setting.learner)])
        check_setting(Setting(env, setting.learner), budget, metrics)
        references, steps = references_of(env, learner, budget, metrics), steps_to_hold(env, learner, budget)
        simulation = simulation_of(env, learner, references, budget, metrics, capacity_for(steps))
        return cls(simulation, jnp.asarray(seed, jnp.uint32), code_digest(env, learner, metrics))

    @property
    def is_edited(self) -> bool:
        """Whether the users' code now computes something else."""
        simulation = self.simulation
        return code_digest(simulation.env, simulation.learner, simulation.metrics) != self.digest

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(simulation, seed, *arguments)`, traced for this very code."""
        with tracing_as(self.digest), in_full_precision():
            return function(self.simulation, self.seed, *arguments)

    def run(self) -> Run:
        """The run's outcome."""
        outcome, env, learner = self.call(_simulate), self.simulation.env, self.simulation.learner
        for metric in self.simulation.metrics:
            if metric.concludes(env):
                measured = outcome.records[metric.name]
                outcome.records[metric.name] = on_host(
                    metric.conclude, measured.shape[:1], env, learner, measured
                )
        return outcome


def _drive(simulation: Simulation, seed: Array) -> Run:
    measured, ending = whole_run(Trajectory.of(simulation), Streams.of(seed))
    records = {
        metric.name: episode_scores.resolve(curve) if simulation.is_drafted(metric) else curve
        for metric, curve in zip(simulation.metrics, measured, strict=True)
    }
    steps, _, laps = ending.clock
    # Without 64-bit integers, a count past 2³² stops there rather than start again.
    steps = steps if laps is None else jnp.where(laps > 0, jnp.uint32(2**32 - 1), steps)
    return Run(records, ending.weights, ending.diverged, ending.cut_episodes, steps, ending.scales)


_simulate = jax.jit(differentiable(_drive))
