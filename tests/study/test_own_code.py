"""Saved runs belong to the code that made them, and built-in parts can be rebuilt from results."""

import json
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

from jaxtd import Learner
from jaxtd.checks import InputError
from jaxtd.envs import cliff_walking, random_walk
from jaxtd.identity import fingerprint
from jaxtd.learners import TD0, Sarsa, optimizer
from jaxtd.schedules import Linear
from jaxtd.study import Study, grid, load_result, log_uniform, sweep
from jaxtd.study.recipe import read_recipe, write_recipe

K = 1.0


@jax.jit
def scaled(error):
    return K * error


class Scaled(Learner):
    share: Any = 1

    def init(self, space, rng):
        return jnp.zeros(space.num_states)

    def learn(self, state, t, rng):
        target = t.reward + jnp.where(t.terminated, 0.0, state[t.next_observation])
        return state.at[t.observation].add(0.1 * self.share * scaled(target - state[t.observation]))

    def predict(self, state, observation):
        return state[observation]


def run(folder, seeds=4):
    return sweep(
        "random_walk", grid(Scaled, share=[1, 0.5]), seeds=seeds, episodes=4, out=folder, figures=False
    )


def test_edited_code_runs_as_edited_and_is_never_mixed_with_saved_runs(tmp_path, monkeypatch):
    result = run(tmp_path)
    assert run(tmp_path).throughput.runs == 0
    with pytest.raises(InputError, match="saved results never run"):
        load_result(tmp_path).replay(0, seed=0)

    monkeypatch.setattr(sys.modules[__name__], "K", 0.5)
    before, after = result.dataset["rmse_average"].values, run(None).dataset["rmse_average"].values
    np.testing.assert_allclose(after[0], before[1], rtol=1e-5)
    assert (before[0] != before[1]).any()
    with pytest.raises(InputError, match=r"what the learner Scaled computes has changed\)"):
        run(tmp_path, seeds=8)
    with pytest.raises(InputError, match="cannot be replayed: what the learner Scaled computes"):
        result.replay(0, seed=0)

    older = xr.load_dataset(tmp_path / "results.nc").assign_attrs(all_versions='[{"jax": "0.0.1"}]')
    older.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with pytest.raises(InputError, match=r"or else it is unedited .* under jax 0\.0\.1"):
        run(tmp_path)


def test_a_study_written_in_python_is_replayed_from_its_folder(tmp_path):
    learners = grid(TD0, alpha=np.array([0.1, 0.2]))
    sweep(
        random_walk(), learners, seeds=16, episodes=4, keep=["curves", "weights"], out=tmp_path, figures=False
    )
    saved = load_result(tmp_path)
    again = saved.select(alpha=0.2).replay({"alpha": 0.2}, seed=3)
    np.testing.assert_allclose(again.weights[-1], saved.dataset["weights"][1, 3], rtol=1e-5)


@pytest.mark.parametrize(
    ("env", "learner"),
    [
        (cliff_walking(), [Sarsa(alpha=Linear(end=0.1)), Sarsa(optimizer=optimizer("nadam", b1=0.5))]),
        (grid(random_walk, states=range(3, 6)), grid("td0", "a:b", alpha=log_uniform(0.1, 1), samples=3)),
        (grid(lambda size: random_walk(size // 2), size=[6, 7, 10]), grid("td0", optimizer=grid("adam"))),
        (grid("random_mrp", seed="run"), grid("td0", values=grid("features", matrix=np.eye(10)))),
    ],
)
def test_built_in_parts_are_rebuilt_however_they_were_written(env, learner):
    study = Study(env, learner, seeds=1, steps=1)
    recipe = json.loads(json.dumps(write_recipe(study.definition.design, study.metrics)))
    rebuilt = Study(**read_recipe(recipe), seeds=1, steps=1)
    assert fingerprint((rebuilt.settings, rebuilt.metrics)) == fingerprint((study.settings, study.metrics))


@pytest.mark.parametrize(
    "env", ["os:getcwd", {"name": "load_study"}, {"object": "Path", "fields": {"dict": {}}}]
)
def test_results_can_name_nothing_but_built_in_parts(env):
    with pytest.raises(InputError, match="these results name"):
        read_recipe({"env": env, "learner": "td0", "metrics": []})
