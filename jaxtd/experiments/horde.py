"""Many questions from one stream of experience (Sutton and others, 2011)."""

from collections.abc import Iterable, Iterator

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxtd import Rng, envs, exact, grid, learners, plot, values
from jaxtd.experiments.marks import mark_levels, mark_points
from jaxtd.experiments.report import Report
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS
from jaxtd.schedules import Polynomial

ROOMS = """
    .....#.....
    .....#.....
    ...........
    .....#.....
    .....#.....
    #.####.....
    .....###.##
    .....#.....
    .....#.....
    ...........
    S....#.....
"""
NORTH, WEST, EAST, SOUTH = (2, 5), (5, 1), (6, 8), (9, 5)
# Each room's first and last cell, and its two hallways, the clockwise one first.
ROOM_PLAN = [
    ((0, 0), (4, 4), (NORTH, WEST)),
    ((0, 6), (5, 10), (EAST, NORTH)),
    ((6, 0), (10, 4), (WEST, SOUTH)),
    ((7, 6), (10, 10), (SOUTH, EAST)),
]
GAMMA = 0.9
TILES = values.Tiles(tilings=4, tiles=2)
STEPS = 400_000
# Name, λ and α. Emphatic TD's follow-on trace multiplies ratios across a room, so it needs small steps.
METHODS = {
    "Off-policy TD(0)": ("off_policy_td_lambda", 0.0, 2e-3),
    "Off-policy TD(0.5)": ("off_policy_td_lambda", 0.5, 2e-3),
    "Emphatic TD(0)": ("emphatic_td", 0.0, 1e-4),
}
TOLERANCE = 0.008  # What is left of the start, and what a constant step size adds. The limits lie 0.04 apart.


def horde(report: Report) -> None:
    """One random wanderer learns the way to eight hallways, and one walk's visits to each of its states."""
    figure = report.figure("horde", "Many questions from one stream of experience", (14, 4.4))
    drawing, curves, bars = figure.subplots(1, 3, width_ratios=[1, 1.3, 0.9])
    _hallways(report, drawing, curves)
    _successors(report, bars)


def _hallways(report: Report, drawing: Axes, curves: Axes) -> None:
    rooms = envs.gridworld(ROOMS, gamma=GAMMA)
    questions, distances = zip(*_hallway_questions(rooms), strict=True)
    truth, insides = np.array(list(map(exact.state_values, questions))), np.isfinite(distances)
    gap = np.nanmax(np.abs(truth - GAMMA ** np.subtract(distances, 1)))
    report.exact("hallways: gap of the exact values from γ^(steps − 1)", gap, 0)
    result = report.sweep(
        "hallways",
        questions,
        [
            grid(name, label, values=TILES, lam=lam, alpha=alpha)
            for label, (name, lam, alpha) in METHODS.items()
        ],
        seeds=report.size(30, quick=6),
        steps=STEPS,
        record_every=2000,
        metrics="value_error",
        keep="weights",
    )
    features, limits, learned = _tile_features(rooms), {}, {}

    def mean_error(weights: Iterable[np.ndarray]) -> float:
        pairs = zip(questions, weights, strict=True)
        return np.mean([exact.value_error(question, features, w, off_policy=True) for question, w in pairs])

    for (label, (name, lam, _)), colour in zip(METHODS.items(), COLOURS, strict=False):
        limits[label] = mean_error(
            _emphatic_limit(question, features, inside)
            if name == "emphatic_td"
            else exact.td_fixed_point(question, features, lam, off_policy=True)
            for question, inside in zip(questions, insides, strict=True)
        )
        dataset = result.select(learner=label).dataset
        learned[label] = dataset["weights"].values.mean(axis=1)
        report.exact(
            f"{label}: √VE of the mean weights", mean_error(learned[label]), limits[label], error=TOLERANCE
        )
        curves.plot(
            dataset["step"], dataset["value_error_curve_mean"].mean("setting"), color=colour, label=label
        )
    report.table("limits", {"learner": list(limits), "value_error": list(limits.values())})

    curves.set(title="All eight questions", xlim=(0, STEPS), xticks=np.linspace(0, STEPS, 5), ylim=(0, 0.25))
    label_axes(curves, "Step", "Mean √VE in the rooms")
    mark_levels(curves, list(limits.values()), "exact limits")
    plot.label_lines(curves)
    clockwise = np.where(insides, learned["Emphatic TD(0)"] @ features.T, np.nan)[::2]
    plot.task_map(rooms, np.fmax.reduce(clockwise), label="Value learned by Emphatic TD", ax=drawing)
    drawing.set_title("Four of them: the next hallway clockwise")


def _hallway_questions(rooms: envs.Gridworld) -> Iterator[tuple[envs.Gridworld, np.ndarray]]:
    """For each room and hallway: the question, and the steps [S] to the hallway, NaN outside the room."""
    for first, last, hallways in ROOM_PLAN:
        inside = ((rooms.cells >= first) & (rooms.cells <= last)).all(axis=1)
        for hallway in hallways:
            steps = np.abs(rooms.cells - hallway).sum(axis=1)
            asked = envs.with_question(rooms, cumulant=steps == 0, discount=inside, interest=inside)
            yield exact.with_policy(asked, "optimal"), np.where(inside, steps, np.nan)


def _successors(report: Report, ax: Axes) -> None:
    """The successor representation: a question for each state, whose cumulant is 1 on entering it."""
    dataset = report.sweep(
        "successors",
        grid("random_walk", cumulant=np.eye(5)),
        grid("td0", alpha=Polynomial(start=0.2, scale=100, per="episode")),
        seeds=report.size(100, quick=30),
        episodes=2000,
        record_every=100,
        keep="weights",
    ).dataset
    visits, expected = dataset["weights"].values[:, :, 2] + np.eye(5)[2, :, None], [1, 2, 3, 2, 1]
    for name, runs, count in zip("ABCDE", visits, expected, strict=True):
        report.exact(f"visits to {name} from the middle", runs, count, error=0.03)
    ax.bar(list("ABCDE"), visits.mean(axis=1), color=COLOURS[0])
    ax.set_title("The five-state walk, from C")
    label_axes(ax, "State", "Visits learned by TD(0)")
    mark_points(ax, range(5), expected, "exact")


def _tile_features(task: envs.Gridworld) -> np.ndarray:
    learner = learners.TD0(values=TILES, gamma=GAMMA)
    state, states = learner.init(task.space, Rng.from_seed(0)), np.arange(len(task.start))
    return np.asarray(jax.vmap(lambda observation: learner.features(state, observation))(states), float)


def _emphatic_limit(question: envs.Gridworld, features: np.ndarray, interest: np.ndarray) -> np.ndarray:
    """Emphatic TD(0)'s fixed point: TD's, with each state weighted by its expected follow-on trace."""
    cumulant, moves = exact.bellman_system(question)
    step = np.eye(len(cumulant)) - moves.toarray()
    visited = exact.state_distribution(question, question.behaviour_policy)
    weighted = features.T * np.linalg.solve(step.T, visited * interest)
    return np.linalg.lstsq(weighted @ step @ features, weighted @ cumulant, rcond=1e-12)[0]
