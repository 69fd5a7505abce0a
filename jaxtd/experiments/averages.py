"""Monte Carlo averages: blackjack's state values, and a contextual bandit's action values."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxtd import Metric, envs, exact, grid, learners, plot, replay
from jaxtd.envs.generated import DriftingBandit
from jaxtd.experiments import rules
from jaxtd.experiments.report import Report
from jaxtd.metrics import Snapshot

TOTALS, DEALER_CARDS = np.arange(12, 22), np.arange(1, 11)
# By the player's total, the dealer's card and a usable ace, from an independent calculation.
BLACKJACK_VALUES = {
    (20, 1, False): 0.1461,
    (20, 2, False): 0.6400,
    (20, 10, False): 0.4350,
    (19, 2, False): -0.7291,
    (12, 2, False): -0.5449,
    (13, 2, True): -0.2772,
}


def blackjack(report: Report) -> None:
    """Figure 5.1."""
    game, averaging = envs.blackjack(threshold=20), grid("mc", label="MC", alpha="1/n")
    states = pd.DataFrame(game.labels, columns=["total", "dealer", "usable_ace", "natural"])
    states["exact"] = exact.state_values(game)
    states["exact_sticking_from_17"] = exact.state_values(envs.blackjack(threshold=17))

    figure, learned = report.figure("blackjack", "Blackjack, sticking on 20 and 21", (10, 7.5)), {}
    panels = figure.subplots(2, 2, subplot_kw={"projection": "3d"})
    for episodes, column in zip((10_000, 500_000), panels.T, strict=True):
        study: dict[str, Any] = {
            "seeds": report.size(100, quick=16),
            "episodes": episodes,
            "record_every": episodes // 20,
        }
        result = report.sweep(
            f"after_{episodes}", game, averaging, keep="weights", rules={"MC": rules.every_visit_mc}, **study
        )
        learned[episodes] = result.dataset["weights"].values[0]
        one_run = states[f"after_{episodes}"] = learned[episodes][0]
        hard, soft = _surfaces(one_run, exact.state_distribution(game))
        for ax, surface, hand in zip(column, (soft, hard), ("Usable ace", "No usable ace"), strict=True):
            plot.value_surface(surface, DEALER_CARDS, TOTALS, ax=ax)
            ax.set(title=f"{hand}, {episodes:,} episodes", xticks=[1, 4, 7, 10], xticklabels=["A", 4, 7, 10])
    report.table("values", states)

    for (total, card, usable), value in BLACKJACK_VALUES.items():
        (state,) = np.flatnonzero((game.labels == (total, card, usable, False)).all(axis=1))
        hand = f"{'soft' if usable else 'hard'} {total} against {'an ace' if card == 1 else card}"
        report.exact(f"{hand}: our solver", states["exact"][state], value, error=5e-5)
        report.exact(f"{hand}: 500,000 episodes", learned[500_000][:, state], value, error=5e-5, scale=1)


def _surfaces(values: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Values by usable ace, total and dealer's card. As in the book, naturals join the other soft 21s."""
    surfaces = values[:200].reshape(2, len(TOTALS), len(DEALER_CARDS)).copy()
    surfaces[1, -1] = np.average(values[190:].reshape(2, -1), axis=0, weights=visits[190:].reshape(2, -1))
    return surfaces


class TrackingError(Metric):
    """The mean squared error of the action values, against a bandit's means as they now stand."""

    name = "tracking_error"
    label = "Mean squared error of Q"
    better = "lower"

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        return jnp.mean((snapshot.all_values() - snapshot.env_state.means) ** 2)


def contextual_bandit(report: Report) -> None:
    """Sample averages are best while rewards stay put, and a constant α tracks them when they drift."""
    bandit, alpha, drift = envs.contextual_bandit(contexts=4, actions=3, noise=1.0), 0.1, 0.02
    assert isinstance(bandit, envs.FiniteMDP)
    means = exact.action_values(bandit)

    one = replay(bandit, learners.MCActionValues(alpha="1/n"), seed=0, episodes=1000)
    steps = one.transitions
    plain_means = pd.Series(steps.reward).groupby([steps.observation, steps.action]).mean().unstack()
    report.exact(
        "1/n: largest gap from the plain mean", abs(one.run.weights - plain_means.to_numpy()).max(), 0
    )

    result = report.sweep(
        "study",
        grid(DriftingBandit(means=means, noise=1.0), drift=[0.0, drift]),
        grid("mc_action_values", label="MC", alpha=["1/n", alpha]),
        seeds=report.size(1000, quick=50),
        episodes=3000,
        record_every=20,
        metrics=TrackingError(),
        rules={"MC": rules.every_visit_mc},
    )

    figure = report.figure("contextual_bandit", "A bandit with 4 contexts and 3 actions", (12, 4))
    for ax, step, title in zip(figure.subplots(1, 2), (0.0, drift), ("Stationary", "Drifting"), strict=True):
        plot.learning_curves(result.dataset, where={"drift": step}, ax=ax).set(title=title, ylim=(0, 0.5))
        averaged, constant = (
            result.select(drift=step, alpha=rule).dataset["tracking_error_final"] for rule in ("1/n", alpha)
        )
        # Each update keeps (1 − α)² of the squared error and adds α²; drift adds its square every episode.
        steady = (alpha**2 + means.size * step**2) / (alpha * (2 - alpha))
        report.exact(
            f"{title.lower()}: steady squared error at α = {alpha}", constant, steady, scale=3 * steady
        )
        compare = report.above if step else report.below
        compare(f"{title.lower()}: 1/n against α = {alpha}", averaged, constant)
