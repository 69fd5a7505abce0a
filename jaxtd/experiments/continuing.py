"""Tasks that never end: discounted and differential TD, and the access-control queue."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxtd import envs, exact, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.convergence import REMAINING_BIAS
from jaxtd.experiments.marks import mark_levels
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS
from jaxtd.schedules import Polynomial

PAYS = [1, 2, 4, 8]
FEWEST_FREE = [11, 4, 1, 1]  # free servers at which the optimal policy accepts each pay; 11 means never


def continuing(report: Report) -> None:
    """Without an end there is no return to average, and TD needs none."""
    chain, steps = envs.random_mrp(states=5, gamma=0.9), 100_000
    alpha = Polynomial(start=0.2, scale=200, per="step")
    methods = {
        "TD(0), γ = 0.9": ("td0", rules.one_step, exact.state_values(chain)),
        "Differential TD": ("differential_td", rules.differential_one_step, exact.differential_values(chain)),
    }
    result = report.sweep(
        "study",
        chain,
        [grid(name, label=label, alpha=alpha) for label, (name, *_) in methods.items()],
        seeds=report.size(400, quick=40),
        steps=steps,
        record_every=20,
        metrics="values",
        rules={label: rule for label, (_, rule, _) in methods.items()},
    )

    figure = report.figure("continuing", "A chain of five states that never ends", (11, 4))
    for ax, (label, (name, _, truth)) in zip(figure.subplots(1, 2), methods.items(), strict=True):
        curves = result.select(learner=label).dataset["values_curve_mean"].squeeze("setting")
        learned = scores(result, "values_final", learner=label).values
        if name == "differential_td":
            # Only differences count, so the exact values are shifted to the learned ones' mean.
            truth = truth + learned.mean() - truth.mean()
        bias = REMAINING_BIAS * abs(truth).max()
        for state, colour in zip(range(len(truth)), COLOURS, strict=False):
            ax.semilogx(curves["step"], curves[:, state], color=colour)
            report.exact(
                f"{label}: value of state {state}", learned[:, state], truth[state], error=bias, scale=1
            )
        ax.set(title=label, xlim=(20, steps))
        label_axes(ax, "Step", "Each state's value, mean of all runs")
        mark_levels(ax, list(truth), "exact values")
    plot.share_legend(figure)


def access_control(report: Report) -> None:
    """Example 10.2 and Figure 10.5: which customers to accept, for the most reward a step."""
    task, epsilon, steps = envs.access_control(), 0.1, 2_000_000
    optimum = exact.optimal_reward_rate(task)
    accepted = _by_pay(exact.optimal_differential_policy(task)[:, 1])
    report.exact("the optimal reward rate", optimum, 2.7476, error=5e-5)
    for pay, accepts, fewest in zip(PAYS, accepted, FEWEST_FREE, strict=True):
        wrong = (accepts[1:] > 0) != (np.arange(1, 11) >= fewest)  # With no server free, there is no choice.
        report.exact(f"pay {pay}: states where our optimal policy differs", wrong.sum(), 0, error=0)

    methods = {
        "Differential SARSA": ("differential_sarsa", rules.differential_one_step),
        "Differential Q-learning": ("differential_q_learning", rules.differential_q_learning),
    }
    result = report.sweep(
        "study",
        task,
        [
            grid(name, label=label, alpha=0.01, eta=1.0, epsilon=epsilon)
            for label, (name, _) in methods.items()
        ],
        seeds=report.size(100, quick=16),
        steps=steps,
        metrics="reward_rate",
        keep="weights",
        rules={label: rule for label, (_, rule) in methods.items()},
    )

    figure = report.figure("access_control", "Access control, α = 0.01, η = 1 and ε = 0.1", (13, 5))
    axes = figure.subplot_mosaic([["rate", "policy"], ["rate", "values"]], height_ratios=[2, 3])
    plot.learning_curves(result, ax=axes["rate"], legend="lower right").set_ylim(2.2, 2.8)
    mark_levels(axes["rate"], [optimum], "the optimal policy, which does not explore")
    for label in methods:
        runs = scores(result, "weights", learner=label).values
        greedy, exploring = (
            np.array([exact.reward_rate(task, exact.epsilon_greedy_policy(task, q, e)) for q in runs])
            for e in (0, epsilon)
        )
        late = result.select(learner=label).dataset["reward_rate_tenths"][0, :, -1]
        report.exact(f"{label}: late reward rate, less its policy's", late - exploring, 0, error=0.01)
        report.above(f"{label}: its greedy policy's exact rate", greedy, 0.98 * optimum, source="98% of best")
    _draw_decisions(
        axes["policy"], axes["values"], scores(result, "weights", learner="Differential SARSA").values
    )


def _by_pay(per_state: np.ndarray) -> np.ndarray:
    """Numbers [..., S] as [..., pay, free servers]."""
    return per_state.reshape(*per_state.shape[:-1], -1, len(PAYS)).swapaxes(-1, -2)


def _draw_decisions(above: Axes, below: Axes, q: np.ndarray) -> None:
    """How many runs accept each customer, and the mean best value, from action values [runs, S, A]."""
    reject, accept = _by_pay(q[..., 0]), _by_pay(q[..., 1])
    accept[..., 0] = -np.inf  # No server is free.
    share = (accept > reject).mean(axis=0)
    shades = ListedColormap(np.linspace([1, 1, 1], [0.34, 0.71, 0.91], 64))
    above.imshow(share, cmap=shades, vmin=0, vmax=1, aspect="auto")
    for (row, free), fraction in np.ndenumerate(share):
        optimal = "bold" if free >= FEWEST_FREE[row] else "normal"
        above.text(free, row, f"{100 * fraction:.0f}", ha="center", va="center", weight=optimal, size="small")
    above.set(title="SARSA's runs that accept, %; bold where that is optimal", xticks=[], ylabel="Pay")
    above.set_yticks(range(len(PAYS)), map(str, PAYS))
    for pay, values, colour in zip(PAYS, np.maximum(reject, accept).mean(axis=0), COLOURS, strict=False):
        below.plot(values, "o-", color=colour, markersize=3, label=f"pay {pay}")
    below.set(xlim=(-0.5, 10.5), xticks=range(11))
    below.legend(frameon=False, ncols=2, reverse=True)
    label_axes(below, "Free servers", "Differential value")
