"""Verdicts, the reproduce command, and the prediction experiments that are cheap enough to run here."""

import math
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxtd import InputError, grid, load_result, reproduce
from jaxtd.cli import main
from jaxtd.experiments import EXPERIMENTS
from jaxtd.experiments.folder import claimed
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import scores
from jaxtd.experiments.verdicts import Check, Mean

DOCS = Path(__file__).parents[2] / "docs"


class Toy:
    """An experiment whose one check compares `ours` with 1."""

    summary = "a toy"

    def __init__(self, ours):
        self.ours, self.calls = ours, 0

    def __call__(self, report):
        self.calls += 1
        report.figure("picture", size=(1, 1))
        report.table("numbers", {"name": ["=1+1"], "value": [report.size(2, quick=1)]})
        report.exact("one", self.ours(), 1.0)


@pytest.fixture
def toys(monkeypatch):
    toys = {"wrong": Toy(lambda: 1.1), "broken": Toy(lambda: 1 / 0), "right": Toy(lambda: 1.0)}
    monkeypatch.setattr("jaxtd.cli.reproduce.EXPERIMENTS", toys)
    monkeypatch.setattr("jaxtd.experiments.reproducing.EXPERIMENTS", toys)
    return toys


@pytest.fixture
def jaxtd(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("ours", "relation", "holds"),
    [(1.05, "=", True), (0.8, "=", False), (1.2, "=", False), (math.inf, "=", False)]
    + [(0.9, "<", True), (1.0, "<", False), (1.1, ">", True), (1.0, ">", False)]
    + [(math.nan, relation, False) for relation in "=<>"]
    + [(math.inf, ">", False), (-math.inf, "<", False)],
)
def test_verdicts(ours, relation, holds):
    assert Check("x", ours, relation, 1.0, "exact", 0.1 * (relation == "=")).holds == holds


@pytest.mark.parametrize("lost", [math.nan, math.inf, 1e4, 1e300])
def test_a_diverged_run_fails_its_check(lost):
    report = Report()
    report.exact("x", [1.0, 1.0, lost], 1.0)
    assert not report.checks[0].holds


def test_a_run_that_explodes_without_overflowing_fails_its_study_and_its_row():
    report = Report()
    result = report.sweep("study", "baird", grid("off_policy_td0", alpha=0.01), seeds=2, steps=5000)
    report.above("error", scores(result, "rmse_final"), 0)
    assert np.isfinite(result.dataset["rmse_final"]).all()
    assert [check.holds for check in report.checks] == [False, False]


def test_chance_excuses_at_most_a_tenth_of_the_scale():
    report, wild = Report(), Mean(0.0, sem=1e4, runs=100)
    report.published("x", wild, -0.347, error=0.002, runs=100)
    report.exact("x", wild, 0.0, error=0.0)
    report.exact("x", wild, 0.01, error=0.0, scale=5)
    assert [check.tolerance for check in report.checks] == pytest.approx([0.0367, 0.1, 0.5])


def test_a_lead_counts_only_if_it_is_clear_seed_by_seed():
    report, (luck, noise) = Report(), np.random.default_rng(0).normal(size=(2, 100))
    report.below("small but steady", luck, luck + 0.01)
    report.below("as large, but noisy", luck, luck + 0.01 + noise - noise.mean())
    report.above("none", luck, luck)
    assert [check.holds for check in report.checks] == [True, False, False]


def test_tolerance_is_the_sources_error_plus_four_standard_errors_of_both():
    report, ours = Report(), Mean(0.0, sem=0.01, runs=1_000_000)
    report.exact("x", ours, 0.0, error=0.0)
    report.published("x", ours, 0.0, error=0.5, runs=1_000_000 / 3)
    assert [check.tolerance for check in report.checks] == pytest.approx([0.04, 0.58], rel=1e-4)


@pytest.mark.parametrize("runs", [4, 100])
def test_right_means_pass_however_few_the_runs(runs):
    report = Report()
    for sample in np.random.default_rng(runs).normal(size=(500, runs)):
        report.exact("x", 1 + sample / 100, 1.0)
    assert all(check.holds for check in report.checks)


def test_more_runs_expose_a_bias():
    report, biased = Report(), np.random.default_rng(0).normal(0.1, size=10_000)
    report.exact("few", biased[:100], 0.0, scale=10)
    report.exact("many", biased, 0.0, scale=10)
    assert [check.holds for check in report.checks] == [True, False]


def test_writes_figures_data_and_checks(jaxtd, toys, tmp_path):
    status, out, _ = jaxtd("reproduce right --out a/b --quick")
    assert status == 0
    assert "1 of 1 checks hold" in out
    assert (tmp_path / "a/b/picture.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a/b/numbers.csv").read_text() == "name,value\n'=1+1,1\n"
    assert pd.read_csv("a/b/checks.csv")["verdict"].tolist() == ["ok"]
    before = contents(tmp_path)
    assert jaxtd("reproduce right --out a/b --quick")[:2] == (0, out)
    assert contents(tmp_path) == before


def test_figures_are_written_in_the_formats_asked_for(jaxtd, toys, tmp_path):
    assert jaxtd("reproduce right --out out --format pdf --format svg")[0] == 0
    assert sorted(path.name for path in tmp_path.glob("out/picture.*")) == ["picture.pdf", "picture.svg"]
    assert (tmp_path / "out/picture.pdf").read_bytes().startswith(b"%PDF")


def test_python_gets_the_report_and_writes_nothing(jaxtd, toys, tmp_path):
    report = reproduce("wrong")
    assert not report.holds
    assert repr(report).endswith("FAILED\n0 of 1 checks hold.")
    assert report._repr_html_().startswith('<img alt="picture" src="data:image/png;base64,')
    assert contents(tmp_path) == {}
    with pytest.raises(InputError, match="did you mean 'right'"):
        reproduce("rigth")
    with pytest.raises(InputError, match="figure format"):
        reproduce("right", "out", formats="jpg")
    assert toys["right"].calls == 0


def test_a_disagreement_exits_with_1_and_keeps_the_evidence(jaxtd, toys):
    status, out, _ = jaxtd("reproduce wrong --out out")
    assert status == 1
    assert "FAILED" in out
    assert pd.read_csv("out/checks.csv")[["ours", "verdict"]].to_numpy().tolist() == [[1.1, "FAILED"]]


def test_all_goes_on_after_a_failure(jaxtd, toys, tmp_path):
    status, out, err = jaxtd("reproduce all --out out")
    assert status == 1
    assert out.endswith("1 of 3 experiments agree.\nFAILED: wrong, broken\n")
    assert "ZeroDivisionError" in err
    assert (tmp_path / "out/right/picture.png").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rigth --out new", "did you mean 'right'"),
        ("wrong --out done", "reproduce right', not"),
        ("right --out done --quick", "--quick'; give --out another"),
        ("right --out mine/right", "picture.png is not from this experiment"),
        ("all --out mine", "picture.png is not from this experiment"),
        ("right --out mine/right/picture.png", "not a folder"),
        ("all --out mine/right/picture.png/below", "not a folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(jaxtd, toys, tmp_path, line, cause):
    jaxtd("reproduce right --out done")
    (tmp_path / "mine/right").mkdir(parents=True)
    (tmp_path / "mine/right/picture.png").write_text("mine")
    before = contents(tmp_path)
    status, out, err = jaxtd(f"reproduce {line}")
    assert (status, out) == (2, "")
    assert cause in err
    assert contents(tmp_path) == before
    assert sum(toy.calls for toy in toys.values()) == 1


def test_two_commands_cannot_share_a_folder(jaxtd, toys):
    with claimed(Path("out"), "right", quick=False):
        status, _, err = jaxtd("reproduce right --out out")
    assert status == 2
    assert "another command is running" in err


def test_a_study_is_saved_and_not_run_twice(tmp_path):
    first, again = (
        Report(tmp_path).sweep("study", "random_walk", grid("td0", alpha=0.1), seeds=4, episodes=3)
        for _ in range(2)
    )
    assert (first.throughput.runs, again.throughput.runs) == (4, 0)
    assert load_result(tmp_path / "study").summary().equals(first.summary())


@pytest.mark.parametrize("name", ["driving-home", "you-are-the-predictor", "trace-credit", "walk-values"])
def test_cheap_experiments_agree(name):
    """CI runs all of them, with `jaxtd reproduce all --quick`."""
    report = reproduce(name, quick=True)
    assert report.figures
    assert report.tables
    assert report.checks
    assert [check for check in report.checks if not check.holds] == []


def test_the_first_command_ends_with_a_short_result(jaxtd):
    status, out, _ = jaxtd("reproduce td-lambda --quick --no-progress")
    result = out.split("\n\n")[-1]
    assert (status, len(result.splitlines())) == (0, 2)
    assert re.search(r"least error, 0\.2[56]\d at λ = 0\.8", result)


def test_an_experiment_is_printed_as_a_program_that_can_be_varied(jaxtd, tmp_path, capsys):
    _, program, _ = jaxtd("reproduce driving-home --code")
    exec(program.replace("[5.0, 15,", "[6.0, 15,"), {"__name__": "__main__"})
    assert "FAILED" in capsys.readouterr().out
    assert (tmp_path / "my_driving_home/driving_home.png").exists()


def test_every_experiment_has_a_recipe_a_listing_and_a_place_in_the_gallery(jaxtd):
    listing, gallery = jaxtd("list")[1], "".join(page.read_text("utf-8") for page in DOCS.glob("gallery*.md"))
    for name, experiment in EXPERIMENTS.items():
        assert callable(pkgutil.resolve_name(f"jaxtd.experiments.{experiment.recipe}"))
        assert f"  {name}\n" in listing
        assert re.search(f"jaxtd reproduce {name}[ `]", gallery)


def test_naming_the_experiments_loads_nothing_heavy():
    code = "import sys, jaxtd.cli.reproduce; print(*{'jax', 'matplotlib', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
