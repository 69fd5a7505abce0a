"""Visits, values and fixed points where episodes are cut."""

import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.exact import solvers


def moves(mdp, policy=None):
    return exact.bellman_system(mdp if policy is None else mdp.replace(target_policy=policy), 1)[1].toarray()


@pytest.mark.parametrize("dense_states", [1024, 4])
@pytest.mark.parametrize("termination", [0, 0.2])
@pytest.mark.parametrize("limit", [1, 2, 21, 1500])
def test_visits_and_values_sum_the_first_steps(limit, termination, dense_states, monkeypatch):
    monkeypatch.setattr(solvers, "DENSE_STATES", dense_states)
    mdp = envs.random_mdp(12, 2, termination=termination).replace(start=np.eye(12)[0])
    step, powers = moves(mdp), np.zeros((12, 12))
    for _ in range(limit):
        powers = np.eye(12) + step @ powers
    np.testing.assert_allclose(exact.state_distribution(mdp, time_limit=limit), powers[0] / powers[0].sum())
    np.testing.assert_allclose(
        exact.state_distribution(mdp.replace(time_limit=limit)), powers[0] / powers[0].sum()
    )
    values = powers @ exact.bellman_system(mdp)[0]
    np.testing.assert_allclose(exact.state_values(mdp, 1, time_limit=limit), values)
    np.testing.assert_allclose(exact.action_values(mdp, 1, time_limit=limit).mean(axis=1), values)


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize("lam", [0, 0.7, 1])
def test_the_linear_system_has_the_cut_traces(lam, off_policy):
    mdp = exact.with_policy(envs.random_mdp(8, 2, gamma=1), [[0.8, 0.2]] * 8).replace(time_limit=5)
    features, power = np.random.default_rng(0).normal(size=(8, 3)), np.linalg.matrix_power
    target, followed = moves(mdp), moves(mdp, mdp.behaviour_policy if off_policy else None)
    present = [mdp.start @ power(followed, t) for t in range(5)]
    traces = sum(features.T * present[t] @ power(lam * target, k) for t in range(5) for k in range(5 - t))
    a, b, _ = exact.linear_system(mdp, features, lam, off_policy=off_policy)
    np.testing.assert_allclose(a, traces @ (features - target @ features) / np.sum(present))
    np.testing.assert_allclose(b, traces @ exact.bellman_system(mdp)[0] / np.sum(present))
