"""Everyday studies from Enter to their tables: whole processes, with imports and compilation."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import seconds

TURNS = 3
STUDIES = {
    "Six learners on three grids": """
        env.name = ["cliff_walking", "windy_gridworld", "gridworld"]
        learner.name = [
            "sarsa", "q_learning", "expected_sarsa", "double_q_learning", "sarsa_lambda", "n_step_sarsa"
        ]
        learner.alpha.linspace = [0.1, 0.9, {alphas}]
        learner.trace = "replacing"
        run = {{ seeds = {seeds}, episodes = {length}, metrics = ["episode_return"] }}
    """,
    "Three predictors on two walks": """
        env = {{ name = "random_walk", states = [5, 19] }}
        learner = {{ name = ["td0", "mc", "td_lambda"], alpha.linspace = [0.01, 0.2, {alphas}] }}
        run = {{ seeds = {seeds}, episodes = {length} }}
    """,
    "SARSA(λ) on tiles": """
        env.name = "mountain_car"
        learner = {{ name = "sarsa_lambda", trace = "replacing", alpha.linspace = [0.02, 0.15, {alphas}] }}
        run = {{ seeds = {seeds}, episodes = {length} }}
    """,
    "SARSA with a network": """
        env.name = "cart_pole"
        learner = {{ name = "sarsa", values = "mlp", alpha.linspace = [0.001, 0.01, {alphas}] }}
        run = {{ seeds = {seeds}, episodes = {length} }}
    """,
}
FIRST, EDITED = {"alphas": 9, "seeds": 30, "length": 200}, {"alphas": 8, "seeds": 36, "length": 180}


def measure() -> list[dict[str, Any]]:
    """Each study with an empty store of programs, and then with other step sizes, seeds and episodes."""
    rows = []
    for name, text in STUDIES.items():
        first, edited = map(statistics.median, zip(*(_one_turn(text) for _ in range(TURNS)), strict=True))
        rows.append({"study": name, "first time, s": first, "after an edit, s": edited})
    return rows


def _one_turn(text: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}

        def sweep(out: str) -> None:
            command = [sys.executable, "-m", "jaxtd", "sweep", "study.toml", "--no-figures", "--out", out]
            subprocess.run(
                command,
                cwd=folder,
                env=variables | {"XDG_CACHE_HOME": folder},
                check=True,
                capture_output=True,
            )

        times = []
        for out, sizes in ("first", FIRST), ("edited", EDITED):
            Path(folder, "study.toml").write_text(text.format(**sizes), encoding="utf-8")
            times.append(seconds(lambda out=out: sweep(out)))
        return times
