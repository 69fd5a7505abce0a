import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd.core import waves


@pytest.mark.parametrize(("ours", "exact"), [(waves.cos, np.cos), (waves.sin, np.sin)])
@pytest.mark.parametrize("reach", [1e-3, 4.0, 1e3])
def test_waves_err_by_no_more_than_the_rounding_of_their_angle(ours, exact, reach):
    angles = np.random.default_rng(0).uniform(-reach, reach, 10_000).astype(np.float32)
    truth = exact(angles.astype(float))
    assert (abs(jax.jit(ours)(angles) - truth) <= 2.0**-22 * (abs(angles) + abs(truth))).all()


def test_waves_stay_bounded_and_have_their_derivatives():
    assert abs(waves.cos(jnp.float32(1e30))) <= 1 + 1e-6
    angles = jnp.linspace(-7, 7, 101)
    np.testing.assert_allclose(jax.vmap(jax.grad(waves.sin))(angles), np.cos(angles), atol=1e-5)
    np.testing.assert_allclose(jax.vmap(jax.grad(waves.cos))(angles), -np.sin(angles), atol=1e-5)
