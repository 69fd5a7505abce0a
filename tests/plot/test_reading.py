"""Default figures can be read: lines are told apart, and each parameter and edge of a grid shows."""

import itertools

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend
from matplotlib.text import Text
from synthetic_results import grid, learning, results

from jaxtd import plot
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")
ALPHAS = [0.05, 0.1, 0.2]
STUDIES = {
    "a grid": [grid(name, alpha=ALPHAS, epsilon=[0.05, 0.2]) for name in ("sarsa", "q_learning")],
    "four λ beside TD(0)": [grid("td0"), grid("td_lambda", lam=[0, 0.4, 0.8, 0.9])],
    "a user's variants": [grid("td0"), grid("mine", kind=list("abcd"))],
    "like colours": [grid("q_learning"), grid("sarsa_lambda")],
    "ten n": [grid("n_step_td", n=2 ** np.arange(10), alpha=ALPHAS)],
    "many λ each": [grid(name, lam=np.linspace(0, 1, 7), alpha=ALPHAS) for name in ("td_lambda", "gtd")],
}


def words(ax):
    return " ".join(text.get_text().replace("\n", " ") for text in ax.figure.findobj(Text))


@pytest.mark.parametrize("draw", [plot.sensitivity, plot.learning_curves])
@pytest.mark.parametrize("study", STUDIES)
def test_every_line_can_be_told_from_the_others(study, draw):
    for ax in draw(learning(STUDIES[study])).figure.axes:
        assert len(ax.lines) <= 10
        for one, other in itertools.combinations(ax.lines, 2):
            unlike = np.linalg.norm(np.subtract(to_rgb(one.get_color()), to_rgb(other.get_color()))) > 0.27
            assert unlike or (one.get_linestyle(), one.get_marker()) != (
                other.get_linestyle(),
                other.get_marker(),
            )


def test_a_best_at_the_edge_of_its_grid_is_marked():
    scores = [[3], [2], [1], [2], [1], [2]]  # At λ = 0 a larger α might be better still.
    dataset = results([grid(lam=[0, 0.9], alpha=ALPHAS)], scores)
    ax = plot.best_per(dataset, "lam")
    assert ax.collections[-1].get_offsets().tolist() == [[0, 1]]
    assert "best α is at the edge" in words(ax)
    assert plot.best_per(dataset, "lam", show="alpha").collections[-1].get_offsets().tolist() == [[0, 0.2]]
    assert "at the edge" in words(plot.learning_curves(dataset, max_curves=2))
    assert "at the edge" not in words(plot.best_per(dataset, "lam", where={"lam": 0.9}))


def test_variants_of_a_task_are_not_joined_and_share_their_axes():
    dataset = results([grid(moves=[4, 8])], [[15, 16], [7, 8]], env=["moves"])
    ax = plot.sensitivity(dataset)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["4", "8"]
    assert ax.lines[0].get_linestyle() == "None"
    four, eight = plot.learning_curves(dataset).figure.axes
    assert four.get_ylim() == eight.get_ylim()
    assert four.get_ylim()[0] < 7 < 16 < four.get_ylim()[1]


def test_other_tasks_keep_their_own_axes_and_name_their_own_best():
    dataset = results([grid(env=["a", "b"], alpha=[0.1, 0.2])], [[1], [2], [200], [100]], env=["env"])
    a, b = plot.learning_curves(dataset, max_curves=1).figure.axes
    assert a.get_ylim()[1] < b.get_ylim()[0]
    assert [ax.findobj(Legend)[0].get_texts()[0].get_text() for ax in (a, b)] == ["α = 0.1", "α = 0.2"]


def test_a_task_without_the_metric_gets_no_panel():
    dataset = results([grid(env=["a", "b"], alpha=[0.1, 0.2])], [[1], [2], [np.nan], [np.nan]], env=["env"])
    assert len(plot.sensitivity(dataset).figure.axes) == 1


def test_winners_are_drawn_by_learner_and_digests_get_short_names():
    maps = ["Gridworld#96877e23", "Gridworld#0a1b2c3d"]
    tables = [grid(name, env=maps, alpha=[alpha]) for name, alpha in (("a", 0.1), ("b", 0.2))]
    dataset = results(tables, [[1], [2], [3], [4]], env=["env"])
    panels = plot.sensitivity(dataset).figure.axes
    assert [(ax.get_title(), ax.get_xlabel()) for ax in panels] == [
        (f"Gridworld {n}", "learner") for n in "12"
    ]
    assert "Gridworld 2" in words(plot.sensitivity(dataset, where={"env": maps[1]}))


def test_a_best_that_all_share_is_still_named():
    dataset = results([grid(name, alpha=[0.1, 1]) for name in "ab"], [[2], [1], [4], [3]])
    assert "a, α = 1 b, α = 1" in words(plot.learning_curves(dataset, max_curves=2))


def test_a_random_search_shows_each_parameters_effect():
    names, draws = ["alpha", "lam", "epsilon", "eta", "beta"], np.random.default_rng(0).uniform(size=(100, 5))
    table = [{"learner": "td", **dict(zip(names, draw, strict=True))} for draw in draws]
    dataset = results([table], 1 + draws[:, [2]], random=names)  # Only ε matters.
    panels = plot.sensitivity(dataset).figure.axes
    assert [ax.get_xlabel() for ax in panels] == ["α", "λ", "ε", "η", "β"]
    rises = [np.ptp(ax.lines[2].get_ydata()) for ax in panels]
    assert rises.pop(2) > 0.7 > 0.3 > max(rises)
    assert [line.get_ydata()[0] for line in plot.learning_curves(dataset).lines] == pytest.approx(
        1 + np.sort(draws[:, 2])[:3]
    )


def test_effects_in_a_grid_are_the_best_and_the_median_at_each_value_of_each_task():
    table = grid(env=["a", "b"], alpha=[0.1, 0.2], trace=["x", "y", "z"])
    scores = np.tile([1, 2, 3, 2.5, 1.5, 1e9], 2)[:, None]
    dataset = results([table], scores, diverged=scores > 1e6, env=["env"])
    panels = plot.parameter_effects(dataset).figure.axes
    assert [ax.get_title() for ax in panels] == ["a", "a", "b", "b"]
    _, crosses, medians, bests, star = (line.get_xydata().tolist() for line in panels[0].lines)
    assert (medians, bests, star) == ([[0.1, 2], [0.2, 2.5]], [[0.1, 1], [0.2, 1.5]], [[0.1, 1]])
    assert crosses == [[0.2, 1]]
    with pytest.raises(InputError, match="no learner has several"):
        plot.parameter_effects(dataset, where={"alpha": 0.1, "trace": "x"})


def test_jagged_curves_are_averaged_and_smooth_ones_are_not():
    smooth = np.linspace(1, 2, 200)[None, None]
    jagged = results([grid()], smooth + np.random.default_rng(0).normal(0, 0.3, 200))
    assert "each point averages 5 records" in words(plot.learning_curves(jagged))
    assert len(plot.learning_curves(jagged, max_points=200).lines[0].get_xdata()) == 200
    assert len(plot.learning_curves(results([grid()], smooth)).lines[0].get_xdata()) == 200


def test_names_stand_beside_their_own_lines_and_leave_the_legend():
    dataset = results([grid(n=[1, 2, 3])], np.arange(1.0, 4)[:, None, None] + np.zeros((1, 1, 10)))
    ax = plot.label_lines(plot.learning_curves(dataset))
    heights = {text.get_text(): (ax.transAxes - ax.transData).transform(text.xy)[1] for text in ax.texts}
    assert heights == pytest.approx({"n = 1": 1, "n = 2": 2, "n = 3": 3}, abs=0.2)
    assert ax.get_legend() is None
