"""How often intervals cover the true mean, and how often comparisons find a true difference.

    python -m benchmarks.intervals [--keep DIR]

Each study runs two settings on a large pool of seeds, whose means count as the truth. Samples are drawn from
that pool. The skew-adjusted interval was designed on the cliff, which is therefore not among these tasks.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import jaxtd
from jaxtd import analysis, envs, grid
from jaxtd.analysis.scores import choose_metric, read_scores

POOL, SAMPLES = 2000, 400
STATISTICS = "final", "last 10%", "average"
RIGHT = 0.925  # Student's t counts as right where it covers this often.

LAKE = ["SFFF", "FHFH", "FFFH", "HFFG"]
LEDGE = ["........", "..C..C..", "S.C..C.G"]


def studies() -> dict[str, jaxtd.Study]:
    lake = envs.gridworld(LAKE, step_reward=0, goal_reward=1, slip=0.05)
    plans = {
        "lake": (lake, grid("q_learning", alpha=[0.1, 0.2], epsilon=0.03, gamma=0.95, initial_value=1), 300),
        "ledge": (envs.gridworld(LEDGE), grid("expected_sarsa", alpha=0.5, epsilon=[0.02, 0.03]), 300),
        "windy": ("windy_gridworld", grid("sarsa", alpha=[0.4, 0.5]), 200),
        "Boyan's chain": ("boyan_chain", grid("td_lambda", alpha=0.2, lam=[0.7, 0.8]), 50),
        "off-policy walk": ("two_action_walk", grid("gtd", alpha=[0.1, 0.15], lam=0.8), 100),
    }
    made = {
        name: jaxtd.Study(env, learner, seeds=POOL, episodes=episodes, keep="curves")
        for name, (env, learner, episodes) in plans.items()
    }
    maze = grid("sarsa_lambda", alpha=[0.2, 0.3], lam=0.8, epsilon=0.05)
    return made | {"maze, in steps": jaxtd.Study("gridworld", maze, seeds=POOL, steps=10_000, keep="curves")}


def resampled(pool: xr.Dataset, metric: str, seeds: int) -> xr.Dataset:
    """Results in which each of the pool's settings appears once for each sample of seeds."""
    picks = xr.DataArray(np.random.default_rng(0).integers(POOL, size=(SAMPLES, seeds)), dims=("sample", "n"))
    settings = xr.DataArray(np.repeat([0, 1], SAMPLES), dims="setting")
    picks = xr.concat([picks, picks], "sample").rename(sample="setting", n="seed")
    drawn = pool.drop_vars(["setting", "seed"]).isel(setting=settings, seed=picks)
    drawn = drawn.assign_coords(setting=settings, seed=range(seeds))
    curves = drawn[f"{metric}_curve"].astype(float)
    drawn[f"{metric}_curve_mean"] = curves.mean("seed", skipna=False)
    drawn[f"{metric}_curve_sem"] = curves.std("seed", ddof=1, skipna=False) / seeds**0.5
    return drawn.assign_attrs(study=pool.attrs["study"].replace(f'"seeds": {POOL}', f'"seeds": {seeds}'))


def covered(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> float:
    """The share that hold the truth. An interval that could not be given counts as a miss."""
    return float(np.mean((low <= truth) & (truth <= high)))


def measure(pool: xr.Dataset, seeds: int) -> list[dict[str, object]]:
    metric = choose_metric(pool, None)
    drawn, rows = resampled(pool, metric, seeds), []
    for statistic in STATISTICS:
        truth, row = read_scores(pool, metric, statistic).centres(), {}
        for interval in "student", "adjusted":
            sample = read_scores(drawn, metric, statistic, interval=interval).sample()
            _, low, high = sample.interval(0.95)
            gaps = np.array([sample.difference(n, SAMPLES + n, 0.95)[0] for n in range(SAMPLES)]).T
            row[f"{interval} covers"] = covered(low, high, np.repeat(truth, SAMPLES))
            row[f"{interval} covers gap"] = covered(gaps[1], gaps[2], truth[0] - truth[1])
            row[f"{interval} power"] = np.mean(gaps[1] > 0 if truth[0] > truth[1] else gaps[2] < 0)
            row[f"{interval} width"] = np.nanmedian(high - low)
        rows.append({"score": statistic, **row})
    truth, row = np.repeat(pool[f"{metric}_curve_mean"].values, SAMPLES, axis=0), {}
    for interval in "student", "adjusted":
        _, low, high = (bound.values for bound in analysis.confidence_band(drawn, metric, interval=interval))
        known = np.isfinite(truth)
        row[f"{interval} covers"] = covered(low[known], high[known], truth[known])
        row[f"{interval} width"] = np.nanmedian(high - low)
    return [*rows, {"score": "band", **row}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the pools here, or reuse them")
    keep, rows = parser.parse_args().keep, []
    for name, study in studies().items():
        pool = study.run(keep / name if keep else None, figures=False).dataset
        rows += [{"study": name, "seeds": n, **row} for n in (10, 30) for row in measure(pool, n)]
    table = pd.DataFrame(rows)
    with np.errstate(divide="ignore"):
        table["width ratio"] = table.pop("adjusted width") / table.pop("student width")
    print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
    missing = table["student covers"] < 0.9
    for name, part in ("misses", table[missing]), ("covers 90%", table[~missing]):
        ranges = part[["student covers", "adjusted covers", "width ratio"]].agg(["min", "max"])
        print(f"\nWhere Student's t {name}:\n{ranges.round(2)}")
    right = table[(table["student covers gap"] >= RIGHT) & (table["student power"] >= 0.2)]
    kept = right["adjusted power"] / right["student power"]
    print(
        f"\nWhere it is right and has a power of 20% or more, {kept.min():.0%} to {kept.max():.0%} is kept."
    )


if __name__ == "__main__":
    main()
