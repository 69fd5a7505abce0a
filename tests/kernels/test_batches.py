"""Kernels as deep-RL code calls them: on batches, over devices, in half precision and with keys."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec
from kernel_streams import GAE, MULTI_STEP, ONE_STEP, T, arguments, assert_same, jit, kernel

from jaxtd import kernels
from jaxtd.checks import InputError

ROW_KERNELS = {
    "max_value": ["q", "legal"],
    "greedy_actions": ["q", "legal"],
    "expected_value": ["q", "probabilities"],
    "epsilon_greedy": ["q", "epsilon", "legal"],
    "softmax": ["q", "temperature", "legal"],
    "sample_epsilon_greedy": ["q", "epsilon", "explore_draw", "action_draw", "legal"],
    "sample_uniformly": ["candidates", "draw"],
    "sample_categorical": ["probabilities", "draw"],
}


def square_batch(name):
    """T streams of T steps, time first, each cut short at a step of its own."""
    streams = [arguments(name, seed) | {"truncated_t": np.arange(T) == (seed + 2) % T} for seed in range(T)]
    if name == GAE:
        streams = [stream | {"final_v_t": -stream["r_t"]} for stream in streams]
    return streams, jax.tree.map(lambda *arrays: np.stack(arrays, axis=1), *streams)


def test_the_best_value_of_each_row():
    assert kernels.max_value([[1, 2], [10, 0], [3, 4]]).tolist() == [2, 10, 4]


@pytest.mark.parametrize("name", ROW_KERNELS)
def test_a_policy_kernel_treats_each_row_of_a_cube_alone(name):
    rng = np.random.default_rng(0)
    mask = rng.permuted(np.tile([True, True, False], (3, 3, 1)), axis=-1)
    rows = {
        "q": rng.integers(3, size=mask.shape),
        "probabilities": mask / 2,
        "legal": mask,
        "candidates": mask,
    }
    given = {key: rows.get(key, rng.random((3, 3))) for key in ROW_KERNELS[name]}
    function = jit(getattr(kernels, name))
    found = np.asarray(function(**given))
    for index in np.ndindex(3, 3):
        assert np.allclose(found[index], function(**{key: value[index] for key, value in given.items()}))


def test_rows_may_share_a_mask_and_an_epsilon():
    found = kernels.epsilon_greedy([[0, 1, 2], [1, 0, 2], [0, 0, 2]], 0.5, [True, True, False])
    assert found.tolist() == [[0.25, 0.75, 0], [0.75, 0.25, 0], [0.5, 0.5, 0]]


def test_each_row_draws_for_itself_from_one_key():
    sample = jit(lambda key: kernels.sample_action(key, np.tile([0.25, 0, 0.75], (100, 100, 1))))
    actions = np.asarray(sample(jax.random.key(0)))
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx([0.25, 0, 0.75], abs=0.02)
    assert np.array_equal(sample(jax.random.PRNGKey(0)), actions)


@pytest.mark.parametrize("name", ["accumulating_trace", "replacing_trace"])
def test_a_decay_for_each_trace_clears_a_row(name):
    for decay in (np.array([0.0, 0.5]), np.array([[0.0], [0.5]])):
        assert getattr(kernels, name)(np.ones((2, 2)), np.zeros((2, 2)), decay).tolist() == [
            [0, 0],
            [0.5, 0.5],
        ]


ONES = np.ones((3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.max_value(1.0), "q must have an entry for each action"),
        (lambda: kernels.max_value([1.0, 2.0], [True]), r"legal must have shape \(2,\)"),
        (lambda: kernels.epsilon_greedy(np.ones((3, 3, 2)), ONES[0]), r"epsilon must .* \(\) or \(3, 3\)"),
        (lambda: kernels.expected_value(ONES, ONES[:2]), "probabilities must have shape"),
        (lambda: kernels.sample_uniformly([True], jax.random.key(0)), "draw must .* sample_action"),
        (lambda: kernels.sample_categorical([1.0], jax.random.PRNGKey(0)), "draw must .* sample_action"),
        (lambda: kernels.accumulating_trace(ONES[:2], ONES[:2], ONES[0]), "decay must .* leading axes"),
        (lambda: kernels.accumulating_trace(ONES, ONES[0], 0.5), "gradient must have the trace's shape"),
        (lambda: kernels.dutch_trace(ONES, ONES, ONES[0], 0.1), "decay must be a scalar.*vmap"),
        (lambda: kernels.lambda_returns(ONES, ONES, ONES), "r_t must .*time_major"),
        (lambda: kernels.time_major(kernels.discounted_returns)(ONES, ONES, ONES[0]), r"v_t must .*\[T, B"),
        (lambda: kernels.time_major(kernels.lambda_returns)(ONES, ONES, ONES[:, :2]), "v_t must .* B = 3"),
    ],
)
def test_an_ambiguous_batch_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=f"^{message}"):
        call()


@pytest.mark.parametrize(
    "name", ["n_step_bootstrapped_returns", GAE, "retrace", "vtrace_td_error_and_advantage"]
)
def test_a_square_time_major_batch_over_devices_equals_its_streams(name):
    streams, batch = square_batch(name)
    options = {"n": 4} if name.startswith("n_step") else {}
    found = jit(over_devices(lambda b: kernels.time_major(getattr(kernels, name))(**b, **options)))(batch)
    alone = jit(kernel(kernels, name))
    assert_same(found, jax.tree.map(lambda *each: np.stack(each, axis=1), *(alone(**s) for s in streams)))


def over_devices(function):
    columns = PartitionSpec(None, "devices")
    return jax.shard_map(
        function, mesh=Mesh(jax.devices()[:1], "devices"), in_specs=columns, out_specs=columns
    )


@pytest.mark.parametrize("name", MULTI_STEP)
def test_a_kernel_and_its_gradient_trace_inside_shard_map(name):
    def gradient(batch):
        stream = {key: value[:, 0] for key, value in batch.items() if key not in ("truncated_t", "final_v_t")}
        stream |= {"v_t": 0.0} if name == "discounted_returns" else {}
        function = kernel(kernels, name, stop_target_gradients=False)
        total = jax.grad(lambda r_t: jax.tree.leaves(function(**stream | {"r_t": r_t}))[0].sum())
        return total(stream["r_t"])[:, None]

    chex.assert_shape(jax.eval_shape(over_devices(gradient), square_batch(name)[1]), (T, 1))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "jitted"])
def test_vmap_may_not_take_time_limits_along_another_axis_than_rewards(wrap):
    streams, batch = square_batch("lambda_returns")
    r_t, discount_t, v_t, cuts = (batch[key] for key in ("r_t", "discount_t", "v_t", "truncated_t"))
    function = wrap(kernels.lambda_returns)
    with pytest.raises(InputError, match=r"^truncated_t .*time_major"):
        jit(jax.vmap(function, in_axes=1))(r_t, discount_t, v_t, truncated_t=cuts)
    batch_major = jit(jax.vmap(function))(r_t.T, discount_t.T, v_t.T, truncated_t=cuts.T)
    closed_over = jax.vmap(lambda r, d, v, cut: function(r, d, v, truncated_t=cut), in_axes=1)
    assert_same(jit(closed_over)(r_t, discount_t, v_t, cuts), batch_major)
    assert_same(jit(function)(**streams[1] | {"lambda_": 1.0}), batch_major[1])


def test_vmap_over_numpy_arrays_inside_jit():
    q, r = np.float32([[1, 2], [4, 3]]), np.ones(2)
    assert jit(lambda: jax.vmap(kernels.max_value)(q))().tolist() == [2, 4]
    assert jit(lambda: jax.vmap(kernels.td_target)(r, r, r))().tolist() == [2, 2]
    assert jit(lambda: jax.vmap(kernels.q_learning)(q, np.arange(2), r, r, q))().tolist() == [2, 2]


def test_gradients_pass_the_check_on_time_limits():
    def total(r_t):
        return kernels.discounted_returns(r_t, jnp.ones(3), 0.0, truncated_t=[True, False, False]).sum()

    assert jit(jax.grad(total))(jnp.ones(3)).tolist() == [1, 1, 2]


@pytest.mark.parametrize("name", ONE_STEP + MULTI_STEP)
def test_bfloat16_arguments_give_bfloat16(name):
    given = {k: v.astype(jnp.bfloat16) if v.dtype.kind == "f" else v for k, v in arguments(name).items()}
    given["r_t"] = given["r_t"].astype(np.int32)
    chex.assert_type(jax.tree.leaves(jax.eval_shape(kernel(kernels, name), **given)), jnp.bfloat16)


def test_a_long_bfloat16_return_does_not_stall():
    ones = np.ones(1000, jnp.bfloat16)
    assert jit(kernels.discounted_returns)(ones, ones, 0.0)[0] == 1000


@pytest.mark.parametrize("name", ["accumulating_trace", "replacing_trace", "dutch_trace"])
def test_a_bfloat16_trace_is_a_carry_whatever_the_type_of_its_decay(name):
    def step(trace, decay):
        alpha = [decay / 2] if name == "dutch_trace" else []
        return getattr(kernels, name)(trace, {"w": jnp.array([1.0, 0.0])}, decay, *alpha), None

    trace, _ = jax.lax.scan(step, {"w": np.ones(2, jnp.bfloat16)}, np.full(2, 0.5, np.float32))
    chex.assert_type(trace["w"], jnp.bfloat16)
    assert trace["w"][1] == 0.25


@pytest.mark.parametrize(
    "call",
    [
        lambda row, column: kernels.td_target(row, row, column),
        lambda row, column: kernels.td_target(column, 0.9, row),
        lambda row, column: kernels.td_target(column, 0.9, column.T),
        lambda row, column: kernels.td_target(row, row, row[None] * column),
        lambda row, column: kernels.inner_product({"w": row}, {"w": column}),
        lambda row, column: kernels.accumulating_trace(row, column, 0.9),
        lambda row, column: kernels.replacing_trace(row, row, column),
        lambda row, column: kernels.expected_value(row, column),
        lambda row, column: kernels.epsilon_greedy(row[None] * column, column),
        lambda row, column: kernels.lambda_returns(row, row, row, 0.9, column),
    ],
)
def test_shapes_that_would_broadcast_into_a_square_are_refused(call):
    with pytest.raises(InputError, match="shape"):
        jax.eval_shape(call, np.ones(3), np.ones((3, 1)))


def test_a_target_may_be_spread_over_an_axis_that_is_written_out():
    assert kernels.td_target(np.array([[1], [2]]), 0.5, np.array([[2, 4], [6, 8]])).tolist() == [
        [2, 3],
        [5, 6],
    ]


@pytest.mark.parametrize("name", ONE_STEP + MULTI_STEP)
def test_errors_and_their_gradients_trace_under_strict_promotion(name):
    given = arguments(name)
    given["r_t"] = given["r_t"].astype(np.int32)
    if name in MULTI_STEP:
        given |= {"truncated_t": np.arange(T) == 1} | (
            {"final_v_t": given["discount_t"]} if name == GAE else {}
        )
    floats = {key: value for key, value in given.items() if value.dtype == np.float32}

    def loss(floats):
        return jax.tree.leaves(kernel(kernels, name)(**given | floats, stop_target_gradients=False))[0].sum()

    with jax.numpy_dtype_promotion("strict"):
        chex.assert_trees_all_equal_shapes_and_dtypes(jax.eval_shape(jax.grad(loss), floats), floats)


@pytest.mark.parametrize("actions", [3, 20])
def test_policies_and_traces_trace_under_strict_promotion(actions):
    def total(q, legal, key):
        policy, count = kernels.softmax(q, 0.5, legal), kernels.sample_epsilon_greedy(q, 0.1, 0.5, 0.5, legal)
        trace = kernels.dutch_trace(kernels.replacing_trace(q, legal, 0.5), legal, 0.5, 0.1)
        value = kernels.max_value(q, legal) + kernels.expected_value(trace, policy)
        return kernels.td_target(count + kernels.sample_action(key, policy), legal[0], value)

    with jax.numpy_dtype_promotion("strict"):
        gradient = jax.eval_shape(
            jax.grad(total), np.ones(actions), np.ones(actions, bool), jax.random.key(0)
        )
    chex.assert_shape(gradient, (actions,))
