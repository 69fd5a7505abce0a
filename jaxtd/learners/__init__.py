"""Algorithms. A TD learner is a policy, a backup and a way to assign credit, written once for one run."""

from jaxtd.core.indexing import Store, when
from jaxtd.learners.agent import Agent
from jaxtd.learners.backups import Expected, ImportanceSampled, Max
from jaxtd.learners.base import Controller, Deferring, Learner
from jaxtd.learners.composed import BACKUPS, CREDITS, TD
from jaxtd.learners.control import (
    AfterstateLearning,
    DoubleExpectedSarsa,
    DoubleQLearning,
    ExpectedSarsa,
    ExpectedSarsaLambda,
    MCControl,
    NStepExpectedSarsa,
    NStepSarsa,
    QLearning,
    Sarsa,
    SarsaLambda,
    TrueOnlineSarsaLambda,
    WatkinsQLambda,
)
from jaxtd.learners.differential import DifferentialQLearning, DifferentialSarsa, DifferentialTD
from jaxtd.learners.double import DoubleExpected, DoubleMax
from jaxtd.learners.estimate import Estimate, Gradient
from jaxtd.learners.gradient import GTD, GTD2, TDRC, EmphaticTD
from jaxtd.learners.least_squares import LSTD
from jaxtd.learners.optimizers import OPTIMIZERS, Optimizer, optimizer
from jaxtd.learners.policies import POLICIES, EpsilonGreedy, Policy, Softmax, TaskPolicy
from jaxtd.learners.prediction import (
    TD0,
    LambdaReturn,
    MCActionValues,
    MonteCarlo,
    NStepTD,
    OffPolicyTD0,
    OffPolicyTDLambda,
    TDActionValues,
    TDLambda,
    TDLambdaActionValues,
    TreeBackup,
    TrueOnlineTDLambda,
    VTrace,
)
from jaxtd.learners.returns import FullReturn, LambdaReturns, NStep
from jaxtd.learners.temporal_difference import (
    Backup,
    Credit,
    OneStep,
    Sampled,
    TDController,
    TDLearner,
    TDState,
)
from jaxtd.learners.traces import DutchTrace, Trace
from jaxtd.learners.transition import Buffer, Transition

__all__ = [
    "BACKUPS",
    "CREDITS",
    "GTD",
    "GTD2",
    "LEARNERS",
    "LSTD",
    "OPTIMIZERS",
    "POLICIES",
    "TD",
    "TD0",
    "TDRC",
    "AfterstateLearning",
    "Agent",
    "Backup",
    "Buffer",
    "Controller",
    "Credit",
    "Deferring",
    "DifferentialQLearning",
    "DifferentialSarsa",
    "DifferentialTD",
    "DoubleExpected",
    "DoubleExpectedSarsa",
    "DoubleMax",
    "DoubleQLearning",
    "DutchTrace",
    "EmphaticTD",
    "EpsilonGreedy",
    "Estimate",
    "Expected",
    "ExpectedSarsa",
    "ExpectedSarsaLambda",
    "FullReturn",
    "Gradient",
    "ImportanceSampled",
    "LambdaReturn",
    "LambdaReturns",
    "Learner",
    "MCActionValues",
    "MCControl",
    "Max",
    "MonteCarlo",
    "NStep",
    "NStepExpectedSarsa",
    "NStepSarsa",
    "NStepTD",
    "OffPolicyTD0",
    "OffPolicyTDLambda",
    "OneStep",
    "Optimizer",
    "Policy",
    "QLearning",
    "Sampled",
    "Sarsa",
    "SarsaLambda",
    "Softmax",
    "Store",
    "TDActionValues",
    "TDController",
    "TDLambda",
    "TDLambdaActionValues",
    "TDLearner",
    "TDState",
    "TaskPolicy",
    "Trace",
    "Transition",
    "TreeBackup",
    "TrueOnlineSarsaLambda",
    "TrueOnlineTDLambda",
    "VTrace",
    "WatkinsQLambda",
    "learner_name",
    "optimizer",
    "when",
]

LEARNERS: dict[str, type[Learner]] = {
    "mc": MonteCarlo,
    "td0": TD0,
    "n_step_td": NStepTD,
    "lambda_return": LambdaReturn,
    "td_lambda": TDLambda,
    "true_online_td_lambda": TrueOnlineTDLambda,
    "mc_action_values": MCActionValues,
    "td_action_values": TDActionValues,
    "td_lambda_action_values": TDLambdaActionValues,
    "off_policy_td0": OffPolicyTD0,
    "off_policy_td_lambda": OffPolicyTDLambda,
    "gtd": GTD,
    "gtd2": GTD2,
    "tdrc": TDRC,
    "emphatic_td": EmphaticTD,
    "tree_backup": TreeBackup,
    "vtrace": VTrace,
    "lstd": LSTD,
    "mc_control": MCControl,
    "sarsa": Sarsa,
    "q_learning": QLearning,
    "expected_sarsa": ExpectedSarsa,
    "double_q_learning": DoubleQLearning,
    "double_expected_sarsa": DoubleExpectedSarsa,
    "afterstate_learning": AfterstateLearning,
    "n_step_sarsa": NStepSarsa,
    "sarsa_lambda": SarsaLambda,
    "watkins_q_lambda": WatkinsQLambda,
    "true_online_sarsa_lambda": TrueOnlineSarsaLambda,
    "n_step_expected_sarsa": NStepExpectedSarsa,
    "expected_sarsa_lambda": ExpectedSarsaLambda,
    "differential_td": DifferentialTD,
    "differential_sarsa": DifferentialSarsa,
    "differential_q_learning": DifferentialQLearning,
    "td": TD,
}


def learner_name(learner: Learner | type[Learner]) -> str:
    """A built-in learner's name in study files, or else its class's name."""
    kind = learner if isinstance(learner, type) else type(learner)
    return next((name for name, known in LEARNERS.items() if known is kind), kind.__name__)
