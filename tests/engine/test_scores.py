"""What a run records of its rewards, and when it has diverged."""

import numpy as np
import pytest
from simulating import WALK, prepared

import jaxtd
from jaxtd import envs, learners


def episodes_of(transitions):
    ends = np.flatnonzero(transitions.terminated | transitions.truncated) + 1
    return [rewards for rewards in np.split(transitions.reward.astype(float), ends) if len(rewards)]


@pytest.mark.parametrize(("steps", "every"), [(230, 1), (230, 7), (231, 50)])
def test_each_step_carries_the_score_of_its_own_episode(steps, every):
    task = envs.random_mdp(states=4, termination=0.08, gamma=0.8)
    scores = {
        "episode_return": np.sum,
        "episode_length": len,
        "discounted_return": lambda r: r @ 0.8 ** np.arange(len(r)),
    }
    budget = {"steps": steps, "record_every": every, "max_episode_steps": 30}
    replay = jaxtd.replay(task, learners.QLearning(), 1, metrics=[*scores, "reward_rate"], **budget)
    episodes = episodes_of(replay.transitions)
    by_step = {
        name: np.repeat(list(map(f, episodes)), list(map(len, episodes))) for name, f in scores.items()
    }
    for name, values in (by_step | {"reward_rate": replay.transitions.reward}).items():
        expected = [values[start : start + every].mean() for start in range(0, steps, every)]
        np.testing.assert_allclose(replay.run.records[name], expected, rtol=1e-5, atol=1e-5, err_msg=name)


def test_an_episode_that_never_ends_counts_with_what_it_has():
    assert (jaxtd.run(envs.mountain_car(), learners.Sarsa(), steps=10).records["episode_return"] == -10).all()


def test_a_stuck_agent_scores_as_badly_as_it_is_doing():
    grid = jaxtd.grid("mc_control", epsilon=[0.0, 0.01])
    result = jaxtd.sweep(envs.gridworld("S..\n...\n..G"), grid, seeds=40, steps=10_000)
    stuck, exploring = result.dataset["episode_return_average"].mean("seed").values
    assert stuck < 2 * exploring < 0


class Earned(jaxtd.Metric):
    def measure(self, snapshot, reference):
        return snapshot.total_reward


def test_long_sums_of_rewards_keep_their_digits():
    loop = envs.finite_mdp([[[1.0]]], [[-0.01]], gamma=0.99999, time_limit=100_000)
    metrics = ["episode_return", "discounted_return", "reward_rate", Earned()]
    records = jaxtd.run(loop, learners.TD0(), episodes=2, metrics=metrics).records
    np.testing.assert_allclose(records["episode_return"], -1000, rtol=1e-6)
    np.testing.assert_allclose(records["discounted_return"], -1000 * (1 - 0.99999**100_000), rtol=2e-5)
    np.testing.assert_allclose(records["reward_rate"], -0.01, rtol=1e-6)
    np.testing.assert_allclose(records["earned"], [-1000, -2000], rtol=1e-6)


@pytest.mark.parametrize("budget", [{"episodes": 3}, {"episodes": 20}, {"steps": 95, "record_every": 20}])
def test_tenths_weigh_each_record_by_the_time_that_it_stands_for(budget):
    work = prepared(WALK, [learners.TD0()], range(3), **budget)
    times = jaxtd.engine.Budget(**budget).times()
    for done in filter(None, work.execute()):
        reduced = done.metrics["rmse"]
        by_time = reduced.curves.repeat(10 * np.diff(times, prepend=0), axis=-1)
        np.testing.assert_allclose(
            reduced.tenths, by_time.reshape(*reduced.tenths.shape, -1).mean(-1), rtol=1e-5
        )


def test_a_run_that_explodes_without_overflowing_has_diverged():
    def baird(learner, **options):
        return jaxtd.run(envs.baird(), learner, steps=3000, **options)

    exploded = baird(learners.OffPolicyTD0(alpha=0.05))
    assert np.isfinite(exploded.weights).all()
    assert exploded.diverged
    assert not baird(learners.OffPolicyTD0(alpha=0.05), divergence_factor=1e30).diverged
    assert not baird(learners.GTD(alpha=0.005, eta=10.0, lam=0.0)).diverged


@pytest.mark.parametrize(
    ("env", "learner", "budget"),
    [
        (
            envs.cliff_walking(),
            learners.QLearning(initial_value=1e6),
            {"episodes": 2, "max_episode_steps": 50},
        ),
        (
            envs.finite_mdp([[[1.0]]], [[-1.0]]),
            learners.TD0(alpha=1.0),
            {"episodes": 900, "max_episode_steps": 2},
        ),
        (envs.mountain_car(), learners.Sarsa(alpha=0.06), {"episodes": 3}),
    ],
)
def test_large_values_that_the_start_or_the_rewards_explain_are_no_divergence(env, learner, budget):
    run = jaxtd.run(env, learner, metrics="episode_return", **budget)
    assert np.abs(run.weights).max() > 2
    assert not run.diverged
