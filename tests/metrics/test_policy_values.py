"""The in-run solver for a policy's value against the one on the host, and the metrics built on them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.engine import run
from jaxtd.learners import LEARNERS
from jaxtd.learners.base import Controller
from jaxtd.metrics import METRICS, Snapshot
from jaxtd.metrics.policy_values import MAX_DENSE_STATES, POLICY_METRICS, dense_model, policy_outcome
from jaxtd.study import grid, sweep


@jax.jit
def in_run(mdp, policies, gamma):
    return jax.vmap(lambda policy: policy_outcome(mdp, dense_model(mdp), policy, 1 - gamma))(policies)


def assert_solvers_agree(mdp, policies, gamma):
    values, ends = np.array([exact.policy_outcome(mdp, policy, gamma) for policy in policies]).T
    ours = in_run(mdp, np.array(policies), gamma)
    np.testing.assert_allclose(ours[0], values, rtol=5e-5, atol=1e-5)
    if gamma == 1:
        np.testing.assert_array_equal(ours[1], ends)
    return values


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("make", [envs.cliff_walking, envs.gymnasium, envs.maximization_bias])
def test_solvers_agree(make, gamma):
    mdp, generator = make(), np.random.default_rng(0)
    tables = [exact.optimal_action_values(mdp), *generator.integers(3, size=(5, *mdp.target_policy.shape))]
    policies = [exact.epsilon_greedy_policy(mdp, q, epsilon) for q in tables for epsilon in (0, 0.1)]
    assert np.isfinite(assert_solvers_agree(mdp, policies, gamma)[0])


def test_solvers_agree_on_traps_of_every_kind():
    generator = np.random.default_rng(0)
    shape = 7, 3, 1
    mdp = envs.finite_mdp(
        np.ones(shape),
        generator.choice([-1, 0, 0, 0, 1], shape),
        successor=generator.integers(7, size=shape),
        terminal=generator.random(shape) < 0.15,
        start=[0.5, 0, 0, 0.5, 0, 0, 0],
    )
    policies = [exact.epsilon_greedy_policy(mdp, q) for q in generator.integers(6, size=(300, 7, 3))]
    values = assert_solvers_agree(mdp, policies, 1.0)
    assert all(kind(values).any() for kind in (np.isfinite, np.isposinf, np.isneginf, np.isnan))


def test_single_precision_copes_with_enormously_long_episodes():
    cliff = envs.cliff_walking()
    homesick = np.tile([1.0, 0, 0, 1], (37, 1))  # up and left
    (value,) = assert_solvers_agree(cliff, [exact.epsilon_greedy_policy(cliff, homesick, 0.1)], 1.0)
    assert -np.inf < value < -1e17


class Fixed(Controller):
    def predict(self, state, observation):
        return state[observation]


def measure_all(env, q, gamma=1.0, names=None):
    learner = Fixed(gamma=gamma, epsilon=0.1)
    metrics = [METRICS[name] for name in names] if names else POLICY_METRICS
    references = {metric.name: metric.reference(env, learner) for metric in metrics}

    def measure(env, learner, q):
        snapshot = Snapshot(env, learner, q, None, None, None)
        return {m.name: m.measure(snapshot, m.prepare(snapshot, references[m.name])) for m in metrics}

    records = jax.jit(jax.vmap(measure, (None, None, 0)))(env, learner, jnp.asarray(q, float))
    return {name: np.asarray(record, float) for name, record in records.items()}


def test_metrics_on_the_cliff():
    cliff = envs.cliff_walking()
    records = measure_all(cliff, [exact.optimal_action_values(cliff).round(), np.tile([1, 0, 0, 0], (37, 1))])
    np.testing.assert_allclose(records["greedy_value"], [-13, -np.inf], rtol=1e-6)
    np.testing.assert_allclose(records["greedy_regret"], [0, np.inf], atol=1e-5)
    np.testing.assert_array_equal(records["greedy_terminates"], [1, 0])
    assert records["epsilon_greedy_value"][0] == pytest.approx(-50.800, abs=5e-4)
    assert records["epsilon_greedy_regret"][0] == pytest.approx(37.800, abs=5e-4)


def test_illegal_actions_are_never_greedy():
    tempting = np.tile([0.0, 1.0] + [9.0] * 8, (1, 2, 1))
    records = measure_all(envs.maximization_bias(), tempting, names=["greedy_value", "epsilon_greedy_value"])
    assert (records["greedy_value"], records["epsilon_greedy_value"]) == (0, pytest.approx(-0.005))


@pytest.mark.parametrize(
    ("env", "learner", "message"),
    [(envs.mountain_car, "sarsa", "finite task"), (envs.random_walk, "td0", "action values")],
)
def test_unfit_pairs_are_refused(env, learner, message):
    with pytest.raises(InputError, match=message):
        METRICS["greedy_value"].check(env(), LEARNERS[learner]())


def test_a_run_records_the_worth_of_its_own_weights():
    cliff, learner = envs.cliff_walking(), LEARNERS["q_learning"](alpha=0.5, gamma=0.95)
    outcome = run(cliff, learner, episodes=30, metrics=["greedy_value", "epsilon_greedy_value"])
    (greedy, ends), (exploring, _) = (
        exact.policy_outcome(cliff, exact.epsilon_greedy_policy(cliff, outcome.weights, epsilon), 0.95)
        for epsilon in (0, 0.1)
    )
    expected = {"greedy_value": greedy, "epsilon_greedy_value": exploring, "greedy_terminates": ends}
    assert {name: float(curve[-1]) for name, curve in outcome.records.items()} == pytest.approx(
        {name: float(value) for name, value in expected.items()}, rel=1e-5
    )


def test_a_large_task_is_judged_on_the_host_in_a_sweep_as_in_one_run():
    task = envs.random_mdp(states=MAX_DENSE_STATES + 1)
    options = {"steps": 400, "record_every": 200, "metrics": "greedy_regret"}
    swept = sweep(task, grid("q_learning", gamma=[0.5, 0.9]), seeds=3, keep="curves", **options).dataset
    outcome = run(task, LEARNERS["q_learning"](gamma=0.9), 2, **options)
    value, _ = exact.policy_outcome(task, exact.epsilon_greedy_policy(task, outcome.weights), 0.9)
    regret = task.start @ exact.optimal_values(task, 0.9) - value
    assert outcome.records["greedy_regret"][-1] == pytest.approx(regret, rel=1e-4)
    np.testing.assert_allclose(
        swept["greedy_regret_curve"][1, 2], outcome.records["greedy_regret"], rtol=1e-4
    )


def test_values_and_regret_near_gamma_one_are_those_of_float64():
    rewards = np.array([[[1.0], [0.999]]])
    loop = envs.finite_mdp(np.ones((1, 2, 1)), rewards, successor=np.zeros((1, 2, 1), int))
    names = ["greedy_value", "greedy_regret", "epsilon_greedy_regret"]
    records = measure_all(loop, [[[1, 0]], [[0, 1]]], 0.9999, names)
    np.testing.assert_allclose(records["greedy_value"], [10_000, 9990], rtol=1e-6)
    np.testing.assert_allclose(records["greedy_regret"], [0, 10], rtol=1e-6)
    np.testing.assert_allclose(records["epsilon_greedy_regret"], [0.5, 9.5], rtol=1e-6)


def test_regret_counts_what_a_policy_that_never_ends_forgoes():
    successor, terminal = np.zeros((1, 2, 1), int), np.array([[[True], [False]]])
    idle = envs.finite_mdp(np.ones((1, 2, 1)), 3.0 * terminal, successor=successor, terminal=terminal)
    assert measure_all(idle, [[[1, 0]], [[0, 1]]], names=["greedy_regret"])["greedy_regret"].tolist() == [
        0,
        3,
    ]
