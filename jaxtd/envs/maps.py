"""Reading ASCII maps: their rows, their spaces, and what their symbols mean."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import InputError, check_choice, check_number
from jaxtd.envs.tables import MAX_STATES

# The first symbol of each kind is the one that a `Gridworld` shows.
KINDS = {"open": ".F_ ", "start": "S", "goal": "G", "hole": "H", "wall": "#X%W█", "cliff": "C"}
_STANDARD = {symbol: kind for kind, symbols in KINDS.items() for symbol in symbols}
_MAX_CHARACTERS = 8 * MAX_STATES  # leaves room for spaces and line ends
_TOO_LARGE = f"the map is too large; use at most {MAX_STATES:,} cells"


class Terrain(NamedTuple):
    """A map in standard symbols, and the legend's rewards for entering its cells."""

    symbols: np.ndarray  # [rows, columns]
    extras: np.ndarray  # [rows, columns], NaN where the legend gives none


class _Cell(NamedTuple):
    kind: str
    extra: float | None = None


def read_file(file: Any) -> list[str]:
    """The lines of a map's file."""
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"file must be the path of a map, not {file!r}")
    try:
        with Path(file).open(encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the map {file}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"the map {file} is not UTF-8 text; save it as UTF-8") from None
    return _lines(text)


def read_map(given: Any, legend: Any) -> Terrain:
    """The terrain of a map given as text, as rows or as a path."""
    meanings = _legend(legend)
    rows = _rows(_lines(given), meanings)
    if max(map(len, rows), default=0) * len(rows) > MAX_STATES:
        raise InputError(_TOO_LARGE)
    cells = {symbol: _meaning(symbol, meanings) for symbol in set().union(*rows)}
    for number, row in enumerate(rows):
        if unknown := [symbol for symbol in set(row) if cells[symbol] is None]:
            raise InputError(_unknown_symbol(min(unknown, key=row.index), number, rows))
        if len(row) != len(rows[0]):
            raise InputError(
                f"row {number} of the map has {len(row)} cells and row 0 has {len(rows[0])}; make them "
                "equal, with '.' for each open cell and '#' for each wall"
            )
    known = [cell for _, cell in sorted(cells.items()) if cell]
    if not any(cell.kind == "start" for cell in known):
        advice = (
            " (in a study file a list is an axis: write the rows as one string)" if len(rows) == 1 else ""
        )
        raise InputError(f"the map has no start; mark at least one cell with 'S'{advice}")
    if not any(cell.kind == "goal" for cell in known):
        _check_no_goal_is_meant("".join(rows), meanings)
    which = np.searchsorted(sorted(cells), as_grid(rows))
    symbols = np.array([KINDS[cell.kind][0] for cell in known])
    return Terrain(symbols[which], np.array([cell.extra for cell in known], float)[which])


def as_grid(rows: Sequence[str]) -> np.ndarray:
    """The characters [rows, columns] of rows of equal length."""
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _lines(given: Any) -> list[str]:
    if isinstance(given, os.PathLike):
        return read_file(given)
    if isinstance(given, str):
        if len(given) > _MAX_CHARACTERS:
            raise InputError(_TOO_LARGE)
        lines = given.lstrip("\ufeff").splitlines()
        # Text that opens with a line break is a block in code, and indented as such.
        margin = min(map(_indent, filter(str.strip, lines)), default=0) if lines[:1] == [""] else 0
        return [line[margin:] for line in lines]
    try:
        return [line for row in given for line in _text_of(row).splitlines() or [""]]
    except TypeError:
        raise InputError("map must be text with a line for each row, or a list of rows of symbols") from None


def _text_of(row: Any) -> str:
    """A row given as text, or as cells that are characters or digits."""
    if isinstance(row, bytes):
        return row.decode()
    if isinstance(row, str):
        return row
    texts = [_text_of(cell) if isinstance(cell, str | bytes) else f"{cell:g}" for cell in row]
    if long := [text for text in texts if len(text) != 1]:
        raise InputError(
            f"the map's cell {long[0]!r} is not one character; write one, and say what it is in `legend`"
        )
    return "".join(texts)


def _rows(lines: list[str], meanings: dict[str, _Cell]) -> list[str]:
    """The map's rows, with spaces only where they are cells."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        return []
    trimmed = [line.rstrip() for line in lines]
    edges = {(len(trimmed[number]), _meaning(trimmed[number][-1], meanings)) for number in filled}
    is_walled = len(edges) == 1 and edges.pop()[1] == _Cell("wall")
    if is_walled and not any(map(str.isspace, lines[filled[0] : filled[-1]])):
        lines = trimmed  # Spaces beyond a wall that runs from top to bottom are no cells.
    width = max(len(lines[number]) for number in filled)
    present = [number for number, line in enumerate(lines) if line.strip() or len(line) == width]
    if " " not in meanings and not _spaces_are_cells([lines[number] for number in present], meanings):
        return ["".join(lines[number].split()) for number in filled]
    if width * (present[-1] + 1 - present[0]) > MAX_STATES:
        raise InputError(_TOO_LARGE)
    # Editors drop the spaces at the end of a line.
    return [line[:width].ljust(width) for line in lines[present[0] : present[-1] + 1]]


def _spaces_are_cells(lines: list[str], meanings: dict[str, _Cell]) -> bool:
    """Whether the spaces in a map's `lines` are open cells, and not mere layout."""
    words = [line.split() for line in lines if line.strip()]
    squeezed = ["".join(row) for row in words]
    has_gaps, is_rectangle = any(len(row) > 1 for row in words), len(set(map(len, lines))) == 1
    fits_squeezed = len(set(map(len, squeezed))) == 1
    is_spread_out = has_gaps and all(len(word) == 1 for row in words for word in row)
    cells = {_meaning(symbol, meanings) for symbol in set().union(*squeezed)}
    if _Cell("open") in cells:  # Open cells have a symbol, so spaces are cells only if nothing else fits.
        is_grouped = len({tuple(map(len, row)) for row in words}) == 1
        if not is_rectangle or is_spread_out or (is_grouped and fits_squeezed):
            return False
        ambiguous = fits_squeezed
    else:
        indents = set(map(_indent, lines))
        if not (has_gaps or len(indents) > 1 or (is_rectangle and any(line[-1] == " " for line in lines))):
            return False
        # Symbols that stand in every second column alone may be spread out, with or without blank cells.
        margin = min(indents)
        alternates = not any(line[margin + 1 :: 2].strip() for line in lines) and any(
            re.search(r"\S \S", line) for line in lines
        )
        is_tight = is_spread_out and fits_squeezed and not any("  " in line.strip() for line in lines)
        if is_tight and alternates and len(words) > 1:
            return False  # No one draws every second column empty from top to bottom.
        ambiguous = is_tight or alternates
    if ambiguous:
        raise InputError(
            "the map's spaces could be open cells, or only set its symbols apart; write '.' for each open "
            "cell and remove the other spaces"
        )
    return True


def _check_no_goal_is_meant(text: str, meanings: dict[str, _Cell]) -> None:
    """In a map without a goal, F may be a finish, and an X or a W that stands out may be a prize."""
    text, explained = text.upper(), {symbol.upper() for symbol in meanings}
    walls = {symbol for symbol in KINDS["wall"] if symbol in text}
    standing_out = [symbol for symbol in "XW" if len(walls) > 1 or text.count(symbol) == 1]
    for symbol in "F", *standing_out:
        if symbol in text and symbol not in explained:
            raise InputError(
                f"the map has no goal, and its {symbol!r} could be one; say what it is, as in "
                f"legend = {{{symbol!r}: 'goal'}} or {_STANDARD[symbol]!r}"
            )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _meaning(symbol: str, meanings: dict[str, _Cell]) -> _Cell | None:
    """Letter case matters only where it tells a symbol of the legend from another."""
    for spelling in symbol, symbol.swapcase():
        if spelling in meanings:
            return meanings[spelling]
        if spelling in _STANDARD:
            return _Cell(_STANDARD[spelling])
    return None


def _unknown_symbol(symbol: str, number: int, rows: list[str]) -> str:
    standard = ", ".join(f"{symbols[0]!r} ({kind})" for kind, symbols in KINDS.items())
    or_file = "; give a map's file as `file`" if len(rows) == 1 else ""
    return (
        f"row {number} of the map has the unknown symbol {symbol!r}; use {standard}, or say what it is, "
        f"as in legend = {{{symbol!r}: 'wall'}} or 'open'; remove it if it only separates the cells{or_file}"
    )


def _legend(legend: Any) -> dict[str, _Cell]:
    if isinstance(legend, str):
        legend = {entry[:1] if entry[1:2] == "=" else entry: entry[2:] for entry in legend.split()}
    if not isinstance(legend, Mapping | None):
        raise InputError(f"legend must give a meaning for each symbol, as in {{'~': 'wall'}}, not {legend!r}")
    for symbol in legend or {}:
        if len(str(symbol)) != 1:
            raise InputError(f"the legend's symbol {symbol!r} must be one character, as in '~=wall +=1'")
    return {str(symbol): _cell(str(symbol), meaning) for symbol, meaning in (legend or {}).items()}


def _cell(symbol: str, meaning: Any) -> _Cell:
    """A kind, a reward for an end, or both as "kind:reward"."""
    kind, reward = "", meaning
    if isinstance(meaning, str):
        if meaning.isalpha():
            return _Cell(check_choice("kind of cell", meaning, KINDS))
        kind, _, text = meaning.rpartition(":")
        try:
            reward = float(text)
        except ValueError:
            reward = text
    extra = check_number(f"the legend's reward for {symbol!r}", reward)
    return _Cell(check_choice("kind of cell", kind or ("goal" if extra > 0 else "hole"), KINDS), extra)
