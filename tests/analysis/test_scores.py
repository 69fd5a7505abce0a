"""Which number a run scores, which metric ranks, and which scores may be set against each other."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from synthetic_results import grid, results, together, vectors

from jaxtd import analysis
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")
CURVES = np.random.default_rng(0).normal(size=(3, 12, 40)).astype(np.float32)


def means(dataset, statistic=None):
    return analysis.confidence_interval(dataset, statistic=statistic).mean.values


def with_bases(dataset, *bases):
    return dataset.assign(rmse_basis=("setting", [json.dumps(basis) for basis in bases]))


@pytest.mark.parametrize("source", ["rmse_tenths", "rmse_curve"])
@pytest.mark.parametrize(
    ("statistic", "records"),
    [("last 10%", slice(36, 40)), ("first 30%", slice(12)), ("last 100%", slice(40))],
)
def test_a_share_of_the_run_comes_from_tenths_or_curves(source, statistic, records):
    dataset = results([grid(n=[1, 2, 3])], CURVES, keep_curves=True)
    dataset = dataset.drop_vars({"rmse_tenths", "rmse_curve"} - {source})
    expected = CURVES[..., records].mean(axis=(1, 2))
    np.testing.assert_allclose(means(dataset, statistic), expected, atol=1e-6)
    assert analysis.best_settings(dataset, statistic=statistic)[0].setting == expected.argmin()
    found = analysis.compare(dataset, {"n": 1}, {"n": 2}, statistic=statistic)
    assert found.difference == pytest.approx(expected[0] - expected[1], abs=1e-6)
    assert analysis.closing_table(dataset, statistic=statistic).startswith(f"Best {statistic} rmse")


def test_a_record_counts_by_its_overlap_with_the_share():
    dataset = results([grid()], np.tile([1.0, 2, 4, 8], (1, 2, 1)), keep_curves=True)
    assert means(dataset, "last 30%") == pytest.approx((8 * 25 + 4 * 5) / 30)


def test_any_function_of_a_run_is_a_statistic_if_curves_are_kept():
    dataset = results([grid(n=[1, 2, 3])], CURVES, keep_curves=True)
    np.testing.assert_allclose(means(dataset, np.max), CURVES.max(axis=2).mean(axis=1), rtol=1e-6)
    with pytest.raises(InputError, match="one number"):
        means(dataset, np.sort)
    with pytest.raises(InputError, match=r"keep = \[.curves.\]"):
        means(dataset.drop_vars("rmse_curve"), np.max)
    with pytest.raises(InputError, match="whole tenths"):
        means(dataset, "last 15%")


@pytest.mark.parametrize(("first", "last"), [(37, 40), (1, 12), (7, 21), (40, 40)])
def test_a_slice_of_time_is_honoured(first, last):
    dataset = results([grid(n=[1, 2, 3])], CURVES, keep_curves=True).sel(episode=slice(first, last))
    window = CURVES[..., first - 1 : last]
    np.testing.assert_allclose(means(dataset), window.mean(axis=(1, 2)), atol=1e-6)
    table = analysis.summary(dataset)
    np.testing.assert_allclose(table["rmse_mean"], window.mean(axis=(1, 2)), atol=1e-6)
    np.testing.assert_allclose(table["rmse_final_mean"], window[..., -1].mean(axis=1), atol=1e-6)


def test_without_curves_a_slice_is_honoured_in_whole_tenths_and_otherwise_refused():
    dataset = results([grid(n=[1, 2, 3])], CURVES)
    np.testing.assert_allclose(
        means(dataset.sel(episode=slice(37, None))), means(dataset, "last 10%"), atol=1e-6
    )
    functions = analysis.best_settings, analysis.summary, analysis.closing_table, analysis.task_table
    for part in slice(35, None), slice(None, None, 2):
        for function in (*functions, lambda part: analysis.compare(part, {"n": 1}, {"n": 2})):
            with pytest.raises(InputError, match="slice of episodes"):
                function(dataset.isel(episode=part))
    with pytest.raises(InputError, match="no episode dimension"):
        means(dataset.sel(episode=5))


def test_a_band_over_some_of_the_seeds_is_theirs_or_refused():
    dataset = results([grid(n=[1, 2, 3])], CURVES, keep_curves=True).isel(seed=slice(6))
    expected = analysis.confidence_band(results([grid(n=[1, 2, 3])], CURVES[:, :6]))
    np.testing.assert_allclose(analysis.confidence_band(dataset), expected, atol=1e-6)
    with pytest.raises(InputError, match="some of the seeds"):
        analysis.confidence_band(dataset.drop_vars("rmse_curve"))


def maze(returns, lengths, table=None, **options):
    table = [table or grid(alpha=[0, 0.1, 0.5])]
    returns, lengths = (np.repeat(np.array(each, float)[:, None], 4, axis=1) for each in (returns, lengths))
    return together(
        results(table, returns, metric="episode_return", better="higher", **options),
        results(table, lengths, metric="episode_length", **options),
    )


def test_a_metric_on_which_all_settings_tie_gives_way_to_the_next():
    dataset = maze([1, 1, 1], [867, 59, 70])
    assert analysis.best_settings(dataset)[0].parameters["alpha"] == 0.1
    assert analysis.compare(dataset, {"alpha": 0}, {"alpha": 0.1}).difference == 808
    assert means(dataset).tolist() == [867, 59, 70]
    text = analysis.closing_table(dataset)
    assert text.startswith("Best average episode_length")
    assert "the same episode_return" in text
    assert "(edge)" not in text + analysis.closing_table(dataset, "episode_return")


def test_the_next_metric_parts_settings_that_share_first_place():
    (best,) = analysis.best_settings(maze([1, 1, 0], [867, 59, 3]))
    assert (best.metric, best.setting, best.held_out_setting) == ("episode_return", 1, 1)


def test_each_task_is_ranked_by_its_own_first_metric():
    dataset = maze([1, 1, 0.2, 0.7], [867, 59, 5, 9], grid(env=["maze", "lake"], n=[1, 2]), env=["env"])
    table = analysis.best_table(dataset)
    assert table[["metric", "n"]].to_numpy().tolist() == [["episode_length", 2], ["episode_return", 2]]


@pytest.mark.parametrize("bases", [({"gamma": 0.5}, {"gamma": 1}), ({"weighting": "a"}, {"weighting": "b"})])
def test_scores_against_different_references_are_shown_and_never_compared(bases):
    dataset = with_bases(results([grid("a"), grid("b")], CURVES[:2] + np.array([[[0]], [[5]]])), *bases)
    ((name, value),) = bases[0].items()
    with pytest.raises(InputError, match=f"different references here .{name}={value}"):
        analysis.compare(dataset, {"learner": "a"}, {"learner": "b"})
    with pytest.raises(InputError, match="different references"):
        analysis.task_table(dataset)
    assert f"a ({name}={value})" in analysis.closing_table(dataset)
    assert analysis.best_table(dataset)["top"].all()
    assert analysis.summary(dataset)[name][0] == value
    assert analysis.select(dataset, {name: value}).sizes["setting"] == 1


def test_a_discount_that_sets_the_reference_is_not_tuned():
    dataset = results([grid(gamma=[0.5, 1], n=[1, 2])], np.tile([[1.0], [2], [4], [3]], 4))
    dataset = with_bases(dataset, *({"gamma": gamma} for gamma in dataset["gamma"].values))
    assert [best.setting for best in analysis.best_settings(dataset)] == [0, 3]
    with pytest.raises(InputError, match="same gamma"):
        analysis.compare(dataset, {"n": 1}, {"n": 2})


def test_a_result_stands_for_its_dataset_and_an_unfinished_one_says_so():
    dataset = results([grid("a"), grid("b"), grid("c")], CURVES).assign_attrs(unfinished="true")
    result, sides = SimpleNamespace(dataset=dataset), ({"learner": "a"}, {"learner": "b"})
    tables = [analysis.best_table(result), analysis.task_table(result)]
    texts = [analysis.closing_table(result), *map(analysis.format_table, tables)]
    texts += [analysis.compare(result, *sides), analysis.compare_across_tasks(result, *sides)]
    assert all("unfinished" in repr(text) for text in texts)
    assert all(table["unfinished"].all() for table in [*tables, analysis.summary(result)])
    with pytest.raises(InputError, match="not this str"):
        analysis.summary("results")


def test_a_vector_metric_is_left_out_of_rankings_and_the_summary():
    scalar = results([grid(n=range(3))], CURVES)
    both = together(vectors(CURVES[..., None]), scalar)
    assert analysis.summary(both).equals(analysis.summary(scalar))
    assert analysis.closing_table(both) == analysis.closing_table(scalar)
    with pytest.raises(InputError, match="records a vector"):
        analysis.best_settings(both, "errors")
    assert analysis.closing_table(vectors(CURVES[..., None])).startswith("No recorded metric ranks")


def test_bias_and_variance_are_unbiased_with_few_seeds_and_add_up():
    errors = np.random.default_rng(0).normal([0, 1], 2, (2000, 3, 2, 2)).astype(np.float32)
    parts = analysis.bias_variance(vectors(errors))
    np.testing.assert_allclose(parts["mean_squared_error"], (errors**2).mean(axis=(1, 3)), rtol=1e-5)
    assert parts["squared_bias"].mean() == pytest.approx(0.5, abs=0.1)
    assert parts["variance"].mean() == pytest.approx(4, abs=0.15)
    shifted = analysis.bias_variance(vectors(errors + 3, "values"), "values", truth=[3, 3], by_state=True)
    np.testing.assert_allclose(shifted["squared_bias"].mean("values_axis0"), parts["squared_bias"], atol=1e-4)
    with pytest.raises(InputError, match="give truth"):
        analysis.bias_variance(vectors(errors, "values"), "values")
