"""Cliff walking: Example 6.6 and Figure 6.3."""

import numpy as np

from jaxtd import envs, exact, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_levels, mark_points
from jaxtd.experiments.policies import draw_changed, greedy_values
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import labels_only
from jaxtd.plot.legends import COLOURS
from jaxtd.plot.maps import greedy_path
from jaxtd.schedules import Polynomial

METHODS = {"SARSA": "sarsa", "Q-learning": "q_learning", "Expected SARSA": "expected_sarsa"}
RULES: dict[str, rules.Rule] = {
    "SARSA": rules.one_step,
    "Q-learning": rules.q_learning,
    "Expected SARSA": rules.expected_sarsa,
}
READ_AT = [0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
INTERIM = {
    "SARSA": [-139.3, -83.4, -71.3, -68.9, -68.8, -72.2],
    "Q-learning": [-150.0, -93.0, -80.6, -75.3, -73.3, -74.7],
    "Expected SARSA": [-134.0, -72.8, -56.2, -49.1, -45.5, -44.1],
}
ASYMPTOTIC = {
    "SARSA": [-22.0, -23.4, -26.8, -38.6, -84.7, np.nan],  # The last is off the book's plot.
    "Q-learning": [-50.7] * 6,
    "Expected SARSA": [-20.8] * 6,
}
READING_ERROR = 0.5
PLOT_FLOOR = -160


def cliff(report: Report) -> None:
    """Q-learning finds the optimal path and falls off it; SARSA takes a safe one until ε decays."""
    task = envs.cliff_walking()
    optimum, safest = (task.start @ exact.optimal_values(task, epsilon=epsilon) for epsilon in (0, 0.1))
    wobbly = task.start @ exact.state_values(exact.with_policy(task, "optimal", policy_epsilon=0.1))
    report.exact("the optimal policy's return", optimum, -13)
    report.exact("the same with ε = 0.1", wobbly, -50.800, error=5e-4)
    report.exact("the best return at ε = 0.1", safest, -20.708, error=5e-4)

    levels = {"SARSA": -25, "Q-learning": -50}
    dataset = report.sweep(
        "constant_epsilon",
        task,
        [grid(METHODS[label], label=label, alpha=0.5) for label in levels],
        seeds=report.size(2000, quick=200),
        episodes=500,
        metrics="episode_return",
        keep=["curves", "weights"],
        rules={label: RULES[label] for label in levels},
    ).dataset

    figure = report.figure("cliff", "Cliff walking, α = 0.5 and ε = 0.1", (12, 5))
    axes = figure.subplot_mosaic([["curves", label] for label in levels])
    plot.learning_curves(dataset, max_points=250, legend="below", ax=axes["curves"]).set_ylim(-100, -15)
    mark_levels(axes["curves"], [wobbly], "ε-greedy on the optimal path")
    mark_levels(axes["curves"], [safest], "the best ε-greedy policy", "--")
    for setting, (label, level) in enumerate(levels.items()):
        runs = dataset.isel(setting=setting)
        q = runs["weights"].mean("seed").values
        path, _ = greedy_path(task, q.argmax(axis=1))
        draw_changed(axes[label], task, q, f"{label}, mean action values")

        late = runs["episode_return_curve"][:, -100:].mean("episode")
        # The book's curves are noisy, and their axis has a tick every 25.
        report.published(f"{label}: return in the last 100 episodes", late, level, error=2.5)
        steps = {"SARSA": 17, "Q-learning": 13}[label]
        report.published(f"{label}: steps on the greedy path", len(path) - 1, steps, error=0)

    plot.label_lines(axes["curves"])
    _decaying_epsilon(report, optimum, safest)


def _decaying_epsilon(report: Report, optimum: float, safest: float) -> None:
    task = envs.cliff_walking()
    epsilons = {
        "ε = 0.1": 0.1,
        "ε = 0.1 / (1 + episode / 300)": Polynomial(start=0.1, scale=300, per="episode"),
        "ε = 0.1 / (1 + episode / 10)": Polynomial(start=0.1, scale=10, per="episode"),
    }
    dataset = report.sweep(
        "decaying_epsilon",
        task,
        [grid("sarsa", label=label, alpha=0.05, epsilon=epsilon) for label, epsilon in epsilons.items()],
        seeds=report.size(200, quick=40),
        episodes=5000,
        metrics="episode_return",
        keep=["curves", "weights"],
    ).dataset

    ax = report.figure("decaying_epsilon", "SARSA on the cliff as ε decays, α = 0.05").add_subplot()
    colours = dict(zip(epsilons, COLOURS, strict=False))
    plot.learning_curves(labels_only(dataset), band=None, max_points=100, colours=colours, ax=ax)
    ax.set_ylim(-30, -12)
    mark_levels(ax, [optimum], "the optimal policy")
    mark_levels(ax, [safest], "the best policy at ε = 0.1", "--")

    late = dataset["episode_return_curve"][..., -1000:].mean("episode")
    for label, returns in zip(list(epsilons)[1:], late[1:], strict=True):
        report.above(f"{label}: late return, against the best at 0.1", returns, safest, source="exact")
    constant, decayed = (greedy_values(task, runs) for runs in dataset["weights"].values[[0, -1]])
    report.below(
        "ε = 0.1: share of greedy policies that are optimal", constant > optimum - 1, 0.5, source="half"
    )
    report.exact("the faster decay: median value of the greedy policy", np.median(decayed), optimum)


def cliff_step_size(report: Report) -> None:
    """Figure 6.3: interim and asymptotic returns against α."""
    task, alphas = envs.cliff_walking(), report.size(list(np.arange(2, 21) / 20), quick=READ_AT)
    learners = [grid(name, label=label, alpha=alphas) for label, name in METHODS.items()]
    seeds, metrics = report.size(50_000, quick=1000), "episode_return"
    interim = report.sweep("interim", task, learners, seeds=seeds, episodes=100, metrics=metrics, rules=RULES)
    seeds = report.size(10, quick=5)
    asymptotic = report.sweep("asymptotic", task, learners, seeds=seeds, episodes=100_000, metrics=metrics)

    panels = {"100 episodes": (interim, INTERIM), "100,000 episodes": (asymptotic, ASYMPTOTIC)}
    figure = report.figure("cliff_step_size", "Step sizes on the cliff, ε = 0.1", (13, 4.5))
    for ax, (title, (result, book)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        plot.sensitivity(result.dataset, "alpha", legend="below", ax=ax).set(
            title=title, ylim=(PLOT_FLOOR, 0)
        )
        mark_points(ax, READ_AT * len(book), np.concatenate(list(book.values())), "read from the book")
        plot.label_lines(ax)

    for label in METHODS:
        for alpha, level in zip(READ_AT, INTERIM[label], strict=True):
            runs = interim.select(learner=label, alpha=alpha).dataset["episode_return_average"]
            ours = report.size(runs.values.mean(), quick=runs)  # A mean alone gets no margin for chance.
            report.published(f"interim {label}, α = {alpha}", ours, level, error=READING_ERROR)
    for label in METHODS:
        for alpha, level in zip(READ_AT, ASYMPTOTIC[label], strict=True):
            runs = asymptotic.select(learner=label, alpha=alpha).dataset["episode_return_average"]
            quantity = f"asymptotic {label}, α = {alpha}"
            if np.isnan(level):
                report.below(quantity, runs, PLOT_FLOOR, source="published")
            else:
                report.published(quantity, runs, level, error=READING_ERROR, runs=10)
