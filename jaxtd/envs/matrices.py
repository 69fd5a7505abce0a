"""Transition matrices as other toolboxes lay them out, turned into outcome lists [S, A, K]."""

import math
from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_flag
from jaxtd.envs import tables

MAX_DENSE_ENTRIES = 1_000_000_000


class Matrices:
    """Reads `probability` and `successor` [S, A, K], and then any table that is laid out like them."""

    def __init__(
        self, probability: Any, successor: Any, action_first: bool | None, pairs: tuple[Any, Any]
    ) -> None:
        self.action_first = None if action_first is None else check_flag("action_first", action_first)
        self.pairs = None if all(given is None for given in pairs) else _pairs(*pairs)
        if self.pairs is not None and (action_first is not None or successor is not None):
            raise InputError("s_indices and a_indices set the layout; leave out action_first and successor")
        if _has_sparse(probability):
            self.action_first = self.action_first is not False
        elif not _is_sparse(probability):
            probability = tables.as_array("probability", probability)
        #: Whether the state is taken to come first, where the shape would also allow the action to.
        self.is_presumed = False
        if self.action_first is None and successor is None and len(shape := probability.shape) == 3:
            self.action_first, self.is_presumed = shape[0] != shape[1] == shape[2], len(set(shape)) == 1

        matrix = self._arrange("probability", probability)
        if isinstance(matrix, _Sparse) and successor is not None:
            raise InputError("the columns of a sparse matrix are the next states; leave out `successor`")
        self.shape = _check_shape(matrix.shape, successor is None)
        #: Whether only the outcomes that can happen are kept, as a full table would be too large.
        self.is_gathered = isinstance(matrix, _Sparse) or (
            successor is None and matrix.size > tables.MAX_OUTCOMES
        )
        if self.is_gathered:
            self.probability, self.successor = _gathered(matrix)
        else:
            tables.check_size(*self.shape)
            every_state = np.broadcast_to(np.arange(self.shape[-1]), self.shape)
            self.probability = matrix
            self.successor = every_state if successor is None else self._arrange("successor", successor)

    @property
    def listed(self) -> np.ndarray:
        """The mask [S, A] of the pairs that have a row."""
        listed = np.zeros(self.shape[:2], bool)
        listed[self.pairs or ...] = True
        return listed

    def check_one_reading(self, unused: np.ndarray, *per_outcome: np.ndarray | None) -> None:
        """Refuse tables, as `read` gave them, that would be another task with the action first."""
        if not self.is_presumed or (~self.probability.any(axis=-1).T & ~unused).any():
            return  # Read the other way, a pair that is in use would have no outcome.
        cubes = [t for t in (self.probability, self.successor, *per_outcome) if t is not None and t.ndim == 3]
        if any(not np.array_equal(cube, cube.swapaxes(0, 1), equal_nan=True) for cube in cubes):
            raise InputError(
                "with as many actions as states, these arrays are one task as [states, actions, states] and "
                "another as pymdptoolbox's [actions, states, states]; set action_first to false for the "
                "first, or to true for the second"
            )

    def read(self, name: str, value: Any, *other_shapes: tables.Shape) -> np.ndarray:
        """`value` as [S, A, K], or in one of `other_shapes`."""
        if _is_sparse(value) and value.shape in other_shapes:
            value = value.toarray()
        if not _is_sparse(value) and not _has_sparse(value):
            value = tables.as_array(name, value)
            if self.pairs is not None and value.shape == self.pairs[0].shape:
                table = np.zeros(self.shape[:2])
                table[self.pairs] = value
                return table
            if value.shape in other_shapes:
                return value
        matrix = self._arrange(name, value)
        if matrix.shape != self.shape:
            states, actions, last = self.shape
            shapes = [*other_shapes, (actions, states, last) if self.action_first else self.shape]
            raise InputError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {_shape(value)}")
        if isinstance(matrix, np.ndarray):
            return np.take_along_axis(matrix, self.successor, axis=-1) if self.is_gathered else matrix
        rows = np.arange(self.successor.size) // self.successor.shape[-1]
        return matrix.rows[rows, self.successor.ravel()].reshape(self.successor.shape)

    def _arrange(self, name: str, value: Any) -> Any:
        """An array or a `_Sparse` with the state first."""
        if self.pairs is not None:
            states, actions = self.pairs
            value = value if _is_sparse(value) else tables.as_array(name, value)
            if value.shape[:-1] != states.shape or states.max() >= value.shape[-1]:
                raise InputError(f"{name} must have a row for each of s_indices and a column for each state")
            return _Sparse(name, value, states, actions)
        if _has_sparse(value):
            from scipy import sparse

            if not self.action_first or set(map(_shape, value)) != {_shape(value[0])[:1] * 2}:
                raise InputError(
                    f"a list of sparse matrices as {name} must hold one [S, S] for each action, and goes "
                    "only with action_first"
                )
            value = sparse.vstack([sparse.csr_array(matrix) for matrix in value])
        if _is_sparse(value):
            return self._unstack(name, value)
        array = tables.as_array(name, value)
        return array.swapaxes(0, 1) if self.action_first and array.ndim == 3 else array

    def _unstack(self, name: str, matrix: Any) -> "_Sparse":
        """A sparse matrix that has a row for every pair of a state and an action."""
        rows, states = math.prod(matrix.shape[:-1]), matrix.shape[-1]
        if matrix.ndim == 3 and matrix.shape[1 if self.action_first else 0] != states:
            axes = "actions, states" if self.action_first else "states, actions"
            raise InputError(f"{name} must have shape [{axes}, states], not {matrix.shape}")
        if not rows * states or rows % states or (rows > states and self.action_first is None):
            raise InputError(
                f"{name} is one sparse matrix of shape {matrix.shape}; give s_indices and a_indices for "
                "its rows, or, if it has a row for every pair, say whether they are stacked action_first"
            )
        index = np.arange(rows)
        pairs = np.divmod(index, states)[::-1] if self.action_first else np.divmod(index, rows // states)
        return _Sparse(name, matrix.reshape(rows, states), *pairs)


class _Sparse:
    """A matrix [S, A, S], from one whose rows belong to the pairs of `states` and `actions`."""

    def __init__(self, name: str, matrix: Any, states: np.ndarray, actions: np.ndarray) -> None:
        from scipy import sparse

        given = sparse.coo_array(matrix if _is_sparse(matrix) else tables.as_array(name, matrix))
        count, width = int(actions.max()) + 1, given.shape[1]
        self.shape = max(int(states.max()) + 1, width), count, width
        tables.check_size(self.shape[0], count, 1)
        positions = (states * count + actions)[given.row], given.col
        data = tables.as_array(name, given.data).astype(float)
        self.rows = sparse.csr_array((data, positions), shape=(self.shape[0] * count, width))


def _pairs(s_indices: Any, a_indices: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.ndim(s_indices) != 1 or np.shape(s_indices) != np.shape(a_indices) or not len(s_indices):
        raise InputError(
            "s_indices and a_indices must be lists of one length: the state and action of each row"
        )
    states, actions = (
        tables.indices(name, tables.as_array(name, given), limit).astype(np.intp)
        for name, given, limit in [
            ("s_indices", s_indices, tables.MAX_STATES),
            ("a_indices", a_indices, tables.MAX_OUTCOMES),
        ]
    )
    if len(np.unique(states * tables.MAX_OUTCOMES + actions)) < len(states):
        raise InputError("s_indices and a_indices list a pair twice; give each pair one row")
    return states, actions


def _gathered(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and successors [S, A, K] of a matrix's entries that are not zero."""
    states, actions, _ = matrix.shape
    tables.check_size(states, actions, 1)
    row, column, chance = _entries(matrix)
    if not (fine := chance >= -tables.ROUNDING).all():
        bad = np.argmin(fine)
        where = f"action {row[bad] % actions} from state {row[bad] // actions} to {column[bad]}"
        raise InputError(f"the probability of {where} must be at least 0, not {chance[bad]:g}")
    slot = np.arange(len(row)) - np.searchsorted(row, row)
    shape = states, actions, int(slot.max(initial=0)) + 1
    tables.check_size(*shape)
    probability, successor = np.zeros(shape), np.zeros(shape, np.int32)
    probability[row // actions, row % actions, slot] = chance
    successor[row // actions, row % actions, slot] = column
    return probability, successor


def _entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row s · A + a, the column and the value of each entry that is not zero, in order."""
    if isinstance(matrix, _Sparse):
        matrix.rows.eliminate_zeros()
        entries = matrix.rows.tocoo()
        return entries.row, entries.col, entries.data
    states, actions, _ = matrix.shape
    if matrix.size > MAX_DENSE_ENTRIES:
        raise InputError(f"a dense probability of shape {matrix.shape} is too large; use sparse matrices")
    tables.check_size(states, actions, int(np.count_nonzero(matrix, axis=-1).max()))
    state, action, column = np.nonzero(matrix)
    return state * actions + action, column, matrix[state, action, column]


def _check_shape(shape: tables.Shape, is_matrix: bool) -> tables.Shape:
    if len(shape) != 3 or 0 in shape or (is_matrix and shape[0] != shape[2]):
        raise InputError(
            "probability must have shape [states, actions, states], or [actions, states, states], or "
            f"[states, actions, outcomes] together with `successor`, not {shape}; a Markov reward process "
            "has one action"
        )
    return shape


def _shape(value: Any) -> tables.Shape:
    return (len(value), *np.shape(value[0])) if _has_sparse(value) else np.shape(value)


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")  # Asking SciPy would load it for every task.


def _has_sparse(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    )
    return is_list and any(map(_is_sparse, value))
