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
from kernel_streams import END, GAE, MULTI_STEP, ONE_STEP, Q_AND_V, T, arguments, assert_same, jit, kernel

from jaxtd import kernels
from jaxtd.checks import InputError


def stacked(result):
    """Several outputs side by side, after the axis of time."""
    return jnp.stack(result, axis=-1) if isinstance(result, tuple) else result


def value_and_jacobian(function, given):
    floats = {key: value for key, value in given.items() if value.dtype.kind == "f"}
    return stacked(function(**given)), jax.jacrev(lambda floats: stacked(function(**given | floats)))(floats)


@functools.cache
def compiled(library, name):
    """Values and gradients by default and with a traced flag: one compilation serves several tests."""
    return jit(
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
        for key in given.keys() & {
            "v_t",
            "q_t",
            "q_t_value",
            "q_t_selector",
            "pi_t",
            "probs_a_t",
            "c_t",
            "mu_t",
        }:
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
    assert np.isnan(found[END + 1]).any()


@pytest.mark.parametrize("name", MULTI_STEP)
def test_truncation_equals_ending_the_stream_there(name):
    given = arguments(name)
    given["discount_t"][END] = 0.9
    before = {key: value[: END + 1] for key, value in given.items()}
    after = {key: value[END + 1 :] for key, value in given.items()}
    marks = {"truncated_t": np.arange(T) == END}
    if name == Q_AND_V:
        before |= {key: given[key][:END] for key in ("q_t", "c_t")}
    if name == GAE:
        before["values"] = np.append(before["values"], np.float32(-10))
        marks["final_v_t"] = np.where(marks["truncated_t"], -10, np.nan)
    expected = jit(lambda *parts: jnp.concatenate([stacked(kernel(rlax, name)(**part)) for part in parts]))(
        before, after
    )
    assert_same(stacked(jit(kernel(kernels, name))(**given, **marks)), expected)


def test_vtrace_clips_and_masks_as_rlax_does():
    name = "vtrace_td_error_and_advantage"
    given = arguments(name) | {"sample_mask": np.arange(T) % 3 != 1, "lambda_": np.array(0.8, np.float32)}
    if "sample_mask" not in inspect.signature(rlax.vtrace).parameters:
        pytest.skip("this rlax has no sample_mask")
    pair = [
        kernel(library, name, clip_rho_threshold=1.5, clip_pg_rho_threshold=0.7, stop_target_gradients=False)
        for library in (kernels, rlax)
    ]
    assert_same(*jit(lambda given: [value_and_jacobian(function, given) for function in pair])(given))


def test_every_n_traced_or_not_is_rlaxs():
    name, ns = "n_step_bootstrapped_returns", [1, 2, 3, 6, 7, 9]
    given = arguments(name)
    given["discount_t"][END] = 0.9
    given["lambda_t"] = np.maximum(given["lambda_t"], 0.6)
    ours, theirs = (
        jit(lambda g, library=library: [kernel(library, name, n=n)(**g) for n in ns])(given)
        for library in (kernels, rlax)
    )
    traced = jit(lambda n: value_and_jacobian(kernel(kernels, name, n=n), given))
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
            # The first argument with an axis sets its length, so a later one that differs is named beside it.
            with pytest.raises(InputError, match=rf"^{key} |^\w+ must .* as in {key}\b"):
                kernel(kernels, name)(**given | {key: wrong})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sarsa", {"a_t": 1.0}, "a_t must hold integers"),
        ("td_learning", {"r_t": None}, "r_t must be a number"),
        ("expected_sarsa", {"probs_a_t": np.ones(2)}, "probs_a_t must be of shape"),
        ("n_step_bootstrapped_returns", {"n": 0}, "n must be a whole number"),
        ("n_step_bootstrapped_returns", {"n": 2.5}, "n must be a whole number"),
        (GAE, {"truncated_t": np.zeros(T, bool)}, "give truncated_t together with final_v_t"),
    ],
)
def test_other_mistakes_are_refused(name, change, message):
    with pytest.raises(InputError, match=f"^{message}"):
        kernel(kernels, name)(**arguments(name) | change)


def test_a_stream_of_one_step_has_no_next_actions():
    assert kernel(kernels, Q_AND_V)([], [8.0], [1.0], [0.5], []).tolist() == [5.0]


def test_the_kernels_that_the_engine_calls_load_nothing_heavy():
    calls = "k.td_target(1.0, 0.5, k.max_value([1.0])), k.sample_categorical(k.softmax([1.0]), 0.5)"
    code = f"import sys, jax, jaxtd.kernels as k; jax.eval_shape(lambda: ({calls})); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "jaxtd.kernels.returns" in loaded
    assert not {"matplotlib", "xarray", "pandas", "chex", "rlax"} & set(loaded)
