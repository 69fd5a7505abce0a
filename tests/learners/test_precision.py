"""float32 agrees with float64 wherever a user could tell."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from jaxtd import Agent, Space, learners
from jaxtd.values import MLP, Features, Tiles

ONE_STATE = Space(num_states=1, num_actions=1)
STEPS = 200_000


def paid(learner):
    agent = Agent.start(learner, ONE_STATE, capacity=1)
    return agent.feed(observation=0, action=0, reward=np.full(STEPS, 101), ratio=1, terminated=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("td0", {}),
        ("td0", {"values": Features(matrix=[[1.0]])}),
        ("td0", {"optimizer": "sgd"}),
        ("mc", {"update": "summed"}),
        ("true_online_td_lambda", {}),
        ("gtd", {}),
    ],
    ids=str,
)
def test_a_small_constant_step_still_moves_a_large_value(name, options):
    agent = paid(learners.LEARNERS[name](alpha=1e-6, initial_value=100, gamma=1, **options))
    assert_allclose(agent.predict(0), 101 - (1 - 1e-6) ** STEPS, atol=2e-5)


def test_so_does_a_traced_one():
    value = jax.jit(lambda alpha: paid(learners.TD0(alpha=alpha, initial_value=100, gamma=1)).predict(0))(
        1e-6
    )
    assert_allclose(value, 101 - (1 - 1e-6) ** STEPS, atol=2e-5)


def test_an_ordinary_step_carries_no_remainder():
    assert Agent.start(learners.TD0(alpha=0.001, gamma=1), ONE_STATE).state.estimate.remainder is None


@pytest.mark.parametrize(("width", "activation"), [(8, "tanh"), (64, "tanh"), (64, "relu")])
def test_a_network_without_a_remainder_comes_as_close_as_a_table(width, activation):
    network = MLP(width=width, activation=activation)
    table, plain, smaller = (
        learners.TD0(alpha=2.0**-10, gamma=1),
        learners.TD0(alpha=2.0**-8 / width, gamma=1, values=network),
        learners.TD0(alpha=2.0**-9 / width, gamma=1, values=network),
    )
    assert Agent.start(plain, ONE_STATE).state.estimate.remainder is None
    assert Agent.start(smaller, ONE_STATE).state.estimate.remainder is not None
    assert abs(paid(plain).predict(0) - 101) <= abs(paid(table).predict(0) - 101)


def test_the_average_reward_converges_with_small_steps():
    agent = Agent.start(learners.DifferentialTD(alpha=0.01, eta=0.01), ONE_STATE)
    agent = agent.feed(observation=0, reward=np.full(STEPS, 101), next_observation=0, terminated=False)
    assert_allclose(
        agent.learner.average_reward(agent.state), 101, atol=0.002
    )  # A plain sum stops 0.04 short.


@pytest.mark.parametrize(("ridge", "steps"), [(1e-4, 50_000), (1e-6, 10_000)])
def test_lstd_on_redundant_features(ridge, steps):
    random, space = np.random.default_rng(0), Space(num_states=100, num_actions=1)
    states = random.integers(-10, 11, steps + 1).cumsum() % 100
    rewards = np.float32(np.sin(states[:-1] / 15) + random.normal(size=steps))
    agent = Agent.start(
        learners.LSTD(lam=0.9, gamma=0.95, ridge=ridge, values=Tiles(tilings=4, tiles=4)), space
    )
    x = np.float64(jax.vmap(lambda state: agent.learner.features(agent.state, state))(np.arange(100)))
    z = lfilter([1], [1, -0.9 * 0.95], x[states[:-1]], axis=0)
    a = ridge * np.eye(x.shape[1]) + z.T @ (x[states[:-1]] - 0.95 * x[states[1:]])
    agent = agent.feed(
        observation=states[:-1], reward=rewards, next_observation=states[1:], ratio=1, terminated=0
    )
    assert_allclose(x @ agent.weights, x @ np.linalg.solve(a, z.T @ rewards), atol=0.005)
