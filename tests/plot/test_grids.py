"""Value maps, arrows, paths and surfaces put each cell in its place."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxtd import plot
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")
MOVES = [(-1, 0), (0, 1), (0, 0)]


def test_value_map_has_row_zero_on_top_and_leaves_walls_blank():
    ax = plot.value_map([[1, np.nan, 3], [4, 5, -np.inf]], numbers=True)
    ax.figure.draw_without_rendering()
    written = {text.get_position(): text.get_text() for text in ax.texts}
    assert written == {(0, 0): "1", (2, 0): "3", (0, 1): "4", (1, 1): "5", (2, 1): "-inf"}
    assert ax.yaxis_inverted()
    assert ax.images[0].get_clim() == (1, 5)


def test_arrows_follow_row_and_column_moves():
    actions = np.zeros((2, 3, 3), bool)
    actions[1, 2, :2] = actions[0, 1, 2] = True
    arrows, dots = plot.policy_arrows(actions, MOVES).collections
    assert arrows.get_offsets().tolist() == [[2, 1], [2, 1]]
    assert np.sign([arrows.V, arrows.U]).T.tolist() == [[-1, 0], [0, 1]]
    assert dots.get_offsets().tolist() == [[1, 0]]


def test_paths_over_a_map_differ_in_look_and_are_all_named():
    ax = plot.value_map(np.full((3, 4), np.nan))
    plot.policy_arrows(np.zeros((3, 4, 3)), MOVES, ax=ax)
    plot.grid_path([(2, 0), (2, 3)], label="_short", ax=ax)
    plot.grid_path([(2, 0), (0, 0)], label=r"$\safe{$", ax=ax)
    plot.grid_path([(1, 1)], ax=ax)
    ax.figure.draw_without_rendering()
    assert ax.lines[0].get_xydata().tolist() == [[0, 2], [3, 2]]
    assert ax.lines[0].get_linestyle() != ax.lines[1].get_linestyle()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_short", r"$\safe{$"]


def test_a_surface_spans_its_coordinates():
    ax = plot.value_surface(np.zeros((3, 10)), range(1, 11), [12, 13, 14])
    assert ax.xy_dataLim.extents.tolist() == [1, 12, 10, 14]
    assert ax.get_zlim() == (-1, 1)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.value_map([1, 2]), r"values must have shape \[rows, columns\], not \[2\]"),
        (lambda: plot.policy_arrows(np.ones((2, 2, 4)), MOVES), r"moves must have shape \[4, 2\]"),
        (lambda: plot.grid_path(np.ones((0, 2))), "cells must have shape"),
        (lambda: plot.value_surface(np.ones((2, 3)), [1, 2], [1, 2, 3]), "x must have shape"),
        (lambda: plot.value_surface([[1]], [1], [1], ax=Figure().add_subplot()), "3-D axes"),
    ],
)
def test_wrong_shapes_are_named(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
