"""Questions where they meet learners, metrics, study files and saved results."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd import InputError, envs, exact, learners

RING = envs.finite_mdp(np.roll(np.eye(4), 1, axis=1)[:, None], np.ones((4, 1)), gamma=0.9)
STUDY = """
[env]
name = "random_walk"
cumulant = {cumulants}
interest = [0, 1, 1, 2, 0]

[learner]
name = "td0"

[run]
seeds = 2
episodes = 5
keep = "weights"
"""


def test_a_study_file_asks_questions_and_extends(tmp_path):
    def run(cumulants):
        (file := tmp_path / "study.toml").write_text(STUDY.format(cumulants=cumulants))
        return jaxtd.load_study(file).run(out=tmp_path / "out", progress=False, figures=False).dataset

    first = run([0, 0, 100, 0, 0])
    both = run([[0, 0, 100, 0, 0], [0, 0, 0, 1, 0]])
    assert both["cumulant"].values.tolist() == ["[0 0 100 0 0]", "[0 0 0 1 0]"]
    assert not both["diverged"].any()
    np.testing.assert_array_equal(both["weights"][0], first["weights"][0])
    task = envs.with_question(envs.random_walk(), [0, 0, 0, 1, 0])
    errors = both["weights"].values[1] - exact.state_values(task)
    np.testing.assert_allclose(both["rmse_final"][1], np.sqrt(np.mean(errors**2, axis=1)), rtol=1e-5)
    weights = np.array([0, 2, 3, 2 * 2, 0]) / 9
    np.testing.assert_allclose(both["value_error_final"][1], np.sqrt(errors**2 @ weights), rtol=1e-5)


def test_a_task_without_tables_is_asked_by_functions():
    class Clock(jaxtd.Env):
        space = jaxtd.Space(num_actions=1, num_states=4)

        def reset(self, rng):
            return jnp.int32(0)

        def step(self, state, action, rng):
            return jaxtd.Outcome((state + 1) % 4, 0.5, False)

    asked = envs.with_question(Clock(), lambda s, a, r, n: 2 * r, lambda s, a, r, n: n != 0)
    run = jaxtd.run(asked, learners.TD0(alpha=1.0, gamma=0.9), steps=20, metrics=["reward_rate"])
    np.testing.assert_allclose(run.weights, [3.439, 2.71, 1.9, 1], rtol=1e-6)
    assert run.records["reward_rate"][-1] == 0.5


class RewardsOnly(learners.Learner):
    def init(self, space, rng):
        return jnp.zeros(space.num_states)

    def predict(self, state, observation):
        return state[observation]

    def learn(self, state, t, rng):
        return state.at[t.observation].set(t.reward + self.gamma * state[t.next_observation])


class Drifter(type(envs.mountain_car())):
    def follow(self, state, rng, behaviour=False):
        return jnp.int32(1)


@pytest.mark.parametrize(
    ("task", "learner", "metric", "message"),
    [
        (
            envs.with_question(RING, cumulant=[0, 1, 0, 0]),
            RewardsOnly(),
            "values",
            "never reads .*`cumulant`",
        ),
        (
            envs.with_question(RING, discount=[0, 1, 1, 1]),
            RewardsOnly(),
            "values",
            "never reads .*`discount`",
        ),
        (envs.with_question(envs.two_action_walk(), np.ones(5)), "sarsa", "greedy_value", "not a question"),
        (Drifter(), "off_policy_td0", "episode_length", "defines only `follow`"),
    ],
)
def test_what_would_miss_the_question_or_the_policy_is_refused(task, learner, metric, message):
    with pytest.raises(InputError, match=message):
        jaxtd.Study(task, learner, seeds=1, steps=10, metrics=[metric])


def test_a_terminal_states_reward_is_discounted_by_the_learners_gamma():
    chain = envs.finite_mdp(np.eye(3)[[[1], [2], [2]]], [0, 0, 1], terminal_states=[2])
    run = jaxtd.run(
        chain, learners.TD0(alpha=1.0, gamma=0.5), episodes=2, metrics=["rmse", "projected_bellman_error"]
    )
    assert run.weights.tolist() == [0.25, 0.5]
    assert [records[-1] for records in run.records.values()] == [0, 0]
