"""Representations against their definitions, and the contract that learners rely on."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxtd import InputError, Rng, Space, values

RNG = Rng(np.uint32([1, 2]))
LINE = Space(num_states=12, num_actions=2, afterstates=np.arange(24).reshape(12, 2) // 3, num_afterstates=8)
PLANE = Space(num_actions=2, low=np.float32([-1.2, -0.07]), high=np.float32([0.5, 0.07]))
POSITIONS = np.random.default_rng(0).uniform(size=(300, 2))
POINTS = np.float32(PLANE.low + POSITIONS * (PLANE.high - PLANE.low))


def features(representation, space, observations, rng=RNG):
    @jax.jit
    def rows():
        context = representation.prepare(space, rng)
        weights = representation.init(context, (), 0.0, rng)
        return jax.vmap(lambda each: representation.gradient(context, weights, each, ()))(observations)

    return np.asarray(rows())


@pytest.mark.parametrize(
    ("representation", "space", "outputs"),
    [
        (values.Table(), LINE, (2,)),
        (values.Aggregation(groups=5), LINE, ()),
        (values.Afterstates(), LINE, (2,)),
        (values.Tiles(tilings=4, tiles=3), PLANE, (2,)),
        (values.Tiles(tilings=4, size=10, low=[-1, -1]), PLANE, (2,)),
        (values.Features(matrix=np.eye(12) + np.eye(12)[::-1]), LINE, (2,)),
        (values.RandomBinary(), LINE, ()),
        (values.Polynomials(order=2), PLANE, (2,)),
        (values.Fourier(order=3), LINE, ()),
        (values.MLP(width=3, depth=2, activation="relu"), PLANE, (2,)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_contract(representation, space, outputs):
    observation, output = POINTS[0] if space is PLANE else np.int32(7), (1,) * len(outputs)
    representation.check(space, outputs, 1.5)

    @jax.jit
    def pairs(observation):
        context = representation.prepare(space, RNG)
        start = representation.init(context, outputs, 1.5, RNG)
        weights = jax.tree.map(lambda w: jnp.cos(jnp.arange(w.size)).reshape(w.shape), start)
        gradient = representation.gradient(context, weights, observation, output)
        value = representation.apply(context, weights, observation)[output]
        slope = jax.jacfwd(lambda w: representation.apply(context, w, observation)[output])(weights)
        equal = [
            (representation.apply(context, start, observation), jnp.full(outputs, 1.5)),
            (representation.value(context, weights, observation, output), value),
            (gradient, slope),
        ]
        if representation.linear:
            equal.append((jnp.sum(gradient * weights), value))
        if representation.sparse:
            entries = representation.entries(context, observation, output)
            equal.append((sum(jnp.zeros_like(weights).at[entry].set(1) for entry in entries), gradient))
        return equal

    for found, expected in pairs(observation):
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5, strict=True), found, expected)


@pytest.mark.parametrize(("tilings", "tiles"), [(8, 8), (1, 5), (6, 3), (4, (7, 2))])
def test_tiles_are_grids_offset_by_one_and_three_parts_of_a_tile(tilings, tiles):
    x = features(values.Tiles(tilings=tilings, tiles=tiles), PLANE, POINTS)
    offsets = np.arange(tilings)[:, None] * [1, 3] / tilings
    cells = np.floor(POSITIONS[:, None] * tiles + offsets)
    shared = (cells[:, None] == cells[None]).all(axis=-1).sum(axis=-1)
    assert_array_equal(x @ x.T, shared)


def test_points_on_and_past_the_bounds_get_the_outermost_tiles():
    inside = np.float32([PLANE.low + 1e-5, PLANE.high - 1e-5])
    x = features(values.Tiles(), PLANE, np.float32([*inside, PLANE.low, PLANE.high, [-9, -9], [9, 9]]))
    assert_array_equal(x, np.tile(x[:2], (3, 1)))


def test_the_books_groups_and_tilings_of_the_thousand_state_walk():
    states, space = np.arange(1000), Space(num_states=1000, num_actions=1)
    assert_array_equal(features(values.Aggregation(), space, states), np.eye(10)[states // 100])
    x = features(values.Tiles(tilings=50, tiles=5), space, states)
    assert_array_equal(x @ x[500], np.maximum(50 - abs(states // 4 - 125), 0))


def test_bases():
    c = np.array(list(itertools.product(range(3), repeat=2)))
    assert_allclose(
        features(values.Fourier(order=2), PLANE, POINTS), np.cos(np.pi * POSITIONS @ c.T), atol=1e-5
    )
    powers = np.prod(POSITIONS[:, None] ** c, axis=-1)
    assert_allclose(features(values.Polynomials(order=2), PLANE, POINTS), powers, atol=1e-5)
    assert_array_equal(features(values.Polynomials(order=1), PLANE, PLANE.low[None]), [[1, 0, 0, 0]])


def test_random_binary_features_are_uniform_over_patterns_and_differ_by_seed():
    space = Space(num_states=10_000, num_actions=1)
    x, other = (values.RandomBinary().prepare(space, rng) for rng in (RNG, RNG.fold_in(1)))
    patterns, counts = np.unique(x, axis=0, return_counts=True)
    assert_array_equal(patterns.sum(axis=1), [3] * 20)
    assert_allclose(counts, 500, atol=90)
    assert np.mean(np.all(np.equal(x, other), axis=1)) < 0.07


def test_an_mlp_with_layer_norm_and_leaky_units():
    mlp = values.MLP(width=5, depth=2, layer_norm=True, activation="leaky_relu")
    weights = jax.device_get(jax.jit(lambda: mlp.init(PLANE, (), 0.0, RNG))())
    weights["last"]["weight"] = np.arange(5.0)
    activity = 2 * POSITIONS[0] - 1
    for layer in weights["hidden"]:
        sums = activity @ layer["weight"] + layer["bias"]
        sums = (sums - sums.mean()) / np.sqrt(sums.var() + 1e-5)
        activity = np.maximum(sums, 0.01 * sums)
    assert_allclose(jax.jit(mlp.apply)(PLANE, weights, POINTS[0]), activity @ np.arange(5), rtol=1e-4)


@pytest.mark.parametrize(("sparsity", "kept"), [(0.9, [1, 10]), (0.07, [1, 93]), (1.0, [1, 1])])
def test_sparse_units_keep_their_share_of_weights_and_at_least_one(sparsity, kept):
    mlp = values.MLP(width=100, depth=2, sparsity=sparsity)
    layers = jax.jit(lambda: mlp.init(PLANE, (), 0.0, RNG))()["hidden"]
    for layer, count in zip(layers, kept, strict=True):
        assert_array_equal(np.count_nonzero(layer["weight"], axis=0), count)
    assert 30 < np.count_nonzero(layers[0]["weight"][0]) < 70


def test_an_mlp_starts_from_the_same_weights_with_x64():
    def start():
        return jax.jit(lambda: values.MLP(width=5, depth=2, sparsity=0.5).init(PLANE, (), 0.0, RNG))()

    single = jax.device_get(start())
    with jax.enable_x64():
        double = jax.device_get(start())
    assert double["hidden"][0]["weight"].dtype == np.float64
    jax.tree.map(assert_array_equal, single, double)


def test_a_feature_function():
    representation = values.FeatureFunction(function=lambda s: jnp.stack([1, s % 2]))
    assert_array_equal(features(representation, LINE, np.arange(3)), [[1, 0], [1, 1], [1, 0]])


def test_the_natural_representation():
    box = Space(num_actions=2, low=np.zeros(4), high=np.ones(4))
    spaces = LINE, LINE.replace(features=np.eye(12)), PLANE, box, box.replace(tiles=5)
    found = [type(values.Natural().resolve(space)) for space in spaces]
    assert found == [values.Table, values.Features, values.Tiles, values.MLP, values.Tiles]


@pytest.mark.parametrize("representation", [values.Tiles(), values.Fourier()])
def test_unbounded_observations_are_refused(representation):
    with pytest.raises(InputError, match="needs bounded observations"):
        representation.check(PLANE.replace(high=np.float32([np.inf, 1])), (), 0.0)


@pytest.mark.parametrize("kind", [values.Tiles, values.Fourier, values.Polynomials])
def test_given_bounds_stand_in_for_the_tasks_and_clip_what_strays(kind):
    unbounded = PLANE.replace(low=np.full(2, -np.inf), high=np.full(2, np.inf))
    bounded = kind(low=PLANE.low, high=PLANE.high.tolist())
    bounded.check(unbounded, (), 0.0)
    found = features(bounded, unbounded, np.float32([*POINTS[:20], [9, -9]]))
    assert_allclose(found, features(kind(), PLANE, np.float32([*POINTS[:20], [0.5, -0.07]])), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "space", "message"),
    [
        ({"low": -1}, PLANE, "low must have 2 entries.*fixed"),
        ({"low": [0.5, 0]}, PLANE, r"high must exceed low.*\[0\]"),
        ({"tiles": [2, 3, 4]}, PLANE, "tiles must be one count or 2"),
        ({"high": 1}, LINE, "states are numbered"),
        ({}, Space(num_actions=2, low=np.zeros(12), high=np.ones(12)), "hash it with size"),
    ],
)
def test_tiles_that_do_not_fit_the_task(options, space, message):
    with pytest.raises(InputError, match=message):
        values.Tiles(**options).check(space, (), 0.0)


def test_hashed_tiles_keep_what_is_shared_and_collide_by_chance_alone():
    space, tiles = Space(num_actions=1, low=np.zeros(12), high=np.ones(12)), values.Tiles(size=1024)
    tiles.check(space, (), 0.0)
    rng = np.random.default_rng(0)
    # Neighbours along two of the dimensions are the hard case for a hash.
    points = np.float32(np.hstack([rng.uniform(size=(300, 2)), np.full((300, 10), 0.3)]))
    x = features(tiles, space, points)
    exact = features(values.Tiles(), PLANE.replace(low=np.zeros(2), high=np.ones(2)), points[:, :2])
    assert x.shape == (300, 1024)
    assert_array_equal(x.sum(axis=1), 8)
    shared, collisions = exact @ exact.T, x @ x.T - exact @ exact.T
    assert collisions.min() == 0
    assert collisions.sum() / (8 - shared).sum() == pytest.approx(1 / 128, rel=0.3)


def test_grids_that_fit_in_the_size_are_not_hashed():
    assert_array_equal(
        features(values.Tiles(size=4096), PLANE, POINTS), features(values.Tiles(), PLANE, POINTS)
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("features", {"matrix": [[1, 2], [3]]}, "equal length"),
        ("features", {"matrix": [1, 2]}, r"shape \[states, features\]"),
        ("features", {"matrix": [[np.nan]]}, "finite numbers"),
        ("random_binary", {"active": 7}, "exceeds features"),
        ("tiles", {"tilings": 0}, "tilings must be a whole number"),
        ("tiles", {"tiles": [4, 0]}, "each entry of tiles must be a whole number"),
        ("mlp", {"sparsity": 1.5}, "sparsity must be"),
        ("mlp", {"layer_norm": True, "width": 1}, "raise width"),
        ("tiles", {"size": 7}, "less than a weight for each"),
        ("tiles", {"size": 64, "tiles": 2**29}, "make it coarser"),
        ("fourier", {"low": [0, -np.inf]}, "each entry of low must be a finite number"),
        ("mlp", {"activation": "gelu"}, "unknown activation"),
    ],
)
def test_a_bad_parameter(name, options, message):
    with pytest.raises(InputError, match=message):
        values.REPRESENTATIONS[name](**options)
