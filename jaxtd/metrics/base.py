"""What a metric is."""

from typing import Any, ClassVar

import numpy as np
from jax import Array

from jaxtd.checks import InputError, check_choice
from jaxtd.envs.base import Env
from jaxtd.envs.family import example_of
from jaxtd.envs.finite import FiniteMDP
from jaxtd.learners.transition import Transition
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import Part


class Metric(Part):
    """A number recorded as a run goes on. Set `name`, and define `measure` or `each_step`."""

    better: ClassVar[str | None] = None  # "lower" or "higher"
    of_episodes: ClassVar[bool] = False  # It reads only `last_episode`, and is missing until there is one.
    # Under a budget in steps, a record is a mean over episodes, or over steps (True), or the latest (False).
    step_weighted: ClassVar[bool | None] = None
    discounted: ClassVar[bool] = False  # Its scale follows the run's γ, so it cannot rank one γ over another.
    companions: ClassVar[tuple[str, ...]] = ()  # metrics that are recorded whenever this one is

    @property
    def name(self) -> str:
        """What results call it."""
        return type(self).__name__.lower()

    @property
    def label(self) -> str:
        """What a figure's axis calls it."""
        return self.name

    @property
    def description(self) -> str:
        """One line on what it measures."""
        return (self.__doc__ or "").partition("\n")[0]

    def validate(self) -> None:
        check_choice(f"{type(self).__name__}.better", self.better, ["lower", "higher", None])

    def check(self, env: Env, learner: Any) -> None:
        """Raise `InputError` if it is not defined for this pair."""

    def basis(self, env: Env, learner: Any) -> dict[str, float | str]:
        """What the score is measured against, besides the task. Only scores of equal bases are compared."""
        if not self.discounted:
            return {}
        if learner.differential:
            centered = {} if learner.gamma == 1 else {"gamma": float(learner.gamma)}
            return {"values": "differential"} | centered
        return {"gamma": float(env.default_gamma if learner.gamma is None else learner.gamma)}

    def is_quick(self, env: Env) -> bool:
        """Whether measuring costs no more than a few steps, so that a GPU may do it between records too."""
        return self.of_episodes or type(self).measure is Metric.measure

    def ignores_padding(self, learner: Any) -> bool:
        """Whether it stays the same if the engine adds states to a finite task that are never reached."""
        return self.of_episodes

    def reference(self, env: Any, learner: Any) -> Any:
        """Exact arrays to measure against, worked out before the run, through `on_host`.

        Of the learner's numbers it may depend on `gamma` alone: settings with equal γ share one reference.
        """
        return None

    def reference_within(self, env: Any, learner: Any, time_limit: int | None) -> Any:
        """`reference`, for a metric that needs the run's or the task's limit on episodes, if any."""
        return self.reference(env, learner)

    def prepare(self, snapshot: Snapshot, reference: Any) -> Any:
        """What `measure` is given: the reference, or something made from it once as the run starts."""
        return reference

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        """The record. By default, `each_step`'s mean since the last record, or its sum over an episode."""
        if self.sums_steps:
            return snapshot.summed if self.of_episodes else snapshot.summed / snapshot.recent_steps
        raise NotImplementedError(f"{type(self).__name__} must define `measure(self, snapshot, reference)`")

    def each_step(self, snapshot: Snapshot, transition: Transition, reference: Any) -> Array:
        """What a step adds to `snapshot.summed`. This snapshot is from before the step and its update."""
        raise NotImplementedError

    @property
    def sums_steps(self) -> bool:
        """Whether it defines `each_step`."""
        return type(self).each_step is not Metric.each_step

    def shape(self, env: Any) -> tuple[int, ...]:
        """The shape that `measure` returns. An array is recorded as it is, unless `conclude` is defined."""
        return ()

    def conclude(self, env: Any, learner: Any, measured: np.ndarray) -> np.ndarray:
        """A run's records [T] from its measurements [T, ...], in NumPy on the host."""
        return measured

    def concludes(self, env: Any) -> bool:
        """Whether its records come from `conclude`. If not, it records what it measures."""
        return bool(self.shape(env)) and type(self).conclude is not Metric.conclude

    def require_finite(self, env: Env) -> FiniteMDP:
        """`env`, for a metric that needs its exact values. Of a family of tasks, one of them."""
        env = example_of(env)
        if not isinstance(env, FiniteMDP):
            raise InputError(
                f"the metric {self.name} needs a finite task with exact values; use episode_return"
            )
        return env
