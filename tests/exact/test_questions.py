"""Exact answers to questions, against theory and plain linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import envs, exact, learners
from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.envs.questions import ask

RING = envs.finite_mdp(np.roll(np.eye(4), 1, axis=1)[:, None], np.ones((4, 1)), gamma=0.9)
TASK = envs.random_mdp(states=6, actions=2, termination=0.1)
CUMULANT, DISCOUNT, INTEREST = np.random.default_rng(0).uniform(size=(3, 6))
ASKED = envs.with_question(TASK, CUMULANT, DISCOUNT, INTEREST)


def moves(mdp):
    """The chances [S, A, S] of the steps that do not end."""
    onward = mdp.probability * ~mdp.terminal
    return np.einsum("sak,sakt->sat", onward, np.eye(len(mdp.start))[mdp.successor])


def test_a_discount_of_zero_ends_the_sum_but_not_the_episode():
    ring = envs.with_question(RING, discount=[0, 1, 1, 1])
    np.testing.assert_allclose(exact.state_values(ring), [3.439, 2.71, 1.9, 1])
    np.testing.assert_allclose(exact.state_values(ring, gamma=1), [4, 3, 2, 1])
    np.testing.assert_allclose(exact.state_distribution(ring), 0.25)
    assert exact.policy_outcome(ring, None) == (pytest.approx(3.439), False)
    with pytest.raises(InputError, match="has a discount"):
        exact.differential_values(ring)


def test_the_successor_representation_of_the_walk():
    walk = envs.random_walk()
    visits = [exact.state_values(envs.with_question(walk, cumulant=row))[2] for row in np.eye(5)]
    np.testing.assert_allclose(visits + np.eye(5)[2], [1, 2, 3, 2, 1])


def test_values_and_optimal_values_obey_the_questions_bellman_equations():
    def backup(values):
        return moves(TASK) @ (CUMULANT + 0.9 * DISCOUNT * values)

    values, best = exact.state_values(ASKED), exact.optimal_values(ASKED)
    np.testing.assert_allclose(exact.action_values(ASKED), backup(values))
    np.testing.assert_allclose(values, backup(values).mean(axis=1))
    np.testing.assert_allclose(exact.optimal_action_values(ASKED), backup(best))
    np.testing.assert_allclose(exact.state_values(ASKED, policy=exact.optimal_policy(ASKED)), best)


def test_interest_weighs_the_value_error_but_not_tds_fixed_point():
    features, visited = np.random.default_rng(1).normal(size=(6, 2)), exact.state_distribution(TASK)
    weights, chain = visited * INTEREST / (visited @ INTEREST), moves(TASK).mean(axis=1)
    assert exact.value_error(ASKED, features, [0, 0]) ** 2 == pytest.approx(
        weights @ exact.state_values(ASKED) ** 2
    )
    step, traces = 0.9 * chain * DISCOUNT, features.T * visited
    traces = traces @ np.linalg.inv(np.eye(6) - 0.5 * step)
    fixed = np.linalg.solve(traces @ (features - step @ features), traces @ chain @ CUMULANT)
    np.testing.assert_allclose(exact.td_fixed_point(ASKED, features, lam=0.5), fixed)


@pytest.mark.parametrize("n", [None, 200])
def test_a_discount_adds_no_variance_of_its_own(n):
    moments = exact.target_moments(envs.with_question(RING, discount=[0.5, 1, 0.2, 1]), np.zeros(4), n=n)
    np.testing.assert_allclose([moments.bias, moments.variance], 0, atol=1e-12)


def test_a_learning_curve_follows_the_question():
    ring = envs.with_question(RING, cumulant=[4, 0, 0, 1], discount=[0, 1, 0.5, 1])
    curve = exact.learning_curve(ring, learners.TD0(alpha=1.0), steps=16)
    np.testing.assert_allclose(curve.mean_values[-1], exact.state_values(ring), rtol=1e-6)


def test_the_reward_rate_is_the_mean_cumulant():
    assert exact.reward_rate(envs.with_question(RING, cumulant=[8, 0, 0, 0])) == pytest.approx(2)


def test_a_function_sees_no_state_where_an_episode_ends():
    walk = envs.random_walk()
    by_function = envs.with_question(walk, cumulant=lambda state, action, reward, entered: entered == 0)
    by_array = envs.with_question(walk, cumulant=[1, 0, 0, 0, 0])
    np.testing.assert_allclose(exact.state_values(by_function), exact.state_values(by_array))


@pytest.mark.parametrize("task", [TASK, envs.random_walk(60, jump=10)])
def test_a_step_reads_the_outcome_that_was_drawn(task):
    def signal(state, action, reward, entered):
        return state + 0.5 * action + 3 * reward - 0.25 * entered

    def step(key):
        outcome = asked.step(5, 0, key)
        entered = jnp.where(outcome.terminated, len(task.start), outcome.state)
        return ask(asked, 5, 0, outcome, key).cumulant, signal(5, 0, outcome.reward, entered)

    asked = envs.with_question(task, cumulant=signal)
    keys = jax.vmap(Rng)(jax.random.split(jax.random.key(0), 100))
    np.testing.assert_allclose(*jax.jit(jax.vmap(step))(keys), atol=1e-5)


def test_a_function_of_a_noisy_reward_is_averaged_over_the_noise_or_refused():
    bet = envs.finite_mdp([[[1.0]]], [[1.0]], terminal=[[[True]]], reward_noise=[[2.0]])
    assert exact.state_values(envs.with_question(bet, lambda s, a, r, n: r**2)) == pytest.approx(1 + 4)
    with pytest.raises(InputError, match="rollout_error"):
        exact.state_values(envs.with_question(bet, lambda s, a, r, n: r > 0))


def test_array_questions_on_a_task_share_a_structure_and_its_tables():
    other = envs.with_question(TASK, discount=DISCOUNT)
    assert jax.tree.structure(other) == jax.tree.structure(ASKED)
    assert all(
        a is b for a, b in zip(*map(jax.tree.leaves, (other.evolve(question=None), TASK)), strict=True)
    )


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        (RING, {"cumulant": [1, 2]}, r"shape \(4,\)"),
        (RING, {"discount": [0, 1, 1.5, 1]}, r"discount\[2\] must be from 0 to 1"),
        (RING, {"discount": lambda s, a, r, n: -r}, "from 0 to 1"),
        (RING, {"discount": 0.9}, "`gamma`"),
        (RING, {"interest": [0, 0, 0, 0]}, "0 in every state"),
        (RING, {"cumulant": lambda state: state}, "failed with TypeError"),
        (envs.mountain_car(), {"cumulant": [1, 2]}, "must be a function"),
        (envs.mountain_car(), {"cumulant": lambda s, a, r, n: n}, "one number"),
    ],
)
def test_bad_questions_are_refused(task, given, message):
    with pytest.raises(InputError, match=message):
        envs.with_question(task, **given)
