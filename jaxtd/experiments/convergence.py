"""Learners that reach the exact values: with a decaying step size, and from another policy's steps."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from jaxtd import envs, exact, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.marks import MC_COLOUR
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import labels_only
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS
from jaxtd.schedules import Polynomial

DECAY = Polynomial(power=0.7, per="visit")
# TD is unbiased only in the limit. A finite run may be off by this share of the largest value.
REMAINING_BIAS = 0.01
ROOM = """
    SSSG
    S#SS
    SSSS
"""


def decaying_step_size(report: Report) -> None:
    """A constant α leaves a floor of noise, which a decaying α removes."""
    walk, episodes = envs.random_walk(), 100_000
    truth = exact.state_values(walk)
    # The last entry is p, where α falls as time⁻ᵖ. In the long run, the error follows √α.
    methods: dict[str, tuple[str, dict[str, Any], float | None]] = {
        "TD, α = 0.1": ("td0", {"alpha": 0.1}, 0.0),
        "TD, α = 0.01": ("td0", {"alpha": 0.01}, 0.0),
        "TD, α = 1/n": ("td0", {"alpha": "1/n"}, None),  # Its bias fades more slowly than √α.
        "TD, α = 1/n^0.7": ("td0", {"alpha": DECAY}, DECAY.power),
        "first-visit MC, α = 1/n": ("mc", {"alpha": "1/n", "visit": "first"}, 1.0),
    }
    result = report.sweep(
        "study",
        walk,
        [
            grid(name, label=label, initial_value=0.5, **options)
            for label, (name, options, _) in methods.items()
        ],
        seeds=report.size(200, quick=50),
        episodes=episodes,
        record_every=100,
        keep=["curves", "weights"],
        rules={"TD, α = 0.1": rules.one_step, "first-visit MC, α = 1/n": rules.first_visit_mc},
    )

    ax = report.figure("decaying_step_size", "Step sizes on the five-state random walk").add_subplot()
    colours = dict(zip(methods, [*colormaps["Blues"]([0.35, 0.55, 0.75, 1.0]), MC_COLOUR], strict=True))
    plot.learning_curves(labels_only(result.dataset), max_points=1000, colours=colours, ax=ax)
    ax.set(xlim=(100, episodes), ylim=(1e-3, 0.2))
    ax.loglog()

    for label, (_, _, power) in methods.items():
        runs = result.select(learner=label).dataset.squeeze("setting")
        earlier, last = (runs["rmse_curve"].sel(episode=episode) for episode in (episodes // 10, episodes))
        if power is None:
            report.below(f"{label}: last error, against a tenth of the way", last, earlier)
            continue
        report.exact(
            f"{label}: tenfold time cuts log₁₀ error by", np.log10(earlier / last), power / 2, scale=2
        )
        if power:
            report.exact(f"{label}: value of A", runs["weights"][:, 0], truth[0])
            report.below(f"{label}: last error", last, REMAINING_BIAS * truth.max(), source="1% of values")


def off_policy_td(report: Report) -> None:
    """Exercise 6.7: a random walker's steps give the values of a nearly optimal policy."""
    room = envs.gridworld(ROOM, step_reward=0.0, goal_reward=1.0, gamma=0.9)
    task = exact.with_policy(room, policy="optimal", policy_epsilon=0.2, behaviour="uniform")
    truth, behaviour_values = exact.state_values(task), exact.state_values(room)

    study: dict[str, Any] = {"seeds": report.size(200, quick=24), "steps": 200_000, "keep": "weights"}
    alpha = DECAY.replace(start=0.25, scale=100)  # Ratios reach 3.4, and α times a ratio should stay below 1.
    corrected = report.sweep(
        "with_ratios",
        task,
        grid("off_policy_td0", label="Off-policy TD(0)", alpha=alpha),
        rules={"Off-policy TD(0)": rules.off_policy_td0},
        **study,
    ).dataset
    plain = report.sweep(
        "without_ratios",
        room,
        grid("td0", label="TD(0)", alpha=alpha),
        rules={"TD(0)": rules.one_step},
        **study,
    ).dataset
    learned, uncorrected = corrected["weights"].values[0], plain["weights"].values[0]

    figure = report.figure("off_policy_td", "TD(0) on the steps of a uniformly random policy", (12, 4.2))
    left, right = figure.subplots(1, 2)
    plot.task_map(room, learned.mean(axis=0), label="Value learned with ratios", ax=left)
    plot.policy_arrows(room.on_grid(exact.optimal_policy(room)) > 0, room.arrows, ax=left)
    left.set(xticks=[], yticks=[], xlabel="", ylabel="")
    left.set_title("The target follows the arrows, with ε = 0.2")
    right.axline((0, 0), slope=1, color="0.6", linewidth=1, label="no error")
    right.plot(truth, learned.mean(axis=0), "o", color=COLOURS[0], label="with importance ratios")
    right.plot(truth, uncorrected.mean(axis=0), "s", color=COLOURS[1], label="without")
    right.set(xlim=(0.5, 1), ylim=(0, 1))
    right.legend(frameon=False)
    label_axes(right, "The target policy's exact value", "Learned value")

    cells = {"row": room.cells[:, 0], "column": room.cells[:, 1]}
    exact_values = {"exact_target": truth, "exact_behaviour": behaviour_values}
    means = {"with_ratios": learned.mean(axis=0), "without_ratios": uncorrected.mean(axis=0)}
    report.table("values", cells | exact_values | means)
    for how, runs, limit in ("with", learned, truth), ("without", uncorrected, behaviour_values):
        for row, column in (0, 2), (1, 0), (2, 1):
            state, bias = room.state_at(row, column), REMAINING_BIAS * limit.max()
            report.exact(
                f"{how} ratios: value of ({row}, {column})", runs[:, state], limit[state], error=bias
            )
    report.below(
        "with ratios, against without: RMS error", corrected["rmse_final"], _rms(uncorrected - truth)
    )


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=-1))
