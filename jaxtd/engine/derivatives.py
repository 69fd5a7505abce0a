"""Derivatives of a run, in the numbers that cannot change what happens in it."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import JaxprEqn, jaxpr_as_fun
from jax.extend.core.primitives import copy_p

from jaxtd.checks import InputError
from jaxtd.core.rewriting import with_replacements
from jaxtd.engine.simulation import Simulation

Result = TypeVar("Result")


def differentiable(drive: Callable[[Simulation, Array], Result]) -> Callable[[Simulation, Array], Result]:
    """`drive(simulation, seed)`, with a derivative that is right or refused."""

    def differentiate(primals: tuple[Simulation, Array], tangents: tuple[Any, Any]) -> tuple[Result, Result]:
        simulation, seed = primals
        _refuse_steering(simulation, tangents[0])
        leaves = jax.tree.leaves(simulation)
        moving = {i: t for i, t in enumerate(jax.tree.leaves(tangents[0])) if _is_moving(t)}
        program, shapes = jax.make_jaxpr(drive, return_shape=True)(simulation, seed)
        plain = jaxpr_as_fun(with_replacements(program, _stand_in))

        def floats(moved: dict[int, Array]) -> tuple[dict[int, Array], list[Array]]:
            outputs = plain(*(moved.get(i, leaf) for i, leaf in enumerate(leaves)), seed)
            return {i: x for i, x in enumerate(outputs) if jnp.issubdtype(x.dtype, jnp.floating)}, outputs

        # Reverse mode cannot enter a loop of unknown length. Inputs are few, so go forward once for each.
        jacobian, outputs = jax.jacfwd(floats, has_aux=True)({i: leaves[i] for i in moving})

        def change(slopes: dict[int, Array]) -> Any:
            return sum(
                jnp.tensordot(slopes[i], t, jnp.ndim(t), precision="highest") for i, t in moving.items()
            )

        changes = [
            change(jacobian[o]) if o in jacobian else zero_from_primal(x) for o, x in enumerate(outputs)
        ]
        result = jax.tree.structure(shapes)
        return jax.tree.unflatten(result, outputs), jax.tree.unflatten(result, changes)

    function = jax.custom_jvp(drive)
    function.defjvp(differentiate, symbolic_zeros=True)
    return function


def _is_moving(tangent: Any) -> bool:
    return not isinstance(tangent, SymbolicZero)


def _refuse_steering(simulation: Simulation, tangents: Simulation) -> None:
    """A derivative cannot see a change of action, outcome or ending, and would miss most of the effect."""
    steering = {"the task": tangents.env}
    if simulation.learner.controls:
        steering["a control learner"] = tangents.learner
    for owner, part in steering.items():
        for path, tangent in jax.tree.leaves_with_path(part):
            if _is_moving(tangent):
                name = jax.tree_util.keystr(path, simple=True, separator=".")
                raise InputError(
                    f"a run has no derivative in `{name}` of {owner}, which can change the steps that are "
                    "taken; compare nearby values in a sweep, whose seeds are paired"
                )


@jax.custom_jvp
def _root(square: Array) -> Array:
    return jnp.sqrt(square)


_root.defjvps(lambda change, root, _: jnp.where(change == 0, 0, change / (2 * root)))

# Operations whose own derivatives would spoil a run's, and single operations that compute the same.
_STAND_INS: dict[str, Callable[[Array], Array]] = {
    # A learner stops a gradient to make a semi-gradient update, but its target still depends on α, γ and λ.
    "stop_gradient": copy_p.bind,
    # A root that stays at 0, such as Adam's for a weight that has not moved, would have the slope 0 / 0.
    "sqrt": _root,
}


def _stand_in(operation: JaxprEqn) -> JaxprEqn | None:
    if (function := _STAND_INS.get(operation.primitive.name)) is None:
        return None
    (other,) = jax.make_jaxpr(function)(operation.invars[0].aval).eqns
    return operation.replace(primitive=other.primitive, params=other.params)
