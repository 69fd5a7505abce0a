import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from simulating import WALK, WINDY, simulate

import jaxtd
from jaxtd import envs, learners


@pytest.mark.parametrize(
    ("env", "learner", "budget", "cause"),
    [
        (WALK, learners.Sarsa(), {"episodes": 1}, "no actions to choose"),
        (envs.random_mrp(), learners.TD0(), {"episodes": 1}, "never ends"),
        (envs.random_mrp(), learners.MonteCarlo(), {"steps": 99}, "max_episode_steps"),
        (WALK, learners.TD0(), {"episodes": 1, "steps": 1}, "exactly one"),
        (WALK, learners.TD0(), {"episodes": 2.5}, "whole number"),
        (WALK, learners.TD0(), {"episodes": 10**9}, "record_every"),
        (WALK, learners.TD0(), {"episodes": 1, "seed": jax.random.key(0)}, "not a key"),
        (learners.TD0(), WALK, {"episodes": 1}, "in that order"),
    ],
)
def test_what_does_not_fit_is_refused(env, learner, budget, cause):
    with pytest.raises(jaxtd.InputError, match=cause):
        jaxtd.run(env, learner, **budget)


def test_run_under_jit_and_vmap_is_the_run_of_a_sweep():
    @jax.jit
    @functools.partial(jax.vmap, in_axes=(None, 0, None))
    @functools.partial(jax.vmap, in_axes=(None, None, 0))
    def errors(env, gamma, seed):
        learner = learners.NStepTD(alpha=0.3, n=3, gamma=gamma)
        return jaxtd.run(env, learner, seed, episodes=4).records["rmse"]

    swept = simulate(
        WALK, [learners.NStepTD(alpha=0.3, n=3, gamma=g) for g in (1.0, 0.9)], range(3), episodes=4
    )
    np.testing.assert_allclose(errors(WALK, jnp.array([1.0, 0.9]), jnp.arange(3)), swept["rmse"], rtol=1e-5)


def test_replay_shows_the_run_step_by_step():
    replay = jaxtd.replay(WINDY, learners.NStepSarsa(n=3), 7, episodes=3, max_episode_steps=60)
    ends = np.flatnonzero(replay.transitions.terminated | replay.transitions.truncated) + 1
    np.testing.assert_array_equal(np.diff(ends, prepend=0), replay.run.records["episode_length"])
    np.testing.assert_allclose(replay.weights[-1], replay.run.weights, rtol=1e-6)
