"""Tables as DataFrames and as text."""

import io

import numpy as np
import pandas as pd
import pytest
from synthetic_results import grid, results

import jaxtd
from jaxtd import analysis
from jaxtd.cli import main

LABEL = r"=[TD(λ)] & 5%_ | \x <b>"


@pytest.fixture(scope="module")
def dataset():
    noise = np.random.default_rng(0).normal(0, 0.1, (9, 40))
    tables = [grid(name, low=[1, 2, 4]) for name in (LABEL, "twin", "poor")]
    return results(tables, noise + np.array([2, 1, 2, 2, 1, 2, 5, 4, 3])[:, None])


def test_the_best_table_holds_what_best_settings_finds(dataset):
    table, bests = analysis.best_table(dataset), analysis.best_settings(dataset)
    assert table["parameter_low"].tolist() == [2, 2, 4]
    np.testing.assert_array_equal(table[["held_out", "low", "high"]], [best.held_out for best in bests])
    assert table["top"].tolist() == [True, True, False]
    assert table["edges"].tolist() == ["", "", "low"]
    rows = repr(analysis.closing_table(dataset)).splitlines()[2:5]
    assert ["*" in row for row in rows] == [True, True, False]


@pytest.mark.parametrize("make", [analysis.best_table, analysis.task_table])
@pytest.mark.parametrize(
    ("style", "escaped", "marked"),
    [
        ("markdown", r"=\[TD(λ)\] \& 5%\_ \| \\x \<b\>", "**"),
        ("latex", r"=[TD(\ensuremath{\lambda})] \& 5\%\_ \textbar{} {\textbackslash}x", r"\textbf{"),
        ("text", LABEL, " *"),
    ],
)
def test_labels_stay_text_and_ties_are_marked(dataset, make, style, escaped, marked):
    lines = analysis.format_table(make(dataset), style).splitlines()
    rows = [next(line for line in lines if name in line) for name in (escaped, "twin", "poor")]
    assert [marked in row for row in rows] == [True, True, False]


def test_csv_keeps_every_digit_and_runs_no_formula(dataset):
    table = analysis.best_table(dataset)
    read = pd.read_csv(io.StringIO(analysis.format_table(table, "csv")))
    assert read["learner"][0] == f"'{LABEL}"
    np.testing.assert_allclose(read["held_out"], table["held_out"], rtol=1e-14)


def test_the_command_has_a_row_for_each_learner_in_each_environment(tmp_path, capsys):
    learners = [jaxtd.grid("td0", alpha=alphas, label=str(alphas)) for alphas in ([0.1, 0.2], [0.01, 0.02])]
    walks = [jaxtd.grid("random_walk", left_reward=[0, -1])]
    result = jaxtd.sweep(walks, learners, seeds=6, episodes=10, keep="curves", out=tmp_path, figures=False)
    assert main(["table", str(tmp_path), "--statistic", "last 20%", "--format", "csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    scores = result.dataset["rmse_curve"].values[..., 8:].mean(axis=(1, 2))
    np.testing.assert_allclose(table["mean"], scores.reshape(4, 2).min(axis=1), rtol=1e-6)
    assert main(["table", str(tmp_path)]) == 0
    assert capsys.readouterr().out == f"{analysis.closing_table(result)}\n"
    assert main(["table", str(tmp_path), "--interval", "student"]) == 0
    assert "Student's t" in capsys.readouterr().out
    assert main(["table", str(tmp_path), "--statistic", "last 15%"]) == 2


@pytest.mark.parametrize(("budget", "warns"), [({"steps": 60}, True), ({"episodes": 2}, False)])
def test_returns_that_an_earlier_release_weighted_by_steps_say_so(budget, warns):
    dataset = jaxtd.sweep("cliff_walking", "q_learning", seeds=4, **budget).dataset
    assert "by their steps" not in analysis.closing_table(dataset)
    assert ("by their steps" in analysis.closing_table(dataset.assign_attrs(revision=1))) == warns
