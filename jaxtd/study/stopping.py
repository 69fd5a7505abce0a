"""Saving before a scheduler's SIGTERM ends the process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class _Terminated(BaseException):
    """SIGTERM has arrived."""


@contextmanager
def saving_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the body, which saves its work, and only then end the process.

    This also takes the signal back from `jax.distributed`, which would note it and run on.
    """
    before = signal.getsignal(signal.SIGTERM)
    if before is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, _terminate if before == signal.SIG_DFL else before)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, before)
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # A container's first process ignores the signal.
    finally:
        signal.signal(signal.SIGTERM, before)


def _terminate(*_: object) -> NoReturn:
    raise _Terminated
