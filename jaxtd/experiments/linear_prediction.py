"""On-policy prediction with features: aliased states, and the 1,000-state walk of chapter 9."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxtd import envs, exact, grid, plot, values
from jaxtd.experiments import rules
from jaxtd.experiments.marks import MC_COLOUR, TD_COLOUR, mark_book_minima, mark_levels, mark_points
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores, labels_only, scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS
from jaxtd.schedules import Polynomial


class Curve(NamedTuple):
    """A learning curve in the book, and the √VE at which it ends."""

    label: str
    representation: values.Representation
    alpha: float
    last_error: float
    colour: str


def aliasing(report: Report) -> None:
    """Where states share a feature, MC reaches the best fit and TD its own, biased, fixed point."""
    task = envs.aliased_paths()
    features, alpha = task.space.features, Polynomial(start=0.5, scale=10, per="episode")
    methods = {
        "MC": ("mc", {}, exact.best_fit(task, features)),
        "TD(0.5)": ("td_lambda", {"lam": 0.5}, exact.td_fixed_point(task, features, lam=0.5)),
        "TD(0)": ("td_lambda", {"lam": 0.0}, exact.td_fixed_point(task, features)),
    }
    dataset = report.sweep(
        "study",
        task,
        [grid(name, label=label, alpha=alpha, **options) for label, (name, options, _) in methods.items()],
        seeds=report.size(1000, quick=100),
        episodes=10_000,
        record_every=5,
        metrics="value_error",
        keep="weights",
        rules={"MC": rules.every_visit_mc, "TD(0.5)": rules.accumulating_trace},
    ).dataset
    limits, learned = np.array([limit for *_, limit in methods.values()]), dataset["weights"].values

    figure = report.figure("aliasing", "Two paths whose second states look alike", (12, 4.2))
    left, right = figure.subplots(1, 2)
    colours = {"MC": MC_COLOUR, "TD(0.5)": COLOURS[3], "TD(0)": TD_COLOUR}
    plot.learning_curves(labels_only(dataset), max_points=2000, colours=colours, ax=left)
    left.set(xlim=(5, 10_000), xscale="log", ylim=(0.33, 0.6))
    mark_levels(left, list(exact.value_error(task, features, limits)), "exact limits of √VE")
    places = np.arange(4) + np.linspace(-0.25, 0.25, 3)[:, None]
    for x, runs, colour in zip(places, learned, colours.values(), strict=True):
        right.bar(x, features @ runs.mean(axis=0), 0.25, color=colour)
    right.set_xticks(range(4), ["first,\nto 1", "first,\nto 0", "second,\nto 1", "second,\nto 0"])
    label_axes(right, "State, and the reward that it leads to", "Learned value")
    mark_points(right, places.ravel(), (limits @ features.T).ravel(), "exact limits of the values")
    plot.share_legend(figure)

    for label, runs, limit in zip(methods, learned, limits, strict=True):
        for weight, name in enumerate(["the start that wins", "the start that loses", "the shared state"]):
            report.exact(f"{label}: value of {name}", runs[:, weight], limit[weight], scale=1)
    mc, _, td = dataset["value_error_final"]
    report.below("final √VE of MC, against TD(0)", mc, td)


def aggregation(report: Report) -> None:
    """Figures 9.1 and 9.2: the limits of MC and TD(0), and the early error of n-step TD."""
    figure = report.figure("aggregation", "State aggregation on the 1,000-state walk", (13, 4.5))
    left, right = figure.subplots(1, 2)
    _limits(report, left)
    _n_step(report, right)


def _limits(report: Report, ax: Axes) -> None:
    walk, features = envs.thousand_state_walk(), np.eye(10).repeat(100, axis=0)
    # TD's steps must shrink more slowly than 1/n, or it would take ages to forget its start.
    slower = Polynomial(start=0.5, scale=200, per="visit")
    methods = {
        "gradient MC": ("mc", "1/n", exact.best_fit(walk, features), 0.0544),
        "semi-gradient TD(0)": ("td0", slower, exact.td_fixed_point(walk, features), 0.1167),
    }
    groups, episodes = values.Aggregation(groups=10), report.size(100_000, quick=10_000)
    dataset = report.sweep(
        "limits",
        walk,
        [grid(name, label=label, alpha=alpha, values=groups) for label, (name, alpha, *_) in methods.items()],
        seeds=report.size(16, quick=10),
        episodes=episodes,
        record_every=episodes // 100,
        metrics="value_error",
        keep="weights",
        rules={"gradient MC": rules.every_visit_mc, "semi-gradient TD(0)": rules.one_step},
    ).dataset

    table = {"state": np.arange(1, 1001), "true value": exact.state_values(walk)}
    ax.plot(table["state"], table["true value"], color="black", linewidth=1, label="true value")
    for index, (label, (_, _, limit, error)) in enumerate(methods.items()):
        runs = dataset["weights"].values[index]
        table |= {label: features @ runs.mean(axis=0), f"limit of {label}": features @ limit}
        ax.plot(table["state"], table[label], color=(MC_COLOUR, TD_COLOUR)[index], label=label)
        report.exact(
            f"{label}: √VE at its limit", exact.value_error(walk, features, limit), error, error=5e-5
        )
        for group in 0, 4, 9:
            report.exact(f"{label}: value of group {group + 1}", runs[:, group], limit[group], scale=1)
    ax.set_title(f"10 groups, after {episodes:,} episodes")
    ax.legend(frameon=False)
    label_axes(ax, "State", "Value")
    report.table("values", table)


def _n_step(report: Report, ax: Axes) -> None:
    n, alpha, error = 4, 0.41, 0.289
    alphas = np.union1d(np.linspace(0, 1, report.size(41, quick=21)).round(3), [0.01, 0.02, 0.03, alpha])
    result = report.sweep(
        "n_step",
        envs.thousand_state_walk(),
        grid(
            "n_step_td",
            label="n-step TD",
            n=2 ** np.arange(10),
            alpha=alphas,
            values=values.Aggregation(groups=20),
        ),
        seeds=report.size(500, quick=100),
        episodes=10,
        rules={"n-step TD": rules.n_step},
    )

    plot.sensitivity(result, "alpha", colours=plot.horizon_colour, legend="below", ax=ax)
    ax.set(title="n-step TD on 20 groups", ylabel="RMS error over the first 10 episodes", ylim=(0.25, 0.55))
    mark_book_minima(ax, [alpha], [error])
    plot.label_lines(ax)

    ours = best_scores(result, "rmse")
    theirs = scores(result, "rmse_average", n=n, alpha=alpha)
    report.published(
        f"error at the book's best, n = {n} and α = {alpha}", theirs, error, error=0.002, runs=100
    )
    quantity = f"error at our best, n = {ours['n']:.0f} and α = {ours['alpha']:.3g}"
    report.published(quantity, ours, error, error=0.002, runs=100)


def bases(report: Report) -> None:
    """Figures 9.5 and 9.10: gradient MC with the Fourier and polynomial bases, and with tile coding."""
    figure = report.figure("bases", "Gradient MC on the 1,000-state walk", (13, 4.5))
    left, right = figure.subplots(1, 2)

    orders = report.size([5, 10, 20], quick=[5])
    green, pink = COLOURS[2:4]
    fourier = [Curve(f"Fourier, order {n}", values.Fourier(order=n), 5e-5, 0.06, green) for n in orders]
    polynomials = [
        Curve(f"polynomial, order {n}", values.Polynomials(order=n), 1e-4, 0.125, pink) for n in orders
    ]
    errors = _gradient_mc(report, left, "bases", fourier + polynomials, reading_error=0.01)
    by_basis = errors.reshape(2, len(orders), -1).mean(axis=1)
    report.below("mean √VE of Fourier, against polynomials", by_basis[0], by_basis[1])

    tilings = [
        Curve("one tiling", values.Tiles(tilings=1, tiles=5), 1e-4, 0.117, pink),
        Curve("50 tilings", values.Tiles(tilings=50, tiles=5), 1e-4 / 50, 0.075, green),
    ]
    one, fifty = _gradient_mc(report, right, "tilings", tilings, reading_error=0.002)
    report.below("mean √VE of 50 tilings, against one", fifty, one)


def _gradient_mc(
    report: Report, ax: Axes, name: str, curves: list[Curve], reading_error: float
) -> np.ndarray:
    """Run, draw and check `curves`; return √VE averaged over each run [curves, runs]."""
    dataset = report.sweep(
        name,
        envs.thousand_state_walk(),
        [grid("mc", label=curve.label, values=curve.representation, alpha=curve.alpha) for curve in curves],
        seeds=report.size(30, quick=8),
        episodes=5000,
        record_every=25,
        rules={curves[0].label: rules.every_visit_mc},
        metrics="value_error",
    ).dataset

    colours = {curve.label: curve.colour for curve in curves}
    plot.learning_curves(labels_only(dataset), colours=colours, legend="upper right", ax=ax).set_ylim(0, 0.42)
    mark_points(ax, [5000] * len(curves), [curve.last_error for curve in curves], "read from the book")

    for runs, curve in zip(dataset["value_error_final"], curves, strict=True):
        quantity = f"{curve.label}: √VE after 5,000 episodes"
        report.published(quantity, runs, curve.last_error, error=reading_error, runs=30, scale=0.25)
    return dataset["value_error_average"].values
