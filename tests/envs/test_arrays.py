"""Finite MDPs from arrays."""

import numpy as np
import pytest

from jaxtd import exact
from jaxtd.checks import InputError
from jaxtd.envs import finite_mdp

P = np.array([[[0.5, 0.5], [0.0, 1.0]], [[1.0, 0.0], [0.2, 0.8]]])
R = np.array([[1.0, 2.0], [3.0, 4.0]])


def test_every_form_gives_the_same_task():
    expected = np.linalg.solve(np.eye(2) - 0.9 * P.mean(axis=1), R.mean(axis=1))
    forms = [
        finite_mdp(P, R),
        finite_mdp(P.astype(np.float32), R.astype(int).tolist()),
        finite_mdp(P, np.dstack([R, R])),
        finite_mdp(P[..., ::-1], R, successor=np.broadcast_to([1, 0], P.shape)),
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
    assert finite_mdp(P, R, terminal_states=[False, True]).labels.tolist() == [0]


def test_illegal_actions_need_no_outcomes():
    legal = np.array([[True, False], [True, True]])
    mdp = finite_mdp(P * legal[..., None], np.where(legal, R, -np.inf), legal_actions=legal, gamma=0.5)
    assert mdp.continuing
    assert mdp.target_policy.tolist() == [[1, 0], [0.5, 0.5]]
    np.testing.assert_array_equal(np.isfinite(exact.optimal_action_values(mdp)), legal)


def test_the_callers_arrays_are_copied():
    features = np.eye(2)
    mdp = finite_mdp(P, R, features=features)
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
        ({"probability": P * np.nan}, "finite"),
        ({"reward": [1, 2, 3]}, r"reward must have shape \(2, 2\) or \(2, 2, 2\)"),
        ({"reward": [[0, np.inf], [0, 0]]}, r"reward\[0, 1\] must be a finite"),
        ({"reward": [["1", "2"], ["3", "4"]]}, "array of numbers"),
        ({"successor": np.full(P.shape, 2)}, "whole number from 0 to 1"),
        ({"successor": np.full(P.shape, 0.5)}, "whole number from 0 to 1"),
        ({"terminal": np.full(P.shape, 0.5)}, "true or false"),
        ({"terminal_states": [0]}, "cannot start in terminal state 0"),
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
        finite_mdp(**{"probability": P, "reward": R, **changes})
