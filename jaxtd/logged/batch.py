"""Batch TD(0), batch Monte Carlo and certainty equivalence.

Each returns a value for every state, and NaN where the log gives no estimate. A batch method sums the
increments of the whole log before it applies them. Its limit is solved for, not approached.
"""

import numpy as np

from jaxtd.checks import check_choice, check_number
from jaxtd.logged.model import estimate_model, solvable_rows
from jaxtd.logged.settling import backward_sums, solve
from jaxtd.logged.transitions import Transitions


def batch_td(log: Transitions, gamma: float) -> np.ndarray:
    """Where summed TD(0) increments settle. Rows that lead to a state without an estimate are left out.

    >>> log = Transitions(state=[0, 1, 1], reward=[0, 0, 1], next_state=[1, 0, 0], terminated=[0, 1, 1])
    >>> batch_td(log, gamma=1).tolist(), batch_mc(log, gamma=1).tolist()
    ([0.5, 0.5], [0.0, 0.5])
    """
    # Grouped by state and successor, a sweep's increments are rewards + discounted v − v.
    return certainty_equivalence(log, gamma)


def certainty_equivalence(log: Transitions, gamma: float) -> np.ndarray:
    """The exact values of the maximum-likelihood model of the log. They are batch TD's limit."""
    gamma = check_number("gamma", gamma, 0, 1)
    used = solvable_rows(log, gamma)
    return np.where(log.total(used) > 0, solve(*estimate_model(log, gamma, used)), np.nan)


def batch_mc(log: Transitions, gamma: float, *, visit: str = "every") -> np.ndarray:
    """Where summed Monte Carlo increments settle, over complete episodes; `visit` is "every" or "first"."""
    returns = backward_sums(check_number("gamma", gamma, 0, 1) * ~log.last)(log.reward)
    used = log.complete
    if check_choice("visit", visit, ["every", "first"]) == "first":
        _, firsts = np.unique(log.episode * log.states + log.state, return_index=True)
        used &= np.bincount(firsts, minlength=len(log)) > 0
    # The targets do not depend on the values, so the first sweep settles: it lands on the mean return.
    visits = log.total(used)
    return log.total(np.where(used, returns, 0)) / np.where(visits > 0, visits, np.nan)
