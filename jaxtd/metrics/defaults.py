"""What a study records when it names no metrics. The first one ranks the settings."""

from collections.abc import Sequence

import numpy as np

from jaxtd.envs.base import Env
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP
from jaxtd.learners.base import Learner
from jaxtd.metrics.episodes import EpisodeLength
from jaxtd.parts import is_traced

Pairs = Sequence[tuple[Env, Learner]]


class Survival(EpisodeLength):
    """An episode's steps, where the task is to last."""

    better = "higher"


class UnrankedLength(EpisodeLength):
    """An episode's steps, where some tasks are to last and others to finish."""

    better = None  # type: ignore[assignment]


def natural_metrics(pairs: Pairs) -> list[str]:
    """The names of the metrics that say how well these learners do in these environments."""
    envs, learners = _tasks(pairs), [learner for _, learner in pairs]
    controls = any(learner.controls for learner in learners)
    kinds = {learner.per_action for learner in learners}
    if not controls and len(kinds) == 1 and all(isinstance(env, FiniteMDP) for env in envs):
        return ["q_rmse" if True in kinds else "rmse"]
    if all(env.continuing for env in envs):
        return ["reward_rate"]
    if any(env.continuing for env in envs):
        return ["episode_return", "episode_length", "reward_rate"]
    if controls and any(env.default_gamma < 1 for env in envs):
        return ["discounted_return", "episode_return", "episode_length"]
    if controls and all(map(_pays_only_for_finishing, envs)):
        return ["episode_length", "episode_return"]
    return ["episode_return", "episode_length"]


def length_metric(pairs: Pairs) -> EpisodeLength:
    """`episode_length`, with the direction that is better in these environments."""
    lasting = {env.space.longer_is_better for env in _tasks(pairs)}
    return UnrankedLength() if len(lasting) > 1 else Survival() if True in lasting else EpisodeLength()


def _tasks(pairs: Pairs) -> list[Env]:
    distinct = {id(env): env for env, _ in pairs}.values()
    return [env.example if isinstance(env, TaskFamily) else env for env in distinct]


def _pays_only_for_finishing(env: Env) -> bool:
    """Whether every episode that ends earns the same, so that learners differ only in how soon they do."""
    if not isinstance(env, FiniteMDP) or is_traced(env):
        return False
    possible = env.probability > 0
    if env.legal_actions is not None:
        possible = possible & env.legal_actions[..., None]
    prizes = np.unique(env.reward[possible & env.terminal])
    return len(prizes) == 1 and prizes[0] > 0 and not env.reward[possible & ~env.terminal].any()
