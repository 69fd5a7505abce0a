"""Resuming and extending a study in a folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from jaxtd.checks import InputError
from jaxtd.storage import checkpoints
from jaxtd.storage.lock import alone_in
from jaxtd.storage.unfinished import complete_part
from jaxtd.study import Study, grid, load_result, revisions, running, specification, uniform


def study(alpha=(0.1, 0.2), states=5, label=None, **run):
    defaults = {"seeds": 16, "episodes": 4, "keep": ["curves", "weights"]}
    return Study(grid("random_walk", states=states), grid("td0", label, alpha=alpha), **defaults | run)


def run(study, folder):
    return study.run(folder, figures=False)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_results(folder, other):
    assert (folder / "summary.csv").read_bytes() == (other / "summary.csv").read_bytes()
    ours, theirs = load_result(folder).dataset, load_result(other).dataset
    merged = ["rmse_curve_mean", "rmse_curve_sem"]
    xr.testing.assert_equal(ours.drop_vars(merged), theirs.drop_vars(merged))
    xr.testing.assert_allclose(ours[merged], theirs[merged])
    assert sorted(contents(folder)) == sorted(contents(other))


def interrupt(study, folder, blocks):
    """Stop as Ctrl-C does, with a shard for each of some blocks. Returns how many runs they hold."""
    add, saved = checkpoints.Checkpoints.add, []

    def add_then_stop(self, block):
        add(self, block)
        saved.append(block.steps.size)
        if len(saved) == blocks:
            raise KeyboardInterrupt
        self.save((), np.zeros((2, 16), bool))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "add", add_then_stop)
        with pytest.raises(KeyboardInterrupt):
            run(study, folder)
    return sum(saved)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    run(study(), folder)
    return folder


@pytest.fixture
def finished(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "finished")


def test_a_folder_holds_what_a_run_in_memory_gives(whole):
    xr.testing.assert_allclose(load_result(whole).dataset, study().run().dataset)
    assert {path.name for path in whole.iterdir()} == {".jaxtd.lock", "results.nc", "summary.csv"}


def test_an_edited_summary_is_kept(finished, whole):
    (finished / "summary.csv").write_text("my notes")
    run(study(), finished)
    assert [path.read_text() for path in finished.glob("summary-*.csv")] == ["my notes"]
    run(study(), finished)
    assert contents(whole).items() < contents(finished).items()
    assert len(contents(finished)) == len(contents(whole)) + 1


def test_a_finished_study_runs_nothing_and_restores_a_lost_summary(finished, whole):
    (finished / "summary.csv").unlink()
    assert run(study(), finished).throughput.runs == 0
    assert contents(finished) == contents(whole)


def test_an_interrupted_study_continues(tmp_path, whole):
    saved = interrupt(study(), tmp_path, blocks=2)
    assert study().estimate(tmp_path).runs == 32 - saved
    with pytest.raises(InputError, match=r"episodes was 4 and is now 5.*delete the unfinished work"):
        run(study(episodes=5), tmp_path)
    assert run(study(), tmp_path).throughput.runs == 32 - saved
    assert_same_results(tmp_path, whole)


def test_an_unfinished_folder_opens_with_the_seeds_that_it_has(tmp_path, whole):
    saved = interrupt(study(), tmp_path, blocks=3)
    before, result = contents(tmp_path), load_result(tmp_path)
    partial, names = result.dataset, ["rmse_average", "rmse_tenths", "rmse_curve", "weights", "fingerprint"]
    assert (partial.attrs["unfinished"], partial["finished_runs"].sum()) == ("true", saved)
    xr.testing.assert_equal(partial[names], load_result(whole).dataset[names].sel(seed=partial["seed"]))
    assert f"{saved // 2} seeds over alpha: rmse; unfinished, of 16 seeds" in repr(result)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("done", "settings", "seeds"),
    [(["1111", "1101", "0111"], [0, 1, 2], [1, 3]), (["0000", "1110", "1111"], [1, 2], [0, 1, 2])],
)
def test_unfinished_results_keep_every_setting_where_they_can(done, settings, seeds):
    found = complete_part(np.array([[mark == "1" for mark in row] for row in done]))
    assert [part.tolist() for part in found] == [settings, seeds]


def test_a_finished_run_is_saved_while_the_next_is_still_running(tmp_path, monkeypatch):
    plan, shards = running.plan, []

    def slow_plan(*arguments):
        work = plan(*arguments)
        blocks = work.execute()

        def execute():
            yield next(filter(None, blocks))
            monkeypatch.setattr(checkpoints.Checkpoints, "are_due", True)
            yield None
            yield None  # The save before this one is then on the disk.
            shards.extend(tmp_path.glob("checkpoints/shard-*"))
            yield from blocks

        work.execute = execute
        return work

    monkeypatch.setattr(running, "plan", slow_plan)
    run(study(), tmp_path)
    assert len(shards) == 1


def test_saves_that_take_long_are_further_apart(tmp_path, monkeypatch):
    clock = iter([0, 10, 12, 59, 61])  # made; a save of two seconds; asked twice
    monkeypatch.setattr(checkpoints, "monotonic", lambda: next(clock))
    saver = checkpoints.Checkpoints(tmp_path, None, None)
    saver.save((), np.zeros((0, 0), bool))
    saver.wait()
    assert [saver.are_due, saver.are_due] == [False, True]


def test_a_slow_path_is_never_silent(monkeypatch):
    monkeypatch.setattr("jaxtd.engine.Work.slow_paths", ["td0 is on a slow path: it sorts"])
    with pytest.warns(UserWarning, match="td0 is on a slow path"):
        assert str(study().run().throughput).endswith("td0 is on a slow path: it sorts.")


def test_checkpoints_of_format_1_open_and_resume(tmp_path, whole):
    shutil.copytree(Path(__file__).parents[1] / "data" / "checkpoints_format_1", tmp_path / "checkpoints")
    partial = load_result(tmp_path).dataset
    assert partial["alpha"].values.tolist() == [0.1, 0.2]
    saved = int(partial["finished_runs"].sum()) + interrupt(study(), tmp_path, blocks=1)
    result = run(study(), tmp_path)
    assert result.throughput.runs == 32 - saved < 32
    xr.testing.assert_allclose(result.dataset, load_result(whole).dataset)
    first, later = json.loads(result.dataset.attrs["all_versions"])
    assert {"jaxtd": "0.1.0"} in (first, later)
    assert "jax" in first | later


def test_damaged_and_repeated_checkpoints_do_no_harm(tmp_path, whole, capsys):
    saved = interrupt(study(), tmp_path, blocks=3)
    cut, flipped, repeated = sorted(tmp_path.glob("checkpoints/shard-*"))
    cut.write_bytes(cut.read_bytes()[:-100])
    with np.load(flipped) as shard:
        values = shard["run.rmse_average"].tobytes()
    flipped.write_bytes(flipped.read_bytes().replace(values, bytes(len(values))))
    shutil.copy(repeated, repeated.with_name("shard-again.npz"))
    (tmp_path / "checkpoints" / "study.npz").write_bytes(b"")
    assert 32 - saved < run(study(), tmp_path).throughput.runs < 32
    assert "2 damaged" in capsys.readouterr().err
    assert_same_results(tmp_path, whole)


def test_checkpoints_left_beside_finished_results_do_no_harm(finished, tmp_path, whole):
    interrupt(study(), tmp_path / "early", blocks=2)
    shutil.copytree(tmp_path / "early" / "checkpoints", finished / "checkpoints")
    assert run(study(), finished).throughput.runs == 0
    assert_same_results(finished, whole)


@pytest.mark.parametrize("seeds", [1, 16])
def test_more_seeds_and_values_compute_only_what_is_new(tmp_path, whole, seeds):
    run(study(alpha=[0.2], seeds=seeds), tmp_path)
    assert run(study(), tmp_path).throughput.runs == 32 - seeds
    assert_same_results(tmp_path, whole)


def test_more_samples_compute_only_what_is_new(tmp_path):
    for samples in 2, 4:
        search = Study("random_walk", grid("td0", alpha=uniform(0, 1), samples=samples), seeds=16, episodes=4)
        assert run(search, tmp_path).throughput.runs == 32


def test_figures_need_a_folder():
    with pytest.raises(InputError, match="give out"):
        study().run(figures="pdf")


def test_a_new_label_computes_nothing(finished):
    assert run(study(label="=TD"), finished).throughput.runs == 0
    assert set(load_result(finished).dataset["learner"].values) == {"=TD"}
    assert "\n'=TD," in (finished / "summary.csv").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 8}, "seeds was 16 and is now 8"),
        ({"first_seed": 1}, "first_seed was 0 and is now 1"),
        ({"episodes": 5}, "episodes was 4 and is now 5"),
        ({"record_every": 2}, "record_every was 1 and is now 2"),
        ({"max_episode_steps": 9}, "max_episode_steps was not set and is now 9"),
        ({"metrics": ["rmse", "episode_length"]}, "metrics was"),
        ({"keep": []}, "keep was"),
        ({"divergence_factor": 5}, "divergence_factor was 100 and is now 5"),
        ({"alpha": [0.1]}, "1 of its 2 settings would be dropped"),
        ({"alpha": [0.1, 0.21]}, "learner.alpha was 0.2"),
        ({"states": 7}, "env.states was 5 and is now 7"),
    ],
)
def test_any_other_change_is_refused_and_nothing_is_touched(finished, whole, change, message):
    with pytest.raises(InputError, match=message):
        run(study(**change), finished)
    assert contents(finished) == contents(whole)


def test_a_later_correction_stops_only_the_settings_that_it_changes(finished, monkeypatch):
    def correct(alpha):
        row = revisions.Correction(later, "a sign", lambda case: case.learner.alpha == alpha)
        monkeypatch.setattr(revisions, "CORRECTIONS", [row])

    monkeypatch.setattr(specification, "REVISION", later := revisions.REVISION + 1)
    correct(alpha=0.2)
    with pytest.raises(InputError, match="has since corrected a sign"):
        run(study(), finished)
    correct(alpha=0.3)
    assert run(study(), finished).throughput.runs == 0
    monkeypatch.undo()
    with pytest.raises(InputError, match="a later jaxtd corrected"):
        run(study(), finished)


@pytest.mark.parametrize("name", ["summary.csv", "results.nc", "rmse_parameter_study.png", "checkpoints"])
def test_other_peoples_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        run(study(), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_other_peoples_files_are_not_removed(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / "model.npz").write_text("mine")
    run(study(), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["model.npz"]


def test_a_folder_that_is_in_use_or_cannot_be_made_is_refused(tmp_path):
    with alone_in(tmp_path), pytest.raises(InputError, match="another command is running"):
        run(study(), tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write to"):
        run(study(), tmp_path / "file" / "out")
