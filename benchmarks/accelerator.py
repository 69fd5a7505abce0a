"""The accelerator that is present: its results against the CPU's, and its speed against batch size."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxtd
from benchmarks.timing import in_turns, seconds
from benchmarks.workloads import WORKLOADS
from jaxtd import engine
from jaxtd.engine.drivers import Masked

CHECKED_SEEDS = 32
FIRST_RUNS, GROWTH = 2**12, 4
# Larger batches are skipped once a call takes this long, or the runs' averages would crowd the host.
LONGEST_SECONDS, MOST_RUNS = 2.0, 2**26


def measure() -> list[dict[str, Any]]:
    """A row for each tabular workload and batch size."""
    return [row for name in ("cliff", "td_lambda", "n_step") for row in _by_batch_size(name)]


def _by_batch_size(name: str) -> Iterator[dict[str, Any]]:
    workload = WORKLOADS[name]()
    small, baselines = workload.study(seeds=CHECKED_SEEDS), workload.baselines()
    agreeing, settings = share_agreeing_with_cpu(small), len(small.settings)
    numba_seeds = 4 * workload.seeds["numba"]
    numba = partial(baselines["numba"], numba_seeds)
    numba()
    numba_runs_per_second = settings * numba_seeds / in_turns({"numba": numba}, 3)["numba"]

    everyday = baselines.get("jax")
    for power in itertools.count():
        seeds = FIRST_RUNS * GROWTH**power // settings
        study = workload.study(seeds=seeds)
        first = study.run().throughput
        time = in_turns({"jaxtd": study.run}, 3)["jaxtd"]
        row = {
            "workload": name,
            "runs": first.runs,
            "million updates/s": first.steps / time / 1e6,
            "compile s": first.compile_seconds,
            "numba on host": numba_runs_per_second * first.steps / first.runs / 1e6,
            "share equal to CPU": agreeing,
        }
        if everyday:
            seconds(partial(everyday, seeds))
            their_time = seconds(partial(everyday, seeds))
            row["everyday jax"] = first.steps / their_time / 1e6
            everyday = everyday if their_time < LONGEST_SECONDS else None
        yield row
        if time > LONGEST_SECONDS or first.runs * GROWTH > MOST_RUNS:
            return


def share_agreeing_with_cpu(study: jaxtd.Study) -> float:
    """The share of runs whose average is the CPU's to rounding. Fails unless nearly all are.

    In control, one last bit can break a tie the other way, and that run then goes its own way.
    """
    name, averages = study.metrics[0].name, np.empty((2, len(study.settings), study.seeds))
    for side, options in zip(averages, [{"driver": Masked()}, {"devices": jax.devices("cpu")}], strict=True):
        work = engine.prepare(study.settings, study.seed_values(), study.budget, study.metrics, **options)
        for done in filter(None, work.execute()):
            side[np.ix_(done.settings, done.seeds)] = done.metrics[name].average
    share = float(np.isclose(*averages, rtol=1e-3, equal_nan=True).mean())
    if share < 0.9:
        raise AssertionError(f"only {share:.1%} of runs agree with the CPU's")
    return share
