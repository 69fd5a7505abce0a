"""One study through real processes that are killed, run out of disk, or share the work."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from jaxtd.study import load_result, load_study

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and file size limits")

STUDY = """
env = { name = "random_walk" }
learner = { name = "td0", alpha = [0.1, 0.2] }
run = { seeds = 256, episodes = 4 }
"""
RUNS = 512
# The command, with `fault` run after each block. A signal sent from outside would race the study's end.
FAULTY_COMMAND = """
import os, resource, signal, sys
from jaxtd.cli import main
from jaxtd.storage.checkpoints import Checkpoints

add = Checkpoints.add
def add_then_fail(self, block):
    add(self, block)
    {fault}
Checkpoints.add = add_then_fail
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the study file, and its uninterrupted results in `whole`."""
    home = tmp_path_factory.mktemp("processes")
    (home / "study.toml").write_text(STUDY)
    load_study(home / "study.toml").run(home / "whole", figures=False)
    return home


@pytest.fixture
def start(home):
    """Starts `jaxtd sweep` on the study. No process outlives the test."""
    started = []

    def start(out, *options, fault=None, **variables):
        program = ["-c", FAULTY_COMMAND.format(fault=fault)] if fault else ["-m", "jaxtd"]
        command = [
            sys.executable,
            *program,
            "sweep",
            home / "study.toml",
            "--out",
            out,
            "--no-figures",
            *options,
        ]
        variables |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(home / "cache")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | variables, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def outcome(process):
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err, err
    return process.returncode, out, err


def left_to_run(home, out):
    return load_study(home / "study.toml").estimate(out).runs


def assert_same_summary(home, out):
    assert (out / "summary.csv").read_bytes() == (home / "whole" / "summary.csv").read_bytes()
    assert not (out / "checkpoints").exists()


def test_each_kind_of_stop_keeps_its_work_and_two_hosts_finish_it(home, start, tmp_path):
    left = RUNS
    stops = [
        ("self.save(); os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", 1),
        ("os.kill(os.getpid(), signal.SIGINT)", 1),
    ]
    for fault, expected in stops:
        status, _, err = outcome(start(tmp_path, fault=fault))
        assert status == expected
        assert status < 0 or "the same command continues" in err
        before, left = left, left_to_run(home, tmp_path)
        assert 0 < left < before

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = "--distributed", "--coordinator", address, "--processes", "2", "--process-id"
    first, second = map(outcome, [start(tmp_path, *options, number) for number in "01"])
    assert (first[0], second[0]) == (0, 0), (first[2], second[2])
    assert "rmse" not in second[1]
    assert abs(int(re.search(r"Process 0 of 2: (\d+) runs", first[1])[1]) - left / 2) <= 2
    assert_same_summary(home, tmp_path)


def test_an_interruption_does_not_wait_for_a_block_in_progress(start, tmp_path):
    stuck = "import threading; threading.Thread(target=threading.Event().wait, daemon=False).start()"
    status, _, err = outcome(start(tmp_path, fault=f"{stuck}; os.kill(os.getpid(), signal.SIGINT)"))
    assert status == 1
    assert "interrupted" in err


def test_a_full_disk_is_reported_and_loses_nothing(home, start, tmp_path):
    # Shards fit under this limit, and results.nc does not.
    status, _, err = outcome(
        start(tmp_path, fault="resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))")
    )
    assert status == 1
    assert re.search(r"File too large.*results\.nc.*the same command continues", err)
    assert {path.name for path in tmp_path.iterdir()} == {".jaxtd.lock", "checkpoints"}
    assert load_study(home / "study.toml").run(tmp_path, figures=False).throughput.runs == 0
    assert_same_summary(home, tmp_path)


def test_several_devices_give_the_same_results(home, start, tmp_path):
    assert outcome(start(tmp_path, JAX_NUM_CPU_DEVICES="3"))[0] == 0
    assert load_result(tmp_path).dataset.attrs["device"] == "3 × cpu"
    assert_same_summary(home, tmp_path)
