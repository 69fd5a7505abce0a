"""How the processes of a distributed study wait for each other: by notes in the folder that they share.

JAX's collective operations would need every host's name to resolve to an address that the others can reach,
and would not wait for the hours by which hosts can finish apart.
"""

import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from jaxtd.checks import InputError
from jaxtd.storage.atomic import write_atomically

T = TypeVar("T")
MEETING_SECONDS, _BRIEF_SECONDS = 600.0, 20.0
_POLL_SECONDS = 0.2
_NOTES = ".jaxtd-host-"  # then the process's number, a name for this attempt, and the kind of note


class Leader:
    """Process 0, which decides whether the study starts and gathers its results."""

    def __init__(self, folder: Path, processes: int) -> None:
        self._folder, self._others = folder, processes - 1
        self._names: list[str] = []

    def clear(self) -> None:
        """Remove the notes of earlier attempts. A process that is alive writes its own again."""
        for name in _notes(self._folder):
            (self._folder / name).unlink(missing_ok=True)

    def hear(self, patient: bool = True) -> dict[int, str]:
        """Wait for every other process, and return what each has said."""

        def everyone() -> dict[int, str] | None:
            asking = [name.removesuffix(".asks") for name in _notes(self._folder) if name.endswith(".asks")]
            names = {int(name.removeprefix(_NOTES).partition("-")[0]): name for name in asking}
            return names if len(names) >= self._others else None

        names = _wait_for(everyone, self._folder, MEETING_SECONDS if patient else _BRIEF_SECONDS)
        self._names = list(names.values())
        return {index: (self._folder / f"{name}.asks").read_text("utf-8") for index, name in names.items()}

    def answer(self, objection: str) -> None:
        """Let the others start, unless there is an `objection`."""
        for name in self._names:
            _write(self._folder / f"{name}.answer", objection)

    def wait_for_others(self) -> None:
        """Return once they have all saved their shares."""
        finished = {f"{name}.finished" for name in self._names}
        _wait_for(lambda: finished <= _notes(self._folder), self._folder)


class Follower:
    """Any other process."""

    def __init__(self, folder: Path, index: int) -> None:
        self._folder, self._name = folder, f"{_NOTES}{index}-{uuid.uuid4().hex}"

    def ask(self, text: str) -> str:
        """Say `text` to process 0, and return its objection, which is empty if the study starts."""
        asks, answer = (self._folder / f"{self._name}.{kind}" for kind in ("asks", "answer"))

        def is_answered() -> bool:
            with suppress(FileExistsError):
                self._folder.mkdir(parents=True)
            notes = _notes(self._folder)
            if asks.name not in notes:
                with suppress(FileNotFoundError):  # NFS does not show the folder yet.
                    _write(asks, text)
            return answer.name in notes

        try:
            _wait_for(is_answered, self._folder, MEETING_SECONDS)
            return answer.read_text("utf-8")
        finally:
            for path in asks, answer:
                with suppress(OSError):
                    path.unlink()

    def finish(self) -> None:
        """Say that this share is saved, and wait until process 0 has written the results."""
        finished = self._folder / f"{self._name}.finished"
        finished.touch()
        _wait_for(lambda: finished.name not in _notes(self._folder), self._folder)


def refresh(folder: Path) -> list[str]:
    """The names in `folder`. NFS remembers that a path was missing until its parent is listed again."""
    for parent in reversed(folder.absolute().parents):
        with suppress(OSError):
            os.scandir(parent).close()
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return []


def _notes(folder: Path) -> set[str]:
    return {name for name in refresh(folder) if name.startswith(_NOTES)}


def _write(path: Path, text: str) -> None:
    write_atomically(path, lambda temporary: temporary.write_text(text, "utf-8"))


def _wait_for(ready: Callable[[], T | None], folder: Path, seconds: float = float("inf")) -> T:
    deadline = time.monotonic() + seconds
    while not (result := ready()):
        if time.monotonic() > deadline:
            raise InputError(
                f"the processes did not meet in {folder}; give all hosts one folder that they share"
            )
        time.sleep(_POLL_SECONDS)
    return result
