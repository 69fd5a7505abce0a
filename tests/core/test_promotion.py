"""Strict type promotion, which users turn on to catch their own mistakes."""

import jax
import jax.numpy as jnp

import jaxtd
from jaxtd import envs, learners


def test_a_sweep_runs_under_strict_promotion():
    with jax.numpy_dtype_promotion("strict"):
        result = jaxtd.sweep("cliff_walking", "q_learning", seeds=2, episodes=3)
    assert result.summary()["episode_return_mean"].item() < -13


def test_a_run_is_mapped_and_differentiated_under_strict_promotion():
    def error(alpha):
        return (
            jaxtd.run(envs.random_walk(), learners.TDLambda(alpha=alpha), episodes=3).records["rmse"].mean()
        )

    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(jax.vmap(jax.grad(error)), jnp.ones(2)).shape == (2,)
