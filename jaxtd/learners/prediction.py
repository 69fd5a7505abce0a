"""The named learners that evaluate a task's policy. Each is a preset of a backup and a credit."""

from typing import Any, ClassVar

from jaxtd.learners.backups import for_prediction
from jaxtd.learners.base import Deferring
from jaxtd.learners.returns import FullReturn, LambdaReturns, NStep
from jaxtd.learners.temporal_difference import Backup, Credit, TDLearner
from jaxtd.learners.traces import CORRECTIONS, DutchTrace, Trace, refuse_optimizer
from jaxtd.parts import choice, integer, number


class TD0(TDLearner):
    """TD(0): w ← w + α δ ∇v̂(S)."""


class NStepTD(Deferring[Any], TDLearner):
    """n-step TD: each state moves toward n rewards and the value after them, n steps late."""

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    @property
    def credit(self) -> Credit:
        return NStep.unchecked(n=self.n)


class MonteCarlo(Deferring[Any], TDLearner):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return."""

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    @property
    def credit(self) -> Credit:
        return FullReturn.unchecked(visit=self.visit, update=self.update)


class MCActionValues(MonteCarlo):
    """Monte Carlo evaluation of a fixed policy's action values."""

    per_action = True


class LambdaReturn(Deferring[Any], TDLearner):
    """The offline λ-return algorithm: Gₜ = Rₜ₊₁ + γ ((1 − λ) v̂(Sₜ₊₁) + λ Gₜ₊₁), at the episode's end."""

    lam: float = number(0.9, 0, 1)
    update: str = choice("sequential", "summed")

    @property
    def credit(self) -> Credit:
        return LambdaReturns.unchecked(lam=self.lam, update=self.update)


class TDLambda(TDLearner):
    """TD(λ): z ← γλ z + ∇v̂(S), then w ← w + α δ z."""

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, update=self.update)


class TrueOnlineTDLambda(TDLearner):
    """True online TD(λ), which equals the online λ-return algorithm."""

    lam: float = number(0.9, 0, 1)

    @property
    def credit(self) -> Credit:
        return DutchTrace.unchecked(lam=self.lam)

    def validate(self) -> None:
        super().validate()
        refuse_optimizer(self)


class OffPolicyTD0(TD0):
    """TD(0) on the behaviour policy's steps, each weighted by its importance ratio."""

    off_policy = True

    @property
    def backup(self) -> Backup:
        return for_prediction(self)


class TDActionValues(OffPolicyTD0):
    """One-step evaluation of a fixed policy's action values, on or off that policy.

    It bootstraps from the target policy's expectation, so it needs no importance ratio.
    """

    per_action = True


class TDLambdaActionValues(TDActionValues):
    """Evaluation of a fixed policy's action values with a trace, on or off that policy: z ← γλ c z + x."""

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    correction: str = choice(*CORRECTIONS)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, correction=self.correction)


class OffPolicyTDLambda(TDLearner):
    """Importance-sampled TD(λ): z ← γλ c z + ∇v̂(S), then w ← w + α ρ δ z, where c is the last step's ρ."""

    lam: float = number(0.9, 0, 1)

    off_policy = True
    correction: ClassVar[str] = "importance"

    @property
    def backup(self) -> Backup:
        return for_prediction(self)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, correction=self.correction)


class TreeBackup(OffPolicyTDLambda):
    """Tree Backup(λ) for prediction: off-policy TD(λ) in which c is the last action's target probability."""

    correction = "tree_backup"


class VTrace(OffPolicyTDLambda):
    """V-trace(λ): off-policy TD(λ) in which c is the last step's ρ, clipped at 1."""

    correction = "retrace"
