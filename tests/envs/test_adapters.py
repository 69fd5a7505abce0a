"""The Gymnasium and gymnax adapters against the real packages."""

import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.core.rng import Rng

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(
    ("name", "states", "starts", "limit", "optimum"),
    [
        ("FrozenLake-v1", 11, 1, 100, 14 / 17),
        ("FrozenLake8x8-v1", 53, 1, 200, 1),
        ("CliffWalking-v1", 37, 1, None, -13),
        (TAXI, 400, 300, 200, 7.93),
    ],
)
def test_gymnasium_tasks(name, states, starts, limit, optimum):
    task = envs.gymnasium(name)
    assert (task.space.num_states, np.count_nonzero(task.start), task.default_time_limit) == (
        states,
        starts,
        limit,
    )
    assert task.start @ exact.optimal_values(task) == pytest.approx(optimum)
    assert exact.policy_outcome(task, exact.optimal_policy(task)) == (pytest.approx(optimum), True)


@pytest.mark.parametrize(("name", "options"), [("CliffWalkingSlippery-v1", {}), (TAXI, {"is_rainy": True})])
def test_values_satisfy_gymnasiums_own_table(name, options):
    task, table = envs.gymnasium(name, **options), gym.make(name, **options).unwrapped.P
    values = dict(zip(task.labels.tolist(), exact.optimal_values(task), strict=True))
    for state, value in values.items():
        rows = table[state].values()
        best = max(sum(p * (r + (0 if ends else values[s])) for p, s, r, ends in row) for row in rows)
        assert value == pytest.approx(best)


def test_gymnasiums_cliff_is_ours():
    theirs, ours = envs.gymnasium("CliffWalking-v1"), envs.cliff_walking()
    for table in "successor", "reward", "terminal", "start":
        np.testing.assert_array_equal(getattr(theirs, table), getattr(ours, table))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Blackjack-v1", {}, "no table `P`"),
        ("FrozenLak-v1", {}, "FrozenLake"),
        ("FrozenLake-v1", {"slippery": False}, "slippery"),
        (TAXI, {"fickle_passenger": True}, "not all in its table"),
    ],
)
def test_gymnasium_refusals(name, options, message):
    with pytest.raises(InputError, match=message):
        envs.gymnasium(name, **options)


def test_an_old_version_is_refused_in_one_message(recwarn):
    with pytest.raises(InputError, match=TAXI):
        envs.gymnasium("Taxi-v1")
    assert not recwarn


def test_a_wrapper_that_changes_rewards_is_noticed(monkeypatch):
    def shaped():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward - 0.01)

    monkeypatch.setitem(gym.registry, "Shaped-v0", gym.envs.registration.EnvSpec("Shaped-v0", shaped))
    with pytest.raises(InputError, match="unlisted outcome"):
        envs.gymnasium("Shaped-v0")


@pytest.mark.parametrize("package", ["gymnasium", "gymnax"])
def test_a_missing_package_is_named(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=f"pip install {package}"):
        envs.ENVS[package]()


@pytest.fixture(scope="module")
def gymnax():
    return pytest.importorskip("gymnax")


def test_gymnax_steps_without_resetting_or_taking_the_limit_for_an_end(gymnax):
    task, params = gymnax.make("CartPole-v1")
    params = params.replace(max_steps_in_episode=5)
    env, rng, action = envs.from_gymnax(task, params), Rng.from_seed(0), jnp.int32(1)
    step = jax.jit(lambda env, state: env.step(state, action, rng))
    assert env.default_time_limit == 5
    assert np.isinf(env.space.high).tolist() == [False, True, False, True]

    state = env.reset(rng)
    last = state._replace(inner=state.inner.replace(time=jnp.int32(4)))
    outcome = step(env, last)
    assert not outcome.terminated
    np.testing.assert_allclose(
        env.observe(outcome.state), task.step_env(rng.key, last.inner, 1, params)[0], rtol=1e-5
    )
    fallen = step(env, last._replace(inner=last.inner.replace(theta=jnp.float32(1))))
    assert (fallen.terminated, fallen.truncated) == (True, False)
    assert env.observe(fallen.state)[2] > 0.9


def test_gymnax_tasks_conform_or_are_refused(gymnax):
    assert envs.check_env(envs.gymnax("Catch-bsuite")) is None
    with pytest.raises(InputError, match="continuous actions"):
        envs.gymnax("Pendulum-v1")
    with pytest.raises(InputError, match="did you mean 'CartPole-v1'"):
        envs.gymnax("CartPole-v0")
    with pytest.raises(InputError, match="no `reset_env`"):
        envs.from_gymnax(gymnax.make("CartPole-v1"))
