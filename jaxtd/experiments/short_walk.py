"""TD(0) and Monte Carlo on the five-state random walk."""

import numpy as np
from matplotlib import colormaps

from jaxtd import Result, envs, exact, grid, learners, logged, plot, replay
from jaxtd.experiments import rules
from jaxtd.experiments.marks import MC_COLOUR, TD_COLOUR
from jaxtd.experiments.report import Report
from jaxtd.experiments.verdicts import Mean
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import BAND_OPACITY
from jaxtd.plot.styles import spectrum

STATES = list("ABCDE")
EPISODES = [10, 25, 50, 100]
# Errors after those episodes, to three places. Their noise is taken to be that of 1,000 runs.
SIMULATED = {"error": 0.0005, "runs": 1000}
ONLINE_ERRORS = {
    ("td0", 0.05): [0.175, 0.110, 0.053, 0.035],
    ("td0", 0.10): [0.128, 0.056, 0.050, 0.055],
    ("td0", 0.15): [0.095, 0.058, 0.069, 0.070],
    ("mc", 0.01): [0.212, 0.182, 0.144, 0.097],
    ("mc", 0.02): [0.196, 0.153, 0.110, 0.082],
    ("mc", 0.04): [0.180, 0.134, 0.112, 0.109],
}
BATCH_ERRORS = {"TD": [0.119, 0.074, 0.052, 0.037], "MC": [0.174, 0.111, 0.079, 0.057]}
BOOK_ALPHAS = {"td0": [0.05, 0.1, 0.15], "mc": [0.01, 0.02, 0.03, 0.04]}
LECTURE_ALPHAS = [0.01, 0.03, 0.1, 0.3]
WIDE_ALPHAS = [0.002, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5]


def random_walk(report: Report) -> None:
    """Example 6.2, with Exercises 6.3 and 6.4."""
    walk = envs.random_walk()
    truth = exact.state_values(walk)
    report.exact("true values: largest gap from i/6", abs(truth - np.arange(1, 6) / 6).max(), 0.0)

    # This seed's first episode ends on the left, as the book's does.
    one = replay(walk, learners.TD0(alpha=0.1, initial_value=0.5), seed=1, episodes=100)
    after = np.vstack([np.full(5, 0.5), one.weights[one.transitions.terminated]])
    shown = {f"after {episodes}": after[episodes] for episodes in (0, 1, 10, 100)}
    report.table("one_run", {"state": STATES, "true": truth, **shown})
    moved = after[1] - after[0]
    report.exact("the first episode moves A by", moved[0], -0.05)
    report.exact("states that the first episode moves", np.count_nonzero(moved), 1, error=0)

    both = grid(["td0", "mc"], alpha=WIDE_ALPHAS, initial_value=0.5)
    result = report.sweep(
        "study",
        walk,
        both,
        seeds=report.size(10_000, quick=1000),
        episodes=100,
        rules={"td0": rules.one_step, "mc": rules.every_visit_mc},
    )
    for (learner, alpha), errors in ONLINE_ERRORS.items():
        setting = result.select(learner=learner, alpha=alpha).dataset
        for episode, error in zip(EPISODES, errors, strict=True):
            ours = Mean.on_curve(setting, "rmse", episode=episode)
            report.simulated(f"{learner}, α = {alpha}: error at episode {episode}", ours, error, **SIMULATED)

    left, right = report.figure("random_walk", "The five-state random walk", (13, 4.8)).subplots(1, 2)
    for (label, values), colour in zip(
        shown.items(), colormaps["Blues"]([0.3, 0.55, 0.75, 1.0]), strict=True
    ):
        left.plot(STATES, values, "o-", color=colour, label=label)
    left.plot(STATES, truth, "o--", color="black", label="true values")
    arrow = {"arrowstyle": "->", "shrinkB": 5}
    left.annotate(
        "the first episode\nmoves only A", (0, after[1, 0]), (0, 0.57), arrowprops=arrow, size="small"
    )
    left.legend(loc="lower right", frameon=False, ncols=2)
    left.set(title="One TD(0) run, α = 0.1, by episodes", ylim=(0, 1))
    label_axes(left, "State", "Estimated value")
    dataset = result.dataset
    in_book = [
        alpha in BOOK_ALPHAS[name] for name, alpha in result.summary()[["learner", "alpha"]].to_numpy()
    ]
    plot.learning_curves(dataset.isel(setting=in_book), legend="below", ax=right)
    right.set_ylim(0, 0.25)
    plot.label_lines(right)

    _compare_step_sizes(report, result)


def _compare_step_sizes(report: Report, result: Result) -> None:
    """The lecture's four step sizes, and Exercise 6.4's wide range."""
    td, mc = report.figure("lecture", "Constant step sizes", (13, 4)).subplots(1, 2)
    for ax, learner, title in (td, "td0", "TD(0)"), (mc, "mc", "Monte Carlo"):
        plot.learning_curves(result.dataset, where={"learner": learner, "alpha": LECTURE_ALPHAS}, ax=ax)
        ax.set(title=title, ylim=(0, 0.35))
    wide = report.figure("step_sizes", "The error after 100 episodes").add_subplot()
    plot.sensitivity(result.dataset, statistic="final", ax=wide)

    errors = result.to_grid()["rmse_curve_mean"]
    lecture = errors.sel(alpha=LECTURE_ALPHAS, episode=50)
    for learner, alpha in ("td0", 0.1), ("mc", 0.03):
        best = lecture.sel(learner=learner).idxmin("alpha")
        report.published(f"{learner}: the lecture's best α at episode 50", best, alpha, error=0)
    lowest = lecture.min("alpha")
    report.below("td0 against mc, at those α", lowest.sel(learner="td0"), lowest.sel(learner="mc"))
    for episode in EPISODES:
        lowest = errors.sel(episode=episode).min("alpha")
        quantity = f"td0 against mc at episode {episode}, each at its best α"
        report.below(quantity, lowest.sel(learner="td0"), lowest.sel(learner="mc"))


def walk_values(report: Report) -> None:
    """Exercise 6.6: the true values, by solving Bellman's equations and by sweeps of dynamic programming."""
    moves = (np.eye(5, k=-1) + np.eye(5, k=1)) / 2  # P: the chance of each next state, where it is no exit
    rewards = np.array([0, 0, 0, 0, 0.5])  # r: from E, half of the steps pay 1
    solved = np.linalg.solve(np.eye(5) - moves, rewards)  # v = r + P v
    sweeps = np.zeros((101, 5))
    for sweep in range(1, len(sweeps)):
        sweeps[sweep] = rewards + moves @ sweeps[sweep - 1]
    errors, shown = abs(sweeps - solved).max(axis=1), [1, 3, 10, 30]
    report.table("values", {"state": STATES, "solved": solved} | {f"sweep_{k}": sweeps[k] for k in shown})

    left, right = report.figure("walk_values", "The five-state walk's true values", (11, 4)).subplots(1, 2)
    for sweep, colour in zip(shown, spectrum(len(shown)), strict=True):
        left.plot(STATES, sweeps[sweep], ".-", color=colour, label=f"after sweep {sweep}")
    left.plot(STATES, solved, "o", color="black", fillstyle="none", markersize=9, label="solving v = r + P v")
    left.legend(frameon=False)
    label_axes(left, "State", "Value")
    right.semilogy(errors, color=TD_COLOUR)
    label_axes(right, "Sweep of v ← r + P v", "Largest error")

    report.exact("linear equations: largest gap from i/6", abs(solved - np.arange(1, 6) / 6).max(), 0)
    report.exact(
        "the same from exact.state_values", abs(solved - exact.state_values(envs.random_walk())).max(), 0
    )
    report.exact("100 sweeps: largest gap from the solution", errors[-1], 0)
    report.exact(
        "share of the error that a sweep leaves", np.sqrt(errors[-1] / errors[-3]), np.cos(np.pi / 6)
    )


def batch(report: Report) -> None:
    """Figure 6.2."""
    walk, runs, episodes = envs.random_walk(), report.size(500, quick=80), np.arange(1, 101)
    truth = exact.state_values(walk)

    # Episodes are independent, so each hundred of one long stream are a run.
    steps = replay(walk, learners.TD0(), seed=0, episodes=runs * len(episodes)).transitions
    log = logged.Transitions(steps.observation, steps.reward, steps.next_observation, steps.terminated)
    ends = np.flatnonzero(log.last).reshape(runs, -1) + 1
    so_far = [
        [slice(start, end) for end in run] for start, run in zip([0, *ends[:-1, -1]], ends, strict=True)
    ]

    ax = report.figure("batch", "Batch training on the five-state random walk").add_subplot()
    errors, columns = {}, {"episode": episodes}
    for name, method, colour in ("TD", logged.batch_td, TD_COLOUR), ("MC", logged.batch_mc, MC_COLOUR):
        values = np.array([[method(log[rows], 1.0) for rows in run] for run in so_far])
        errors[name] = np.sqrt(np.nanmean((values - truth) ** 2, axis=-1))  # Unvisited states are NaN.
        mean, sem = errors[name].mean(axis=0), errors[name].std(axis=0, ddof=1) / np.sqrt(runs)
        columns |= {f"{name}_mean": mean, f"{name}_sem": sem}
        ax.plot(episodes, mean, color=colour, label=f"batch {name}")
        ax.fill_between(episodes, mean - 2 * sem, mean + 2 * sem, color=colour, alpha=BAND_OPACITY, lw=0)
        for episode, error in zip(EPISODES, BATCH_ERRORS[name], strict=True):
            ours = errors[name][:, episode - 1]
            report.simulated(f"batch {name}: error at episode {episode}", ours, error, scale=0.4, **SIMULATED)
    ax.set(xlim=(0, 100), ylim=(0, 0.25))
    ax.legend(frameon=False, title=f"{runs} runs, ± 2 standard errors")
    label_axes(ax, "Episode", "RMS error over visited states")
    report.table("errors", columns)
    report.below(
        "TD against MC, averaged over the episodes", errors["TD"].mean(axis=1), errors["MC"].mean(axis=1)
    )

    first = log[so_far[0][-1]]
    v = logged.batch_td(first, 1.0)
    td_errors = first.reward + np.where(first.terminated, 0, v[first.next_state]) - v[first.state]
    report.exact("batch TD: largest sum of a state's TD errors", abs(first.total(td_errors)).max(), 0.0)
    returns = first.reward[first.last][first.episode]  # Only an episode's last step pays.
    gap = logged.batch_mc(first, 1.0) - first.total(returns) / first.total()
    report.exact("batch MC: largest gap from the mean return", abs(gap).max(), 0.0)
