"""What shares a program, and that padding never shows."""

import numpy as np
import pytest
from simulating import WALK, gathered, prepared

import jaxtd
from jaxtd import envs, learners
from jaxtd.engine import members
from jaxtd.envs.family import TaskFamily


def signatures(study):
    work = jaxtd.study.running.plan(study.definition, None)
    return {group.signature(group.plan.tiling.shape, group.plan.capacity) for group in work.groups}


def test_edits_of_an_everyday_study_need_no_new_program():
    names = ["sarsa", "double_q_learning", "sarsa_lambda", "n_step_sarsa"]

    def study(tasks, grid, **run):
        return jaxtd.Study(
            tasks, [jaxtd.grid(name, **grid) for name in names], metrics="episode_return", **run
        )

    tasks = ["cliff_walking", "windy_gridworld", "gridworld"]
    first = signatures(study(tasks, {"alpha": np.linspace(0.1, 0.9, 9)}, seeds=30, episodes=200))
    assert len(first) == len(names)
    edited = {"alpha": 0.3, "epsilon": [0.05, 0.2], "gamma": [0.9, 0.95]}
    assert signatures(study(tasks[:1], edited, seeds=100, episodes=333, record_every=7)) == first
    assert signatures(study(tasks[1:], edited, seeds=500, episodes=50, max_episode_steps=999)) == first


def test_predictions_on_walks_of_like_size_share_a_program():
    def study(states, alphas, **run):
        return jaxtd.Study(
            envs.random_walk(states), jaxtd.grid("td0", alpha=np.linspace(0.1, 1, alphas)), **run
        )

    assert signatures(study(5, 1, seeds=8, steps=100)) == signatures(study(19, 70, seeds=200, steps=1234))


@pytest.mark.parametrize(
    ("env", "learner", "metric"),
    [
        (WALK, learners.TDLambda(initial_value=0.7, lam=0.5), "rmse"),
        (envs.cliff_walking(), learners.DoubleQLearning(initial_value=3.0), "q_rmse"),
        (envs.cliff_walking(), learners.SarsaLambda(), "episode_return"),
    ],
)
def test_padding_shows_in_no_result(env, learner, metric, monkeypatch):
    arguments = env, [learner], range(4), [metric]
    padded = prepared(*arguments, episodes=6, max_episode_steps=200)
    monkeypatch.setattr(members, "MOST_PADDED_OUTCOMES", 0)
    exact = prepared(*arguments, episodes=6, max_episode_steps=200)
    sizes = [work.groups[0].members.simulation.env.space.num_states for work in (padded, exact)]
    assert sizes[0] > sizes[1] == env.space.num_states
    found = gathered(padded)
    for name, values in gathered(exact).items():
        rounding = 3e-7 if "rmse" in name else 0  # A sum over states may be taken in another order.
        np.testing.assert_allclose(found[name], values, rtol=rounding, err_msg=name, strict=True)


class CountsStates(learners.TD0):
    def init(self, space, rng):
        return super().init(space, rng)._replace(memory=space.num_states)


@pytest.mark.parametrize("learner", [CountsStates(), learners.TD0(values=jaxtd.values.Aggregation(groups=3))])
def test_a_learner_that_could_notice_padding_gets_none(learner):
    (group,) = prepared(WALK, [learner], range(4), episodes=2).groups
    assert group.members.simulation.env.space.num_states == WALK.space.num_states


@pytest.mark.parametrize(
    ("name", "seeds", "states", "lanes"),
    [
        ("td_lambda", 4, 96, 1),
        ("td_lambda", 5000, 31, 1),  # Its steps would pass over the added states too often.
        ("td0", 4, 96, 32),
        ("lstd", 4, 31, 1),  # Its matrix would grow tenfold.
        ("lambda_return", 4, 31, 1),  # It would find its returns another way.
    ],
)
def test_a_small_study_gets_idle_states_and_lanes_only_where_they_are_cheap(name, seeds, states, lanes):
    learner = learners.LEARNERS[name]()
    (group,) = prepared(envs.random_walk(31), [learner], range(seeds), steps=3000).groups
    assert group.members.simulation.env.space.num_states == states
    assert group.plan.tiling.shape.lanes == lanes


class Mazes(TaskFamily):
    def draw(self, seed):
        return envs.gridworld(
            ["S..\n.#.\n..G", "S#.\n.#.\n..G", "S.S\n...\n..G"][seed % 3], slip=0.1 * (seed % 2)
        )


def test_a_family_of_maps_with_other_walls_runs_each_as_it_would_alone():
    learner, budget = learners.QLearning(alpha=0.5, gamma=0.5), {"episodes": 5, "metrics": "q_rmse"}
    found = jaxtd.sweep(Mazes(), learner, seeds=3, keep="weights", **budget).dataset
    for seed in 1, 2:
        alone, states = (
            jaxtd.run(Mazes().draw(seed), learner, seed, **budget),
            Mazes().draw(seed).space.num_states,
        )
        np.testing.assert_allclose(found["weights"][0, seed, :states], alone.weights, rtol=1e-6)
        assert found["weights"][0, seed, states:].isnull().all()
        np.testing.assert_allclose(found["q_rmse_final"][0, seed], alone.records["q_rmse"][-1], rtol=1e-5)
