"""Reward rates and differential values against published values, discounting and every policy in turn."""

import itertools

import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError


def test_access_control():
    task = envs.access_control()
    free, pay = task.labels.T
    np.testing.assert_array_equal(task.legal_actions[:, 1], free > 0)
    policy = exact.optimal_differential_policy(task)
    np.testing.assert_array_equal(policy[free > 0, 1], ((pay > 2) | (pay == 2) & (free >= 4))[free > 0])
    assert exact.optimal_reward_rate(task) == pytest.approx(2.7476, abs=5e-5)
    assert exact.reward_rate(task, policy) == pytest.approx(exact.optimal_reward_rate(task))


def test_no_rate_exceeds_the_optimum_because_of_the_tasks_time_limit():
    task = envs.access_control().replace(time_limit=20)
    policy = exact.optimal_differential_policy(task)
    assert exact.reward_rate(task, policy) == pytest.approx(exact.optimal_reward_rate(task))
    within = task.start @ exact.state_values(task, 1, policy, time_limit=20)
    assert exact.reward_rate(task, policy, time_limit=20) == pytest.approx(within / 20)


@pytest.mark.parametrize("servers", [10, 60])  # With 60, all are free once in 10²⁰ steps.
def test_optimal_values_solve_their_equation(servers):
    task = envs.access_control(servers, 0.6 / servers)
    values, q = exact.optimal_differential_values(task), exact.optimal_differential_action_values(task)
    np.testing.assert_allclose(q.max(axis=1), values, atol=1e-9)
    shares = exact.state_distribution(task, exact.optimal_differential_policy(task))
    assert shares @ values == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_tasks_with_cycles_and_several_traps(seed):
    generator = np.random.default_rng(seed)
    shape = 5, 2, 1 + seed % 2
    task = envs.finite_mdp(
        np.full(shape, 1 / shape[2]),
        generator.normal(size=shape),
        successor=np.minimum(generator.integers(3, size=shape) + np.arange(5)[:, None, None] // 2 * 2, 4)
        if seed % 3
        else generator.integers(5, size=shape),
    )
    policies = list(itertools.product(range(2), repeat=5))
    best = max(exact.reward_rate(task, policy) for policy in policies)
    assert exact.optimal_reward_rate(task) == pytest.approx(best)
    assert exact.reward_rate(task, exact.optimal_differential_policy(task)) == pytest.approx(best)

    # Near γ = 1, a value is rate / (1 − γ) plus the differential value.
    near, nearer = (exact.state_values(task, 1 - gap, policies[seed]) for gap in (2e-6, 1e-6))
    values = exact.differential_values(task, policies[seed])
    np.testing.assert_allclose(values, 2 * near - nearer, atol=1e-3)
    q = exact.differential_action_values(task, policies[seed])
    np.testing.assert_allclose(q[np.arange(5), policies[seed]], values, atol=1e-12)


def test_a_task_that_ends_has_a_rate_but_no_differential_values():
    assert exact.reward_rate(envs.random_walk()) == pytest.approx(0.5 / 9)
    with pytest.raises(InputError, match="continuing"):
        exact.differential_values(envs.random_walk())
