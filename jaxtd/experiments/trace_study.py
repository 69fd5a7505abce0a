"""Three kinds of trace on random Markov reward processes (van Seijen and others, 2016)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd import Metric, analysis, envs, exact, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import best_scores
from jaxtd.metrics import Snapshot
from jaxtd.plot.legends import COLOURS

# States, successors of each, the rewards' noise, and steps.
CHAINS = [(10, 3, 0.1, 100), (100, 10, 0.1, 1000), (100, 3, 0.0, 1000)]
FEATURES = ["tabular", "binary", "normal"]
TRACES: dict[str, tuple[str, dict[str, str], rules.Rule]] = {
    "Accumulating": ("td_lambda", {}, rules.accumulating_trace),
    "True online": ("true_online_td_lambda", {}, rules.online_lambda_return),
    "Replacing": ("td_lambda", {"trace": "replacing"}, rules.replacing_trace),
}
COLOUR = dict(zip(TRACES, COLOURS, strict=False))
LAMBDAS = [0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 1.0]
ALPHAS = np.r_[np.geomspace(0.001, 0.1, 9), 0.15, np.linspace(0.2, 2, 10)]


class RelativeError(Metric):
    """The visit-weighted squared distance to the best linear fit, as a share of that of zero weights."""

    name = "relative_error"
    label = "Relative squared error"
    better = "lower"

    def reference(self, env: envs.FiniteMDP, learner: Any) -> Any:
        features = np.eye(len(env.start)) if env.space.features is None else env.space.features
        fit, visits = features @ exact.best_fit(env, features), exact.state_distribution(env)
        return fit, visits / (visits @ fit**2)

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        fit, weights = reference
        return jnp.sum(weights * (snapshot.all_values() - fit) ** 2)


def random_mrps(report: Report) -> None:
    """At its best α and λ, true online TD(λ) is nowhere worse than accumulating or replacing traces."""
    chains = report.size(CHAINS, quick=CHAINS[:1])
    figure = report.figure(
        "random_mrps",
        "Each trace at its best α: the interquartile mean of 50 chains",
        (12, 0.8 + 3 * len(chains)),
    )
    panels = figure.subplots(len(chains), len(FEATURES), squeeze=False)
    for (row, column), ax in np.ndenumerate(panels):
        (states, branching, noise, steps), features = chains[row], FEATURES[column]
        title = f"k = {states}, b = {branching}, σ = {noise:g}, {features}"
        # Normal features are never 0, so a replacing trace would be TD(0) at every λ.
        traces = {label: TRACES[label] for label in list(TRACES)[: 2 if features == "normal" else 3]}
        result = report.sweep(
            f"{states}_{branching}_{features}",
            grid("noisy_mrp", states=states, branching=branching, noise=noise, features=features, seed="run"),
            [
                grid(name, label=label, lam=LAMBDAS, alpha=ALPHAS, **how)
                for label, (name, how, _) in traces.items()
            ],
            seeds=50,
            steps=steps,
            record_every=steps // 100,
            metrics=RelativeError(),
            rules={label: rule for label, (*_, rule) in traces.items()} if row == column == 0 else None,
            may_diverge=True,
        )
        # A chain whose values are all near 0 has a huge relative error, which would swamp a plain mean.
        plot.best_per(
            result, "lam", aggregate="iqm", colours={label: COLOUR[label] for label in traces}, ax=ax
        ).set(title=title, ylabel="Relative squared error")
        report.table(
            f"best_{states}_{branching}_{features}", analysis.best_table(result, aggregate="iqm", by=["lam"])
        )

        best = {label: best_scores(result, "relative_error", "iqm", learner=label) for label in traces}
        ours = best.pop("True online")
        for label, theirs in best.items():
            # Some panels are close to a tie, but on normal features the lead must be clear.
            bound, source = (0.0, "better") if features == "normal" else (0.05, "no worse by 5%")
            report.below(
                f"{title}: log of true online's error over {label.lower()}",
                np.log(ours.values / theirs.values),
                bound,
                source=source,
            )
    plot.share_legend(figure)
