"""One study through real processes that are killed, run out of disk, or share the work."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import numpy as np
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
import numpy, os, resource, signal, sys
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
# Slow slices of a fixed length, a save at every heartbeat, and a signal once a run has got further.
STOPPED_INSIDE_A_RUN = """
import os, signal, sys, time
from jaxtd.cli import main
from jaxtd.engine import runner
from jaxtd.storage.checkpoints import Checkpoints

runner.SLICE_GROWTH, runner.SLICE_SECONDS, Checkpoints.are_due = 1, 1e9, True
slices, save = runner.Runner.slices, Checkpoints.save
runner.Runner.slices = lambda *arguments: (time.sleep(0.2) or one for one in slices(*arguments))
def save_then_stop(self, under_way, done):
    save(self, under_way, done)
    self.wait()
    if any(block.share_done > {beyond} for block in under_way):
        Checkpoints.save = save
        os.kill(os.getpid(), signal.{signal})
Checkpoints.save = save_then_stop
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

    def start(out, *options, fault=None, program=None, study=home / "study.toml", **variables):
        program = FAULTY_COMMAND.format(fault=fault) if fault else program
        program = ["-c", program] if program else ["-m", "jaxtd"]
        command = [sys.executable, *program, "sweep", study, "--out", out, "--no-figures", *options]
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


def test_a_kill_and_ctrl_c_keep_finished_runs_and_two_hosts_make_the_rest(home, start, tmp_path):
    left = RUNS
    # The thread stands for a block in progress, which an interruption must not wait for.
    stuck = "import threading; threading.Thread(target=threading.Event().wait, daemon=False).start()"
    stops = [
        (
            "self.save((), numpy.zeros((2, 256), bool)); self.wait(); os.kill(os.getpid(), signal.SIGKILL)",
            -signal.SIGKILL,
        ),
        (f"{stuck}; os.kill(os.getpid(), signal.SIGINT)", 1),
    ]
    for fault, expected in stops:
        status, _, err = outcome(start(tmp_path, fault=fault))
        assert status == expected
        assert status < 0 or re.search("interrupted.*the same command continues", err)
        before, left = left, left_to_run(home, tmp_path)
        assert 0 < left < before

    # A block that is under way goes to one host whole.
    block = max(
        (2 * len(np.load(path)["seeds"]) for path in tmp_path.glob("checkpoints/paused-*")), default=0
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = "--distributed", "--coordinator", address, "--processes", "2", "--process-id"
    hosts = [start(tmp_path, *options, str(i), JAX_NUM_CPU_DEVICES=str(2 - i)) for i in range(2)]
    first, second = map(outcome, hosts)
    assert (first[0], second[0]) == (0, 0), (first[2], second[2])
    assert "rmse" not in second[1]
    assert abs(int(re.search(r"Process 0 of 2: (\d+) runs", first[1])[1]) - left / 2) <= 2 + block / 2
    assert load_result(tmp_path).dataset.attrs["device"] == "2 × cpu"
    assert_same_summary(home, tmp_path)


def test_runs_go_on_from_where_a_signal_stopped_them(home, start, tmp_path):
    file, out = tmp_path / "long.toml", tmp_path / "out"
    file.write_text(STUDY.replace("seeds = 256, episodes = 4", "seeds = 2, steps = 300_000"))
    study, progress = load_study(file), [0.0]
    for name, expected in ("SIGKILL", -signal.SIGKILL), ("SIGTERM", 1):
        program = STOPPED_INSIDE_A_RUN.format(signal=name, beyond=progress[-1])
        status, _, err = outcome(start(out, program=program, study=file))
        assert status == expected
        assert status < 0 or "the same command continues" in err
        assert not list(out.glob("checkpoints/shard-*"))
        headers = [json.loads(np.load(path)["header"].item()) for path in out.glob("checkpoints/paused-*")]
        progress.append(max(header["rest"][-1] for header in headers))
        assert progress[-2] < progress[-1] < 1
    resumed = study.run(out, figures=False)
    assert resumed.throughput.resumed >= progress[-1]
    assert resumed.throughput.steps < resumed.dataset["steps"].sum()
    assert resumed.summary().equals(study.run().summary())
    assert not (out / "checkpoints").exists()


def test_a_full_disk_is_reported_and_loses_nothing(home, start, tmp_path):
    # Shards fit under this limit, and results.nc does not.
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    status, _, err = outcome(start(tmp_path, fault=limit))
    assert status == 1
    assert re.search(r"File too large.*results\.nc.*the same command continues", err)
    assert {path.name for path in tmp_path.iterdir()} == {".jaxtd.lock", "checkpoints"}
    assert load_study(home / "study.toml").run(tmp_path, figures=False).throughput.runs == 0
    assert_same_summary(home, tmp_path)


def test_no_slow_library_is_loaded_until_the_runs_are_under_way(start, tmp_path):
    slow = "chex", "gymnasium", "h5py", "matplotlib", "optax", "pandas", "scipy", "xarray"
    file = tmp_path / "control.toml"
    text = STUDY.replace("random_walk", "cliff_walking").replace("td0", "sarsa_lambda")
    file.write_text(text.replace("256", "2"))
    report = f"print(sorted(sys.modules.keys() & {slow}), flush=True); os._exit(0)"
    assert outcome(start(tmp_path / "out", fault=report, study=file))[1] == "[]\n"


def test_sigterm_saves_and_stops_a_script_that_has_started_jax_distributed(home, start, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    script = f"""
import jax, jaxtd
jax.distributed.initialize({address!r}, 1, 0, [0], "deactivate", coordinator_bind_address={address!r})
jaxtd.load_study(sys.argv[2]).run(sys.argv[4], distributed=True)
"""
    fault = "os.kill(os.getpid(), signal.SIGTERM)"
    program = FAULTY_COMMAND.format(fault=fault).replace("sys.exit(main())", script)
    assert outcome(start(tmp_path, program=program))[0] == -signal.SIGTERM
    assert left_to_run(home, tmp_path) < RUNS
    assert not (tmp_path / "results.nc").exists()
