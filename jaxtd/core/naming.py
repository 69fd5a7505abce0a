"""What the name of a part stands for."""

import inspect
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from jaxtd.advice import suggest_part
from jaxtd.checks import InputError

IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")


def resolve(name: str, kind: str, named: Mapping[str, Any]) -> Any:
    """What `name` stands for: an entry of `named`, or the user's own `package.module:Name`, imported."""
    if name in named:
        return named[name]
    if not IMPORT_PATH.fullmatch(name):
        raise InputError(f"unknown {kind} {name!r}; {suggest_part(name, kind, named)}")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(
            f"cannot import the {kind} {name!r} ({error}); install its module or put it beside the study file"
        ) from error


def built(source: Any, kind: str, named: Mapping[str, Any]) -> Any:
    """`source`, or if that is a name, class or factory, what it makes with its defaults."""
    target = resolve(source, kind, named) if isinstance(source, str) else source
    return target() if inspect.isclass(target) or inspect.isroutine(target) else target
