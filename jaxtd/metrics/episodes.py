"""Metrics of what a run does."""

from typing import Any

from jax import Array

from jaxtd.checks import InputError
from jaxtd.envs.base import Env
from jaxtd.metrics.base import Metric
from jaxtd.metrics.snapshot import Snapshot
from jaxtd.parts import integer


class EpisodeReturn(Metric):
    """The undiscounted sum of an episode's rewards."""

    name = "episode_return"
    label = "Return per episode"
    better = "higher"
    of_episodes = True

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.last_episode.total_reward


class StepWeightedReturn(EpisodeReturn):
    """The mean, over the steps since the last record, of the return of the episode that each belongs to."""

    name = "step_weighted_return"
    label = "Return, weighted by steps"
    step_weighted = True


class DiscountedReturn(Metric):
    """An episode's return under the task's own γ."""

    name = "discounted_return"
    label = "Discounted return"
    better = "higher"
    of_episodes = True

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.last_episode.discounted_return


class RewardRate(Metric):
    """The mean reward of the steps since the last record."""

    name = "reward_rate"
    label = "Reward per step"
    better = "higher"

    def is_quick(self, env: Env) -> bool:
        return True

    def ignores_padding(self, learner: Any) -> bool:
        return True

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.recent_reward / snapshot.recent_steps


class EpisodeLength(Metric):
    """An episode's steps."""

    name = "episode_length"
    label = "Steps per episode"
    better = "lower"
    of_episodes = True

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.last_episode.length


class EpisodesCompleted(Metric):
    """The number of episodes that have ended."""

    name = "episodes_completed"
    label = "Episodes completed"

    def is_quick(self, env: Env) -> bool:
        return True

    def ignores_padding(self, learner: Any) -> bool:
        return True

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.clock.episode


class FirstAction(Metric):
    """1 if the latest episode opened with action N of first_action_N; its mean is a share of runs."""

    action: int = integer(0)

    of_episodes = True
    step_weighted = False

    @property
    def name(self) -> str:
        return f"first_action_{self.action}"

    @property
    def label(self) -> str:
        return f"Share opening with action {self.action}"

    def check(self, env: Env, learner: Any) -> None:
        if self.action >= (actions := env.space.num_actions):
            raise InputError(f"{self.name} names no action: this environment's are 0 to {actions - 1}")

    def measure(self, snapshot: Snapshot, reference: None) -> Array:
        return snapshot.last_episode.first_action == self.action
