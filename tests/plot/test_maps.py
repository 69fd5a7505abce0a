"""What was learned, on its task's map."""

import numpy as np
import pytest

from jaxtd import InputError, Run, envs, exact, plot
from jaxtd.estimates.moments import RunningMoments

pytestmark = pytest.mark.filterwarnings("error")
CLIFF = envs.cliff_walking()
BEST = exact.optimal_action_values(CLIFF)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def run_with(weights, **records):
    return Run(records, weights, False, 0, 0)


def test_each_kind_of_terrain_has_its_own_look_and_name():
    ax = plot.task_map(envs.gridworld("S.#G\n.HC.\n...."))
    assert legend(ax) == ["goal", "cliff", "hole", "wall"]
    corners = [each.get_paths()[0].vertices[0].tolist() for each in ax.collections]
    assert corners == [[2.5, -0.5], [1.5, 0.5], [0.5, 0.5], [1.5, -0.5]]
    assert len({tuple(each.get_facecolor()[0]) for each in ax.collections}) == 4


@pytest.mark.parametrize("learned", [BEST, run_with(BEST), run_with({"first": BEST - 1, "second": BEST + 1})])
def test_action_values_give_values_and_the_greedy_path(learned):
    ax = plot.task_map(CLIFF, learned)
    assert ax.images[0].get_array()[3, 0] == pytest.approx(-13)
    assert ax.lines[0].get_xydata().tolist() == [[0, 3], *([column, 2] for column in range(12)), [11, 3]]
    assert legend(ax)[0] == "greedy path: 13 steps"


def test_a_loop_is_marked_unless_a_tie_may_lead_out():
    q = np.zeros_like(BEST)
    assert plot.task_map(CLIFF, q).lines[:] == []
    q[CLIFF.state_at(3, 0), 0] = q[CLIFF.state_at(2, 0), 1] = q[CLIFF.state_at(2, 1), 3] = 1
    ax = plot.task_map(CLIFF, q)
    assert ax.lines[1].get_xydata().tolist() == [[0, 2], [1, 2], [0, 2]]
    assert "greedy loop, with no end" in legend(ax)


def test_no_path_is_drawn_where_moves_are_uncertain():
    gusty = envs.windy_gridworld(8, stochastic_wind=True)
    assert plot.task_map(gusty, exact.optimal_action_values(gusty)).lines[:] == []


def test_other_weights_need_recorded_values():
    values = np.tile(BEST.max(axis=1), (2, 1))
    assert plot.task_map(CLIFF, run_with(np.zeros(5), values=values)).images[0].get_array()[2, 11] == -1
    with pytest.raises(InputError, match="metrics="):
        plot.task_map(CLIFF, run_with(np.zeros(5)))
    with pytest.raises(InputError, match="needs a gridworld"):
        plot.task_map(envs.random_walk())


def test_a_cell_that_pays_otherwise_says_so():
    ax = plot.task_map(envs.gridworld(["S~.CG", "....."], legend={"~": "open:-5"}))
    assert [text.get_text() for text in ax.texts] == ["G", "S", "R = −6"]
    assert len(plot.task_map(envs.gridworld(blocked="illegal")).texts) == 2


def test_weights_that_only_look_like_a_table_give_way_to_recorded_values():
    values = BEST.max(axis=1)
    ax = plot.task_map(CLIFF, run_with(BEST + 7, values=values[None]))
    np.testing.assert_allclose(ax.images[0].get_array(), CLIFF.on_grid(values))
    assert "greedy path: 13 steps" in legend(plot.task_map(CLIFF, run_with(BEST, values=values[None])))


def test_scaled_rewards_are_drawn_in_the_tasks_units():
    run = run_with(BEST / 4)._replace(scales=[RunningMoments(9.0, 0.0, 16.0)])
    np.testing.assert_allclose(
        plot.task_map(CLIFF, run).images[0].get_array(), CLIFF.on_grid(BEST.max(axis=1))
    )
