"""Tasks drawn at random, and the families that `seed="run"` makes of them."""

import inspect

import jax
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.core.rng import Rng

GENERATED = [(make, {}) for make in envs.ENVS.values() if "seed" in inspect.signature(make).parameters]


@pytest.mark.parametrize(
    ("make", "options"),
    [*GENERATED, (envs.contextual_bandit, {"drift": 0.1}), (envs.noisy_mrp, {"features": "normal"})],
)
def test_a_family_draws_the_task_of_each_seed(make, options):
    family = make(seed="run", **options)
    for seed in 1, 2, 2**32 - 1:
        drawn = family.draw(seed)
        jax.tree.map(np.testing.assert_array_equal, drawn, make(seed=seed, **options))
        assert jax.tree.all(jax.tree.map(lambda a, b: np.shape(a) == np.shape(b), drawn, family.example))
        assert not jax.tree.all(jax.tree.map(np.array_equal, drawn, family.example))
    assert (family.default_gamma, family.continuing) == (drawn.default_gamma, drawn.continuing)


def test_a_family_is_not_one_task():
    family = envs.random_mdp(seed="run")
    for use in exact.state_values, exact.optimal_reward_rate, lambda env: env.reset(Rng.from_seed(0)):
        with pytest.raises(InputError, match=r"draw\(seed\)"):
            use(family)
    with pytest.raises(InputError, match='or "run"'):
        envs.random_mdp(seed="each")
    with pytest.raises(InputError, match="states"):
        envs.random_mdp(states=0, seed="run")


def test_each_task_of_a_family_has_its_own_optimal_policy():
    family = exact.with_policy(envs.random_mdp(8, seed="run"), "optimal")
    expected = exact.optimal_policy(envs.random_mdp(8, seed=3))
    np.testing.assert_array_equal(family.draw(3).target_policy, expected)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda self, seed: envs.random_walk(5 + seed), "different shapes"),
        (lambda self, seed: envs.random_walk(5, np.random.default_rng().random()), "two tasks for one seed"),
    ],
)
def test_mistakes_in_a_family_are_found(draw, message):
    with pytest.raises(InputError, match=message):
        envs.check_env(type("Mine", (envs.TaskFamily,), {"draw": draw})())


def test_a_familys_maps_may_differ():
    maps = ["S.#\n..G", "S..\nG.."]
    family = type("Mazes", (envs.TaskFamily,), {"draw": lambda self, seed: envs.gridworld(maps[seed])})
    assert envs.check_env(family()) is None


def test_noisy_chains_follow_their_protocol():
    chains = [envs.noisy_mrp(6, 3, seed=seed) for seed in range(200)]
    successors = np.sort(np.concatenate([chain.successor[:, 0] for chain in chains]))
    assert (np.diff(successors) > 0).all()
    np.testing.assert_allclose(np.bincount(successors.ravel()) / len(successors), 0.5, atol=0.05)
    assert np.var([chain.probability for chain in chains]) == pytest.approx(1 / 18, rel=0.1)
    binary, normal = (envs.noisy_mrp(6, features=kind) for kind in ("binary", "normal"))
    np.testing.assert_allclose(binary.space.features[[0, 4]], [[0, 0, 1], [0.5**0.5, 0, 0.5**0.5]])
    np.testing.assert_allclose(np.sum(normal.space.features**2, axis=1), 1)
    np.testing.assert_array_equal(normal.reward, chains[0].reward)
    assert envs.noisy_mrp(100, features="binary").space.features.shape == (100, 7)
