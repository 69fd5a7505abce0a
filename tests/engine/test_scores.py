"""What a run records of its rewards, and when it has diverged."""

import jax.numpy as jnp
import numpy as np
import pytest
from simulating import WALK, prepared, simulate

import jaxtd
from jaxtd import envs, exact, learners


def episodes_of(transitions):
    ends = np.flatnonzero(transitions.terminated | transitions.truncated) + 1
    return [rewards for rewards in np.split(transitions.reward.astype(float), ends) if len(rewards)]


def by_the_rule(scores, lengths, times, last_has_ended):
    """The records of episodes with these `scores` and `lengths`."""
    ends = np.cumsum(lengths)
    starts = ends - lengths
    ends[-1] += not last_has_ended
    fills = np.append(True, (lengths[1:] > times[-1] / 10) & (lengths[1:] > lengths[:-1]))
    records = []
    for before, now in zip([0, *times], times, strict=False):
        filling, whole = fills & (starts < now) & (now < ends), (starts >= before) & (ends <= now)
        counted = filling if filling.any() else whole if whole.any() else np.flatnonzero(ends <= now)[-1:]
        records.append(scores[counted].mean(axis=0))
    return records


class Both(jaxtd.Metric):
    of_episodes = True

    def shape(self, env):
        return (2,)

    def measure(self, snapshot, reference):
        return jnp.stack([snapshot.last_episode.total_reward, snapshot.last_episode.length.astype(float)])


@pytest.mark.parametrize(("steps", "every"), [(100, 3), (231, 50)])
def test_records_under_a_budget_in_steps_follow_the_rule(steps, every):
    task, learner = envs.random_mdp(states=4, termination=0.12, gamma=0.8), learners.QLearning(alpha=0.5)
    scores = {
        "episode_return": np.sum,
        "episode_length": len,
        "discounted_return": lambda r: r @ 0.8 ** np.arange(len(r)),
        "both": lambda r: [r.sum(), len(r)],
    }
    budget = {"steps": steps, "record_every": every, "max_episode_steps": 30}
    metrics = [*list(scores)[:-1], Both(), "step_weighted_return", "reward_rate"]
    swept = simulate(task, [learner], range(12), metrics, **budget)
    for seed in range(12):
        replay = jaxtd.replay(task, learner, seed, metrics=metrics, **budget)
        t, times = replay.transitions, jaxtd.engine.Budget(**budget).times()
        episodes, has_ended = episodes_of(t), t.terminated[-1] | t.truncated[-1]
        lengths = np.array(list(map(len, episodes)))
        expected = {
            name: by_the_rule(np.array(list(map(score, episodes))), lengths, times, has_ended)
            for name, score in scores.items()
        }
        by_step = {
            "step_weighted_return": np.repeat(list(map(sum, episodes)), lengths),
            "reward_rate": t.reward,
        }
        for name, values in by_step.items():
            expected[name] = [piece.mean() for piece in np.split(values, times[:-1])]
        for name, records in expected.items():
            for found in replay.run.records[name], swept[name][0, seed]:
                np.testing.assert_allclose(found, records, rtol=1e-5, atol=1e-5, err_msg=name)


def test_a_long_episode_counts_no_more_than_a_short_one():
    # Action 0 pays 0.5 and ends. Action 1 ends with 0, or one time in five takes 50 steps and pays 1.
    moves, rewards = np.eye(51, k=1)[:, None].repeat(2, axis=1), np.zeros((51, 2))
    moves[0], moves[50] = 0.0, np.eye(51)[50]
    moves[0, 0, 50], moves[0, 1, [1, 50]] = 1.0, (0.2, 0.8)
    rewards[0, 0], rewards[49] = 0.5, 1.0
    task = envs.finite_mdp(moves, rewards, terminal_states=[50])
    grid = [learners.QLearning(epsilon=epsilon) for epsilon in (0.05, 0.1, 0.5, 1.0)]
    runs = simulate(task, grid, range(30), ["episode_return"], steps=20_000)
    np.testing.assert_allclose(runs["episode_return"].mean(axis=(1, 2)), [0.49, 0.48, 0.42, 0.35], atol=0.015)


def test_a_fixed_policys_return_is_unbiased_at_the_last_record_too():
    pytest.importorskip("gymnasium")
    lake = envs.gymnasium("FrozenLake-v1")
    task = exact.with_policy(lake, exact.optimal_policy(lake, gamma=0.99))
    returns = simulate(task, [learners.TD0()], range(1500), ["episode_return"], steps=2000, record_every=100)
    assert returns["episode_return"].mean() == pytest.approx(0.740, abs=0.015)
    assert returns["episode_return"][..., -1].mean() == pytest.approx(0.740, abs=0.04)


def test_the_uniform_policy_balances_the_pole_for_its_known_time():
    runs = simulate(envs.cart_pole(), [learners.TD0()], range(8), ["episode_return"], steps=20_000)
    assert runs["episode_return"].mean() == pytest.approx(22.2, abs=0.6)


def test_an_unfinished_last_episode_does_not_bend_the_curve():
    balanced = envs.finite_mdp([[[1.0]]], [[1.0]], time_limit=500)
    run = jaxtd.run(balanced, learners.TD0(), steps=3262, metrics="episode_return")
    assert (run.records["episode_return"] == 500).all()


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


def test_a_reward_that_is_paid_only_at_the_end_explains_no_larger_values():
    walk = envs.random_walk(19, left_reward=-1.0)
    runs = simulate(walk, [learners.TDLambda(alpha=0.2, lam=1.0)], range(100), episodes=10)
    largest = np.abs(runs["weights"]).max(axis=-1)
    assert ((largest > 100) & (largest < 10_000)).sum() > 5
    np.testing.assert_array_equal(runs["diverged"], ~(largest <= 100))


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


class Curious(learners.QLearning):
    def td_error(self, state, t):
        return super().td_error(state, t) + 10.0


def test_a_bonus_in_a_users_controller_is_no_divergence():
    # The first action stays, and the second pays 1 and ends.
    task = envs.finite_mdp([[[1.0], [1.0]]], [[0.0, 1.0]], terminal=[[[False], [True]]], gamma=0.95)
    run = jaxtd.run(task, Curious(alpha=1.0), steps=500, metrics="reward_rate")
    assert run.weights.max() > 150
    assert not run.diverged
