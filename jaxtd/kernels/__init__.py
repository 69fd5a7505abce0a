"""Plain array functions for one stream of experience, usable under `jit`, `vmap` and `grad`."""

from jaxtd.kernels.backups import td_target
from jaxtd.kernels.batches import time_major
from jaxtd.kernels.multi_step import (
    q_lambda,
    retrace,
    sarsa_lambda,
    td_lambda,
    truncated_generalized_advantage_estimation,
    vtrace,
    vtrace_td_error_and_advantage,
)
from jaxtd.kernels.one_step import double_q_learning, expected_sarsa, q_learning, sarsa, td_learning
from jaxtd.kernels.policies import (
    epsilon_greedy,
    expected_value,
    greedy_actions,
    max_value,
    sample_action,
    sample_categorical,
    sample_epsilon_greedy,
    sample_uniformly,
    softmax,
)
from jaxtd.kernels.returns import (
    discounted_returns,
    general_off_policy_returns_from_action_values,
    general_off_policy_returns_from_q_and_v,
    lambda_returns,
    n_step_bootstrapped_returns,
)
from jaxtd.kernels.traces import accumulating_trace, dutch_trace, inner_product, replacing_trace

__all__ = [
    "accumulating_trace",
    "discounted_returns",
    "double_q_learning",
    "dutch_trace",
    "epsilon_greedy",
    "expected_sarsa",
    "expected_value",
    "general_off_policy_returns_from_action_values",
    "general_off_policy_returns_from_q_and_v",
    "greedy_actions",
    "inner_product",
    "lambda_returns",
    "max_value",
    "n_step_bootstrapped_returns",
    "q_lambda",
    "q_learning",
    "replacing_trace",
    "retrace",
    "sample_action",
    "sample_categorical",
    "sample_epsilon_greedy",
    "sample_uniformly",
    "sarsa",
    "sarsa_lambda",
    "softmax",
    "td_lambda",
    "td_learning",
    "td_target",
    "time_major",
    "truncated_generalized_advantage_estimation",
    "vtrace",
    "vtrace_td_error_and_advantage",
]
