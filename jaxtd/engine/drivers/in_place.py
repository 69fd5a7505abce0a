"""Scheduling a step that rewrites whole arrays, such as a network's weights, its trace and Adam's moments.

XLA copies an array unless its write depends on every read of it. So the traced step is cut in two. First
comes all that reads, such as forward and backward passes, and then the updates that go entry by entry.
What the step works out twice, such as the forward pass behind both a value and its gradient, is merged.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from jaxtd.core.compiling import apart, current_target
from jaxtd.engine.drivers.row_updates import Atom, type_of, value_of, variables, works_by_rows, write_by_rows

T = TypeVar("T")

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def in_place(step: Callable[[T], T], state: T) -> T:
    """`step(state)`, with its updates of whole arrays made last, each over the array that it replaces."""
    traced, (leaves, structure) = jax.make_jaxpr(step)(state), jax.tree.flatten(state)
    jaxpr = traced.jaxpr
    names: dict[Var, Atom] = {name: name for name in (*jaxpr.constvars, *jaxpr.invars)}
    distinct: dict[Hashable, JaxprEqn] = {}
    _inline(jaxpr, names, distinct)
    results = [_renamed(result, names) for result in jaxpr.outvars]
    reading, updates = _split(list(distinct.values()), results)
    if not updates:
        return jax.tree.unflatten(structure, jax.core.eval_jaxpr(jaxpr, traced.consts, *leaves))

    operands = variables(operand for equation in updates.values() for operand in equation.invars)
    wanted = [name for name in variables([*jaxpr.invars, *results, *operands]) if name not in updates]
    values = jax.core.eval_jaxpr(jaxpr.replace(eqns=reading, outvars=wanted), traced.consts, *leaves)
    known = dict(zip(wanted, values, strict=True))
    # As the results of one call, the updates' operands come after all that has led to any of them.
    found = {name: known[name] for equation in reading for name in equation.outvars if name in operands}
    known.update(zip(found, apart(lambda *values: values, current_target())(*found.values()), strict=True))

    replaced = {new: old for new, old in zip(results, jaxpr.invars, strict=True) if isinstance(new, Var)}
    written: dict[Var, Array] = {}
    for linked in _linked(updates):
        if targets := {new: replaced[new] for new in updates if new in linked and new in replaced}:
            written |= write_by_rows(targets, updates, known)
    return jax.tree.unflatten(structure, [value_of(result, known | written) for result in results])


def _inline(
    jaxpr: Jaxpr, names: dict[Var, Atom], distinct: dict[Hashable, JaxprEqn], call: JaxprEqn | None = None
) -> None:
    """Add its equations to `distinct`, and their results to `names`. Calls not kept `apart` are opened."""
    marked = variables(e.invars[0] for e in jaxpr.eqns if e.primitive.name == "xla_metadata_value")
    for equation in jaxpr.eqns:
        if call is not None:  # Only the call knows the user's line, which a slow path's message needs.
            equation = equation.replace(source_info=call.source_info)
        operands = [_renamed(operand, names) for operand in equation.invars]
        called = equation.params.get(_CALLS.get(equation.primitive.name, ""))
        results: list[Any]
        if called is None or called.consts or any(name in marked for name in equation.outvars):
            renamed = equation.replace(invars=operands, outvars=[Var(name.aval) for name in equation.outvars])
            results = distinct.setdefault(_meaning(renamed), renamed).outvars
        else:
            own = dict(zip(called.jaxpr.invars, operands, strict=True))
            _inline(called.jaxpr, own, distinct, equation)
            results = [_renamed(result, own) for result in called.jaxpr.outvars]
        names.update(zip(equation.outvars, results, strict=True))


def _meaning(equation: JaxprEqn) -> Hashable:
    """What is equal for two equations that must have equal results."""
    operands = [
        (atom.aval, np.asarray(atom.val).tobytes()) if isinstance(atom, Literal) else atom
        for atom in equation.invars
    ]
    return object() if equation.effects else (equation.primitive, *equation.params.items(), *operands)


def _renamed(atom: Atom, names: dict[Var, Atom]) -> Atom:
    return atom if isinstance(atom, Literal) else names[atom]


def _split(equations: list[JaxprEqn], results: list[Atom]) -> tuple[list[JaxprEqn], dict[Var, JaxprEqn]]:
    """The equations that must come first, and by their results the updates, which none of those reads."""
    reading, updates = [], []
    live, read = set(variables(results)), set[Var]()
    for equation in reversed(equations):
        if not (equation.effects or live.intersection(equation.outvars)):
            continue
        live.update(operands := variables(equation.invars))
        if works_by_rows(equation) and (result := equation.outvars[0]) not in read:
            updates.append(equation)
            read.update(operand for operand in operands if type_of(operand).size < type_of(result).size)
        else:
            reading.append(equation)
            read.update(operands)
    return reading[::-1], {equation.outvars[0]: equation for equation in reversed(updates)}


def _linked(updates: dict[Var, JaxprEqn]) -> list[set[Var]]:
    """The sets of arrays of one shape that updates make from each other, such as a layer and its trace."""
    sets: list[set[Var]] = []
    for result, equation in updates.items():
        own = {
            result,
            *(name for name in variables(equation.invars) if type_of(name).shape == type_of(result).shape),
        }
        met, sets = [each for each in sets if each & own], [each for each in sets if not each & own]
        sets.append(own.union(*met))
    return sets
