"""A derivative through a run is right or refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from simulating import WALK, WINDY

import jaxtd
from jaxtd import envs, learners, schedules
from jaxtd.metrics import RolloutError


class SemiGradientTD(jaxtd.Learner):
    alpha: float = 0.1

    def init(self, space, rng):
        return jnp.zeros(space.num_states)

    def learn(self, v, t, rng):
        def loss(v):
            target = t.reward + jnp.where(t.terminated, 0.0, self.gamma * v[t.next_observation])
            return (jax.lax.stop_gradient(target) - v[t.observation]) ** 2 / 2

        return v - self.alpha * jax.grad(loss)(v)

    def predict(self, v, observation):
        return v[observation]


@pytest.mark.parametrize(
    "make",
    [
        lambda a, b, gamma: learners.TDLambda(
            alpha=schedules.Polynomial(start=a, scale=30.0), lam=b, gamma=gamma
        ),
        lambda a, b, gamma: learners.LambdaReturn(alpha=a, lam=b, gamma=gamma),
        lambda a, b, gamma: learners.TD0(alpha=a, initial_value=b, gamma=gamma, optimizer="adam"),
        lambda a, b, gamma: SemiGradientTD(alpha=a * b, gamma=gamma),
    ],
)
def test_gradients_match_finite_differences(make):
    def loss(numbers):
        def error(seed):
            return jaxtd.run(WALK, make(*numbers), seed, episodes=5, max_episode_steps=64, metrics="rmse")

        return jax.vmap(error)(jnp.arange(2)).records["rmse"].mean()

    with jax.enable_x64(True):
        point, both = np.array([0.2, 0.6, 0.9]), jax.jit(jax.value_and_grad(loss))
        differences = [(both(point + step)[0] - both(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(both(point)[1], differences, rtol=1e-5)


def test_the_error_follows_the_exact_values_as_gamma_moves():
    def error(gamma):
        learner = learners.TD0(alpha=0.3, gamma=gamma)
        return jaxtd.run(envs.random_walk(19, left_reward=-1.0), learner, episodes=10).records["rmse"].mean()

    assert jax.grad(error)(0.9) == pytest.approx(0.916, abs=1e-3)


class Largest(jaxtd.Metric):
    def reference(self, env, learner):
        return jaxtd.metrics.on_host(jaxtd.exact.state_values, env.start.shape, env, learner.gamma)

    def measure(self, snapshot, reference):
        return jnp.abs(snapshot.all_values() - reference).max()


class Drift(jaxtd.Env):
    speed: float = 0.1
    space = jaxtd.Space(num_actions=1, low=np.zeros(1), high=np.ones(1))

    def reset(self, rng):
        return jnp.zeros(1)

    def step(self, state, action, rng):
        return jaxtd.Outcome(state + self.speed * rng.uniform(), 1.0, state[0] > 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: (WINDY, learners.Sarsa(alpha=x), "episode_return"), "`alpha` of a control learner"),
        (lambda x: (WINDY, learners.Sarsa(gamma=x), "q_rmse"), "`gamma` of a control learner"),
        (lambda x: (Drift(speed=x), learners.TD0(), "episode_return"), "`speed` of the task"),
        (lambda x: (WALK, learners.TD0(gamma=x), Largest()), "NumPy gives no derivative"),
    ],
)
def test_a_derivative_that_would_miss_part_of_the_effect_is_refused(make, cause):
    def score(number):
        env, learner, metric = make(number)
        (records,) = jaxtd.run(env, learner, episodes=2, metrics=metric).records.values()
        return records.mean()

    with pytest.raises(jaxtd.InputError, match=cause):
        jax.grad(score)(0.5)


def test_the_error_against_rollouts_follows_gamma_too():
    def error(gamma):
        run = jaxtd.run(
            Drift(), learners.TD0(gamma=gamma, alpha=0.05), steps=40, metrics=RolloutError(states=8)
        )
        return run.records["rollout_error"].mean()

    both = jax.jit(jax.value_and_grad(error))
    np.testing.assert_allclose(both(0.9)[1], (both(0.901)[0] - both(0.899)[0]) / 0.002, rtol=0.01)
