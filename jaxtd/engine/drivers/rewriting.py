"""Replacing operations throughout a traced program by their native forms.

This comes after `grad` and `vmap`, and so serves whatever code wrote the operation.
"""

import functools
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxtd.core.compiling import compiling_for
from jaxtd.engine.drivers.native_forms import NATIVE_FORMS


def with_native_forms(jaxpr: Jaxpr) -> Jaxpr:
    """`jaxpr`, with each operation that has a native form replaced, however deep it lies."""
    return _rewrite(jaxpr, {})


def _rewrite(node: Any, done: dict[int, Any]) -> Any:
    """An equation's parameter with its programs rewritten. It is the same object if nothing changed."""
    if type(node) is tuple:
        items = tuple(_rewrite(item, done) for item in node)
        return node if _are_same(items, node) else items
    if isinstance(node, Jaxpr):
        if id(node) not in done:
            equations = [_rewrite_equation(equation, done) for equation in node.eqns]
            done[id(node)] = node if _are_same(equations, node.eqns) else node.replace(eqns=equations)
        return done[id(node)]
    if isinstance(node, ClosedJaxpr):
        jaxpr = _rewrite(node.jaxpr, done)
        return node if jaxpr is node.jaxpr else ClosedJaxpr(jaxpr, node.consts)
    return node


def _rewrite_equation(equation: JaxprEqn, done: dict[int, Any]) -> JaxprEqn:
    if form := NATIVE_FORMS.get(equation.primitive):
        replacement = jax.jit(functools.partial(form, **equation.params))
        with compiling_for("native"):
            traced = jax.make_jaxpr(replacement)(*[operand.aval for operand in equation.invars])
        if not traced.out_avals:
            return equation
        (call,) = traced.eqns
        return equation.replace(primitive=call.primitive, params=call.params)
    params = {name: _rewrite(param, done) for name, param in equation.params.items()}
    return (
        equation if _are_same(params.values(), equation.params.values()) else equation.replace(params=params)
    )


def _are_same(these: Any, those: Any) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
