"""Batch TD(0), batch Monte Carlo and certainty equivalence.

Each returns a value for every state, and NaN where the log gives no estimate. A batch method sums the
increments of the whole log before it applies them. Its limit is solved for, not approached.
"""

import numpy as np

from jaxtd.checks import InputError, check_choice, check_number
from jaxtd.logged.model import backward_sums, model_values
from jaxtd.logged.transitions import Log, Transitions


def batch_td(log: Log, gamma: float = 1.0) -> np.ndarray:
    """Where summed TD(0) increments settle.

    >>> log = Transitions(state=[0, 1, 1], reward=[0, 0, 1], next_state=[1, 0, 0], terminated=[0, 1, 1])
    >>> batch_td(log, gamma=1).tolist(), batch_mc(log, gamma=1).tolist()
    ([0.5, 0.5], [0.0, 0.5])
    """
    # Grouped by state and successor, a sweep's increments are rewards + discounted v − v.
    return certainty_equivalence(log, gamma)


def certainty_equivalence(log: Log, gamma: float = 1.0) -> np.ndarray:
    """The exact values of the maximum-likelihood model of the log. They are batch TD's limit."""
    return model_values(Transitions.of(log), check_number("gamma", gamma, 0, 1))


def batch_mc(log: Log, gamma: float = 1.0, *, visit: str = "every", truncated: str = "refuse") -> np.ndarray:
    """Where summed Monte Carlo increments settle, over complete episodes; `visit` is "every" or "first".

    Leaving out the episodes that were cut off favours short ones, so that needs `truncated="drop"`.
    """
    log, gamma = Transitions.of(log), check_number("gamma", gamma, 0, 1)
    returns, is_cut = backward_sums(gamma * ~log.last)(log.reward), log.truncated[log.last]
    lengths = np.bincount(log.episode) + is_cut  # at least
    shared = log.total(is_cut[log.episode]) * log.total(log.complete)
    may_favour_short = shared.any() and lengths.max() > lengths[log.terminated[log.last]].min()
    if check_choice("truncated", truncated, ["refuse", "drop"]) == "refuse" and may_favour_short:
        raise InputError(
            f"{is_cut.sum():,} of {len(is_cut):,} episodes were cut off, and the others are too short to "
            "stand for them; use batch_td, or add --truncated drop to average the complete ones alone"
        )
    used = log.complete
    if check_choice("visit", visit, ["every", "first"]) == "first":
        _, firsts = np.unique(log.episode * log.states + log.state, return_index=True)
        used &= np.bincount(firsts, minlength=len(log)) > 0
    # The targets do not depend on the values, so the first sweep settles: it lands on the mean return.
    visits = log.total(used)
    return log.total(np.where(used, returns, 0)) / np.where(visits > 0, visits, np.nan)
