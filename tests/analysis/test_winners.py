"""Real studies in which the wrong setting is easily named best."""

import json

import numpy as np
import pytest
import synthetic_results as synthetic

import jaxtd
from jaxtd import analysis, envs, exact, grid, learners


@pytest.mark.parametrize(
    ("task_gamma", "budget", "metric"),
    [(0.95, {"episodes": 30}, "discounted_return"), (1.0, {"steps": 10_000}, "episode_length")],
)
def test_an_agent_that_never_learns_does_not_win_a_maze_that_pays_at_its_goal(task_gamma, budget, metric):
    maze = envs.gridworld(step_reward=0, goal_reward=1, gamma=task_gamma)
    result = jaxtd.sweep(maze, grid("q_learning", alpha=[0, 0.1, 0.5], gamma=0.95), seeds=10, **budget)
    (best,) = analysis.best_settings(result)
    assert best.metric == metric
    assert 0 not in [best.setting, *best.ties]
    assert analysis.closing_table(result).startswith(f"Best average {metric}")


def test_a_step_size_that_leaves_the_car_stuck_does_not_win():
    sarsa = grid("sarsa", epsilon=0, alpha=[1 / 32, 0.255])
    result = jaxtd.sweep("mountain_car", sarsa, seeds=8, steps=20_000)
    assert analysis.best_settings(result)[0].setting == 0
    np.testing.assert_allclose(result.summary()["episode_return_mean"], [-693, -2717], rtol=0.5)


@pytest.fixture(scope="module")
def walk():
    pair = [
        grid("td0", label, alpha=0.5, gamma=gamma, initial_value=0.5)
        for label, gamma in (("a", 1), ("b", 0.5))
    ]
    return jaxtd.sweep("random_walk", pair, seeds=4000, steps=12, metrics=["errors", "rmse"])


def test_two_discounts_are_shown_and_not_compared(walk):
    assert "b (gamma=0.5)" in analysis.closing_table(walk)
    with pytest.raises(jaxtd.InputError, match="different references"):
        analysis.compare(walk, {"learner": "a"}, {"learner": "b"})


def test_bias_and_variance_over_seeds_agree_with_the_exact_ones(walk):
    task = envs.random_walk()
    curve = exact.learning_curve(task, learners.TD0(alpha=0.5, initial_value=0.5), steps=12)
    found = analysis.bias_variance(walk, by_state=True).isel(setting=0)
    np.testing.assert_allclose(found["variance"], curve.variances, atol=1.5e-3)
    squared_bias = (curve.mean_values - exact.state_values(task)) ** 2
    np.testing.assert_allclose(found["squared_bias"], squared_bias, atol=3e-3)


def test_a_task_keeps_its_own_score_beside_a_continuing_one():
    # The near prize is worth more at the task's γ of 0.5, and the far one without a discount.
    prizes = {"+": 1, "$": 2}
    line = grid("gridworld", "line", map="+S...$", legend=prizes, step_reward=0, gamma=0.5)
    both = grid("q_learning", gamma=[0.5, 0.99], initial_value=3, alpha=0.5)
    result = jaxtd.sweep(["access_control", line], both, seeds=10, steps=3000)
    queue, near = analysis.best_settings(result)
    assert (queue.metric, near.metric, near.parameters["gamma"]) == ("reward_rate", "discounted_return", 0.5)
    assert analysis.best_settings(result.select(env="line"))[0].metric == "discounted_return"
    assert analysis.best_settings(result.select(env="line"), "episode_return")[0].parameters["gamma"] == 0.99
    assert "episode_return" not in analysis.closing_table(result)


def test_a_finite_task_keeps_its_exact_error_beside_a_continuous_one():
    tiled = grid("td0", alpha=[0.001, 0.02], values="tiles", gamma=0.5)
    result = jaxtd.sweep(["mountain_car", "random_walk"], tiled, seeds=4, steps=200, max_episode_steps=50)
    assert analysis.best_settings(result.select(env="random_walk"))[0].metric == "rmse"
    assert np.isnan(result.summary()["rmse_mean"]).tolist() == [True, True, False, False]
    assert not result.dataset["diverged"].any()


def test_a_maze_is_ranked_by_short_episodes_beside_a_task_of_lasting():
    maze = envs.gridworld(step_reward=0, goal_reward=1)
    rankings = jaxtd.Study(["cart_pole", maze], "q_learning", seeds=2, steps=10).definition.rankings
    table = [synthetic.grid(env=["pole", "maze"], n=[1, 2])]
    scores = np.repeat([[1.0], [2], [1], [2]], 4, axis=1)
    betters = {"discounted_return": "higher", "episode_return": "higher", "episode_length": "none"}
    parts = [
        synthetic.results(table, scores, metric=m, better=way, env=["env"]) for m, way in betters.items()
    ]
    rankings[1]["first"] = 2
    dataset = synthetic.together(*parts).assign_attrs(rankings=json.dumps(rankings))
    found = [(best.metric, best.setting) for best in analysis.best_settings(dataset)]
    assert found == [("discounted_return", 1), ("episode_length", 2)]
    assert [best.setting for best in analysis.best_settings(dataset, "episode_length")] == [1, 2]
