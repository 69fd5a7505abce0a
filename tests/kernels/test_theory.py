"""Kernels against small cases with known answers, and against the identities of TD learning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernel_streams import jit
from numpy.testing import assert_allclose

from jaxtd import kernels


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


def n_step(rewards, discounts, values, n, **marks):
    return jit(lambda: kernels.n_step_bootstrapped_returns(rewards, discounts, values, n, **marks))()


def episode(seed, steps=12):
    """Rewards, discounts and the values [steps + 1] of an episode that terminates."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=steps), np.append(np.full(steps - 1, 0.9), 0), rng.normal(size=steps + 1)


def test_a_time_limit_bootstraps_from_the_last_state():
    close(kernels.lambda_returns([-1, 100], [0.9, 0.9], [-10, -5], truncated_t=[True, False])[0], -10)
    close(n_step([1, 100, 100], [0.5] * 3, [8, 0, 0], 3, truncated_t=[1, 0, 0])[0], 5)


def test_termination_bootstraps_from_zero():
    close(kernels.td_learning(0, -1, 0, 7), -1)


def test_n_step_windows_shorten_at_the_end_and_stay_in_their_episode():
    close(n_step([1, 2, 3], [0.5, 0.5, 0], [9, 8, 7], 3), [2.75, 3.5, 3])
    close(n_step([1], [0.5], [8], 3), [5])
    close(n_step([1, 100], [0, 0.5], [0, 0], 2)[0], 1)


def test_each_step_bootstraps_from_its_own_successor():
    close(kernels.lambda_returns([0, 0, 0], [1, 1, 1], [1, 2, 3], 0), [1, 2, 3])


def test_integer_rewards_are_not_rounded():
    close(kernels.discounted_returns(np.array([1, 1]), [0.5, 0.5], 0), [1.5, 1])


def test_expected_sarsa_shares_ties():
    q = jnp.array([2.0, 2.0, 0.0, -1.0])
    close(kernels.expected_sarsa([0], 0, 0, 1, q, kernels.epsilon_greedy(q, 0.1)), 1.875)


def test_double_q_selects_with_one_table_and_evaluates_with_the_other():
    close([kernels.double_q_learning([0], 0, 0, discount, [5, 3], [1, 2]) for discount in (1, 0)], [3, 0])


def test_a_masked_action_may_have_any_value():
    q = jnp.array([2.0, -jnp.inf])
    close(jax.value_and_grad(lambda g: kernels.expected_sarsa([0], 0, 0, g, q, [1, 0], False))(0.5), [1, 2])
    close(kernels.q_learning([0], 0, 0, 0.5, q), 1)


def test_an_action_out_of_range_is_not_replaced_by_another():
    assert np.isnan(kernels.q_learning([1, 2], 2, 0, 1, [0, 0]))


def test_the_first_action_of_an_off_policy_return_is_not_weighted():
    close(kernels.general_off_policy_returns_from_action_values([[3, 4]], [0], [1], [0], [0], [[0, 1]]), [1])


@pytest.mark.parametrize("seed", range(3))
def test_the_monte_carlo_error_is_the_discounted_sum_of_td_errors(seed):
    r, discount, v = episode(seed)
    rng = np.random.default_rng(seed)
    q, a = rng.normal(size=(len(v), 3)), rng.integers(3, size=len(v))
    returns = jit(kernels.discounted_returns)
    v_errors = jit(jax.vmap(kernels.td_learning))(v[:-1], r, discount, v[1:])
    q_errors = jit(jax.vmap(kernels.sarsa))(q[:-1], a[:-1], r, discount, q[1:], a[1:])
    close(returns(v_errors, discount, 0), returns(r, discount, 0) - v[:-1])
    close(returns(q_errors, discount, 0), returns(r, discount, 0) - q[np.arange(len(r)), a[:-1]])


@pytest.mark.parametrize("lam", [0.0, 0.6, 1.0])
def test_the_lambda_return_is_the_weighted_mean_of_n_step_returns(lam):
    r, discount, v = episode(0)
    ns = np.arange(1, len(r) + 1)
    every_n = jit(jax.vmap(kernels.n_step_bootstrapped_returns, (None, None, None, 0)))
    weights = lam ** (ns - 1) * np.where(ns < len(r), 1 - lam, 1)
    close(jit(kernels.lambda_returns)(r, discount, v[1:], lam), weights @ every_n(r, discount, v[1:], ns))


def test_a_traced_n_on_a_long_stream_is_a_moving_sum():
    r = np.random.default_rng(0).integers(-3, 4, 50_000)
    found = jit(kernels.n_step_bootstrapped_returns)(r, np.ones(len(r)), np.zeros(len(r)), 12_345)
    tails = np.cumsum(np.pad(r, (0, 12_345))[::-1])[::-1]
    close(found, tails[: len(r)] - tails[12_345:])


def test_expected_sarsa_with_a_greedy_target_is_q_learning():
    def both(q_tm1, q_t):
        transition = (q_tm1, 1, 0.5, 0.9, q_t)
        return kernels.expected_sarsa(*transition, kernels.epsilon_greedy(q_t, 0.0)), kernels.q_learning(
            *transition
        )

    close(*jit(jax.vmap(both))(*np.random.default_rng(0).integers(-2, 3, (2, 50, 4))))


def test_summed_td_lambda_equals_the_summed_lambda_return_for_a_network():
    r, discount, _ = episode(0)
    rng = np.random.default_rng(1)
    x, weights = (
        rng.normal(size=(len(r) + 1, 2)),
        {"hidden": rng.normal(size=(2, 3)), "out": rng.normal(size=3)},
    )

    def value(weights, x):
        return jnp.tanh(x @ weights["hidden"]) @ weights["out"]

    def loss(weights):
        v = value(weights, x)
        return -0.5 * jnp.sum(kernels.td_lambda(v[:-1], r, discount, v[1:], 0.7) ** 2)

    def step(trace, transition):
        here, reward, discount, there = transition
        trace = kernels.accumulating_trace(trace, jax.grad(value)(weights, here), 0.9 * 0.7)
        error = kernels.td_learning(value(weights, here), reward, discount, value(weights, there))
        return trace, jax.tree.map(lambda z: error * z, trace)

    _, increments = jax.lax.scan(step, jax.tree.map(np.zeros_like, weights), (x[:-1], r, discount, x[1:]))
    jax.tree.map(
        lambda each, total: close(np.sum(np.asarray(each), axis=0), total),
        increments,
        jit(jax.grad(loss))(weights),
    )


def test_traces_over_a_pytree():
    trace, x = {"a": jnp.array([2.0, 4.0]), "b": 1.0}, {"a": jnp.array([1.0, 0.0]), "b": 1.0}

    def flat(tree):
        return np.hstack(jax.tree.leaves(tree))

    close(kernels.inner_product(trace, x), 3)
    close(flat(kernels.accumulating_trace(trace, x, 0.5)), [2, 2, 1.5])
    close(flat(kernels.replacing_trace(trace, x, 0.5)), [1, 2, 1])
    close(flat(kernels.dutch_trace(trace, x, 0.5, 0.1)), [1.85, 2, 1.35])


def test_a_trace_carries_credit_back():
    a, b = jnp.eye(2)
    close(0.1 * kernels.accumulating_trace(kernels.accumulating_trace(0 * a, a, 0.9), b, 0.9), [0.09, 0.1])


def test_the_dutch_trace_gives_the_online_lambda_return():
    w = z = old = 0.0
    for discount in (1, 0):
        error = kernels.td_learning(w, 1, discount, w)
        z = kernels.dutch_trace(z, 1.0, 1.0, 0.5)
        w, old = w + 0.5 * (error + w - old) * z - 0.5 * (w - old), w
    close(w, 1.0)


@pytest.mark.parametrize(
    ("q", "epsilon", "legal", "expected"),
    [
        ([0, 0], 0.1, None, [0.5, 0.5]),
        ([0, 5e-7], 0.0, None, [0, 1]),
        ([9, 1, 0, np.nan], 0.2, [False, True, True, False], [0, 0.9, 0.1, 0]),
        ([np.nan, 1, 0], 0.0, [True, True, False], [0.5, 0.5, 0]),
        ([-np.inf, -np.inf, 0], 0.0, [True, True, False], [0.5, 0.5, 0]),
        ([1, 1, *[0] * 18, 5], 0.5, [True] * 20 + [False], [0.275, 0.275, *[0.025] * 18, 0]),
    ],
    ids=["ties", "near ties", "masked", "diverged", "all minus infinity", "many actions"],
)
def test_epsilon_greedy_probabilities_and_samples(q, epsilon, legal, expected):
    q, legal = np.array(q, np.float32), legal and np.array(legal)
    close(jit(kernels.epsilon_greedy)(q, epsilon, legal), expected)
    explore, pick = (draws.ravel() for draws in np.meshgrid(*[(np.arange(40) + 0.5) / 40] * 2))
    actions = jit(jax.vmap(kernels.sample_epsilon_greedy, (None, None, 0, 0, None)))(
        q, epsilon, explore, pick, legal
    )
    close(np.bincount(actions, minlength=len(q)) / len(actions), expected)


@pytest.mark.parametrize("actions", [5, 40])
def test_the_extreme_draws_pick_the_first_and_last_candidates(actions):
    candidates = np.pad(np.ones(actions - 2, bool), 1)
    sample = jit(kernels.sample_uniformly)
    assert [sample(candidates, draw) for draw in np.float32([0, 1 - 2**-24])] == [1, actions - 2]


def test_masked_values_that_are_not_finite_are_ignored():
    q = jnp.array([1.0, jnp.nan, 3.0, jnp.inf])
    close(kernels.max_value(q, jnp.array([True, False, True, False])), 3)
    close(kernels.expected_value(q, jnp.array([0.5, 0, 0.5, 0])), 2)


@pytest.mark.parametrize(
    ("q", "temperature", "legal", "expected"),
    [
        ([0, 2 * np.log(3)], 2.0, None, [0.25, 0.75]),
        ([1e4, 1e4, 0], 1e-3, None, [0.5, 0.5, 0]),
        ([1, 1, 0], 0.0, None, [0.5, 0.5, 0]),
        ([np.nan, 0, 0, np.inf], 1.0, [False, True, True, False], [0, 0.5, 0.5, 0]),
        ([0, np.inf, -np.inf], 1.0, None, [0, 1, 0]),
        ([np.nan, np.nan, 0], 1.0, [True, True, False], [0.5, 0.5, 0]),
        ([-np.inf, -np.inf, 0], 1.0, [True, True, False], [0.5, 0.5, 0]),
        ([0] * 22, 1.0, [False, *[True] * 20, False], [0, *[0.05] * 20, 0]),
    ],
    ids=["plain", "large", "cold", "masked", "infinite", "diverged", "all minus infinity", "many actions"],
)
def test_softmax_probabilities_and_samples(q, temperature, legal, expected):
    @jit
    def sample(q, legal, draws):
        probabilities = kernels.softmax(q, temperature, legal)
        return probabilities, kernels.sample_categorical(probabilities, draws)

    draws = np.float32([0, 1 - 2**-24, *(np.arange(40) + 0.5) / 40])
    probabilities, actions = sample(np.float32(q), legal and np.array(legal), draws)
    close(probabilities, expected)
    close(np.bincount(actions[2:], minlength=len(q)) / 40, expected)
    assert actions[:2].tolist() == np.flatnonzero(expected)[[0, -1]].tolist()


def test_softmax_has_the_right_gradient_at_a_tie_and_beside_a_masked_action():
    q, legal = jnp.array([1.0, 1.0, 0.0, jnp.nan]), jnp.arange(4) < 3
    ours = jit(jax.grad(lambda q, t: kernels.softmax(q, t, legal)[0], (0, 1)))
    plain = jit(jax.grad(lambda q, t: jax.nn.softmax(q[:3] / t)[0], (0, 1)))
    jax.tree.map(close, ours(q, 0.5), plain(q, 0.5))


def test_a_zero_decay_clears_a_trace_that_is_not_finite():
    trace, x = np.float32([np.inf, np.nan, 1]), np.float32([1, 0, 0])
    close(kernels.accumulating_trace(trace, x, 0), x)
    close(kernels.replacing_trace(trace, x, 0), x)
    close(kernels.dutch_trace(trace, x, 0, 0.5), x)
