"""Bad parameters and senseless pairings are refused, with the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxtd
from jaxtd import InputError, envs, optimizer
from jaxtd.learners import LEARNERS, OPTIMIZERS, TD0, learner_name
from jaxtd.schedules import Linear
from jaxtd.values import MLP, Aggregation, FeatureFunction, Features, Fourier, Network, Tiles


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("td0", {"alpha": -0.1}, "alpha must be a number of at least 0"),
        ("td0", {"alpha": float("nan")}, "alpha must be a finite number"),
        ("td0", {"alpha": True}, "alpha must be a finite number"),
        ("td0", {"alpha": [0.1, 0.2]}, "alpha must be a finite number"),
        ("td0", {"alpha": "1/N"}, "did you mean '1/n'"),
        ("td0", {"gamma": 1.01}, "gamma must be a number from 0 to 1"),
        ("td0", {"initial_value": 1e39}, "initial_value must be a finite number"),
        ("td0", {"values": "tile"}, "did you mean 'tiles'"),
        ("td0", {"optimizer": "adm"}, "did you mean 'adam'"),
        ("td0", {"optimizer": "adam", "alpha": "1/n"}, "one learning rate"),
        ("td_lambda", {"lam": 1.5}, "lam must be a number from 0 to 1"),
        ("td_lambda", {"trace": "replace"}, "did you mean 'replacing'"),
        ("n_step_td", {"n": 2.5}, "n must be a whole number"),
        ("n_step_td", {"n": 0}, "n must be a whole number"),
        ("sarsa", {"epsilon": 2}, "epsilon must be a number from 0 to 1"),
        ("sarsa", {"epsilon": Linear(start=2)}, "epsilon's start"),
        ("expected_sarsa", {"target_epsilon": -1}, "target_epsilon must be"),
        ("true_online_sarsa_lambda", {"optimizer": "sgd"}, "leave out the optimizer"),
        ("lstd", {"ridge": 0}, "ridge must be"),
    ],
)
def test_a_bad_parameter(name, options, message):
    with pytest.raises(InputError, match=message):
        LEARNERS[name](**options)


def network(initialize=lambda key: jnp.zeros(5), forward=lambda w, state: w[state]):
    return Network(initialize=initialize, forward=forward)


@pytest.mark.parametrize(
    ("env", "name", "options", "message"),
    [
        ("random_walk", "true_online_td_lambda", {"values": "mlp"}, "linear values only"),
        ("random_walk", "gtd2", {"values": "mlp"}, "linear values only"),
        ("random_walk", "lstd", {"values": "mlp"}, "linear values only"),
        ("random_walk", "td_lambda", {"values": "mlp", "trace": "replacing"}, "switch on and off"),
        ("random_walk", "td_lambda", {"values": "fourier", "trace": "replacing"}, "switch on and off"),
        ("random_walk", "td0", {"values": "fourier", "alpha": "1/n"}, "no visits to count"),
        ("random_walk", "td0", {"values": "features"}, "no features of its own"),
        ("random_walk", "td0", {"values": Features(matrix=np.eye(4))}, "4 rows"),
        ("random_walk", "td0", {"values": Features(matrix=np.tri(5)), "initial_value": 1}, "cannot be met"),
        ("random_walk", "td0", {"values": Aggregation(groups=6)}, "exceeds the environment's 5 states"),
        ("random_walk", "td0", {"values": MLP(width=100_000, depth=2)}, "over 100,000,000 weights"),
        ("random_walk", "td0", {"values": FeatureFunction(function=3)}, "must be a function"),
        ("random_walk", "td0", {"values": FeatureFunction(function=lambda s: s)}, "a vector of features"),
        ("random_walk", "td0", {"values": FeatureFunction(function=lambda s: np.eye(5)[s])}, "jax.numpy"),
        ("random_walk", "td0", {"values": network(initialize=None)}, "must be a function"),
        ("random_walk", "td0", {"values": network(initialize=lambda key: jnp.arange(5))}, "floats"),
        ("random_walk", "td0", {"values": network(forward=lambda w, s: (w[s], 0))}, "one array of shape"),
        ("random_walk", "td0", {"values": network(), "initial_value": 1}, "cannot be met"),
        ("random_walk", "sarsa", {}, "no actions to choose among"),
        ("cliff_walking", "sarsa", {"values": network()}, r"shape \(4,\)"),
        ("cliff_walking", "afterstate_learning", {}, "no afterstates"),
        ("cliff_walking", "sarsa", {"values": "mlp", "epsilon": "1/n"}, "no visits to count"),
        ("mountain_car", "sarsa", {"values": "table"}, "needs numbered states"),
        ("mountain_car", "mc_control", {"visit": "first"}, "first visits need numbered states"),
        ("mountain_car", "sarsa", {"values": Tiles(tiles=100_000)}, "make it coarser"),
        ("mountain_car", "sarsa", {"values": Fourier(order=1000)}, "over 100,000 features"),
        ("baird", "td0", {"initial_value": 1}, "prescribes its starting weights"),
        ("baird", "mc", {}, "set max_episode_steps"),
    ],
)
def test_a_senseless_pairing(env, name, options, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        jaxtd.run(envs.ENVS[env](), LEARNERS[name](**options), steps=10)


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        (3, {}, "a name or a function"),
        ("adam", {"beta1": 0.5}, "unknown optimizer option 'beta1'"),
        ("adam", {"b1": 1.5}, "b1 must be a number from 0 to 1"),
        ("adam", {"b1": "high"}, "b1 must be a finite number"),
        ("adam", {"learning_rate": 0.1}, "set that instead"),
        ("sgd", {"nesterov": "no"}, "true or false"),
        ("sgd", {"momentum": "high"}, "cannot make an update"),
        (optax.lbfgs, {}, "cannot make an update"),
    ],
)
def test_a_bad_optimizer(factory, options, message):
    with pytest.raises(InputError, match=message):
        optimizer(factory, **options)


def test_an_optimizers_numbers_are_traced_and_its_flags_are_not():
    assert jax.tree.leaves(optimizer("adam", b1=0.5, eps=1, nesterov=True)) == [0.5, 1.0]
    assert jax.tree.leaves(optimizer("sgd", momentum=0.9)) == [0.9]


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"obgd", "tidbd"}))
def test_every_named_optimizer_builds(name):
    assert OPTIMIZERS[name]().factory is getattr(optax, name)


def test_names():
    class Mine(TD0):
        pass

    assert [learner_name(each) for each in (TD0(), TD0, Mine())] == ["td0", "td0", "Mine"]


def test_the_options_of_ones_own_optimizer_may_be_any_number():
    def mine(learning_rate, decay=0.0):
        return optax.sgd(learning_rate * decay)

    assert [optimizer(mine, decay=value).numbers["decay"] for value in (-1, 2)] == [-1, 2]


def test_an_optimizers_factory_may_take_any_keyword():
    def chained(learning_rate, **options):
        return optax.adam(learning_rate, **options)

    assert jax.tree.leaves(optimizer(chained, b1=0.5, nesterov=True)) == [0.5]
    with pytest.raises(InputError, match="cannot make an update"):
        optimizer(chained, beta1=0.5)
