"""The sweep, plot, replay and list commands, called in this process."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jaxtd.cli import main
from jaxtd.cli.hosts import join_hosts
from jaxtd.engine import Budget, Replay, Run
from jaxtd.envs import ENVS
from jaxtd.learners import LEARNERS
from jaxtd.metrics import METRICS
from jaxtd.storage.dataset import replay_dataset

STUDY = """
env = { name = "random_walk" }
learner = { name = "td0", alpha = [0.1, 0.2] }
run = { seeds = 16, episodes = 4, keep = ["curves", "weights"] }
"""


@pytest.fixture
def jaxtd(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds study.toml, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_sweep_then_plot_and_replay(jaxtd, tmp_path):
    status, out, err = jaxtd("sweep study.toml --out out")
    assert status == 0
    assert "alpha=0.2" in out
    assert "32 runs in" in out
    assert "100%" in err
    summary = pd.read_csv("out/summary.csv")
    assert list(summary) == [
        *("learner", "alpha", "seeds", "diverged", "cut_episodes"),
        *("rmse_mean", "rmse_sem", "rmse_final_mean", "rmse_final_sem"),
    ]

    figures = {path: path.read_bytes() for path in tmp_path.glob("out/*.png")}
    for path in figures:
        path.unlink()
    status, out, _ = jaxtd("plot out")
    assert (status, len(out.splitlines())) == (0, 2)
    assert figures == {path: path.read_bytes() for path in tmp_path.glob("out/*.png")}

    assert jaxtd("replay out --setting alpha=0.2 --seed 3 --out run.nc")[0] == 0
    replay, run = xr.load_dataset("run.nc"), xr.load_dataset("out/results.nc").sel(setting=1, seed=3)
    assert (replay.sizes["transition"], replay["terminated"].sum()) == (run["steps"], 4)
    assert replay["weights"].values[-1] == pytest.approx(run["weights"].values)


def test_a_replays_file_holds_a_vector_metric():
    run = Run({"values": np.zeros((4, 5))}, None, False, 0, 9)
    dataset = replay_dataset(Replay(run, {"reward": np.zeros(9)}, np.zeros((9, 5))), Budget(episodes=4))
    assert dataset["values_curve"].dims == ("episode", "values_axis0")


def test_a_sweep_draws_in_the_formats_named(jaxtd, monkeypatch):
    drawn = []
    monkeypatch.setattr("jaxtd.plot.save_figures", lambda *given, **_: drawn.append(given[2]) or [])
    assert jaxtd("sweep study.toml --out out --format svg --format pdf")[0] == 0
    assert drawn == [["pdf", "svg"]]


@pytest.mark.parametrize(("host", "bound"), [("node1", None), ("127.0.0.1", "127.0.0.1:7700")])
def test_the_coordinator_can_be_reached_unless_it_is_on_loopback(monkeypatch, host, bound):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **options: calls.append(options))
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    join_hosts(f"{host}:7700", 2, 0)
    assert [options["coordinator_bind_address"] for options in calls] == [bound]


def test_a_dry_run_counts_and_writes_nothing(jaxtd, tmp_path):
    status, out, _ = jaxtd("sweep study.toml --out out --dry-run")
    lines = dict(map(str.strip, line.split(":", 1)) for line in out.splitlines())
    assert (status, lines["still to run"], lines["compilations"]) == (0, "32", "1")
    assert {"memory", "disk", "time"} < set(lines)
    assert not (tmp_path / "out").exists()


def test_list_names_everything_with_its_defaults(jaxtd):
    status, out, _ = jaxtd("list")
    assert status == 0
    assert {*ENVS, *LEARNERS, *METRICS} <= {line.strip() for line in out.splitlines()}
    assert "states=5, left_reward=0.0" in out
    assert 'trace="accumulating"|"replacing"' in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep missing.toml --out out", "missing.toml: cannot be read"),
        ("sweep study.toml", "--out DIR"),
        ("sweep study.toml --out study.toml", "cannot write to study.toml"),
        ("sweep study.toml --out out --processes 2", "go together"),
        (
            "sweep study.toml --out out --distributed --coordinator 7700 --processes 2 --process-id 0",
            "HOST:PORT",
        ),
        ("sweep study.toml --out out --no-figures --format pdf", "--format is for figures"),
        ("plot out", "results.nc does not exist"),
        ("replay study.toml --setting 2 --seed 0 --out out", "setting must be a whole number from 0 to 1"),
        ("replay study.toml --setting alpha=0.3 --seed 0 --out out", "use one of: 0.1, 0.2"),
        ("replay study.toml --seed 0 --out out", "2 settings match"),
        ("replay study.toml --setting 0 --seed 0 --out study.toml", "already exists"),
    ],
)
def test_bad_input_is_one_line_and_status_2(jaxtd, tmp_path, line, message):
    status, out, err = jaxtd(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "out").exists()


def test_the_closing_table_ranks_only_what_can_be_compared(jaxtd, tmp_path):
    (tmp_path / "study.toml").write_text("""
        env = { name = "random_walk" }
        learner = { name = "td0", gamma = [0.1, 1] }
        run = { seeds = 4, episodes = 4, metrics = ["rmse", "episode_return", "episode_length"] }
    """)
    out = jaxtd("sweep study.toml --out out --no-figures")[1]
    (errors,) = out.split("Best average")[1:]
    assert "td0 (gamma=0.1)" in errors
    assert "td0 (gamma=1)" in errors
