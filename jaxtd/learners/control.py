"""The named controllers. Each acts by its policy, and has the credit of the prediction learner it extends."""

from jaxtd.learners.backups import Expected, Max, epsilon_target
from jaxtd.learners.double import DoubleExpected, DoubleMax
from jaxtd.learners.prediction import TD0, MonteCarlo, NStepTD, TDLambda, TrueOnlineTDLambda
from jaxtd.learners.temporal_difference import Backup, Credit, TDController
from jaxtd.learners.traces import CORRECTIONS, Trace
from jaxtd.parts import choice, number
from jaxtd.values import Representation, values_field


class Sarsa(TDController, TD0):
    """SARSA: bootstraps from the action that it takes next."""

    looks_ahead = True


class NStepSarsa(TDController, NStepTD):
    """n-step SARSA: each pair moves toward n rewards and the value of the pair after them."""

    looks_ahead = True


class MCControl(TDController, MonteCarlo):
    """On-policy Monte Carlo control."""

    looks_ahead = True


class SarsaLambda(TDController, TDLambda):
    """SARSA(λ). A replacing trace leaves the state's other actions alone."""

    looks_ahead = True


class TrueOnlineSarsaLambda(TDController, TrueOnlineTDLambda):
    """True online SARSA(λ)."""

    looks_ahead = True


class QLearning(TDController, TD0):
    """Q-learning: bootstraps from the best next action."""

    backup = Max()


class AfterstateLearning(QLearning):
    """Q-learning on the values of the positions that moves make."""

    values: Representation = values_field("afterstates")


class WatkinsQLambda(TDController, TDLambda):
    """Watkins's Q(λ): a non-greedy action clears the trace before its own update."""

    backup = Max()


class ExpectedSarsa(TDController, TD0):
    """Expected SARSA: bootstraps from the mean over next actions; off-policy with `target_epsilon`."""

    target_epsilon: float | None = number(None, 0, 1)

    @property
    def backup(self) -> Backup:
        return Expected.unchecked(target=epsilon_target(self.target_epsilon))


class NStepExpectedSarsa(TDController, NStepTD):
    """n-step Expected SARSA: each pair moves toward n rewards and the mean over the actions after them."""

    backup = Expected()


class ExpectedSarsaLambda(ExpectedSarsa):
    """Expected SARSA(λ): z ← γλ c z + x, where c is min(1, π/b), π, π/b or 1 by `correction`."""

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    correction: str = choice(*CORRECTIONS)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, correction=self.correction)


class DoubleQLearning(TDController):
    """Double Q-learning: a coin picks the estimate to update, which selects while the other evaluates."""

    @property
    def backup(self) -> Backup:
        return DoubleMax()


class DoubleExpectedSarsa(DoubleQLearning):
    """Double Expected SARSA: one estimate sets the target policy, and the other evaluates it."""

    target_epsilon: float | None = number(None, 0, 1)

    @property
    def backup(self) -> Backup:
        return DoubleExpected.unchecked(target=epsilon_target(self.target_epsilon))
