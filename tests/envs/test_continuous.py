"""The continuous tasks against Gymnasium or their descriptions, and control on them with the defaults."""

import json

import gymnasium
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxtd
from jaxtd import Rng, envs
from jaxtd.learners import SarsaLambda
from jaxtd.study.design import Design
from jaxtd.study.recipe import read_recipe, write_recipe

TWINS = [(envs.cart_pole(), "CartPole-v1", 0.05), (envs.acrobot(), "Acrobot-v1", 0.1)]


def draws(count):
    return np.random.default_rng(0).integers(2**32, size=(count, 2), dtype=np.uint32)


def starts(env, count):
    return np.asarray(jax.jit(jax.vmap(lambda bits: env.reset(Rng(bits))))(draws(count)))


def steps(env, states, actions):
    step = jax.jit(jax.vmap(lambda state, action, bits: env.step(state, action, Rng(bits))))
    return jax.tree.map(np.asarray, step(np.float32(states), np.int32(actions), draws(len(states))))


@pytest.mark.parametrize(("env", "name", "spread"), TWINS, ids=["cart_pole", "acrobot"])
def test_every_step_is_gymnasiums(env, name, spread):
    theirs, rng, rows = gymnasium.make(name).unwrapped, np.random.default_rng(0), []
    for episode in range(60):
        theirs.reset(seed=episode)
        if episode % 4:  # Most start anywhere, to meet the track's ends, whole turns and the top speeds.
            theirs.state = rng.uniform(env.space.low, env.space.high)
        for _ in range(20):
            before, action = np.array(theirs.state), int(rng.integers(env.space.num_actions))
            _, reward, terminated, _, _ = theirs.step(action)
            rows.append((before, action, np.array(theirs.state), reward, terminated))
            if terminated:
                break
    before, actions, after, rewards, terminated = map(np.array, zip(*rows, strict=True))
    ours = steps(env, before, actions)
    assert_allclose(ours.state, after, rtol=1e-3, atol=1e-3)
    assert np.median(abs(ours.state - after)) < 1e-6
    assert ours.reward.tolist() == rewards.tolist()
    assert ours.terminated.tolist() == terminated.tolist()
    assert terminated.sum() > 20
    assert env.default_time_limit == gymnasium.spec(name).max_episode_steps

    first = starts(env, 2000)
    assert stats.kstest(first.ravel(), stats.uniform(-spread, 2 * spread).cdf).pvalue > 0.01
    assert_allclose(np.corrcoef(first.T), np.eye(4), atol=0.08)


def test_puddle_worlds_moves_costs_and_goal():
    cases = [  # from, action, to, reward
        ((0.2, 0.2), 0, (0.2, 0.25), -1),
        ((0.2, 0.2), 1, (0.25, 0.2), -1),
        ((0.2, 0.02), 2, (0.2, 0), -1),
        ((0.2, 0.2), 3, (0.15, 0.2), -1),
        ((0.2, 0.65), 0, (0.2, 0.7), -21),
        ((0.48, 0.31), 0, (0.48, 0.36), -21),  # 0.05 from a rounded end
        ((0.4, 0.75), 1, (0.45, 0.75), -81),  # the middle of both
        ((0.98, 0.88), 0, (0.98, 0.93), -1),
    ]
    before, actions, after, rewards = zip(*cases, strict=True)
    outcome = steps(envs.puddle_world(noise=0), before, actions)
    assert_allclose(outcome.state, after, atol=1e-6)
    assert_allclose(outcome.reward, rewards, rtol=1e-5)
    assert outcome.terminated.tolist() == [False] * 7 + [True]


def test_puddle_worlds_noise_and_starts():
    env = envs.puddle_world()
    noise = steps(env, np.full((5000, 2), 0.2), np.zeros(5000)).state - [0.2, 0.25]
    assert all(stats.kstest(axis, stats.norm(0, 0.01).cdf).pvalue > 0.01 for axis in noise.T)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.05
    first = starts(env, 200_000)
    assert first.sum(axis=1).max() < 1.9
    expected = np.ones((10, 10))
    expected[-1, -1] = 0.5
    counts = np.histogram2d(*first.T, bins=10, range=[(0, 1)] * 2)[0]
    assert stats.chisquare(counts.ravel(), expected.ravel() / 99.5 * len(first)).pvalue > 0.01


@pytest.mark.parametrize(
    ("task", "least"), [("mountain_car", -250), ("puddle_world", -60), ("acrobot", -200), ("cart_pole", 150)]
)
def test_sarsa_lambda_learns_with_every_default(task, least):
    # Acting at random earns about −20,000, −4,000, −500 and 30.
    result = jaxtd.sweep(task, "sarsa_lambda", seeds=3, steps=40_000, record_every=10_000)
    row = result.summary().iloc[0]
    assert (row["diverged"], list(result.throughput.slow_paths)) == (0, [])
    assert row["episode_return_final_mean"] > least
    assert result.dataset["episode_length_average"].attrs["better"] == ("higher" if least > 0 else "lower")


def test_an_alpha_that_is_left_out_is_another_setting_than_one_given_only_where_it_is_split():
    def design(task):
        both = [SarsaLambda(), SarsaLambda(alpha=0.1)]
        return jaxtd.Study(task, both, seeds=1, steps=1).definition.design

    assert len(design("cliff_walking").settings) == 1
    tiled = design("mountain_car")
    assert tiled.columns["split_alpha"].tolist() == ["true", ""]
    assert len(set(tiled.fingerprints)) == 2
    saved = read_recipe(json.loads(json.dumps(write_recipe(tiled, []))))
    assert Design(saved["env"], saved["learner"]).fingerprints == tiled.fingerprints
