"""Tile-coded SARSA on mountain car: Figures 10.4 and 12.10."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from jaxtd import envs, grid, plot, values
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_book_minima
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores
from jaxtd.plot.names import caption

TILINGS = 8
TOLERANCE = 0.05  # of a minimum


class Method(NamedTuple):
    """A figure of the book, with the lowest point of some of its curves."""

    learner: str
    title: str
    options: dict[str, Any]
    rule: rules.Rule
    parameter: str
    minima: dict[float, tuple[float, int]]  # 8α and steps per episode, by the parameter's value


N_STEP = Method(
    "n_step_sarsa", "n-step SARSA", {}, rules.n_step, "n", {1: (1.4, 230), 4: (0.87, 222), 16: (0.33, 234)}
)
TRACES = Method(
    "sarsa_lambda",
    "SARSA(λ), replacing traces",
    {"trace": "replacing"},
    rules.replacing_trace,
    "lam",
    {0.68: (1.32, 204), 0.92: (1.15, 180), 0.99: (0.87, 194)},
)


def mountain_car(report: Report) -> None:
    """Steps per episode over the first 50, against α."""
    left, right = report.figure("mountain_car", "Mountain car", (13, 4.5)).subplots(1, 2)
    _step_sizes(report, left, N_STEP, seeds=report.size(400, quick=40))
    _step_sizes(report, right, TRACES, seeds=report.size(100, quick=16))


def _step_sizes(report: Report, ax: Axes, method: Method, seeds: int) -> None:
    name, title, options, rule, parameter, book = method
    shared = options | {"values": values.Tiles(tilings=TILINGS, tiles=8), "epsilon": 0.0}
    # Each curve's α runs to a little past its published best. A run that diverges would take far longer.
    shares = np.array(report.size([0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.1, 1.2], quick=[0.6, 1.0, 1.2]))
    result = report.sweep(
        name,
        envs.mountain_car(),
        [
            grid(name, label=title, alpha=shares * best / TILINGS, **shared, **{parameter: [level]})
            for level, (best, _) in book.items()
        ],
        seeds=seeds,
        episodes=50,
        metrics="episode_length",
        rules={title: rule},
    )

    plot.sensitivity(result, "alpha", legend="below", ax=ax)
    bests, minima = np.transpose(list(book.values()))
    mark_book_minima(ax, bests / TILINGS, minima)
    ax.set(title=title, xscale="linear", xlim=(0, 1.8 / TILINGS), ylim=(165, 300))
    ax.set(xlabel=f"α × {TILINGS} tilings", ylabel="Steps per episode over the first 50")
    ax.xaxis.set_major_locator(MultipleLocator(0.5 / TILINGS))
    ax.xaxis.set_major_formatter(lambda alpha, _: f"{alpha * TILINGS:g}")
    plot.label_lines(ax)

    for level, (_, minimum) in book.items():
        runs = best_scores(result, "episode_length", **{parameter: level})
        ours = report.size(runs.values.mean(), quick=runs)  # A mean alone gets no margin for chance.
        quantity = f"{caption({parameter: level})}: fewest steps, at 8α = {TILINGS * runs['alpha']:.2f}"
        report.published(quantity, ours, minimum, error=TOLERANCE * minimum)
