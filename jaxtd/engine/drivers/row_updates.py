"""Traced updates of arrays of one shape, made a few rows at a time.

XLA makes a pass through memory for each array that it writes. Here all the passes over some rows follow one
another, while those rows are in the nearest cache.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal, Var

from jaxtd.core.compiling import computed_once

Atom = Var | Literal
FEWEST_ENTRIES = 64  # Copying a smaller array costs next to nothing.
ENTRIES_A_TURN = 2048

_COSTLY = "div sqrt rsqrt pow exp expm1 log log1p tanh logistic"
_CHEAP = """add add_any sub mul neg abs sign max min clamp square integer_pow eq ne lt le gt ge and or not
    is_finite select_n convert_element_type copy broadcast_in_dim transpose"""


def works_by_rows(equation: JaxprEqn) -> bool:
    """Whether its result is large, and some rows of it need only those rows of its operands."""
    if equation.primitive is lax.dot_general_p:  # An outer product does, which a layer's gradient is.
        (summed, _), (batch, _) = equation.params["dimension_numbers"]
        if batch or math.prod(type_of(equation.invars[0]).shape[axis] for axis in summed) > 1:
            return False
    elif equation.primitive.name not in _COSTLY.split() + _CHEAP.split():
        return False
    result = type_of(equation.outvars[0])
    return result.size >= FEWEST_ENTRIES and not jnp.issubdtype(result.dtype, jax.dtypes.extended)


def write_by_rows(
    targets: dict[Var, Var], updates: dict[Var, JaxprEqn], known: dict[Var, Array]
) -> dict[Var, Array]:
    """Some results of `updates`, each written over the `known` array that `targets` pairs it with."""
    length, *rest = type_of(next(iter(targets))).shape
    most = max(1, ENTRIES_A_TURN // math.prod(rest))
    count = max(count for count in range(1, most + 1) if length % count == 0)
    if len(targets) == 1 or count * math.prod(rest) < FEWEST_ENTRIES:
        count = length

    def write_some(turn: Array, arrays: list[Array]) -> list[Array]:
        rows = _Rows(updates, known, dict(zip(targets.values(), arrays, strict=True)), turn * count, count)
        return rows.write(targets)

    arrays, first = [known[old] for old in targets.values()], jnp.uint32(0)
    if count == length:
        arrays = write_some(first, arrays)
    else:
        arrays = lax.fori_loop(first, jnp.uint32(length // count), write_some, arrays)
    return dict(zip(targets, arrays, strict=True))


def variables(atoms: Iterable[Atom]) -> dict[Var, None]:
    """The distinct variables among `atoms`, in order."""
    return dict.fromkeys(atom for atom in atoms if isinstance(atom, Var))


def type_of(atom: Atom) -> jax.core.ShapedArray:
    """An array's shape and type."""
    return cast(jax.core.ShapedArray, atom.aval)


def value_of(atom: Atom, known: dict[Var, Array]) -> Array:
    """A constant's value, or a `known` variable's."""
    return jnp.asarray(atom.val, type_of(atom).dtype) if isinstance(atom, Literal) else known[atom]


class _Rows:
    """`count` rows of the updates, from `start` on. The `arrays` to overwrite go by their old names."""

    def __init__(
        self,
        updates: dict[Var, JaxprEqn],
        known: dict[Var, Array],
        arrays: dict[Var, Array],
        start: Array,
        count: int,
    ) -> None:
        self.updates, self.known, self.arrays, self.start, self.count = updates, known, arrays, start, count
        self.uses = Counter(name for equation in updates.values() for name in variables(equation.invars))
        self.stored: dict[Var, Array] = {}  # rows that have been worked out, and are in memory

    def write(self, targets: dict[Var, Var]) -> list[Array]:
        """The arrays with these rows rewritten. Each waits until its old rows have had their last use."""
        to_come, waiting, written = list(targets), [], {}
        while to_come:
            new = to_come.pop(0)
            for name in self._steps_to([new]):
                if (
                    name is not new
                    and type_of(name).shape == type_of(new).shape
                    and self._is_worth_storing(name)
                ):
                    self._store(name, self._rows(name, 0, {}))
            self.stored[new] = rows = self._rows(new, 0, {})
            if any(targets[new] in variables(self.updates[name].invars) for name in self._steps_to(to_come)):
                self._store(new, rows)
                waiting.append(new)
            else:
                written[new] = self._overwritten(targets[new], new)
        for new in waiting:
            written[new] = self._overwritten(targets[new], new)
        return [written[new] for new in targets]

    def _steps_to(self, results: list[Var]) -> list[Var]:
        """The updates that are still to be worked out for these results, in order."""
        needed, steps = set(results), []
        for name in reversed(self.updates):
            if name in needed and name not in self.stored:
                needed.update(variables(self.updates[name].invars))
                steps.append(name)
        return steps[::-1]

    def _is_worth_storing(self, name: Var) -> bool:
        operations = (self.updates[step].primitive.name for step in self._steps_to([name]))
        return self.uses[name] > 1 and any(operation in _COSTLY.split() for operation in operations)

    def _store(self, name: Var, rows: Array) -> None:
        self.stored[name] = computed_once(rows)
        self._go_on_after(self.stored[name])

    def _overwritten(self, old: Var, new: Var) -> Array:
        array = lax.dynamic_update_slice_in_dim(
            self.arrays.pop(old), self.stored[new], self.start, 0, allow_negative_indices=False
        )
        self.stored[new] = self._slice(array, 0)
        self._go_on_after(array)
        return array

    def _go_on_after(self, array: Array) -> None:
        # XLA takes this 0 for a dependence, and LLVM then drops it.
        self.start += jnp.isnan(array[(0,) * array.ndim]).astype(jnp.uint32) >> 1

    def _rows(self, name: Atom, axis: int | None, done: dict[tuple[Var, int | None], Array]) -> Array:
        """The part of a value that these rows need, which lies along `axis`, or else all of it."""
        if isinstance(name, Literal):
            return self._slice(value_of(name, self.known), axis)
        if name not in self.updates:
            arrays = self.arrays if axis == 0 and name in self.arrays else self.known
            return self._slice(arrays[name], axis)
        if axis == 0 and name in self.stored:
            return self.stored[name]
        if (name, axis) not in done:
            equation, params = self.updates[name], dict(self.updates[name].params)
            if axis is not None and "shape" in params:
                params["shape"] = (*params["shape"][:axis], self.count, *params["shape"][axis + 1 :])
            pairs = zip(equation.invars, _axes_behind(equation, axis), strict=True)
            done[name, axis] = equation.primitive.bind(*(self._rows(*pair, done) for pair in pairs), **params)
        return done[name, axis]

    def _slice(self, array: Array, axis: int | None) -> Array:
        if axis is None:
            return array
        return lax.dynamic_slice_in_dim(array, self.start, self.count, axis, allow_negative_indices=False)


def _axes_behind(equation: JaxprEqn, axis: int | None) -> list[int | None]:
    """For each operand, the axis that becomes this `axis` of the result, if any does."""
    shapes, params = [type_of(operand).shape for operand in equation.invars], equation.params
    length = None if axis is None else type_of(equation.outvars[0]).shape[axis]
    match equation.primitive.name:  # For each axis of each operand, its place in the result:
        case "transpose":
            places = [[params["permutation"].index(own) for own in range(len(shapes[0]))]]
        case "broadcast_in_dim":
            places = [list(params["broadcast_dimensions"])]
        case "dot_general":
            free = iter(range(type_of(equation.outvars[0]).ndim))
            pairs = zip(shapes, params["dimension_numbers"][0], strict=True)
            places = [
                [-1 if i in summed else next(free) for i in range(len(shape))] for shape, summed in pairs
            ]
        case _:
            places = [list(range(len(shape))) for shape in shapes]
    return [
        place.index(axis) if axis in place and shape[place.index(axis)] == length else None
        for place, shape in zip(places, shapes, strict=True)
    ]
