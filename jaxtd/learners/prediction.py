"""The named learners that evaluate the policy that they watch.

x is ∇v̂(S) or ∇q̂(S, A), and δ = R + γ v̂(S′) − v̂(S).
"""

from jaxtd.learners.backups import Sampled
from jaxtd.learners.base import Deferring
from jaxtd.learners.documenting import documented
from jaxtd.learners.lambda_returns import LambdaReturns
from jaxtd.learners.returns import FullReturn, NStep
from jaxtd.learners.step import State
from jaxtd.learners.td_parts import Credit, OneStep
from jaxtd.learners.temporal_difference import TDLearner
from jaxtd.learners.traces import DutchTrace, Trace, refuse_optimizer
from jaxtd.parts import choice, integer, number


@documented
class TD0(TDLearner):
    """TD(0): each state moves toward one reward and the value after it.

    w ← w + α (R + γ v̂(S′) − v̂(S)) ∇v̂(S).

    Sutton (1988), Learning to predict by the methods of temporal differences.
    """

    backup = Sampled()
    credit = OneStep()


@documented
class NStepTD(Deferring[State], TDLearner):
    """n-step TD: each state moves toward n rewards and the value after them, n steps late.

    w ← w + α (Rₜ₊₁ + … + γⁿ⁻¹ Rₜ₊ₙ + γⁿ v̂(Sₜ₊ₙ) − v̂(Sₜ)) ∇v̂(Sₜ). An episode's last n − 1 updates are
    made before its metrics are taken.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 7.1.
    """

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    @property
    def credit(self) -> Credit:
        return NStep.unchecked(n=self.n)


@documented
class MonteCarlo(Deferring[State], TDLearner):
    """Monte Carlo: at an episode's end, in time order, each visit moves toward its return.

    w ← w + α (Gₜ − v̂(Sₜ)) ∇v̂(Sₜ), where Gₜ = Rₜ₊₁ + γ Gₜ₊₁.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, sections 5.1 and 9.3.
    """

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    @property
    def credit(self) -> Credit:
        return FullReturn.unchecked(visit=self.visit, update=self.update)


@documented
class MCActionValues(Deferring[State], TDLearner):
    """Monte Carlo evaluation of a fixed policy's action values.

    w ← w + α (Gₜ − q̂(Sₜ, Aₜ)) ∇q̂(Sₜ, Aₜ), where Gₜ = Rₜ₊₁ + γ Gₜ₊₁.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 5.2.
    """

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    per_action = True

    @property
    def credit(self) -> Credit:
        return FullReturn.unchecked(visit=self.visit, update=self.update)


@documented
class LambdaReturn(Deferring[State], TDLearner):
    """The offline λ-return algorithm: at an episode's end, each visit moves toward its λ-return.

    w ← w + α (Gₜ − v̂(Sₜ)) ∇v̂(Sₜ), where Gₜ = Rₜ₊₁ + γ ((1 − λ) v̂(Sₜ₊₁) + λ Gₜ₊₁). With dense features,
    sequential updates store a vector for each step.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 12.1.
    """

    lam: float = number(0.9, 0, 1)
    update: str = choice("sequential", "summed")

    @property
    def credit(self) -> Credit:
        return LambdaReturns.unchecked(lam=self.lam, update=self.update)


@documented
class TDLambda(TDLearner):
    """TD(λ): each TD error reaches earlier states along an eligibility trace.

    z ← γλ z + ∇v̂(S), then w ← w + α (R + γ v̂(S′) − v̂(S)) z.

    Sutton (1988), Learning to predict by the methods of temporal differences.
    """

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, update=self.update)


@documented
class TrueOnlineTDLambda(TDLearner):
    """True online TD(λ), which equals the online λ-return algorithm.

    z ← γλ z + α (1 − γλ zᵀx) x, then w ← w + (δ + v̂ − v̂_old) z − α (v̂ − v̂_old) x, where v̂_old is the last
    step's bootstrap.

    van Seijen and Sutton (2014), True online TD(λ).
    """

    lam: float = number(0.9, 0, 1)

    @property
    def credit(self) -> Credit:
        return DutchTrace.unchecked(lam=self.lam)

    def validate(self) -> None:
        super().validate()
        refuse_optimizer(self)
