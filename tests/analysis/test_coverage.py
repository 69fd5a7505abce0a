"""Intervals hold their level on skewed scores, or say that the seeds are too few."""

import numpy as np
import pytest
from scipy import stats
from synthetic_results import grid, results

import jaxtd
from jaxtd import analysis

GROUPS = 400
NEARLY_95 = 0.95 - 3 * np.sqrt(0.95 * 0.05 / GROUPS)


@pytest.fixture(scope="module")
def cliff():
    """Returns [seed, episode] of SARSA, whose last episode is a fall about one time in thirty."""
    learner = jaxtd.learners.Sarsa(alpha=0.5)
    result = jaxtd.sweep("cliff_walking", learner, seeds=1200, episodes=200, keep="curves")
    return result.dataset["episode_return_curve"].values[0]


@pytest.fixture(scope="module")
def stuck_now_and_then():
    """The same under a budget in steps, where a long episode counts for each of its steps."""
    learner = jaxtd.learners.Sarsa(alpha=0.5, gamma=0.99)
    budget = {"steps": 20_000, "record_every": 2000, "metrics": "episode_return"}
    result = jaxtd.sweep("cliff_walking", learner, seeds=900, keep="curves", **budget)
    return result.dataset["episode_return_curve"].values[0]


def in_groups(curves, seeds):
    """Results in which each setting is another sample of the same runs."""
    picks = np.random.default_rng(0).integers(len(curves), size=(GROUPS, seeds))
    return results([grid(n=range(GROUPS))], curves[picks], better="higher")


def covers(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@pytest.mark.parametrize("seeds", [10, 30])
def test_intervals_and_bands_cover_the_cliffs_returns(cliff, seeds):
    dataset, curve = in_groups(cliff, seeds), cliff.mean(axis=0, dtype=float)
    students = stats.ttest_1samp(dataset["rmse_final"].values, 0, axis=1).confidence_interval()
    assert covers(students, curve[-1]) < 0.9
    for statistic, truth in ("final", curve[-1]), ("last 10%", curve[-20:].mean()), ("average", curve.mean()):
        assert covers(analysis.confidence_interval(dataset, statistic=statistic), truth) > NEARLY_95
    assert covers(analysis.confidence_band(dataset), curve) > 0.94
    _, low, high = analysis.confidence_interval(dataset, statistic="final")
    assert np.median(high - low) < 6 * cliff[:, -1].std() / np.sqrt(seeds)


@pytest.mark.parametrize("seeds", [10, 30])
def test_intervals_allow_for_an_agent_that_is_stuck_now_and_then(seeds, stuck_now_and_then):
    dataset = in_groups(stuck_now_and_then, seeds)
    truth = stuck_now_and_then.mean(dtype=float)
    students = stats.ttest_1samp(dataset["rmse_average"].values, 0, axis=1).confidence_interval()
    assert covers(students, truth) < 0.9 < NEARLY_95 < covers(analysis.confidence_interval(dataset), truth)


def test_comparisons_ties_and_held_out_scores_allow_for_falls_that_were_not_seen(cliff):
    # The rival never falls, and is slightly better on average. Seeds with no fall make it look far worse.
    truth, trials = cliff[:, -1].mean(dtype=float), 60
    steady = np.random.default_rng(0).normal(truth + 0.1, 0.1, (trials, 20, cliff.shape[1]))
    curves = np.stack([cliff[: 20 * trials].reshape(steady.shape), steady], axis=1)
    dataset = results([grid(trial=range(trials), kind=["a", "b"])], np.vstack(curves), better="higher")
    bests = analysis.best_settings(dataset, statistic="final", by="trial")
    assert np.mean([best.settings[1] in [best.setting, *best.ties] for best in bests]) > 0.9
    held_out = [covers(best.held_out, truth + 0.1 * (best.held_out_setting % 2)) for best in bests]
    assert np.mean(held_out) > 0.88
    pairs = [dataset.isel(setting=best.settings) for best in bests]
    found = [analysis.compare(pair, {"kind": "b"}, {"kind": "a"}, statistic="final") for pair in pairs]
    assert np.mean([covers(one, 0.1) for one in found]) > 0.9
    assert [one.p_value > 0.05 for one in found] == [covers(one, 0) == 1 for one in found]


def test_smooth_curves_keep_students_interval():
    curves = np.random.default_rng(0).normal(size=(10, 100)).cumsum(axis=1) * np.geomspace(1, 0.01, 100)
    dataset = results([grid()], curves[None])
    expected = stats.ttest_1samp(curves[:, -1], 0).confidence_interval()
    np.testing.assert_allclose(
        np.ravel(analysis.confidence_interval(dataset, statistic="final")[1:]), expected, 1e-5
    )


def test_runs_that_agree_by_luck_are_too_few_and_runs_that_must_agree_are_enough():
    curves = np.zeros((3, 10, 200))
    curves[0, :, :20], curves[1, 0] = np.arange(10)[:, None], 1
    dataset = results([grid(n=[1, 2, 3])], curves)
    assert np.isnan(analysis.confidence_interval(dataset, statistic="final").low).values.tolist() == [1, 1, 0]
    assert np.isnan(analysis.confidence_band(dataset).low[[0, 2], -1]).values.tolist() == [1, 0]
    assert "too few seeds" in str(analysis.compare(dataset, {"n": 1}, {"n": 2}, statistic="final"))
    assert "too few seeds" in analysis.closing_table(dataset.isel(setting=[0]), statistic="final")


@pytest.mark.parametrize(
    ("aggregate", "estimate"), [("median", np.median), ("iqm", lambda x: stats.trim_mean(x, 0.25))]
)
def test_medians_and_interquartile_means_have_intervals_that_cover(aggregate, estimate):
    runs = np.random.default_rng(0).exponential(size=(300, 12)).astype(np.float32)
    dataset = results([grid(n=range(300))], runs)
    interval = analysis.confidence_interval(dataset, aggregate=aggregate)
    np.testing.assert_allclose(interval.mean, list(map(estimate, runs)), rtol=1e-6)
    assert 0.92 < covers(interval, estimate(stats.expon.ppf(np.linspace(0, 1, 10_001)[1:-1]))) < 0.99
    few = analysis.confidence_interval(dataset.isel(seed=slice(9)), aggregate=aggregate)
    assert few.low.isnull().all()
