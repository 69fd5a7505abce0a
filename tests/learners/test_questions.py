"""Every credit against its definition, under a cumulant, a discount and an interest that vary."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from feeding import ACTIONS, GAMMA, STATES, experience, feed, task
from numpy.testing import assert_allclose
from reference_learners import REFERENCES, Setup, episodes_of, off_policy_returns

import jaxtd
from jaxtd import InputError, Space, envs, exact, learners
from jaxtd.learners import LEARNERS, TD, TaskPolicy

ONE_FOR_EACH_CREDIT = """td0 n_step_td mc lambda_return td_lambda true_online_td_lambda emphatic_td tdrc lstd
    vtrace td_lambda_action_values n_step_tree_backup"""


@functools.cache
def asked():
    t, random = experience(), np.random.default_rng(0)
    cumulant, interest = random.uniform(size=(2, len(t.reward))).astype(np.float32)
    discount = random.choice(np.float32([0, 0.5, 1, 1, 1]), len(t.reward))
    return t._replace(cumulant=cumulant, discount=discount, interest=interest)


def assert_as_defined(reference, learner, t, states=STATES, **numbers):
    weights = feed(learner, t, Space(num_states=states, num_actions=ACTIONS))[t.terminated | t.truncated]
    actions = ACTIONS if learner.per_action else None
    setup = Setup(
        **vars(learner), **numbers, features=np.eye(states), weights=0 * weights[0], actions=actions
    )
    assert_allclose(weights, reference(setup, episodes_of(t)), atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("name", ONE_FOR_EACH_CREDIT.split())
def test_every_credit_answers_the_question(name):
    assert_as_defined(REFERENCES[name], LEARNERS[name](gamma=GAMMA), asked())


@pytest.mark.parametrize("name", ["lambda_return", "tdrc"])
def test_so_do_the_forms_for_many_weights(name):
    steady = asked()._replace(discount=np.full_like(asked().discount, 0.5))
    for t in asked(), steady:
        assert_as_defined(REFERENCES[name], LEARNERS[name](gamma=GAMMA), t, states=500)


@pytest.mark.parametrize("per_action", [False, True])
@pytest.mark.parametrize(
    "credit", [learners.NStep(n=3), learners.FullReturn(), learners.LambdaReturns()], ids=repr
)
def test_off_policy_returns_are_per_decision_or_tree_backup(per_action, credit):
    policy = TaskPolicy(per_action=per_action, off_policy=True)
    learner = TD(
        policy=policy, backup="expected" if per_action else "importance_sampled", credit=credit, gamma=GAMMA
    )
    assert_as_defined(off_policy_returns, learner, asked(), **vars(credit))


def test_a_buffer_keeps_a_question_or_refuses_it():
    t = jaxtd.Transition(0, 0, 1.0, 1, False, False, None, cumulant=2.0, discount=0.5)
    kept = learners.Buffer.of(task().space, 1, questions=True).set(0, t).get(0, None)
    assert (kept.cumulant, kept.discount, kept.interest) == (2, 0.5, 1)
    with pytest.raises(InputError, match="questions=True"):
        learners.Buffer.of(task().space, 1).set(0, t)


def test_centered_values_are_the_discounted_ones_up_to_a_constant():
    ring = jaxtd.finite_mdp(
        np.roll(np.eye(3), 1, axis=1)[:, None], [[5.0], [6.0], [10.0]], terminal_states=[]
    )
    run = jaxtd.run(ring, learners.DifferentialTD(gamma=0.5), steps=3000, record_every=3000)
    assert_allclose(np.diff(run.weights), np.diff(exact.state_values(ring, 0.5)), atol=1e-4)
    assert run.records["rmse"][0] < 1e-4


def test_a_reward_rate_is_refused_on_a_task_that_ends():
    class Endless(jaxtd.Env):
        space = Space(num_states=1, num_actions=1)

        def reset(self, rng):
            return jnp.int32(0)

        def step(self, state, action, rng):
            return jaxtd.Outcome(state, 1.0, jnp.bool_(False))

    for ending in envs.random_walk(), envs.cart_pole():
        with pytest.raises(InputError, match="this one can end"):
            jaxtd.Study(ending, "differential_td", seeds=1, steps=10)
    assert jaxtd.Study(Endless(), "differential_td", seeds=1, steps=10).seeds == 1
