"""What action values get wrong or waste: maximization bias, one step of credit, and repeated positions."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from matplotlib.ticker import PercentFormatter

from jaxtd import Learner, Metric, analysis, envs, exact, grid, learners, plot, run
from jaxtd.experiments import rules
from jaxtd.experiments.marks import mark_levels
from jaxtd.experiments.policies import draw_credit
from jaxtd.experiments.report import Report
from jaxtd.experiments.verdicts import Mean
from jaxtd.metrics import Snapshot
from jaxtd.metrics.policy_values import GreedyValue

# The percentage of 10,000 runs that go left at some episodes.
EPISODES = [21, 50, 100, 300]
GOING_LEFT: dict[str, tuple[str, list[float]]] = {
    "Q-learning": ("q_learning", [94, 82, 46, 12]),
    "Double Q-learning": ("double_q_learning", [27, 14, 9.4, 6.8]),
    "Expected SARSA": ("expected_sarsa", [59, 67, 47, 11.5]),
    "Double Expected SARSA": ("double_expected_sarsa", [18, 13, 9.5, 6.8]),
}
FIELD = "..........\n" * 4 + ".S....G...\n" + "..........\n" * 3
PATH = "RRURUURRRDDRDDLLU"


class GameValue(GreedyValue):
    """`greedy_value` by backward induction, which is far quicker for a game that ends within five moves."""

    companions = ()

    def shape(self, env: Any) -> tuple[int, ...]:
        return ()

    def prepare(self, snapshot: Snapshot, reference: Any) -> None:
        return None

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        game = snapshot.env
        chances = self.policy(snapshot)[:, :, None] * game.probability

        def back_up(_: Array, values: Array) -> Array:
            returns = game.reward + jnp.where(game.terminal, 0.0, values[game.successor])
            return jnp.sum(chances * returns, axis=(1, 2))

        return jnp.sum(game.start * lax.fori_loop(0, 5, back_up, jnp.zeros_like(game.start)))


class LeftValue(Metric):
    """The estimated value of going left from A."""

    name = "left_value"
    label = "Estimated value of going left"

    def measure(self, snapshot: Snapshot, reference: Any) -> Array:
        return snapshot.all_values()[0, 0]


def maximization_bias(report: Report) -> None:
    """Figure 6.5 and Exercise 6.13: the maximum of noisy estimates makes a losing action look good."""
    result = report.sweep(
        "study",
        envs.maximization_bias(),
        [grid(name, label=label, alpha=0.1) for label, (name, _) in GOING_LEFT.items()],
        seeds=report.size(10_000, quick=2000),
        episodes=300,
        metrics=["first_action_0", LeftValue()],
        # A rule cannot know a double learner's coin flips, so only the shares below check those two.
        rules={"Q-learning": rules.q_learning, "Expected SARSA": rules.expected_sarsa},
    )

    figure = report.figure("maximization_bias", "Maximization bias, α = 0.1 and ε = 0.1", (12, 4.5))
    choices, estimates = figure.subplots(1, 2)
    plot.learning_curves(result, "first_action_0", max_points=300, ax=choices)
    choices.set(ylim=(0, 1), ylabel="Runs that go left")
    choices.yaxis.set_major_formatter(PercentFormatter(1))
    mark_levels(choices, [0.05], "the least that ε allows")
    plot.learning_curves(result, "left_value", max_points=300, ax=estimates).set_ylim(-0.11, 0.11)
    mark_levels(estimates, [-0.1], "the true value", "--")
    plot.share_legend(figure)
    for ax in choices, estimates:
        plot.label_lines(ax)

    single, double = (
        Mean.on_curve(result.select(learner=label).dataset, "left_value", episode=21)
        for label in ("Q-learning", "Double Q-learning")
    )
    report.above("Q-learning: value of going left in episode 21", single, 0, source="going right")
    report.below("Double Q-learning: the same, against a tenth of that", double, single.value / 10)

    for label, (_, percentages) in GOING_LEFT.items():
        for episode, percent in zip(EPISODES, percentages, strict=True):
            share = Mean.on_curve(result.select(learner=label).dataset, "first_action_0", episode=episode)
            rounding = 0.005 if isinstance(percent, int) else 0.0005
            quantity = f"{label}: share going left in episode {episode}"
            report.simulated(quantity, share, percent / 100, error=rounding, runs=10_000, scale=0.5)


def n_step_credit(report: Report) -> None:
    """Figure 7.4: the action values that one episode raises."""
    field, lam = envs.gridworld(FIELD, step_reward=0, goal_reward=1), 0.9
    actions = np.array(["URDL".index(letter) for letter in PATH])
    cells = np.cumsum([*np.argwhere(field.symbols == "S"), *field.arrows[actions]], axis=0)
    states = [field.state_at(*cell) for cell in cells[:-1]]
    # With no other move allowed along the path, every learner takes it.
    legal = np.ones(field.target_policy.shape, bool)
    legal[states] = np.eye(4, dtype=bool)[actions]
    corridor = field.replace(legal_actions=legal)

    waits = np.arange(len(PATH))[::-1]  # steps before the one that pays
    methods: dict[str, tuple[Learner, rules.Rule, np.ndarray]] = {
        "One-step SARSA": (learners.Sarsa(alpha=1.0), rules.one_step, waits < 1),
        "10-step SARSA": (learners.NStepSarsa(alpha=1.0, n=10), rules.n_step, waits < 10),
        f"SARSA(λ), λ = {lam}": (
            learners.SarsaLambda(alpha=1.0, lam=lam),
            rules.accumulating_trace,
            lam**waits,
        ),
    }
    table: dict[str, Any] = {"row": cells[:-1, 0], "column": cells[:-1, 1], "move": list(PATH)}
    figure = report.figure("n_step_credit", "Action values raised by one episode, α = 1", (13, 3.8))
    for ax, (title, (learner, rule, credit)) in zip(figure.subplots(1, 3), methods.items(), strict=True):
        q = np.asarray(run(corridor, learner, episodes=1).weights)
        table[title] = q[states, actions]

        draw_credit(ax, field, q, cells, title)

        report.follows(title, [learner], rule)
        report.exact(f"{title}: pairs raised", np.count_nonzero(q), int(np.count_nonzero(credit)), error=0)
        report.exact(f"{title}: largest gap from the credit due", abs(table[title] - credit).max(), 0)
    plot.share_legend(figure)
    report.table("values", table)


def afterstates(report: Report) -> None:
    """Section 6.8: moves that make the same position share what is learned about it."""
    alphas = report.size([0.02, 0.05, 0.1, 0.2, 0.5, 1.0], quick=[0.2, 1.0])
    methods = {"Afterstate values": "afterstate_learning", "Action values": "q_learning"}
    figure = report.figure("afterstates", "Tic-tac-toe, each method at its best α", (12, 5))

    # Against a random opponent, the best first player draws one game in 192 and wins the rest.
    opponents = {"random": (191 / 192, 4000), "perfect": (0.0, 2000)}
    for ax, (opponent, (optimum, episodes)) in zip(figure.subplots(1, 2), opponents.items(), strict=True):
        game = envs.tic_tac_toe(opponent)
        result = report.sweep(
            opponent,
            game,
            [grid(name, label=label, alpha=alphas) for label, name in methods.items()],
            seeds=report.size(200, quick=60),
            episodes=episodes,
            record_every=episodes // report.size(10, quick=4),
            metrics=GameValue(),
            rules=dict.fromkeys(methods, rules.q_learning),
        )
        winners = result.dataset.isel(
            setting=[best.setting for best in analysis.best_settings(result.dataset)]
        )

        plot.learning_curves(result, max_curves=2, legend="below", ax=ax).set_title(
            f"Against a {opponent} opponent"
        )
        ax.set_ylim(top=optimum + 0.02)
        mark_levels(ax, [optimum], "the optimal policy")
        plot.label_lines(ax)

        report.exact(f"{opponent}: optimal value", game.start @ exact.optimal_values(game), optimum)
        shared, separate = winners["greedy_value_average"]
        report.above(f"{opponent}: afterstates' mean value, against action values'", shared, separate)
