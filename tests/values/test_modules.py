"""Equinox and Flax modules as representations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxtd
from jaxtd import InputError, Rng, Space, envs, values
from jaxtd.learners import TD0, QLearning

eqx = pytest.importorskip("equinox")
nn = pytest.importorskip("flax.linen")
nnx = pytest.importorskip("flax.nnx")

PLANE = Space(num_actions=3, low=np.zeros(2), high=np.ones(2))
POINT = np.float32([0.3, 0.8])
KEY = jax.random.key(0)


class EquinoxTable(eqx.Module):
    entries: jax.Array
    order: jax.Array  # whole numbers, so not trained
    name: str = "table"

    def __call__(self, state):
        return self.entries[self.order[state]]


class NNXTable(nnx.Module):
    def __init__(self):
        self.entries = nnx.Param(jnp.zeros((5, 1)))
        self.scale = nnx.Variable(jnp.ones(()))  # no Param, so not trained
        self.dropout = nnx.Dropout(0.5, deterministic=True, rngs=nnx.Rngs(0))

    def __call__(self, state):
        return self.dropout(self.scale[...] * self.entries[state])


class LinenTable(nn.Module):
    states: int

    @nn.compact
    def __call__(self, state):
        scale = self.variable("constants", "scale", jnp.ones, ())
        return scale.value * self.param("entries", nn.initializers.zeros, (self.states,))[state]


def tables():
    return [EquinoxTable(jnp.zeros(5), jnp.arange(5)), NNXTable(), LinenTable(5)]


def test_a_module_that_is_a_table_learns_what_a_table_does_under_its_own_label():
    learners = jaxtd.grid("td0", values=["table", *tables()])
    summary = jaxtd.sweep(envs.random_walk(), learners, seeds=2, episodes=10).summary()
    assert_allclose(summary["rmse_final_mean"], summary["rmse_final_mean"][0], rtol=1e-5)
    labels = [label.partition("#")[0] for label in summary["values"]]
    assert labels == ["table", "EquinoxTable(5 weights)", "NNXTable(5 weights)", "LinenTable(states=5)"]


def start(representation, seed):
    context = representation.prepare(PLANE, Rng.from_seed(seed))
    weights = representation.init(context, (3,), 0.0, Rng.from_seed(seed))
    return weights, representation.apply(context, weights, POINT)


@pytest.mark.parametrize(
    ("make", "restore"),
    [
        (lambda key: eqx.nn.Linear(2, 3, key=key), lambda module, weights: eqx.combine(weights, module)),
        (lambda key: nnx.Linear(2, 3, rngs=nnx.Rngs(key)), lambda module, w: nnx.update(module, w) or module),
    ],
    ids=["equinox", "nnx"],
)
def test_a_built_module_starts_every_seed_alike_and_a_function_draws_for_each(make, restore):
    module = make(KEY)
    built, drawn = values.Module(module=module), values.Module(module=make)
    both = jax.jit(lambda seed: (start(built, seed), start(drawn, seed)))
    ((_, first), (weights, own)), ((_, second), (_, other)) = both(0), both(1)
    assert_allclose([first, second], [module(POINT)] * 2, rtol=1e-5)
    assert not np.allclose(own, other)
    assert_allclose(restore(module, weights)(POINT), own, rtol=1e-5)


def test_a_linen_module_is_initialized_for_each_seed():
    draw = jax.jit(lambda seed: start(QLearning(values=nn.Dense(3)).values, seed))
    (weights, own), (_, other) = draw(0), draw(1)
    assert not np.allclose(own, other)
    assert_allclose(nn.Dense(3).apply({"params": weights}, POINT), own, rtol=1e-5)


@pytest.mark.parametrize(("inputs", "expected"), [("one_hot", [0, 1, 0, 0]), ("position", [0.375])])
def test_a_numbered_state_as_a_vector(inputs, expected):
    representation, space = (
        values.Module(module=nn.Dense(1), inputs=inputs),
        Space(num_states=4, num_actions=1),
    )
    representation.check(space, (), 0.0)

    @jax.jit
    def gradient():
        context = representation.prepare(space, Rng.from_seed(0))
        return representation.gradient(context, representation.init(context, (), 0.0, None), jnp.int32(1), ())

    assert gradient()["kernel"].ravel().tolist() == expected


class Scene(nn.Module):
    @nn.compact
    def __call__(self, observation):
        return self.param("gain", nn.initializers.ones, ()) * observation["image"][1, 2] * observation["time"]


def test_a_module_gets_a_nested_observation_as_it_is():
    high = {"image": np.ones((2, 3)), "time": np.ones(())}
    space = Space(num_actions=1, low=jax.tree.map(np.zeros_like, high), high=high)
    representation = values.Module(module=Scene(), inputs="original")
    representation.check(space, (), 0.0)
    context = representation.prepare(space, Rng.from_seed(0))
    assert representation.apply(context, {"gain": 2.0}, jnp.arange(7.0)) == 2 * 5 * 6
    with pytest.raises(InputError, match=r'float32\[7\].*"original"'):
        values.Module(module=Scene()).check(space, (), 0.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Dense(2), r"Dense must return one array of shape \(3,\)"),
        (lambda: eqx.nn.Linear(5, 3, key=KEY), r"Linear fails when called on .* float32\[2\]"),
        (lambda: eqx.nn.Dropout(), "Dropout fails when called"),
        (lambda: nnx.Dropout(0.5, rngs=nnx.Rngs(0)), r"changes its own state.*\.eval\(\)"),
        (lambda: nn.BatchNorm(use_running_average=False), "BatchNorm fails when called"),
        (lambda: nn.Dense, "unknown values"),
        (lambda: values.Module(module=lambda key: key), "must be an Equinox or Flax module"),
    ],
)
def test_a_module_that_is_no_value_function_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        QLearning(values=make()).check(PLANE)


def test_modules_that_differ_only_in_weights_or_functions_are_separate_settings():
    options = [(0, jnp.tanh), (1, jnp.tanh), (0, jnp.sin)]
    modules = [eqx.nn.MLP("scalar", 1, 2, 1, act, key=jax.random.key(seed)) for seed, act in options]
    labelled = values.Module(module=modules[0], label="mine")
    study = jaxtd.Study(envs.random_walk(), jaxtd.grid(TD0, values=[*modules, labelled]), seeds=1, episodes=1)
    labels = study.definition.design.columns["values"].tolist()
    assert len(set(labels)) == 4
    assert labels[-1] == "mine"
