"""`fit` on CSV logs of a hundred thousand and of a million rows."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import in_turns
from jaxtd.logged import LogWarning, fit

EPISODE_STEPS = 100
METHODS = ("batch_td", "batch_mc", "td_lambda", "batch_q_learning", "batch_sarsa")


def make_log(shape: str, rows: int) -> pd.DataFrame:
    """A log with a state for every ten rows, in which every other episode times out.

    In a "scattered" log any state may follow any other. A "ring" and a "torus" are walked step by step.
    """
    rng, states = np.random.default_rng(0), rows // 10
    side = round(states**0.5)
    action = rng.integers(4, size=(rows // EPISODE_STEPS, EPISODE_STEPS))
    start = rng.integers(states, size=(len(action), 1))

    def walk(moves: list[int], origin: np.ndarray, size: int) -> np.ndarray:
        return np.hstack([origin, np.array(moves)[action]]).cumsum(axis=1) % size

    path = {
        "scattered": rng.integers(states, size=(len(action), EPISODE_STEPS + 1)),
        "ring": walk([-2, -1, 1, 2], start, states),
        "torus": side * walk([-1, 1, 0, 0], start // side, side) + walk([0, 0, -1, 1], start, side),
    }[shape]
    episode, step = np.divmod(np.arange(rows), EPISODE_STEPS)
    last = step == EPISODE_STEPS - 1
    return pd.DataFrame(
        {
            "episode": episode,
            "state": path[:, :-1].ravel(),
            "action": action.ravel(),
            "reward": rng.normal(size=rows),
            "next_state": path[:, 1:].ravel(),
            "terminated": last & (episode % 2 == 0),
            "truncated": last & (episode % 2 == 1),
        }
    )


def measure() -> list[dict[str, Any]]:
    table = []
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=LogWarning),
    ):
        for shape in "scattered", "ring", "torus":
            paths = {f"{rows:,} rows, s": Path(folder, f"{rows}.csv") for rows in (10**5, 10**6)}
            for path in paths.values():
                make_log(shape, int(path.stem)).to_csv(path, index=False)
            for method in METHODS:
                options = {"truncated": "drop"} if method == "batch_mc" else {}
                fits = {name: partial(fit, path, method, 0.99, **options) for name, path in paths.items()}
                times = in_turns(fits, 1)
                small, large = times.values()
                table.append({"log": shape, "method": method, **times, "ratio": large / small})
    return table
