"""The tutorial's notebook is its page, and what it says of its results is true."""

import runpy
from pathlib import Path

import nbformat
import pytest

from jaxtd import analysis

tutorial = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_tutorial.py"))


def test_the_notebook_is_the_page():
    saved = nbformat.read(tutorial["NOTEBOOK"], nbformat.NO_CONVERT)
    nbformat.validate(saved)
    assert saved.cells == tutorial["notebook"]().cells, "run `python docs/make_tutorial.py`"


def test_the_tutorial_runs_and_its_claims_hold():
    curve, policy, race, study = (names for _, names in tutorial["steps"]())
    assert curve["result"].dataset["episode_return_curve_mean"][0, -100:].mean() == pytest.approx(-50, abs=4)
    assert policy["ax"].get_legend().get_texts()[0].get_text() == "greedy path: 13 steps"
    td, mc = race["result"].dataset["rmse_final"].mean("seed")
    assert td < mc / 2
    td, mc = analysis.best_settings(study["result"])
    assert (td.parameters["alpha"], mc.parameters["alpha"]) == (0.1, 0.03)
    assert 0.5 < td.mean / mc.mean < 0.6
