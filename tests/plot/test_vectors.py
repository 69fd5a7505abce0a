"""Figures of a metric that records a vector."""

import numpy as np
import pytest
from synthetic_results import grid, results, together, vectors

from jaxtd import analysis, plot
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")
ESTIMATES = np.random.default_rng(0).normal(size=(2, 8, 3, 5)).astype(np.float32)


@pytest.fixture
def study():
    return together(vectors(ESTIMATES, "values"), results([grid(n=range(2))], ESTIMATES[..., 0]))


@pytest.mark.parametrize(("at", "record"), [(None, 2), (1, 0)])
def test_one_record_is_drawn_state_by_state_with_its_band(study, at, record):
    ax = plot.vector_metric(study, at=at)
    means = ESTIMATES[:, :, record].mean(axis=1)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], means, atol=1e-6)
    highest = analysis.confidence_band(study, "values").high[0, record].max()
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == highest
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("State", f"values, after episode {record + 1}")


def test_of_many_settings_the_best_by_the_default_score_is_drawn(study):
    (line,) = plot.vector_metric(study, max_curves=1).lines
    best = analysis.best_settings(study)[0].setting
    np.testing.assert_array_equal(line.get_ydata(), study["values_curve_mean"][best, -1])


def test_a_diverged_setting_is_marked_and_does_not_set_the_scale():
    dataset = vectors(ESTIMATES * np.float32([1, 1e20]).reshape(2, 1, 1, 1))
    dataset["diverged"][1, 0] = True
    ax = plot.vector_metric(dataset)
    assert ax.get_ylim()[1] < 3
    assert [line.get_marker() for line in ax.lines].count("x") == 1


def test_a_sweep_saves_a_figure_of_its_vectors(tmp_path):
    assert plot.save_figures(vectors(ESTIMATES), tmp_path) == [tmp_path / "errors_final.png"]


def test_a_plot_that_does_not_suit_the_metric_names_the_one_that_does(study):
    with pytest.raises(InputError, match="vector_metric"):
        plot.learning_curves(study, "values")
    with pytest.raises(InputError, match="learning_curves"):
        plot.vector_metric(study, "rmse")
    with pytest.raises(InputError, match="hold no vector"):
        plot.vector_metric(study.assign_attrs(metrics='["rmse"]'))
    with pytest.raises(InputError, match="the nearest is at 3"):
        plot.vector_metric(study, at=7)
