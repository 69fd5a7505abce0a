"""Metrics that need no model, and users' metrics that add up steps or draw random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtd
from jaxtd import envs, exact, learners
from jaxtd.engine import Budget
from jaxtd.engine.settings import references_of
from jaxtd.metrics import GreedyReturn, RolloutError, choose_metrics

CAR = exact.with_policy(envs.mountain_car(), lambda seen: jnp.where(seen[1] >= 0, 2, 0))


def test_td_on_the_mountain_car_is_ranked_by_its_error_against_rollouts():
    result = jaxtd.sweep(
        CAR, jaxtd.grid("td_lambda", lam=0.9, alpha=[0, 1 / 16]), seeds=4, steps=5000, record_every=500
    )
    untaught, taught = result.dataset["rollout_error_average"].mean("seed")
    assert untaught == pytest.approx(
        69.47, abs=1
    )  # the values' RMS, by a plain loop over the car's equations
    assert taught == pytest.approx(11, abs=1.5)
    assert not result.throughput.slow_paths


def test_rollouts_agree_with_the_exact_answer_to_a_question():
    walk = envs.two_action_walk(right=0.7)
    task = envs.with_question(walk, [0, 1, 3, 0, 2], discount=[1, 1, 0.5, 1, 0.8], interest=[4, 0, 1, 1, 0])
    learner = learners.OffPolicyTD0(gamma=0.9)
    sample = RolloutError(states=1000).reference_within(task, learner, 4)
    shares = np.bincount(sample.observations, minlength=5) / 1000
    visits = exact.state_distribution(walk, time_limit=4) * [4, 0, 1, 1, 0]
    assert_allclose(shares, visits / visits.sum(), atol=0.04)
    for state in 0, 2, 3:  # Rollouts go on past the limit.
        found = sample.returns[sample.observations == state].mean()
        assert found == pytest.approx(exact.state_values(task, 0.9)[state], abs=0.03)


def test_action_values_are_measured_against_rollouts_that_begin_with_the_action():
    class Predicting(jaxtd.Learner):
        per_action = True

    walk = envs.two_action_walk(right=0.7)
    states, actions, returns, _ = RolloutError().reference(walk, Predicting(gamma=0.9))
    assert_allclose(returns, exact.action_values(walk, 0.9)[states, actions], atol=0.2)


def test_returns_that_never_end_are_refused_and_a_default_goes_missing_aloud():
    learner = learners.TD0(gamma=1.0)
    with pytest.raises(jaxtd.InputError, match="not complete after 50 steps"):
        RolloutError(max_steps=50).reference(CAR, learner)
    default = choose_metrics(None, [(CAR, learner)])[0]
    with pytest.warns(UserWarning, match="rollout_error is not recorded"):
        assert np.isnan(default.replace(max_steps=50).reference(CAR, learner).returns).all()


def test_the_greedy_return_is_the_greedy_value_and_changes_no_run():
    task, learner = envs.random_mdp(states=5, termination=0.3, gamma=1.0), learners.QLearning(epsilon=0.5)
    study = {"seeds": 8, "steps": 100, "record_every": 25, "keep": ["curves", "weights"]}
    plain = jaxtd.sweep(task, learner, metrics="greedy_value", **study).dataset
    tried = jaxtd.sweep(task, learner, metrics=GreedyReturn(episodes=4000), **study)
    assert_array_equal(tried.dataset["weights"], plain["weights"])
    assert_allclose(tried.dataset["greedy_return_curve"], plain["greedy_value_curve"], atol=0.2)
    assert np.ptp(plain["greedy_value_curve"].values) > 1
    assert not tried.throughput.slow_paths


def test_a_greedy_policy_that_never_ends_is_cut():
    staying = envs.finite_mdp([[[1.0], [1.0]]], [[-1.0, -1.0]])
    for limit, expected in (None, -1000), (1500, -1500):
        run = jaxtd.run(staying, "q_learning", steps=1, max_episode_steps=limit, metrics="greedy_return")
        assert run.records["greedy_return"] == expected


class SquaredTDError(jaxtd.Metric):
    def each_step(self, snapshot, t, reference):
        here, there = (
            snapshot.learner.predict(snapshot.state, x) for x in (t.observation, t.next_observation)
        )
        return (t.reward + jnp.where(t.terminated, 0.0, there[t.next_action]) - here[t.action]) ** 2


class Rewards(jaxtd.Metric):
    of_episodes = True

    def each_step(self, snapshot, t, reference):
        return t.reward


class Noise(jaxtd.Metric):
    def shape(self, env):
        return (2,)

    def each_step(self, snapshot, t, reference):
        return snapshot.rng.uniform()

    def measure(self, snapshot, reference):
        return jnp.stack([snapshot.summed / snapshot.recent_steps, jax.random.uniform(snapshot.rng.key)])


def test_a_users_metric_can_add_up_steps_and_draw_random_numbers():
    budget = {"steps": 400, "record_every": 8}
    task, learner = envs.random_mdp(states=5, termination=0.2, gamma=1.0), learners.Sarsa(alpha=0.5)
    metrics = [SquaredTDError(), Rewards(), Noise(), "episode_return"]
    run, _, weights = jaxtd.replay(task, learner, 1, metrics=metrics, **budget)
    errors = np.diff(weights, axis=0, prepend=0).sum(axis=(1, 2)) / learner.alpha
    expected = (errors**2).reshape(-1, 8).mean(axis=1)
    assert_allclose(run.records["squaredtderror"], expected, rtol=1e-3, atol=1e-5)
    assert_allclose(run.records["rewards"], run.records["episode_return"], rtol=1e-6)
    noise = run.records["noise"]
    assert len(np.unique(noise)) == noise.size
    assert_allclose(noise.mean(axis=0), 0.5, atol=0.12)

    swept = jaxtd.sweep(task, learner, seeds=2, metrics=metrics, keep="curves", **budget)
    for name, records in run.records.items():
        assert_allclose(swept.dataset[f"{name}_curve"][0, 1], records, rtol=1e-4, atol=1e-5, err_msg=name)
    assert not np.isin(swept.dataset["noise_curve"][0, 0], noise).any()
    assert not swept.throughput.slow_paths


def test_rollouts_follow_an_edit_of_the_users_task():
    pay = [1.0]

    class Once(jaxtd.Env):
        space = jaxtd.Space(num_actions=1, num_states=1)

        def reset(self, rng):
            return 0

        def step(self, state, action, rng):
            return jaxtd.Outcome(state, pay[0], True)

    for pay[0] in 1.0, 3.0:
        (sample,) = references_of(Once(), learners.TD0(gamma=1.0), Budget(steps=1), [RolloutError(states=2)])
        assert_array_equal(sample.returns, pay[0])


def test_a_terminal_states_reward_is_whole_in_undiscounted_returns():
    chain = envs.finite_mdp(np.eye(3)[[[1, 1], [2, 2], [2, 2]]], [0, 0, 1], terminal_states=[2], gamma=0.5)
    expected = {"episode_return": 1, "greedy_return": 1, "discounted_return": 0.25}
    records = jaxtd.run(chain, "q_learning", episodes=1, metrics=list(expected)).records
    assert {name: records[name].item() for name in expected} == expected
