"""Batch Q-learning and batch SARSA against plain NumPy versions of their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxtd.checks import InputError
from jaxtd.logged import Transitions, batch_q_learning, batch_sarsa


def separate(*rows):
    """A log whose rows are (state, action, reward, next state or None), each an episode of its own."""
    state, action, reward, successor = zip(*rows, strict=True)
    ends = [after is None for after in successor]
    return Transitions(
        state, reward, [after or 0 for after in successor], ends, range(len(rows)), action=action
    )


def random_log(seed, states):
    """Rewards are negative, so that the zero of an action never tried would win. Some episodes are cut."""
    rng, rows = np.random.default_rng(seed), 8 * states
    state = rng.permutation(np.arange(rows) % states)
    ends = (rng.random(rows) < 0.2) | (np.arange(rows) == rows - 1)
    episode = np.cumsum(rng.random(rows) < 0.1)
    return Transitions(
        state, -rng.random(rows), np.roll(state, -1), ends, episode, action=rng.choice(5, rows)
    )


def swept(log, gamma, bootstrap):
    visits = np.zeros((log.states, 5))
    np.add.at(visits, (log.state, log.action), 1)
    q = np.zeros_like(visits)
    for _ in range(600):
        targets = log.reward + gamma * np.where(log.terminated, 0, bootstrap(q, visits))
        np.add.at(
            q, (log.state, log.action), (targets - q[log.state, log.action]) / visits[log.state, log.action]
        )
    return q[visits > 0], visits[visits > 0], np.where(visits > 0, q, -np.inf).argmax(axis=1)


@pytest.mark.parametrize("states", [6, 250])
@pytest.mark.parametrize("gamma", [0, 0.9, 1])
@pytest.mark.parametrize("method", [batch_q_learning, batch_sarsa])
def test_action_values_are_the_limit_of_summed_increments(method, gamma, states):
    log = random_log(0, states)

    def bootstrap(q, visits):
        if method is batch_q_learning:
            return np.where(visits > 0, q, -np.inf).max(axis=1)[log.next_state]
        average = (q * visits).sum(axis=1) / visits.sum(axis=1)
        return np.where(log.last, average[log.next_state], q[log.next_state, np.roll(log.action, -1)])

    q, visits, policy = swept(log, gamma, bootstrap)
    result = method(log, gamma)
    assert_allclose(result.value, q, atol=1e-9)
    assert result.visits.tolist() == visits.tolist()
    assert result.action[result.greedy].tolist() == policy.tolist()


@pytest.mark.parametrize("method", [batch_q_learning, batch_sarsa])
def test_an_action_into_the_unknown_has_no_value_and_is_not_chosen(method):
    result = method(separate((0, 0, 0, 1), (1, 0, 0, 2), (1, 1, -4, None)), 0.5)
    assert_allclose(result.value, [-2, np.nan, -4])
    assert result.greedy.tolist() == [True, False, True]


@pytest.mark.parametrize(("gamma", "step", "length"), [(0.8, 0, 300), (1, 0, 300), (1, -1, 3000)])
def test_the_policy_walks_a_long_corridor(gamma, step, length):
    back = [(s, 0, step, max(s - 1, 0)) for s in range(length)]
    on = [(s, 1, step, s + 1) for s in range(length - 1)]
    result = batch_q_learning(separate(*back, *on, (length - 1, 1, 1, None)), gamma)
    assert result.action[result.greedy].tolist() == [1] * length
    assert_allclose(result.value[1], gamma ** (length - 1) + step * (length - 1))


def test_at_gamma_one_a_policy_keeps_out_of_closed_loops():
    result = batch_q_learning(separate((0, 0, 5, 1), (0, 0, 5, None), (1, 0, -1, 1), (0, 1, 2, None)), 1)
    assert_allclose(result.value, [np.nan, 2, np.nan])


def test_a_loop_that_pays_for_ever_is_refused():
    with pytest.raises(InputError, match="gamma below 1"):
        batch_q_learning(separate((0, 0, 1e-3, 0), (0, 1, 5, None)), 1)


def test_action_values_need_actions():
    with pytest.raises(InputError, match="action"):
        batch_sarsa(Transitions([0], [0], [0], [True]), 1)
