"""Off-policy prediction with features: Baird's counterexample and the Collision task."""

import numpy as np

from jaxtd import analysis, envs, exact, grid, learners, plot, replay, values
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_points
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores, scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS

LAMBDAS = [0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 0.875, 0.9, 0.9375, 0.96875, 0.984375, 1.0]
# Ghiassian and Sutton's (2021) best errors at λ = 0 and λ = 1. Four methods lie within 0.005 of one pair.
COLLISION: dict[str, tuple[str, rules.Rule, float, float]] = {
    "Off-policy TD": ("off_policy_td_lambda", rules.off_policy_td, 0.325, 0.105),
    "GTD": ("gtd", rules.gtd, 0.325, 0.105),
    "GTD2": ("gtd2", rules.gtd2, 0.325, 0.105),
    "TDRC": ("tdrc", rules.tdrc, 0.325, 0.105),
    "Emphatic TD": ("emphatic_td", rules.emphatic_td, 0.125, 0.10),
    "Tree Backup": ("tree_backup", rules.tree_backup, 0.33, 0.165),
    "V-trace": ("vtrace", rules.vtrace, 0.33, 0.165),
}
TWO_STEP_SIZES = {"gtd", "gtd2", "tdrc"}
TOLERANCE = 0.02


def baird(report: Report) -> None:
    """Figures 11.2 and 11.5: off-policy TD diverges, sampled or in expectation, and TDC does not."""
    task, steps = envs.baird(), 1000
    features, start = task.space.features, task.space.initial_weights
    td, tdc = learners.OffPolicyTD0(alpha=0.01), learners.GTD(lam=0.0, alpha=0.005, eta=10.0)
    histories = {
        "Off-policy TD, one run": np.vstack([start, replay(task, td, steps=steps).weights]),
        "Semi-gradient DP": exact.semi_gradient_dp(task, features, start, 0.01, steps, off_policy=True),
        "TDC, one run": np.vstack([start, replay(task, tdc, steps=steps).weights]),
        "Expected TDC": exact.expected_tdc(task, features, start, 0.005, 0.05, steps, off_policy=True),
    }
    result = report.sweep(
        "study",
        task,
        [grid(td, label="Off-policy TD"), grid(tdc, label="TDC")],
        seeds=report.size(1000, quick=100),
        steps=10 * steps,
        metrics=["projected_bellman_error", "value_error"],
        rules={"Off-policy TD": rules.off_policy_td0, "TDC": rules.gtd},
        may_diverge=True,
    )
    dataset = result.dataset

    figure = report.figure("baird", "Baird's counterexample", (13, 6))
    names = list(histories)
    axes = figure.subplot_mosaic([[*names[:2], "error"], [*names[2:], "error"]])
    for title, weights in histories.items():
        upper = axes[title].plot(weights[:, :6], color=COLOURS[0], linewidth=1)
        (seventh,), (eighth,) = (axes[title].plot(weights[:, i], color=COLOURS[i - 5]) for i in (6, 7))
        axes[title].set_title(title)
        label_axes(axes[title], "Step" if "run" in title else "Sweep", "Weight")
        report.table(title.lower().replace(",", "").replace(" ", "_"), _by_weight(weights))
    axes[names[0]].legend([upper[0], seventh, eighth], ["w₁ to w₆", "w₇", "w₈"], frameon=False)
    for metric, symbol, dashes in ("value_error", "√VE", "--"), ("projected_bellman_error", "√PBE", "-"):
        for curve, colour in zip(dataset[f"{metric}_curve_mean"], COLOURS[3:], strict=False):
            label = f"{curve['learner'].item()}, {symbol}"
            axes["error"].semilogy(curve["step"], curve, dashes, color=colour, label=label)
    axes["error"].set(title=f"Mean of {dataset.sizes['seed']:,} runs", ylim=(1e-3, 1e4))
    axes["error"].legend(frameon=False, loc="upper right")
    label_axes(axes["error"], "Step", "Error")

    report.exact("semi-gradient DP: w₈ after 1,000 sweeps", histories[names[1]][-1, 7], 335.001, error=5e-4)
    report.exact("expected TDC: w₈ after 1,000 sweeps", histories[names[3]][-1, 7], -2.338, error=5e-4)
    first = exact.projected_bellman_error(task, features, start, off_policy=True)
    report.exact("off-policy TD: share of runs that diverged", dataset["diverged"][0].mean(), 1, error=0)
    settling = scores(result, "projected_bellman_error_final", learner="TDC").values
    report.below("TDC: greatest last √PBE", settling.max(), first / 100, source="start / 100")
    remaining = scores(result, "value_error_final", learner="TDC")
    report.above("TDC: last √VE, against 100 times its √PBE", remaining, 100 * settling)


def _by_weight(history: np.ndarray) -> dict[str, np.ndarray]:
    return {"updates": np.arange(len(history))} | {f"w{i + 1}": w for i, w in enumerate(history.T)}


def collision(report: Report) -> None:
    """Ghiassian and Sutton's study of off-policy methods, over their whole grid."""
    shared = {
        "values": values.RandomBinary(features=6, active=3),
        "alpha": 2.0 ** -np.arange(19),
        "lam": report.size(LAMBDAS, quick=[0.0, 0.5, 1.0]),
    }
    second = {"eta": 2.0 ** report.size(np.arange(-6, 9), quick=np.array([-4, 0, 4]))}
    result = report.sweep(
        "study",
        envs.collision(),
        [
            grid(name, label=label, **shared, **(second if name in TWO_STEP_SIZES else {}))
            for label, (name, *_) in COLLISION.items()
        ],
        seeds=50,
        steps=20_000,
        metrics="value_error",
        rules={label: rule for label, (_, rule, *_) in COLLISION.items()},
        may_diverge=True,
    )
    report.table("best", analysis.best_table(result, by=["lam"]))

    figure = report.figure("collision", "The Collision task", (14, 4.5))
    left, right = figure.subplots(1, 2)
    plot.best_per(result.dataset, "lam", ax=left).set(ylim=(0.05, 0.4), ylabel="√VE, averaged over the run")
    paper = np.array([errors for _, _, *errors in COLLISION.values()])
    mark_points(left, [0, 1] * len(paper), paper.ravel(), "read from the paper")
    plot.best_per(result.dataset, "alpha", where={"lam": 0}, ax=right)
    right.set(title="λ = 0, at the best η", ylim=(0.05, 0.8), ylabel="")
    right.set_xscale("log", base=2)

    best = {
        (label, lam): best_scores(result, "value_error", learner=label, lam=lam)
        for label in COLLISION
        for lam in (0, 1)
    }
    for label, (_, _, *errors) in COLLISION.items():
        for lam, error in enumerate(errors):
            report.published(
                f"{label}, λ = {lam}: best error", best[label, lam].values.mean(), error, error=TOLERANCE
            )
    report.below("λ = 0: Emphatic TD against off-policy TD", best["Emphatic TD", 0], best["Off-policy TD", 0])
    report.above("λ = 1: V-trace against off-policy TD", best["V-trace", 1], best["Off-policy TD", 1])
