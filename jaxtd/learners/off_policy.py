"""The named learners that evaluate a target policy π from the steps of a behaviour policy b.

ρ is π(A | S) / b(A | S), x is ∇v̂(S), and δ = R + γ v̂(S′) − v̂(S).
"""

from typing import Any

from jaxtd.learners.backups import Expected, ImportanceSampled, for_prediction
from jaxtd.learners.documenting import documented
from jaxtd.learners.td_parts import Backup, Credit, OneStep
from jaxtd.learners.temporal_difference import TDLearner
from jaxtd.learners.traces import CORRECTIONS, EmphaticTrace, GradientTrace, Trace
from jaxtd.parts import choice, number


@documented
class OffPolicyTD0(TDLearner):
    """TD(0) on the behaviour policy's steps, each weighted by its importance ratio.

    w ← w + α ρ (R + γ v̂(S′) − v̂(S)) ∇v̂(S).

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 11.1.
    """

    off_policy = True
    credit = OneStep()

    @property
    def backup(self) -> Backup:
        return for_prediction(self)


@documented
class TDActionValues(TDLearner):
    """One-step evaluation of a fixed policy's action values, on or off that policy.

    w ← w + α (R + γ Σₐ π(a | S′) q̂(S′, a) − q̂(S, A)) ∇q̂(S, A), which needs no importance ratio.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 11.1.
    """

    off_policy = True
    per_action = True
    backup = Expected()
    credit = OneStep()


@documented
class TDLambdaActionValues(TDLearner):
    """Evaluation of a fixed policy's action values with a trace, on or off that policy.

    z ← γλ c z + ∇q̂(S, A), then w ← w + α (R + γ Σₐ π(a | S′) q̂(S′, a) − q̂(S, A)) z.

    Munos, Stepleton, Harutyunyan and Bellemare (2016), Safe and efficient off-policy reinforcement
    learning.
    """

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    correction: str = choice(*CORRECTIONS)

    off_policy = True
    per_action = True
    backup = Expected()

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, correction=self.correction)


@documented
class OffPolicyTDLambda(TDLearner):
    """Importance-sampled TD(λ).

    z ← γλ c z + ∇v̂(S), then w ← w + α ρ (R + γ v̂(S′) − v̂(S)) z, where c is the last step's ρ.

    Precup, Sutton and Singh (2000), Eligibility traces for off-policy policy evaluation.
    """

    lam: float = number(0.9, 0, 1)

    off_policy = True

    @property
    def backup(self) -> Backup:
        return for_prediction(self)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, correction="importance")


@documented
class TreeBackup(TDLearner):
    """Tree Backup(λ) for prediction, whose trace never grows by a ratio.

    z ← γλ c z + ∇v̂(S), then w ← w + α ρ (R + γ v̂(S′) − v̂(S)) z, where c is π of the last action.

    Precup, Sutton and Singh (2000), Eligibility traces for off-policy policy evaluation.
    """

    lam: float = number(0.9, 0, 1)

    off_policy = True

    @property
    def backup(self) -> Backup:
        return for_prediction(self)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, correction="tree_backup")


@documented
class VTrace(TDLearner):
    """V-trace(λ), whose trace is corrected by ratios clipped at 1.

    z ← γλ c z + ∇v̂(S), then w ← w + α ρ (R + γ v̂(S′) − v̂(S)) z, where c is min(1, the last step's ρ).

    Espeholt and others (2018), IMPALA: scalable distributed deep-RL with importance weighted actor-learner
    architectures.
    """

    lam: float = number(0.9, 0, 1)

    off_policy = True

    @property
    def backup(self) -> Backup:
        return for_prediction(self)

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, correction="retrace")


@documented
class EmphaticTD(TDLearner):
    """Emphatic TD(λ), which is stable off policy with linear values.

    F ← γ ρ₋ F + i and z ← ρ (γλ z + (λ i + (1 − λ) F) x), then w ← w + α δ z. ρ₋ is the last step's ratio,
    and the interest i is 1 unless the task's question sets it.

    Sutton, Mahmood and White (2016), An emphatic approach to the problem of off-policy temporal-difference
    learning.
    """

    lam: float = number(0.9, 0, 1)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return EmphaticTrace.unchecked(lam=self.lam)


@documented
class GTD(TDLearner):
    """GTD(λ), which is TDC at λ = 0. Its second weights h make it stable off policy.

    z ← ρ (γλ z + x), w ← w + α (δ z − γ (1 − λ) (zᵀh) x′), and h ← h + ηα (δ z − (hᵀx) x).

    Maei (2011), Gradient temporal-difference learning algorithms.
    """

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return GradientTrace.unchecked(lam=self.lam, eta=self.eta)

    def _step_sizes(self) -> list[Any]:
        return _with_second_step(self.alpha, self.eta)


@documented
class GTD2(TDLearner):
    """GTD2(λ): the update follows the expected TD error instead of the sampled one.

    z ← ρ (γλ z + x), w ← w + α ((hᵀx) x − γ (1 − λ) (zᵀh) x′), and h ← h + ηα (δ z − (hᵀx) x).

    Sutton and others (2009), Fast gradient-descent methods for temporal-difference learning with linear
    function approximation.
    """

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return GradientTrace.unchecked(lam=self.lam, eta=self.eta, follows_expected_error=True)

    def _step_sizes(self) -> list[Any]:
        return _with_second_step(self.alpha, self.eta)


@documented
class TDRC(TDLearner):
    """TDRC(λ): GTD(λ) with the second weights pulled toward zero.

    z ← ρ (γλ z + x), w ← w + α (δ z − γ (1 − λ) (zᵀh) x′), and h ← h + ηα (δ z − (hᵀx) x − β h).

    Ghiassian and others (2020), Gradient temporal-difference learning with regularized corrections.
    """

    lam: float = number(0.9, 0, 1)
    eta: float = number(1.0, low=0)
    beta: float = number(1.0, low=0)

    off_policy = True
    backup = ImportanceSampled()

    @property
    def credit(self) -> Credit:
        return GradientTrace.unchecked(lam=self.lam, eta=self.eta, beta=self.beta)

    def _step_sizes(self) -> list[Any]:
        return _with_second_step(self.alpha, self.eta)


def _with_second_step(alpha: Any, eta: float) -> list[Any]:
    return [alpha, eta * alpha] if isinstance(alpha, float) else [alpha]
