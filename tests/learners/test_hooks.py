"""An overridden hook takes effect under every credit, or is refused."""

import copy
import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import experience, feed, task
from numpy.testing import assert_allclose

import jaxtd
from jaxtd import Agent, InputError, Space, envs, learners
from jaxtd.learners import CREDITS, LEARNERS
from jaxtd.metrics.defaults import natural_metrics
from jaxtd.values import Features

RING = Space(num_states=4, num_actions=1)


def around_the_ring(name, **options):
    """What is learned on a ring of states that pay 1, where γ is 0.9, but 0 on entering state 0."""

    class Stopping(LEARNERS[name]):
        def discount(self, t):
            return jnp.where(t.next_observation == 0, 0.0, 0.9)

    time = np.arange(8000)
    steps = {"observation": time % 4, "next_observation": (time + 1) % 4, "truncated": time % 16 == 15}
    agent = Agent.start(Stopping(gamma=0.9, **options), RING, capacity=16)
    return agent.feed(**steps, reward=1, terminated=False, ratio=1).weights


@pytest.mark.parametrize("name", ["n_step_td", "mc", "lambda_return", "true_online_td_lambda", "lstd"])
def test_an_overridden_discount_is_that_of_every_return(name):
    assert_allclose(around_the_ring(name), [3.439, 2.71, 1.9, 1], rtol=1e-4)


@pytest.mark.parametrize("name", ["td_lambda", "gtd", "emphatic_td"])
def test_an_overridden_discount_is_that_of_every_trace(name):
    weights = around_the_ring(name, lam=1, alpha=0.002, values=Features(matrix=np.ones((4, 1))))
    assert_allclose(weights, 2.262, atol=0.01)


def halving(credit):
    def assign(self, learner, state, t, error):
        return super(type(self), self).assign(learner, state, t, error / 2)

    return type("Halving", (CREDITS[credit],), {"assign": assign})()


@pytest.mark.parametrize("credit", ["n_step", "dutch_trace", "full_return", "lambda_returns"])
def test_assign_is_refused_where_no_error_is_assigned(credit):
    with pytest.raises(InputError, match="never calls the overridden `assign` of Halving"):
        learners.TD(credit=halving(credit)).check(task().space)


def test_each_way_to_wrap_a_step_reaches_an_off_policy_trace():
    def halved(t):
        return t._replace(reward=t.reward / 2)

    class InCredit(learners.Trace):
        def learn(self, learner, state, t):
            return super().learn(learner, state, halved(t))

    class InBackup(learners.ImportanceSampled):
        def learn(self, learner, state, t, rng):
            return super().learn(learner, state, halved(t), rng)

    class ByHand(learners.VTrace):
        def learn(self, state, t, rng):
            return self.credit.assign(self, state, t, t.ratio * self.td_error(state, halved(t)))

    usual = learners.TD(
        policy=learners.TaskPolicy(off_policy=True), backup="importance_sampled", credit="trace"
    )
    wanted = feed(usual, experience()) / 2
    for learner in usual.replace(credit=InCredit()), usual.replace(backup=InBackup()), ByHand():
        assert_allclose(feed(learner, experience()), wanted, atol=1e-5)
    assert_allclose(
        feed(usual.replace(credit=halving("trace"), alpha=0.2), experience()), 2 * wanted, atol=1e-5
    )


def test_epsilon_is_not_explored_beside_a_policy():
    exploring = type("Mine", (learners.Sarsa,), {"exploration": lambda *arguments: 0.5})
    assert exploring().check(task().space) is None
    with pytest.raises(InputError, match="never calls the overridden `exploration`"):
        exploring(policy="softmax").check(task().space)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda part: pickle.loads(pickle.dumps(part))])
def test_a_copy_knows_which_numbers_were_left_out(copied):
    learner = copied(learners.SarsaLambda(values="tiles"))
    for changed in learner.replace(lam=0.5), dataclasses.replace(learner, lam=0.5):
        assert changed.settled(task().space).split_alpha
    assert not learner.replace(alpha=0.1).settled(task().space).split_alpha
    assert learner.replace(policy="softmax").epsilon is None


@pytest.mark.parametrize("states", [5, 200, 2000])
def test_the_trace_can_be_read_at_every_size(states):
    agent = Agent.start(learners.SarsaLambda(gamma=1, lam=0.5), Space(num_states=states, num_actions=2))
    agent = agent.feed(
        observation=[1, 2, 1], action=1, reward=1, next_observation=[2, 1, 0], next_action=1, terminated=False
    )
    wanted = np.zeros((states, 2))
    wanted[1:3, 1] = 1.25, 0.5
    assert_allclose(agent.state.estimate.trace, wanted)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_named_learner_extends_no_other_and_explains_itself(name):
    kind = LEARNERS[name]
    assert not set(kind.__mro__[1:]) & set(LEARNERS.values())
    assert all(f"\n    {spec.name}: " in kind.__doc__ for spec in dataclasses.fields(kind))
    assert "←" in kind.__doc__
    assert any(f"({year})" in kind.__doc__ for year in range(1980, 2030))


def summing(cumulant, **members):
    def td_error(self, state, t):
        return learners.TD0.td_error(self, state, t._replace(reward=cumulant(t)))

    return type("Mine", (learners.TD0,), {"td_error": td_error, **members})()


class Preferences(jaxtd.Controller):
    def init(self, space, rng):
        return jnp.zeros((space.num_states, space.num_actions))

    def learn(self, h, t, rng):
        chosen = jnp.arange(h.shape[1]) == t.action
        return h.at[t.observation].add(0.1 * t.reward * (chosen - jax.nn.softmax(h[t.observation])))

    def predict(self, h, observation):
        return h[observation]


@pytest.mark.parametrize(
    ("learner", "has_error"),
    [
        (summing(lambda t: jnp.clip(t.reward, -5, 5)), True),
        (summing(lambda t: t.reward**2), False),
        (summing(lambda t: t.next_observation == 3), False),
        (summing(lambda t: t.reward**2, estimates_values=True), True),
        (summing(lambda t: t.reward, estimates_values=False), False),
        (type("Mine", (learners.TD0,), {"discount": lambda self, t: 0.5})(), False),
    ],
)
def test_only_an_estimate_of_the_return_is_ranked_by_its_error(learner, has_error):
    assert ("rmse" in natural_metrics([(envs.random_walk(), learner)])) == has_error


def test_preferences_have_no_error_of_action_values():
    with pytest.raises(InputError, match="estimates_values = True"):
        jaxtd.run(task(), Preferences(), episodes=1, metrics=["q_rmse"])
