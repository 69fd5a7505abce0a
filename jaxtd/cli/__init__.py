"""Temporal-difference learning in JAX: thousands of seeds and settings at once.

Each command is a module with `configure(parser)` and `execute(arguments)`.
"""

import argparse
import atexit
import gc
import importlib
import io
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jaxtd import __version__
from jaxtd.checks import InputError
from jaxtd.core.machine import RUNS_A_CPU_DEVICE, cores

COMMANDS = {
    "sweep": "sweep",
    "tune": "tune",
    "plot": "plot",
    "table": "table",
    "reproduce": "reproduce",
    "replay": "replay",
    "fit": "fit",
    "list": "listing",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 on success, 2 on bad input, and 1 on any other failure."""
    _write_utf8()
    _ask_for_cpu_devices()
    arguments = _parser().parse_args(argv)
    try:
        with _process_settings():
            status = arguments.execute(arguments)
        sys.stdout.flush()
        return status
    except InputError as error:
        return _fail(error, 2)
    except BrokenPipeError:
        # Exiting flushes stdout, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt as error:
        _fail(error, 1)
        if argv is None:
            # Compiled code cannot be interrupted, and an ordinary exit waits for the blocks in progress.
            sys.stdout.flush()
            os._exit(1)
        return 1


def _ask_for_cpu_devices() -> None:
    """One device keeps only so many cores busy. JAX reads this variable when it is imported."""
    if (devices := math.ceil(cores() / RUNS_A_CPU_DEVICE)) > 1:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(devices))


def _write_utf8() -> None:
    # A locale's own encoding, such as Windows' cp1252, holds neither α nor every label of a user's.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")


@contextmanager
def _process_settings() -> Iterator[None]:
    # Schedulers stop a job with SIGTERM; it then saves its work as it does on Ctrl-C.
    handler, thresholds = signal.signal(signal.SIGTERM, signal.default_int_handler), gc.get_threshold()
    # Searching libraries for garbage, as they load and again on exit, is a tenth of a small study's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        gc.set_threshold(*thresholds)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxtd", description=_first_line(__doc__))
    parser.add_argument("--version", action="version", version=f"jaxtd {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module_name in COMMANDS.items():
        module = importlib.import_module(f"{__name__}.{module_name}")
        summary = _first_line(module.__doc__)
        command = commands.add_parser(name, help=summary, description=summary)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


def _fail(error: BaseException, status: int) -> int:
    cause = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error) or "out of memory"
    print(f"jaxtd: {'. '.join([cause, *getattr(error, '__notes__', [])])}", file=sys.stderr)
    return status
