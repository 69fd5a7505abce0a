"""`TD`, the learner whose three parts are its arguments, and those parts' names in study files."""

from typing import Any, ClassVar

from jaxtd.learners.backups import Expected, ImportanceSampled, Max, Sampled
from jaxtd.learners.documenting import documented
from jaxtd.learners.double import DoubleExpected, DoubleMax
from jaxtd.learners.lambda_returns import LambdaReturns
from jaxtd.learners.policies import POLICIES, Policy, TaskPolicy
from jaxtd.learners.returns import FullReturn, NStep
from jaxtd.learners.td_parts import Backup, Credit, OneStep
from jaxtd.learners.temporal_difference import TDController, TDLearner
from jaxtd.learners.traces import DutchTrace, Trace
from jaxtd.parts import nested

BACKUPS: dict[str, type[Backup]] = {
    "sampled": Sampled,
    "importance_sampled": ImportanceSampled,
    "expected": Expected,
    "max": Max,
    "double_max": DoubleMax,
    "double_expected": DoubleExpected,
}
CREDITS: dict[str, type[Credit]] = {
    "one_step": OneStep,
    "n_step": NStep,
    "trace": Trace,
    "dutch_trace": DutchTrace,
    "full_return": FullReturn,
    "lambda_returns": LambdaReturns,
}


@documented
class TD(TDController):
    """Any policy, backup and credit together. It predicts with the task's policy, and acts with others.

    The backup gives δ = R + γ · bootstrap − v̂(S), and the credit moves the weights: w ← w + α δ ∇v̂(S) by
    default. Sutton and Barto (2018), Reinforcement Learning: An Introduction, chapters 6, 7 and 12.

    >>> TD(policy="softmax", backup="expected", credit=NStep(n=3)).controls
    True

    Args:
        policy: How actions are chosen: by the task's policy, which is then evaluated, or from action values.
    """

    policy: Policy = nested("task", Policy, {"task": TaskPolicy, **POLICIES})
    backup: Backup = nested("sampled", Backup, BACKUPS)
    credit: Credit = nested("one_step", Credit, CREDITS)

    epsilon: ClassVar[Any] = None  # type: ignore[misc]  # Its policy holds that.

    def __post_init__(self) -> None:
        TDLearner.__post_init__(self)

    @property
    def controls(self) -> bool:  # type: ignore[override]
        return not isinstance(self.policy, TaskPolicy)

    @property
    def looks_ahead(self) -> bool:  # type: ignore[override]
        return self.controls and self.backup.looks_ahead

    @property
    def per_action(self) -> bool:  # type: ignore[override]
        return not isinstance(self.policy, TaskPolicy) or self.policy.per_action

    @property
    def off_policy(self) -> bool:  # type: ignore[override]
        return isinstance(self.policy, TaskPolicy) and self.policy.off_policy
