"""Replacing operations throughout a traced program."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

Program = TypeVar("Program", Jaxpr, ClosedJaxpr)


def with_replacements(program: Program, replacement: Callable[[JaxprEqn], JaxprEqn | None]) -> Program:
    """`program`, with each equation that has a `replacement` replaced, however deep it lies.

    What holds no such equation stays the same object, so that JAX still knows it.
    """
    done: dict[int, Jaxpr] = {}

    def rewrite(node: Any) -> Any:
        if type(node) is tuple:
            items = tuple(map(rewrite, node))
            return node if _are_same(items, node) else items
        if isinstance(node, Jaxpr):
            if id(node) not in done:
                equations = list(map(rewrite_equation, node.eqns))
                done[id(node)] = node if _are_same(equations, node.eqns) else node.replace(eqns=equations)
            return done[id(node)]
        if isinstance(node, ClosedJaxpr):
            jaxpr = rewrite(node.jaxpr)
            return node if jaxpr is node.jaxpr else ClosedJaxpr(jaxpr, node.consts)
        return node

    def rewrite_equation(equation: JaxprEqn) -> JaxprEqn:
        if (replaced := replacement(equation)) is not None:
            return replaced
        params = {name: rewrite(param) for name, param in equation.params.items()}
        if _are_same(params.values(), equation.params.values()):
            return equation
        return equation.replace(params=params)

    return rewrite(program)


def _are_same(these: Iterable[Any], those: Iterable[Any]) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
