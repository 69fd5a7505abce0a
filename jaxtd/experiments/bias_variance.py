"""Bootstrapping trades variance for bias: exactly for targets and for TD(0), and over seeds for the rest."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxtd import analysis, envs, exact, grid, learners
from jaxtd.experiments import rules
from jaxtd.experiments.marks import MC_COLOUR, TD_COLOUR
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import BAND_OPACITY, COLOURS
from jaxtd.plot.styles import spectrum

STATE = 14  # of the 19-state walk, whose true value is 0.5
VISITS = 20  # An estimate averages many targets, which cuts their variance and leaves their bias.
# A target's options, and its bias and variance there when the estimates are half the true values.
TARGETS: dict[str, tuple[dict[str, float], float, float]] = {
    "n = 1": ({"n": 1}, -0.25, 0.0025),
    "n = 4": ({"n": 4}, -0.25, 0.01),
    "n = 16": ({"n": 16}, -0.14496, 0.13085),
    "n = 64": ({"n": 64}, -0.01304, 0.37331),
    "λ = 0.5": ({"lam": 0.5}, -0.24862, 0.0036),
    "λ = 0.9": ({"lam": 0.9}, -0.19675, 0.03582),
    "MC": ({}, 0.0, 0.75),
}
# TD(0) on the five-state walk at α = 0.5, from 0.5, after 12 steps: over all 4,096 paths.
MEANS = [0.371849, 0.475214, 0.5, 0.524786, 0.628151]
VARIANCES = [0.019527, 0.003137, 0.000561, 0.003137, 0.019527]


def bias_variance(report: Report) -> None:
    """The top row is about targets, and the bottom row about the estimates that targets lead to."""
    top, bottom = report.figure("bias_variance", "Bias and variance", (13, 7.5)).subplots(2, 3)
    _targets(report, top[0], top[1])
    _next_action(report, top[2])
    _estimates(report, bottom[0], bottom[2])
    _step_sizes(report, bottom[1])


def _targets(report: Report, by_n: Axes, by_lam: Axes) -> None:
    walk = envs.random_walk(states=19, left_reward=-1.0)
    estimates = exact.state_values(walk) / 2

    def moments(**target: Any) -> tuple[float, float]:
        _, bias, variance = exact.target_moments(walk, estimates, **target)
        return bias[STATE], variance[STATE]

    ns, lams = np.unique(np.geomspace(1, 512, 40).astype(int)), 1 - np.geomspace(1, 1 / 512, 40)
    for name, ax, x, curve in (
        ("n", by_n, ns, [moments(n=n) for n in ns]),
        ("λ", by_lam, 1 / (1 - lams), [moments(lam=lam) for lam in lams]),
    ):
        bias, variance = np.transpose(curve)
        error = bias**2 + variance / VISITS
        ax.semilogx(x, error, color="black", linewidth=2, label="their sum: the error")
        ax.semilogx(x, bias**2, color=COLOURS[3], label="squared bias")
        ax.semilogx(x, variance / VISITS, color=COLOURS[2], label="variance")
        ax.plot(x[error.argmin()], error.min(), "o", color="black", label="least error")
        ax.set_ylim(0, 0.07)
        for end, method in (0, "TD(0)"), (-1, "nearly MC"):
            report.below(
                f"the mean of {VISITS} targets: least error over {name}, against {method}",
                error.min(),
                error[end],
            )
    by_n.legend(frameon=False, loc="upper right", fontsize="small")
    by_n.set(
        title="n-step targets on the 19-state walk",
        xticks=[1, 4, 16, 64, 256],
        xticklabels=[1, 4, 16, 64, 256],
    )
    by_lam.set(
        title="λ-returns on the 19-state walk", xticks=[1, 2, 10, 100], xticklabels=[0, 0.5, 0.9, 0.99]
    )
    label_axes(by_n, "n", f"Error of the mean of {VISITS} targets")
    label_axes(by_lam, "λ", f"Error of the mean of {VISITS} targets")

    for name, (target, *references) in TARGETS.items():
        for moment, ours, reference in zip(("bias", "variance"), moments(**target), references, strict=True):
            report.exact(f"{name}: the target's {moment}", ours, reference)


def _next_action(report: Report, ax: Axes) -> None:
    """On the cliff, all of a one-step target's variance comes from sampling the next action."""
    cliff = exact.with_policy(envs.cliff_walking(), "optimal", policy_epsilon=0.1)
    q, columns, right = exact.action_values(cliff), np.arange(11), 1
    edge = [cliff.state_at(2, column) for column in columns]
    sampled, expected = (exact.target_moments(cliff, q, n=1, expected=each) for each in (False, True))
    for label, moments, colour in ("SARSA", sampled, COLOURS[0]), ("Expected SARSA", expected, COLOURS[2]):
        ax.plot(columns, moments.variance[edge, right], "o-", color=colour, label=label)
    ax.set_title("Moving right along the cliff, ε = 0.1")
    ax.legend(frameon=False)
    label_axes(ax, "Column", "Variance of the target")
    report.exact(
        "SARSA's mean target: largest gap from Expected SARSA's", abs(sampled.mean - expected.mean).max(), 0
    )
    report.exact("Expected SARSA's target on the cliff: largest variance", expected.variance.max(), 0)
    report.above(
        "SARSA's target along the edge: least variance",
        sampled.variance[edge, right].min(),
        0,
        source="exact",
    )


def _estimates(report: Report, exactly: Axes, split: Axes) -> None:
    walk, steps, alpha = envs.random_walk(), 600, 0.1
    twelve_steps = exact.learning_curve(walk, learners.TD0(alpha=0.5, initial_value=0.5), steps=12)
    report.exact(
        "TD(0) after 12 steps: largest gap of the means", abs(twelve_steps.mean_values[-1] - MEANS).max(), 0
    )
    report.exact("the same of the variances", abs(twelve_steps.variances[-1] - VARIANCES).max(), 0)

    methods = {"TD(0)": ("td0", rules.one_step), "MC": ("mc", rules.every_visit_mc)}
    result = report.sweep(
        "study",
        walk,
        [grid(name, label=label, alpha=alpha, initial_value=0.5) for label, (name, _) in methods.items()],
        seeds=report.size(100_000, quick=10_000),
        steps=steps,
        record_every=20,
        metrics="errors",
        rules={label: rule for label, (_, rule) in methods.items()},
    )

    mean, variance = exact.learning_curve(walk, learners.TD0(alpha=alpha, initial_value=0.5), steps=steps)
    truth, times = exact.state_values(walk), np.arange(1, steps + 1)
    simulated = result.dataset["errors_curve_mean"][0] + truth
    errors = scores(result, "errors_final", learner="TD(0)").values
    for state, name in enumerate("ABCDE"):
        middle, spread = mean[:, state], np.sqrt(variance[:, state])
        exactly.plot(times, middle, color=TD_COLOUR, label="exact mean ± standard deviation")
        exactly.fill_between(
            times, middle - spread, middle + spread, color=TD_COLOUR, alpha=BAND_OPACITY, lw=0
        )
        exactly.plot(
            simulated["step"], simulated[:, state], ".", color="black", markersize=3, label="simulated"
        )
        exactly.text(1.02 * steps, middle[-1], name, va="center")
        deviations = errors[:, state] + truth[state] - middle[-1]
        report.exact(f"TD(0), state {name}: simulated mean less the exact", deviations, 0)
        report.exact(f"TD(0), state {name}: simulated variance", deviations**2, variance[-1, state])
    exactly.legend(handles=exactly.lines[:2], frameon=False, loc="upper left")
    exactly.set(title=f"TD(0) on the five-state walk, α = {alpha}", ylim=(0, 1.15))
    label_axes(exactly, "Step", "Estimated value")

    parts = analysis.bias_variance(result)
    for setting, (label, colour) in enumerate(zip(methods, (TD_COLOUR, MC_COLOUR), strict=True)):
        for part, dashes in ("variance", "-"), ("squared_bias", "--"):
            named = f"{label}, {part.replace('_', ' ')}"
            split.plot(parts["step"], parts[part][setting], dashes, color=colour, label=named)
    split.set(title=f"TD(0) and MC at α = {alpha}, {len(errors):,} runs", ylim=(0, 0.055))
    split.legend(frameon=False)
    label_axes(split, "Step", "Mean over the states")
    early = parts.sel(step=100)
    report.below("step 100: TD(0)'s variance, against MC's", *early["variance"].values)
    report.above("step 100: TD(0)'s squared bias, against MC's", *early["squared_bias"].values)


def _step_sizes(report: Report, ax: Axes) -> None:
    walk, steps = envs.random_walk(), 600
    critical, truth = exact.critical_step_size(walk, learners.TD0()), exact.state_values(walk)
    alphas = np.array([0.03, 0.1, 0.3, 0.95 * critical, 1.05 * critical])
    growth = []
    for alpha, colour in zip(alphas, spectrum(len(alphas)), strict=True):
        mean, variance = exact.learning_curve(walk, learners.TD0(alpha=alpha, initial_value=0.5), steps=steps)
        error = ((mean - truth) ** 2 + variance).mean(axis=1)
        ax.semilogy(np.arange(1, steps + 1), error, color=colour, label=f"α = {alpha:.3g}")
        growth.append(error[-1] / error[steps // 2])
    ax.set(title=f"TD(0)'s variance explodes past α = {critical:.3g}", ylim=(1e-3, 1e3))
    ax.legend(frameon=False)
    label_axes(ax, "Step", "Exact mean squared error")
    report.below(
        "just under the critical α: the error's growth in 300 steps", growth[-2], 1.1, source="settled"
    )
    report.above("just over the critical α: the same", growth[-1], 10, source="tenfold")
