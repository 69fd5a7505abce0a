"""Identities between learners, and the limits that theory gives them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from feeding import experience, feed, task
from numpy.testing import assert_allclose
from reference_learners import Setup, episodes_of, lambda_return

import jaxtd
from jaxtd import envs, exact, learners, optimizer
from jaxtd.schedules import Polynomial
from jaxtd.values import MLP, Features, Network, Tiles

CURVED = Network(
    initialize=lambda key: jax.random.normal(key, (5,)), forward=lambda w, s: jnp.tanh(w[s] + w[0] * w[1])
)
LONG_LIMIT = 64  # Cuts are then too rare to move the state distribution.
POOR_FEATURES = np.array([[1, 0], [1, 0.2], [0, 1], [0.5, 1], [1, 1]])


class Padded(Tiles):
    """Tiles, followed by many weights that are never used."""

    def init(self, *arguments):
        weights = super().init(*arguments)
        return jnp.concatenate([weights, jnp.zeros((100, *weights.shape[1:]))])


def assert_same_run(learner, other, only_at_ends=False):
    t = experience()
    steps = t.terminated | t.truncated | (not only_at_ends)
    for ours, theirs in zip(*(jax.tree.leaves(feed(each, t)) for each in (learner, other)), strict=True):
        assert_allclose(ours[steps], theirs[steps], atol=2e-5)
        assert np.ptp(ours, axis=0).max() > 1e-3


@pytest.mark.parametrize("values", ["table", MLP(width=4)], ids=["table", "network"])
def test_summed_td_lambda_is_the_summed_lambda_return(values):
    shared = {"alpha": 0.05, "lam": 0.7, "update": "summed", "values": values}
    assert_same_run(learners.TDLambda(**shared), learners.LambdaReturn(**shared))


def test_sequential_lambda_returns_of_a_network_use_the_weights_as_they_stand():
    shared = {"alpha": 0.1, "values": CURVED}
    assert_same_run(learners.LambdaReturn(lam=0, **shared), learners.TD0(**shared), only_at_ends=True)
    assert_same_run(learners.LambdaReturn(lam=1, **shared), learners.MonteCarlo(**shared))


@pytest.mark.parametrize("per_action", [False, True])
def test_sequential_lambda_returns_of_many_sparse_weights_are_those_of_their_dense_features(per_action):
    tiles, policy = Tiles(tilings=3, tiles=2), learners.TaskPolicy(per_action=per_action)
    agent = jaxtd.Agent.start(learners.TD0(values=tiles), task())
    matrix = jax.vmap(agent.state.estimate.gradient)(np.arange(5))
    for lam, gamma in (0.7, 0.9), (0, 1), (1, 1), (0.99, 1):
        learner = learners.TD(policy=policy, credit=learners.LambdaReturns(lam=lam), gamma=gamma, alpha=0.1)
        sparse = feed(learner.replace(values=Padded(tilings=3, tiles=2)), experience())[:, : matrix.shape[1]]
        assert_allclose(
            sparse, feed(learner.replace(values=Features(matrix=matrix)), experience()), atol=2e-5
        )


def test_sequential_lambda_returns_store_no_vector_for_each_step():
    agent = jaxtd.Agent.start(learners.LambdaReturn(gamma=1), jaxtd.Space(num_states=10_000, num_actions=1))
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(agent.state)) < 1_000_000


def test_expected_sarsa_with_a_greedy_target_is_q_learning():
    assert_same_run(learners.ExpectedSarsa(target_epsilon=0), learners.QLearning())


def test_true_online_td_is_the_online_lambda_return_under_a_schedule_too():
    t, p = experience(), Setup(gamma=0.9, lam=0.7)
    weights = feed(learners.TrueOnlineTDLambda(lam=p.lam, alpha="1/t"), t)
    start = np.zeros(5)
    for episode in episodes_of(t):
        bootstraps = {
            step.time: (weights[step.time - 1] if step.time else start)[step.next_observation]
            * (not step.terminated)
            for step in episode
        }
        w = start.copy()
        for index, step in enumerate(episode):
            target = lambda_return(p, episode[index:], lambda last, known=bootstraps: known[last.time])
            w[step.observation] += (target - w[step.observation]) / (1 + step.time)
        assert_allclose(weights[episode[-1].time], w, atol=1e-5)
        start = w


@pytest.mark.parametrize("name", ["td0", "n_step_sarsa", "td_lambda", "double_q_learning", "tdrc"])
def test_plain_sgd_through_optax_is_the_built_in_step(name):
    learner = learners.LEARNERS[name](alpha=Polynomial(start=0.3, scale=50))
    assert_same_run(learner.replace(optimizer="sgd"), learner)


def test_adam_gets_the_semi_gradient_and_its_options():
    t, adam, w = experience(), optax.adam(0.05, b1=0.6), np.zeros(5, np.float32)
    weights = feed(learners.TD0(alpha=0.05, optimizer=optimizer("adam", b1=0.6)), t)
    state, update = adam.init(w), jax.jit(adam.update)
    for step in (step for episode in episodes_of(t)[:5] for step in episode):
        error = step.reward + 0.9 * w[step.next_observation] * (not step.terminated) - w[step.observation]
        increments, state = update(-error * np.eye(5, dtype=np.float32)[step.observation], state)
        w = w + np.asarray(increments)
        assert_allclose(weights[step.time], w, atol=1e-5)


def test_a_trace_learners_memory_does_not_grow_with_the_episode():
    def working_bytes(limit):
        def weights(seed):
            budget = {"episodes": 1, "max_episode_steps": limit, "metrics": ["episode_length"]}
            return jaxtd.run(task(), learners.TDLambda(), seed, **budget).weights

        return jax.jit(weights).lower(0).compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(1_000_000) < 100_000


def long_run(learner, env=None, metrics=("episodes_completed",), steps=300_000, records=1):
    limit = None if env else LONG_LIMIT
    budget = {"steps": steps, "record_every": steps // records, "max_episode_steps": limit}
    return jaxtd.run(env or task(), learner, metrics=list(metrics), **budget)


DECAYING = Polynomial(start=0.02, scale=300)


def test_linear_td_lambda_and_gradient_mc_reach_their_own_limits():
    values, limits, long = Features(matrix=POOR_FEATURES), [], task().replace(time_limit=LONG_LIMIT)
    for learner, limit in [
        (learners.TDLambda(lam=0), exact.td_fixed_point(long, POOR_FEATURES, lam=0)),
        (learners.TDLambda(lam=0.6), exact.td_fixed_point(long, POOR_FEATURES, lam=0.6)),
        (learners.MonteCarlo(), exact.best_fit(long, POOR_FEATURES)),
    ]:
        assert_allclose(long_run(learner.replace(alpha=DECAYING, values=values)).weights, limit, atol=0.02)
        limits.append(limit)
    assert np.abs(limits[0] - limits[2]).max() > 0.06


def test_lstd_reaches_the_off_policy_fixed_point():
    for lam in 0, 0.6:
        weights = long_run(learners.LSTD(lam=lam, values=Features(matrix=POOR_FEATURES))).weights
        limit = exact.td_fixed_point(
            task().replace(time_limit=LONG_LIMIT), POOR_FEATURES, lam, off_policy=True
        )
        assert_allclose(weights, limit, atol=0.02)


def test_decaying_steps_converge_to_the_exact_values():
    alpha = Polynomial(power=0.8, per="visit")
    assert_allclose(
        long_run(learners.OffPolicyTD0(alpha=alpha)).weights, exact.state_values(task()), atol=0.03
    )
    q, legal = long_run(learners.QLearning(alpha=alpha, epsilon=1)).weights, task().legal_actions
    assert_allclose(q[legal], exact.optimal_action_values(task())[legal], atol=0.08)


def test_off_policy_td_diverges_on_bairds_example_and_tdc_does_not():
    options = {"env": envs.baird(), "metrics": ["projected_bellman_error"], "steps": 5000, "records": 5}
    (td,) = long_run(learners.OffPolicyTD0(alpha=0.01), **options).records.values()
    (tdc,) = long_run(learners.GTD(alpha=0.005, eta=10, lam=0), **options).records.values()
    assert (td[1:] > 2 * td[:-1]).all()
    assert tdc[-1] < 0.02  # from 8


def test_an_mlp_with_adam_learns_the_thousand_state_walk():
    learner = learners.TDLambda(values="mlp", optimizer="adam", alpha=Polynomial(start=3e-3, scale=500))
    errors = long_run(learner, envs.thousand_state_walk(), ["value_error"], 100_000).records["value_error"]
    assert errors[-1] < 0.06  # from 0.4; ten groups cannot do better than 0.054
