"""A step that rewrites whole arrays gives the same results when it is scheduled, and wastes no pass."""

import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from simulating import gathered, prepared

import jaxtd
from jaxtd import envs, learners, values
from jaxtd.core.compiling import compiling_for
from jaxtd.core.probing import paths_to_equations
from jaxtd.engine import program
from jaxtd.engine.drivers import row_updates
from jaxtd.engine.drivers.in_place import in_place
from jaxtd.engine.drivers.obstacles import obstacle


def tangled(state):
    """Updates that read each other's old and new values, along either axis."""
    a, b, c, d, x, batch = state
    shared = jnp.sqrt(a**2 + jnp.outer(x, x @ c).T)
    new_a = jnp.where(b > 0, shared, b) + x[:, None] + a.T
    return new_a, a - shared * x[None], new_a.T + (batch.T @ batch), d * c.sum() + b, jnp.abs(d[0]), batch


@pytest.mark.parametrize("size", [24, 23])
def test_tangled_updates_are_the_same_by_rows(size, monkeypatch):
    monkeypatch.setattr(row_updates, "ENTRIES_A_TURN", 100)
    rng = np.random.default_rng(0)
    state = tuple(np.float32(rng.random(shape)) for shape in [*[(size, size)] * 4, (size,), (1, size)])
    with compiling_for("native"):
        lowered = jax.jit(lambda state: in_place(tangled, state)).lower(state)
    assert ("while" in lowered.as_text()) == (size == 24)
    for found, expected in zip(lowered.compile()(state), tangled(state), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


WIDE = values.MLP(width=96, depth=2, layer_norm=True)


def test_a_sort_in_a_network_is_found_at_its_line():
    def step(weights):
        return weights + jnp.sort(weights[0])[None]

    traced = jax.jit(lambda weights: in_place(step, weights)).trace(jnp.ones((8, 8)))
    assert f"test_in_place.py:{step.__code__.co_firstlineno + 1} " in obstacle(traced)


class OwnMLP(values.MLP):
    """Users' parts are compiled with other options."""


@pytest.mark.parametrize(
    "learner",
    [
        learners.SarsaLambda(values=WIDE, alpha=2**-11),
        learners.WatkinsQLambda(values=OwnMLP(**vars(WIDE)), alpha=2**-11, optimizer="adam"),
    ],
    ids=learners.learner_name,
)
def test_a_step_reads_a_layer_three_times_and_never_copies_it(learner):
    work = prepared(envs.cart_pole(), [learner], range(2), ["episode_return"], steps=60)
    found, expected = gathered(work), jaxtd.run(envs.cart_pole(), learner, 1, steps=60).weights
    np.testing.assert_allclose(found["weights_last_weight"][0, 1], expected["last"]["weight"], atol=1e-5)
    assert work.slow_paths == []

    (group,) = work.groups
    signature = group.signature(group.plan.tiling.shape, group.plan.capacity)
    function, shapes, _ = program.block_function(signature, "native")
    products = Counter(
        id(path[-2])
        for path in paths_to_equations(jax.make_jaxpr(function)(*shapes).jaxpr)
        if path[-1].primitive is jax.lax.dot_general_p and (96, 96) in [x.aval.shape for x in path[-1].invars]
    )
    assert max(products.values()) == 3  # in a step: forward at S and at S′, and backward at S

    text = program.program_for(signature, jax.devices()[0]).executable.call.as_text()
    step = max((part for part in text.split("\n\n") if "transpose(jvp" in part), key=len)
    assert "f32[96,96]" in step
    assert not re.search(r"= f32\[96,96\]\S* copy\(", step)
