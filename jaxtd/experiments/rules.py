"""Each algorithm's definition on a table, as in the textbook, to tell a learner from its neighbours.

Published curves cannot do that: the three λ methods differ by less than the noise of the book's 100 runs. So
a recipe also feeds its learner a short stream, and compares the values with those that its rule gives on
the same steps. A rule changes the table `v` in place, and takes the numbers that it needs by their names.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class TableStep(NamedTuple):
    """A transition. `here` and `there` index the table, whose last row is the end and stays 0."""

    here: Any  # (S,), or (S, A) for action values
    reward: float
    there: Any  # (S′,), or (S′, A′) with the action that was then played
    ratio: float
    target_probability: float


Episode = list[TableStep]
Table = np.ndarray
Rule = Callable[..., None]


def n_step(v: Table, episodes: list[Episode], alpha: float, gamma: float, n: int) -> None:
    """n-step TD, or n-step SARSA."""
    for episode in episodes:
        for t, step in enumerate(episode):
            v[step.here] += alpha * (_lambda_return(v, episode[t : t + n], gamma, 1.0) - v[step.here])


def one_step(v: Table, episodes: list[Episode], alpha: float, gamma: float) -> None:
    """TD(0), or SARSA."""
    n_step(v, episodes, alpha, gamma, 1)


def every_visit_mc(v: Table, episodes: list[Episode], alpha: float, gamma: float) -> None:
    """Every visit moves toward its return, in time order."""
    n_step(v, episodes, alpha, gamma, max(map(len, episodes)))


def first_visit_mc(v: Table, episodes: list[Episode], alpha: float, gamma: float) -> None:
    """Only an episode's first visit does."""
    for episode in episodes:
        visits = [step.here for step in episode]
        for here in set(visits):
            v[here] += alpha * (_lambda_return(v, episode[visits.index(here) :], gamma, 1.0) - v[here])


def offline_lambda_return(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """In time order, each λ-return from the values as they then stand."""
    for episode in episodes:
        for t, step in enumerate(episode):
            v[step.here] += alpha * (_lambda_return(v, episode[t:], gamma, lam) - v[step.here])


def online_lambda_return(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """After each step, the episode's updates are all made again. True online TD(λ) equals this."""
    for episode in episodes:
        start, bootstraps = v.copy(), []
        for horizon, latest in enumerate(episode, start=1):
            bootstraps.append(v[latest.there])
            v[:] = start
            for t, step in enumerate(episode[:horizon]):
                target = _mixed_return(episode[t:horizon], bootstraps[t:], gamma, lam)
                v[step.here] += alpha * (target - v[step.here])


def accumulating_trace(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """Online TD(λ), or SARSA(λ)."""
    _on_policy_trace(v, episodes, alpha, gamma, lam, kept=1)


def replacing_trace(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """The same, where a visit sets its trace to 1."""
    _on_policy_trace(v, episodes, alpha, gamma, lam, kept=0)


def expected_sarsa(v: Table, episodes: list[Episode], alpha: float, gamma: float, epsilon: float) -> None:
    """Bootstrap from the mean under the ε-greedy policy."""
    for step in _steps(episodes):
        q = v[step.there[0]]
        expected = epsilon * q.mean() + (1 - epsilon) * q.max()
        v[step.here] += alpha * (step.reward + gamma * expected - v[step.here])


def q_learning(v: Table, episodes: list[Episode], alpha: float, gamma: float) -> None:
    """Bootstrap from the best action."""
    expected_sarsa(v, episodes, alpha, gamma, 0.0)


def differential_one_step(v: Table, episodes: list[Episode], alpha: float, eta: float) -> None:
    """Differential TD, or differential SARSA."""
    _differential(v, episodes, alpha, eta, lambda step: v[step.there])


def differential_q_learning(v: Table, episodes: list[Episode], alpha: float, eta: float) -> None:
    """The same, from the best action."""
    centered_q_learning(v, episodes, alpha, 1.0, eta)


def centered_q_learning(v: Table, episodes: list[Episode], alpha: float, gamma: float, eta: float) -> None:
    """The same, with a discount."""
    _differential(v, episodes, alpha, eta, lambda step: gamma * v[step.there[0]].max())


def stream_q_lambda(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """Watkins's Q(λ), with rewards in units of their discounted sum's spread, and ObGD's bound at κ = 2."""
    sums = []
    for episode in episodes:
        trace, total = np.zeros_like(v), 0.0
        for step in episode:
            sums.append(total := gamma * total + step.reward)
            spread = float(np.std(sums)) or abs(total)
            trace *= gamma * lam * (v[step.here] == v[step.here[0]].max())
            trace[step.here] += 1
            error = step.reward / spread + gamma * v[step.there[0]].max() - v[step.here]
            v += alpha * error * trace / max(1, alpha * 2 * max(1, abs(error)) * trace.sum())
    v *= spread


def off_policy_td0(v: Table, episodes: list[Episode], alpha: float, gamma: float) -> None:
    """TD(0), with each step weighted by its ratio."""
    off_policy_td(v, episodes, alpha, gamma, 0.0)


def off_policy_td(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """The trace passes through an action by its ratio."""
    _off_policy_trace(v, episodes, alpha, gamma, lam, lambda step: step.ratio)


def tree_backup(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """The trace passes through an action by its target probability."""
    _off_policy_trace(v, episodes, alpha, gamma, lam, lambda step: step.target_probability)


def vtrace(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """The trace passes through an action by its ratio, clipped at 1."""
    _off_policy_trace(v, episodes, alpha, gamma, lam, lambda step: min(step.ratio, 1))


def emphatic_td(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float) -> None:
    """A visit counts by how often the target policy would have led to it."""
    for episode in episodes:
        trace, follow_on = np.zeros_like(v), 1.0
        for step in episode:
            trace[step.here] += lam + (1 - lam) * follow_on
            v += alpha * step.ratio * _td_error(v, step, gamma) * trace
            trace *= gamma * lam * step.ratio
            follow_on = 1 + gamma * step.ratio * follow_on


def gtd(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float, eta: float) -> None:
    """GTD(λ), which is TDC at λ = 0."""
    _gradient_td(v, episodes, alpha, gamma, lam, eta, beta=0, sampled=True)


def gtd2(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float, eta: float) -> None:
    """The values follow the estimated TD error, and not the sampled one."""
    _gradient_td(v, episodes, alpha, gamma, lam, eta, beta=0, sampled=False)


def tdrc(v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float, eta: float) -> None:
    """GTD(λ), with the second weights pulled toward 0 by β = 1."""
    _gradient_td(v, episodes, alpha, gamma, lam, eta, beta=1, sampled=True)


def _steps(episodes: list[Episode]) -> list[TableStep]:
    return [step for episode in episodes for step in episode]


def _td_error(v: Table, step: TableStep, gamma: float) -> float:
    return step.reward + gamma * v[step.there] - v[step.here]


def _lambda_return(v: Table, steps: Episode, gamma: float, lam: float) -> float:
    return _mixed_return(steps, [v[step.there] for step in steps], gamma, lam)


def _mixed_return(steps: Episode, bootstraps: list[float], gamma: float, lam: float) -> float:
    target = bootstraps[-1]
    for step, bootstrap in zip(steps[::-1], bootstraps[::-1], strict=True):
        target = step.reward + gamma * ((1 - lam) * bootstrap + lam * target)
    return target


def _on_policy_trace(
    v: Table, episodes: list[Episode], alpha: float, gamma: float, lam: float, kept: int
) -> None:
    for episode in episodes:
        trace = np.zeros_like(v)
        for step in episode:
            trace[step.here] = kept * trace[step.here] + 1
            v += alpha * _td_error(v, step, gamma) * trace
            trace *= gamma * lam


def _off_policy_trace(
    v: Table,
    episodes: list[Episode],
    alpha: float,
    gamma: float,
    lam: float,
    passed: Callable[[TableStep], float],
) -> None:
    for episode in episodes:
        trace = np.zeros_like(v)
        for step in episode:
            trace[step.here] += 1
            v += alpha * step.ratio * _td_error(v, step, gamma) * trace
            trace *= gamma * lam * passed(step)


def _differential(
    v: Table, episodes: list[Episode], alpha: float, eta: float, bootstrap: Callable[[TableStep], float]
) -> None:
    rate = 0.0
    for step in _steps(episodes):
        error = step.reward - rate + bootstrap(step) - v[step.here]
        v[step.here] += alpha * error
        rate += eta * alpha * error


def _gradient_td(
    v: Table,
    episodes: list[Episode],
    alpha: float,
    gamma: float,
    lam: float,
    eta: float,
    beta: float,
    sampled: bool,
) -> None:
    second, features = np.zeros_like(v), np.diag([1.0] * (len(v) - 1) + [0.0])
    for episode in episodes:
        trace = np.zeros_like(v)
        for step in episode:
            x, next_x = features[step.here], features[step.there]
            trace = step.ratio * (gamma * lam * trace + x)
            seen, estimated = _td_error(v, step, gamma) * trace, (second @ x) * x
            v += alpha * ((seen if sampled else estimated) - gamma * (1 - lam) * (trace @ second) * next_x)
            second += eta * alpha * (seen - estimated - beta * second)
