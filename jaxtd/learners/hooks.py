"""Hooks, the methods that a subclass may override, and the check that an override is not ignored."""

import contextlib
import functools
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxtd.checks import InputError
from jaxtd.core.spaces import Space
from jaxtd.learners.methods import blank_start, call_every_method, shapes_of

Function = TypeVar("Function", bound=Callable[..., Any])
Method = tuple[type, str]

_HOOKS: set[Callable[..., Any]] = set()
_watching = threading.RLock()


def hook(method: Function) -> Function:
    """Marks a method that only some learners call, so that an override of it may go unused."""
    _HOOKS.add(method)
    return method


def refuse_unreached(learner: Any, space: Space) -> None:
    """Raise `InputError` if a user's class overrides a hook that no traced step of `learner` calls."""
    kinds: list[Any] = [type(part) for part in (learner, *learner.hooked_parts)]
    methods = tuple((kind, name) for kind in kinds for name in _hooks_of(kind) if is_users(kind, name))
    for (kind, name), calls in count_calls(learner, space, methods).items():
        if not calls:
            raise InputError(
                f"this learner never calls the overridden `{name}` of {kind.__name__}, so it would have no "
                "effect; override a hook that its method uses, or rename this one"
            )


def count_calls(learner: Any, space: Space, methods: tuple[Method, ...]) -> dict[Method, int]:
    """How often one use of each of the learner's methods calls these. It is empty if tracing fails."""
    if not methods:
        return {}
    parts = learner.evolve(gamma=1.0) if learner.gamma is None else learner, space
    try:
        return _counted(*shapes_of(parts), methods, tuple(inspect.getattr_static(*each) for each in methods))
    except Exception:  # The run itself will say what is wrong, and where.
        return {}


@functools.lru_cache(maxsize=256)
def _counted(structure: Any, shapes: Any, methods: tuple[Method, ...], _code: Any) -> dict[Method, int]:
    """The settings of a sweep share this, so long as the methods' `_code` is the same."""

    def use(learner: Any, space: Space) -> None:
        def call(name: str, *arguments: Any) -> None:
            # Only some metrics ask for probabilities, which a learner with its own `act` may lack.
            if arguments and (name != "probabilities" or learner.has_probabilities):
                getattr(learner, name)(*arguments)

        call_every_method(call, learner, space, *blank_start(learner, space), jnp.int32(0))

    calls: Counter[Method] = Counter()
    with _watching, contextlib.ExitStack() as stack:
        for method in methods:
            stack.enter_context(_counting(method, calls))
        jax.eval_shape(use, *structure.unflatten(shapes))
    return {method: calls[method] for method in methods}


@contextlib.contextmanager
def _counting(method: Method, calls: Counter[Method]) -> Iterator[None]:
    """The class counts calls of this method. Parts are rebuilt as a step goes, so an instance could not."""
    (kind, name), original = method, inspect.getattr_static(*method)
    is_inherited = name not in vars(kind)

    def counted(part: Any, *arguments: Any, **keywords: Any) -> Any:
        calls[method] += 1
        return original.__get__(part, kind)(*arguments, **keywords)

    setattr(kind, name, counted)
    try:
        yield
    finally:
        if is_inherited:
            delattr(kind, name)
        else:
            setattr(kind, name, original)


@functools.lru_cache(maxsize=1024)
def _hooks_of(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return sorted({name for name, member in members if inspect.isfunction(member) and member in _HOOKS})


def is_users(kind: type, name: str) -> bool:
    """Whether this method of the class is a user's own."""
    member = getattr(kind, name, None)
    return inspect.isroutine(member) and not member.__module__.startswith("jaxtd.")
