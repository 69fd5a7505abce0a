"""Arguments for each kernel that rlax also has."""

import functools
import inspect

import chex
import jax
import numpy as np

from jaxtd import kernels

# These programs run once on a few numbers, so optimizing them would be most of the tests' time.
jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})

ONE_STEP = ["td_learning", "sarsa", "q_learning", "expected_sarsa", "double_q_learning"]
GAE = "truncated_generalized_advantage_estimation"
Q_AND_V = "general_off_policy_returns_from_q_and_v"
MULTI_STEP = [
    "td_lambda",
    "sarsa_lambda",
    "q_lambda",
    "lambda_returns",
    "n_step_bootstrapped_returns",
    "discounted_returns",
    GAE,
    "vtrace",
    "vtrace_td_error_and_advantage",
    "retrace",
    "general_off_policy_returns_from_action_values",
    Q_AND_V,
]
T, A, END = 7, 3, 3


def arguments(name, seed=0):
    """A stream whose first episode terminates at step END; for a one-step kernel, step `seed` of it."""
    rng = np.random.default_rng(seed)
    stream = {
        **{key: rng.normal(size=T) for key in ("r_t", "v_tm1", "v_t")},
        **{
            key: rng.normal(size=(T, A)).round(seed % 2)
            for key in ("q_tm1", "q_t", "q_t_value", "q_t_selector")
        },
        **{key: rng.integers(A, size=T) for key in ("a_tm1", "a_t")},
        **{key: rng.uniform(0.2, 2, T) * (np.arange(T) != 5) for key in ("rho_tm1", "c_t")},
        **{key: rng.permutation([0.3, 0.0, 1.0, 0.9, 0.5, 1.0, 0.7]) for key in ("lambda_", "lambda_t")},
        **{key: rng.permuted(np.tile([0.0, 0.3, 0.7], (T, 1)), axis=1) for key in ("pi_t", "probs_a_t")},
        "discount_t": rng.uniform(0.5, 1, T) * (np.arange(T) != END),
        "values": rng.normal(size=T + 1),
        "mu_t": rng.uniform(0.1, 0.9, T),
    }
    if name == Q_AND_V:
        stream |= {"q_t": stream["q_t"][:-1, 0], "c_t": stream["c_t"][:-1]}
    wanted = inspect.signature(getattr(kernels, name)).parameters
    return {
        key: np.array(
            value[seed] if name in ONE_STEP else value, np.float32 if value.dtype.kind == "f" else np.int32
        )
        for key, value in stream.items()
        if key in wanted
    }


def kernel(library, name, **options):
    if name == "n_step_bootstrapped_returns":
        options = {"n": 4, **options}
    return functools.partial(getattr(library, name), **options)


def assert_same(ours, theirs):
    chex.assert_tree_all_finite(ours)
    chex.assert_trees_all_equal_shapes(ours, theirs)
    chex.assert_trees_all_close(ours, theirs, rtol=1e-5, atol=1e-5)
