"""The greedy values that the control experiments rely on."""

import numpy as np
import pytest

from jaxtd import envs, exact, learners, run
from jaxtd.experiments.action_values import GameValue
from jaxtd.experiments.policies import greedy_values


def test_a_policy_that_only_goes_right_never_crosses_the_wind():
    windy = envs.windy_gridworld()
    optimal = exact.optimal_action_values(windy)
    rightward = np.broadcast_to([0, 1, 0, 0], optimal.shape)
    np.testing.assert_allclose(greedy_values(windy, np.array([optimal, rightward])), [-15, -np.inf])


def test_backward_induction_gives_the_exact_value_of_the_greedy_policy():
    game = envs.tic_tac_toe()
    outcome = run(game, learners.QLearning(), episodes=300, record_every=300, metrics=[GameValue()])
    value, _ = exact.policy_outcome(game, exact.epsilon_greedy_policy(game, np.asarray(outcome.weights)))
    assert outcome.records["greedy_value"][-1] == pytest.approx(value, abs=1e-5)
