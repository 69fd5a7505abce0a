"""Which files of a folder are replaced or removed, and who may work in it."""

import errno
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import xarray as xr

from jaxtd.checks import InputError
from jaxtd.cli import main
from jaxtd.storage import lock, meeting, netcdf
from jaxtd.study import Study, grid


def sweep(folder, label="first", **options):
    study = Study("random_walk", grid("td0", label, alpha=[0.1, 0.2]), seeds=16, episodes=4)
    return study.run(folder, **options)


def figures(folder):
    return {path.name: path.read_text() for path in folder.glob("rmse_*")}


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    """Each figure is the learner's label."""

    def save_figures(dataset, folder, formats, **options):
        paths = [Path(folder, f"rmse_learning_curves.{suffix}") for suffix in formats]
        for path in paths:
            path.write_text(dataset["learner"].values[0])
        return paths

    monkeypatch.setattr("jaxtd.plot.save_figures", save_figures)


def test_our_figures_are_drawn_again_and_no_others_are_touched(tmp_path, capsys):
    sweep(tmp_path, figures=["pdf", "png"])
    mine = {"rmse_learning_curves.svg": "my own", "rmse_learning_curves.png": "edited by me"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    sweep(tmp_path, "second")
    assert figures(tmp_path) == mine | {"rmse_learning_curves.pdf": "second"}
    assert "rmse_learning_curves.png is yours" in capsys.readouterr().err
    sweep(tmp_path, "third", figures=False)
    assert figures(tmp_path) == mine
    assert main(["plot", str(tmp_path), "--format", "svg"]) == 0
    assert figures(tmp_path) == mine | {"rmse_learning_curves.pdf": "third"}


def test_what_an_earlier_release_may_have_drawn_is_moved(tmp_path):
    sweep(tmp_path, figures=False)
    older = xr.load_dataset(tmp_path / "results.nc").assign_attrs(revision=1)
    older.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    (tmp_path / "rmse_learning_curves.pdf").write_text("Matplotlib v3.9")
    (tmp_path / "rmse_learning_curves.svg").write_text("my own")
    sweep(tmp_path)
    assert sorted(figures(tmp_path).values()) == ["first", "first", "my own"]
    assert figures(tmp_path / "earlier-figures") == {"rmse_learning_curves.pdf": "Matplotlib v3.9"}


def test_files_that_are_only_named_like_checkpoints_stay(tmp_path, capsys):
    (checkpoints := tmp_path / "checkpoints").mkdir()
    names = {"model.npz", "shard-0.npz", "paused-mine.npz"}
    for name in *names, "study.npz":
        (checkpoints / name).write_text("mine")
    with pytest.raises(InputError, match=r"study\.npz is not from a study"):
        sweep(tmp_path)
    (checkpoints / "study.npz").unlink()
    sweep(tmp_path)
    assert {path.name for path in checkpoints.iterdir()} == names
    assert "damaged" not in capsys.readouterr().err


def test_a_damaged_paused_block_is_reported(tmp_path, capsys):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / f"paused-{'0' * 24}.npz").write_text("cut off")
    sweep(tmp_path)
    assert "1 damaged checkpoint" in capsys.readouterr().err
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_without_flock_a_lock_still_ends_with_its_process(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    dies = "socket.gethostname = lambda: 'elsewhere'; held = Lease(sys.argv[1], lease_duration=0.6)"
    script = f"import os, socket, sys; from filelock import SoftFileLease as Lease; {dies}; held.acquire()"
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)", tmp_path / lock.LEASE], check=True)
    assert (tmp_path / lock.LEASE).exists()
    with lock.alone_in(tmp_path), pytest.raises(InputError, match="another command"), lock.alone_in(tmp_path):
        pass


def test_hosts_meet_in_a_folder_and_pass_over_an_earlier_attempt(tmp_path):
    (tmp_path / ".jaxtd-host-1-earlier.asks").write_text("stale")
    leader, answers = meeting.Leader(tmp_path, 2), []
    follower = threading.Thread(target=lambda: answers.append(meeting.Follower(tmp_path, 1).ask("fresh")))
    follower.start()
    leader.clear()
    assert leader.hear() == {1: "fresh"}
    leader.answer("no")
    follower.join()
    assert (answers, list(tmp_path.iterdir())) == (["no"], [])


def test_hosts_with_folders_of_their_own_are_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr(meeting, "MEETING_SECONDS", 0)
    with pytest.raises(InputError, match="one folder that they share"):
        meeting.Follower(tmp_path / "new", 1).ask("hello")


def test_what_a_full_disk_did_not_take_reads_back_as_zeros(tmp_path):
    buffer = bytearray(b"garbage")
    with netcdf._DeferringFile(tmp_path / "file", "w+") as file:
        file.write(b"ab")
        file.seek(0)
        file.readinto(buffer)
    assert buffer == b"ab\0\0\0\0\0"
