"""Pictures to teach from: the tasks, and what each method backs up."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Arc

from jaxtd import envs, exact, plot
from jaxtd.experiments.policies import show_wind
from jaxtd.experiments.report import Report
from jaxtd.experiments.windy import WIND
from jaxtd.plot.legends import Style

Point = tuple[float, float]

STATE: Style = {"marker": "o", "markersize": 15, "color": "white", "markeredgecolor": "black"}
ACTION: Style = {"marker": "o", "markersize": 8, "color": "black"}
END: Style = {"marker": "s", "markersize": 13, "color": "0.7", "markeredgecolor": "black"}
NODES = {"s": STATE, "a": ACTION, "e": END}
# Each level of a backup from the top, as a kind of node and how many follow each node above; and its target.
BACKUPS = {
    "Dynamic\nprogramming": ("s1 a2 s2", "E[R + γ V(S′)]"),
    "Monte Carlo": ("s1 a1 s1 a1 s1 a1 s1 .1 e1", "G"),
    "TD(0)": ("s1 a1 s1", "R + γ V(S′)"),
    "n-step TD,\nn = 3": ("s1 a1 s1 a1 s1 a1 s1", "R + γ R′ + γ² R″\n+ γ³ V(S‴)"),
    "SARSA": ("a1 s1 a1", "R + γ Q(S′, A′)"),
    "Q-learning": ("a1 s1 a3", "R + γ max Q(S′, ·)"),
    "Expected\nSARSA": ("a1 s1 a3", "R + γ E[Q(S′, ·)]"),
}


def backups(report: Report) -> None:
    """Backup diagrams. A sampled target is, on average, the one that looks at every branch."""
    figure = report.figure("backups", "What each method looks at to update the top node", (12, 4.8))
    for ax, (name, (levels, target)) in zip(figure.subplots(1, len(BACKUPS)), BACKUPS.items(), strict=True):
        _draw_backup(ax, levels.split())
        ax.set(title=name, xlim=(-1, 1), ylim=(-8.5, 0.5))
        ax.text(0, -8.7, target, ha="center", va="top")
        if name == "Q-learning":
            ax.add_patch(Arc((0, -1), 1.0, 1.2, theta1=232, theta2=308))
            ax.text(0.5, -1.45, "max", size="small")
    handles = [Line2D([], [], linestyle="none", **look) for look in NODES.values()]
    figure.legend(handles, ["state", "action", "end"], loc="outside lower center", ncols=3, frameon=False)

    walk, estimates = envs.random_walk(), np.array([0.9, 0.1, 0.4, 0.2, 0.7])
    swept = (np.r_[0, estimates[:-1]] + np.r_[estimates[1:], 1]) / 2
    one_step, whole = (
        exact.target_moments(walk, estimates, n=1).mean,
        exact.target_moments(walk, estimates).mean,
    )
    report.exact("TD(0)'s mean target: largest gap from DP's", abs(one_step - swept).max(), 0)
    report.exact(
        "MC's mean target: largest gap from the true values", abs(whole - np.arange(1, 6) / 6).max(), 0
    )


def _draw_backup(ax: Axes, levels: list[str]) -> None:
    above, width = [0.0], 2.0
    for depth, level in enumerate(levels):
        kind, count = level[0], int(level[1:])
        width /= count
        here = [x + width * (branch - (count - 1) / 2) for x in above for branch in range(count)]
        for parent, x in zip(np.repeat(above, count), here, strict=True):
            skips = "." in (kind, levels[depth - 1][0])
            if depth:
                ax.plot([parent, x], [1 - depth, -depth], ":" if skips else "-", color="black", linewidth=1)
            if kind in NODES:
                ax.plot(x, -depth, zorder=3, **NODES[kind])
        above = here
    ax.set_axis_off()


def tasks(report: Report) -> None:
    """The small tasks that most experiments use, each with its exact answer."""
    figure = report.figure("tasks", "", (12, 6.4))
    axes = figure.subplot_mosaic(
        [["walk", "windy"], ["bias", "windy"], ["cliff", "maze"]], height_ratios=[1, 1, 2]
    )
    _draw_walk(axes["walk"])
    _draw_bias(axes["bias"])
    grids = {
        "cliff": ("Cliff walking: −1 a step, −100 a fall", envs.cliff_walking(), 13),
        "windy": ("Windy gridworld: −1 a step", envs.windy_gridworld(), 15),
        "maze": ("The default gridworld: −1 a step", envs.gridworld(), 14),
    }
    for name, (title, task, fewest) in grids.items():
        plot.task_map(task, ax=axes[name]).set_title(f"{title}; {fewest} steps at best")
        report.exact(f"{name}: fewest steps", -task.start @ exact.optimal_values(task), fewest)
    show_wind(axes["windy"], WIND)


def _draw_walk(ax: Axes) -> None:
    for x, name in enumerate(["", *"ABCDE", ""]):
        _node(ax, (x, 0), name)
    for x in range(1, 6):
        _arrow(ax, (x, 0), (x - 1, 0), "", bend=0.35)
        _arrow(ax, (x, 0), (x + 1, 0), "+1" if x == 5 else "", bend=0.35)
    ax.text(3, 0.5, "start", ha="center")
    ax.set(
        title="Random walk: left or right at random; only the right exit pays", xlim=(-0.4, 6.4), ylim=(-1, 1)
    )
    ax.set_axis_off()


def _draw_bias(ax: Axes) -> None:
    for x, name in (0, ""), (2.5, "B"), (4.25, "A"), (6, ""):
        _node(ax, (x, 0), name)
    _arrow(ax, (4.25, 0), (6, 0), "right: 0")
    _arrow(ax, (4.25, 0), (2.5, 0), "left: 0")
    for bend in -0.2, 0, 0.2:
        _arrow(ax, (2.5, 0), (0, 0), "", bend)
    ax.text(1.25, -0.95, "10 actions: −0.1 plus noise", ha="center", va="center")
    ax.text(4.25, 0.5, "start", ha="center")
    ax.set(title="Maximization bias", xlim=(-0.4, 6.4), ylim=(-1, 1))
    ax.set_axis_off()


def _node(ax: Axes, place: Point, name: str) -> None:
    """A state, or without a name an end."""
    look: Style = (STATE if name else END) | {"markersize": 22}
    ax.plot(*place, **look)
    ax.text(*place, name, ha="center", va="center")


def _arrow(ax: Axes, tail: Point, head: Point, text: str, bend: float = 0) -> None:
    look: dict[str, Any] = {"arrowstyle": "-|>", "color": "black", "shrinkA": 13, "shrinkB": 13}
    ax.annotate("", head, tail, arrowprops=look | {"connectionstyle": f"arc3,rad={-bend}"})
    ax.text((tail[0] + head[0]) / 2, 0.15 + bend, text, ha="center")
