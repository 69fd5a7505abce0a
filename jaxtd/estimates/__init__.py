"""Value functions being learned: weights, traces and update rules, which need no learner."""

from jaxtd.estimates.building import new_estimate
from jaxtd.estimates.estimate import Estimate, Gradient, Visit
from jaxtd.estimates.optimizers import OPTIMIZERS, Optimizer, optimizer
from jaxtd.estimates.rules import TIDBD, ObGD, UpdateRule

__all__ = [
    "OPTIMIZERS",
    "TIDBD",
    "Estimate",
    "Gradient",
    "ObGD",
    "Optimizer",
    "UpdateRule",
    "Visit",
    "new_estimate",
    "optimizer",
]
