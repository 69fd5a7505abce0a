"""Stream Q(λ) on the cart-pole, with each ingredient left out (Elsayed, Vasan and Mahmood, 2024)."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxtd import Result, envs, grid, learners, values
from jaxtd.analysis.samples import t_interval
from jaxtd.experiments import rules
from jaxtd.experiments.report import Report
from jaxtd.experiments.verdicts import ordered
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import BAND_OPACITY, COLOURS
from jaxtd.schedules import Linear

WHOLE, WATKINS = "Stream Q(λ)", "Watkins's Q(λ)"
UNSCALED, NO_NORM = "Without observation scaling", "Without layer norm"
NETWORK = values.MLP(width=32, depth=2, activation="leaky_relu", layer_norm=True, sparsity=0.9)
SHARED = {"gamma": 0.99, "lam": 0.8, "epsilon": Linear(start=1.0, end=0.01, duration=10_000)}
STEPS = 60_000
# What each changes of `stream_q_lambda`. Plain steps need their α tuned, where ObGD takes 1.
ABLATIONS: dict[str, dict[str, Any]] = {
    "Without ObGD": {"optimizer": None, "alpha": [1e-3, 3e-3, 1e-2, 3e-2]},
    UNSCALED: {"scale_observations": False},
    "Without reward scaling": {"scale_rewards": False},
    NO_NORM: {"values": NETWORK.replace(layer_norm=False)},
    "Without sparse weights": {"values": NETWORK.replace(sparsity=0.0)},
}


def stream_cart_pole(report: Report) -> None:
    """What a network needs in order to learn from one stream, with no replay and no target network."""
    # The rule is checked on a table, whose states cannot be scaled.
    on_a_table = learners.LEARNERS["stream_q_lambda"]().replace(scale_observations=False)
    report.follows(WHOLE, [on_a_table], rules.stream_q_lambda)

    left_out = report.size(list(ABLATIONS), quick=[NO_NORM])
    plain = {
        "values": NETWORK.replace(layer_norm=False, sparsity=0.0),
        "alpha": report.size([3e-4, 5e-4, 1e-3, 2e-3], quick=[1e-3]),
    }
    result = report.sweep(
        "study",
        envs.cart_pole(),
        [
            grid("stream_q_lambda", WHOLE, **SHARED),
            *(grid("stream_q_lambda", label, **SHARED, **ABLATIONS[label]) for label in left_out),
            grid("watkins_q_lambda", WATKINS, **SHARED, **plain),
        ],
        seeds=report.size(40, quick=12),
        steps=STEPS,
        record_every=2000,
        metrics="episode_return",
        keep="curves",
        may_diverge=True,
    )
    best = {label: _at_best_alpha(result, label) for label in (WHOLE, *left_out, WATKINS)}
    report.table(
        "scores",
        [
            {"learner": label} | {name: runs[name].mean().item() for name in ("alpha", "score", "diverged")}
            for label, runs in best.items()
        ],
    )
    whole = best.pop(WHOLE)

    report.exact(f"{WHOLE}: runs that diverged", whole["diverged"].sum(), 0, error=0)
    late = whole["curve"].sel(step=slice(STEPS // 2, None)).mean("step")
    report.above(f"{WHOLE}: return in the second half", late, report.size(400, quick=250))
    for label in report.size([UNSCALED, NO_NORM, WATKINS], quick=[NO_NORM, WATKINS]):
        report.below(f"{label}: mean return, against {WHOLE}", best[label]["score"], whole["score"])
    report.conclusion = _conclusion(whole, best)
    _draw(report, whole, best)


def _at_best_alpha(result: Result, label: str) -> xr.Dataset:
    """Each run's `curve`, and its mean as `score`. A run earns 0 from when its weights overflow."""
    runs = result.select(learner=label).dataset
    curves = runs["episode_return_curve"].fillna(0)
    runs = runs.assign(curve=curves, score=curves.mean("step"), alpha=runs["alpha"].fillna(1.0))
    return runs.isel(runs["score"].mean("seed").argmax(...))


def _conclusion(whole: xr.Dataset, others: dict[str, xr.Dataset]) -> str:
    lines = [f"{WHOLE} has a mean return of {whole['score'].mean():.0f} over the whole run."]
    for label, runs in others.items():
        verdict = "no clear difference"
        for relation, word in ("<", "worse"), (">", "better"):
            if ordered(label, runs["score"], relation, whole["score"], "ours").holds:
                verdict = word
        lines.append(f"{_title(label, runs)}: {runs['score'].mean():.0f}, {verdict}.")
    return "\n".join(lines)


def _title(label: str, runs: xr.Dataset) -> str:
    notes = []
    if runs["alpha"] != 1:
        notes.append(f"α = {runs['alpha'].item():g}")
    if diverged := runs["diverged"].sum().item():
        notes.append(f"{diverged} diverged")
    return f"{label} ({', '.join(notes)})" if notes else label


def _draw(report: Report, whole: xr.Dataset, others: dict[str, xr.Dataset]) -> None:
    rows = math.ceil(len(others) / 3)
    title = f"Cart-pole: {WHOLE} in blue. Means of {whole.sizes['seed']} seeds, with 95% Student's t bands"
    panels = report.figure("stream_cart_pole", title, (13, 3.3 * rows)).subplots(rows, min(len(others), 3))
    for ax, (label, runs) in zip(np.ravel(panels), others.items(), strict=False):
        _draw_curve(ax, whole, COLOURS[0])
        _draw_curve(ax, runs, COLOURS[1])
        ax.set_title(_title(label, runs), color=COLOURS[1])
        ax.set(xlim=(0, STEPS), xticks=np.linspace(0, STEPS, 4), ylim=(0, 510))
        label_axes(ax, "Step", "Return")


def _draw_curve(ax: Axes, runs: xr.Dataset, colour: str) -> None:
    curves, seeds = runs["curve"], runs.sizes["seed"]
    sem = curves.std("seed", ddof=1) / np.sqrt(seeds)
    mean, low, high = t_interval(curves.mean("seed").values, sem.values, seeds, 0.95)
    ax.plot(curves["step"], mean, color=colour)
    ax.fill_between(curves["step"], low, high, color=colour, alpha=BAND_OPACITY, linewidth=0)
