"""summary.csv's rows, and the choice of settings by their values."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from synthetic_results import grid, results

from jaxtd import analysis
from jaxtd.checks import InputError


def test_summary_has_the_documented_columns_and_matches_scipy():
    curves = np.random.default_rng(0).normal(size=(4, 30, 5)).astype(np.float32)
    dataset = results([grid(n=[1, 2], alpha=[0.5, 1.0])], curves)
    table = analysis.summary(dataset)
    assert " ".join(table.columns) == (
        "learner n alpha seeds diverged cut_episodes rmse_mean rmse_sem rmse_final_mean rmse_final_sem"
    )
    for prefix, runs in (("rmse", curves.mean(axis=2)), ("rmse_final", curves[..., -1])):
        np.testing.assert_allclose(table[f"{prefix}_mean"], runs.astype(float).mean(axis=1), rtol=1e-14)
        np.testing.assert_allclose(table[f"{prefix}_sem"], stats.sem(runs.astype(float), axis=1), rtol=1e-14)


def test_whole_parameters_print_as_integers_and_one_seed_has_no_standard_error():
    dataset = results([grid("a", n=[1, 512]), grid("b", alpha=[0.5, 1.0])], np.ones((4, 1)))
    lines = analysis.summary(dataset).to_csv(index=False).splitlines()
    assert lines[2] == "a,512,,1,0,0,1.0,,1.0,"
    assert lines[4] == "b,,1.0,1,0,0,1.0,,1.0,"


@pytest.mark.filterwarnings("error")
def test_diverged_and_missing_runs_stay_in_the_mean():
    runs = [[1, np.nan, 1], [1, np.inf, 1], [3e38, 3e38, 3e38]]
    diverged = [[False, True, False], [False, True, True], [False] * 3]
    table = analysis.summary(results([grid(n=[1, 2, 3])], runs, diverged=diverged))
    np.testing.assert_allclose(table["rmse_mean"], [np.nan, np.inf, 3e38], rtol=1e-6)
    assert table["diverged"].tolist() == [1, 2, 0]


def test_cut_episodes_are_counted_past_int32():
    dataset = results([grid()], np.ones((1, 3)))
    dataset["cut_episodes"][:] = 2_000_000_000
    assert analysis.summary(dataset)["cut_episodes"].item() == 6_000_000_000
    assert "Cut episodes: 6,000,000,000" in analysis.closing_table(dataset)


def test_a_row_depends_on_neither_layout_nor_other_settings():
    runs = np.random.default_rng(1).lognormal(0, 8, size=(5, 1001))
    dataset = results([grid(n=range(5))], runs)
    rows = analysis.summary(dataset).to_numpy().tolist()
    dataset["rmse_average"].values = np.asfortranarray(dataset["rmse_average"].values)
    assert analysis.summary(dataset).to_numpy().tolist() == rows
    assert analysis.summary(dataset.isel(setting=[3])).to_numpy().tolist() == [rows[3]]


def test_a_large_study_needs_little_more_memory_than_its_scores():
    runs = np.random.default_rng(2).random((400, 10_000), np.float32)
    dataset = results([grid(alpha=np.linspace(0.1, 1, 400))], runs)
    tracemalloc.start()
    analysis.summary(dataset)
    analysis.closing_table(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * runs.nbytes


@pytest.fixture
def mixed():
    tables = [
        grid("a", lam=np.geomspace(0.1, 1, 4), windy=["true", "false"]),
        grid("b", alpha=["0.5", "1/n"]),
    ]
    return results(tables, np.arange(10.0)[:, None])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"learner": "b"}, [8, 9]),
        ({"lam": 0.215443}, [2, 3]),
        ({"lam": [0.1, 1], "windy": True}, [0, 6]),
        ({"lam": np.array([1.0])}, [6, 7]),
        ({"alpha": 0.5}, [8]),
        ({"alpha": ["1/n", 0.5]}, [8, 9]),
    ],
)
def test_select_finds_settings_by_their_printed_values(mixed, where, expected):
    assert analysis.select(mixed, where)["rmse_final"].values.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"lamb": 1}, "did you mean 'lam'"),
        ({"lam": 0.2}, "use one of: 0.1, 0.215443"),
        ({"lam": "high"}, "must be a finite number"),
        ({"learner": "b", "lam": 1}, "no setting has all of"),
        ("sarsa", "a dictionary"),
    ],
)
def test_select_names_what_is_wrong(mixed, where, message):
    with pytest.raises(InputError, match=message):
        analysis.select(mixed, where)


def test_the_default_path_loads_no_heavy_module(tmp_path, request):
    script = f"""
import sys
sys.path.insert(0, {str(request.path.parents[1])!r})
from synthetic_results import grid, learning
from jaxtd import analysis, plot
dataset = learning([grid(alpha=[0.1, 0.2])])
analysis.summary(dataset), analysis.closing_table(dataset), plot.save_figures(dataset, ".")
print(sorted(set(sys.modules) & {{"jax", "jaxtd.study", "scipy.stats", "matplotlib.pyplot"}}))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
