"""Corrections that changed runs' numbers, so that runs from before and after one are never mixed.

A release that changes the numbers of some setting raises `REVISION` and adds a row that finds that setting.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd import exact
from jaxtd.checks import LARGEST_INT32
from jaxtd.engine import Budget
from jaxtd.engine.settings import with_gamma
from jaxtd.envs.family import example_of
from jaxtd.learners import GTD, GTD2, LSTD, TDRC
from jaxtd.metrics import Metric
from jaxtd.schedules import counts_visits
from jaxtd.values import MLP, Afterstates

REVISION = 2
_REGRETS = "greedy_regret", "epsilon_greedy_regret"


class Case(NamedTuple):
    """A setting, in its study."""

    env: Any
    learner: Any  # with its γ
    metrics: Sequence[Metric]
    budget: Budget

    def records(self, *names: str) -> bool:
        """Whether any of these metrics is recorded."""
        return any(metric.name in names for metric in self.metrics)


class Correction(NamedTuple):
    """What a revision corrected, and in which settings."""

    revision: int
    what: str
    affects: Callable[[Case], Any]


def _averages_episodes(case: Case) -> bool:
    """Revision 0 recorded the latest episode, and revision 1 weighted episodes by their steps."""
    return bool(case.budget.steps) and any(m.of_episodes and m.step_weighted is None for m in case.metrics)


def _has_small_steps(case: Case) -> bool:
    alpha = getattr(case.learner, "alpha", None)
    eta = case.learner.eta if isinstance(case.learner, GTD | GTD2 | TDRC) else 1.0
    return isinstance(alpha, float) and any(0 < step < 2**-10 for step in (alpha, eta * alpha))


def _explores_afterstates_by_visits(case: Case) -> bool:
    values, epsilon = (getattr(case.learner, name, None) for name in ("values", "epsilon"))
    return isinstance(values, Afterstates) and counts_visits(epsilon)


def _has_limited_visits(case: Case) -> bool:
    """Revision 0 weighted states as if no episode were ever cut."""
    if not case.records("value_error", "projected_bellman_error"):
        return False
    task = example_of(case.env)
    return _limit_matters(task, case.learner.off_policy, case.budget.episode_limit(task))


def _evaluates_policies_near_gamma_1(case: Case) -> bool:
    return 0.99 < case.learner.gamma < 1 and case.records("greedy_value", "epsilon_greedy_value", *_REGRETS)


def _has_distant_rewards(case: Case) -> bool:
    """Revision 0 took values below 1e-9 of the largest for ties."""
    uses_optimum = case.records(*_REGRETS) or (case.records("q_rmse") and case.learner.controls)
    return (
        uses_optimum and case.learner.gamma < 1 and _has_tiny_values(example_of(case.env), case.learner.gamma)
    )


def _keeps_its_learning_rate(case: Case) -> bool:
    """Revision 1 made an optimizer's state with a learning rate of 0."""
    rule = getattr(case.learner, "optimizer", None)
    return rule is not None and not rule.follows_schedules()


def _has_constant_entry(case: Case) -> bool:
    space = case.env.space
    return space.low is not None and bool(np.any(space.low == space.high))


def _discounted_terminal_rewards(case: Case) -> bool:
    late = getattr(example_of(case.env), "terminal_rewards", None)
    return late is not None and late.gamma < 1 and case.records("episode_return", "reward_rate")


def _starts_mlp_in_double_precision(case: Case) -> bool:
    values = getattr(case.learner, "values", None)
    return jax.enable_x64.value and values is not None and isinstance(values.resolve(case.env.space), MLP)


@functools.lru_cache(maxsize=16)
def _limit_matters(task: Any, off_policy: bool, limit: int) -> bool:
    policy = task.behaviour_policy if off_policy else task.target_policy
    limited, unlimited = (exact.state_distribution(task, policy, steps) for steps in (limit, LARGEST_INT32))
    return bool(np.abs(limited - unlimited).sum() > 1e-6)


@functools.lru_cache(maxsize=16)
def _has_tiny_values(task: Any, gamma: float) -> bool:
    sizes = np.abs(exact.optimal_values(task, gamma))
    return bool(np.any((sizes > 0) & (sizes < 1e-9 * sizes.max())))


CORRECTIONS = [
    Correction(1, "the rounding of constant step sizes below 2^-10", _has_small_steps),
    Correction(1, "the precision of lstd", lambda case: isinstance(case.learner, LSTD)),
    Correction(1, "the visits that set epsilon in afterstate learning", _explores_afterstates_by_visits),
    Correction(1, "the weighting of states under a limit on episodes", _has_limited_visits),
    Correction(1, "policies' values and regrets at gamma near 1", _evaluates_policies_near_gamma_1),
    Correction(1, "optimal values with distant discounted rewards", _has_distant_rewards),
    Correction(2, "episodes' returns and lengths under a budget in steps", _averages_episodes),
    Correction(2, "optimizers that keep their learning rate", _keeps_its_learning_rate),
    Correction(2, "observations with a constant entry", _has_constant_entry),
    Correction(2, "terminal states' rewards in undiscounted returns", _discounted_terminal_rewards),
    Correction(2, "the starting weights of an mlp under x64", _starts_mlp_in_double_precision),
]


def corrected_since(
    revision: int, settings: Sequence[Any], metrics: Sequence[Metric], budget: Budget
) -> dict[int, str]:
    """For each of `settings` whose numbers have changed since `revision`, what was corrected."""
    later = [correction for correction in CORRECTIONS if correction.revision > revision]
    corrected = {}
    for row, setting in enumerate(settings if later else ()):
        case = Case(setting.env, with_gamma(setting), metrics, budget)
        if what := [correction.what for correction in later if correction.affects(case)]:
            corrected[row] = " and ".join(what)
    return corrected
