"""Figures rank only what is alike, and say what their scores and bands are."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from synthetic_results import grid, learning, results

from jaxtd import plot
from jaxtd.checks import InputError
from jaxtd.study import Result

pytestmark = pytest.mark.filterwarnings("error")


def words(ax):
    return " ".join(text.get_text().replace("\n", " ") for text in ax.figure.findobj(Text))


def heights(ax):
    return [line.get_ydata().tolist() for line in ax.lines]


@pytest.fixture(params=["basis", "task"])
def unlike(request):
    """Scores that are a thousand times lower at γ = 0.5, where the best α is also another."""
    scores = np.array([1, 2, 3, 4, 4000, 3000, 2000, 1000])
    table = grid(gamma=[0.5, 1], lam=[0, 1], alpha=[0.1, 0.2])
    dataset = results(
        [table], np.repeat(scores, 2).reshape(8, 1, 2), env=["gamma"] * (request.param == "task")
    )
    bases = [json.dumps({"gamma": row["gamma"]}) for row in table]
    return dataset.assign(rmse_basis=("setting", bases))


def test_best_per_never_tunes_a_reference_away(unlike):
    panels = plot.best_per(unlike, "lam").figure.axes
    assert [(ax.get_title(), heights(ax)) for ax in panels] == [
        ("γ = 0.5", [[1, 3]]),
        ("γ = 1", [[3000, 1000]]),
    ]
    together = plot.best_per(unlike, "lam", ax=Figure().add_subplot())
    assert heights(together) == [[1, 3], [3000, 1000]]
    assert together.get_ylim()[1] > 3000


def test_a_heat_map_stars_a_best_for_each_reference(unlike):
    assert [heights(ax) for ax in plot.heat_map(unlike, "alpha", "lam").figure.axes] == [[[0]], [[1]]]
    assert plot.heat_map(unlike, "alpha", "gamma").lines[0].get_xydata().tolist() == [[0, 0], [1, 1]]
    with pytest.raises(InputError, match="also differ in gamma"):
        plot.heat_map(unlike, "alpha", "lam", ax=Figure().add_subplot())


def test_curves_are_chosen_within_each_reference(unlike):
    assert heights(plot.learning_curves(unlike, max_curves=2, panels=[])) == [[1, 1], [1000, 1000]]


def test_a_gamma_that_was_not_swept_is_shown():
    dataset = results([grid("td0"), grid("mc")], [[1], [2]])
    dataset["rmse_basis"] = "setting", ['{"gamma": 0.5}', '{"gamma": 1.0}']
    said = words(plot.learning_curves(dataset, panels=[]))
    assert all(part in said for part in ("TD(0), γ = 0.5", "Monte Carlo, γ = 1", "not comparable"))


def crossing(**options):
    """The first setting is better on average, and the second at the end."""
    curves = np.array([[1.0] * 10, [3.0] * 8 + [0.5, 0.25]])[:, None]
    dataset = results([grid(alpha=[0.1, 0.2], lam=[0])], curves, **options)
    study = {"seeds": 1, "terms": {"episodes": 10, "record_every": 1}}
    return dataset.assign_attrs(study=json.dumps(study))


def test_every_plot_takes_a_statistic_and_a_result():
    result, late = Result(lambda: crossing(keep_curves=True), None, None), {"statistic": "last 20%"}
    assert heights(plot.sensitivity(result, **late)) == [[1, 0.375]]
    assert heights(plot.best_per(result, "lam", statistic=min)) == [[0.25]]
    assert plot.heat_map(result, "alpha", "lam", **late).lines[0].get_xdata() == [1]
    assert plot.score_distribution(result, max_settings=1, **late).collections[0].get_offsets()[0, 0] == 0.375
    for draw in plot.learning_curves, plot.single_runs:
        assert heights(draw(result, max_curves=1, **late))[0][-1] == 0.25
        assert heights(draw(result, max_curves=1))[0][-1] == 1


def test_a_slice_of_time_is_honoured_or_refused():
    kept, means = (crossing(keep_curves=keep).sel(episode=slice(9, None)) for keep in (True, False))
    ax = plot.sensitivity(kept)
    assert heights(ax) == heights(plot.sensitivity(means)) == [[1, 0.375]]
    means = means.drop_vars("rmse_tenths")  # As in a file of format 1.
    assert "averaged over episodes 9 to 10" in words(ax)
    assert plot.learning_curves(means).get_xlim()[0] == 9
    for draw in plot.sensitivity, plot.diverged_share, lambda part: plot.learning_curves(part, max_curves=1):
        with pytest.raises(InputError, match=r"slice|curve"):
            draw(means)


@pytest.mark.parametrize("draw", [plot.sensitivity, plot.learning_curves])
def test_a_band_that_seeds_cannot_support_is_not_called_95_percent(draw):
    runs = np.full((2, 3, 100), -15.0)
    runs[:, 0, 0] = -115  # The runs differ once, and agree at the end by luck.
    dataset = results([grid(alpha=[0.1, 0.2])], runs, better="higher")
    assert "too few" in words(draw(dataset, statistic="final"))


def test_an_unfinished_study_is_marked_even_without_a_legend():
    dataset = learning([grid(alpha=[0.1, 0.2])], seeds=7)
    dataset = dataset.assign(finished_runs=("setting", [7, 9])).assign_attrs(
        unfinished="true", study='{"seeds": 20}'
    )
    ax = plot.sensitivity(dataset, legend=None)
    ax.figure.draw_without_rendering()
    (mark,) = ax.texts
    assert mark.get_text() == "Unfinished: 7 of 20 seeds"
    assert ax.bbox.y1 <= mark.get_window_extent().y0 < mark.get_window_extent().y1 <= ax.figure.bbox.y1
    assert "7 to 9 seeds" in words(plot.learning_curves(dataset))


def test_a_diverged_setting_does_not_set_the_scale_of_a_regret():
    regrets = np.array([[np.inf, 0], [np.inf, 0], [np.inf, 4], [65_000, 65_000]])[:, None]
    dataset = results([grid(n=[1, 2, 3, 4])], regrets, diverged=[[False]] * 3 + [[True]])
    for draw in plot.sensitivity, plot.learning_curves:
        assert 4 < draw(dataset).get_ylim()[1] < 5
