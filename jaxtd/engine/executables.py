"""Compiling a traced function, unless an earlier process has."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Traced

from jaxtd.engine import store
from jaxtd.engine.provenance import executable_key

_CALLBACK = re.compile(r"custom_call @\w*callback")  # It points into this process.
_UNKNOWN_OPTION = re.compile(r"No such compile option: '(\w+)'")
_turn, _has_turn = threading.Lock(), ContextVar("has_turn", default=False)


class Executable(NamedTuple):
    """A compiled function, its key in the store if it can have one, and the bytes that a call needs."""

    call: Any
    key: str | None
    bytes_needed: int
    image: bytes = b""  # its serialized form, if that is at hand


@contextmanager
def turn_to_trace() -> Iterator[None]:
    """Threads trace in turn, since tracing is Python: the first can then compile while the next traces."""
    with _turn:
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)


def compile_traced(traced: Traced, options: dict[str, Any], device: Any) -> Executable:
    """`traced`, whose arguments and results are arrays in plain lists, compiled for `device`."""
    lowered = traced.lower()
    text = lowered.as_text()
    key = None if _CALLBACK.search(text) else executable_key(text, traced.jaxpr, options, device)
    if stored := load_executable(key, device):
        return stored
    with _giving_way():
        compiled = _compiled(lowered, options)
    memory = compiled.memory_analysis()
    needed = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    if key is None:
        return Executable(compiled, None, needed)
    try:
        serialized = serialize(compiled)
    except NotImplementedError:  # Some versions cannot save constants that are passed as arguments.
        return Executable(compiled, None, needed)
    store.save(key, (serialized, needed))
    return Executable(compiled, key, needed, serialized[0])


def load_executable(key: str | None, device: Any) -> Executable | None:
    """The executable that the store has under `key`, if any."""
    if (stored := store.load(key)) is None:
        return None
    (image, arguments, results), needed = stored
    loaded = deserialize_and_load(image, arguments, results, device.client, [device])
    return Executable(loaded, key, needed, image)


@contextmanager
def _giving_way() -> Iterator[None]:
    """Let another thread have its turn to trace meanwhile."""
    if had_turn := _has_turn.get():
        _turn.release()
    try:
        yield
    finally:
        if had_turn:
            _turn.acquire()


def _compiled(lowered: Any, options: dict[str, Any]) -> Any:
    """Compile with those `options` that this XLA still has."""
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        retired = _UNKNOWN_OPTION.search(str(error))
        if not retired or retired[1] not in options:
            raise
    warnings.warn(f"JAX {jax.__version__} has no option {retired[1]}, so runs may be slower", stacklevel=1)
    return _compiled(lowered, {name: value for name, value in options.items() if name != retired[1]})
