"""Three kinds of trace on random Markov reward processes (van Seijen and others, 2016)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd import Metric, Result, analysis, envs, exact, grid, plot
from jaxtd.experiments import rules
from jaxtd.experiments.report import Report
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
    """True online TD(λ) beats accumulating traces on every kind of chain, and replacing ones on most."""
    chains = report.size(CHAINS, quick=CHAINS[:1])
    figure = report.figure(
        "random_mrps",
        "Each trace at its best α: the interquartile mean of 50 chains",
        (12, 0.8 + 3 * len(chains)),
    )
    panels = figure.subplots(len(chains), len(FEATURES), squeeze=False)
    rivals, rows = [], []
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
        curves = result.dataset.assign_attrs(parameters='["lam", "alpha"]')  # The labels name the traces.
        # A chain whose values are all near 0 has a huge relative error, which would swamp a plain mean.
        plot.best_per(
            curves, "lam", aggregate="iqm", colours={label: COLOUR[label] for label in traces}, ax=ax
        ).set(title=title, ylabel="Relative squared error")
        report.table(
            f"best_{states}_{branching}_{features}", analysis.best_table(result, aggregate="iqm", by=["lam"])
        )

        best = {label: _tuned_for_each_chain(result, label) for label in traces}
        report.below(f"{title}: true online against accumulating", best["True online"], best["Accumulating"])
        if "Replacing" in best:
            rivals.append((best["True online"], best["Replacing"]))
        rows += [{"panel": title} | {label: errors.mean() for label, errors in best.items()}]
    plot.share_legend(figure)
    report.table("tuned_for_each_chain", rows)
    # Unlike in the paper, replacing traces are a little ahead in two panels, so this claim is about the mean.
    report.below("true online against replacing, over the panels", *np.mean(rivals, axis=0))


def _tuned_for_each_chain(result: Result, label: str) -> np.ndarray:
    """Each chain's error at its own best α and λ, which is how the paper tunes its single chains."""
    runs = result.select(learner=label).dataset
    return runs["relative_error_average"].where(runs["diverged"] == 0).min("setting").values
