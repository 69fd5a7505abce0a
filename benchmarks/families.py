"""Every family of learners on small and large tables, and grids of awkward shapes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxtd
from benchmarks.timing import in_turns
from benchmarks.workloads import long_walk
from jaxtd import envs, grid

STATES = 20, 500, 10_000
PREDICTION = [
    "td0",
    "n_step_td",
    "mc",
    "lambda_return",
    "td_lambda",
    "true_online_td_lambda",
    "off_policy_td_lambda",
    "gtd",
]
CONTROL = [
    "sarsa",
    "q_learning",
    "expected_sarsa",
    "double_q_learning",
    "n_step_sarsa",
    "mc_control",
    "sarsa_lambda",
    "watkins_q_lambda",
    "true_online_sarsa_lambda",
]
LEAST_SECONDS = 0.2


def measure() -> list[dict[str, Any]]:
    """Nanoseconds of wall time an update: 32 step sizes, on random MDPs with four actions."""
    tasks = {states: envs.random_mdp(states=states, termination=0.01) for states in STATES}
    rows = []
    for name in PREDICTION + CONTROL:
        learners = grid(name, alpha=np.linspace(0.01, 0.1, 32))
        row: dict[str, Any] = {"learner": name}
        for states, task in tasks.items():
            row[f"ns, {states:,} states"] = _nanoseconds(
                task, learners, steps=100_000, metrics="episode_return"
            )
        rows.append(row)
    return rows


def measure_shapes() -> list[dict[str, Any]]:
    """Nanoseconds of wall time an update, for grids that could defeat batching."""
    return [{"grid": name, "ns": _nanoseconds(*parts, **budget)} for name, parts, budget in _shapes()]


def _shapes() -> Iterator[tuple[str, tuple[Any, Any], dict[str, Any]]]:
    walk, alphas = long_walk(), np.linspace(0.01, 0.1, 32)
    yield "td_lambda, one setting", (walk, "td_lambda"), {"episodes": 10}
    yield "td_lambda, 32 settings", (walk, grid("td_lambda", alpha=alphas)), {"episodes": 10}
    for n in 2, 64, 2048:
        endless = envs.random_mrp(), grid("n_step_td", n=n, alpha=alphas)
        yield (
            f"n_step_td, n = {n:,}, continuing task",
            endless,
            {"steps": 100_000, "metrics": "episode_return"},
        )
    yield "q_learning, one setting", ("cliff_walking", "q_learning"), {"episodes": 100}
    uneven = grid("q_learning", alpha=0.5, epsilon=[0.0, 0.1, 0.5, 1.0])
    yield "q_learning, episodes of 13 to 6,500 steps", ("cliff_walking", uneven), {"episodes": 100}


def _nanoseconds(env: Any, learners: Any, **budget: Any) -> float:
    seeds = 4
    while True:
        study = jaxtd.Study(env, learners, seeds=seeds, **budget)
        study.run()  # The first call also traces.
        speed = study.run().throughput
        if speed.seconds > LEAST_SECONDS:
            return in_turns({"study": study.run}, rounds=3)["study"] / speed.steps * 1e9
        seeds *= 2 + int(LEAST_SECONDS / speed.seconds)
