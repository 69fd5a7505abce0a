"""Exact references for finite MDPs, in double precision, from the tables that the simulator uses.

`gamma=None` means the task's discount and `policy=None` its target policy. Where the task asks a question,
values are the question's.
"""

from jaxtd.exact.average import (
    differential_action_values,
    differential_values,
    optimal_differential_action_values,
    optimal_differential_policy,
    optimal_differential_values,
    optimal_reward_rate,
    reward_rate,
)
from jaxtd.exact.control import (
    epsilon_greedy_policy,
    optimal_action_values,
    optimal_policy,
    optimal_values,
)
from jaxtd.exact.curves import LearningCurve, critical_step_size, learning_curve
from jaxtd.exact.evaluation import (
    action_values,
    bellman_system,
    policy_outcome,
    state_distribution,
    state_values,
)
from jaxtd.exact.linear import (
    best_fit,
    expected_tdc,
    linear_system,
    projected_bellman_error,
    semi_gradient_dp,
    td_fixed_point,
    value_error,
)
from jaxtd.exact.policies import with_policy
from jaxtd.exact.targets import TargetMoments, target_moments

__all__ = [
    "LearningCurve",
    "TargetMoments",
    "action_values",
    "bellman_system",
    "best_fit",
    "critical_step_size",
    "differential_action_values",
    "differential_values",
    "epsilon_greedy_policy",
    "expected_tdc",
    "learning_curve",
    "linear_system",
    "optimal_action_values",
    "optimal_differential_action_values",
    "optimal_differential_policy",
    "optimal_differential_values",
    "optimal_policy",
    "optimal_reward_rate",
    "optimal_values",
    "policy_outcome",
    "projected_bellman_error",
    "reward_rate",
    "semi_gradient_dp",
    "state_distribution",
    "state_values",
    "target_moments",
    "td_fixed_point",
    "value_error",
    "with_policy",
]
