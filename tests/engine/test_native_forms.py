"""The native forms of networks' operations give what JAX's own do."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxtd.engine.drivers.rewriting import with_native_forms

PLACES = np.array([[2, 0, 2], [1, 9, -1]])


def with_gradient(function):
    return jax.value_and_grad(lambda arrays: jnp.sum(jnp.sin(function(*arrays))))


def convolution(strides, padding, **options):
    return lambda image, kernel: lax.conv_general_dilated(image, kernel, strides, padding, **options)


def pooling(best, worst):
    return lambda x: lax.reduce_window(jnp.round(x), worst, best, (3, 2, 1), (2, 2, 1), "SAME") + x[0, 0, 0]


def layers(x, matrix, batch):
    return jnp.einsum("bij,ib->bj", batch, x @ matrix) @ x[:, 0]


def writes(x, updates):
    x = (
        x.at[PLACES[0, :2]]
        .set(updates[:2])
        .at[PLACES[1]]
        .max(updates)
        .at[PLACES[1]]
        .add(updates, mode="clip")
    )
    return jnp.take_along_axis(x, PLACES.T, 0, mode="fill", fill_value=0)


CASES = {
    "products": (layers, (3, 4), (4, 17), (17, 3, 3)),
    "large layers": (lambda x, matrix: x @ matrix, (131,), (131, 70)),
    "narrow layers": (lambda x, matrix: x @ matrix, (20,), (20, 3)),
    "strided": (
        convolution((2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")),
        (1, 6, 5, 2),
        (3, 2, 2, 4),
    ),
    "grouped and dilated": (
        convolution((2,), [(3, -1)], lhs_dilation=(2,), rhs_dilation=(3,), feature_group_count=2),
        (2, 4, 7),
        (6, 2, 3),
    ),
    "max pooling": (pooling(lax.max, -np.inf), (5, 4, 2)),
    "min pooling": (pooling(lax.min, np.inf), (5, 4, 2)),
    "scatters": (writes, (4, 2), (3, 2)),
}


@pytest.mark.parametrize("batch", [(), (2,)], ids=["alone", "together"])
@pytest.mark.parametrize("case", CASES)
def test_a_value_and_its_gradient_are_the_same_without_the_runtime(case, batch):
    function, *shapes = CASES[case]
    function = jax.vmap(with_gradient(function)) if batch else with_gradient(function)
    arrays = [np.random.default_rng(0).normal(size=batch + shape).astype(np.float32) / 2 for shape in shapes]
    traced = jax.make_jaxpr(function)(arrays)
    rewritten = with_native_forms(traced.jaxpr)
    lowered = jax.jit(lambda arrays: jax.core.eval_jaxpr(rewritten, traced.consts, *arrays)).lower(arrays)
    assert not re.search(r"hlo\.(convolution|scatter|select_and_scatter)", lowered.as_text())
    found, expected = lowered.compile()(arrays), jax.tree.leaves(jax.jit(function)(arrays))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), found, expected)
