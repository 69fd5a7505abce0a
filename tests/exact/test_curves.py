"""Exact learning curves against every path, closed forms, and a million simulated runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd import envs, exact, learners, values
from jaxtd.checks import InputError


class Own(jaxtd.Learner):
    """Expected SARSA, or SARSA, for a fixed policy, with a counter and a statistic that it never reads."""

    alpha: float = 0.25
    clip: float = 1e30
    slows_after: int = 10**9
    starts_after: int = 0
    sampled: bool = False

    per_action = True

    def init(self, space, rng):
        return {
            "q": jnp.zeros((space.num_states, space.num_actions), jnp.float32),
            "steps": 0,
            "squares": 0.0,
        }

    def learn(self, state, t, rng):
        later = state["q"][t.next_observation]
        later = later[t.next_action] if self.sampled else later @ t.next_policy
        target = jax.lax.stop_gradient(t.reward + self.gamma * jnp.where(t.terminated, 0, later))
        error = jnp.clip(target - state["q"][t.observation, t.action], -self.clip, self.clip)
        alpha = jnp.where(state["steps"] < self.slows_after, self.alpha, self.alpha / 2)
        q = state["q"].at[t.observation, t.action].add(alpha * error * (state["steps"] >= self.starts_after))
        return {"q": q, "steps": state["steps"] + 1, "squares": state["squares"] + error**2}

    def predict(self, state, observation):
        return state["q"][observation]


def test_the_five_state_walk_after_twelve_steps():
    curve = exact.learning_curve(envs.random_walk(), learners.TD0(alpha=0.5, initial_value=0.5), steps=12)
    assert curve.mean_values.shape == curve.variances.shape == (12, 5)
    np.testing.assert_allclose(
        curve.mean_values[-1], [0.371849, 0.475214, 0.5, 0.524786, 0.628151], atol=5e-7
    )
    np.testing.assert_allclose(
        curve.variances[-1], [0.019527, 0.003137, 0.000561, 0.003137, 0.019527], atol=5e-7
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("alpha", [0, 1e-6, 0.3])
def test_the_running_average_of_a_noisy_reward(alpha):
    task = envs.finite_mdp([[[1]]], [[100]], reward_noise=[[2]], gamma=0)
    curve, kept = exact.learning_curve(task, learners.TD0(alpha=alpha), 50), (1 - alpha) ** np.arange(1, 51)
    np.testing.assert_allclose(curve.mean_values[:, 0], 100 * (1 - kept), rtol=1e-6)
    np.testing.assert_allclose(curve.variances[:, 0], 4 * alpha / (2 - alpha) * (1 - kept**2), rtol=1e-6)


def test_a_learner_of_ones_own_against_every_path():
    task = envs.two_action_walk(2)
    runs = [(task.target_policy[0, action], 0, action, np.zeros((2, 2))) for action in range(2)]
    for _ in range(8):
        runs, earlier = [], runs
        for chance, state, action, before in earlier:
            ends, reward, after = (
                table[state, action, 0] for table in (task.terminal, task.reward, task.successor)
            )
            for chosen in range(2):
                q = before.copy()
                q[state, action] += 0.25 * (reward + (0 if ends else q[after, chosen]) - q[state, action])
                runs.append((chance * task.target_policy[0, chosen], 0 if ends else after, chosen, q))
    chances, tables = np.array([run[0] for run in runs]), np.array([run[3] for run in runs])
    mean = np.average(tables, 0, chances)
    curve = exact.learning_curve(task, Own(sampled=True), 8)
    np.testing.assert_allclose(curve.mean_values[-1], mean, atol=1e-12)
    np.testing.assert_allclose(curve.variances[-1], np.average((tables - mean) ** 2, 0, chances), atol=1e-12)


@pytest.mark.parametrize(
    ("task", "learner", "runs"),
    [
        (envs.random_walk(), learners.TD0(alpha=0.3, initial_value=0.5), 1_000_000),
        (envs.two_action_walk(features="dependent"), learners.TDRC(alpha=0.25, lam=0), 40_000),
    ],
)
def test_simulated_runs_agree_within_their_standard_error(task, learner, runs):
    weights = jax.jit(
        jax.vmap(lambda seed: jaxtd.run(task, learner, seed, steps=12, record_every=12).weights)
    )
    estimates = np.vstack([weights(seeds) for seeds in np.arange(runs).reshape(-1, 20_000)]).astype(float)
    if task.space.features is not None:
        estimates = estimates @ task.space.features.T
    mean, variance = (moment[-1] for moment in exact.learning_curve(task, learner, 12))
    for sample, truth in (estimates, mean), ((estimates - mean) ** 2, variance):
        assert np.all(np.abs(sample.mean(axis=0) - truth) < 3.5 * sample.std(axis=0) / runs**0.5)


def test_the_critical_step_size_in_closed_form():
    # Each step multiplies the error by 1 − αx², so its square grows once αE[x⁴] > 2E[x²].
    task = envs.finite_mdp(np.full((2, 1, 2), 0.5), [1, 0], features=[[1], [3]], gamma=0)
    assert exact.critical_step_size(task, learners.TD0()) == pytest.approx(2 * 5 / 41)
    assert exact.critical_step_size(envs.baird(), learners.OffPolicyTD0()) == 0


def test_the_variance_explodes_just_past_the_critical_step_size():
    walk = envs.random_walk(7)
    critical = exact.critical_step_size(walk, learners.TD0())
    below, above = (
        exact.learning_curve(walk, learners.TD0(alpha=critical * f), 1500).variances for f in (0.98, 1.02)
    )
    assert below[-1].max() < 1.01 * below[1000:1002].max()
    assert above[-1].max() > 10 * above[1000:1002].max()


@pytest.mark.parametrize(
    ("task", "learner", "message"),
    [
        (envs.random_walk(), learners.TDLambda(lam=0.5), "no linear recursion"),
        (envs.random_walk(), learners.TD0(alpha="1/n"), "no linear recursion"),
        (envs.random_walk(), learners.TD0(alpha="1/t"), "as a run goes on"),
        (envs.random_walk(), learners.TD0(values=values.MLP()), "other weights"),
        (envs.random_walk(), learners.MonteCarlo(), "stores steps"),
        (envs.random_walk(), learners.QLearning(), "chooses its actions"),
        (envs.random_walk(), Own(clip=10), "not affine"),
        (envs.random_walk(), Own(slows_after=90), "as a run goes on"),
        (envs.random_walk(), Own(starts_after=50), "as a run goes on"),
        (envs.random_walk().replace(time_limit=20), learners.TD0(), "time limit"),
        (envs.random_walk(300), learners.TD0(), "over the limit"),
        (envs.mountain_car(), learners.TD0(), "finite task"),
    ],
)
def test_what_has_no_exact_curve_is_refused(task, learner, message):
    with pytest.raises(InputError, match=message):
        exact.learning_curve(task, learner, steps=100)


def test_the_means_outlast_an_overflow_of_the_variances():
    task = envs.finite_mdp([[[1]]], [[1]], reward_noise=[[1]], gamma=0)
    curve = exact.learning_curve(task, learners.TD0(alpha=11), 200)
    assert (curve.mean_values[-1, 0], curve.variances[-1, 0]) == (pytest.approx(-1e200), np.inf)
