"""Exact references against closed forms, published values and plain iteration."""

import subprocess
import sys

import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError
from jaxtd.exact import solvers


def backed_up(mdp, values, gamma):
    return np.sum(mdp.probability * (mdp.reward + gamma * ~mdp.terminal * values[mdp.successor]), axis=-1)


def process(rows, rewards, **options):
    """A Markov reward process that ends with whatever chance its rows leave over."""
    matrix = np.pad(np.array(rows, float), (0, 1))
    matrix[:, -1] = 1 - matrix.sum(axis=1)
    return envs.finite_mdp(
        matrix[:, None], np.r_[rewards, 0][:, None], terminal_states=[len(rows)], **options
    )


@pytest.mark.parametrize("seed", range(8))
def test_values_match_plain_iteration(seed):
    gamma = [0.0, 0.5, 0.9, 1.0][seed % 4]
    mdp = envs.random_mdp(states=3 + seed, actions=3, termination=0.1, seed=seed)
    policy = np.random.default_rng(seed).dirichlet(np.ones(3), 3 + seed)
    evaluated = best = soft = np.zeros(3 + seed)
    for _ in range(300):
        evaluated = np.sum(policy * backed_up(mdp, evaluated, gamma), axis=1)
        best = backed_up(mdp, best, gamma).max(axis=1)
        soft = 0.8 * (q := backed_up(mdp, soft, gamma)).max(axis=1) + 0.2 * q.mean(axis=1)
    np.testing.assert_allclose(exact.state_values(mdp, gamma, policy), evaluated)
    np.testing.assert_allclose(exact.action_values(mdp, gamma, policy), backed_up(mdp, evaluated, gamma))
    np.testing.assert_allclose(exact.optimal_action_values(mdp, gamma), backed_up(mdp, best, gamma))
    np.testing.assert_allclose(exact.state_values(mdp, gamma, exact.optimal_policy(mdp, gamma)), best)
    np.testing.assert_allclose(exact.state_values(mdp, gamma, exact.optimal_policy(mdp, gamma, 0.2)), soft)
    reward, discounted = exact.bellman_system(exact.with_policy(mdp, policy), gamma)
    np.testing.assert_allclose(reward + discounted @ evaluated, evaluated)


def test_large_tasks_of_every_shape():
    size = 10_000
    np.testing.assert_allclose(
        exact.state_values(envs.random_walk(size)), np.arange(1, size + 1) / (size + 1)
    )
    tangled = envs.random_mdp(size, actions=2)
    values = exact.optimal_values(tangled)
    np.testing.assert_allclose(backed_up(tangled, values, 0.9).max(axis=1), values, atol=1e-9)
    grid = envs.gridworld("\n".join(["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"]))
    np.testing.assert_allclose(exact.optimal_values(grid), grid.cells.sum(axis=1) - 78)


def test_tables_rounded_to_single_precision_give_the_same_values():
    lake = envs.gymnasium("FrozenLake8x8-v1", success_rate=0.7)
    rounded = lake.replace(probability=lake.probability.astype(np.float32).astype(float))
    np.testing.assert_allclose(exact.optimal_values(rounded), exact.optimal_values(lake), atol=1e-6)


def test_endless_policies_have_no_undiscounted_values():
    with pytest.raises(InputError, match="never ends an episode from state 0"):
        exact.state_values(envs.gridworld("S.G", "left right"), policy=[0, 1])
    with pytest.raises(InputError, match="no policy ends"):
        exact.optimal_values(envs.random_mrp(), gamma=1)
    with pytest.raises(InputError, match="rewards forever"):
        exact.optimal_values(envs.gridworld("S.G", step_reward=1))


@pytest.mark.parametrize(
    ("rows", "rewards", "value", "ends"),
    [
        ([[0.5, 0], [0, 1]], [1, -1], 2, True),  # The trap is out of reach.
        ([[0, 1e-9], [0, 1]], [1, -1], -np.inf, False),
        ([[0.5, 0.25], [0, 1]], [3, 0], 6, False),
        ([[0, 1], [1, 0]], [-1, 2], np.inf, False),
        ([[0, 1], [1, 0]], [-1, 1], np.nan, False),
        ([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], [0, 1, -1], np.nan, False),
    ],
)
def test_policy_outcome_in_traps(rows, rewards, value, ends):
    mdp = process(rows, rewards)
    assert exact.policy_outcome(mdp, None) == (pytest.approx(value, nan_ok=True), ends)
    discounted = np.linalg.solve(np.eye(len(rows)) - 0.5 * np.array(rows), rewards)[0]
    assert exact.policy_outcome(mdp, None, 0.5) == (pytest.approx(discounted), ends)


@pytest.mark.parametrize("dense_states", [1024, 4])
def test_enormously_long_episodes_keep_their_precision(dense_states, monkeypatch):
    monkeypatch.setattr(solvers, "DENSE_STATES", dense_states)
    corridor = envs.gridworld("S" + "." * 59 + "G", "left right")
    crossings = [20.0]  # the mean steps from each state to the next
    for _ in range(59):
        crossings.append((1 + 0.95 * crossings[-1]) / 0.05)
    value, ends = exact.policy_outcome(corridor, [[0.95, 0.05]] * 60)
    assert (value, ends) == (pytest.approx(-sum(crossings), rel=1e-12), True)
    assert value < -1e76
    shares = exact.state_distribution(corridor, [[0.95, 0.05]] * 60)
    np.testing.assert_allclose(shares[:40], 18 / 19 ** np.arange(1.0, 41), rtol=1e-9)


def test_state_distribution():
    np.testing.assert_allclose(exact.state_distribution(envs.random_walk()), np.array([1, 2, 3, 2, 1]) / 9)
    for states in 10, 2000:
        mrp = envs.random_mrp(states)
        stationary = exact.state_distribution(mrp)
        np.testing.assert_allclose(stationary @ exact.bellman_system(mrp, 1)[1], stationary, atol=1e-12)
    forked = process([[0, 0.2, 0, 0.6], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], np.zeros(4))
    np.testing.assert_allclose(exact.state_distribution(forked), [0, 0.125, 0.125, 0.75])


def test_aggregation_errors_on_the_thousand_state_walk():
    walk, groups = envs.thousand_state_walk(), np.eye(10).repeat(100, axis=0)
    limits = [exact.best_fit(walk, groups), exact.td_fixed_point(walk, groups)]
    np.testing.assert_allclose(exact.value_error(walk, groups, limits), [0.0544, 0.1167], atol=5e-5)


@pytest.mark.parametrize("off_policy", [False, True])
def test_fixed_points_match_their_definitions(off_policy):
    mdp = exact.with_policy(envs.random_mdp(8, 2), [[0.8, 0.2]] * 8)
    features, weights = np.random.default_rng(0).normal(size=(8, 3)), np.array([1.0, -2.0, 0.5])
    shares = exact.state_distribution(mdp, mdp.behaviour_policy if off_policy else None)
    projection = features @ np.linalg.solve(features.T * shares @ features, features.T * shares)
    reward, discounted = exact.bellman_system(mdp)

    def projected_error(values, lam):
        errors = reward + discounted @ values - values
        return projection @ np.linalg.solve(np.eye(8) - lam * discounted.toarray(), errors)

    for lam in 0, 0.6, 1:
        fixed = exact.td_fixed_point(mdp, features, lam, off_policy=off_policy)
        np.testing.assert_allclose(projected_error(features @ fixed, lam), 0, atol=1e-12)
    np.testing.assert_allclose(exact.best_fit(mdp, features, off_policy=off_policy), fixed)
    expected = np.sqrt(shares @ projected_error(features @ weights, 0) ** 2)
    assert exact.projected_bellman_error(mdp, features, weights, off_policy=off_policy) == pytest.approx(
        expected
    )


def test_aliasing_biases_td_and_not_mc():
    task = envs.aliased_paths()
    np.testing.assert_allclose(exact.td_fixed_point(task, task.space.features), [0.5, 0.5, 0.5])
    np.testing.assert_allclose(exact.td_fixed_point(task, task.space.features, 1), [1, 0, 0.5], atol=1e-12)


def test_bairds_sweeps():
    task = envs.baird()
    problem = task, task.space.features, task.space.initial_weights
    assert exact.semi_gradient_dp(*problem, 0.01, 1000, off_policy=True)[-1, 7] == pytest.approx(
        335.001, abs=5e-4
    )
    corrected = exact.expected_tdc(*problem, 0.005, 0.05, 1000, off_policy=True)
    assert corrected[-1, 7] == pytest.approx(-2.338, abs=5e-4)
    errors = exact.projected_bellman_error(task, task.space.features, corrected, off_policy=True)
    assert errors[-1] < 0.01 * errors[0]


def test_with_policy_refuses_what_cannot_be_sampled():
    cliff = envs.cliff_walking()
    with pytest.raises(InputError, match="did you mean 'optimal'"):
        exact.with_policy(cliff, "optimum")
    with pytest.raises(InputError, match="target policy takes that action"):
        exact.with_policy(cliff, behaviour="optimal")
    with pytest.raises(InputError, match="needs a finite task"):
        exact.with_policy(envs.mountain_car(), "optimal")


def test_names_are_refused_with_what_to_pass_instead():
    with pytest.raises(InputError, match="pass the task itself"):
        exact.state_values("random_walk")
    with pytest.raises(InputError, match="with_policy takes a name"):
        exact.action_values(envs.random_walk(), policy="optimal", time_limit=1)


def test_small_tasks_do_not_load_scipy():
    script = (
        "import sys; from jaxtd import envs, exact; exact.optimal_values(envs.cliff_walking());"
        "exact.state_distribution(envs.random_mrp()); print('scipy.sparse' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def room(size, **marks):
    cells = np.full((size, size), ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    for symbol, where in marks.items():
        cells[where] = symbol
    return cells


ONLY_THE_GOAL_PAYS = {"step_reward": 0, "goal_reward": 1}


@pytest.mark.parametrize("rewards", [ONLY_THE_GOAL_PAYS, {"step_reward": -1}])
@pytest.mark.parametrize("length", [100, 200, 5000])  # The last is past the range of double precision.
def test_a_distant_discounted_goal_is_still_worth_going_to(length, rewards):
    corridor = envs.gridworld("S" + "." * (length - 1) + "G", gamma=0.8, **rewards)
    expected = 0.8 ** (length - 1) if rewards["step_reward"] == 0 else -5 * (1 - 0.8**length)
    assert exact.optimal_values(corridor)[0] == pytest.approx(expected, rel=1e-11, abs=1e-300)
    assert (exact.optimal_policy(corridor)[:, 1] == 1).all()


@pytest.mark.parametrize("states", [100, 1500])
def test_tiny_values_are_right_beside_their_own_size(states):
    mdp = envs.random_mdp(states, actions=1, gamma=0.01)
    mdp = mdp.replace(reward=np.broadcast_to(np.eye(states, 1)[..., None], mdp.reward.shape))
    values = np.zeros(states)
    for _ in range(60):
        values = backed_up(mdp, values, 0.01)[:, 0]
    assert values.min() < 1e-12
    np.testing.assert_allclose(exact.state_values(mdp), values, rtol=1e-10)


@pytest.mark.parametrize(
    ("cells", "options", "most_solves"),
    [
        (room(300), {}, 1),
        (room(60), {"gamma": 0.5, **ONLY_THE_GOAL_PAYS}, 1),
        (room(60), {"slip": 0.2}, 6),
        (room(60, H=np.s_[2::3, 1::3]), {"hole_reward": -500}, 3),
        (room(60, a=(0, 5)), {"legend": {"a": 0.7}, "gamma": 0.99, **ONLY_THE_GOAL_PAYS}, 3),
        (
            room(61, X=np.s_[1::4, :-1], W=np.s_[3::4, 1:]),
            {"slip": 0.2, "gamma": 0.99, **ONLY_THE_GOAL_PAYS},
            3,
        ),
        (["aS" + "." * 2000 + "G"], {"legend": {"a": -1000}}, 3),
    ],
)
def test_large_grids_take_few_solves(cells, options, most_solves, monkeypatch):
    solves, solve = [], solvers._solve_quickly
    monkeypatch.setattr(solvers, "_solve_quickly", lambda *problem: solves.append(1) or solve(*problem))
    monkeypatch.delattr(solvers, "_eliminate_sparse")
    grid = envs.gridworld(cells, **options)
    values = exact.optimal_values(grid)
    np.testing.assert_allclose(backed_up(grid, values, grid.gamma).max(axis=1), values, rtol=1e-10)
    assert 1 <= len(solves) <= most_solves


def test_long_episodes_are_refined_without_elimination(monkeypatch):
    monkeypatch.delattr(solvers, "_eliminate_sparse")
    walk = envs.random_walk(99_999)  # 2.5 · 10⁹ steps
    position = np.arange(1, 100_000)
    np.testing.assert_allclose(exact.state_values(walk), position / 1e5, rtol=1e-11)
    tent = np.minimum(position, position[::-1])
    np.testing.assert_allclose(exact.state_distribution(walk), tent / tent.sum(), rtol=1e-11)
