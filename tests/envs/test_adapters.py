"""The Gymnasium and gymnax adapters against the real packages."""

import collections
import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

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


class Hasty(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:3], self.unwrapped.s == 14, {}


class Forwarding(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = dict(env.unwrapped.P)

    def reward(self, reward):
        return 100 * reward


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 100 * reward, *rest


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: gym.wrappers.ClipReward(gym.make(TAXI), -10, 1), "ClipReward"),
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake8x8-v1"), lambda r: 100 * r), "Transform"),
        (lambda: gym.wrappers.TimeLimit(Hasty(gym.make("FrozenLake-v1")), 50), "Hasty"),
        (lambda: Forwarding(gym.make("FrozenLake8x8-v1")), "Forwarding"),
        (lambda: Generous(map_name="8x8"), "Generous"),
    ],
)
def test_a_change_that_random_play_would_miss_is_refused(make, name):
    with pytest.raises(InputError, match=f"{name}.* may change"):
        envs.gymnasium(make())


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


def test_a_gymnax_wrapper_takes_effect_or_is_refused(gymnax):
    from gymnax.wrappers import purerl

    task, params = gymnax.make("CartPole-v1")

    class Doubled(purerl.GymnaxWrapper):
        def step_env(self, *arguments):
            observation, state, reward, *rest = self._env.step_env(*arguments)
            return observation, state, 2 * reward, *rest

    class Wrapped(purerl.GymnaxWrapper):
        def step(self, *arguments): ...

    class Derived(type(task)):
        def step(self, *arguments): ...

    env, rng = envs.from_gymnax(purerl.LogWrapper(Doubled(task)), params), Rng.from_seed(0)
    assert env.step(env.reset(rng), jnp.int32(0), rng).reward == 2
    for bypassed in Wrapped(task), purerl.LogWrapper(Wrapped(task)), Doubled(Wrapped(task)), Derived():
        with pytest.raises(InputError, match="changes `step` but not `step_env`"):
            envs.from_gymnax(bypassed, params)


def test_a_gymnax_task_truncates_by_its_own_rule_or_never(gymnax):
    task, params = gymnax.make("MountainCar-v0")

    class Brief(type(task)):
        def is_truncated(self, state, params):
            return state.time >= 2

    env, rng = envs.from_gymnax(Brief(), params), Rng.from_seed(0)
    step = jax.jit(lambda state: env.step(state, jnp.int32(1), rng))
    first = step(env.reset(rng))
    assert (first.truncated, step(first.state).truncated, env.default_time_limit) == (False, True, None)

    numbers = {name: value for name, value in vars(params).items() if name != "max_steps_in_episode"}
    endless = envs.from_gymnax(task, collections.namedtuple("Params", numbers)(**numbers))
    assert endless.default_time_limit is None
    assert jax.eval_shape(endless.step, first.state, 1, rng).reward.shape == ()


def test_gymnax_options_and_images(gymnax):
    sea = envs.gymnax("DeepSea-bsuite", size=4, max_steps_in_episode=3)
    assert (sea.space.original(sea.space.blank_observation()).shape, sea.default_time_limit) == ((4, 4), 3)
    assert envs.gymnax("Breakout-MinAtar", use_minimal_action_set=False).space.num_actions == 6
    with pytest.raises(InputError, match="did you mean 'size'"):
        envs.gymnax("DeepSea-bsuite", sise=4)


def test_nested_gymnax_observations(gymnax):
    from gymnax.environments import spaces

    class Nested(type(gymnax.make("MountainCar-v0")[0])):
        def observation_space(self, params):
            return spaces.Dict({"view": spaces.Box(0, 1, (2, 2)), "key": spaces.Discrete(3)})

        def get_obs(self, state, params=None, key=None):
            return collections.OrderedDict(view=jnp.eye(2), key=2)

    env = envs.from_gymnax(Nested())
    seen = env.space.original(env.observe(env.reset(Rng.from_seed(0))))
    assert (seen["key"], seen["view"].tolist()) == (2, [[1, 0], [0, 1]])


def test_a_map_drawn_without_a_seed_is_refused():
    with pytest.raises(InputError, match="different task each time"):
        envs.gymnasium("FrozenLake-v1", map_name=None)


def test_gymnasium_objects_and_tables_on_wrappers():
    class Costly(gym.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.P = {
                state: {a: [(p, s, r - 1, ends) for p, s, r, ends in listed] for a, listed in row.items()}
                for state, row in env.unwrapped.P.items()
            }

        def reward(self, reward):
            return reward - 1

    lake = gym.wrappers.TimeLimit(Costly(gym.make("FrozenLake-v1")), 30)
    task, plain = envs.gymnasium(lake), envs.gymnasium("FrozenLake-v1")
    np.testing.assert_array_equal(task.reward[task.probability > 0], plain.reward[plain.probability > 0] - 1)
    assert task.time_limit == 30
    with pytest.raises(InputError, match="already made"):
        envs.gymnasium(lake, is_slippery=False)


def test_a_start_in_isd_or_unknown():
    class Coin(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
        P, isd = ([[(1.0, 0, 0, True)]], [[(1.0, 1, 1, True)]]), (0.25, 0.75)

        def reset(self, *, seed=None, options=None):
            self.side = int(np.random.default_rng(seed).choice(2, p=[0.25, 0.75]))
            return self.side, {}

        def step(self, action):
            return self.side, self.side, True, False, {}

    assert envs.gymnasium(Coin()).start.tolist() == [0.25, 0.75]
    del Coin.isd
    coin = envs.gymnasium(Coin())
    assert exact.optimal_values(coin).tolist() == exact.action_values(coin)[:, 0].tolist() == [0, 1]
    for needs_the_start in exact.state_distribution, lambda task: task.reset(Rng.from_seed(0)):
        with pytest.raises(InputError, match="initial_state_distrib"):
            needs_the_start(coin)


@pytest.mark.parametrize(("name", "optimum"), [("FrozenLake-v1", 0.7442), ("FrozenLake8x8-v1", 0.9132)])
def test_the_best_return_within_the_time_limit(name, optimum):
    lake = envs.gymnasium(name)
    values = exact.optimal_values(lake, time_limit=lake.time_limit)
    assert lake.start @ values == pytest.approx(optimum, abs=5e-5)
    np.testing.assert_allclose(
        exact.optimal_action_values(lake, time_limit=lake.time_limit).max(axis=1), values
    )
