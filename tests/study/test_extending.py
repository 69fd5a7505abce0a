"""A folder is extended exactly when its runs are still those of the study."""

import numpy as np
import pytest
import xarray as xr

from jaxtd.checks import InputError
from jaxtd.core.compiling import compiling_for
from jaxtd.envs import TaskFamily, random_walk
from jaxtd.learners import SarsaLambda
from jaxtd.study import Study, grid, load_result
from jaxtd.study.own_code import identify_code
from jaxtd.study.refining import with_saved_numbers
from jaxtd.study.specification import history_of, identity_of


class Listed(TaskFamily):
    file: str

    def draw(self, seed):
        return random_walk(left_reward=np.loadtxt(self.file)[seed])


class Inherited(Listed):
    def draw(self, seed):
        return super().draw(seed)


def walks(folder, rewards, seeds):
    np.savetxt(folder / "rewards.txt", rewards)
    return Study(Inherited(file=str(folder / "rewards.txt")), "td0", seeds=seeds, episodes=4)


def test_a_family_is_known_by_every_task_that_it_draws(tmp_path):
    result = walks(tmp_path, [0, 1, 2, 3], 4).run(tmp_path, figures=False)
    with pytest.raises(InputError, match="the tasks that the env Inherited draws have changed"):
        walks(tmp_path, [0, 1, 2, 9], 4).run(tmp_path, figures=False)
    with pytest.raises(InputError, match="draws have changed"):
        result.replay(0, seed=3)
    assert walks(tmp_path, [0, 1, 2, 3, 4, 5], 6).run(tmp_path, figures=False).throughput.runs == 2


def test_runs_from_before_every_task_was_recorded_are_made_again(tmp_path, capsys):
    study = walks(tmp_path, [0, 1, 2, 3], 4)
    older = history_of(study.definition, identify_code(study.settings, study.metrics, range(4)))(1, 4)
    dataset = study.run().dataset.assign_attrs(revision=1)
    dataset["fingerprint"].values[:] = older.fingerprints
    dataset.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    changed = walks(tmp_path, [0, 1, 2, 9], 4)
    xr.testing.assert_allclose(changed.run(tmp_path, figures=False).dataset, changed.run().dataset)
    assert "will run again" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "key", "coarse", "fine"),
    [
        ("gridworld", "slip", np.linspace(0, 0.3, 4), np.linspace(0, 0.3, 10)),
        ("gridworld", "goal_reward", np.geomspace(1, 512, 10), 2.0 ** np.arange(11)),
        ("random_walk", "left_reward", np.linspace(-0.1, 0.2, 4), np.arange(-2, 5) * 0.05),
        ("random_walk", "left_reward", np.linspace(0, 2, 3), np.linspace(0, 2, 99)),
    ],
)
def test_a_refined_range_builds_its_old_tasks(name, key, coarse, fine):
    old, new = (Study(grid(name, **{key: x}), "td0", seeds=1, episodes=1).definition for x in (coarse, fine))
    assert not set(old.design.fingerprints) <= set(new.design.fingerprints)
    met = with_saved_numbers(new, identity_of(old, identify_code(old.design.settings, old.metrics))).design
    assert set(old.design.fingerprints) <= set(met.fingerprints)
    np.testing.assert_allclose(met.columns[key], fine, atol=1e-12)


def test_a_refined_study_runs_only_its_new_points_and_can_be_replayed(tmp_path):
    for points, new in (4, 4), (10, 6), (10, 0):
        env = grid("random_walk", left_reward=np.linspace(0, 0.3, points))
        assert Study(env, "td0", seeds=4, episodes=4).run(tmp_path, figures=False).throughput.runs == 4 * new
    assert load_result(tmp_path).replay({"left_reward": 0.1}, seed=0).transitions.terminated.sum() == 4


def test_a_users_learner_is_the_same_on_every_device():
    study = Study("cliff_walking", type("Mine", (SarsaLambda,), {})(), seeds=1, episodes=1)
    words = set()
    for target in "cpu", "accelerator":
        with compiling_for(target):
            words.add(identify_code(study.settings, study.metrics)[0].words)
    assert len(words) == 1


def test_a_study_that_runs_again_draws_its_tasks_again(tmp_path):
    study = walks(tmp_path, [0, 1, 2, 3], 4)
    study.run()
    changed = walks(tmp_path, [5, 1, 2, 9], 4)
    xr.testing.assert_allclose(study.run().dataset, changed.run().dataset)
