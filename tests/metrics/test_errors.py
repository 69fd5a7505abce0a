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
        state = state._replace(estimate=state.estimate.with_weights(learner.weights(state) + weights))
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


def test_the_first_action_is_that_of_the_latest_episode_and_missing_before_one_ends():
    names = ["first_action_2", "episodes_completed"]
    run, t, _ = jaxtd.replay(task(), learners.TD0(), 0, steps=80, record_every=1, metrics=names)
    expected = np.tile([np.nan, 0], (80, 1))
    for number, episode in enumerate(episodes_of(t), 1):
        expected[episode[-1].time :] = episode[0].action == 2, number
    assert np.isnan(expected[0, 0])
    assert_array_equal(np.unique(expected[-60:, 0]), [0, 1])
    assert_allclose(np.column_stack([run.records[name] for name in names]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("env", "learner", "names"),
    [
        ("random_walk", "td0", ["rmse"]),
        ("cliff_walking", "mc_action_values", ["q_rmse"]),
        ("baird", "q_learning", ["reward_rate"]),
        ("access_control", "differential_sarsa", ["reward_rate"]),
        ("access_control", "differential_td", ["rmse"]),
        ("random_mdp", "sarsa", ["discounted_return", "episode_return", "episode_length"]),
        ("cliff_walking", "sarsa", ["episode_return", "episode_length"]),
        ("mountain_car", "td0", ["rollout_error", "episode_return", "episode_length"]),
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


def test_scores_have_one_basis_only_if_their_references_are_equal():
    def basis(name, env, learner):
        return METRICS[name].basis(env, learner)

    walk, on, off = envs.random_walk(), learners.TD0(), learners.OffPolicyTD0()
    assert basis("rmse", walk, learners.TD0(gamma=0.5)) != basis("rmse", walk, on) == {"gamma": 1}
    assert basis("rmse", task(), on) == basis("rmse", task(), off)
    for name in "value_error", "projected_bellman_error":
        assert basis(name, task(), on) != basis(name, task(), off)
        assert basis(name, walk, on) == basis(name, walk, off)
    assert basis("q_rmse", task(), learners.Sarsa()) != basis("q_rmse", task(), learners.TDActionValues())
    assert basis("episode_return", task(), learners.Sarsa(gamma=0.5)) == {}


def test_differential_values_are_right_whatever_their_constant():
    queue, td = envs.access_control(), learners.LEARNERS["differential_td"]()
    shifted, visits = exact.differential_values(queue) + 7, exact.state_distribution(queue)
    shifted[-1] += 1
    share = 1 / len(visits)
    assert_allclose(measured("rmse", queue, td, shifted), np.sqrt(share * (1 - share)), rtol=1e-4)
    expected = np.sqrt(visits[-1] * (1 - visits[-1]))
    assert_allclose(measured("value_error", queue, td, shifted), expected, rtol=1e-3)
    q = np.nan_to_num(exact.optimal_differential_action_values(queue), neginf=99) + 7
    for name in "q_rmse", "errors":
        assert_allclose(
            measured(name, queue, learners.LEARNERS["differential_q_learning"](), q), 0, atol=1e-4
        )
    with pytest.raises(InputError, match="is for discounted values"):
        METRICS["projected_bellman_error"].check(queue, td)


@pytest.mark.parametrize(
    ("kind", "solve", "of_states"),
    [
        (learners.TD0, exact.state_values, exact.state_values),
        (learners.TDActionValues, exact.action_values, exact.state_values),
        (learners.QLearning, exact.optimal_action_values, exact.optimal_values),
    ],
)
def test_each_states_value_and_error(kind, solve, of_states):
    weights = np.nan_to_num(solve(task(), 0.7), neginf=99) + 1
    assert_allclose(
        measured("values", task(), kind(gamma=0.7), weights), of_states(task(), 0.7) + 1, atol=1e-5
    )
    assert_allclose(measured("errors", task(), kind(gamma=0.7), weights), np.ones(5), atol=1e-5)


def test_a_longer_episode_is_better_where_the_task_is_to_last():
    def better(*names):
        pairs = [(envs.ENVS[name](), learners.Sarsa()) for name in names]
        return choose_metrics("episode_length", pairs)[0].better

    assert [better("cart_pole"), better("acrobot"), better("cart_pole", "acrobot")] == [
        "higher",
        "lower",
        None,
    ]


def test_errors_are_weighted_by_the_visits_that_an_episode_limit_allows():
    walk, learner = envs.random_walk(states=19), learners.TD0(alpha=0)
    run = jaxtd.run(walk, learner, episodes=1, max_episode_steps=20, metrics="value_error")
    moves, here, visits = (np.eye(19, k=1) + np.eye(19, k=-1)) / 2, np.eye(19)[9], np.zeros(19)
    for _ in range(20):
        visits, here = visits + here, here @ moves
    expected = np.sqrt(visits @ exact.state_values(walk) ** 2 / visits.sum())
    assert_allclose(run.records["value_error"], expected, rtol=1e-5)


def test_each_run_on_a_family_has_the_errors_of_its_own_task():
    family, settings = envs.random_mrp(seed="run"), jaxtd.grid("td0", alpha=0, gamma=[0.5, 0.9])
    result = jaxtd.sweep(family, settings, seeds=2, steps=1, metrics="errors")
    expected = [[-exact.state_values(family.draw(seed), gamma) for seed in (0, 1)] for gamma in (0.5, 0.9)]
    assert_allclose(result.dataset["errors_final"], expected, rtol=1e-5)
    with pytest.raises(InputError, match="counted as variance"):
        jaxtd.analysis.bias_variance(result)


class Walks(envs.TaskFamily):
    def draw(self, seed):
        return envs.random_walk(left_reward=float(seed))


def test_bias_and_variance_are_refused_on_a_users_own_family():
    result = jaxtd.sweep(Walks(), "td0", seeds=2, steps=1, metrics="errors")
    with pytest.raises(InputError, match="in a family of tasks"):
        jaxtd.analysis.bias_variance(result)
    del result.dataset.attrs["families"]  # as in results that were saved before that was recorded
    with pytest.raises(InputError, match="run the study into their folder again"):
        jaxtd.analysis.bias_variance(result)
