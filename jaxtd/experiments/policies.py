"""Greedy policies on a grid: their exact values, their paths and their pictures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from jaxtd import exact, plot
from jaxtd.envs.grids import Gridworld
from jaxtd.plot.grids import OUTLINE


def greedy_values(task: Gridworld, runs: np.ndarray) -> np.ndarray:
    """The exact value of each run's greedy policy, given action values [runs, S, A]; −inf if it loops."""
    return np.array([exact.policy_outcome(task, exact.epsilon_greedy_policy(task, q))[0] for q in runs])


def greedy_path(task: Gridworld, q: np.ndarray) -> np.ndarray:
    """The cells from start to goal under the greedy policy, on a deterministic grid where steps cost."""
    policy = q.argmax(axis=1)
    visited = np.flatnonzero(exact.state_distribution(task, policy))
    # Values rise along the path. The discount keeps them finite where the policy loops elsewhere.
    in_order = visited[np.argsort(exact.state_values(task, 0.99, policy)[visited])]
    return np.vstack([task.cells[in_order], np.argwhere(task.symbols == "G")])


def draw_policy(ax: Axes, task: Gridworld, q: np.ndarray, title: str) -> Axes:
    """Colour each cell by its best action value, with arrows for the greedy actions. Values began at 0."""
    updated = np.asarray(q.any(axis=1))
    greedy = exact.epsilon_greedy_policy(task, q) * updated[:, None]
    plot.policy_arrows(task.on_grid(greedy) > 0, task.arrows, ax=ax)
    return draw_values(ax, task, q.max(axis=1), title, "Best action value", updated)


def draw_values(
    ax: Axes, task: Gridworld, values: np.ndarray, title: str, label: str, seen: ArrayLike = True
) -> Axes:
    """Colour the `seen` cells by their values and leave the rest grey; mark walls, cliff, start and goal."""
    plot.value_map(task.on_grid(np.where(seen, values, np.nan)), label=label, ax=ax)
    for row, column in np.argwhere(np.isin(task.symbols, ["#", "C"])):
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color="0.3", zorder=2))
    if len(cliff := np.argwhere(task.symbols == "C")):
        row, column = cliff.mean(axis=0)
        ax.text(column, row, "The cliff: −100", color="white", ha="center", va="center")
    for row, column in np.argwhere(task.symbols == "G"):
        ax.text(column, row, "G", ha="center", va="center", weight="bold", path_effects=OUTLINE, zorder=5)
    for row, column in np.argwhere(task.symbols == "S"):
        ax.text(column - 0.42, row + 0.42, "S", size="small", weight="bold", path_effects=OUTLINE, zorder=5)
    ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
    return ax
