"""The built-in tasks against their published rules and exact values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.envs.cards import HIT, STICK, add_card

UP, RIGHT, DOWN, LEFT = range(4)


def outcomes(mdp, state, action):
    """{(successor or None, reward): probability}"""
    merged = {}
    tables = mdp.probability, mdp.successor, mdp.reward, mdp.terminal
    for chance, successor, reward, ends in zip(*(t[state, action].tolist() for t in tables), strict=True):
        if chance:
            key = None if ends else successor, reward
            merged[key] = merged.get(key, 0) + chance
    return merged


def labelled(mdp, label):
    (state,) = np.flatnonzero((mdp.labels == label).all(axis=1))
    return state


def draws(count):
    return Rng(jnp.asarray(np.random.default_rng(0).integers(2**32, size=(count, 2), dtype=np.uint32)))


def test_random_walk_values_are_linear():
    five = exact.state_values(envs.random_walk())
    np.testing.assert_allclose(five, np.arange(1, 6) / 6)
    assert np.sqrt(np.mean((five - 0.5) ** 2)) == pytest.approx(0.2357, abs=5e-5)
    np.testing.assert_allclose(
        exact.state_values(envs.random_walk(19, -1)), np.arange(-9, 10) / 10, atol=1e-13
    )
    assert envs.random_walk(19).start[9] == 1


def test_thousand_state_walk_jumps_off_its_ends():
    walk = envs.thousand_state_walk()
    assert walk.start[499] == 1
    assert outcomes(walk, 0, 0)[None, -1] == pytest.approx(0.5)
    assert outcomes(walk, 949, 0)[None, 1] == pytest.approx(0.25)


def test_cliff_sends_the_walker_back():
    cliff = envs.cliff_walking()
    start = cliff.state_at(3, 0)
    assert cliff.probability.shape == (37, 4, 1)
    assert outcomes(cliff, start, RIGHT) == {(start, -100): 1}
    assert outcomes(cliff, cliff.state_at(2, 11), DOWN) == {(None, -1): 1}
    assert exact.optimal_values(cliff)[start] == pytest.approx(-13)
    assert exact.optimal_values(cliff, epsilon=0.1)[start] == pytest.approx(-20.708, abs=5e-4)
    wobbly = exact.with_policy(cliff, "optimal", policy_epsilon=0.1)
    assert exact.state_values(wobbly)[start] == pytest.approx(-50.800, abs=5e-4)


def test_wind_is_that_of_the_column_left():
    windy, gusty = envs.windy_gridworld(), envs.windy_gridworld(stochastic_wind=True)
    at = windy.state_at
    assert outcomes(windy, at(3, 8), LEFT) == {(at(2, 7), -1): 1}
    assert outcomes(windy, at(6, 3), DOWN) == {(at(6, 3), -1): 1}  # clipped once, after adding
    assert outcomes(gusty, at(3, 2), RIGHT) == pytest.approx({(at(3, 3), -1): 1})
    assert outcomes(gusty, at(3, 3), RIGHT) == pytest.approx({(at(row, 4), -1): 1 / 3 for row in (1, 2, 3)})


@pytest.mark.parametrize(
    ("moves", "stochastic", "steps"), [(4, False, 15), (8, False, 7), (9, False, 7), (8, True, 10.9646)]
)
def test_windy_optimum(moves, stochastic, steps):
    windy = envs.windy_gridworld(moves, stochastic)
    assert windy.start @ exact.optimal_values(windy) == pytest.approx(-steps, abs=5e-5)


def test_gridworld_walls_starts_and_figure_helpers():
    grid = envs.gridworld("S#G\n...\nSC.", goal_reward=5)
    assert outcomes(grid, 0, RIGHT) == {(0, -1): 1}
    assert outcomes(grid, grid.state_at(1, 2), UP) == {(None, 5): 1}
    assert outcomes(grid, grid.state_at(1, 1), DOWN) == {(0, -100): 0.5, (grid.state_at(2, 0), -100): 0.5}
    np.testing.assert_array_equal(
        grid.on_grid(np.arange(6)), [[0, np.nan, np.nan], [1, 2, 3], [4, np.nan, 5]]
    )
    assert grid.arrows.tolist() == [[-1, 0], [0, 1], [1, 0], [0, -1]]
    np.testing.assert_allclose(grid.space.coordinates * 3 - 0.5, grid.cells, atol=1e-12)
    assert exact.with_policy(grid, "optimal").map == grid.map


def test_a_band_with_moves_right_and_down_is_worth_its_distance():
    row, column = np.indices((9, 9))
    symbols = np.where(abs(row - column) <= 5, ".", "#")
    symbols[0, 0], symbols[8, 8] = "S", "G"
    text = "\n".join(map("".join, symbols))
    band = envs.gridworld(text, "right down", step_reward=0, goal_reward=1, blocked="illegal", gamma=0.9)
    np.testing.assert_allclose(exact.state_values(band), 0.9 ** (15 - band.cells.sum(axis=1)))


def test_a_map_as_people_save_it_equals_a_clean_one():
    messy = envs.gridworld("\ufeff\r\n  s . #\r\n\r\n\t. c g \r\n", wind="0, 1; 0")
    clean = envs.gridworld("S.#\n.CG", wind=[0, 1, 0])
    assert messy.map == clean.map
    np.testing.assert_array_equal(messy.successor, clean.successor)


def test_maximization_bias():
    mdp = envs.maximization_bias()
    assert mdp.legal_actions.sum(axis=1).tolist() == [2, 10]
    np.testing.assert_allclose(exact.optimal_action_values(mdp)[0], [-0.1, 0] + [-np.inf] * 8)
    assert envs.maximization_bias(1).legal_actions.sum(axis=1).tolist() == [2, 1]


def test_blackjack_values():
    hard, soft = exact.state_values(envs.blackjack())[:200].reshape(2, 10, 10)
    np.testing.assert_allclose(hard[20 - 12, [0, 1, 9]], [0.1461, 0.6400, 0.4350], atol=5e-5)
    np.testing.assert_allclose(hard[[19 - 12, 0], 1], [-0.7291, -0.5449], atol=5e-5)
    assert soft[13 - 12, 1] == pytest.approx(-0.2772042, abs=5e-8)


def test_a_natural_beats_every_hand_but_a_natural():
    game = envs.blackjack(threshold=17)
    natural, plain = labelled(game, [21, 10, 1, 1]), labelled(game, [21, 10, 1, 0])
    assert outcomes(game, natural, STICK) == pytest.approx({(None, 1): 12 / 13, (None, 0): 1 / 13})
    assert outcomes(game, plain, STICK)[None, 0] > 1 / 13  # The dealer's 10, 5, 6 ties this one.
    assert game.start[200:].sum() == pytest.approx(8 / 169)
    np.testing.assert_array_equal(game.target_policy[:, HIT], game.labels[:, 0] < 17)


def test_aces_count_as_one_when_they_must():
    assert add_card((21, True), 1) == (12, False)
    assert add_card(add_card((2, False), 9), 1) == (12, False)
    assert add_card(add_card((0, False), 1), 1) == (12, True)


def test_tic_tac_toe():
    game, hard = envs.tic_tac_toe(), envs.tic_tac_toe("perfect")
    assert (game.space.num_states, game.space.num_afterstates) == (2423, 2739)
    assert outcomes(game, labelled(game, [1, -1, 1, -1, 1, -1, -1, 1, 0]), 8) == {(None, 1): 1}
    assert exact.optimal_values(game)[0] == pytest.approx(191 / 192)
    assert exact.state_values(game)[0] == pytest.approx(187 / 630)  # random against random
    assert exact.optimal_values(hard)[0] == pytest.approx(0, abs=1e-12)
    assert hard.reward.max() == 0
    second = envs.tic_tac_toe(agent_starts=False)
    assert second.start @ exact.state_values(second) == pytest.approx(-187 / 630)


def test_moves_share_an_afterstate_exactly_when_they_make_one_position():
    game = envs.tic_tac_toe("perfect")
    states, cells = np.nonzero(game.legal_actions)
    numbered = np.column_stack(
        [game.labels[states] + np.eye(9)[cells], game.space.afterstates[states, cells]]
    )
    assert (
        len(np.unique(numbered, axis=0))
        == len(np.unique(numbered[:, :9], axis=0))
        == game.space.num_afterstates
    )


def test_random_tasks_follow_their_seed():
    first, again, other = (envs.random_mrp(seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.reward, again.reward)
    assert not np.array_equal(first.reward, other.reward)
    assert first.continuing
    assert exact.state_distribution(first).min() > 0
    assert not envs.random_mdp().continuing


def test_a_drifting_bandit_keeps_its_means_across_episodes():
    bandit = envs.contextual_bandit(contexts=50, actions=40, noise=0, drift=0.1)
    rng = Rng.from_seed(0)
    state = bandit.reset(rng)
    outcome = bandit.step(state, jnp.int32(2), rng.fold_in(1))
    np.testing.assert_allclose(state.means, exact.action_values(envs.contextual_bandit(50, 40)), rtol=1e-6)
    assert outcome.reward == state.means[state.context, 2]
    assert np.std(outcome.state.means - state.means) == pytest.approx(0.1, rel=0.06)
    np.testing.assert_array_equal(bandit.restart(outcome.state, rng).means, outcome.state.means)


def test_mountain_car():
    car, rng = envs.mountain_car(), Rng.from_seed(0)
    step = jax.jit(lambda state, action: car.step(jnp.array(state), action, rng))
    velocity = 0.01 + 0.001 - 0.0025 * np.cos(-1.5)
    np.testing.assert_allclose(step([-0.5, 0.01], 2).state, [velocity - 0.5, velocity], rtol=1e-6)
    np.testing.assert_allclose(step([-1.19, -0.05], 0).state, [-1.2, 0])
    assert step([-0.9, 0.07], 2).state[1] == pytest.approx(0.07)
    assert [bool(step([0.49, speed], 2).terminated) for speed in (0.005, 0.02)] == [False, True]
    starts = np.asarray(jax.jit(jax.vmap(car.reset))(draws(2000)))
    np.testing.assert_allclose([starts.min(axis=0), starts.max(axis=0)], [[-0.6, 0], [-0.4, 0]], atol=1e-3)
    assert car.default_time_limit is None


def test_collision_weights():
    task = envs.collision()
    weights = exact.state_distribution(task, task.behaviour_policy)
    np.testing.assert_allclose(35 * weights, [2, 4, 6, 8, 8, 4, 2, 1])
    assert exact.value_error(task, np.eye(8), np.zeros(8), off_policy=True) == pytest.approx(0.6891, abs=5e-5)


def test_sampling_matches_the_tables():
    task = envs.random_mdp(states=6, actions=3, branching=5, termination=0.2)
    task = exact.with_policy(task, [[0.3, 0, 0.7]] * 6, [[0.5, 0.4, 0.1]] * 6)
    task = task.replace(start=np.array([0, 0.1, 0.6, 0, 0.3, 0]))
    state, action, count = jnp.int32(4), jnp.int32(1), 40_000

    def sample(rng):
        return (
            task.reset(rng),
            task.follow(state, rng),
            task.follow(state, rng, True),
            task.step(state, action, rng),
        )

    *choices, outcome = jax.device_get(jax.jit(jax.vmap(sample))(draws(count)))
    slot = np.abs(outcome.reward[:, None] - task.reward[4, 1]).argmin(axis=1)
    tables = task.start, task.target_policy[4], task.behaviour_policy[4], task.probability[4, 1]
    for drawn, chances in zip([*choices, slot], tables, strict=True):
        shares = np.bincount(drawn, minlength=len(chances)) / count
        assert np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / count))
    np.testing.assert_array_equal(outcome.state, task.successor[4, 1, slot])
    np.testing.assert_array_equal(outcome.terminated, task.terminal[4, 1, slot])


def test_reward_noise_is_normal():
    task = envs.maximization_bias()
    reward = jax.jit(jax.vmap(lambda rng: task.step(jnp.int32(1), jnp.int32(7), rng).reward))(draws(100_000))
    np.testing.assert_allclose(
        np.quantile(reward, [0.0228, 0.1587, 0.5, 0.8413]), [-2.1, -1.1, -0.1, 0.9], atol=0.03
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("random_walk", {"states": 2.5}, "whole number"),
        ("random_walk", {"left_reward": float("nan")}, "finite"),
        ("random_walk", {"states": 10**6, "jump": 10**6}, "too large"),
        ("random_mdp", {"states": 10**9}, "too large"),
        ("random_mrp", {"gamma": 1.5}, "gamma"),
        ("contextual_bandit", {"contexts": 10**5, "actions": 10**5}, "too large"),
        ("windy_gridworld", {"moves": 5}, "4, 8, 9"),
        ("windy_gridworld", {"stochastic_wind": "yes"}, "true or false"),
        ("blackjack", {"threshold": 11}, "12 to 22"),
        ("tic_tac_toe", {"opponent": "perfekt"}, "did you mean 'perfect'"),
        ("gridworld", {"map": "..G"}, "no start"),
        ("gridworld", {"map": ""}, "no start"),
        ("gridworld", {"map": "S.\n.?G"}, "row 1 .* '[?]'"),
        ("gridworld", {"map": "S.\n..G"}, "row 1 .* 3 cells"),
        ("gridworld", {"map": [1, 2]}, "list of rows"),
        ("gridworld", {"map": "S" * 1_000_001}, "too large"),
        ("gridworld", {"map": "S.G", "wind": "0 1"}, "3 columns"),
        ("gridworld", {"map": "S.G", "moves": "rihgt"}, "did you mean 'right'"),
        ("gridworld", {"map": "S.#.G", "moves": "right", "blocked": "illegal"}, r"cell \(0, 1\)"),
    ],
)
def test_bad_parameters_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        envs.ENVS[name](**options)


def test_boyans_features_hold_its_values():
    chain = envs.boyan_chain()
    np.testing.assert_allclose(exact.state_values(chain), np.arange(-24, 0, 2))
    np.testing.assert_allclose(chain.space.features @ [-24, -16, -8, 0], np.arange(-24, 0, 2))


def test_the_two_action_walk_and_its_features():
    reaching_right = (1 - (2 / 3) ** np.arange(1, 6)) / (1 - (2 / 3) ** 6)
    np.testing.assert_allclose(exact.state_values(envs.two_action_walk()), 2 * reaching_right - 1)
    np.testing.assert_allclose(envs.two_action_walk(features="inverted").space.features, (1 - np.eye(5)) / 2)
    dependent = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]])
    np.testing.assert_allclose(
        envs.two_action_walk(features="dependent").space.features ** 2, dependent / dependent.sum(1)[:, None]
    )


def test_states_that_share_a_long_row_keep_their_own_outcomes():
    walk = envs.random_walk(60, left_reward=-1.0, jump=8)
    reward, probability = walk.reward.copy(), walk.probability.copy()
    reward[20], probability[30, 0, :2] = 5.0, (0.125, 0.0)
    env = walk.replace(reward=reward, probability=probability)
    assert len(set(env.samplers["row"])) < 25
    states, rngs = np.repeat(np.arange(60), 50), jax.vmap(Rng.from_seed)(np.arange(3000, dtype=np.uint32))
    found = jax.jit(jax.vmap(lambda state, rng: env.step(state, 0, rng)))(states, rngs)
    shares = np.asarray(jax.vmap(lambda rng: rng.words[0])(rngs)) / 2**32
    drawn = states, 0, (probability[states, 0].cumsum(axis=1) <= shares[:, None]).sum(axis=1)
    np.testing.assert_array_equal(found.state, env.successor[drawn])
    np.testing.assert_array_equal(found.reward, env.reward[drawn])
    np.testing.assert_array_equal(found.terminated, env.terminal[drawn])
