"""A search finds what a full sweep finds, in a share of its runs, none made twice."""

import functools
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from synthetic_results import grid as synthetic_grid
from synthetic_results import results, together

import jaxtd
from jaxtd import InputError, analysis, grid
from jaxtd.analysis.standings import Standings
from jaxtd.cli import main
from jaxtd.study import halving

ALPHAS = np.linspace(0.1, 0.9, 9).round(2).tolist()


def search(losses, contests=None):
    """The winners on `losses` [candidate, seed], and how often each run was made."""
    candidates, seeds = losses.shape
    contests = contests or [np.arange(candidates)]
    begun, made = halving.opening_seeds(max(map(len, contests)), seeds), np.zeros(losses.shape, int)
    made[:, :begun] = 1

    def run(some, columns):
        made[some, columns.start : columns.stop] += 1

    def rank(some, count):
        assert made[some, :count].all()
        return np.nan_to_num(losses[some, :count].mean(axis=1), nan=np.inf)

    return halving.halve(contests, seeds, begun, run, rank), made


@pytest.mark.parametrize("candidates", [64, 128, 129, 500])
@pytest.mark.parametrize("seeds", [24, 30, 64, 100, 256, 1000])
def test_a_search_takes_under_an_eighth_of_the_runs(candidates, seeds):
    noise = np.random.default_rng(0).normal(0, 0.1, (candidates, seeds))
    (winner,), made = search(np.abs(np.arange(candidates) - 40)[:, None] + noise)
    assert (winner, made.max(), made[winner].sum()) == (40, 1, seeds)
    assert made.sum() + seeds <= 0.12 * made.size


@pytest.mark.parametrize("seeds", [1, 2, 5, 16])
@pytest.mark.parametrize("candidates", [1, 2, 3, 200])
def test_any_size_of_search_has_a_winner(candidates, seeds):
    winners, made = search(np.tile(-np.arange(candidates, dtype=float)[:, None], seeds))
    assert (winners, made.max()) == ([candidates - 1], 1)


def test_a_small_grid_beside_a_large_one_gets_as_many_seeds():
    losses = np.tile(np.arange(140.0)[:, None], 64)
    winners, made = search(losses, [np.arange(128), np.arange(128, 139), np.array([139])])
    assert winners == [0, 128, 139]
    assert made[[0, 1, 128, 129]].all()


@pytest.mark.parametrize(("failing", "winner"), [(1, 1), (20, 20), (128, None)])
def test_leaders_that_diverge_late_give_way_to_those_left_behind(failing, winner):
    losses = np.tile(np.arange(128.0)[:, None], 64)
    losses[:failing, -1] = np.nan
    losses[-1, 0] = np.nan
    winners, made = search(losses)
    assert (winners, made.max()) == ([winner], 1)


@pytest.fixture(scope="module")
def study():
    walks = grid("random_walk", left_reward=[0, -1])
    learners = [grid("td0", alpha=ALPHAS), grid("td0", "slow", alpha=[0.01, 0.02])]
    return jaxtd.Study(walks, learners, seeds=32, episodes=10, first_seed=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("search")


@pytest.fixture(scope="module")
def tuned(study, folder):
    return study.tune(folder, figures=False)


@pytest.fixture(scope="module")
def swept(study):
    return study.run()


def test_the_winners_are_the_full_sweeps_and_are_scored_on_fresh_seeds(tuned, swept, folder):
    assert [each.parameters for each in tuned.winners] == [
        b.parameters for b in analysis.best_settings(swept)
    ]
    saved = jaxtd.load_result(folder / "winners")
    assert saved.dataset["seed"].values.tolist() == list(range(37, 69))
    assert [each.score.mean for each in tuned.winners] == pytest.approx(saved.summary()["rmse_mean"].tolist())
    assert [(each.top, each.edges) for each in tuned.winners[:2]] == [
        (True, {}),
        (False, {"alpha": "highest"}),
    ]
    assert "alpha=0.02 (edge)" in str(tuned)
    assert f"{22 * 32 - tuned.runs} runs saved" in str(tuned)


def test_rounds_are_ordinary_results_that_hold_only_their_own_runs(tuned, swept, folder):
    made = Counter()
    for number in range(1, len(tuned.rounds) + 1):
        dataset = jaxtd.load_result(folder / f"round-{number}").dataset
        rows = [swept.dataset["description"].values.tolist().index(d) for d in dataset["description"].values]
        expected = swept.dataset["rmse_average"].sel(setting=rows, seed=dataset["seed"])
        np.testing.assert_allclose(dataset["rmse_average"], expected, rtol=1e-5)
        made.update((row, seed) for row in rows for seed in dataset["seed"].values.tolist())
        assert "alpha=" in analysis.closing_table(dataset)
    assert set(made.values()) == {1}
    assert len(made) + 4 * 32 == tuned.runs


def test_a_result_hands_back_a_settings_objects(tuned, swept, folder):
    winner = tuned.winners[2]
    for result in tuned, swept, jaxtd.load_result(folder / "winners"):
        env, learner = result.setting(winner.parameters)
        assert (learner.alpha, env.reward.min()) == (winner.parameters["alpha"], -1)
    assert (
        tuned.setting(3).learner.alpha == tuned.setting(learner="slow", left_reward=-1).learner.alpha == 0.02
    )
    with pytest.raises(InputError, match="2 settings match"):
        tuned.setting(learner="slow")


def test_an_interrupted_search_goes_on_and_another_search_is_refused(study, tuned, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for name in "winners", f"round-{len(tuned.rounds)}":
        shutil.rmtree(tmp_path / name)
    again = study.tune(tmp_path, figures=False)
    assert again.winners == tuned.winners
    assert [bool(each.throughput.runs) for each in again.rounds[-2:]] == [False, True]
    with pytest.raises(InputError, match="differs in its statistic"):
        study.tune(tmp_path, statistic="final")
    with pytest.raises(InputError, match="holds a search; name"):
        jaxtd.load_result(tmp_path)


def test_one_setting_can_serve_all_tasks(study, swept):
    tuned = study.tune(shared=True, normalise="none", statistic="last 20%")
    scores = analysis.confidence_interval(swept, statistic="last 20%").mean.values.reshape(2, -1)
    best = ALPHAS[scores.mean(axis=0)[:9].argmin()]
    assert [each.parameters["alpha"] for each in tuned.winners] == [best, 0.02] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rms"}, "rmse"),
        ({"statistic": np.max}, "curves"),
        ({"aggregate": "mode"}, "median"),
        ({"normalise": "range"}, "shared"),
    ],
)
def test_bad_options_are_refused_before_any_run(study, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        study.tune(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_the_command_tunes_a_study_file(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(f"""
        env = {{ name = "random_walk" }}
        learner = {{ name = "td0", alpha = {json.dumps([0.1, 0.2, 50])} }}
        run = {{ seeds = 12, episodes = 10 }}
    """)
    words = [str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--no-figures", "--no-progress"]
    assert main(["tune", *words, "--aggregate", "median"]) == 0
    assert "Tuned for median average rmse" in capsys.readouterr().out
    assert jaxtd.load_result(tmp_path / "out" / "winners").setting().learner.alpha == 0.2


@pytest.mark.parametrize("best", [0, 63])
def test_settings_that_tie_go_on_together_in_any_order(best):
    losses = np.tile(np.abs(np.arange(64.0) - best)[:, None], 32)
    losses[:, :2] = 0
    assert search(losses)[0] == [best]


def test_later_rounds_make_up_for_a_tie():
    losses = np.tile(np.minimum(np.arange(128.0), 40)[:, None], 64)
    (winner,), made = search(losses)
    assert (winner, made[:, :4].all()) == (0, True)
    assert made.sum() + 64 <= 0.12 * made.size


def test_a_tie_on_the_first_seed_neither_drops_settings_nor_changes_the_metric():
    returns = np.zeros((64, 32))
    returns[:, 1:] = np.arange(64)[:, None]
    parts = [
        results([synthetic_grid(n=range(64))], runs, metric=metric, better=better)
        for runs, metric, better in [
            (returns, "a", "higher"),
            (np.arange(64.0)[:, None] + 0 * returns, "b", "lower"),
        ]
    ]
    standings = Standings(together(*parts).isel(seed=[0]), 32, None, None, "mean", None)
    assert standings.criteria[0].ranking.metric == "a"
    assert np.ptp(standings.rank(np.arange(64), 1)) == 0


def test_a_search_knows_a_function_by_what_it_computes_and_draws_the_interval_asked_for(
    tmp_path, monkeypatch
):
    drawn = []
    monkeypatch.setattr("jaxtd.plot.save_figures", lambda *_, interval: drawn.append(interval) or [])
    study = jaxtd.Study("random_walk", grid("td0", alpha=[0.1, 0.3]), seeds=4, episodes=10, keep="curves")
    for _ in range(2):
        study.tune(tmp_path, statistic=functools.partial(np.max, axis=-1), interval="student")
    assert set(drawn) == {"student"}
    with pytest.raises(InputError, match="differs in its statistic"):
        study.tune(tmp_path, statistic=functools.partial(np.min, axis=-1))


def test_with_too_few_seeds_to_resample_a_sign_test_decides_a_tie():
    learners = [grid("td0", "good", alpha=0.4), grid("td0", "idle", alpha=0.0)]
    tuned = jaxtd.Study("random_walk", learners, seeds=9, episodes=10).tune(aggregate="median")
    assert [winner.top for winner in tuned.winners] == [True, False]
