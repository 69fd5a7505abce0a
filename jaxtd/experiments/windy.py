"""The windy gridworld: Example 6.5 and Exercises 6.9 and 6.10."""

from typing import Any

import numpy as np

from jaxtd import envs, exact, grid, plot
from jaxtd.envs.grids import Gridworld
from jaxtd.experiments import rules
from jaxtd.experiments.policies import draw_changed, greedy_values, show_wind
from jaxtd.experiments.report import Report
from jaxtd.plot.maps import greedy_path
from jaxtd.schedules import Polynomial

WIND = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
# Moves, stochastic wind, and the fewest steps to the goal on average.
VARIANTS = {
    "four moves": (4, False, 15),
    "king's moves": (8, False, 7),
    "nine moves": (9, False, 7),
    "stochastic wind": (8, True, 10.9646),
}


def windy(report: Report) -> None:
    """SARSA crosses the wind where Monte Carlo control is lost, and nears the optimum as ε decays."""
    _sarsa_and_monte_carlo(report)
    _variants(report)


def _sarsa_and_monte_carlo(report: Report) -> None:
    task = envs.windy_gridworld()
    dataset = report.sweep(
        "first_steps",
        task,
        [grid("sarsa", label="SARSA", alpha=0.5), grid("mc_control", label="Monte Carlo control", alpha=0.5)],
        seeds=report.size(1000, quick=100),
        steps=8000,
        metrics="episodes_completed",
        keep="weights",
        rules={"SARSA": rules.one_step, "Monte Carlo control": rules.every_visit_mc},
    ).dataset
    sarsa, monte_carlo = dataset["episodes_completed_final"]
    mc_weights = dataset["weights"].values[1]

    left, right = report.figure("windy", "The windy gridworld, α = 0.5", (12, 4.5)).subplots(1, 2)
    plot.label_lines(plot.learning_curves(dataset, ax=left))
    stuck = next((q for q in mc_weights if _loops(task, q)), mc_weights[0])
    show_wind(draw_changed(right, task, stuck, "MC control's greedy policy, in one run"), WIND)

    report.simulated("SARSA: episodes in 8,000 steps", sarsa, 160, error=5)
    report.below("MC control: episodes, against a tenth of SARSA's", monte_carlo, sarsa / 10)
    looping = np.isinf(greedy_values(task, mc_weights))
    report.above("MC control: share of greedy policies that never end", looping, 0.5, source="most")


def _loops(task: Gridworld, q: np.ndarray) -> bool:
    """Whether the greedy path from the start circles through several cells, with no tie to lead it out."""
    cells, loop = greedy_path(task, q.argmax(axis=1))
    choices = task.on_grid(np.sum(q == q.max(axis=1, keepdims=True), axis=1))
    return loop is not None and len(cells) - loop > 2 and bool((choices[tuple(cells.T)] == 1).all())


def _variants(report: Report) -> None:
    alpha = Polynomial(start=0.5, scale=100, power=0.7, per="visit")
    sarsa = grid("sarsa", alpha=alpha, epsilon=Polynomial(start=0.1, scale=1000, per="episode"))
    study: dict[str, Any] = {
        "seeds": report.size(100, quick=10),
        "episodes": 20_000,
        "record_every": 100,
        "keep": "weights",
    }
    figure = report.figure("variants", "SARSA after 20,000 episodes of decaying α and ε", (12, 8.5))

    for ax, (name, (moves, gusts, fewest)) in zip(figure.subplots(2, 2).flat, VARIANTS.items(), strict=True):
        task = envs.windy_gridworld(moves, gusts)
        runs = report.sweep(name.replace("'", "").replace(" ", "_"), task, sarsa, **study).dataset
        weights = runs["weights"].values[0]
        steps = -greedy_values(task, weights)

        title = f"{name.capitalize()}: this run takes {steps[0]:.4g} steps, and the optimum {fewest:.4g}"
        show_wind(draw_changed(ax, task, weights[0], title), WIND)

        report.exact(f"{name}: fewest steps", -task.start @ exact.optimal_values(task), fewest, error=5e-5)
        if gusts:
            bound = -task.start @ exact.optimal_values(task, epsilon=0.1)
            quantity = f"{name}: median greedy steps, against the best at ε = 0.1"
            report.below(quantity, np.median(steps), bound, source="exact")
        else:
            report.exact(f"{name}: median steps of SARSA's greedy policy", np.median(steps), fewest)
