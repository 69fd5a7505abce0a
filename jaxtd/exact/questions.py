"""A task's question as a plain task with the same values, so that every solver serves it."""

import numpy as np

from jaxtd.checks import InputError
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import mean_answers
from jaxtd.envs.signals import OfNoisyReward, OnEntering
from jaxtd.exact.chains import resolve_gamma


def plain_task(mdp: FiniteMDP, gamma: float | None = None) -> FiniteMDP:
    """A task whose reward is the cumulant, and in which a step ends with the chance 1 − discount.

    Its values under `gamma` are the question's. Its episodes are not, so it says nothing of visits.
    """
    gamma = resolve_gamma(mdp, gamma)
    mdp = mdp.at_gamma(gamma)
    if mdp.question is None:
        return mdp
    cumulant, discount, _ = (np.broadcast_to(table, mdp.reward.shape) for table in mean_answers(mdp))
    stopping = np.where(mdp.terminal, 0.0, mdp.probability * (1 - discount))
    plain = mdp.evolve(question=None, reward=cumulant, reward_noise=None, samplers=None)
    if not stopping.any():
        return plain
    return plain.evolve(
        probability=np.dstack(
            [np.where(mdp.terminal, mdp.probability, mdp.probability * discount), stopping]
        ),
        successor=np.dstack([mdp.successor, mdp.successor]),
        reward=np.dstack([cumulant, cumulant]),
        terminal=np.dstack([mdp.terminal, np.ones_like(mdp.terminal)]),
        endless=False,
    )


def mean_interest(mdp: FiniteMDP, policy: np.ndarray) -> np.ndarray:
    """The mean interest [S] of a step from each state under `policy`."""
    return np.sum(policy[..., None] * mdp.probability * mean_answers(mdp).interest, axis=(1, 2))


def cumulant_noise(mdp: FiniteMDP) -> np.ndarray:
    """The standard deviation [S, A, K] of the normal noise on what is summed. Any other noise is refused."""
    noise = np.zeros(mdp.reward.shape) if mdp.reward_noise is None else mdp.reward_noise
    if mdp.question is None:
        return noise
    if any(isinstance(signal, OfNoisyReward) for signal in vars(mdp.question).values()):
        raise InputError(
            "a question that is a function of a noisy reward has no exact variances; run a sweep"
        )
    cumulant = mdp.question.cumulant
    return noise * (cumulant.reward_weight if isinstance(cumulant, OnEntering) else 0.0)
