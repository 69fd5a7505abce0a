"""The exact values and visits of a given policy."""

from typing import Any

import numpy as np

from jaxtd.checks import InputError
from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.chains import (
    Chain,
    expected_reward,
    known_start,
    legal_mask,
    policy_chain,
    resolve_gamma,
    resolve_limit,
    resolve_policy,
)
from jaxtd.exact.questions import mean_interest, plain_task
from jaxtd.exact.solvers import first_steps, totals, visits

BALANCED = 1e-5  # A trap's rewards cancel if their sum is below this share of their absolute sum.


def state_values(
    mdp: FiniteMDP, gamma: float | None = None, policy: Any = None, time_limit: int | None = None
) -> np.ndarray:
    """The value [S] of each state under `policy`, counting only the next `time_limit` steps if that is given.

    >>> from jaxtd.envs import random_walk
    >>> (6 * state_values(random_walk())).round(9)
    array([1., 2., 3., 4., 5.])
    """
    mdp, gamma, policy = plain_task(mdp, gamma), resolve_gamma(mdp, gamma), resolve_policy(mdp, policy)
    chain = policy_chain(mdp, policy)
    if steps := resolve_limit(time_limit):
        return first_steps(chain.discounted(gamma), expected_reward(mdp, policy), steps)
    if gamma == 1 and (traps := chain.traps()).size:
        raise InputError(
            f"the policy never ends an episode from state {traps[0]}, so it has no values at gamma = 1; "
            "use a gamma below 1, or a task and policy that reach a terminal state"
        )
    return totals(chain.discounted(gamma), expected_reward(mdp, policy))


def action_values(
    mdp: FiniteMDP, gamma: float | None = None, policy: Any = None, time_limit: int | None = None
) -> np.ndarray:
    """The value [S, A] of each action when `policy` takes over afterwards; −inf for illegal actions."""
    gamma, policy, steps = resolve_gamma(mdp, gamma), resolve_policy(mdp, policy), resolve_limit(time_limit)
    left = None if steps is None else steps - 1
    later = np.zeros(len(policy)) if left == 0 else state_values(mdp, gamma, policy, left)
    return backup(plain_task(mdp, gamma), later, gamma)


def backup(mdp: FiniteMDP, values: np.ndarray, gamma: float) -> np.ndarray:
    """Action values [S, A] from the next states' `values` [S]; −inf for illegal actions."""
    later = np.where(mdp.terminal | (mdp.probability == 0), 0.0, values[mdp.successor])
    q = np.average(mdp.reward + gamma * later, axis=-1, weights=mdp.probability)
    return np.where(legal_mask(mdp), q, -np.inf)


def bellman_system(mdp: FiniteMDP, gamma: float | None = None) -> tuple[np.ndarray, Any]:
    """The target policy's expected reward r [S] and sparse discounted transitions M = γP: v = r + Mv."""
    mdp = plain_task(mdp, gamma)
    chain = policy_chain(mdp, mdp.target_policy).discounted(resolve_gamma(mdp, gamma))
    return expected_reward(mdp, mdp.target_policy), chain.matrix()


def state_distribution(mdp: FiniteMDP, policy: Any = None, time_limit: int | None = None) -> np.ndarray:
    """The long-run share [S] of steps spent in each state, undiscounted, with a new start after each end.

    Episodes are cut after `time_limit` steps, by default the task's own.
    """
    chain, reachable = _from_start(mdp, resolve_policy(mdp, policy))
    start, steps = mdp.start[reachable], resolve_limit(mdp.time_limit if time_limit is None else time_limit)
    share = first_steps(chain, start, steps, transposed=True) if steps else _unlimited_visits(chain, start)
    distribution = np.zeros(len(reachable))
    distribution[reachable] = share / share.sum()
    return distribution


def error_weights(mdp: FiniteMDP, policy: Any = None) -> np.ndarray:
    """The weights [S] of √VE, which sum to 1: `state_distribution`, times the interest of a question."""
    visited = state_distribution(mdp, policy)
    if mdp.question is None:
        return visited
    weights = visited * mean_interest(mdp, resolve_policy(mdp, policy))
    if not weights.any():
        raise InputError("the interest is 0 in every state that is visited, so no error has any weight")
    return weights / weights.sum()


def _unlimited_visits(chain: Chain, start: np.ndarray) -> np.ndarray:
    traps = chain.traps()
    cut = chain.ending_at(traps)
    entered = visits(cut, start)
    if not traps.size:
        return entered
    # Each trap gets its chance of being entered, spread as the visits of one tour round it.
    trap = chain.search(traps)
    tour = visits(cut, chain.reversed().expect(np.isin(np.arange(chain.size), traps)))
    inside, share = trap >= 0, np.zeros(chain.size)
    share[inside] = (
        tour[inside] * entered[trap[inside]] / np.bincount(trap[inside], tour[inside])[trap[inside]]
    )
    return share


def policy_outcome(mdp: FiniteMDP, policy: Any, gamma: float | None = None) -> tuple[float, bool]:
    """The value of `policy` from the start distribution, and whether its episodes always end.

    At γ = 1 a policy that can be trapped is worth −inf or inf, by the sign of the trap's mean reward.
    A trap without rewards adds nothing. Rewards that cancel, or traps of both signs, give NaN.
    """
    plain, gamma, policy = plain_task(mdp, gamma), resolve_gamma(mdp, gamma), resolve_policy(mdp, policy)
    if mdp.question is not None:
        return policy_outcome(plain, policy, gamma)[0], not _from_start(mdp, policy)[0].traps().size
    chain, reachable = _from_start(mdp, policy)
    start, reward, traps = mdp.start[reachable], expected_reward(plain, policy)[reachable], chain.traps()
    if gamma < 1 or not traps.size:
        return float(start[start > 0] @ totals(chain.discounted(gamma), reward)[start > 0]), not traps.size
    rewards = np.column_stack([reward, np.abs(reward)])
    until_trapped = totals(chain.ending_at(traps), rewards)
    tour, activity = chain.expect(until_trapped)[traps].T
    signs = np.where(np.abs(tour) >= BALANCED * activity, np.sign(tour), np.nan)[activity > 0]
    endless = sum(float(sign) * np.inf for sign in signs)
    return float(start[start > 0] @ until_trapped[start > 0, 0]) + endless, False


def _from_start(mdp: FiniteMDP, policy: np.ndarray) -> tuple[Chain, np.ndarray]:
    """The policy's chain over the states that it can reach, and their mask."""
    chain = policy_chain(mdp, policy)
    reachable = chain.reached(known_start(mdp) > 0)
    return chain.within(reachable), reachable
