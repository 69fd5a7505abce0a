"""TD with regularized corrections, on five problems (Ghiassian, Patterson and others, 2020)."""

import numpy as np

from jaxtd import analysis, envs, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_points
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores, scores
from jaxtd.plot.axes import label_axes
from jaxtd.plot.legends import COLOURS

METRIC = "projected_bellman_error"
METHODS: dict[str, tuple[str, dict[str, float], rules.Rule]] = {
    "TD": ("off_policy_td0", {}, rules.off_policy_td0),
    "TDC": ("gtd", {"lam": 0.0}, rules.gtd),
    "GTD2": ("gtd2", {"lam": 0.0}, rules.gtd2),
    "TDRC": ("tdrc", {"lam": 0.0}, rules.tdrc),
}
# Each method's log₂ α and mean √PBE, from 200 runs of the authors' own learners.
REFERENCES = {
    "Tabular": [(-5, 0.0570), (-4, 0.0723), (-5, 0.0925), (-5, 0.0598)],
    "Inverted": [(-3, 0.0671), (-3, 0.0671), (-3, 0.0827), (-3, 0.0635)],
}
COLOUR = dict(zip(METHODS, COLOURS, strict=False))
TOLERANCE = 0.0015


def tdrc(report: Report) -> None:
    """TDRC is nearly as fast as TD where TD is sound, and as stable as TDC where it is not."""
    problems = {
        "Tabular": (envs.two_action_walk(features="tabular"), 3000),
        "Inverted": (envs.two_action_walk(features="inverted"), 3000),
        "Dependent": (envs.two_action_walk(features="dependent"), 3000),
        "Boyan": (envs.boyan_chain(), 10_000),
        "Baird": (envs.baird(), 20_000),
    }
    alphas = 2.0 ** -np.arange(1, 11)
    results = {
        problem: report.sweep(
            problem.lower(),
            task,
            [
                grid(name, label=label, alpha=alphas, **options)
                for label, (name, options, _) in METHODS.items()
            ],
            seeds=report.size(400, quick=200),
            steps=steps,
            record_every=100,
            metrics=METRIC,
            rules={label: rule for label, (*_, rule) in METHODS.items() if problem == "Tabular"},
            may_diverge=True,
        )
        for problem, (task, steps) in problems.items()
        if problem in REFERENCES or not report.quick
    }

    figure = report.figure(
        "tdrc", "√PBE averaged over the run, at λ = 0 and η = β = 1", (13, report.size(7, quick=4))
    )
    *panels, summary = figure.subplots(report.size(2, quick=1), 3).flat
    for ax, (problem, result) in zip(panels, results.items(), strict=True):
        plot.sensitivity(result, "alpha", colours=COLOUR, ax=ax).set(title=problem, ylabel="√PBE")
        if problem == "Baird":
            ax.set_ylim(0, 1)
        if problem in REFERENCES:
            powers, errors = np.transpose(REFERENCES[problem])
            mark_points(ax, 2**powers, errors, "the authors' learners")
    plot.share_legend(figure)

    relative = analysis.task_table(results, METRIC, normalise={"learner": "TDRC"})
    report.table("relative", relative)
    for place, label in enumerate(METHODS):
        rows = relative[(relative["learner"] == label) & relative["task"].isin(results)]
        x = np.arange(len(rows)) + 0.2 * (place - 1.5)
        summary.bar(x, rows["score"], 0.2, color=COLOUR[label])
        summary.vlines(x, rows["low"], rows["high"], color="black", linewidth=1)
        for missing in x[np.isnan(rows["score"])]:
            summary.text(
                missing, 0.05, "diverged", color=COLOUR[label], rotation=90, ha="center", size="small"
            )
    summary.set(title="Each at its best α", xticks=range(len(results)), xticklabels=results, ylim=(0, 2.5))
    label_axes(summary, "", "√PBE relative to TDRC's")

    for problem, references in REFERENCES.items():
        for label, (power, error) in zip(METHODS, references, strict=True):
            runs = scores(results[problem], f"{METRIC}_average", learner=label, alpha=2.0**power)
            report.simulated(
                f"{problem}: {label} at α = 2^{power}", runs.values.mean(), error, error=TOLERANCE
            )
    for problem, result in results.items():
        ours, theirs = (best_scores(result, METRIC, learner=label) for label in ("TDRC", "GTD2"))
        report.below(f"{problem}: TDRC against GTD2, each at its best α", ours, theirs)
        if problem == "Baird":
            diverged = result.select(learner="TD").dataset["diverged"].mean()
            report.exact("Baird: share of TD's runs that diverged, at any α", diverged, 1, error=0)
