"""The named controllers, which act on the action values q̂ that they learn."""

from typing import Any

from jaxtd.estimates import OPTIMIZERS, UpdateRule
from jaxtd.learners.backups import Expected, Max, Sampled, epsilon_target
from jaxtd.learners.base import Deferring
from jaxtd.learners.documenting import documented
from jaxtd.learners.double import DoubleExpected, DoubleMax
from jaxtd.learners.returns import FullReturn, NStep
from jaxtd.learners.step import State
from jaxtd.learners.td_parts import Backup, Credit, OneStep
from jaxtd.learners.temporal_difference import TDController
from jaxtd.learners.traces import CORRECTIONS, DutchTrace, Trace, refuse_optimizer
from jaxtd.parts import choice, integer, nested, number
from jaxtd.schedules import scheduled
from jaxtd.values import MLP, Representation, values_field


@documented
class Sarsa(TDController):
    """SARSA: bootstraps from the action that it takes next.

    w ← w + α (R + γ q̂(S′, A′) − q̂(S, A)) ∇q̂(S, A).

    Rummery and Niranjan (1994), On-line Q-learning using connectionist systems.
    """

    looks_ahead = True
    backup = Sampled()
    credit = OneStep()


@documented
class QLearning(TDController):
    """Q-learning: bootstraps from the best next action.

    w ← w + α (R + γ maxₐ q̂(S′, a) − q̂(S, A)) ∇q̂(S, A).

    Watkins (1989), Learning from delayed rewards.
    """

    backup = Max()
    credit = OneStep()


@documented
class ExpectedSarsa(TDController):
    """Expected SARSA: bootstraps from the mean over next actions; off-policy with `target_epsilon`.

    w ← w + α (R + γ Σₐ π(a | S′) q̂(S′, a) − q̂(S, A)) ∇q̂(S, A).

    van Seijen, van Hasselt, Whiteson and Wiering (2009), A theoretical and empirical analysis of Expected
    Sarsa.
    """

    target_epsilon: float | None = number(None, 0, 1)

    credit = OneStep()

    @property
    def backup(self) -> Backup:
        return Expected.unchecked(target=epsilon_target(self.target_epsilon))


@documented
class AfterstateLearning(TDController):
    """Q-learning on the values of the positions that moves make.

    w ← w + α (R + γ maxₐ q̂(S′, a) − q̂(S, A)) ∇q̂(S, A), where moves to one position share a weight.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 6.8.
    """

    values: Representation = values_field("afterstates")

    backup = Max()
    credit = OneStep()


@documented
class DoubleQLearning(TDController):
    """Double Q-learning: a coin picks the estimate to update, which selects while the other evaluates.

    w₁ ← w₁ + α (R + γ q̂₂(S′, argmaxₐ q̂₁(S′, a)) − q̂₁(S, A)) ∇q̂₁(S, A), or the same with the two swapped.
    They start equal, and `weights` names them `first` and `second`.

    van Hasselt (2010), Double Q-learning.
    """

    backup = DoubleMax()
    credit = OneStep()


@documented
class DoubleExpectedSarsa(TDController):
    """Double Expected SARSA: one estimate sets the target policy, and the other evaluates it.

    w₁ ← w₁ + α (R + γ Σₐ π₁(a | S′) q̂₂(S′, a) − q̂₁(S, A)) ∇q̂₁(S, A), or the same with the two swapped.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 6.7.
    """

    target_epsilon: float | None = number(None, 0, 1)

    credit = OneStep()

    @property
    def backup(self) -> Backup:
        return DoubleExpected.unchecked(target=epsilon_target(self.target_epsilon))


@documented
class MCControl(TDController, Deferring[State]):
    """On-policy Monte Carlo control: at an episode's end, each pair moves toward its return.

    w ← w + α (Gₜ − q̂(Sₜ, Aₜ)) ∇q̂(Sₜ, Aₜ), where Gₜ = Rₜ₊₁ + γ Gₜ₊₁.

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 5.4.
    """

    visit: str = choice("every", "first")
    update: str = choice("sequential", "summed")

    looks_ahead = True

    @property
    def credit(self) -> Credit:
        return FullReturn.unchecked(visit=self.visit, update=self.update)


@documented
class NStepSarsa(TDController, Deferring[State]):
    """n-step SARSA: each pair moves toward n rewards and the value of the pair after them.

    w ← w + α (Rₜ₊₁ + … + γⁿ⁻¹ Rₜ₊ₙ + γⁿ q̂(Sₜ₊ₙ, Aₜ₊ₙ) − q̂(Sₜ, Aₜ)) ∇q̂(Sₜ, Aₜ).

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 7.2.
    """

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    looks_ahead = True

    @property
    def credit(self) -> Credit:
        return NStep.unchecked(n=self.n)


@documented
class NStepExpectedSarsa(TDController, Deferring[State]):
    """n-step Expected SARSA: each pair moves toward n rewards and the mean over the actions after them.

    w ← w + α (Rₜ₊₁ + … + γⁿ⁻¹ Rₜ₊ₙ + γⁿ Σₐ π(a | Sₜ₊ₙ) q̂(Sₜ₊ₙ, a) − q̂(Sₜ, Aₜ)) ∇q̂(Sₜ, Aₜ).

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 7.2.
    """

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)

    backup = Expected()

    @property
    def credit(self) -> Credit:
        return NStep.unchecked(n=self.n)


@documented
class NStepTreeBackup(TDController, Deferring[State]):
    """n-step Tree Backup: learns about a greedier policy than it follows, with no importance ratio.

    w ← w + α (Gₜ − q̂(Sₜ, Aₜ)) ∇q̂(Sₜ, Aₜ), where for n steps
    Gₜ = Rₜ₊₁ + γ Σₐ π(a | Sₜ₊₁) q̂(Sₜ₊₁, a) + γ π(Aₜ₊₁ | Sₜ₊₁) (Gₜ₊₁ − q̂(Sₜ₊₁, Aₜ₊₁)).

    Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 7.5.

    Args:
        target_epsilon: The ε of the policy π that is learned about.
    """

    n: int = integer(4, low=1, high=1_000_000_000, traced=True)
    target_epsilon: float = number(0.0, 0, 1)

    @property
    def backup(self) -> Backup:
        return Expected.unchecked(target=epsilon_target(self.target_epsilon))

    @property
    def credit(self) -> Credit:
        return NStep.unchecked(n=self.n)


@documented
class SarsaLambda(TDController):
    """SARSA(λ). A replacing trace leaves the state's other actions alone.

    z ← γλ z + ∇q̂(S, A), then w ← w + α (R + γ q̂(S′, A′) − q̂(S, A)) z.

    Rummery and Niranjan (1994), On-line Q-learning using connectionist systems.
    """

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")

    looks_ahead = True

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, update=self.update)


@documented
class TrueOnlineSarsaLambda(TDController):
    """True online SARSA(λ), which equals the online λ-return algorithm for action values.

    z ← γλ z + α (1 − γλ zᵀx) x, then w ← w + (δ + q̂ − q̂_old) z − α (q̂ − q̂_old) x, where q̂_old is the last
    step's bootstrap. x is ∇q̂(S, A), and δ is SARSA's.

    van Seijen and Sutton (2014), True online TD(λ).
    """

    lam: float = number(0.9, 0, 1)

    looks_ahead = True

    @property
    def credit(self) -> Credit:
        return DutchTrace.unchecked(lam=self.lam)

    def validate(self) -> None:
        super().validate()
        refuse_optimizer(self)


@documented
class ExpectedSarsaLambda(TDController):
    """Expected SARSA(λ), with a trace that corrects for the action just taken.

    z ← γλ c z + ∇q̂(S, A), then w ← w + α (R + γ Σₐ π(a | S′) q̂(S′, a) − q̂(S, A)) z.

    Munos, Stepleton, Harutyunyan and Bellemare (2016), Safe and efficient off-policy reinforcement
    learning.
    """

    target_epsilon: float | None = number(None, 0, 1)
    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    correction: str = choice(*CORRECTIONS)

    @property
    def backup(self) -> Backup:
        return Expected.unchecked(target=epsilon_target(self.target_epsilon))

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, correction=self.correction)


@documented
class WatkinsQLambda(TDController):
    """Watkins's Q(λ): a non-greedy action clears the trace before its own update.

    z ← γλ z + ∇q̂(S, A) if A is greedy and z ← ∇q̂(S, A) if not, then
    w ← w + α (R + γ maxₐ q̂(S′, a) − q̂(S, A)) z.

    Watkins (1989), Learning from delayed rewards.
    """

    lam: float = number(0.9, 0, 1)
    trace: str = choice("accumulating", "replacing")
    update: str = choice("online", "summed")

    backup = Max()

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam, trace=self.trace, update=self.update)


_STREAM_NETWORK = MLP(width=32, depth=2, activation="leaky_relu", layer_norm=True, sparsity=0.9)


@documented
class StreamQLambda(TDController):
    """Stream Q(λ): Watkins's Q(λ) for a network, made stable without replay or a target network.

    z ← γλ z + ∇q̂(S, A) if A is greedy and z ← ∇q̂(S, A) if not, then
    w ← w + α δ z / max(1, α κ max(1, |δ|) ‖z‖₁), where δ = R + γ maxₐ q̂(S′, a) − q̂(S, A). Observations and
    rewards are scaled, and the network starts sparse and normalises its layers.

    Elsayed, Vasan and Mahmood (2024), Streaming deep reinforcement learning finally works.
    """

    alpha: Any = scheduled(1.0)
    lam: float = number(0.8, 0, 1)
    values: Representation = values_field(_STREAM_NETWORK)
    optimizer: UpdateRule | None = nested("obgd", UpdateRule, OPTIMIZERS, optional=True)
    scale_observations: bool = True
    scale_rewards: bool = True

    backup = Max()

    @property
    def credit(self) -> Credit:
        return Trace.unchecked(lam=self.lam)
