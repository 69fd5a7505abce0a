"""The kernels that rlax also has: the same interface, values and gradients, and what ours add."""

import functools
import inspect
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from numpy.testing import assert_allclose

from jaxtd import kernels
from jaxtd.checks import InputError

ONE_STEP = ["td_learning", "sarsa", "q_learning", "expected_sarsa", "double_q_learning"]
GAE = "truncated_generalized_advantage_estimation"
MULTI_STEP = [
    "td_lambda",
    "sarsa_lambda",
    "q_lambda",
    "lambda_returns",
    "n_step_bootstrapped_returns",
    "discounted_returns",
    GAE,
    "vtrace",
    "general_off_policy_returns_from_action_values",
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
    }
    wanted = inspect.signature(getattr(rlax, name)).parameters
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


def value_and_jacobian(function, given):
    floats = {key: value for key, value in given.items() if value.dtype.kind == "f"}
    return function(**given), jax.jacrev(lambda floats: function(**given | floats))(floats)


def assert_same(ours, theirs):
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-5, atol=1e-5, equal_nan=False), ours, theirs)


@functools.cache
def compiled(library, name):
    """Values and gradients by default and with a traced flag: one compilation serves several tests."""
    return jax.jit(
        lambda given, stop=False: [
            value_and_jacobian(kernel(library, name, **options), given)
            for options in ({}, {"stop_target_gradients": stop})
        ]
    )


@pytest.mark.parametrize("name", ONE_STEP + MULTI_STEP)
def test_names_order_and_defaults_are_rlaxs(name):
    ours, theirs = (
        inspect.signature(getattr(library, name)).parameters.values() for library in (kernels, rlax)
    )
    positional = [(p.name, p.default) for p in ours if p.kind is not p.KEYWORD_ONLY]
    assert positional == [(p.name, p.default) for p in theirs][: len(positional)]
    assert all(p.default is not p.empty for p in list(theirs)[len(positional) :])


@pytest.mark.parametrize("name", ONE_STEP + MULTI_STEP)
def test_values_and_gradients_are_rlaxs(name):
    for seed in range(T):
        given = arguments(name, seed)
        for stop in (False, True):
            assert_same(compiled(kernels, name)(given, stop), compiled(rlax, name)(given, stop))


@pytest.mark.parametrize("name", [name for name in ONE_STEP + MULTI_STEP if name != GAE])
def test_a_terminal_value_that_is_not_finite_changes_nothing(name):
    def with_terminal_value(value):
        given = arguments(name, END)
        for key in given.keys() & {"v_t", "q_t", "q_t_value", "q_t_selector", "pi_t", "probs_a_t", "c_t"}:
            given[key][... if name in ONE_STEP else END] = value
        return compiled(kernels, name)(given, False)

    for value in (np.nan, np.inf, -np.inf):
        assert_same(with_terminal_value(value), with_terminal_value(0.0))


@pytest.mark.parametrize("name", MULTI_STEP)
def test_a_diverged_episode_does_not_reach_the_one_before(name):
    given = arguments(name)
    (expected, _), _ = compiled(kernels, name)(given, False)
    given["r_t"][END + 1 :] = np.nan
    if name == GAE:
        given["values"][END + 1] = np.inf
    (found, _), _ = compiled(kernels, name)(given, False)
    assert_same(found[: END + 1], expected[: END + 1])
    assert np.isnan(found[END + 1])


@pytest.mark.parametrize("name", MULTI_STEP)
def test_truncation_equals_ending_the_stream_there(name):
    given = arguments(name)
    given["discount_t"][END] = 0.9
    before = {key: value[: END + 1] for key, value in given.items()}
    after = {key: value[END + 1 :] for key, value in given.items()}
    marks = {"truncated_t": np.arange(T) == END}
    if name == GAE:
        before["values"] = np.append(before["values"], np.float32(-10))
        marks["final_v_t"] = np.where(marks["truncated_t"], -10, np.nan)
    expected = jax.jit(lambda *parts: jnp.concatenate([kernel(rlax, name)(**part) for part in parts]))(
        before, after
    )
    assert_same(jax.jit(kernel(kernels, name))(**given, **marks), expected)


def test_vtrace_clips_and_masks_as_rlax_does():
    given = arguments("vtrace") | {"sample_mask": np.arange(T) % 3 != 1, "lambda_": np.array(0.8, np.float32)}
    if "sample_mask" not in inspect.signature(rlax.vtrace).parameters:
        pytest.skip("this rlax has no sample_mask")
    pair = [
        kernel(library, "vtrace", clip_rho_threshold=1.5, stop_target_gradients=False)
        for library in (kernels, rlax)
    ]
    assert_same(*jax.jit(lambda given: [value_and_jacobian(function, given) for function in pair])(given))


def test_every_n_traced_or_not_is_rlaxs():
    name, ns = "n_step_bootstrapped_returns", [1, 2, 3, 6, 7, 9]
    given = arguments(name)
    given["discount_t"][END] = 0.9
    given["lambda_t"] = np.maximum(given["lambda_t"], 0.6)
    ours, theirs = (
        jax.jit(lambda g, library=library: [kernel(library, name, n=n)(**g) for n in ns])(given)
        for library in (kernels, rlax)
    )
    traced = jax.jit(lambda n: value_and_jacobian(kernel(kernels, name, n=n), given))
    assert_same(ours, theirs)
    assert_same([traced(n)[0] for n in ns], theirs)
    assert_same(traced(4), compiled(rlax, name)(given, False)[0])
    assert_same(traced(10**9)[0], theirs[-1])
    assert np.isnan(traced(0)[0]).all()


@pytest.mark.parametrize("name", ONE_STEP + MULTI_STEP)
def test_a_wrong_shape_is_refused_by_name(name):
    given = arguments(name)
    for key, value in given.items():
        for wrong in [value[None]] if name in ONE_STEP else [value[None], value[:-1], value[:0]]:
            with pytest.raises(InputError, match=rf"\b{key}\b"):
                kernel(kernels, name)(**given | {key: wrong})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sarsa", {"a_t": 1.0}, "a_t must hold integers"),
        ("td_learning", {"r_t": None}, "r_t must be a number"),
        ("expected_sarsa", {"probs_a_t": np.ones(2)}, "probs_a_t must be of shape"),
        ("n_step_bootstrapped_returns", {"n": 0}, "n must be a whole number"),
        ("n_step_bootstrapped_returns", {"n": 2.5}, "n must be a whole number"),
        (GAE, {"truncated_t": np.zeros(T, bool)}, "final_v_t"),
    ],
)
def test_other_mistakes_are_refused(name, change, message):
    with pytest.raises(InputError, match=message):
        kernel(kernels, name)(**arguments(name) | change)


def test_importing_the_kernels_loads_nothing_heavy():
    code = "import sys, jaxtd.kernels; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "jaxtd.kernels.returns" in loaded
    assert not {"matplotlib", "xarray", "pandas", "chex", "rlax"} & set(loaded)
