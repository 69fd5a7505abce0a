"""Checks on the arrays that describe a finite MDP."""

from typing import Any

import numpy as np

from jaxtd.checks import LARGEST_FLOAT32, InputError

MAX_STATES = 1_000_000
MAX_OUTCOMES = 20_000_000
_SUM_TOLERANCE = 1e-5  # Admits probabilities that were rounded to single precision.
ROUNDING = 1e-6  # how far below 0 a difference such as 1 - 0.8 - 0.2 may fall

Shape = tuple[int, ...]


def check_size(states: int, actions: int, outcomes: int) -> None:
    """Refuse tables past the limits, before they are built."""
    if states > MAX_STATES or states * actions * outcomes > MAX_OUTCOMES:
        raise InputError(
            f"a task with {states:,} states, {actions:,} actions and {outcomes:,} outcomes an action "
            f"is too large: use at most {MAX_STATES:,} states and {MAX_OUTCOMES:,} outcomes in all"
        )


def as_array(name: str, value: Any) -> np.ndarray:
    """`value` as a real array, not copied."""
    try:
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = value.tolist()
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise InputError(f"{name} must be an array of numbers with rows of equal length")


def numbers(name: str, value: Any, *shapes: Shape, ignored: np.ndarray | None = None) -> np.ndarray:
    """A finite float64 copy of `value`, of one of `shapes`, with zeros in its `ignored` rows."""
    array = as_array(name, value)
    if array.shape not in shapes:
        raise InputError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}")
    array = array.astype(np.float64)
    if ignored is not None:
        array[ignored] = 0
    require(name, array, np.abs(array) <= LARGEST_FLOAT32, "a finite number")
    return array


def per_state(name: str, value: Any, states: int) -> np.ndarray:
    """`value` as a matrix with a row for each state."""
    table = as_array(name, value)
    if table.ndim != 2 or len(table) != states or not table.size:
        raise InputError(
            f"{name} must be a matrix with a row for each of the {states} states, not {table.shape}"
        )
    return numbers(name, table, table.shape)


def flags(name: str, value: Any, shape: Shape) -> np.ndarray:
    """`value` as booleans."""
    array = numbers(name, value, shape)
    require(name, array, (array == 0) | (array == 1), "true or false")
    return array.astype(bool)


def indices(name: str, array: np.ndarray, count: int) -> np.ndarray:
    """`array` as integers from 0 to `count` − 1."""
    fine = (array >= 0) & (array < count) & (array == np.floor(array))
    require(name, array, fine, f"a whole number from 0 to {count - 1}")
    return array.astype(np.int32)


def distributions(name: str, array: np.ndarray) -> np.ndarray:
    """`array` with each last-axis row, which must already sum to 1 up to rounding, normalised."""
    require(name, array, array >= -ROUNDING, "a probability of at least 0")
    array = np.where(array < 0, 0.0, array)
    total = array.sum(axis=-1)
    require(f"the sum of {name}", total, np.abs(total - 1) <= _SUM_TOLERANCE, "1")
    return array / total[..., None]


def require(name: str, array: np.ndarray, fine: np.ndarray, wanted: str) -> None:
    """Name the first entry of `array` that is not `fine`."""
    if not np.all(fine):
        index = np.unravel_index(np.argmin(fine), np.shape(fine))
        where = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{name}{where} must be {wanted}, not {array[index]:.10g}")


def uniform_over(allowed: np.ndarray) -> np.ndarray:
    """Equal probabilities for the true entries of each row."""
    return allowed / allowed.sum(axis=-1, keepdims=True)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def policy_table(name: str, policy: Any, legal: np.ndarray, ignored: np.ndarray | None = None) -> np.ndarray:
    """Probabilities [S, A] from probabilities, or from an action [S] for each state that is not `ignored`."""
    table = numbers(name, policy, legal.shape, legal.shape[:1], ignored=ignored)
    ignored = np.zeros(len(legal), bool) if ignored is None else ignored
    if table.ndim == 1:
        table = indices(name, table, legal.shape[1])[:, None] == np.arange(legal.shape[1])
    table = distributions(name, np.where(ignored[:, None], uniform_over(legal), table))
    require(name, table, legal | (table == 0), "0, as that action is illegal there")
    return table


def check_coverage(target: np.ndarray, behaviour: np.ndarray) -> None:
    """Importance ratios need the behaviour to try whatever the target might do."""
    require(
        "behaviour",
        behaviour,
        (behaviour > 0) | (target == 0),
        "above 0, as the target policy takes that action",
    )
