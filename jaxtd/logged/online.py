"""Online TD(λ) over a log, at a cost per step that does not grow with the number of states."""

import numpy as np

from jaxtd.checks import InputError, check_choice, check_number
from jaxtd.logged.model import usable_rows
from jaxtd.logged.transitions import Log, Transitions

_RESCALE_BELOW = 1e-4
_NEGLIGIBLE_TRACE = 1e-16


def td_lambda(
    log: Log, gamma: float = 1.0, *, alpha: float = 0.1, lam: float = 0.0, trace: str = "accumulating"
) -> np.ndarray:
    """Values after one pass of backward-view TD(λ) from zero; NaN for a state without an estimate.

    `trace` is "accumulating" or "replacing". It is cleared after each episode, complete or not.
    """
    log = Transitions.of(log)
    gamma, alpha = check_number("gamma", gamma, 0, 1), check_number("alpha", alpha, 0, 1)
    decay = gamma * check_number("lam", lam, 0, 1)
    accumulate = check_choice("trace", trace, ["accumulating", "replacing"]) == "accumulating"

    # All traces decay alike and meet the same errors, so a step changes two shared numbers and one state:
    # a state's trace is scale * traces[s], and its value is base[s] + traces[s] * credit.
    base = [0.0] * log.states
    traces: dict[int, float] = {}
    scale, credit = 1.0, 0.0
    used, rows = usable_rows(log, gamma), np.arange(len(log))
    # A row that leads to no estimate takes the outcome of a usable move from its state, drawn at random.
    moves = rows[used & ~log.terminated]
    moves = moves[np.argsort(log.state[moves], kind="stable")]
    first, after = (np.searchsorted(log.state[moves], log.state, side) for side in ("left", "right"))
    lost = ~used & (after > first)
    rows[lost], used = moves[np.random.default_rng(0).integers(first[lost], after[lost])], used | lost
    clears = log.last | ~np.roll(used, -1)
    columns = log.state, log.reward[rows], log.next_state[rows], log.terminated, clears
    for state, reward, successor, terminated, last in zip(*(c[used].tolist() for c in columns), strict=True):
        held = traces.get(state, 0.0)
        value = base[state] + held * credit
        next_value = 0.0 if terminated else base[successor] + traces.get(successor, 0.0) * credit
        traces[state] = held = 1 / scale + (held if accumulate else 0.0)
        base[state] = value - held * credit
        credit += alpha * (reward + gamma * next_value - value) * scale
        scale *= 0.0 if last else decay
        if scale < _RESCALE_BELOW:
            for traced, z in traces.items():
                base[traced] += z * credit
            traces = {s: z * scale for s, z in traces.items() if z * scale > _NEGLIGIBLE_TRACE}
            scale, credit = 1.0, 0.0

    values = np.array(base)
    if not np.isfinite(values).all():
        raise InputError(f"TD(λ) diverged on this log; use an alpha below {alpha:g}, or replacing traces")
    return np.where(log.total(used) > 0, values, np.nan)
