"""Parts are checked when they are built, and are pytrees whose numbers are leaves."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
import pytest

from jaxtd import InputError, envs, learners, values
from jaxtd.parts import Part, are_same, choice, field, integer, nested, number


class Coil(Part):
    turns: float = 2.0


class Spring(Part):
    stiffness: float = 1.0
    damping: float | None = number(None, 0, 1)
    count: int = 3
    delay: int = integer(4, low=1, traced=True)
    loaded: bool = False
    metal: str = choice("steel", "brass")
    end: Literal["open", "closed"] = "open"
    law: Callable[[float], float] | None = None
    sizes: Any = field((1, 2), static=True)
    coil: Coil = nested("plain", Coil, {"plain": Coil})

    def validate(self):
        if self.loaded and self.metal == "brass":
            raise InputError("brass bears no load")


def test_numbers_are_leaves_and_shapes_and_choices_are_static():
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(Spring(damping=0.5))]
    assert paths == [".stiffness", ".damping", ".delay", ".coil.turns"]


@pytest.mark.parametrize(
    ("annotation", "traced"),
    [
        *((each, True) for each in (int | float, float | int, "int | float", "None | float", Any, "Unknown")),
        *((each, False) for each in ("None | int", "Optional[int]", int | bool, float | str, "Callable")),
    ],
    ids=str,
)
def test_the_whole_annotation_decides_what_is_traced(annotation, traced):
    kind = type("Kind", (Part,), {"__annotations__": {"x": annotation}, "x": 1, "__module__": __name__})
    assert bool(jax.tree.leaves(kind())) == traced


def test_any_spelling_of_a_number_compiles_once_and_a_static_field_again():
    traces = []
    force = jax.jit(lambda spring: traces.append(spring.count) or spring.stiffness * spring.count)
    for stiffness in 2, 2.0, np.float64(2), np.int8(2), np.array(2.0), jax.numpy.float32(2):
        assert force(Spring(stiffness=stiffness, delay=stiffness, count=3.0)) == 6
    assert force(Spring(count=4)) == 4
    assert traces == [3, 4]


@pytest.mark.parametrize(
    "fields",
    [
        {"stiffness": "1"},
        {"stiffness": None},
        {"stiffness": np.inf},
        {"stiffness": 1j},
        {"stiffness": np.ones(2)},
        {"damping": 2},
        {"count": 2.5},
        {"count": True},
        {"delay": 0},
        {"loaded": 1},
        {"metal": "tin"},
        {"coil": 3},
    ],
    ids=str,
)
def test_a_wrong_value_is_refused_by_name(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Spring(**fields)


def test_replace_checks_and_evolve_does_not():
    spring = Spring(loaded=True)
    with pytest.raises(InputError, match="brass"):
        spring.replace(metal="brass")
    assert (spring.evolve(metal="brass").metal, spring.metal) == ("brass", "steel")


def test_it_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Spring().stiffness = 2


def test_it_can_be_built_from_tracers_batched_and_differentiated():
    springs = jax.vmap(lambda damping: Spring(damping=damping))(np.float32([0.1, 0.2]))
    np.testing.assert_allclose(springs.damping, [0.1, 0.2])
    assert jax.grad(lambda coil: -(coil.turns**2))(Coil()).turns == -4


def test_a_repr_gives_the_numbers_and_what_is_not_the_default():
    assert (
        repr(learners.TDLambda(lam=0.8, trace="replacing"))
        == "TDLambda(alpha=0.1, lam=0.8, trace='replacing')"
    )
    assert "Features(matrix=float64[40, 40])" in repr(learners.TD0(values=values.Features(matrix=np.eye(40))))
    assert repr(envs.cliff_walking()) == "<Gridworld: 37 states, 4 actions, γ = 1>"


def test_parts_that_print_alike_can_still_differ():
    one, same, other = (values.Features(matrix=scale * np.eye(3)) for scale in (1, 1, 2))
    assert repr(one) == repr(other)
    assert are_same(one, same)
    assert not are_same(one, other)
    assert not are_same(learners.Sarsa(), learners.QLearning())
