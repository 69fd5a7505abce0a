"""Intervals hold their level on skewed scores, or say that the seeds are too few."""

import numpy as np
import pytest
from scipy import stats
from synthetic_results import grid, results

import jaxtd
from jaxtd import analysis
from jaxtd.analysis.scores import read_scores

GROUPS = 400
NEARLY_95 = 0.95 - 3 * np.sqrt(0.95 * 0.05 / GROUPS)


@pytest.fixture(scope="module")
def cliff():
    """Returns [seed, episode] of SARSA, whose last episode is a fall about one time in thirty."""
    learner = jaxtd.learners.Sarsa(alpha=0.5)
    result = jaxtd.sweep("cliff_walking", learner, seeds=1200, episodes=200, keep="curves")
    return result.dataset["episode_return_curve"].values[0]


@pytest.fixture(scope="module")
def nearly_greedy():
    """Returns [α, seed, record] in 2,000 steps, where Student's t is right."""
    learners = jaxtd.grid("sarsa", alpha=[0.9, 0.5], epsilon=0.001)
    result = jaxtd.sweep("cliff_walking", learners, seeds=600, steps=2000, keep="curves")
    return result.dataset["episode_return_curve"].values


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
    band = analysis.confidence_band(dataset)
    assert covers(band, curve) > 0.93
    assert (
        (band.high <= -13).mean()
        > 0.99
        > (analysis.confidence_band(dataset, interval="student").high <= -13).mean()
    )
    _, low, high = analysis.confidence_interval(dataset, statistic="final")
    assert np.median(high - low) < 5 * cliff[:, -1].std() / np.sqrt(seeds)


def test_where_students_t_is_right_its_power_and_width_are_kept(nearly_greedy):
    picks = np.random.default_rng(0).integers(600, size=(GROUPS, 10))
    curves = np.vstack(nearly_greedy[:, picks])
    dataset = results([grid(n=range(2 * GROUPS))], curves, better="higher")
    power, width = {}, {}
    for interval in "adjusted", "student":
        sample = read_scores(dataset, interval=interval).sample()
        power[interval] = np.mean([sample.difference(n, GROUPS + n, 0.95)[1] < 0.05 for n in range(GROUPS)])
        _, low, high = sample.interval(0.95)
        width[interval] = (high - low)[:GROUPS]
    assert power["adjusted"] == power["student"] > 0.2
    assert np.median(width["adjusted"] / width["student"]) < 1.2


@pytest.mark.parametrize("seeds", [10, 30])
def test_a_band_borrows_nothing_across_a_change(seeds):
    # A wall moves halfway. Runs are lost for a while, and then find the new path.
    rng = np.random.default_rng(0)
    lengths = 11 + rng.poisson(0.7, (100, seeds, 200)).astype(float)
    lengths[..., 100:130] += rng.exponential(400, (100, seeds, 30)) * 0.8 ** np.arange(30)
    dataset = results([grid(n=range(100))], lengths)
    band, students = (analysis.confidence_band(dataset, interval=way) for way in ("adjusted", "student"))
    before = analysis.confidence_band(dataset.sel(episode=slice(100)))
    np.testing.assert_allclose(band.high[:, :100], before.high)
    assert before.high.max() < 15
    ratio = ((band.high - band.low) / (students.high - students.low)).median("setting")
    assert ratio.max() < 1.1
    assert (band.high[:, 140:] < 15).mean() > 0.98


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


def test_smooth_curves_keep_students_band():
    curves = 1 + np.random.default_rng(0).normal(size=(10, 100)).cumsum(axis=1) / 100
    curves *= np.geomspace(1, 0.01, 100)
    expected = stats.ttest_1samp(curves, 0).confidence_interval()
    _, low, high = analysis.confidence_band(results([grid()], curves[None]))
    np.testing.assert_allclose([low[0], high[0]], expected, 1e-5)


def test_the_skew_adjustment_solves_its_score_equation():
    runs = np.random.default_rng(0).exponential(size=12).astype(np.float32).astype(float)
    mean, low, high = (bound.item() for bound in analysis.confidence_interval(results([grid()], [runs])))
    variance = runs.var(ddof=1) + (high - mean) * stats.moment(runs, 3) / stats.moment(runs, 2)
    assert (high - mean) / np.sqrt(variance / 12) == pytest.approx(stats.t.ppf(0.975, 11))
    assert low == pytest.approx(stats.ttest_1samp(runs, 0).confidence_interval().low)


def test_runs_that_agree_by_luck_are_too_few_and_runs_that_must_agree_are_enough():
    curves = np.zeros((3, 10, 200))
    curves[0, :, :20], curves[1, 0] = np.arange(10)[:, None], 1
    dataset = results([grid(n=[1, 2, 3])], curves)
    assert np.isnan(analysis.confidence_interval(dataset, statistic="final").low).values.tolist() == [1, 0, 0]
    assert np.isnan(analysis.confidence_band(dataset).low[[0, 2], -1]).values.tolist() == [1, 0]
    assert "too few seeds" in str(analysis.compare(dataset, {"n": 1}, {"n": 3}, statistic="final"))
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
