"""Identities between returns, errors and traces, each seen on a few episodes."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes

from jaxtd import grid, kernels
from jaxtd.experiments.marks import MC_COLOUR, TD_COLOUR
from jaxtd.experiments.report import Report
from jaxtd.experiments.settings import scores
from jaxtd.experiments.worked_examples import MINUTES, TO_GO
from jaxtd.plot.axes import label_axes


def lambda_weights(report: Report) -> None:
    """Figure 12.2: the λ-return is a weighted mean of the n-step returns."""
    ns = np.arange(1, 13)
    rewards, values = jnp.asarray(np.random.default_rng(0).normal(size=(2, len(ns))))
    discounts = jnp.where(ns < ns[-1], 0.9, 0.0)
    n_step = jax.vmap(lambda n: kernels.n_step_bootstrapped_returns(rewards, discounts, values, n)[0])(ns)

    figure = report.figure("lambda_weights", "The weight of each n-step return in the λ-return", (11, 3.2))
    table = {"n": ns}
    for ax, lam in zip(figure.subplots(1, 3, sharey=True), (0.3, 0.7, 0.9), strict=True):
        weights = table[f"lam_{lam}"] = np.where(ns < ns[-1], 1 - lam, 1) * lam ** (ns - 1)
        ax.bar(ns[:-1], weights[:-1], color=TD_COLOUR, label="bootstraps: (1 − λ) λⁿ⁻¹")
        ax.bar(ns[-1], weights[-1], color=MC_COLOUR, label="the whole return: all that is left")
        ax.set(title=f"λ = {lam}", xticks=ns)
        label_axes(ax, "n, in an episode of 12 steps", "")
        mixed = kernels.lambda_returns(rewards, discounts, values, lam)[0]
        report.exact(
            f"λ = {lam}: the λ-return, against the weighted mean", mixed, weights @ np.asarray(n_step)
        )
    figure.axes[0].set_ylabel("Weight")
    figure.axes[-1].legend(frameon=False)
    report.table("weights", table)


def td_error_sum(report: Report) -> None:
    """Equation 6.6 and Exercise 6.8: while the values stand still, the MC error is a sum of TD errors."""
    left, right = report.figure("td_error_sum", "TD errors add up to the MC error", (11, 3.8)).subplots(1, 2)

    v, minutes, ones = jnp.array(TO_GO), jnp.array(MINUTES), jnp.ones(len(MINUTES))
    errors = jax.vmap(kernels.td_learning)(v[:-1], minutes, ones, v[1:])
    whole = kernels.discounted_returns(minutes, ones, 0.0)[0] - v[0]
    _waterfall(report, left, "State values: driving home", np.asarray(errors), float(whole))

    gamma, steps, generator = 0.9, 8, np.random.default_rng(1)
    q = jnp.asarray(generator.normal(size=(steps + 1, 2)))
    rewards = jnp.asarray(generator.normal(0.5, size=steps))
    actions, discounts = generator.integers(2, size=steps + 1), np.r_[[gamma] * (steps - 1), 0.0]
    errors = jax.vmap(kernels.sarsa)(q[:-1], actions[:-1], rewards, discounts, q[1:], actions[1:])
    whole = kernels.discounted_returns(rewards, discounts, 0.0)[0] - q[0, actions[0]]
    terms = gamma ** np.arange(steps) * np.asarray(errors)
    _waterfall(report, right, f"Action values: a random episode, γ = {gamma}", terms, float(whole))


def _waterfall(report: Report, ax: Axes, title: str, terms: np.ndarray, whole: float) -> None:
    """Stack the discounted TD errors beside the MC error."""
    steps = np.arange(len(terms))
    heights, bottoms = [*terms, whole], [*(np.cumsum(terms) - terms), 0]
    bars = ax.bar(range(len(heights)), heights, bottom=bottoms, color=[TD_COLOUR] * len(terms) + [MC_COLOUR])
    ax.bar_label(bars, [f"{height:+.2g}" for height in heights], padding=2)
    ax.hlines(np.cumsum(terms), steps - 0.4, steps + 1.4, color="0.4", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set(title=title, ymargin=0.1, xticks=[*steps, len(terms)], xticklabels=[*steps, "MC"])
    label_axes(ax, "Step k", "Running sum of γᵏ δₖ")
    report.exact(f"{title}: the sum, against the MC error", terms.sum(), whole)


def forward_backward(report: Report) -> None:
    """With updates summed over the episode, TD(λ) is the λ-return algorithm, and TD(1) is Monte Carlo."""
    shared = {"alpha": 0.15, "initial_value": 0.5}
    result = report.sweep(
        "study",
        "random_walk",
        [
            grid("lambda_return", label="λ-return", lam=[0.8], update="summed", **shared),
            grid("mc", label="MC", update="summed", **shared),
            grid("td_lambda", label="summed", lam=[0.8, 1.0], update="summed", **shared),
            grid("td_lambda", label="online", lam=[0.8, 1.0], **shared),
        ],
        seeds=100,
        episodes=10,
        keep="weights",
    )

    figure = report.figure("forward_backward", "The five-state walk after ten episodes, α = 0.15", (11, 5))
    columns = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=[3, 2]).T
    for (above, below), name, lam in zip(columns, ("λ-return", "MC"), (0.8, 1.0), strict=True):
        forward = scores(result, "weights", learner=name).values
        backward, online = (
            scores(result, "weights", learner=how, lam=lam).values for how in ("summed", "online")
        )
        states, traced = list("ABCDE"), f"TD({lam:g})"
        for ax, origin in (above, 0), (below, forward[0]):
            ax.plot(states, forward[0] - origin, color=MC_COLOUR, label=f"forward: {name}, summed")
            ax.plot(states, backward[0] - origin, "o", color=TD_COLOUR, label=f"backward: {traced}, summed")
            ax.plot(states, online[0] - origin, "x:", color="0.4", label=f"{traced}, online")
        above.set_title(f"λ = {lam:g}")
        above.legend(frameon=False)
        label_axes(above, "", "Estimated value")
        label_axes(below, "State", "Minus the forward view")
        report.exact(f"summed {traced}: largest gap from {name}", abs(backward - forward).max(), 0)
        gaps = abs(online - forward).max(axis=1)
        report.above(f"online {traced}: gap from {name}", gaps, 1e-3, source="rounding")
