"""Greedy policies on a grid: their exact values and their pictures."""

import numpy as np
from matplotlib.axes import Axes

from jaxtd import exact, plot
from jaxtd.envs.grids import Gridworld
from jaxtd.plot.legends import Style, add_legend, key_entry

TRAIL: Style = {"color": "0.6", "linestyle": ":", "linewidth": 1.5}


def greedy_values(task: Gridworld, runs: np.ndarray) -> np.ndarray:
    """The exact value of each run's greedy policy, given action values [runs, S, A]; −inf if it loops."""
    return np.array([exact.policy_outcome(task, exact.epsilon_greedy_policy(task, q))[0] for q in runs])


def draw_changed(ax: Axes, task: Gridworld, values: np.ndarray, title: str, path: bool = True) -> Axes:
    """Draw values [S] or [S, A] that began at 0, leaving blank the states in which they still are."""
    changed = np.reshape(values, (len(values), -1)).any(axis=1)
    shown = np.array(values, float)
    shown[~changed] = np.nan
    plot.task_map(task, shown, path=path, ax=ax).set_title(title)
    return ax


def draw_credit(ax: Axes, task: Gridworld, values: np.ndarray, cells: np.ndarray, title: str) -> None:
    """Draw values from 0 to 1, learned from one episode through `cells`."""
    draw_changed(ax, task, values, title, path=False).images[0].set_clim(0, 1)
    ax.plot(cells[:, 1], cells[:, 0], **TRAIL)
    add_legend(ax, [key_entry("the episode", **TRAIL)])


def show_wind(ax: Axes, wind: list[int]) -> None:
    """Write under each column how far it blows upward."""
    labels = [f"↑{cells}" if cells else "0" for cells in wind]
    ax.set(xticks=range(len(wind)), xticklabels=labels, xlabel="Wind")
    add_legend(ax, [])  # It must make room for these.
