"""Metrics against exact values and a run's own transitions."""

import jax
import numpy as np
import pytest
from feeding import task
from numpy.testing import assert_allclose, assert_array_equal
from reference_learners import episodes_of

import jaxtd
from jaxtd import InputError, Rng, envs, exact, learners
from jaxtd.metrics import METRICS, Snapshot, choose_metrics
from jaxtd.values import Features

FEATURES = np.array([[1, 0, 1], [1, 0.2, 1.2], [0, 1, 1], [0.5, 1, 1.5], [1, 1, 2]])  # of rank 2


def measured(name, env, learner, weights=0.0):
    """The metric of a learner whose weights have moved by `weights` from their start."""
    metric = METRICS[name]

    @jax.jit
    def measure(env, reference):
        state = learner.init(env.space, Rng.from_seed(0))
        state = state._replace(estimate=state.estimate.shift(jax.tree.map(np.ravel, weights)))
        snapshot = Snapshot(env, learner, state, None, None, None)
        return metric.measure(snapshot, metric.prepare(snapshot, reference))

    return measure(env, metric.reference(env, learner))


def test_rmse_leaves_out_the_terminal_states():
    assert_allclose(measured("rmse", envs.random_walk(), learners.TD0(initial_value=0.5)), 0.2357, atol=1e-4)


def test_rmse_uses_the_runs_own_gamma_even_when_it_is_traced():
    def error(gamma):
        return jaxtd.run(task(), learners.TD0(alpha=0, gamma=gamma), episodes=1).records["rmse"][0]

    gammas = np.float32([0.3, 0.8])
    sizes = [np.sqrt(np.mean(exact.state_values(task(), gamma) ** 2)) for gamma in gammas]
    assert_allclose(jax.vmap(error)(gammas), sizes, rtol=1e-5)


def test_the_error_of_huge_but_finite_values_is_finite():
    assert_allclose(measured("rmse", task(), learners.TD0(initial_value=1e30)), 1e30, rtol=1e-5)


@pytest.mark.parametrize("name", ["value_error", "projected_bellman_error"])
@pytest.mark.parametrize("kind", [learners.TD0, learners.OffPolicyTD0])
def test_weighted_errors_of_linear_values(name, kind):
    weights, learner = np.float32([0.4, -1, 0.2]), kind(gamma=0.7, values=Features(matrix=FEATURES))
    truth = getattr(exact, name)(task(), FEATURES, weights, 0.7, kind.off_policy)
    assert_allclose(measured(name, task(), learner, weights), truth, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "solve"),
    [(learners.Sarsa, exact.optimal_action_values), (learners.TDActionValues, exact.action_values)],
)
def test_the_error_of_action_values_is_over_legal_pairs(kind, solve):
    legal = task().legal_actions
    q = np.where(legal, np.arange(15).reshape(5, 3) / 10, np.inf)
    truth = np.sqrt(np.mean((q[legal] - solve(task(), 0.7)[legal]) ** 2))
    assert_allclose(measured("q_rmse", task(), kind(gamma=0.7), q), truth, rtol=1e-5)


def test_metrics_of_episodes_are_those_of_the_latest_and_missing_before_one_ends():
    names = ["episode_return", "episode_length", "first_action_2", "episodes_completed"]
    run, t, _ = jaxtd.replay(task(), learners.TD0(), 0, steps=80, record_every=1, metrics=names)
    expected = np.tile([np.nan, np.nan, np.nan, 0], (80, 1))
    for number, episode in enumerate(episodes_of(t), 1):
        total = sum(step.reward for step in episode)
        expected[episode[-1].time :] = total, len(episode), episode[0].action == 2, number
    assert np.isnan(expected[0, 0])
    assert_array_equal(np.unique(expected[-60:, 2]), [0, 1])
    assert_allclose(np.column_stack([run.records[name] for name in names]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("env", "learner", "names"),
    [
        ("random_walk", "td0", ["rmse"]),
        ("cliff_walking", "mc_action_values", ["q_rmse"]),
        ("baird", "q_learning", ["q_rmse"]),
        ("cliff_walking", "sarsa", ["episode_return", "episode_length"]),
        ("mountain_car", "td0", ["episode_return", "episode_length"]),
    ],
)
def test_the_natural_metrics(env, learner, names):
    chosen = choose_metrics(None, [(envs.ENVS[env](), learners.LEARNERS[learner]())])
    assert [metric.name for metric in chosen] == names


class ValueOf(jaxtd.Metric):
    state: int = 0


def test_a_repeat_is_recorded_once_and_companions_are_added():
    chosen = choose_metrics(["greedy_value", ValueOf(), "greedy_value", ValueOf()], [])
    assert [metric.name for metric in chosen] == ["greedy_value", "valueof", "greedy_terminates"]


@pytest.mark.parametrize(
    ("env", "learner", "metrics", "message"),
    [
        ("random_walk", learners.TD0(), ["rms"], "did you mean 'rmse'"),
        ("random_walk", learners.TD0(), [], "at least one name"),
        ("random_walk", learners.TD0(), [ValueOf(state=1), ValueOf(state=2)], "two different metrics"),
        ("random_walk", learners.TD0(), ["q_rmse"], "is for action values"),
        ("random_walk", learners.TD0(values="mlp"), ["projected_bellman_error"], "needs linear values"),
        ("cliff_walking", learners.Sarsa(), ["value_error"], "is for state values"),
        ("cliff_walking", learners.Sarsa(), ["first_action_4"], "0 to 3"),
        ("mountain_car", learners.TD0(), ["rmse"], "needs a finite task"),
    ],
)
def test_a_metric_that_does_not_fit(env, learner, metrics, message):
    with pytest.raises(InputError, match=message):
        jaxtd.run(envs.ENVS[env](), learner, episodes=1, metrics=metrics)


def test_a_misspelt_direction():
    class Loss(jaxtd.Metric):
        better = "low"

    with pytest.raises(InputError, match="did you mean 'lower'"):
        Loss()
