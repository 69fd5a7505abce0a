"""Optimal values and policies, by policy iteration."""

from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_choice, check_number
from jaxtd.envs import tables
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.chains import expected_reward, legal_mask, policy_chain, resolve_gamma
from jaxtd.exact.evaluation import backup
from jaxtd.exact.solvers import totals

# Shares of the largest value. Smaller differences are taken for rounding.
_IMPROVEMENT = 1e-11
_TIE = 1e-9


def optimal_values(mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0) -> np.ndarray:
    """The values [S] of the best policy, or of the best ε-greedy one. At γ = 1, the best that ends.

    >>> from jaxtd.envs import cliff_walking
    >>> cliff = cliff_walking()
    >>> round(float(cliff.start @ optimal_values(cliff)), 9)
    -13.0
    """
    gamma, epsilon = resolve_gamma(mdp, gamma), check_number("epsilon", epsilon, 0, 1)
    legal = legal_mask(mdp)
    # The uniform policy ends if any does, and strict improvements keep that unless a loop pays forever.
    policy, problem = tables.uniform_over(legal), "no policy ends an episode"
    while True:
        chain = policy_chain(mdp, policy)
        if gamma == 1 and (traps := chain.traps()).size:
            raise InputError(
                f"{problem} from state {traps[0]}, so there are no optimal values at gamma = 1; "
                "use a gamma below 1"
            )
        values = totals(chain.discounted(gamma), expected_reward(mdp, policy))
        q = backup(mdp, values, gamma)
        greedy = epsilon_greedy_policy(mdp, q, epsilon)
        gain = np.sum((greedy - policy) * np.where(legal, q, 0.0), axis=1)
        better = gain > _IMPROVEMENT * np.abs(values).max()
        if not better.any():
            return values
        policy, problem = np.where(better[:, None], greedy, policy), "a policy can collect rewards forever"


def optimal_action_values(mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0) -> np.ndarray:
    """The action values [S, A] that go with `optimal_values`; −inf for illegal actions."""
    return backup(mdp, optimal_values(mdp, gamma, epsilon), resolve_gamma(mdp, gamma))


def optimal_policy(mdp: FiniteMDP, gamma: float | None = None, epsilon: float = 0.0) -> np.ndarray:
    """The probabilities [S, A] that go with `optimal_values`. Equally good actions are equally likely."""
    q = optimal_action_values(mdp, gamma, epsilon)
    best = q.max(axis=1, keepdims=True)
    return epsilon_greedy_policy(mdp, q >= best - _TIE * np.abs(best).max(), epsilon)


def epsilon_greedy_policy(mdp: FiniteMDP, q: Any, epsilon: float = 0.0) -> np.ndarray:
    """The probabilities [S, A] of acting ε-greedily on `q` among the legal actions, with ties split."""
    legal = legal_mask(mdp)
    if np.shape(q) != legal.shape or np.isnan(q)[legal].any():
        raise InputError(
            f"q must be action values of shape {legal.shape} without NaN; it has shape {np.shape(q)}"
        )
    q = np.where(legal, q, -np.inf)
    return _explore(
        tables.uniform_over(legal & (q == q.max(axis=1, keepdims=True))), legal, "epsilon", epsilon
    )


def with_policy(mdp: Any, policy: Any = None, behaviour: Any = None, policy_epsilon: float = 0.0) -> Any:
    """The task with another target `policy` or `behaviour`: "uniform", "optimal", probabilities or actions.

    `policy_epsilon` is the share of the target policy's steps that are uniformly random instead.
    A family of tasks gives a family, in which each task has its own optimal policy.
    """
    if isinstance(mdp, TaskFamily):
        family = FamilyWithPolicy(
            family=mdp, policy=policy, behaviour=behaviour, policy_epsilon=policy_epsilon
        )
        _ = family.example  # A bad policy is refused here, not in the first run.
        return family
    legal = legal_mask(mdp)

    def resolve(name: str, given: Any, current: np.ndarray) -> np.ndarray:
        if given is None:
            return current
        if not isinstance(given, str):
            return tables.policy_table(name, given, legal)
        is_optimal = check_choice(name, given, ["uniform", "optimal"]) == "optimal"
        return optimal_policy(mdp) if is_optimal else tables.uniform_over(legal)

    target = _explore(resolve("policy", policy, mdp.target_policy), legal, "policy_epsilon", policy_epsilon)
    watched = resolve("behaviour", behaviour, mdp.behaviour_policy)
    tables.check_coverage(target, watched)
    return mdp.replace(target_policy=target, behaviour_policy=watched)


class FamilyWithPolicy(TaskFamily):
    """`with_policy` of each task of a family."""

    family: TaskFamily
    policy: Any
    behaviour: Any
    policy_epsilon: float

    def draw(self, seed: int) -> FiniteMDP:
        return with_policy(self.family.draw(seed), self.policy, self.behaviour, self.policy_epsilon)


def _explore(policy: np.ndarray, legal: np.ndarray, name: str, epsilon: float) -> np.ndarray:
    epsilon = check_number(name, epsilon, 0, 1)
    return (1 - epsilon) * policy + epsilon * tables.uniform_over(legal)
