"""What `Study.tune` gains and loses beside a full sweep, on four searches.

    python -m benchmarks.tuning choice [--keep DIR]    how good its winners are
    python -m benchmarks.tuning time                   how long it takes

For `choice`, each search is swept once on a large pool of seeds, whose means count as the true scores. Both
ways of choosing are then replayed on many samples of that pool.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import xarray as xr

import jaxtd
from jaxtd import grid, log_uniform, uniform
from jaxtd.analysis.scores import read_scores
from jaxtd.analysis.standings import Standings
from jaxtd.study.halving import halve, opening_seeds

REPEATS = 200
POOL = 4  # times a search's seeds

WALK = grid("random_walk", states=19, left_reward=-1.0)
TD_LAMBDA = grid("td_lambda", lam=np.linspace(0, 1, 16), alpha=np.linspace(0.02, 0.47, 16))
SARSA = grid("sarsa_lambda", alpha=np.linspace(0.05, 0.8, 16), lam=np.linspace(0, 0.9, 8), trace="replacing")
TILES = grid(
    "sarsa_lambda",
    values="tiles",
    alpha=log_uniform(0.02, 0.2),
    lam=uniform(0.7, 1),
    epsilon=uniform(0, 0.1),
    trace="replacing",
    samples=128,
)
NETWORK = grid(
    "sarsa_lambda",
    values=grid("mlp", width=16),
    alpha=log_uniform(0.002, 0.1),
    lam=uniform(0, 0.95),
    epsilon=uniform(0.02, 0.3),
    samples=128,
)
SEARCHES = {
    "prediction": (WALK, TD_LAMBDA, 512, {"episodes": 100}),
    "cliff": ("cliff_walking", SARSA, 128, {"episodes": 200}),
    "tiles": ("mountain_car", TILES, 64, {"episodes": 10, "max_episode_steps": 1000}),
    "network": ("cart_pole", NETWORK, 64, {"steps": 2000, "metrics": "episode_return"}),
}


def study(name: str, times_the_seeds: int = 1) -> jaxtd.Study:
    env, learners, seeds, budget = SEARCHES[name]
    return jaxtd.Study(env, learners, seeds=seeds * times_the_seeds, **budget)


def replayed(sample: xr.Dataset) -> tuple[int | None, int]:
    """The setting that a search chooses on the seeds of `sample`, and the runs that it takes in all."""
    settings, seeds = sample.sizes["setting"], sample.sizes["seed"]
    begun = opening_seeds(settings, seeds)
    standings = Standings(sample.isel(seed=slice(begun)), seeds, None, None, "mean", None)
    runs = [settings * begun, seeds]

    def run(candidates: np.ndarray, some: range) -> None:
        standings.add(sample.isel(setting=candidates, seed=list(some)), candidates, some)
        runs.append(len(candidates) * len(some))

    (winner,) = halve(standings.contests(), seeds, begun, run, standings.rank)
    return winner, sum(runs)


def choice(name: str, keep: Path | None) -> str:
    pool = study(name, POOL).run(keep / name if keep else None, figures=False).dataset
    pool, scores = pool.drop_dims("tenth"), read_scores(pool)
    truth, seeds = scores.sign * scores.centres(), pool.sizes["seed"] // POOL
    rng, shares, losses = np.random.default_rng(0), [], []
    for _ in range(REPEATS):
        picks = rng.choice(pool.sizes["seed"], seeds, replace=False)
        winner, runs = replayed(pool.isel(seed=picks))
        swept = scores.take(seeds=picks).losses().argmin()
        shares.append(runs / (len(truth) * seeds))
        losses.append((truth[winner] - truth[swept]) / abs(truth[swept]))
    return (
        f"{len(truth)} settings × {seeds} seeds, {np.mean(shares):.1%} of the runs; the winner is "
        f"{np.mean(losses):.2%} worse than a full sweep's, and the same in {np.mean(np.equal(losses, 0)):.0%}"
    )


def timing(name: str) -> str:
    """The first time includes whatever compiling the store of programs does not spare."""
    search, seconds = study(name), []
    for call in search.tune, search.tune, search.run:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    swept = seconds[2] - result.throughput.compile_seconds
    return (
        f"a search takes {seconds[1]:.1f} s ({seconds[0]:.1f} s the first time) and a sweep {swept:.1f} s "
        f"({seconds[2]:.1f} s): {swept / seconds[1]:.1f} times as fast"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["choice", "time"])
    parser.add_argument("--only", choices=list(SEARCHES), nargs="+", default=list(SEARCHES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the pools here, or reuse them")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(
            f"{name}:",
            choice(name, arguments.keep) if arguments.what == "choice" else timing(name),
            flush=True,
        )


if __name__ == "__main__":
    main()
