"""Intervals, comparisons and the best setting, against SciPy and by simulation."""

import json

import numpy as np
import pytest
from scipy import stats
from synthetic_results import grid, results, together

from jaxtd import analysis
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def exact(*means, seeds=4):
    return np.repeat(np.array(means, float)[:, None], seeds, axis=1)


def assert_share(events, expected):
    """The events' frequency is within three standard errors of `expected`."""
    assert np.mean(events) == pytest.approx(
        expected, abs=3 * np.sqrt(expected * (1 - expected) / np.size(events))
    )


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_confidence_intervals_cover_the_true_mean_even_with_four_seeds(confidence):
    dataset = results([grid(n=range(4000))], 3 + normal(4000, 4, 2))
    for bounds in (analysis.confidence_interval, analysis.confidence_band):
        _, low, high = bounds(dataset, confidence=confidence, interval="student")
        assert_share((low < 3) & (high > 3), confidence)
        _, low, high = bounds(dataset, confidence=confidence)
        assert np.mean((low < 3) & (high > 3)) == pytest.approx(confidence, abs=0.03)


def test_students_interval_can_be_asked_for_and_keeps_its_labels():
    dataset = results([grid(alpha=[0.1, 0.2])], normal(2, 7))
    interval = analysis.confidence_interval(dataset, interval="student")
    expected = stats.ttest_1samp(
        dataset["rmse_average"].values.astype(float), 0, axis=1
    ).confidence_interval()
    np.testing.assert_allclose(interval[1:], expected)
    assert interval.low["alpha"].values.tolist() == [0.1, 0.2]


@pytest.mark.parametrize(("interval", "name"), [("adjusted", "skew-adjusted t"), ("student", "Student's t")])
def test_every_output_names_its_interval(interval, name):
    dataset, sides = results([grid("a"), grid("b")], normal(2, 12)), ({"learner": "a"}, {"learner": "b"})
    tables = [make(dataset, interval=interval) for make in (analysis.best_table, analysis.task_table)]
    texts = [analysis.closing_table(dataset, interval=interval), *map(analysis.format_table, tables)]
    texts += [
        f(dataset, *sides, interval=interval) for f in (analysis.compare, analysis.compare_across_tasks)
    ]
    texts += [
        f(dataset, interval=interval).low.method
        for f in (analysis.confidence_interval, analysis.confidence_band)
    ]
    assert all(name in " ".join(str(text).split()) for text in texts)
    assert "bootstrap" in analysis.best_table(dataset, aggregate="median")["interval"][0]
    with pytest.raises(InputError, match="for a mean"):
        analysis.best_table(dataset, aggregate="median", interval="student")


def test_tolerance_bands_hold_their_share_of_a_skewed_distribution_and_no_more():
    curves = np.random.default_rng(0).exponential(size=(2, 200, 2000))
    _, low, high = analysis.tolerance_band(results([grid(n=[1, 2])], curves, keep_curves=True))
    # Six runs in from each end is the narrowest band that reaches 95%.
    confidence, narrower = stats.beta.sf(0.9, [189, 187], [12, 14])
    assert narrower < 0.95 <= confidence
    assert_share(stats.expon.cdf(high) - stats.expon.cdf(low) >= 0.9, confidence)


def test_tolerance_bands_need_curves_and_enough_seeds():
    curves = normal(1, 46, 2)
    curves[0, 5, 1] = np.nan
    dataset = results([grid()], curves, keep_curves=True)
    np.testing.assert_allclose(analysis.tolerance_band(dataset).low, [[curves[0, :, 0].min(), np.nan]], 1e-6)
    with pytest.raises(InputError, match="run 46 or more"):
        analysis.tolerance_band(dataset.isel(seed=slice(45)))
    with pytest.raises(InputError, match=r"keep = \[.curves.\]"):
        analysis.tolerance_band(dataset.drop_vars("rmse_curve"))


def test_compare_is_a_paired_t_test():
    runs = normal(2, 20) + 100 * np.arange(20) + [[2], [0]]
    dataset = results([grid("a"), grid("b")], runs)
    found = analysis.compare(dataset, {"learner": "a"}, {"learner": "b"}, confidence=0.9, interval="student")
    expected = stats.ttest_rel(*dataset["rmse_average"].values.astype(float))
    np.testing.assert_allclose([found.low, found.high], expected.confidence_interval(0.9))
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.low > 0
    adjusted = analysis.compare(dataset, {"learner": "a"}, {"learner": "b"}, confidence=0.9)
    assert (adjusted.p_value, adjusted.low) == (found.p_value, found.low)
    assert "(learner=a) minus (learner=b)" in str(found)


def test_compare_handles_differences_that_never_vary():
    dataset = results([grid(n=[1, 2, 3])], exact(1, 1, 2))
    assert analysis.compare(dataset, {"n": 1}, {"n": 2}).p_value == 1
    assert analysis.compare(dataset, {"n": 1}, {"n": 3}).p_value == 0


def test_a_larger_grid_gives_a_learner_no_advantage_in_a_comparison():
    dataset = results([grid("many", n=range(30)), grid("one")], normal(31, 2000))
    trials = [dataset.isel(seed=slice(start, start + 20)) for start in range(0, 2000, 20)]
    found = [analysis.compare(trial, {"learner": "many"}, {"learner": "one"}) for trial in trials]
    assert_share([one.low < 0 < one.high for one in found], 0.95)
    assert abs(np.mean([one.difference for one in found])) < 3 * np.sqrt(2 / 10 / 100)


def test_compare_refuses_what_it_cannot_pair():
    dataset = results([grid(states=[5, 7], n=[1, 2])], exact(1, 2, 3, np.nan), env=["states"])
    with pytest.raises(InputError, match="also give states"):
        analysis.compare(dataset, {"n": 1}, {"n": 2})
    with pytest.raises(InputError, match="diverged, missing"):
        analysis.compare(dataset, {"states": 7, "n": 1}, {"states": 7, "n": 2})
    with pytest.raises(InputError, match="several environments"):
        analysis.compare(dataset, {"states": 5, "n": 1}, {"states": 7, "n": 1})
    with pytest.raises(InputError, match="at least 3 seeds"):
        analysis.compare(dataset.isel(seed=[0, 1]), {"states": 5}, {"states": 5, "n": 1})


def tuned_many_times(true_means, seeds, trials=300):
    """Independent repeats of one tuning problem."""
    runs = np.tile(true_means, trials)[:, None] + normal(trials * len(true_means), seeds)
    choices = [f"choice {number}" for number in range(len(true_means))]
    return analysis.best_settings(results([grid(trial=range(trials), kind=choices)], runs), by=["trial"])


def test_held_out_seeds_remove_the_winners_bias():
    bests = tuned_many_times(np.zeros(20), seeds=16)
    # The least of 20 standard normal draws averages −1.867.
    assert np.mean([best.mean for best in bests]) == pytest.approx(-1.867 / 4, abs=0.03)
    assert abs(np.mean([best.held_out.mean for best in bests])) < 3 / np.sqrt(8 * len(bests))
    assert_share([best.held_out.low < 0 < best.held_out.high for best in bests], 0.95)


def test_the_truly_best_setting_is_rarely_ruled_out_and_poor_ones_always_are():
    bests = tuned_many_times([0, *[1e-3] * 28, 5], seeds=16)
    assert np.mean([best.settings[0] in [best.setting, *best.ties] for best in bests]) >= 0.95
    assert not any(best.settings[-1] in best.ties for best in bests)


def test_a_setting_with_exploding_runs_does_not_pass_for_a_tie():
    runs = 1 + 0.01 * normal(2, 40) + [[0], [0.5]]
    runs[1, :2] = 1e10, 1e30
    assert analysis.best_settings(results([grid(n=[1, 2])], runs))[0].ties == []


@pytest.mark.parametrize(("seeds", "tied"), [(3, True), (30, False)])
def test_a_few_runs_that_agree_by_luck_rule_out_no_rival(seeds, tied):
    curves = np.stack([normal(2, seeds), exact(0, 4, seeds=seeds)], axis=2)
    (best,) = analysis.best_settings(results([grid(n=[1, 2])], curves), statistic="final")
    assert best.ties == [1] * tied
    table = analysis.best_table(results([grid("a"), grid("b")], curves), statistic="final")
    assert table["top"].tolist() == [True, tied]


def test_ties_use_the_pairing_of_seeds():
    runs = 10 * np.arange(40) + np.tile([[0, 0], [-0.5, 0.6], [0.1, 0.2]], 20)
    (best,) = analysis.best_settings(results([grid(n=[1, 2, 3])], runs))
    assert (best.setting, best.ties) == (0, [1])


@pytest.mark.parametrize(("better", "sign"), [("lower", 1), ("higher", -1)])
def test_a_diverged_or_missing_run_bars_a_setting_from_being_best(better, sign):
    runs, diverged = exact(0, 1, 2, 3, 4), np.zeros((5, 4), bool)
    diverged[0, -1], runs[1, -1], runs[2, -1] = True, np.nan, -np.inf
    dataset = results([grid(n=range(5))], sign * runs, better=better, diverged=diverged)
    (best,) = analysis.best_settings(dataset)
    assert (best.setting, best.held_out_setting, best.ties) == (3, 3, [])
    assert best.parameters == {"learner": "td", "n": 3}
    assert "3 of 5 settings cannot be best" in analysis.closing_table(dataset)


@pytest.mark.parametrize(
    ("tables", "winner", "edges"),
    [
        ([grid(alpha=[0.1, 0.2, 0.3])], 1, {}),
        ([grid(alpha=[0.1, 0.2, 0.3])], 0, {"alpha": "lowest"}),
        ([grid(lam=[0, 0.5], n=[1, 2])], 0, {}),
        ([grid(lam=[0, 0.5], n=[1, 2])], 3, {"lam": "highest", "n": "highest"}),
        ([grid(alpha=[0.1, 0.2]), grid(alpha=[0.3, 0.4])], 1, {}),
        ([grid(lam=[0], alpha=[0.5, 1]), grid(lam=[1], alpha=[0.1, 0.2])], 3, {"alpha": "highest"}),
        ([grid(alpha=[0.1], trace=["a", "b"])], 0, {}),
        ([grid(alpha=["0.1", "0.2", "1/n"])], 1, {"alpha": "highest"}),
        ([grid(alpha=["0.1", "0.2", "1/n"])], 2, {}),
        ([grid(alpha_end=[0, 0.1], epsilon_start=[1, 0.5], beta=[0, 1])], 0, {}),
    ],
)
def test_a_best_value_at_the_grids_edge_is_flagged_unless_the_grid_cannot_grow(tables, winner, edges):
    dataset = results(tables, exact(*(np.arange(sum(map(len, tables))) != winner)))
    assert analysis.best_settings(dataset)[0].edges == edges
    assert analysis.closing_table(dataset).count(" (edge)") == len(edges) + bool(edges)


@pytest.mark.parametrize(("scheduled", "edges"), [("epsilon", {}), ("alpha", {"start": "highest"})])
def test_a_schedule_has_the_limits_of_its_parameter(scheduled, edges):
    paths = json.dumps({f"learner.{scheduled}.start": 1, f"learner.{scheduled}.end": 0})
    dataset = results([grid(start=[1, 0.5], end=[0, 0.1])], exact(1, 2, 3, 4))
    assert analysis.best_settings(dataset.assign(description=("setting", [paths] * 4)))[0].edges == edges


@pytest.mark.parametrize(("winner", "edges"), [(50, {}), (97, {"alpha": "highest", "beta": "lowest"})])
def test_the_edge_of_a_random_search_is_its_outer_draws(winner, edges):
    draws = [{"learner": "td", "alpha": draw / 100, "beta": 100 - draw} for draw in range(100)]
    dataset = results([draws], exact(*(np.arange(100) != winner)), random=["alpha", "beta"])
    assert analysis.best_settings(dataset)[0].edges == edges


def test_the_closing_table_has_a_row_for_each_learner_in_each_environment():
    tables = [grid(name, states=[5, 19], n=[1, 2, 4]) for name in ("a", "two\nlines")]
    runs = exact(2, 1, 2, 3, 4, 5, 7, 6, 7, *[np.nan] * 3)
    text = analysis.closing_table(results(tables, runs, diverged=np.isnan(runs), env=["states"]))
    assert [" ".join(line.split()) for line in text.splitlines()[2:6]] == [
        "states=5 a n=2 1 1 * 0 0",
        "states=19 a n=1 3 3 * 0 0",
        "states=5 two lines n=2 6 6 0 0",
        "states=19 two lines none - - - 12",
    ]
    assert text.endswith("Diverged runs: 12 of 48. Cut episodes: 0.")


def test_the_closing_table_says_when_half_the_seeds_choose_another_setting():
    text = analysis.closing_table(results([grid(kind=["a", "b"])], [[1, 1, 1, 1], [0, 0, 4, 6]]))
    assert "kind=a        1          5 +/- 13 †" in text
    assert "†: for another setting" in text


def test_a_closing_table_of_18_rows_fits_a_screen():
    tasks = ["Gridworld#96877e23", "Gridworld#0a1b2c3d", "cliff_walking"]
    tables = [grid(f"learner_{n}", env=tasks, alpha=np.linspace(0.1, 0.9, 9)) for n in range(6)]
    both = [results(tables, normal(162, 30), env=["env"], metric=name) for name in ("rmse", "other")]
    text = analysis.closing_table(both[0])
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 100
    assert "#" not in text + analysis.format_table(analysis.best_table(both[0]))
    assert "Gridworld 2" in text
    assert "also ranks by other" in analysis.closing_table(together(*both))
    assert "Best average other" in analysis.closing_table(together(*both), max_rows=None)


def test_a_held_out_score_has_as_many_digits_as_its_interval_needs():
    assert "-14.97650 +/- 0.00020" in analysis.closing_table(results([grid()], [[-14.9755, -14.9775] * 50]))


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_very_few_seeds_still_name_a_best_setting(seeds):
    assert "n=2" in analysis.closing_table(results([grid(n=[1, 2, 3])], exact(2, 1, 2, seeds=seeds)))


def test_settings_are_ranked_by_the_last_record_when_early_ones_are_missing():
    curves = np.stack([exact(np.nan, np.nan), exact(2, 1)], axis=2)
    text = analysis.closing_table(results([grid(kind=["a", "b"])], curves))
    assert text.startswith("Best final rmse")
    assert "kind=b" in text


def test_no_setting_is_named_best_where_all_score_alike():
    dataset = results([grid(alpha=[0.1, 0.2, 0.3])], np.tile(normal(1, 8), (3, 1)))
    text = analysis.closing_table(dataset)
    assert "alpha=" not in text
    assert "Every setting has the same rmse" in text
    assert analysis.best_table(dataset)["setting"].item() == "all score alike"


def test_a_metric_without_a_direction_ranks_nothing():
    dataset = results([grid(n=[1, 2])], exact(1, 2), better="none")
    assert analysis.closing_table(dataset).startswith("No recorded metric ranks")
    with pytest.raises(InputError, match="neither lower nor higher"):
        analysis.best_settings(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"confidence": 95}, "such as 0.95"), ({"metric": "rms"}, "'rmse'"), ({"statistic": "last"}, "final")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        analysis.confidence_interval(results([grid()], exact(1)), **options)


def test_infinite_early_records_are_ranked_by_the_last():
    curves = np.array([[[np.inf, 2.0]], [[np.inf, 1.0]], [[np.inf, np.inf]], [[np.inf, np.inf]]])
    table = analysis.closing_table(results([grid(n=[1, 2, 3, 4])], curves))
    assert "Best final rmse" in table
    assert "n=2" in table


def test_the_closing_table_says_why_runs_have_no_record():
    dataset = results([grid()], [[1.0, np.nan, np.nan]], diverged=[[False, False, True]])
    assert "1 runs have no record" in analysis.closing_table(dataset)
