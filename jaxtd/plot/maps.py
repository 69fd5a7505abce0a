"""A gridworld's map, with what a run has learned on it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jaxtd.checks import InputError
from jaxtd.plot.axes import Size, new_figure, type_size
from jaxtd.plot.grids import OUTLINE, frame_cells, policy_arrows
from jaxtd.plot.legends import Style, add_colour_bar, explain, key_entry, place_legend

if TYPE_CHECKING:
    from jaxtd.envs.grids import Gridworld

# Light enough for black arrows, and unlike every kind of terrain.
SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.1, 0.7, 256))).with_extremes(bad="white")
TERRAIN: dict[str, tuple[str, Style]] = {
    "G": ("goal", {"facecolor": "#F2C230"}),
    "C": ("cliff", {"facecolor": "#D7301F", "hatch": "////"}),
    "H": ("hole", {"facecolor": "#7B3294", "hatch": "xxx"}),
    "#": ("wall", {"facecolor": "0.25"}),
}
CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
PATH: Style = {"color": "#F28E00", "linestyle": "-", "linewidth": 5, "alpha": 0.85, "solid_capstyle": "butt"}
LOOP: Style = PATH | {"color": "#E7298A"}


def task_map(
    task: "Gridworld",
    learned: Any = None,
    *,
    label: str | None = None,
    numbers: bool = False,
    path: bool = True,
    legend: str | None = "below",
    size: Size | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A gridworld's map, coloured by the values that were `learned` on it.

    Args:
        task: A gridworld, such as `envs.cliff_walking()`.
        learned: A run or replay of a tabular learner, an `Agent`, state values [S] or action values [S, A].
            Action values also give arrows for the greedy actions. A state whose value is NaN stays blank.
        label: The colour bar's text.
        numbers: Whether to write each value in its cell.
        path: Whether to trace the greedy path from the start, where moves are certain. A loop is marked.
    """
    from jaxtd.envs.grids import Gridworld  # It loads JAX, which the other figures do without.

    if not isinstance(task, Gridworld):
        raise InputError(f"a map needs a gridworld, such as envs.cliff_walking(), not {task!r:.80}")
    if ax is not None and size is not None:
        raise InputError("size is for a new figure, and ax already has one; give only one of them")
    rows, columns = task.symbols.shape
    ax = ax or new_figure(size or (7.5, np.clip(6.3 * rows / columns + 0.7, 1.8, 7))).add_subplot()
    if learned is not None:
        values = _values_in(task, learned)
        if values.ndim == 2:
            legal = np.ones(values.shape, bool) if task.legal_actions is None else task.legal_actions
            best = np.where(legal, values, -np.inf).max(axis=1)
            _draw_policy(ax, task, legal & (values == best[:, None]), legal, path)
            values, label = best, label or "Best action value"
        _draw_values(ax, task, values, label or "Value", numbers)
    _draw_terrain(ax, task)
    frame_cells(ax, rows, columns)
    ax.set(xlabel="", ylabel="", xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="0.6")
    place_legend([ax], legend)
    return ax


def greedy_path(task: "Gridworld", actions: np.ndarray) -> tuple[np.ndarray, int | None]:
    """The cells that `actions` [S] lead through from the start, and the step at which a loop begins, if any.

    Moves must be certain. The last cell is terminal, or else the first to be visited twice.
    """
    state, visits, cells = int(np.argmax(task.start)), dict[int, int](), task.cells
    while state not in visits:
        visits[state] = len(visits)
        outcome = state, actions[state], np.argmax(task.probability[state, actions[state]])
        if task.terminal[outcome]:
            # The tables do not say where an episode ends. Wind can change the row, but never the column.
            ends = np.argwhere(np.isin(task.symbols, ["G", "H"]))
            misses = np.abs(ends - cells[state] - task.arrows[actions[state]])
            return np.vstack([cells[list(visits)], ends[np.lexsort(misses.T)[0]]]), None
        state = int(task.successor[outcome])
    return cells[[*visits, state]], visits[state]


def _values_in(task: "Gridworld", learned: Any) -> np.ndarray:
    """The values [S] or [S, A] that a run, a replay, an agent or an array holds."""
    states, actions = task.target_policy.shape
    if hasattr(learned, "predict"):
        return np.asarray(learned.predict(np.arange(states)), float)
    run = getattr(learned, "run", learned)
    values = run.weights if hasattr(run, "records") else run
    if isinstance(values, dict) and set(values) == {"first", "second"}:  # Double learners act on their mean.
        values = np.mean(list(values.values()), axis=0) if hasattr(values["first"], "shape") else None
    is_table = isinstance(values, list) or hasattr(values, "shape")
    recorded = (
        np.asarray(run.records["values"][-1], float) if "values" in getattr(run, "records", {}) else None
    )
    if is_table and np.shape(values) in [(states,), (states, actions)]:
        table = np.asarray(values, float) * _reward_unit(run)
        if recorded is None or _gives(task, table, recorded):  # Features may be as many as the states.
            return table
    if recorded is not None:
        return recorded
    raise InputError(
        f"this map needs a table of shape [{states}] or [{states}, {actions}], or a run that learned one; "
        'for features or a network, make the run with metrics=["values"]'
    )


def _reward_unit(run: Any) -> float:
    """What a table's 1 is worth, if its learner scaled the rewards."""
    from jaxtd.estimates.moments import RewardScale

    if not getattr(run, "scales", None):
        return 1.0
    return float(RewardScale.empty()._replace(moments=run.scales[0]).spread)


def _gives(task: "Gridworld", table: np.ndarray, values: np.ndarray) -> bool:
    """Whether these state `values` are those of `table`: its own, its best, or its target policy's."""
    legal = True if task.legal_actions is None else task.legal_actions
    if table.ndim == 1:
        return np.allclose(table, values, 1e-4, 1e-6, equal_nan=True)
    readings = np.max(table, axis=1, initial=-np.inf, where=legal), (task.target_policy * table).sum(axis=1)
    return any(_gives(task, each, values) for each in readings)


def _draw_values(ax: Axes, task: "Gridworld", values: np.ndarray, label: str, numbers: bool) -> None:
    image = ax.imshow(task.on_grid(values), cmap=SHADES, interpolation="nearest")
    add_colour_bar(ax, image, label, values[np.isfinite(values)])
    for (row, column), value in zip(task.cells, values, strict=True):
        if numbers and not np.isnan(value):
            look: Style = {"ha": "right", "va": "top", "size": "x-small", "zorder": 5}
            ax.text(column + 0.46, row - 0.46, f"{value:.3g}".replace("-", "−"), **look)


def _draw_policy(ax: Axes, task: "Gridworld", greedy: np.ndarray, legal: np.ndarray, path: bool) -> None:
    choices = greedy.sum(axis=1)
    prefers = (choices > 0) & ((choices < legal.sum(axis=1)) | (choices == 1))
    policy_arrows(task.on_grid(greedy & prefers[:, None]) > 0, task.arrows, ax=ax)
    is_certain = np.count_nonzero(task.start) == 1 and (task.probability.max(axis=2) == 1)[legal].all()
    if not (path and is_certain):
        return
    cells, loop = greedy_path(task, greedy.argmax(axis=1))
    ties = task.on_grid(choices)[tuple(cells[:-1].T)] != 1
    if loop is not None and ties.any():  # Another of the tied actions may lead out, so stop at the first tie.
        cells, loop = cells[: np.argmax(ties) + 1], None
        meaning = "greedy path, as far as a tie"
    else:
        meaning = f"greedy path: {len(cells) - 1:,} steps" if loop is None else "greedy path"
    if len(lead := cells if loop is None else cells[: loop + 1]) > 1:
        ax.plot(lead[:, 1], lead[:, 0], **PATH)
        explain(ax, [key_entry(meaning, **PATH)])
    if loop is not None:
        ax.plot(cells[loop:, 1], cells[loop:, 0], marker="o", markersize=13, **LOOP)
        explain(ax, [key_entry("greedy loop, with no end", **LOOP)])


def _draw_terrain(ax: Axes, task: "Gridworld") -> None:
    for mark, (kind, look) in TERRAIN.items():
        look = look | {"edgecolor": "white", "linewidth": 0}
        if len(cells := np.argwhere(task.symbols == mark)):
            ax.add_collection(
                PolyCollection(list(cells[:, None, ::-1] + CORNERS), zorder=0.4, label=kind, **look)
            )
            explain(ax, [(Patch(**look), kind)])
    look = {"weight": "bold", "size": type_size(ax), "path_effects": OUTLINE, "zorder": 5}
    for row, column in np.argwhere(task.symbols == "G"):
        ax.text(column, row, "G", ha="center", va="center", **look)
    for row, column in np.argwhere(task.symbols == "S"):
        ax.text(column - 0.42, row + 0.42, "S", **look)
    _draw_rewards(ax, task)


def _draw_rewards(ax: Axes, task: "Gridworld") -> None:
    """Write in each open cell what entering it pays, unless that is what most pay."""
    from jaxtd.envs.finite import possible_outcomes

    moves = possible_outcomes(task) & ~task.terminal
    moves &= (task.start[task.successor] == 0) | ~(task.symbols == "C").any()  # A fall leads to a start too.
    paid = pd.Series(task.reward[moves]).groupby(task.successor[moves]).max()
    for state, reward in paid[paid != paid.mode().max()].items():
        row, column = task.cells[state]
        look: Style = {"va": "top", "size": "small", "color": "#8C2D04", "path_effects": OUTLINE, "zorder": 5}
        ax.text(column - 0.45, row - 0.45, f"R = {reward:g}".replace("-", "−"), **look)
