"""Reward rates and differential values, for tasks that never end."""

from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import LARGEST_INT32, InputError
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.tables import uniform_over
from jaxtd.exact.chains import Chain, expected_reward, known_start, legal_mask, policy_chain, resolve_policy
from jaxtd.exact.evaluation import backup, state_distribution
from jaxtd.exact.iteration import shortest_ways
from jaxtd.exact.questions import plain_task
from jaxtd.exact.solvers import totals, visits

_TIE = 1e-10  # a share of the largest reward or differential value


class _Evaluation(NamedTuple):
    """A policy's reward rates and differential values. Each trap can have a rate of its own."""

    rates: np.ndarray  # [S]
    values: np.ndarray  # [S]


def reward_rate(mdp: FiniteMDP, policy: Any = None, time_limit: int | None = None) -> float:
    """The long-run mean reward of a step under `policy`, restarting after each end or `time_limit` steps.

    Like the values, it ignores the task's own time limit.
    """
    policy = resolve_policy(mdp, policy)
    check_ends_are_meant(mdp)
    visited = state_distribution(mdp, policy, LARGEST_INT32 if time_limit is None else time_limit)
    return float(visited @ expected_reward(plain_task(mdp, gamma=1), policy))


def differential_values(mdp: FiniteMDP, policy: Any = None) -> np.ndarray:
    """The expected sum [S] of rewards less the reward rate. Its mean under the policy's visits is 0."""
    return _evaluate(_endless(mdp), resolve_policy(mdp, policy)).values


def differential_action_values(mdp: FiniteMDP, policy: Any = None) -> np.ndarray:
    """The action values [S, A] that go with `differential_values`; −inf for illegal actions."""
    mdp = _endless(mdp)
    return _action_values(mdp, _evaluate(mdp, resolve_policy(mdp, policy)))


def optimal_reward_rate(mdp: FiniteMDP) -> float:
    """The highest reward rate of any policy, from the start of a continuing task.

    >>> from jaxtd.envs import access_control
    >>> round(optimal_reward_rate(access_control()), 4)
    2.7476
    """
    return float(_optimise(_endless(mdp)).rates @ known_start(mdp))


def optimal_differential_values(mdp: FiniteMDP) -> np.ndarray:
    """The `differential_values` [S] of a policy with the highest reward rate."""
    return _optimise(_endless(mdp)).values


def optimal_differential_action_values(mdp: FiniteMDP) -> np.ndarray:
    """The action values [S, A] that go with `optimal_differential_values`; −inf for illegal actions."""
    mdp = _endless(mdp)
    return _action_values(mdp, _optimise(mdp))


def optimal_differential_policy(mdp: FiniteMDP) -> np.ndarray:
    """The probabilities [S, A] of a policy with the highest reward rate. Ties are split evenly."""
    mdp = _endless(mdp)
    return uniform_over(_best_actions(mdp, _optimise(mdp))[1])


def check_ends_are_meant(mdp: FiniteMDP) -> None:
    """Whether a state that pays nothing is an end or is never left changes no sum, but a rate."""
    if mdp.has_presumed_ends:
        raise InputError(
            "a reward rate depends on what happens in this task's absorbing states; give finite_mdp "
            'terminal_states = [] to stay there for good, or "absorbing" to start again'
        )


def _endless(mdp: FiniteMDP) -> FiniteMDP:
    plain = plain_task(mdp)
    check_ends_are_meant(mdp)
    if not plain.continuing:
        cause = "this question has a discount" if mdp.continuing else "this one ends"
        raise InputError(f"differential values are for continuing tasks, and {cause}; use state_values")
    return plain


def _evaluate(mdp: FiniteMDP, policy: np.ndarray) -> _Evaluation:
    chain, reward = policy_chain(mdp, policy), expected_reward(mdp, policy)
    hubs = _hubs(chain)
    until_hub = chain.ending_at(hubs)

    def long_run_mean(amount: np.ndarray) -> np.ndarray:
        """The mean [S] of `amount` a step: its total between two visits to a hub, over the steps between."""
        total, steps = chain.expect(totals(until_hub, np.column_stack([amount, np.ones(chain.size)])))[hubs].T
        return totals(until_hub, np.bincount(hubs, total / steps, chain.size))

    rates = long_run_mean(reward)
    surplus = reward - rates
    surplus[hubs] = 0
    relative = totals(until_hub, surplus)
    return _Evaluation(rates, relative - long_run_mean(relative))


def _hubs(chain: Chain) -> np.ndarray:
    """The most visited state of each trap. Sums up to a rarely visited one would be lost to rounding."""
    traps = chain.traps()
    after = chain.reversed().expect(np.bincount(traps, minlength=chain.size))
    order = np.argsort(-visits(chain.ending_at(traps), after), kind="stable")
    trap, first = np.unique(chain.search(traps)[order], return_index=True)
    return order[first[trap >= 0]]


def _action_values(mdp: FiniteMDP, evaluation: _Evaluation) -> np.ndarray:
    return backup(mdp, evaluation.values, 1.0) - evaluation.rates[:, None]


def _optimise(mdp: FiniteMDP) -> _Evaluation:
    """Howard's policy iteration, which improves the values only where it cannot improve the rates."""
    policy = uniform_over(shortest_ways(mdp)[0])
    while True:
        evaluation = _evaluate(mdp, policy)
        for best in _best_actions(mdp, evaluation):
            if (worse := np.any((policy > 0) & ~best, axis=1)).any():
                kept = (policy > 0) & best
                choices = np.where(kept.any(axis=1, keepdims=True), kept, best)
                policy = np.where(worse[:, None], uniform_over(choices), policy)
                break
        else:
            return evaluation


def _best_actions(mdp: FiniteMDP, evaluation: _Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Masks [S, A] of the actions that lead to the highest rate, and of those of highest value among them."""
    largest = np.abs(mdp.reward).max()
    rates = np.average(evaluation.rates[mdp.successor], axis=-1, weights=mdp.probability)
    rates = np.where(legal_mask(mdp), rates, -np.inf)
    highest_rate = rates >= rates.max(axis=1, keepdims=True) - _TIE * largest
    q = np.where(highest_rate, _action_values(mdp, evaluation), -np.inf)
    rounding = _TIE * max(largest, np.abs(evaluation.values).max())
    return highest_rate, q >= q.max(axis=1, keepdims=True) - rounding
