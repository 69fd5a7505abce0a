"""Bounds as people write them, and observations that are not one vector."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import Env, Outcome, Space, check_env, values
from jaxtd.checks import InputError
from jaxtd.core.rng import Rng


@pytest.mark.parametrize(("low", "high"), [((0.0,), (10.0,)), ([0], [10]), (0, 10), (0, np.array([10.0]))])
def test_bounds_may_be_plain_numbers(low, high):
    space = Space(num_actions=2, low=low, high=high)
    assert space.position(jnp.array([2.5])).tolist() == [0.25]


@pytest.mark.parametrize("bounds", [{"low": [0]}, {"low": [0], "high": [1, 2]}, {"low": [1], "high": [0]}])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(InputError, match="`low`"):
        Space(num_actions=2, **bounds)


@pytest.mark.parametrize("name", ["mlp", "fourier", "tiles"])
def test_a_constant_entry_gives_finite_values(name):
    space, rng = Space(num_actions=2, low=[0, 3], high=[1, 3]), Rng.from_seed(0)
    representation = values.REPRESENTATIONS[name]()

    def value(observation):
        context = representation.prepare(space, rng)
        return representation.apply(context, representation.init(context, (), 0.0, rng), observation)

    assert np.isfinite(jax.jit(value)(jnp.array([0.5, 3.0])))


class Screen(Env):
    @property
    def space(self):
        low, high = ({"image": np.full((2, 3), side), "lives": 3 * side} for side in (0, 1))
        return Space(num_actions=2, low=low, high=high)

    def reset(self, rng):
        return {"image": jnp.eye(2, 3), "lives": 3}

    def step(self, state, action, rng):
        return Outcome(state | {"lives": state["lives"] - action}, 1.0, state["lives"] == action)


def test_a_nested_observation_is_flattened_and_restored():
    env = Screen()
    seen = env.observe(env.reset(None))
    assert seen.tolist() == [1, 0, 0, 0, 1, 0, 3]
    for space in env.space, env.space.replace(tiles=2), jax.tree.map(jnp.asarray, env.space):
        assert jax.tree.all(jax.tree.map(np.array_equal, space.original(seen), env.reset(None)))
    check_env(env)
