"""Results in memory and on disk."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxtd.checks import InputError
from jaxtd.storage.tally import Moments, Tally
from jaxtd.study import Result, Study, grid, load_result, running, sweep

FORMAT_1 = Path(__file__).parents[1] / "data" / "results_format_1.nc"
ALPHAS = [0.1, 0.5, 1e30]


@pytest.fixture(scope="module")
def result():
    learners = grid("td0", gamma=[0.9, 1.0], alpha=ALPHAS)
    return sweep("random_walk", learners, seeds=21, first_seed=100, episodes=6, keep=["curves", "weights"])


def test_reductions_agree_with_every_runs_curve(result):
    dataset = result.select(alpha=ALPHAS[:2]).dataset
    curves = dataset["rmse_curve"].values.astype(float)
    assert dataset["seed"].values.tolist() == list(range(100, 121))
    np.testing.assert_allclose(dataset["rmse_average"], curves.mean(axis=2), rtol=1e-5)
    np.testing.assert_array_equal(dataset["rmse_final"], curves[..., -1])
    np.testing.assert_allclose(dataset["rmse_curve_mean"], curves.mean(axis=1), rtol=1e-5)
    np.testing.assert_allclose(dataset["rmse_curve_sem"], curves.std(axis=1, ddof=1) / 21**0.5, rtol=1e-4)
    assert (result.throughput.runs, result.throughput.steps) == (126, result.dataset["steps"].sum())


def test_diverged_runs_are_counted_and_stay_in_the_means(result):
    summary = result.summary()
    wild = summary["alpha"] == ALPHAS[-1]
    assert (summary["diverged"] > 0).equals(wild)
    assert np.isfinite(summary["rmse_mean"]).equals(~wild)
    np.testing.assert_array_equal(np.isfinite(result.dataset["rmse_curve_mean"][:, -1]), ~wild)


def test_a_replay_is_the_run_that_the_study_made(result):
    replay = result.select(gamma=1.0).replay({"alpha": 0.5}, seed=107)
    run = result.dataset.sel(setting=4, seed=107)
    assert len(replay.transitions.reward) == run["steps"]
    np.testing.assert_allclose(replay.run.records["rmse"], run["rmse_curve"], rtol=1e-5)
    np.testing.assert_allclose(replay.weights[-1], run["weights"], rtol=1e-5)
    with pytest.raises(InputError, match="2 settings match"):
        result.replay({"alpha": 0.5}, seed=107)


def test_a_replay_can_be_named_by_its_basis_as_a_best_setting_is(result):
    bases = [json.dumps({"weighting": name}) for name in ["target"] * 3 + ["behaviour"] * 3]
    dataset = result.dataset.assign(rmse_basis=("setting", bases))
    weighted = Result(lambda: dataset, result.throughput, lambda: result.study)
    where = {"weighting": "behaviour", "alpha": 0.5}
    assert weighted.setting(where) is result.setting(4)
    assert weighted.replay(where, seed=107).run.steps == dataset["steps"].sel(setting=4, seed=107)


def test_results_and_studies_show_themselves_briefly(result):
    assert repr(result.select(alpha=0.1)) == "<Result of 2 settings × 21 seeds over gamma, alpha: rmse>"
    assert "runs diverged" in repr(result)
    assert repr(result.study) == "<Study of 6 settings × 21 seeds × 6 episodes over gamma, alpha: rmse>"


def test_sweep_shows_the_keywords_of_a_study_and_of_its_run():
    own, run = inspect.signature(Study).parameters, inspect.signature(Study.run).parameters
    defaults = {name: parameter.default for name, parameter in (own | run).items() if name != "self"}
    assert {name: p.default for name, p in inspect.signature(sweep).parameters.items()} == defaults


def test_episodes_that_the_default_limit_cuts_are_reported(recwarn):
    endless = grid("random_walk", states=20_001)
    with pytest.warns(UserWarning, match="2 of 2 episodes were cut at the default limit of 100,000 steps"):
        cut = sweep(endless, "td0", seeds=2, episodes=1, metrics="episode_length")
    assert "2 episodes cut" in repr(cut)
    chosen = Study(endless, "td0", seeds=2, episodes=1, max_episode_steps=100_000).definition
    running.warn_of_cuts(chosen, cut.dataset["cut_episodes"].values, cut.dataset["steps"].values)
    assert not recwarn


def test_each_score_records_what_it_is_measured_against(result):
    assert [json.loads(text) for text in result.dataset["rmse_basis"].values[2:4]] == [
        {"gamma": 0.9},
        {"gamma": 1},
    ]


def test_a_vector_metric_is_padded_to_its_largest_task():
    moments = Moments(2, 1, ["m"])
    for row, size in (0, 2), (1, 3), (0, 2):
        moments.add([row], 1, {"m": np.ones((1, 1, size))}, {"m": np.zeros((1, 1, size))})
    np.testing.assert_array_equal(moments.mean["m"][:, 0], [[1, 1, np.nan], [1, 1, 1]])


def test_the_grid_view_labels_each_axis(result):
    view = result.to_grid()["rmse_average"]
    assert view.dims == ("gamma", "alpha", "seed")
    np.testing.assert_array_equal(view.sel(gamma=1.0, alpha=0.5), result.dataset["rmse_average"][4])
    assert result.select(gamma=0.9).to_grid()["rmse_average"].dims == ("alpha", "seed")
    assert result.select(gamma=0.9, alpha=0.1).to_grid()["rmse_average"].dims == ("seed",)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.sampled_from([0.0, 1e6]))
def test_moments_merge_in_any_pieces(sizes, offset):
    curves = offset + np.random.default_rng(0).normal(size=(2, sum(sizes), 3))
    curves[1, 0] = [np.inf, np.nan, 0.0]
    moments = Moments(2, 3, ["m"])
    with np.errstate(invalid="ignore"):
        for piece in np.split(curves, np.cumsum(sizes)[:-1], axis=1):
            count = piece.shape[1]
            moments.add(slice(None), count, {"m": piece.mean(axis=1)}, {"m": piece.var(axis=1) * count})
        np.testing.assert_allclose(moments.mean["m"], curves.mean(axis=1), atol=1e-12)
        np.testing.assert_allclose(moments.m2["m"], curves.var(axis=1) * sum(sizes), rtol=1e-6)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_weights_of_different_shapes_are_padded(order):
    tally, shapes = Tally(3, 2, 1, []), [(4,), (2, 3), ()]
    for row in order:
        tally.store("weights", (np.array([row]), slice(None)), np.ones((1, 2, *shapes[row])), shapes[row])
    expected = np.full((3, 2, 4, 3), np.nan)
    expected[0, :, :, 0] = expected[1, :, :2] = expected[2, :, 0, 0] = 1
    np.testing.assert_array_equal(tally.runs["weights"], expected)


def test_format_1_opens_whole():
    saved = load_result(FORMAT_1)
    xr.testing.assert_equal(saved.dataset.drop_vars(["rmse_basis", "rmse_tenths"]), xr.load_dataset(FORMAT_1))
    assert dict(saved.dataset["rmse_curve"].sizes) == {"setting": 6, "seed": 4, "episode": 3}
    assert json.loads(saved.dataset.attrs["study"])["seeds"] == 4
    summary = saved.summary()
    assert summary["learner"].tolist() == ["td0"] * 2 + ["td_lambda"] * 4
    assert summary["trace"].tolist() == ["", ""] + ["accumulating", "replacing"] * 2
    # At α = 0 the values stay at 0.5, whose error on the five-state walk is √(1/18).
    np.testing.assert_allclose(saved.select(alpha=0).summary()["rmse_mean"], 18**-0.5, rtol=1e-6)
    np.testing.assert_array_equal(saved.select(alpha=0).dataset["weights"], 0.5)
    assert saved.to_grid()["rmse_final"].count() == 24


def test_a_changed_bit_in_saved_results_is_noticed(tmp_path):
    contents = bytearray(FORMAT_1.read_bytes())
    contents[contents.index(load_result(FORMAT_1).dataset["rmse_average"].values.tobytes())] ^= 1
    (tmp_path / "results.nc").write_bytes(contents)
    with pytest.raises(InputError, match="is damaged"):
        load_result(tmp_path)


@pytest.mark.parametrize("edit", [lambda d: d.drop_vars("diverged"), lambda d: d.isel(setting=0)])
def test_results_saved_again_in_part_are_refused(tmp_path, edit):
    edit(load_result(FORMAT_1).dataset).to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="was edited"):
        load_result(tmp_path)


def test_other_files_and_later_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_result(tmp_path)
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="not written by a jaxtd study"):
        load_result(tmp_path)
    xr.load_dataset(FORMAT_1).assign_attrs(format=3).to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="has format 3"):
        load_result(tmp_path)


def test_saved_results_never_import_the_classes_that_they_name(tmp_path, monkeypatch):
    (tmp_path / "named_in_results.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    dataset = xr.load_dataset(FORMAT_1)
    dataset.attrs["study"] = dataset.attrs["study"].replace("td0", "named_in_results:Mine")
    dataset.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    saved = load_result(tmp_path)
    assert len(saved.summary()) == 6
    with pytest.raises(InputError, match="saved results never run"):
        saved.replay(0, seed=0)
