"""Claims over several tasks, by hand and by simulation."""

import numpy as np
import pytest
from scipy import stats
from synthetic_results import grid, results

from jaxtd import analysis
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")
A, B = {"learner": "a"}, {"learner": "b"}


def study(runs, **options):
    """From scores [learner, task, setting, seed]."""
    _, tasks, settings, seeds = np.shape(runs)
    tables = [grid(name, size=range(tasks), n=range(settings)) for name in "ab"]
    return results(tables, np.reshape(runs, (-1, seeds)), env=["size"], **options)


def steady(means, **options):
    return study(np.repeat(np.array(means, float)[..., None], 4, axis=3), **options)


MEANS = [[[1, 2, 9], [900, 200, 100]], [[4, 5, 6], [400, 500, 600]]]


def test_one_setting_for_all_tasks_stands_beside_the_best_for_each():
    table = analysis.task_table(steady(MEANS), normalise="range", tuning="both").query("learner == 'a'")
    assert table["task"].tolist() == ["size=0", "size=1", "all tasks"] * 2
    assert table["setting"].tolist() == ["n=0", "n=2", "each task's best", "n=1", "n=1", "n=1"]
    np.testing.assert_allclose(table["score"], [1, 1, 1, 7 / 8, 7 / 8, 7 / 8])
    assert table["top"].all()


@pytest.mark.parametrize(
    ("normalise", "expected"),
    [
        ("percentile", [7 / 12] * 3),
        ("range", [5 / 8] * 3),
        ("none", [4, 400, 202]),
        (A, [4, 4, 4]),
        (lambda runs, task: runs / 100 ** task["size"], [4, 4, 4]),
    ],
)
def test_each_way_to_normalise(normalise, expected):
    table = analysis.task_table(steady(MEANS), normalise=normalise)
    np.testing.assert_allclose(table.query("learner == 'b'")["score"], expected)
    flipped = analysis.task_table(steady(-np.array(MEANS), better="higher"), normalise=normalise)
    np.testing.assert_allclose(abs(flipped["score"]), table["score"])
    assert flipped["top"].tolist() == table["top"].tolist() == [True] * 3 + [False] * 3


def test_a_setting_that_diverges_on_one_task_cannot_serve_all():
    diverged = np.zeros((2, 2, 3, 4), bool)
    diverged[0, 1, 1, 0] = diverged[1, 0] = True
    dataset = steady(MEANS, diverged=diverged.reshape(-1, 4))
    overall = analysis.task_table(dataset, tuning="shared").query("task == 'all tasks'")
    assert overall["setting"].tolist() in (["n=0", "none"], ["n=2", "none"])
    assert overall["score"].isna().tolist() == [False, True]
    with pytest.raises(InputError, match="on size=0"):
        analysis.compare_across_tasks(dataset, A, B)


def test_separate_studies_pool_as_one_does():
    whole = study(np.random.default_rng(0).normal(size=(2, 2, 3, 8)))
    parts = [analysis.select(whole, {"size": size}) for size in (0, 1)]
    assert analysis.task_table(parts, tuning="both").equals(analysis.task_table(whole, tuning="both"))
    with pytest.raises(InputError, match="same seeds"):
        analysis.task_table([parts[0], parts[1].isel(seed=slice(4))])


def trials(count, seeds):
    """Studies of equally good settings on three tasks, whose runs share part of their luck by seed."""
    generator = np.random.default_rng(0)
    for _ in range(count):
        luck = generator.normal(size=(2, 3, 4, seeds)) + generator.normal(size=(2, 1, 1, seeds))
        yield study(np.array([1, 10, 100])[:, None, None] * (10 + luck + [[[[0]]], [[[2]]]]))


def test_intervals_across_tasks_cover_despite_tuning_and_shared_seeds():
    covered, levels = [], np.array([8, 10, 12])
    for dataset in trials(60, 20):
        ratio = analysis.compare_across_tasks(dataset, B, A, normalise=A, tuning="shared")
        options = {"normalise": lambda runs, task: runs / 10 ** task["size"]}
        iqm = analysis.compare_across_tasks(dataset, B, A, aggregate="iqm", **options)
        _, low, high = analysis.performance_profile(dataset, thresholds=levels, **options)
        shares = stats.norm.cdf(levels, [[10], [12]], 2**0.5)
        within = ((low <= shares) & (shares <= high)).mean()
        covered.append([ratio.low < 0.2 < ratio.high, iqm.low < 2 < iqm.high, within])
    assert (np.mean(covered, axis=0) >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / 60)).all()


def test_a_profile_is_the_share_of_runs_at_least_as_good():
    share, _, _ = analysis.performance_profile(steady(MEANS), normalise="none", thresholds=[0, 4, 100, 400])
    assert share.values.tolist() == [[0, 0.5, 1, 1], [0, 0.5, 0.5, 1]]
