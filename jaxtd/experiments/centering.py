"""Q-learning with the reward rate taken from each reward (Naik, Wan, Tomar and Sutton, 2024)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxtd import Result, envs, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores, scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS
from jaxtd.study.grids import Grid

PLAIN, CENTERED = "Q-learning", "Centered"
COLOUR = {PLAIN: COLOURS[1], CENTERED: COLOURS[0]}
GAMMAS = [0.5, 0.8, 0.9, 0.99, 0.999]
ALPHAS = [1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0]
SHIFTS = [-8, -4, 0, 4, 8]
ALPHA, ETA, EPSILON, STEPS = 1 / 8, 1 / 16, 0.1, 80_000
# The mean reward at `ALPHA`, and its standard error, from an independent program.
SIMULATED = {(PLAIN, 0.9): (2.505, 0.003), (PLAIN, 0.99): (2.357, 0.010), (CENTERED, 0.99): (2.590, 0.001)}


def reward_centering(report: Report) -> None:
    """All values share an offset, the reward rate / (1 − γ), which centering saves learning."""
    figure = report.figure("reward_centering", "Reward centering on access control, η = 1/16", (14, 4.2))
    curves, by_gamma, by_shift = figure.subplots(1, 3)
    study: dict[str, Any] = {"seeds": report.size(100, quick=20), "steps": STEPS, "metrics": "reward_rate"}
    result = report.sweep(
        "discounts",
        envs.access_control(),
        _learners(gamma=GAMMAS, alpha=report.size(ALPHAS, quick=[1 / 16, ALPHA, 1 / 2])),
        rules={PLAIN: rules.q_learning, CENTERED: rules.centered_q_learning},
        **study,
    )
    for (label, gamma), (rate, sem) in SIMULATED.items():
        runs = scores(result, "reward_rate_average", learner=label, gamma=gamma, alpha=ALPHA)
        report.simulated(f"{label}: mean reward at γ = {gamma}, α = 1/8", runs, rate, error=3 * sem)
    _draw_curves(result, curves)
    changes = _discounts(report, result, by_gamma)
    spreads = _shifts(report, study, by_shift)
    report.conclusion = (
        f"From γ = 0.9 to 0.999, each at its best α, the mean reward changes by {changes[PLAIN]:+.3f} "
        f"without centering and by {changes[CENTERED]:+.3f} with it.\n"
        f"Shifting the rewards moves it over a range of {spreads[PLAIN]:.3f} without centering, "
        f"and of {spreads[CENTERED]:.3f} with it."
    )


def _learners(**shared: Any) -> list[Grid]:
    return [
        grid("q_learning", PLAIN, epsilon=EPSILON, **shared),
        grid("differential_q_learning", CENTERED, epsilon=EPSILON, eta=ETA, **shared),
    ]


def _draw_curves(result: Result, ax: Axes) -> None:
    for label, colour in COLOUR.items():
        for gamma, dashes in (0.9, "--"), (0.99, "-"):
            runs = result.select(learner=label, gamma=gamma, alpha=ALPHA).dataset
            steps, curve = runs["step"], runs["reward_rate_curve_mean"][0]
            smooth = (each.coarsen(step=5).mean() for each in (steps, curve))
            ax.plot(*smooth, dashes, color=colour, label=f"{label}, γ = {gamma}")
    ax.set(title="α = 1/8", xlim=(0, STEPS), xticks=np.linspace(0, STEPS, 5))
    label_axes(ax, "Step", "Reward per step")
    plot.label_lines(ax)


def _discounts(report: Report, result: Result, ax: Axes) -> dict[str, float]:
    """Compare the two at each γ, and return how much each one's score changes from γ = 0.9 to 0.999."""
    best = {
        label: {gamma: best_scores(result, "reward_rate", learner=label, gamma=gamma) for gamma in GAMMAS}
        for label in COLOUR
    }
    for gamma in 0.9, 0.99, 0.999:
        report.above(
            f"γ = {gamma}, best α: centered against plain", best[CENTERED][gamma], best[PLAIN][gamma]
        )
    report.below("Q-learning, best α: γ = 0.999 against 0.9", best[PLAIN][0.999], best[PLAIN][0.9])
    report.above("Centered, best α: γ = 0.999 against 0.9", best[CENTERED][0.999], best[CENTERED][0.9])
    report.table(
        "best",
        [
            {"learner": label, "gamma": gamma, "alpha": runs["alpha"].item(), "reward": runs.mean().item()}
            for label in COLOUR
            for gamma, runs in best[label].items()
        ],
    )

    horizons = 1 / (1 - np.array(GAMMAS))
    for label in COLOUR:
        _draw_means(ax, horizons, list(best[label].values()), label)
    ax.set(title="Each γ at its best α", xscale="log")
    ax.set_xticks(horizons, map(str, GAMMAS))
    ax.minorticks_off()
    label_axes(ax, "γ", f"Mean reward over {STEPS:,} steps")
    plot.label_lines(ax)
    return {label: float(runs[0.999].mean() - runs[0.9].mean()) for label, runs in best.items()}


def _shifts(report: Report, study: dict[str, Any], ax: Axes) -> dict[str, float]:
    """Add a constant to every reward, and return the range of each learner's scores, less that constant."""
    task, spreads = envs.access_control(), {}
    shifted = [task.replace(reward=task.reward + shift) for shift in SHIFTS]
    result = report.sweep("shifts", shifted, _learners(gamma=0.9, alpha=ALPHA), **study)
    for label in COLOUR:
        earned = result.select(learner=label).dataset["reward_rate_average"].values - np.c_[SHIFTS]
        spreads[label] = float(np.ptp(earned.mean(axis=1)))
        _draw_means(ax, SHIFTS, list(earned), label)
    report.below(
        "range over shifts: centered, against a fifth of plain", spreads[CENTERED], spreads[PLAIN] / 5
    )
    ax.set(title="γ = 0.9 and α = 1/8", xticks=SHIFTS)
    label_axes(ax, "Constant added to every reward", "Mean reward, less that constant")
    plot.label_lines(ax)
    return spreads


def _draw_means(ax: Axes, x: Any, runs: list[Any], label: str) -> None:
    ax.plot(x, [np.mean(each) for each in runs], "o-", color=COLOUR[label], label=label)
