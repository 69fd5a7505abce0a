"""The gallery's experiments, each a short recipe on the public API whose results are checked.

A recipe takes a `Report`, and adds its studies, figures, tables and checks to it.
"""

import pkgutil
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jaxtd.experiments.report import Report


_MAIN = """

if __name__ == "__main__":
    from pathlib import Path

    report = Report(quick=True)  # False for the published size
    {0}(report)
    print(report)
    print("Figures:", *report.save(Path("my_{0}")))
"""


class Experiment(NamedTuple):
    """A recipe, as `module:function` in this package. Listing it imports nothing."""

    recipe: str
    summary: str

    def __call__(self, report: "Report") -> None:
        """Run the recipe."""
        pkgutil.resolve_name(f"{__name__}.{self.recipe}")(report)

    def script(self) -> str:
        """The recipe's file, as a program that runs this experiment and can be edited."""
        module, function = self.recipe.split(":")
        return resources.files(__name__).joinpath(f"{module}.py").read_text("utf-8") + _MAIN.format(function)


# Figures and examples are those of Sutton and Barto's second edition.
EXPERIMENTS = {
    # Pictures
    "tasks": Experiment("diagrams:tasks", "Pictures of the small tasks"),
    "backups": Experiment("diagrams:backups", "Backup diagrams, from DP to Expected SARSA"),
    # Prediction
    "blackjack": Experiment("averages:blackjack", "Monte Carlo values of blackjack (Figure 5.1)"),
    "contextual-bandit": Experiment(
        "averages:contextual_bandit", "Sample averages and a constant α, with drift"
    ),
    "driving-home": Experiment("worked_examples:driving_home", "MC and TD errors on one trip (Example 6.1)"),
    "td-error-sum": Experiment(
        "identities:td_error_sum", "The MC error is a sum of TD errors (Exercise 6.8)"
    ),
    "random-walk": Experiment("short_walk:random_walk", "TD(0) and MC on the five-state walk (Example 6.2)"),
    "walk-values": Experiment("short_walk:walk_values", "The walk's true values, two ways (Exercise 6.6)"),
    "batch": Experiment("short_walk:batch", "Batch TD(0) and batch MC (Figure 6.2)"),
    "you-are-the-predictor": Experiment(
        "worked_examples:you_are_the_predictor", "TD and MC differ (Example 6.4)"
    ),
    "decaying-step-size": Experiment("convergence:decaying_step_size", "Convergence as α decays"),
    "bias-variance": Experiment(
        "bias_variance:bias_variance", "What bootstrapping trades, worked out exactly"
    ),
    "continuing": Experiment("continuing:continuing", "TD on a task that never ends"),
    "off-policy-td": Experiment("convergence:off_policy_td", "TD(0) with importance ratios (Exercise 6.7)"),
    "n-step": Experiment("long_walk:n_step", "n-step TD on the 19-state walk (Figure 7.2)"),
    "lambda-weights": Experiment("identities:lambda_weights", "The λ-return's weights (Figure 12.2)"),
    "lambda-return": Experiment("long_walk:lambda_return", "The offline λ-return, beside n (Figure 12.3)"),
    "forward-backward": Experiment(
        "identities:forward_backward", "The forward view equals the backward view"
    ),
    "td-lambda": Experiment("long_walk:td_lambda", "TD(λ) on the 19-state walk (Figure 12.6)"),
    "true-online": Experiment(
        "long_walk:true_online", "True online TD(λ) on the 19-state walk (Figure 12.8)"
    ),
    "trace-credit": Experiment("worked_examples:trace_credit", "What one episode teaches TD(0) and TD(λ)"),
    # Control
    "windy": Experiment("windy:windy", "SARSA and MC control in the windy gridworld (Example 6.5)"),
    "cliff": Experiment("cliff:cliff", "SARSA and Q-learning on the cliff (Example 6.6)"),
    "cliff-step-size": Experiment("cliff:cliff_step_size", "Three methods against α (Figure 6.3)"),
    "maximization-bias": Experiment("action_values:maximization_bias", "Double learning (Figure 6.5)"),
    "n-step-credit": Experiment("action_values:n_step_credit", "What one episode teaches SARSA (Figure 7.4)"),
    "afterstates": Experiment("action_values:afterstates", "Afterstate values in tic-tac-toe (Section 6.8)"),
    "access-control": Experiment("continuing:access_control", "The most reward a step (Example 10.2)"),
    "reward-centering": Experiment(
        "centering:reward_centering", "Q-learning with centered rewards (Naik and others 2024)"
    ),
    # Function approximation
    "aliasing": Experiment("linear_prediction:aliasing", "The limits of TD and MC when states look alike"),
    "aggregation": Experiment("linear_prediction:aggregation", "State aggregation (Figures 9.1 and 9.2)"),
    "bases": Experiment("linear_prediction:bases", "Fourier, polynomials and tiles (Figures 9.5 and 9.10)"),
    "mountain-car": Experiment("car:mountain_car", "Tile-coded SARSA (Figures 10.4 and 12.10)"),
    "baird": Experiment("off_policy:baird", "Off-policy TD diverges, TDC does not (Figures 11.2 and 11.5)"),
    "collision": Experiment("off_policy:collision", "Seven off-policy methods (Ghiassian and Sutton 2021)"),
    "tdrc": Experiment("gradient_study:tdrc", "Gradient TD on five problems (Ghiassian and others 2020)"),
    "horde": Experiment("horde:horde", "Many questions from one stream (Sutton and others 2011)"),
    "stream-cart-pole": Experiment(
        "streaming:stream_cart_pole", "Stream Q(λ) and its ingredients (Elsayed and others 2024)"
    ),
    "random-mrps": Experiment("trace_study:random_mrps", "Three kinds of trace (van Seijen and others 2016)"),
}
