"""`Part`, the base of environments, representations, schedules, learners and metrics.

A part is a frozen dataclass and a pytree. Its numbers are leaves, so one compilation serves every
value of them; its shapes and choices are static.
"""

import contextlib
import copy
import dataclasses
import enum
import inspect
import math
import operator
import reprlib
import sys
import textwrap
import types
import typing
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import jax
import numpy as np

from jaxtd.checks import (
    LARGEST_INT32,
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    checking_keywords,
    suggest,
)

Check = Callable[[str, Any], Any]
_PLAIN_CHECKS: dict[frozenset[type], Check] = {
    frozenset({float}): check_number,
    frozenset({float, int}): check_number,
    frozenset({int}): partial(check_integer, low=-LARGEST_INT32),
    frozenset({bool}): check_flag,
}


class Default(float):
    """A field's default, which is told by its type from an equal number that was given."""


def number(default: float | None, low: float = -math.inf, high: float = math.inf) -> Any:
    """A traced real field with bounds."""
    return field(default, check=partial(check_number, low=low, high=high))


def integer(default: int | None, low: int = 0, high: int = LARGEST_INT32, *, traced: bool = False) -> Any:
    """A whole-number field with bounds. It is static, as a shape must be, unless `traced`."""
    return field(default, check=partial(check_integer, low=low, high=high), static=not traced)


def choice(*options: str) -> Any:
    """A static field that holds one of `options`, by default the first."""
    return field(options[0], check=partial(check_choice, options=options), static=True, options=options)


def nested(
    default: Any,
    kind: type,
    named: Mapping[str, Callable[..., Any]],
    or_else: Check | None = None,
    *,
    optional: bool = False,
) -> Any:
    """A field that holds another part, as an object or by its name in `named`, or `None` if `optional`."""

    def check(name: str, value: Any) -> Any:
        if isinstance(value, kind) or (optional and value is None):
            return value
        if isinstance(value, str) and value in named:
            return named[value]()
        if or_else and not isinstance(value, str):
            return or_else(name, value)
        raise InputError(f"unknown {name} {value!r}; {suggest(value, named)}")

    return field(default, check=check, named=named)


def field(default: Any = dataclasses.MISSING, *, static: bool = False, **metadata: Any) -> Any:
    """A field that is `static` or not whatever its annotation, with an optional `check(name, value)`."""
    return dataclasses.field(default=default, metadata={"static": static, **metadata})


def is_traced(tree: Any) -> bool:
    """Whether any leaf is being traced, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def overrides(part: object, method: str, base: type) -> bool:
    """Whether a subclass has replaced a method of `base`."""
    return getattr(type(part), method) is not getattr(base, method)


def are_same(first: Any, second: Any) -> bool:
    """Whether two parts are of one class, with equal fields."""
    (leaves, structure), (others, other_structure) = jax.tree.flatten(first), jax.tree.flatten(second)
    same_leaves = (
        one is other or np.array_equal(one, other) for one, other in zip(leaves, others, strict=True)
    )
    return structure == other_structure and all(same_leaves)  # type: ignore[operator]


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Part:
    """Subclasses become frozen, keyword-only dataclasses and pytrees, with no decorator.

    Fields annotated `int`, `str`, `bool`, `Literal`, `Callable` or `tuple[int, ...]` are static.
    All others are leaves, `int | float` among them.

    >>> class Spring(Part):
    ...     stiffness: float = 1.0
    ...     coils: int = 8
    >>> jax.tree.leaves(Spring(stiffness=2))
    [2.0]
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]  # for type checkers
    _checks: ClassVar[dict[str, Check | None]] = {}
    # Static attributes that `__post_init__` works out from the fields, while these still have values.
    _derived: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _refuse_unannotated(cls)
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        cls.__init__ = checking_keywords(cls.__init__, cls.__name__, partial(_relatives, cls))  # type: ignore[method-assign]
        _register(cls)

    def __post_init__(self) -> None:
        for spec in dataclasses.fields(self):
            check, value = self._checks.get(spec.name), getattr(self, spec.name)
            left_out = isinstance(value, Default) or (value is None and spec.default is None)
            if check and not left_out and not isinstance(value, jax.core.Tracer):
                object.__setattr__(self, spec.name, check(spec.name, value))
        self.validate()

    def __repr__(self) -> str:
        """Its numbers, and whatever else is not the default. Arrays are given by their shapes."""
        fields = ((spec, getattr(self, spec.name, None)) for spec in dataclasses.fields(self) if spec.repr)
        shown = (f"{spec.name}={_brief(value)}" for spec, value in fields if _is_worth_showing(spec, value))
        return f"{type(self).__name__}({', '.join(shown)})"

    def validate(self) -> None:
        """Raise `InputError` for fields that are fine alone and wrong together. Leaves may be traced."""

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def evolve(self, **changes: Any) -> Self:
        """`replace` without the checks, for state inside a run."""
        evolved = copy.copy(self)
        vars(evolved).update(changes)
        return evolved

    @classmethod
    def unchecked(cls, **fields: Any) -> Self:
        """A part made from values that have been checked already."""
        part = object.__new__(cls)
        vars(part).update(fields)
        return part


class _Brief(reprlib.Repr):
    """`repr`, with long texts, lists and arrays shortened."""

    def repr_instance(self, value: Any, level: int) -> str:
        if getattr(value, "ndim", 0) and hasattr(value, "dtype"):
            return f"{value.dtype}{list(value.shape)}"
        if inspect.isroutine(value) or inspect.isclass(value):
            return value.__name__
        return (
            repr(value) if isinstance(value, Part) else textwrap.shorten(repr(value), 60, placeholder="...")
        )


_brief = _Brief().repr


def _is_worth_showing(spec: dataclasses.Field[Any], value: Any) -> bool:
    default, named = spec.default, spec.metadata.get("named", {})
    if isinstance(default, str) and default in named:
        default = named[default]()
    return value is not None and (
        _brief(value) != _brief(default) or (type(value) in (int, float, Default) and value != 0)
    )


def _annotation(cls: type, name: str) -> Any:
    """A field's annotation, evaluated if it is text. One that names what is not in scope counts as `Any`."""
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    scope = vars(typing) | getattr(sys.modules.get(owner.__module__), "__dict__", {})
    holder = types.SimpleNamespace(__annotations__={name: inspect.get_annotations(owner)[name]})
    with contextlib.suppress(NameError, AttributeError, SyntaxError, TypeError):
        return typing.get_type_hints(holder, scope)[name]
    return Any


def _alternatives(annotation: Any) -> list[Any]:
    """The types in a union, without `None`."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    members = typing.get_args(annotation) if is_union else [annotation]
    return [member for member in members if member is not types.NoneType]


def _is_static(annotation: Any) -> bool:
    """Whether such a field holds only whole numbers, or can hold something that JAX cannot trace."""
    alternatives = _alternatives(annotation)
    return all(member in (int, bool) for member in alternatives) or any(map(_is_symbolic, alternatives))


def _is_symbolic(annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    if origin is tuple:
        items = [item for item in typing.get_args(annotation) if item is not ...]
        return bool(items) and _is_static(items[0])
    return origin in (str, type, Literal, Callable) or isinstance(origin, enum.EnumType)


def _relatives(cls: type) -> dict[str, list[str]]:
    """The fields of each finished class of the same kind, such as every named learner."""
    kinds = [base for base in cls.__mro__ if Part in base.__bases__][:1]
    for kind in kinds:
        kinds += kind.__subclasses__()
    bases = {base for kind in kinds if kind.__module__.startswith("jaxtd.") for base in kind.__bases__}
    return {k.__name__: [spec.name for spec in dataclasses.fields(k)] for k in kinds if k not in bases}


def _refuse_unannotated(cls: type) -> None:
    """Without an annotation, a number is no field, and a new default is silently ignored."""
    inherited = getattr(cls, "__dataclass_fields__", {})
    for name, value in vars(cls).items():
        spec, annotated = inherited.get(name), name in inspect.get_annotations(cls)
        is_field = "ClassVar" not in str(spec.type) if spec else type(value) in (int, float)
        if is_field and not annotated and not name.startswith("_"):
            raise InputError(
                f"{cls.__name__}: `{name}` has no annotation, so it cannot be set or swept; "
                f"write `{name}: {type(value).__name__} = {value!r}`, or annotate a constant as ClassVar"
            )


def _register(cls: Any) -> None:
    specs = dataclasses.fields(cls)
    annotations = {s.name: _annotation(cls, s.name) for s in specs}
    plain = {name: _PLAIN_CHECKS.get(frozenset(_alternatives(a))) for name, a in annotations.items()}
    cls._checks = {s.name: s.metadata.get("check") or plain[s.name] for s in specs}
    static = [s.name for s in specs if s.metadata.get("static", _is_static(annotations[s.name]))]
    traced = [s.name for s in specs if s.name not in static]
    static += cls._derived
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    # Every call of a jitted function flattens its arguments, so this is kept quick. With two more names, the
    # getter returns a tuple however few the fields are.
    names, count = [*traced, *static], len(traced)
    get_all = operator.attrgetter(*names, "__class__", "__class__")

    def flatten(part: Part) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        values = get_all(part)
        return values[:count], values[count:-2]

    def flatten_with_keys(part: Part) -> tuple[list[Any], tuple[Any, ...]]:
        children, fixed = flatten(part)
        return list(zip(keys, children, strict=True)), fixed

    def unflatten(fixed: tuple[Any, ...], children: Any) -> Part:
        # JAX rebuilds pytrees around tracers, batches and axis numbers, so this skips the checks.
        part = object.__new__(cls)
        vars(part).update(zip(names, (*children, *fixed), strict=True))
        return part

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
