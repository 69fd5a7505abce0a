"""Values, policies and paths on a grid, from plain arrays. Cells are (row, column) from the top left."""

from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxtd.checks import InputError
from jaxtd.plot.axes import PLAIN, ensure_axes, label_axes
from jaxtd.plot.legends import COLOURS, DASHES, NO_VALUE, Style, add_colour_bar, add_legend, key_entry

ARROW_LENGTH = 0.42
PATH = "grid path"
# A white edge keeps a mark visible on any colour.
OUTLINE = [patheffects.withStroke(linewidth=4, foreground="white")]


def value_map(
    values: ArrayLike, *, label: str = "Value", numbers: bool = False, ax: Axes | None = None
) -> Axes:
    """Colour each cell by `values[row, column]`, and write it there if `numbers`. NaN is a wall, in grey."""
    grid = _shaped("values", values, "rows", "columns")
    ax = ensure_axes(ax)
    image = ax.imshow(grid, cmap=colormaps["viridis"].with_extremes(bad=NO_VALUE), interpolation="nearest")
    add_colour_bar(ax, image, label, grid[np.isfinite(grid)])
    if numbers:
        middle = np.mean(image.get_clim())
        for row, column in np.argwhere(~np.isnan(grid)):
            value = grid[row, column]
            ink = "white" if np.isfinite(value) and value < middle else "black"
            ax.text(column, row, f"{value:.3g}", color=ink, ha="center", va="center", fontsize="x-small")
    frame_cells(ax, *grid.shape)
    return ax


def policy_arrows(actions: ArrayLike, moves: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """An arrow along `moves[action]` where `actions[row, column, action]` is true; no move is a dot."""
    actions = _shaped("actions", actions, "rows", "columns", "actions")
    moves = _shaped("moves", moves, actions.shape[2], 2)
    ax = ensure_axes(ax)
    rows, columns, taken = np.nonzero(actions > 0)
    lengths = np.hypot(*moves[taken].T)
    moving = lengths > 0
    down, right = ARROW_LENGTH * moves[taken[moving]].T / lengths[moving][np.newaxis]
    ink: dict[str, Any] = {"facecolor": "black", "edgecolor": "white", "linewidth": 0.5, "zorder": 3}
    in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x", "width": 0.06}
    ax.quiver(columns[moving], rows[moving], right, down, headlength=3.5, headaxislength=3, **in_cells, **ink)
    ax.scatter(columns[~moving], rows[~moving], s=20, **ink)
    frame_cells(ax, *actions.shape[:2])
    return ax


def grid_path(cells: ArrayLike, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """A path through `cells[step] = (row, column)`, from a dot. Each further path gets its own look."""
    rows, columns = _shaped("cells", cells, "steps", 2).T
    ax = ensure_axes(ax)
    if not ax.has_data():
        frame_cells(ax, int(rows.max()) + 1, int(columns.max()) + 1)
    number = sum(line.get_gid() == PATH for line in ax.lines)
    look: Style = {"color": COLOURS[(number + 1) % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}
    ax.plot(columns, rows, marker="o", markevery=[0], linewidth=2, path_effects=OUTLINE, gid=PATH, **look)
    add_legend(ax, [key_entry(label, linewidth=2, **look)] if label else [])
    return ax


def value_surface(
    values: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    labels: tuple[str, str, str] = ("Dealer showing", "Player total", "Value"),
    limits: tuple[float, float] = (-1.0, 1.0),
    ax: Axes | None = None,
) -> Axes:
    """`values[i, j]` as a surface over `x[j]` and `y[i]`, on 3-D axes. The defaults suit blackjack."""
    values = _shaped("values", values, "len(y)", "len(x)")
    x, y = _shaped("x", x, values.shape[1]), _shaped("y", y, values.shape[0])
    space: Any = ensure_axes(ax, projection="3d")
    if space.name != "3d":
        raise InputError('a surface needs 3-D axes; make them with projection="3d"')
    low, high = limits
    space.plot_surface(*np.meshgrid(x, y), values, cmap="viridis", vmin=low, vmax=high, ec="0.2", lw=0.3)
    space.set_zlim(low, high)
    space.set_box_aspect((1, 1, 0.5), zoom=0.9)
    space.view_init(elev=25, azim=-55)
    for axis, label in zip((space.xaxis, space.yaxis, space.zaxis), labels, strict=True):
        axis.set_label_text(label, **PLAIN)
        axis.set_major_locator(MaxNLocator(4, integer=True))
    return space


def _shaped(name: str, array: ArrayLike, *shape: int | str) -> np.ndarray:
    """`array` as floats, if it has `shape`, in which a name stands for any size but 0."""
    array = np.asarray(array, float)
    if array.ndim != len(shape) or any(
        size == 0 if isinstance(wanted, str) else size != wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    ):
        raise InputError(f"{name} must have shape [{', '.join(map(str, shape))}], not {list(array.shape)}")
    return array


def frame_cells(ax: Axes, rows: int, columns: int) -> None:
    """Show so many square cells, with thin lines between them."""
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect="equal")
    for axis, cells in ((ax.xaxis, columns), (ax.yaxis, rows)):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axis.set_ticks(np.arange(cells + 1) - 0.5 if max(rows, columns) <= 40 else [], minor=True)
    ax.grid(which="minor", color="0.7", linewidth=0.5)
    ax.tick_params(which="both", length=0)
    label_axes(ax, "Column", "Row")
