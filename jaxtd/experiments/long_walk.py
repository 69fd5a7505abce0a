"""Multi-step methods on the 19-state random walk: Figures 7.2, 12.3, 12.6 and 12.8."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxtd import Result, envs, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_book_minima
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores, scores
from jaxtd.plot.names import caption

BOOK_RUNS = 100
READING_ERROR = 0.002
NS = [2**power for power in range(10)]
LAMBDAS = [0.0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0]


class Curves(NamedTuple):
    """A figure of the book: a curve for each of a parameter's `levels`, and the lowest points read off it."""

    learner: str
    title: str
    rule: rules.Rule
    parameter: str
    levels: list[int] | list[float]
    errors: list[float]
    alphas: list[float]
    reach: float = np.inf  # A curve stops at this many times its best α, or at 1.


# The minimum for n = 256 was not read; its α only spaces that curve's points.
N_STEP = Curves(
    "n_step_td",
    "n-step TD",
    rules.n_step,
    "n",
    NS,
    errors=[0.347, 0.281, 0.267, 0.279, 0.312, 0.361, 0.413, 0.459, np.nan, 0.491],
    alphas=[0.82, 0.58, 0.37, 0.22, 0.135, 0.08, 0.05, 0.033, 0.025, 0.022],
)
# λ = 0 is one-step TD in all three, so its minimum is that of n = 1.
LAMBDA_RETURN = Curves(
    "lambda_return",
    "Offline λ-return",
    rules.offline_lambda_return,
    "lam",
    LAMBDAS,
    errors=[0.347, 0.276, 0.262, 0.285, 0.324, 0.368, 0.422, 0.491],
    alphas=[0.82, 0.74, 0.37, 0.23, 0.15, 0.095, 0.055, 0.022],
)
TD_LAMBDA = Curves(
    "td_lambda",
    "TD(λ)",
    rules.accumulating_trace,
    "lam",
    LAMBDAS,
    errors=[0.347, 0.277, 0.265, 0.292, 0.332, 0.378, 0.433, 0.503],
    alphas=[0.82, 0.67, 0.30, 0.19, 0.12, 0.07, 0.04, 0.015],
    reach=5,  # They have left the plot by then, and go on to diverge.
)
TRUE_ONLINE = Curves(
    "true_online_td_lambda",
    "True online TD(λ)",
    rules.online_lambda_return,
    "lam",
    LAMBDAS,
    errors=[0.347, 0.276, 0.259, 0.280, 0.316, 0.360, 0.415, 0.491],
    alphas=[0.82, 0.74, 0.40, 0.26, 0.17, 0.11, 0.06, 0.022],
)


def n_step(report: Report) -> None:
    """Figure 7.2."""
    _reproduce(report, N_STEP)


def td_lambda(report: Report) -> None:
    """Figure 12.6."""
    _reproduce(report, TD_LAMBDA)


def true_online(report: Report) -> None:
    """Figure 12.8."""
    _reproduce(report, TRUE_ONLINE)


def lambda_return(report: Report) -> None:
    """Figure 12.3, with n beside λ."""
    by_lam, by_n = _reproduce(report, LAMBDA_RETURN), _sweep(report, N_STEP)

    figure = report.figure("n_beside_lambda", "n is roughly 1 / (1 − λ)", (13, 5.2))
    for ax, result, curves in zip(
        figure.subplots(1, 2), (by_n, by_lam), (N_STEP, LAMBDA_RETURN), strict=True
    ):
        ax.set_title(curves.title)
        _draw(ax, result, curves)

    gap = scores(by_lam, "rmse_average", lam=0.0, alpha=0.82) - scores(by_n, "rmse_average", n=1, alpha=0.82)
    report.exact("λ = 0 against n = 1: largest gap in any run", abs(gap.values).max(), 0.0)


def _reproduce(report: Report, curves: Curves) -> Result:
    result = _sweep(report, curves)

    figure = report.figure(curves.learner, f"{curves.title} on the 19-state random walk", (7.5, 5))
    _draw(figure.add_subplot(), result, curves)

    minima = [best_scores(result, "rmse", **{curves.parameter: level}) for level in curves.levels]
    ours: dict[str, Any] = {
        "alpha": [float(runs["alpha"]) for runs in minima],
        "error": np.mean(minima, axis=1),
    }
    published = {"published_alpha": curves.alphas, "published_error": curves.errors}
    report.table("minima", {curves.parameter: curves.levels} | ours | published)

    for level, error, alpha, best in zip(curves.levels, curves.errors, curves.alphas, minima, strict=True):
        where = {curves.parameter: level}
        if np.isfinite(error):
            for whose, runs in (
                ("the book's", scores(result, "rmse_average", alpha=alpha, **where)),
                ("our", best),
            ):
                quantity = f"{caption(where)}: error at {whose} best α, {runs['alpha']:.2g}"
                report.published(quantity, runs, error, error=READING_ERROR, runs=BOOK_RUNS)
    for extreme in 0, -1:
        names = [caption({curves.parameter: curves.levels[level]}) for level in (2, extreme)]
        report.below(f"{names[0]} against {names[1]}, each at its best α", minima[2], minima[extreme])

    def described(level: int) -> str:
        return f"{ours['error'][level]:.3f} at {caption({curves.parameter: curves.levels[level]})}"

    least = int(np.argmin(ours["error"]))
    report.conclusion = (
        f"{curves.title} has its least error, {described(least)}, with α = {ours['alpha'][least]:.2g}. "
        f"The book has {np.nanmin(curves.errors):.3f}.\n"
        f"The extremes are worse, even at their best α: {described(0)}, and {described(-1)}."
    )
    return result


def _sweep(report: Report, curves: Curves) -> Result:
    walk = envs.random_walk(states=19, left_reward=-1.0)
    learners = [
        grid(
            curves.learner,
            label=curves.title,
            alpha=_step_sizes(alpha, curves.reach),
            **{curves.parameter: [level]},
        )
        for level, alpha in zip(curves.levels, curves.alphas, strict=True)
    ]
    return report.sweep(
        curves.learner,
        walk,
        learners,
        seeds=report.size(1000, quick=200),
        episodes=10,
        rules={curves.title: curves.rule},
        may_diverge=np.isfinite(curves.reach),
    )


def _step_sizes(best: float, reach: float) -> np.ndarray:
    """A curve's α: closely spaced around its published `best`, and through it."""
    near, whole = np.linspace(0, min(1, 5 * best), 41), np.linspace(0, min(1, reach * best), 21)
    return np.unique(np.r_[near, whole, best].round(6))


def _draw(ax: Axes, result: Result, curves: Curves) -> None:
    # As in the book, a curve ends where it leaves the plot. Runs diverge only beyond that.
    calm = result.dataset.isel(setting=~result.dataset["diverged"].values.any(axis=1))
    plot.sensitivity(calm, "alpha", colours=plot.horizon_colour, legend="below", ax=ax)
    for line in ax.lines:
        line.set(marker="none", linewidth=1.8)
    mark_book_minima(ax, curves.alphas, curves.errors)
    ax.set(xlim=(0, 1), xlabel="Step size α", ylim=(0.24, 0.55), ylabel="RMS error, first 10 episodes")
    plot.label_lines(ax)
