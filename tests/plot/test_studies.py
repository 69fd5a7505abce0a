"""Figures of a study: what they draw, what they name, and the shapes of study that they survive."""

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from synthetic_results import grid, learning, results

from jaxtd import analysis, plot
from jaxtd.checks import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr("jaxtd.plot.figures.DPI", 30)


@pytest.fixture(scope="module")
def study():
    return learning([grid(lam=[0, 0.5, 1], alpha=np.linspace(0.05, 1, 20))], seeds=50, keep_curves=True)


def legend(ax):
    return [text.get_text().replace("\n", " ") for text in ax.get_legend().get_texts()]


def marked(ax, marker):
    return [line for line in ax.lines if line.get_marker() == marker]


def test_a_schedule_among_step_sizes_is_a_level_line():
    alphas = ["0.0174867862159", "0.1", "0.5"]
    dataset = learning([grid("td0", alpha=alphas), grid("mc", alpha=["1/n"])])
    ax = plot.sensitivity(dataset)
    assert ax.get_xlabel() == "α"
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.array(alphas, float), rtol=1e-5)
    assert np.ptp(ax.lines[1].get_ydata()) == 0
    assert legend(ax)[:2] == ["TD(0)", "Monte Carlo, α = 1/n"]
    assert analysis.select(dataset, {"alpha": 0.0174868}).sizes["setting"] == 1


def test_one_slow_curve_does_not_flatten_the_rest():
    curves = np.full((3, 2, 100), -20.0)
    curves[0] -= 20_000 * 0.9 ** np.arange(100)
    ax = plot.learning_curves(results([grid(n=[1, 2, 3])], curves, better="higher"))
    assert -100 < ax.get_ylim()[0] < -20


def test_a_value_near_1_is_not_printed_as_1():
    ax = plot.sensitivity(results([grid(rate=[0.999, 0.99999])], [[1, 2], [3, 4]]))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.999", "0.99999"]


def test_questions_get_scales_of_their_own():
    runs = np.array([1, 2, 100, 200])[:, None] * [1, 1.1]
    dataset = results([grid(cumulant=["[0 1]", "[9 9]"], alpha=[0.1, 0.2])], runs, env=["cumulant"])
    small, large = plot.sensitivity(dataset).figure.axes
    assert small.get_ylim()[1] < 10 < large.get_ylim()[1]


def test_only_the_best_setting_is_starred_and_a_name_that_follows_another_gets_no_panel():
    tables = [grid(credit=["a"], update=["x"], n=[1, 2]), grid(credit=["b"], update=["y"], lam=[0, 1])]
    panels = plot.parameter_effects(results(tables, np.arange(1.0, 5)[:, None] * [1, 1.1])).figure.axes
    assert {ax.get_xlabel(): len(marked(ax, "*")) for ax in panels} == {"credit": 1, "n": 1, "λ": 0}


def test_sensitivity_draws_the_summarys_means_and_names_its_band(study):
    ax = plot.sensitivity(study)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), analysis.summary(study)["rmse_mean"][:20])
    assert legend(ax) == [
        "λ = 0",
        "λ = 0.5",
        "λ = 1",
        "a run diverged",
        "95% skew-adjusted t interval, 50 seeds",
    ]
    assert (ax.get_xlabel(), ax.get_xscale()) == ("α", "linear")


def test_every_diverged_setting_is_marked(study):
    stretches = marked(plot.sensitivity(study), "x")
    assert [line.get_markevery() for line in stretches] == [
        [0],
        [0],
    ]  # One cross each, and not a row of them.
    places = np.concatenate([line.get_xdata() for line in stretches])
    np.testing.assert_array_equal(places, study["alpha"][study["diverged"].any("seed")])


@pytest.mark.parametrize("unstable", [1.0, 0.3])
@pytest.mark.parametrize("draw", [plot.sensitivity, plot.learning_curves])
def test_exploding_settings_do_not_wreck_the_axis_even_as_a_majority(draw, unstable):
    bottom, top = draw(learning([grid(alpha=np.linspace(0.1, 1.5, 10))], unstable=unstable)).get_ylim()
    assert 0 < bottom < 0.4 < top < 1.5


def test_a_huge_negative_return_is_marked_off_the_scale():
    dataset = results([grid(kind=list("abc"))], [[-20, -21], [-50, -51], [-1e6, -1e6]], better="higher")
    ax = plot.sensitivity(dataset)
    assert -70 < ax.get_ylim()[0] < -51
    assert [line.get_xdata().tolist() for line in marked(ax, "v")] == [[2]]
    assert "off the scale" in legend(plot.learning_curves(dataset))


def test_the_first_few_returns_do_not_flatten_the_rest():
    returns = -np.array([25, 50])[:, None, None] - 2000 / np.arange(1, 501)[None, None] ** 1.5
    ax = plot.learning_curves(results([grid(n=[1, 2])], returns, better="higher"))
    assert -150 < ax.get_ylim()[0] < -66


@pytest.mark.parametrize(
    ("values", "scale"),
    [(2.0 ** np.arange(-18, 1), "log"), ([0.01, 0.03, 0.1, 0.3], "log"), ([0, 0.01, 0.1, 1], "linear")],
)
def test_geometric_parameters_get_a_log_axis(values, scale):
    assert plot.sensitivity(learning([grid(alpha=values)])).get_xscale() == scale


def test_a_learner_without_the_parameter_is_a_level_line():
    ax = plot.sensitivity(results([grid(alpha=[0.1, 0.2]), grid("mc")], [[1], [2], [1.5]]))
    assert list(ax.lines[-1].get_ydata()) == [1.5, 1.5]
    assert legend(ax) == ["TD", "Monte Carlo"]


def test_random_draws_are_points_and_not_lines():
    draws = [
        {"learner": "td", "alpha": alpha, "lam": lam} for alpha, lam in [(0.1, 0.7), (0.3, 0.2), (0.2, 0.4)]
    ]
    dataset = learning([draws], random=["alpha", "lam"])
    (points,) = plot.sensitivity(dataset, "alpha").lines
    assert (points.get_linestyle(), len(points.get_xdata())) == ("None", 3)
    assert len(plot.heat_map(dataset, "alpha", "lam").collections[0].get_offsets()) == 3


def test_many_lines_keep_a_short_legend_beside_the_data():
    ax = plot.sensitivity(learning([grid(lam=np.linspace(0, 1, 150), alpha=[0.1, 0.2])]), "alpha")
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert "100 of 150 lines" in legend(ax)
    assert ax.bbox.x1 < box.x0 < box.x1 <= ax.figure.bbox.x1
    assert box.y0 >= 0


def test_learning_curves_of_many_settings_are_the_best_of_each_family(study):
    ax = plot.learning_curves(study)
    winners = [best.setting for best in analysis.best_settings(study, by="lam")]
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], study["rmse_curve_mean"][winners])
    assert legend(ax)[-2:] == ["3 of 60 settings: the best for each λ", "95% skew-adjusted t band, 50 seeds"]


@pytest.mark.parametrize("lams", [[0], np.linspace(0, 1, 9)])
def test_a_sample_of_curves_includes_the_best(lams):
    dataset = learning([grid(lam=lams, alpha=np.linspace(0.05, 0.5, 10))])
    best = dataset["rmse_curve_mean"][analysis.best_settings(dataset)[0].setting].values.tolist()
    curves = [line.get_ydata().tolist() for line in plot.learning_curves(dataset, max_curves=4).lines]
    assert len(curves) <= 4
    assert best in curves


def test_a_tolerance_band_is_named_and_is_the_one_drawn(study):
    where = {"lam": 0, "alpha": 0.5}
    ax = plot.learning_curves(study, where=where, band="tolerance")
    band = analysis.tolerance_band(analysis.select(study, where))
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (band.low.min(), band.high.max())
    assert legend(ax)[-1] == "tolerance band: 90% of runs, with 95% confidence"


@pytest.mark.parametrize("draw", [plot.sensitivity, plot.learning_curves])
def test_students_t_can_be_asked_for_and_is_named(study, draw):
    assert legend(draw(study, interval="student"))[-1].startswith("95% Student's t")


def test_long_curves_are_averaged_in_bins():
    ax = plot.learning_curves(results([grid()], np.arange(1.0, 100_001)[None, None]))
    times, values = ax.lines[0].get_data()
    assert len(times) == 200
    np.testing.assert_allclose(values, times)
    assert legend(ax)[-1] == "each point averages 500 records"


def test_best_per_draws_the_best_score_or_the_value_that_gives_it(study):
    bests = analysis.best_settings(study, by="lam")
    assert plot.best_per(study, "lam").lines[0].get_ydata().tolist() == [best.mean for best in bests]
    alphas = plot.best_per(study, "lam", show="alpha").lines[0].get_ydata()
    assert alphas.tolist() == [best.parameters["alpha"] for best in bests]


def test_diverged_share_is_the_share_of_runs(study):
    (line,) = plot.diverged_share(study, where={"lam": 1}).lines
    np.testing.assert_allclose(line.get_ydata(), analysis.summary(study)["diverged"][40:] / 50)


def test_heat_map_stars_the_best_cell_and_crosses_diverged_ones(study):
    ax = plot.heat_map(study, "alpha", "lam")
    row, column = divmod(analysis.best_settings(study)[0].setting, 20)
    assert marked(ax, "*")[0].get_xydata().tolist() == [[column, row]]
    assert ax.images[0].get_array()[row, column].tolist() == list(matplotlib.colormaps["viridis"](1.0))
    assert len(marked(ax, "x")[0].get_xdata()) == study["diverged"].any("seed").sum()


def test_heat_map_tunes_other_parameters_but_never_mixes_learners():
    dataset = learning([grid(name, alpha=[0.1, 0.2], lam=[0, 1], eta=[1, 2]) for name in "ab"])
    assert legend(plot.heat_map(dataset, "alpha", "lam", where={"learner": "a"}))[-1] == "each at its best η"
    with pytest.raises(InputError, match="also differ in learner"):
        plot.heat_map(dataset, "alpha", "lam")


def test_plots_use_the_given_axes_and_change_no_global_setting(study):
    before = matplotlib.rcParams.copy()
    ax = Figure().add_subplot()
    assert plot.sensitivity(study, ax=ax) is plot.heat_map(study, "alpha", "lam", ax=ax) is ax
    assert matplotlib.rcParams.copy() == before


def test_users_text_stays_text(tmp_path):
    broken = r"$\nonsense{$"
    tables = [grid(name, kind=[broken, "b", "c"]) for name in ("_mine", broken)]
    dataset = learning(tables, metric=f"../{broken}")
    assert legend(plot.sensitivity(dataset))[:2] == ["_mine", broken]
    assert set(plot.save_figures(dataset, tmp_path / "out")) == set(tmp_path.glob("out/nonsense_*.png"))


SHAPES = {
    "one run of one record": lambda: learning([grid()], seeds=1, records=1),
    "repeated settings": lambda: results([grid()] * 13, np.zeros((13, 2, 3)), better="none"),
    "only names": lambda: learning([grid("a", trace=["x", "y"]), grid("b")]),
    "unlike tasks": lambda: results(
        [grid(id=["a"]), grid(id=["b"], size=[4, 6])], [[1], [2], [3]], env=["id", "size"]
    ),
    "all diverged": lambda: learning([grid(alpha=np.arange(50, 64))]),
    "all missing": lambda: results([grid(n=[1, 2])], np.full((2, 3, 4), np.nan)),
    "all infinite": lambda: results([grid(n=[1, 2])], np.full((2, 3, 4), -np.inf), better="higher"),
    "crowded tables": lambda: learning([grid("a", alpha=[0.1, 0.2]), grid("b" * 300, n=range(13))]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_study_gets_its_figures_and_table(shape, tmp_path):
    dataset = SHAPES[shape]()
    paths = plot.save_figures(dataset, tmp_path)
    expected = ["rmse_parameter_study.png", "rmse_learning_curves.png"]
    assert [path.name for path in paths] == expected + ["diverged_share.png"] * (shape == "all diverged")
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
    assert "Diverged runs" in analysis.closing_table(dataset)


@pytest.mark.parametrize("draw", [plot.sensitivity, plot.learning_curves])
def test_finite_returns_of_diverged_control_do_not_wreck_the_axis(draw):
    returns = [[[-900, -100, -50]], [[-30_000, -60_000, -70_000]], [[-40_000, -65_000, -60_000]]]
    dataset = results(
        [grid(alpha=[0.5, 3, 100])], returns, better="higher", diverged=[[False], [True], [True]]
    )
    assert draw(dataset).get_ylim()[0] > -2000


def test_a_curve_at_minus_infinity_is_marked_at_the_bottom():
    ax = plot.learning_curves(results([grid()], np.full((1, 2, 3), -np.inf), better="higher"))
    assert marked(ax, "v")[0].get_ydata() == ax.get_ylim()[0]


def test_figures_are_saved_in_each_format_with_fonts_that_publishers_take(tmp_path):
    dataset = learning([grid(alpha=[0.1, 0.2])])
    pdf, svg, *_ = plot.save_figures(dataset, tmp_path, formats=["pdf", "svg"])
    assert pdf.read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in pdf.read_bytes()
    assert b"<svg" in svg.read_bytes()
    with pytest.raises(InputError, match="figure format"):
        plot.save_figures(dataset, tmp_path, formats="doc")
