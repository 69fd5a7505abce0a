"""Examples small enough to work out by hand, on one episode or a few."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxtd import envs, exact, fit, kernels, learners, plot, replay
from jaxtd.experiments import rules
from jaxtd.experiments.policies import draw_credit
from jaxtd.experiments.report import Report
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS

PLACES = ["leaving\noffice", "reach\ncar", "exit\nhighway", "secondary\nroad", "home\nstreet", "arrive\nhome"]
TO_GO, MINUTES = [30.0, 35, 15, 10, 3, 0], [5.0, 15, 10, 10, 3]  # predicted at each, and taken to the next


def driving_home(report: Report) -> None:
    """Example 6.1 and Figure 6.1."""
    to_go, minutes = jnp.array(TO_GO), jnp.array(MINUTES)
    discounts = jnp.ones(5)
    errors = {
        "MC": np.asarray(kernels.discounted_returns(minutes, discounts, 0.0) - to_go[:-1]),
        "TD": np.asarray(jax.vmap(kernels.td_learning)(to_go[:-1], minutes, discounts, to_go[1:])),
    }
    names = [place.replace("\n", " ") for place in PLACES[:-1]]
    report.table("errors", {"state": names, "predicted_to_go": to_go[:-1], "reward": minutes, **errors})

    total = np.cumsum([0, *minutes]) + np.asarray(to_go)
    panels = report.figure("driving_home", "Driving home: arrows are the changes at α = 1", (11, 4)).subplots(
        1, 2
    )
    for ax, (method, changes) in zip(panels, errors.items(), strict=True):
        ax.plot(PLACES, total, "o-", color=COLOURS[0])
        ax.axhline(total[-1], color="0.4", linestyle=":")
        ax.text(0, total[-1] + 0.3, f"the actual outcome: {total[-1]:g} minutes", color="0.3")
        ax.text(2.1, total[2] - 0.8, "the predictions", color=COLOURS[0])
        for place in np.flatnonzero(changes):
            tail, head = (place, total[place]), (place, total[place] + changes[place])
            ax.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": COLOURS[1], "linewidth": 2})
        ax.set(title=method, ylim=(28, 45))
        label_axes(ax, "Situation", "Predicted total travel time, minutes")

    for method, published in {"MC": [13, 3, 8, 3, 0], "TD": [10, -5, 5, 3, 0]}.items():
        for name, ours, error in zip(names, errors[method], published, strict=True):
            report.exact(f"{method} error: {name}", ours, error)


def you_are_the_predictor(report: Report) -> None:
    """Example 6.4."""
    steps = [(0, "A", 0, "B", False), (0, "B", 0, None, True)]
    steps += [(episode, "B", reward, None, True) for episode, reward in enumerate([1] * 6 + [0], start=1)]
    log = pd.DataFrame(steps, columns=["episode", "state", "reward", "next_state", "terminated"])
    published = {"batch_td": {"A": 0.75, "B": 0.75}, "batch_mc": {"A": 0.0, "B": 0.75}}
    values = pd.DataFrame({method: fit(log, method, gamma=1) for method in published})
    report.table("episodes", log)
    report.table("values", values.reset_index())

    ax = report.figure(
        "you_are_the_predictor", "A, 0, B, 0 once; B, 1 six times; B, 0 once", (6, 4)
    ).add_subplot()
    for offset, method, label, colour in zip((-0.2, 0.2), values, ("TD", "MC"), COLOURS, strict=False):
        ax.bar_label(
            ax.bar(np.arange(2) + offset, values[method], 0.38, color=colour, label=f"batch {label}")
        )
    ax.set(xticks=[0, 1], xticklabels=values.index, ylim=(0, 1))
    ax.legend(frameon=False, ncols=2)
    label_axes(ax, "State", "Estimated value")

    for method, by_state in published.items():
        for state, value in by_state.items():
            report.exact(f"{method}: V({state})", values[method][state], value)


def trace_credit(report: Report) -> None:
    """After one episode, TD(0) has changed one cell and TD(λ) the whole path."""
    gamma, lam, alpha = 0.9, 0.9, 1.0
    rows, columns = np.indices((9, 9))
    symbols = np.where(abs(rows - columns) <= 5, ".", "#")
    symbols[0, 0], symbols[-1, -1] = "S", "G"
    layout = "\n".join(map("".join, symbols))
    field = envs.gridworld(layout, "right down", step_reward=0, goal_reward=1, blocked="illegal", gamma=gamma)

    td0, td_lambda = learners.TD0(alpha=alpha), learners.TDLambda(alpha=alpha, lam=lam)
    report.follows("TD(0)", [td0], rules.one_step)
    report.follows("TD(λ)", [td_lambda], rules.accumulating_trace)
    one_step, traced = (replay(field, learner, seed=0, episodes=1) for learner in (td0, td_lambda))
    path = traced.transitions.observation  # The same seed gives both learners the same episode.
    truth = exact.state_values(field)
    values = {"True values": truth, "TD(0)": one_step.run.weights, f"TD(λ), λ = {lam}": traced.run.weights}
    report.table("values", {"row": field.cells[:, 0], "column": field.cells[:, 1], **values})

    figure = report.figure(
        "trace_credit", f"Values after one episode, γ = {gamma} and α = {alpha:g}", (13, 4.5)
    )
    cells = np.vstack([field.cells[path], (8, 8)])
    for ax, (title, value) in zip(figure.subplots(1, 3), values.items(), strict=True):
        draw_credit(ax, field, np.asarray(value), cells, title)
    plot.share_legend(figure)

    waits = 15 - field.cells.sum(axis=1)  # steps before the one that pays
    report.exact("true values: largest gap from γ^k", abs(truth - gamma**waits).max(), 0.0)
    report.exact("cells that TD(0) changes", np.count_nonzero(one_step.run.weights), 1, error=0)
    report.exact("cells that TD(λ) changes", np.count_nonzero(traced.run.weights), 16, error=0)
    credit = alpha * (gamma * lam) ** waits[path]
    report.exact(
        "TD(λ): largest gap from α(γλ)^k on the path", abs(traced.run.weights[path] - credit).max(), 0
    )
