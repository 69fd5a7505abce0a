"""Figures at the width of a column: room for the data, legends, panels, colours and names."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from synthetic_results import grid, learning, results

from jaxtd import analysis, plot
from jaxtd.checks import InputError
from jaxtd.envs import ENVS
from jaxtd.learners import LEARNERS
from jaxtd.plot import names

pytestmark = pytest.mark.filterwarnings("error")
COLUMN = (3.3, 2.4)
ALPHAS = 2.0 ** np.arange(-6, 0)


@pytest.fixture(scope="module")
def study():
    tables = [grid(name, alpha=ALPHAS, lam=[0, 0.9]) for name in ("td_lambda", "true_online_td_lambda")]
    return learning(tables, keep_curves=True)


@pytest.fixture(scope="module")
def tasks():
    tables = [grid(name, env=["cliff_walking", "my_maze"], alpha=[0.1, 0.2]) for name in ("sarsa", "mine")]
    return learning(tables, env=["env"])


def labels(legend):
    return [text.get_text().replace("\n", " ") for text in legend.get_texts()]


def assert_ready_to_print(ax):
    figure = ax.figure
    figure.draw_without_rendering()
    assert (ax.get_position().size > [0.5, 0.44]).all()
    assert not ax.get_legend().get_window_extent().overlaps(ax.xaxis.get_tightbbox())
    for part in ax.get_legend(), ax.xaxis.label, ax.yaxis.label:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in part.get_window_extent().corners())


@pytest.mark.parametrize(
    "draw",
    [
        plot.sensitivity,
        plot.learning_curves,
        plot.single_runs,
        plot.score_distribution,
        lambda study, ax: plot.best_per(study, "lam", ax=ax),
        lambda study, ax: plot.heat_map(study, "alpha", "lam", where={"learner": "td_lambda"}, ax=ax),
    ],
)
def test_the_data_keep_most_of_a_column_and_nothing_is_cut_off(draw, study):
    assert_ready_to_print(draw(study, ax=Figure(COLUMN, layout="constrained").add_subplot()))


def test_a_figure_can_be_shrunk_after_it_is_drawn(study):
    ax = plot.sensitivity(study)
    ax.figure.set_size_inches(COLUMN)
    assert_ready_to_print(ax)


@pytest.mark.parametrize(
    ("place", "holds"),
    [
        ("right", lambda legend, ax: legend.x0 >= ax.x1),
        ("above", lambda legend, ax: legend.y0 >= ax.y1),
        ("below", lambda legend, ax: legend.y1 <= ax.y0),
        ("lower left", lambda legend, ax: ax.contains(*legend.p0) and ax.contains(*legend.p1)),
    ],
)
def test_the_legend_goes_where_it_is_told(place, holds, study):
    ax = plot.sensitivity(study, legend=place)
    assert holds(ax.get_legend().get_window_extent(), ax.bbox)


def test_tasks_get_titled_panels_that_share_one_legend(tasks):
    figure = plot.learning_curves(tasks, max_curves=2).figure
    assert [ax.get_title() for ax in figure.axes] == ["Cliff walking", "my_maze"]
    assert [(len(ax.lines), ax.get_legend()) for ax in figure.axes] == [(2, None)] * 2
    (legend,) = figure.legends
    assert [label.partition(",")[0] for label in labels(legend)][:2] == ["SARSA", "mine"]


def test_plots_drawn_side_by_side_can_share_a_legend_or_have_none(tasks):
    figure = Figure(layout="constrained")
    for ax, env in zip(figure.subplots(1, 2), ["cliff_walking", "my_maze"], strict=True):
        plot.sensitivity(tasks, where={"env": env}, ax=ax)
    plot.share_legend(figure)
    assert [labels(legend) for legend in figure.legends] == [["SARSA", "mine"]]
    plot.share_legend(figure, None)
    assert [*figure.legends, *(ax.get_legend() for ax in figure.axes)] == [None, None]


def test_a_learner_keeps_its_colour_in_every_plot_selection_and_study():
    learners = ["q_learning", *"abcdefg", "sarsa"]
    dataset = learning([grid(name, alpha=[0.1, 0.2]) for name in learners])
    everyone = [line.get_color() for line in plot.sensitivity(dataset).lines]
    assert len(set(everyone)) == len(learners)
    few = plot.learning_curves(dataset, where={"learner": ["g", "sarsa"]})
    assert [line.get_color() for line in few.lines] == [everyone[-2]] * 2 + [everyone[-1]] * 2
    assert len({line.get_linestyle() for line in few.lines}) == 2
    assert plot.sensitivity(learning([grid("sarsa", alpha=[0.1, 0.2])])).lines[0].get_color() == everyone[-1]


def test_colour_goes_to_the_parameter_that_has_too_many_values_for_dashes():
    ax = plot.learning_curves(
        learning([grid(lam=[0, 0.5, 0.9], alpha=["0.01", "0.05", "0.1", "0.2", "1/n"])]), max_curves=15
    )
    colours, dashes = zip(*((line.get_color(), line.get_linestyle()) for line in ax.lines), strict=True)
    assert (len(set(colours)), len(set(dashes))) == (5, 3)


def test_colours_can_be_chosen_and_matching_n_and_lambda_share_one(tasks):
    ax = plot.sensitivity(tasks, colours={"mine": "red"})
    assert ax.lines[1].get_color() == "#ff0000"
    by_n, by_lam = (
        [line.get_color() for line in plot.sensitivity(dataset, colours=plot.horizon_colour).lines]
        for dataset in (
            learning([grid(n=[1, 2, 4, 8], alpha=[0.1, 0.2])]),
            learning([grid(lam=[0.5, 0.875], alpha=[0.1, 0.2])]),
        )
    )
    assert len(set(by_n)) == 4
    assert by_lam == by_n[1::2]


def test_powers_of_two_read_as_such(study):
    ticks = plot.sensitivity(study).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["2⁻⁶", "2⁻⁵", "2⁻⁴", "2⁻³", "2⁻²", "2⁻¹"]
    where = {"lam": 0, "alpha": [0.25, 0.5], "learner": "td_lambda"}
    assert labels(plot.learning_curves(study, where=where).get_legend())[:2] == ["α = 2⁻²", "α = 2⁻¹"]


def test_every_built_in_learner_and_task_has_a_printed_name():
    assert set(LEARNERS) <= {*names.STATE_LEARNERS, *names.ACTION_LEARNERS}
    assert set(ENVS) - {"gymnasium", "gymnax", "npz"} <= set(names.TASKS)
    for learners in names.STATE_LEARNERS, names.ACTION_LEARNERS:
        assert len(set(map(plot.learner_colour, learners))) == len(learners)


def test_single_runs_are_the_first_seeds_under_the_mean_of_all(study):
    one = study.isel(setting=[3])
    drawn = [line.get_ydata() for line in plot.single_runs(one, runs=2).lines]
    np.testing.assert_array_equal(drawn, [*one["rmse_curve"][0, :2], one["rmse_curve_mean"][0]])


def test_a_distribution_shows_each_run_and_counts_those_that_diverged():
    diverged = [[False] * 5, [False] * 4 + [True]]
    ax = plot.score_distribution(
        results([grid(n=[1, 2])], [[1, 2, 3, 4, 9], [5, 5, 6, 7, 1e9]], diverged=diverged)
    )
    first, _, _, quartiles, second = ax.collections
    assert [dots.get_offsets()[:, 0].tolist() for dots in (first, second)] == [[1, 2, 3, 4, 9], [5, 5, 6, 7]]
    assert [segment[0, 0] for segment in quartiles.get_segments()] == [2, 3, 4]
    assert [text.get_text() for text in ax.texts] == ["1 of 5 diverged"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["n = 1", "n = 2"]


def test_plots_across_tasks_draw_what_analysis_gives_and_fit_a_column(tasks):
    ax, profile = plot.performance_profiles(tasks, size=COLUMN), analysis.performance_profile(tasks)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], profile.mean)
    assert_ready_to_print(ax)
    ax, table = plot.task_scores({"study": tasks}, size=COLUMN), analysis.task_table(tasks)
    np.testing.assert_array_equal(np.ravel([line.get_xdata() for line in ax.lines]), table["score"])
    assert ax.lines[0].get_color() == plot.learner_colour("sarsa")
    assert_ready_to_print(ax)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"legend": "bellow"}, "did you mean 'below'"),
        ({"colours": {"sarsaa": "red"}}, "did you mean 'sarsa'"),
        ({"colours": {"sarsa": "reddish"}}, "a matplotlib colour"),
        ({"panels": "task"}, "unknown parameter"),
        ({"size": 3.3}, "width, height"),
        ({"size": COLUMN, "ax": Figure().add_subplot()}, "only one of them"),
        ({"ax": Figure().subplots(3)}, "3 axes for 2 panels"),
        ({"ax": Figure().subplots(2)}, "constrained"),
    ],
)
def test_a_layout_that_cannot_be_had_is_refused(options, message, tasks):
    with pytest.raises(InputError, match=message):
        plot.sensitivity(tasks, **options)
