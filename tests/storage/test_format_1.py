"""Folders that jaxtd 0.1 saved."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from jaxtd.analysis import best_settings
from jaxtd.checks import InputError
from jaxtd.envs import finite_mdp
from jaxtd.metrics import METRICS
from jaxtd.storage.differences import differences
from jaxtd.storage.format1 import tenths
from jaxtd.storage.format1_digests import released_digest
from jaxtd.study import Study, grid, load_result, load_study
from jaxtd.study.design import Design
from jaxtd.study.own_code import identify_code
from jaxtd.study.specification import history_of
from jaxtd.values import FeatureFunction

DATA = Path(__file__).parents[1] / "data"


def reopened(name, folder, old="", new=""):
    """The study of a saved file, edited, with the file put in `folder`."""
    shutil.copy(DATA / name, folder / "results.nc")
    text = json.loads(xr.load_dataset(DATA / name).attrs["study"])["file"]
    assert old in text
    (folder / "study.toml").write_text(text.replace(old, new))
    return load_study(folder / "study.toml")


def as_released(env, learner, **run):
    study = Study(env, learner, seeds=1, **run if "steps" in run else {"episodes": 1} | run).definition
    return history_of(study, identify_code(study.design.settings, study.metrics))(0, 1)


def test_every_released_part_is_recognised():
    unrecognised = []
    for role, digest, name, given in json.loads((DATA / "fingerprints_format_1.json").read_text()):
        written = grid(
            name, **{k: grid(v.pop("name"), **v) if isinstance(v, dict) else v for k, v in given.items()}
        )
        if role == "metric":
            part = METRICS[name]
        else:
            part = Design(written, "td0").envs[0] if role == "env" else Design("baird", written).learners[0]
        if released_digest(part) != digest:
            unrecognised.append((name, given))
    assert unrecognised == []


def test_results_extend_and_keep_their_runs_and_versions(tmp_path):
    study, old = reopened("results_format_1.nc", tmp_path, "seeds = 4", "seeds = 6"), load_result(tmp_path)
    assert study.run(tmp_path, figures=False).throughput.runs == 12
    new, names = load_result(tmp_path).dataset, ["rmse_average", "rmse_curve", "rmse_basis", "weights"]
    xr.testing.assert_equal(new[names].isel(seed=slice(4)), old.dataset[names])
    xr.testing.assert_allclose(new, study.run().dataset, rtol=1e-4)
    assert json.loads(new.attrs["all_versions"]) == [
        json.loads(d.attrs["versions"]) for d in (old.dataset, new)
    ]
    assert xr.load_dataset(tmp_path / "results.nc").attrs["format"] == 2
    np.testing.assert_allclose(old.replay(1, seed=2).weights[-1], old.dataset["weights"][1, 2], rtol=1e-5)


def test_a_record_counts_in_each_tenth_by_its_overlap():
    found = tenths(np.array([0.0, 4.0, 8.0]), {"episodes": None, "steps": 20, "record_every": 7})
    np.testing.assert_allclose(found, [0, 0, 0, 2, 4, 4, 4, 8, 8, 8])


def test_runs_that_exploded_are_marked_apart_and_never_extended(tmp_path):
    study = reopened("exploded_format_1.nc", tmp_path)
    dataset = load_result(tmp_path).dataset
    assert not dataset["diverged"].any()
    assert dataset["exploded"].sum("seed").values.tolist() == [4, 0]
    assert dataset["rmse_basis"].values.tolist() == ['{"gamma": 0.99}'] * 2
    assert [best.setting for best in best_settings(dataset)] == [None, 1]
    with pytest.raises(InputError, match="exploded without overflowing"):
        study.run(tmp_path)


CORRIDOR = finite_mdp(
    np.ones((200, 2, 1)),
    np.equal.outer(np.arange(200), [199, -1])[..., None] * 1.0,
    successor=np.minimum(np.add.outer(np.arange(200), [1, 0]), 199)[..., None],
    terminal=np.equal.outer(np.arange(200), [199, -1])[..., None],
    gamma=0.8,
)


@pytest.mark.parametrize(
    ("env", "learner", "run", "corrected"),
    [
        ("cliff_walking", "sarsa", {"steps": 9}, "under a budget in steps"),
        ("cliff_walking", "sarsa", {}, None),
        ("random_walk", "td0", {"steps": 9}, None),
        ("random_walk", grid("td0", alpha=1e-4), {}, "step sizes below"),
        ("random_walk", grid("td0", alpha=[0, 2**-10]), {}, None),
        ("random_walk", grid("gtd", alpha=0.01, eta=0.01), {}, "step sizes below"),
        ("tic_tac_toe", grid("afterstate_learning", epsilon="1/n"), {}, "afterstate learning"),
        ("random_walk", "lstd", {}, "lstd"),
        ("random_walk", "td0", {"metrics": "value_error", "max_episode_steps": 9}, "limit on episodes"),
        ("random_walk", "td0", {"metrics": "value_error", "max_episode_steps": 1000}, None),
        (grid("random_walk", states=1001), "td0", {"metrics": "value_error"}, "limit on episodes"),
        ("cliff_walking", grid("sarsa", gamma=0.9999), {"metrics": "greedy_regret"}, "gamma near 1"),
        ("cliff_walking", grid("sarsa", gamma=0.9), {"metrics": "greedy_regret"}, None),
        (CORRIDOR, "q_learning", {"metrics": "q_rmse"}, "distant discounted rewards"),
    ],
)
def test_runs_are_refused_just_where_their_numbers_were_corrected(env, learner, run, corrected):
    then = as_released(env, learner, **run)
    assert [corrected in text for text in differences(then, then, [])] == [True] * bool(corrected)


def test_new_default_metrics_are_refused_with_the_line_that_keeps_the_old():
    env, old = grid("gridworld", gamma=0.9), ["episode_length", "episode_return"]
    (cause,) = differences(as_released(env, "sarsa"), as_released(env, "sarsa", metrics=old), [])
    assert "corrected the default metrics" in cause
    assert f"metrics = {json.dumps(old)}" in cause


def test_users_own_parts_cannot_be_verified():
    learner = grid("td0", values=grid(FeatureFunction, function=lambda state: state[None] * 1.0))
    then = as_released("random_walk", learner)
    (cause,) = differences(then, replace(then, fingerprints=["by its source text"]), [])
    assert "jaxtd 0.1 did not record what <lambda>, in values of the learner TD0, computes" in cause
