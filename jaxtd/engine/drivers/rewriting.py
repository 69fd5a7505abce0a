"""Replacing operations throughout a traced program by their native forms.

This comes after `grad` and `vmap`, and so serves whatever code wrote the operation.
"""

import functools

import jax
from jax.extend.core import Jaxpr, JaxprEqn

from jaxtd.core.compiling import compiling_for
from jaxtd.core.rewriting import with_replacements
from jaxtd.engine.drivers.native_forms import NATIVE_FORMS


def with_native_forms(jaxpr: Jaxpr) -> Jaxpr:
    """`jaxpr`, with each operation that has a native form replaced, however deep it lies."""
    return with_replacements(jaxpr, _native_form)


def _native_form(equation: JaxprEqn) -> JaxprEqn | None:
    if (form := NATIVE_FORMS.get(equation.primitive)) is None:
        return None
    replacement = jax.jit(functools.partial(form, **equation.params))
    with compiling_for("native"):
        traced = jax.make_jaxpr(replacement)(*[operand.aval for operand in equation.invars])
    if not traced.out_avals:
        return equation
    (call,) = traced.eqns
    return equation.replace(primitive=call.primitive, params=call.params)
