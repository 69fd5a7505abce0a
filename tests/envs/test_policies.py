"""Policies on tasks that have no tables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError

KEYS = jax.random.split(jax.random.key(0), 4000)
MOVING_RIGHT = jnp.array([-0.5, 0.01])


def shares(env, state, behaviour=False):
    actions = jax.jit(jax.vmap(lambda key: env.follow(state, key, behaviour)))(KEYS)
    return np.bincount(actions, minlength=env.space.num_actions) / len(KEYS)


def push_along(observation):
    return jax.nn.one_hot(jnp.where(observation[1] >= 0, 2, 0), 3)


class Leaning:
    def policy(self, state, behaviour=False):
        return jnp.array([0.5, 0.0, 0.5] if behaviour else [0.1, 0.0, 0.9])


@pytest.mark.parametrize("parent_follows", [False, True])
def test_a_policy_is_followed_without_a_follow_of_its_own(parent_follows):
    own = {"follow": lambda self, state, rng, behaviour=False: jnp.int32(1)} if parent_follows else {}
    env = type("Car", (Leaning, type("Parent", (type(envs.mountain_car()),), own)), {})()
    np.testing.assert_allclose(shares(env, MOVING_RIGHT), [0.1, 0, 0.9], atol=0.03)
    np.testing.assert_allclose(shares(env, MOVING_RIGHT, True), [0.5, 0, 0.5], atol=0.03)


def test_any_task_takes_a_function_as_its_policy():
    car = exact.with_policy(envs.mountain_car(), push_along, policy_epsilon=0.3)
    np.testing.assert_allclose(car.policy(MOVING_RIGHT), [0.1, 0.1, 0.8], rtol=1e-6)
    np.testing.assert_allclose(shares(car, MOVING_RIGHT), [0.1, 0.1, 0.8], atol=0.03)
    np.testing.assert_allclose(shares(car, MOVING_RIGHT, True), 1 / 3, atol=0.03)


def test_a_finite_task_tabulates_a_function():
    walk = envs.two_action_walk()
    chosen = exact.with_policy(walk, lambda state: state % 2, lambda state: jnp.array([0.3, 0.7]))
    assert chosen.target_policy[:, 1].tolist() == [0, 1, 0, 1, 0]
    np.testing.assert_allclose(chosen.behaviour_policy[0], [0.3, 0.7], rtol=1e-15)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"policy": lambda observation: observation}, "3 probabilities"),
        ({"policy": lambda observation: jnp.ones(3)}, "sum to 1"),
        ({"behaviour": push_along}, "never takes an action"),
        ({"policy": "optimal"}, "needs a finite task"),
    ],
)
def test_bad_policies_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        exact.with_policy(envs.mountain_car(), **given)
