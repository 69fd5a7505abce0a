"""The array-level methods against plain NumPy versions of their definitions."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from jaxtd.checks import InputError
from jaxtd.logged import Transitions, batch_mc, batch_td, certainty_equivalence, lstd, lstd_weights, td_lambda

TD_LIMITS = [batch_td, certainty_equivalence, lstd]


def from_paths(paths, rewards, ends):
    """Each path lists an episode's states, the one reached last included."""
    episode = np.repeat(np.arange(len(paths)), [len(path) - 1 for path in paths])
    last = np.append(np.diff(episode) > 0, True)
    state, successor = np.concatenate([p[:-1] for p in paths]), np.concatenate([p[1:] for p in paths])
    return Transitions(
        state, np.broadcast_to(rewards, state.shape), successor, last & np.array(ends, bool)[episode], episode
    )


def random_log(seed, states=6, episodes=12, longest=30):
    """Every third episode is incomplete."""
    rng = np.random.default_rng(seed)
    paths = [rng.integers(states, size=rng.integers(2, longest)) for _ in range(episodes)]
    paths.append(np.arange(states + 1) % states)
    return from_paths(
        paths, rng.normal(size=sum(len(p) - 1 for p in paths)), np.arange(episodes + 1) % 3 != 1
    )


def rows(log):
    return zip(log.state, log.reward, log.next_state, ~log.terminated, ~log.last, strict=True)


def plain_lstd(log, gamma, lam, x, ratios):
    a, b, z = 0, 0, 0
    for (s, r, after, alive, goes_on), ratio in zip(rows(log), ratios, strict=True):
        z = ratio * (gamma * lam * z + x[s])
        a, b = a + np.outer(z, x[s] - gamma * alive * x[after]), b + r * z
        z = z * goes_on
    return np.linalg.solve(a, b)


def test_you_are_the_predictor():
    log = from_paths([[0, 1, 0]] + [[1, 0]] * 7, [0, 0, 1, 1, 1, 1, 1, 1, 0], [True] * 8)
    for method in TD_LIMITS:
        assert_allclose(method(log, 1), [0.75, 0.75])
    assert_allclose(batch_mc(log, 1), [0, 0.75])


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_batch_td_is_the_limit_of_small_summed_increments(gamma):
    log, v = random_log(0), np.zeros(6)
    for _ in range(3000):
        np.add.at(
            v, log.state, 0.02 * (log.reward + gamma * ~log.terminated * v[log.next_state] - v[log.state])
        )
    for method in TD_LIMITS:
        assert_allclose(method(log, gamma), v, atol=1e-9)


def test_batch_mc_is_the_limit_of_small_summed_increments_over_complete_episodes():
    log, v = random_log(1), np.zeros(6)
    used = np.flatnonzero(np.isin(log.episode, log.episode[log.terminated]))
    tails = [log.reward[t:][log.episode[t:] == log.episode[t]] for t in used]
    returns = np.array([tail @ 0.9 ** np.arange(len(tail)) for tail in tails])
    for _ in range(500):
        np.add.at(v, log.state[used], 0.02 * (returns - v[log.state[used]]))
    assert_allclose(batch_mc(log, 0.9, truncated="drop"), v)
    with pytest.raises(InputError, match="--truncated drop"):
        batch_mc(log, 0.9)


def test_first_and_every_visit():
    log = from_paths([[0, 0, 0]] * 2, 1, [True] * 2)
    assert [batch_mc(log, 1, visit=visit)[0] for visit in ("first", "every")] == [2, 1.5]


@pytest.mark.parametrize("trace", ["accumulating", "replacing"])
@pytest.mark.parametrize(("gamma", "lam"), [(0.9, 0), (0.9, 0.01), (0.9, 0.7), (1, 0.97), (1, 1)])
def test_td_lambda_is_the_textbook_loop(gamma, lam, trace):
    log = random_log(2, states=40, episodes=5, longest=800)
    v, z = np.zeros(40), np.zeros(40)
    for s, r, after, alive, goes_on in rows(log):
        z[s] = 1 + z[s] * (trace == "accumulating")
        v += 0.05 * (r + gamma * alive * v[after] - v[s]) * z
        z *= gamma * lam * goes_on
    assert_allclose(td_lambda(log, gamma, alpha=0.05, lam=lam, trace=trace), v, atol=1e-9)


def test_diverging_td_lambda_is_refused():
    log = from_paths([np.random.default_rng(0).integers(3, size=2000)], 1, [True])
    with pytest.raises(InputError, match="diverged"):
        td_lambda(log, 1, alpha=1, lam=1)


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize(("gamma", "lam"), [(0.9, 0), (0.9, 0.6), (1, 1)])
def test_lstd_solves_the_textbook_equations(gamma, lam, off_policy):
    log, rng = random_log(3), np.random.default_rng(0)
    x, ratios = (
        rng.normal(size=(6, 3)),
        rng.choice([0, 0.5, 1.5], len(log)) if off_policy else np.ones(len(log)),
    )
    assert_allclose(
        lstd_weights(log, gamma, x, lam=lam, ratios=ratios), plain_lstd(log, gamma, lam, x, ratios)
    )
    assert_allclose(lstd(log, gamma, lam=lam, ratios=ratios), plain_lstd(log, gamma, lam, np.eye(6), ratios))


def test_lstd_at_lambda_one_is_monte_carlo():
    log = random_log(4)
    log = log[log.complete]
    assert_allclose(lstd(log, 0.9, lam=1), batch_mc(log, 0.9))


def test_redundant_or_rescaled_features_give_the_same_values():
    log, x = random_log(5), np.random.default_rng(0).normal(size=(6, 2))
    awkward = np.column_stack([x[:, 0] * 1e-9, x[:, 1], 2 * x[:, 1], np.zeros(6)])
    assert_allclose(lstd(log, 0.9, features=awkward), lstd(log, 0.9, features=x))


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_sparse_solution_is_the_dense_one(gamma):
    log = random_log(6, states=300, episodes=60)
    expected = plain_lstd(log, gamma, 0, np.eye(300), np.ones(len(log)))
    for method in TD_LIMITS:
        assert_allclose(method(log, gamma), expected, atol=1e-9)


@pytest.mark.parametrize("method", [*TD_LIMITS, batch_mc])
@pytest.mark.parametrize("states", [150, 10_000])
def test_a_long_chain_settles(method, states):
    assert_allclose(method(from_paths([np.arange(states + 1)], 1, [True]), 1), np.arange(states, 0, -1))


@pytest.mark.parametrize("method", TD_LIMITS)
def test_a_long_random_walk_settles(method):
    there = np.arange(5001)
    log = from_paths([there + 1, there[::-1]], 1, [True, True])
    # Each of states 1 to 5,000 has one move to either side, but the walk ends at 5,001 and at 0.
    assert_allclose(method(log, 1)[1:], there[1:] * (5001 - there[1:]), rtol=1e-7)


def test_a_large_room_with_one_way_out_settles():
    row, column = np.divmod(np.arange(100 * 100), 100)
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    after = np.array([100 * np.clip(row + i, 0, 99) + np.clip(column + j, 0, 99) for i, j in moves])
    ends, rows = after == 9999, np.arange(after.size)
    v = batch_td(Transitions(rows % 10_000, np.ones(after.size), after.ravel(), ends.ravel(), rows), 1)
    assert_allclose(v - np.where(ends, 0, v[after]).mean(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("method", TD_LIMITS)
@pytest.mark.parametrize("states", [3, 1000])
def test_a_closed_loop_at_gamma_near_one(method, states):
    log = from_paths([np.arange(states + 1) % states], 1, [False])
    assert_allclose(method(log, 1 - 1e-7), 1e7, rtol=1e-5)


@pytest.mark.parametrize("method", TD_LIMITS)
def test_states_that_can_enter_a_closed_loop_have_no_value_at_gamma_one(method):
    log = from_paths([[0, 1, 2, 1], [0, 3, 0], [4, 5]], 1, [False, True, False])
    assert_allclose(method(log, 1), [np.nan, np.nan, np.nan, 1, np.nan, np.nan])


def test_a_state_whose_ratios_are_all_zero_has_no_estimate():
    log = from_paths([[0, 1, 0], [0, 0]], [1, 5, 3], [True, True])
    assert_allclose(lstd(log, 1, ratios=[2, 0, 1]), [3, np.nan])


@pytest.mark.parametrize(
    "method",
    [
        *TD_LIMITS,
        partial(td_lambda, alpha=1, lam=0.5),
        partial(lstd, lam=0.5),
        partial(lstd, features=np.eye(5)),
    ],
)
def test_a_state_that_is_never_left_adds_nothing_to_others(method):
    ended = [[0, 1, 0], [0, 1, 0]]
    expected = method(from_paths([*ended, [4, 4]], 2, [True] * 3), 0.5)[:2]
    values = method(from_paths([*ended, [0, 2, 3, 4]], 2, [True, True, False]), 0.5)
    assert_allclose(values, [*expected, np.nan, np.nan, np.nan])


def test_without_discounting_the_future_a_target_needs_no_next_value():
    assert_allclose(batch_td(from_paths([[0, 1, 2]], [3, 4], [False]), 0), [3, 4, np.nan])


def test_features_give_a_value_to_a_state_that_is_never_left():
    assert_allclose(lstd(from_paths([[0, 1]], 1, [False]), 0.5, features=np.ones((2, 1))), [2, 2])


def test_blas_keeps_to_one_thread(monkeypatch):
    threads, original = [], np.linalg.inv

    def watched(*arguments, **keywords):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        threads.append(max(pools, default=1))
        return original(*arguments, **keywords)

    monkeypatch.setattr(np.linalg, "inv", watched)
    with threadpool_limits(2, "blas"):
        batch_td(random_log(6), 0.9)
    assert set(threads) == {1}


def test_equations_without_a_solution_are_refused():
    with pytest.raises(InputError, match="no solution"):
        lstd(from_paths([[0, 1, 0]], 1, [False]), 1, features=np.ones((2, 1)))


def test_a_slice_keeps_the_states_and_ends_with_an_incomplete_episode():
    log = from_paths([[0, 0], [1, 2, 0]], 1, [True, True])[:2]
    assert_allclose(batch_td(log, 1), [1, np.nan, np.nan])
    assert_allclose(batch_mc(log, 1), [1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": [1]}, "reward must have one entry"),
        ({"reward": [1, np.nan]}, "finite"),
        ({"state": [0.5, 1]}, "integers"),
        ({"state": [-1, 1]}, "numbered from 0"),
        ({"next_state": [0, 0]}, r"state\[1\] is not next_state\[0\]"),
        ({"states": 1}, "states"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Transitions(
            **{"state": [0, 1], "reward": [0, 1], "next_state": [1, -1], "terminated": [0, 1]} | change
        )
