"""Values from logged transitions: `fit` takes a file or a DataFrame, and the methods take arrays."""

from jaxtd.logged.batch import batch_mc, batch_td, certainty_equivalence
from jaxtd.logged.control import ActionValues, batch_q_learning, batch_sarsa
from jaxtd.logged.fitting import METHODS, LogWarning, fit
from jaxtd.logged.least_squares import lstd, lstd_weights
from jaxtd.logged.online import td_lambda
from jaxtd.logged.transitions import Transitions

__all__ = [
    "METHODS",
    "ActionValues",
    "LogWarning",
    "Transitions",
    "batch_mc",
    "batch_q_learning",
    "batch_sarsa",
    "batch_td",
    "certainty_equivalence",
    "fit",
    "lstd",
    "lstd_weights",
    "td_lambda",
]
