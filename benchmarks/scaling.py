"""How time and memory grow with a study's size and its cores, and what saving costs."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import jaxtd
from benchmarks.timing import ROUNDS, in_new_process, in_turns, peak_megabytes, seconds
from benchmarks.workloads import WORKLOADS, long_walk

SEEDS = 10, 100, 1000, 10_000


def measure_sizes() -> list[dict[str, Any]]:
    """1,000 settings of TD(λ) on the 19-state walk, saved to a folder with summary and figures."""
    return [in_new_process(_saved_study, seeds) for seeds in SEEDS]


def measure_overheads() -> list[dict[str, Any]]:
    """Single figures."""
    every_core = sorted(os.sched_getaffinity(0))
    rows = []
    for name in "cliff", "td_lambda", "n_step":
        one, two = (_pinned(every_core[:count], name) for count in (1, 2))
        rows.append({"quantity": f"{name}: speed on two cores over one", "value": one / two})
    for name, study in ("five million short runs", _large_study(5000)), ("128 long runs", _long_study()):
        quantity = f"checkpoints and progress bar, {name}: % more time"
        rows.append({"quantity": quantity, "value": _saving_overhead(study)})
    return rows


def draw(rows: list[dict[str, Any]], path: Path) -> None:
    """Time and memory against the number of runs."""
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    time, memory = figure.subplots(1, 2)
    runs = [row["runs"] for row in rows]
    time.loglog(runs, [row["total s"] for row in rows], "o-", color="#0072B2", label="In all")
    time.loglog(runs, [row["simulating s"] for row in rows], "s--", color="#D55E00", label="Simulating")
    time.set(xlabel="Runs", ylabel="Seconds")
    time.legend(frameon=False)
    memory.semilogx(runs, [row["peak MB"] for row in rows], "o-", color="#0072B2")
    memory.set(xlabel="Runs", ylabel="Peak memory (MB)", ylim=(0, 1.15 * max(row["peak MB"] for row in rows)))
    figure.savefig(path, dpi=110)


def _large_study(seeds: int) -> jaxtd.Study:
    learners = jaxtd.grid("td_lambda", lam=np.linspace(0, 0.9, 10), alpha=np.linspace(0.002, 0.2, 100))
    return jaxtd.Study(long_walk(), learners, seeds=seeds, episodes=10)


def _long_study() -> jaxtd.Study:
    """Every save holds all the tables, 20 MB in all."""
    task = jaxtd.envs.random_mdp(states=10_000, termination=0.01)
    return jaxtd.Study(task, "q_learning", seeds=128, steps=4_000_000, metrics="episode_return")


def _saved_study(seeds: int) -> dict[str, Any]:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        total = seconds(lambda: results.append(_large_study(seeds).run(folder)))
    speed = results[0].throughput
    return {"runs": speed.runs, "simulating s": speed.seconds, "total s": total, "peak MB": peak_megabytes()}


def _pinned(cores: list[int], name: str) -> float:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # A new process inherits it, and sizes its threads by it.
    try:
        return in_new_process(_warm_seconds, name)
    finally:
        os.sched_setaffinity(0, allowed)


def _warm_seconds(name: str) -> float:
    workload = WORKLOADS[name]()
    study = workload.study(seeds=workload.seeds["jaxtd"])
    study.run()
    return in_turns({name: study.run}, rounds=3)[name]


def _saving_overhead(study: jaxtd.Study) -> float:
    plain, saved = [], []
    for _ in range(ROUNDS):
        plain.append(study.run().throughput.seconds)
        with tempfile.TemporaryDirectory() as folder:
            saved.append(study.run(folder, progress=True, figures=False).throughput.seconds)
    return 100 * float(np.median(saved) / np.median(plain) - 1)
