"""Finite MDPs from arrays."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.envs import npz

P = np.array([[[0.5, 0.5], [0.0, 1.0]], [[1.0, 0.0], [0.2, 0.8]]])
R = np.array([[1.0, 2.0], [3.0, 4.0]])
finite_mdp, state_first = envs.finite_mdp, partial(envs.finite_mdp, action_first=False)


def test_every_form_gives_the_same_task():
    expected = np.linalg.solve(np.eye(2) - 0.9 * P.mean(axis=1), R.mean(axis=1))
    forms = [
        state_first(P, R),
        state_first(P.astype(np.float32), R.astype(int).tolist()),
        state_first(P, np.dstack([R, R])),
        state_first(P[..., ::-1], R, successor=np.broadcast_to([1, 0], P.shape)),
    ]
    for mdp in forms:
        assert mdp.continuing
        np.testing.assert_allclose(exact.state_values(mdp, 0.9), expected, rtol=1e-6)


def test_terminal_states_are_removed():
    probability = np.zeros((4, 1, 4))
    probability[1, 0, [0, 2]] = probability[2, 0, [1, 3]] = 0.5
    reward = np.broadcast_to([0, 0, 0, 1], probability.shape)
    mdp = finite_mdp(probability, reward, terminal_states=[0, 3], start=2, features=np.eye(4))
    assert (mdp.labels.tolist(), mdp.start.tolist()) == ([1, 2], [0, 1])
    assert (mdp.probability.shape, mdp.space.features.shape) == ((2, 1, 2), (2, 4))
    np.testing.assert_allclose(exact.state_values(mdp), [1 / 3, 2 / 3])


def test_terminal_states_may_be_a_mask():
    assert state_first(P, R * [[1], [0]], terminal_states=[False, True]).labels.tolist() == [0]


def test_illegal_actions_need_no_outcomes():
    legal = np.array([[True, False], [True, True]])
    mdp = state_first(P * legal[..., None], np.where(legal, R, -np.inf), legal_actions=legal, gamma=0.5)
    assert mdp.continuing
    assert mdp.target_policy.tolist() == [[1, 0], [0.5, 0.5]]
    np.testing.assert_array_equal(np.isfinite(exact.optimal_action_values(mdp)), legal)


def test_the_callers_arrays_are_copied():
    features = np.eye(2)
    mdp = state_first(P, R, features=features)
    features[:] = 7
    np.testing.assert_array_equal(mdp.space.features, np.eye(2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probability": P[0]}, r"must have shape \[states, actions, states\]"),
        ({"probability": np.ones((2, 3, 1))}, "together with `successor`"),
        ({"probability": np.broadcast_to(0.0, (10**5, 4, 10**5))}, "too large"),
        ({"probability": [[[1.0], [0.5, 0.5]]]}, "rows of equal length"),
        ({"probability": 0.9 * P}, r"sum of probability\[0, 0\] must be 1, not 0.9"),
        ({"probability": 2 * P - 0.5}, r"probability\[0, 1, 0\] must be a probability"),
        ({"probability": [sparse.csr_array([[0, 1], [2, -1]])]}, "action 0 from state 1 to 1"),
        ({"probability": sparse.csr_array(P.reshape(4, 2))}, "stacked action_first"),
        ({"probability": sparse.coo_array(np.ones((4, 3, 6)))}, r"not \(4, 3, 6\)"),
        ({"probability": P[0].tolist(), "s_indices": [0, 0], "a_indices": [1, 1]}, "a pair twice"),
        ({"probability": [[1, 0], [1]], "s_indices": [0, 1], "a_indices": [0, 0]}, "rows of equal length"),
        ({"probability": P * np.nan}, "finite"),
        ({"reward": [1, 2, 3]}, r"reward must have shape \(2,\) or \(2, 2\) or \(2, 2, 2\)"),
        ({"reward": [[0, np.inf], [0, 0]]}, r"reward\[0, 1\] must be a finite"),
        ({"reward": [["1", "2"], ["3", "4"]]}, "array of numbers"),
        ({"successor": np.full(P.shape, 2)}, "whole number from 0 to 1"),
        ({"successor": np.full(P.shape, 0.5)}, "whole number from 0 to 1"),
        ({"terminal": np.full(P.shape, 0.5)}, "true or false"),
        ({"terminal_states": [0], "reward": 0 * R}, "cannot start in terminal state 0"),
        ({"terminal_states": [0, 1]}, "every state"),
        ({"start": -1}, "start must be a whole number"),
        ({"start": [0.5, 0.6]}, "sum of start"),
        ({"legal_actions": [[1, 1], [0, 0]]}, "state 1 has no legal action"),
        ({"legal_actions": [[1, 0], [1, 1]], "policy": [1, 1]}, "illegal"),
        ({"policy": [0, 1], "behaviour": [0, 0]}, r"behaviour\[1, 1\] must be above 0"),
        ({"reward_noise": -R}, "at least 0"),
        ({"gamma": 2}, "gamma"),
        ({"time_limit": 0}, "time_limit"),
        ({"features": np.eye(3)}, "a row for each of the 2 states"),
        ({"initial_weights": [1]}, "give `features` too"),
        ({"coordinates": [[0], [2]]}, "from 0 to 1"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        (
            finite_mdp
            if "probability" in changes and not isinstance(changes["probability"], np.ndarray)
            else state_first
        )(**{"probability": P, "reward": R, **changes})


def assert_same_values(task, expected):
    np.testing.assert_allclose(exact.optimal_action_values(task), exact.optimal_action_values(expected))


@pytest.mark.parametrize("actions", [1, 2, 3])
def test_every_layout_gives_the_same_task(actions):
    generator = np.random.default_rng(actions)
    chances = generator.dirichlet(np.ones(3), (3, actions)) * (generator.random((3, actions, 3)) < 0.6)
    chances[..., 0] += 1 - chances.sum(axis=-1)
    rewards = generator.normal(size=chances.shape)
    means, (state, action) = (
        (chances * rewards).sum(axis=-1),
        np.indices((3, actions)).reshape(2, -1)[:, ::-1],
    )
    by_action, rewards_by_action = chances.swapaxes(0, 1), rewards.swapaxes(0, 1)
    listed = [sparse.csr_matrix(matrix) for matrix in by_action]
    pairs = {"s_indices": state, "a_indices": action}
    for probability, reward, options in [
        (by_action, means, {"action_first": True} if actions == 3 else {}),
        (by_action, rewards_by_action, {"action_first": True}),
        (by_action, [sparse.coo_array(matrix) for matrix in rewards_by_action], {"action_first": True}),
        (listed, means, {}),
        (sparse.coo_array(by_action), means, {"action_first": True}),
        (sparse.coo_array(chances), sparse.coo_array(rewards), {"action_first": False}),
        (np.fromiter(listed, object), rewards_by_action, {}),
        (tuple(listed), [sparse.lil_matrix(matrix) for matrix in rewards_by_action], {}),
        (sparse.vstack(listed), means, {"action_first": True}),
        (sparse.csr_array(chances.reshape(-1, 3)), means, {"action_first": False}),
        (chances[state, action], means[state, action], pairs),
        (sparse.csr_array(chances[state, action]), rewards[state, action], pairs),
    ]:
        assert_same_values(
            finite_mdp(probability, reward, gamma=0.9, **options), state_first(chances, means, gamma=0.9)
        )


def test_the_forest_as_pymdptoolbox_writes_it():
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    forest = finite_mdp([wait, cut], [[0, 0], [0, 1], [4, 2]], gamma=0.9)
    np.testing.assert_allclose(exact.optimal_values(forest), [26.244, 29.484, 33.484])


def test_a_layout_that_the_shape_leaves_open_is_refused(tmp_path):
    forest = [[[0.1, 0.9], [0.1, 0.9]], [[1, 0], [1, 0]]], [[0, 0], [4, 2]]  # pymdptoolbox's
    one_illegal = P * [[[1], [1]], [[1], [0]]], [[1, 2], [3, -np.inf]]
    for arrays in forest, one_illegal, (np.full((2, 2, 2), 0.5), P):
        with pytest.raises(InputError, match="action_first"):
            finite_mdp(*arrays, gamma=0.9)
    np.savez(file := tmp_path / "forest.npz", P=forest[0], R=forest[1], discount=0.9)
    with pytest.raises(InputError, match=r"forest\.npz: .*action_first"):
        npz(file)
    np.testing.assert_allclose(exact.optimal_values(npz(file, action_first=True)), [32.4, 36.4])
    # These have one reading.
    finite_mdp(np.full((2, 2, 2), 0.5), R)
    finite_mdp(P * [[[1]], [[0]]], R * [[1], [0]], terminal_states=[1])


@pytest.mark.parametrize("reward", [[5, -1], [[5, 5], [-1, 0]], [[5, 5], [5, 5], [-1, -1]]])
def test_a_pair_without_a_row_is_illegal_however_rewards_are_given(reward):
    pairs = {"s_indices": [0, 0, 1], "a_indices": [0, 1, 0], "gamma": 0.5}
    task = finite_mdp([[0.5, 0.5], [0, 1], [0, 1]], reward, **pairs)
    np.testing.assert_allclose(exact.optimal_action_values(task), [[6, 4], [-2, -np.inf]])


def test_illegal_actions_as_quantecon_writes_them():
    full = state_first([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]], [[5, 10], [-1, -np.inf]], gamma=0.95)
    pairs = finite_mdp(
        [[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], s_indices=[0, 0, 1], a_indices=[0, 1, 0], gamma=0.95
    )
    for task in full, pairs:
        assert task.legal_actions.tolist() == [[True, True], [True, False]]
        np.testing.assert_allclose(exact.optimal_values(task), [-60 / 7, -20])


def test_a_large_dense_matrix_with_few_outcomes():
    ring = np.roll(np.eye(3200, dtype=np.int8), 1, axis=1)
    task = finite_mdp(np.stack([ring, ring.T]), np.arange(3200) == 1, gamma=0.5)
    assert task.probability.shape == (3200, 2, 1)
    assert task.successor[0, :, 0].tolist() == [1, 3199]


@pytest.mark.parametrize(("gamma", "value"), [(1, 0.9), (0.5, 0.4)])
def test_a_terminal_states_own_reward_is_paid(gamma, value):
    task = finite_mdp([[[0, 1]], [[0, 1]]], [-0.1, 1], terminal_states=[1], gamma=gamma)
    np.testing.assert_allclose(exact.state_values(task), [value])


@pytest.mark.parametrize("own_gamma", [0, 0.9, 1])
def test_a_terminal_states_reward_is_discounted_by_the_gamma_in_use(own_gamma):
    chain = finite_mdp(np.eye(3)[[[1], [2], [2]]], [0, 0, 1], terminal_states=[2], gamma=own_gamma)
    for values in (
        exact.optimal_values(chain, gamma=0.5),
        exact.state_values(chain.replace(gamma=0.5)),
        exact.action_values(chain, gamma=0.5)[:, 0],
        exact.target_moments(chain, [0, 0], gamma=0.5).mean,
        exact.td_fixed_point(chain, np.eye(2), gamma=0.5),
    ):
        np.testing.assert_allclose(values, [0.25, 0.5])


def test_a_reward_rate_never_rests_on_presumed_ends():
    machine = partial(finite_mdp, [[[0.9, 0.1]], [[0, 1]]], [[10], [0]])
    with pytest.raises(InputError, match=r"terminal_states = \[\]"):
        exact.reward_rate(exact.with_policy(machine(), "uniform"))
    assert exact.reward_rate(machine(terminal_states=[])) == 0
    assert exact.reward_rate(machine(terminal_states="absorbing")) == 10


def test_ends_that_could_be_misread_are_refused():
    with pytest.raises(InputError, match="state 1 has the reward 1"):
        finite_mdp([[[0, 1]], [[0, 1]]], [-0.1, 1], terminal=[[[0, 1]], [[0, 1]]])
    with pytest.raises(InputError, match="looks like a mask"):
        finite_mdp(np.eye(3)[[[1], [2], [2]]], [[1], [1], [0]], terminal_states=[0, 0, 1])


@pytest.mark.parametrize("last_row", [[0, 1], [0, 0]])
def test_no_reward_is_dropped(last_row):
    for reward in [[-0.1], [1]], [[[-0.1, -0.1]], [[1, 1]]]:
        with pytest.raises(InputError, match="terminal state 1 has the reward 1"):
            finite_mdp([[[0, 1]], [last_row]], reward, terminal_states=[1])
    for reward in [[-1], [-1]], [[[0, -1]], [[0, -1]]], [[-1], [np.nan]]:  # as each arrival pays, or nothing
        assert exact.state_values(finite_mdp([[[0, 1]], [last_row]], reward, terminal_states=[1])) == [-1]


def test_rewards_for_moves_after_the_end_are_pointed_out():
    with pytest.warns(UserWarning, match="terminal state 1 has the reward 3"):
        state_first(P, R, terminal_states=[1])


def test_rounding_below_zero_is_zero():
    task = finite_mdp([[[0.8, 0.2, 1 - 0.8 - 0.2]]] * 3, np.ones(3), gamma=0.5)
    assert task.probability.shape == (3, 1, 2)


def test_absorbing_states_that_pay_nothing_are_ends():
    chances, rewards = [[[0.5, 0.5]], [[1 - 0.7 - 0.3, 1]]], [[-1], [0]]
    for task in (
        finite_mdp(chances, rewards),
        finite_mdp(chances, rewards, gamma=0.9, terminal_states="absorbing"),
    ):
        assert (exact.state_values(task, 1).tolist(), task.labels.tolist(), task.continuing) == (
            [-2],
            [0],
            False,
        )
    assert finite_mdp(chances, rewards, gamma=0.9).continuing
    assert finite_mdp(chances, [[-1], [1]]).continuing


def test_an_archive_of_arrays(tmp_path):
    np.savez(file := tmp_path / "task.npz", P=P.swapaxes(0, 1), R=R, discount=0.9, action_first=True)
    assert_same_values(npz(file), state_first(P, R, gamma=0.9))
    assert_same_values(npz(str(file), gamma=0.5), state_first(P, R, gamma=0.5))
    with pytest.raises(InputError, match="did you mean 'gamma'"):
        npz(file, gama=0.5)
    for arrays, message in [
        ({"P": P}, "probabilities and rewards"),
        ({"P": P, "R": R, "terminals": [1]}, "unknown use, 'terminals'"),
        ({"P": P, "Q": P, "R": R}, "two arrays"),
        ({"P": np.array([None]), "R": R}, "plain arrays"),
        ({"P": 2 * P, "R": R, "action_first": False}, "task.npz: the sum"),
    ]:
        np.savez(file, **arrays)
        with pytest.raises(InputError, match=message):
            npz(file)
    with pytest.raises(InputError, match="cannot read"):
        npz(tmp_path / "missing.npz")
