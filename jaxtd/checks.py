"""Checks on what users hand us, and the one exception that they raise."""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

from jaxtd.advice import suggest, suggest_key

P = ParamSpec("P")
T = TypeVar("T")
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
LARGEST_INT32 = 2**31 - 1
SEED_VALUES = 2**32


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it and exits with 2."""


class UnknownKeywordError(InputError, TypeError):
    """A keyword that a function or class does not take."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put `place` before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from error


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float if it is a finite number from `low` to `high`."""
    if not _is_real(value) or not abs(value) <= LARGEST_FLOAT32:
        raise InputError(f"{name} must be a finite number{_bounds(low, high)}, not {value!r}")
    if not low <= value <= high:
        raise InputError(f"{name} must be a number{_bounds(low, high)}, not {value}")
    return float(value)


def check_integer(name: str, value: Any, low: int = 0, high: int = LARGEST_INT32) -> int:
    """Return `value` as an int if it is whole and lies from `low` to `high`."""
    # Ranges such as geomspace(1, 512, 10) give whole numbers only to rounding.
    if not (_is_real(value) and low - 0.5 < value < high + 0.5 and _is_whole(value)):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return round(float(value))


def check_seed(value: Any, name: str = "seed") -> int:
    """Return `value` as an int if it can be a seed."""
    return check_integer(name, value, 0, SEED_VALUES - 1)


def check_flag(name: str, value: Any) -> bool:
    """Return `value` if it is true or false."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, options: Iterable[Any]) -> Any:
    """Return `value` if it is one of `options`; otherwise name the nearest."""
    options = list(options)
    if isinstance(value, bool) or value not in options:
        raise InputError(f"unknown {name} {value!r}; {suggest(value, options)}")
    return value


def checking_keywords(
    function: Callable[P, T], owner: str = "", relatives: Callable[[], Mapping[str, Collection[str]]] = dict
) -> Callable[P, T]:
    """`function`, which answers a keyword that it does not take with the one that was meant."""

    @functools.wraps(function)
    def checked(*positional: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*positional, **keywords)
        except TypeError:
            parameters = inspect.signature(function).parameters
            unknown = [key for key in keywords if key not in parameters]
            if not unknown or any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                raise
        name = owner or function.__qualname__.removesuffix(".__init__")
        advice = suggest_key(unknown[0], name, [key for key in parameters if key != "self"], relatives())
        raise UnknownKeywordError(f"unknown keyword {unknown[0]!r} for {name}; {advice}")

    return checked


def _is_real(value: Any) -> bool:
    if isinstance(value, int | float):
        return not isinstance(value, bool)
    return getattr(value, "shape", None) == () and getattr(value.dtype, "kind", "") in ("i", "u", "f")


def _is_whole(value: Any) -> bool:
    return math.isclose(value, round(float(value)), rel_tol=1e-13)


def _bounds(low: float, high: float) -> str:
    if math.isfinite(high):
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if math.isfinite(low) else ""
