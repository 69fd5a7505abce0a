"""Grids, columns and fingerprints. Nothing here simulates."""

import itertools
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxtd.checks import InputError
from jaxtd.envs import TaskFamily, gridworld, random_walk
from jaxtd.learners import TDLambda
from jaxtd.metrics.errors import RMSE
from jaxtd.study import Study, fixed, grid, limits, log_uniform, uniform
from jaxtd.study.design import Design
from jaxtd.study.hosts import share
from jaxtd.study.own_code import identify_code
from jaxtd.study.specification import identity_of


class Misnamed(RMSE):
    name = "error/2"


def rows(learner, env="random_walk"):
    design = Design(env, learner)
    columns = [design.columns[name].tolist() for name in ["learner", *design.parameters]]
    return list(design.parameters), [
        tuple(None if v != v else v for v in row) for row in zip(*columns, strict=True)
    ]


def test_axes_multiply_and_build_the_parts_that_their_rows_name():
    learners = grid(TDLambda, trace=("accumulating", "replacing"), lam=np.array([0.0, 0.5]), alpha=0.3)
    expected = list(itertools.product(["accumulating", "replacing"], [0.0, 0.5]))
    assert rows(learners) == (["trace", "lam"], [("td_lambda", *pair) for pair in expected])
    built = Design("random_walk", learners).settings
    assert [(s.learner.trace, s.learner.lam, s.learner.alpha) for s in built] == [(*p, 0.3) for p in expected]
    assert len({id(setting.env) for setting in built}) == 1


def test_a_parameter_applies_to_the_names_that_have_it():
    assert rows(grid(["td0", "td_lambda"], lam=[0.4, 0.8]))[1] == [
        ("td0", None),
        ("td_lambda", 0.4),
        ("td_lambda", 0.8),
    ]
    with pytest.raises(InputError, match="unknown key 'lam' for td0 or mc"):
        rows(grid(["td0", "mc"], lam=[0.4]))


def test_a_list_mixes_numbers_names_and_grids():
    assert rows(grid("td0", alpha=[0.1, "1/n", grid("linear", duration=[10, 20])])) == (
        ["alpha", "duration"],
        [("td0", "0.1", None), ("td0", "1/n", None), ("td0", "linear", 10), ("td0", "linear", 20)],
    )


@pytest.mark.parametrize(
    ("learners", "expected"),
    [
        ([grid("td_lambda", lam=0.4), grid("td_lambda", lam=0.8)], (["lam"], [0.4, 0.8])),
        ([TDLambda(lam=0.4), TDLambda(lam=0.8)], (["lam"], [0.4, 0.8])),
        ([grid("mc"), grid("mc", visit="first")], (["visit"], ["every", "first"])),
        ([grid("td0"), grid("td0", gamma=0.5)], (["gamma"], [None, 0.5])),
        (
            grid("td0", values=[grid("fourier", order=2), grid("fourier", order=3)]),
            (["values", "order"], [2, 3]),
        ),
    ],
)
def test_fixed_parameters_that_tell_rows_apart_get_a_column(learners, expected):
    names, found = rows(learners)
    assert (names, [row[-1] for row in found]) == expected


def test_different_learners_need_no_column_for_their_fixed_parameters():
    assert rows([grid("td0", alpha=0.5), grid("mc", alpha=0.1)]) == ([], [("td0",), ("mc",)])


def test_a_default_that_a_learner_sets_aside_is_not_shown():
    names, found = rows([grid("sarsa", epsilon=[0.2]), grid("sarsa", policy="softmax")], "cliff_walking")
    assert [row[1 + names.index("epsilon")] for row in found] == [0.2, None]


def test_labels_name_rows_and_keep_learners_apart():
    learners = [grid(["td0", "mc"], label="slow", alpha=0.01), grid("td0", label="TD", alpha=0.01)]
    assert [row[0] for row in rows(learners)[1]] == ["slow td0", "slow mc", "TD"]
    study = Study("random_walk", learners, seeds=1, episodes=1).definition
    assert len(set(identity_of(study, identify_code(study.design.settings, ())).fingerprints)) == 3


def test_a_label_that_is_another_learners_name_does_not_merge_the_two():
    assert rows([grid("td0", label="mc"), grid("mc")])[1] == [("mc td0",), ("mc",)]


def test_a_part_inside_a_learner_takes_a_label():
    values = [grid("fourier", "waves", order=2), grid(["table", "polynomial"], "plain")]
    found = [row[1] for row in rows(grid("td0", values=values))[1]]
    assert found == ["waves", "plain table", "plain polynomial"]


@pytest.mark.parametrize(
    ("envs", "learners"),
    [
        ([lambda: random_walk(5), lambda: random_walk(7)], ["td0"]),
        (["random_walk"], [partial(lambda lam: TDLambda(lam=lam), lam) for lam in (0.1, 0.2)]),
        (["random_walk"], [type("Mine", (TDLambda,), {}) for _ in range(2)]),
    ],
)
def test_different_parts_under_one_name_are_not_taken_for_repeats(envs, learners):
    with pytest.raises(InputError, match="give each its own label"):
        rows(learners, envs)
    labelled = ([grid(part, str(i)) for i, part in enumerate(parts)] for parts in (learners, envs))
    assert len(rows(*labelled)[1]) == 2
    assert len(rows(learners[:1] * 2, envs[:1] * 2)[1]) == 1


def test_a_swept_legend_has_a_column_for_each_symbol_that_netcdf_can_hold():
    envs = grid("gridworld", map="S./", legend=[{"/": 1.0}, {"/": 2.0}])
    assert rows("sarsa", envs) == (["legend_slash"], [("sarsa", 1), ("sarsa", 2)])


def test_clashing_names_get_their_owners_in_front():
    schedule = grid("linear", start=[0.5, 0.9])
    names, _ = rows(
        grid("sarsa", alpha=schedule, epsilon=schedule, gamma=[0.9]), grid("gridworld", gamma=[0.8])
    )
    assert names == ["env_gamma", "alpha_start", "epsilon_start", "gamma"]


def test_overlapping_ranges_run_each_setting_once():
    coarse, fine = np.linspace(0.1, 1, 10), np.linspace(0.1, 1, 19)
    assert len(rows([grid("td0", alpha=coarse), grid("td0", alpha=fine)])[1]) == 19
    old, new = (set(Design("random_walk", grid("td0", alpha=axis)).fingerprints) for axis in (coarse, fine))
    assert old < new


def test_a_geometric_range_gives_whole_numbers():
    assert [row[1] for row in rows(grid("n_step_td", n=np.geomspace(1, 512, 10)))[1]] == [
        2**k for k in range(10)
    ]


def test_a_grid_varies_an_object():
    built = Design("random_walk", grid(TDLambda(lam=0.3), alpha=[0.1, 0.2])).settings
    assert [(s.learner.lam, s.learner.alpha) for s in built] == [(0.3, 0.1), (0.3, 0.2)]


def test_environments_are_swept_by_name_parameter_and_policy():
    envs = grid(["random_walk", "cliff_walking"], states=[3, 5])
    assert rows("td0", envs)[1] == [
        ("td0", "random_walk", 3),
        ("td0", "random_walk", 5),
        ("td0", "cliff_walking", None),
    ]
    assert len(set(rows("td0", [random_walk(states=3), random_walk(states=5)])[1])) == 2
    cliffs = Design(grid("cliff_walking", policy="optimal", policy_epsilon=[0.0, 0.2]), "td0").settings
    assert [s.env.target_policy.min() for s in cliffs] == pytest.approx([0, 0.05])
    assert rows("sarsa", grid("windy_gridworld", stochastic_wind=[False, True]))[1][1] == ("sarsa", "true")


@pytest.mark.parametrize("matrix", [np.eye(5), fixed(np.eye(5).tolist())])
def test_a_matrix_is_one_value(matrix):
    (setting,) = Design("random_walk", grid("td0", values=grid("features", matrix=matrix))).settings
    np.testing.assert_array_equal(setting.learner.values.matrix, np.eye(5))


def test_random_draws_follow_their_distributions():
    ranges = {"alpha": log_uniform(1e-4, 1), "gamma": uniform(0.5, 1), "n": uniform(1, 4, whole=True)}
    design = Design("random_walk", grid("n_step_td", **ranges, samples=2000))
    alpha, gamma, n = (design.columns[name] for name in ranges)
    quartiles = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(np.quantile(np.log10(alpha), quartiles), [-4, -3, -2, -1, 0], atol=0.15)
    np.testing.assert_allclose(np.quantile(gamma, quartiles), np.linspace(0.5, 1, 5), atol=0.02)
    np.testing.assert_allclose(np.bincount(n.astype(int)) / 2000, [0, 0.25, 0.25, 0.25, 0.25], atol=0.04)
    assert abs(np.corrcoef(np.log(alpha), gamma)[0, 1]) < 0.08
    assert design.random_parameters == list(ranges)


def test_more_samples_keep_the_earlier_draws_and_another_seed_does_not():
    def draws(**sampling):
        return rows(grid("td_lambda", alpha=uniform(0, 1), lam=[0.1, 0.2], **sampling))[1]

    assert draws(samples=8)[:6] == draws(samples=3)
    assert not set(draws(samples=3, sample_seed=1)) & set(draws(samples=3))


@pytest.mark.parametrize(
    ("learner", "run", "message"),
    [
        (grid("td_lambda", alpha=range(10**15)), {}, "more than the limit"),
        (grid("td_lambda", alpha=range(1000), lam=range(1000)), {}, "multiply to 1,000,000 settings"),
        (grid("td_lambda", alpha=range(400), lam=range(400)), {"seeds": 2**31}, "of memory"),
        (
            grid("td0", values=grid("mlp", width=900, depth=2)),
            {"seeds": 10**7, "keep": "weights"},
            "of memory",
        ),
        (random_walk(), {}, "subclass of jaxtd's Learner"),
        ("td0", {"metrics": [Misnamed]}, "may hold only letters"),
        ([], {}, "at least one learner"),
    ],
)
def test_impossible_studies_are_refused(learner, run, message):
    with pytest.raises(InputError, match=message):
        Study("random_walk", learner, **{"seeds": 1, "episodes": 1} | run)


def test_many_large_tasks_are_refused_before_most_are_built(monkeypatch):
    built = []

    def task(seed):
        built.append(seed)
        return random_walk(states=1001)

    monkeypatch.setattr(limits, "available_memory", lambda: 10**7)
    with pytest.raises(InputError, match="the tables of 1,000 tasks need about"):
        Study(grid(task, seed=range(1000)), "td0", seeds=1, episodes=1)
    assert len(built) < 10


@pytest.mark.parametrize("label", ["TD\N{NO-BREAK SPACE}0", "\U0001f469\N{ZERO WIDTH JOINER}\U0001f52c"])
def test_a_label_is_any_one_line_of_text(label):
    assert rows(grid("td0", label))[1] == [(label,)]
    with pytest.raises(InputError, match="one line"):
        grid("td0", f"{label}\nand more")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(1, 400), st.integers(1, 6), st.floats(0, 1))
def test_hosts_divide_the_work_exactly_and_evenly(rows, seeds, hosts, density):
    todo = np.random.default_rng(0).random((rows, seeds)) < density
    shares = np.array([share(todo, index, hosts) for index in range(hosts)])
    np.testing.assert_array_equal(shares.sum(axis=0), todo)
    assert shares.sum(axis=(1, 2)).max() <= todo.sum() / hosts + max(rows, seeds)


def test_a_paused_block_goes_to_one_host_whole():
    paused = [SimpleNamespace(settings=[0, 1], seeds=seeds) for seeds in ([0, 7], [1, 6])]
    first, second = (share(np.ones((2, 8), bool), index, 2, paused) for index in range(2))
    assert (first != second).all()
    assert first[:, [0, 7]].all()
    assert second[:, [1, 6]].all()


@pytest.mark.parametrize(
    ("axis", "learner"),
    [({"policy_epsilon": [0.1, 0.5]}, "sarsa"), ({"behaviour": ["uniform", "optimal"]}, "td0")],
)
def test_a_key_that_no_learner_reads_is_refused(axis, learner):
    tasks = grid("cliff_walking", policy="optimal", **axis)
    with pytest.raises(InputError, match="learners read"):
        Study(tasks, learner, seeds=1, episodes=1).run()
    assert Design(tasks, [learner, "off_policy_td0"]).check_keys_are_read() is None
    own = grid(lambda interest: random_walk(), interest=[0.01, 0.5])
    assert Design(own, "sarsa").check_keys_are_read() is None


def test_a_familys_default_score_suits_every_task_that_it_draws():
    class Prizes(TaskFamily):
        def draw(self, seed):
            return gridworld("+S..$", step_reward=0, legend={"+": 1, "$": 10 if seed == 2 else 1})

    def ranked_by(seeds):
        return Study(Prizes(), "sarsa", seeds=seeds, episodes=1).definition.rankings[0]["metrics"][0]

    assert (ranked_by(2), ranked_by(3)) == ("episode_length", "episode_return")
