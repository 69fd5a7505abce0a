"""Reading a log's columns as labels, flags and numbers. Each row becomes a float, NaN if empty."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxtd.checks import LARGEST_FLOAT32, InputError

Columns = dict[str, pd.Series]  # a log's own cells by role
A_FLAG = "true or false (or 1 or 0)"

# Spreadsheets write truth values in the user's language.
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], 0),
}
_EMPTY = None, "NA", "nan", "NaN"  # among numbers or flags; as a label, `NA` is a name like any other
_GROUPING = {".": ",'’ \xa0\u202f", ",": ".'’ \xa0\u202f"}  # thousands separators, by decimal mark
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, groups in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUPING.items()}


def column_at(table: pd.DataFrame, positions: list[int]) -> pd.Series:
    """The column at one position, or those at several as one column of tuples."""
    name = ",".join(str(table.columns[i]).strip() for i in positions)
    if len(positions) == 1:
        return table.iloc[:, positions[0]].rename(name)
    parts = (cells[codes] for codes, cells in (_distinct(table.iloc[:, i]) for i in positions))
    joined = [None if None in cell else cell for cell in zip(*parts, strict=True)]
    return pd.Series(joined, table.index, object, name)


def labels(first: pd.Series, second: pd.Series | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two columns' cells as indices into one array of labels, and that array.

    `8.0` in the second is the first's `8`, as pandas saves integers so in a column with empty cells.
    """
    codes, cells = _distinct(first)
    later_codes, later = (np.full(len(first), -1), [None]) if second is None else _distinct(second)
    spellings = {_without_point(cell): cell for cell in cells} | {cell: cell for cell in cells}
    respelt = (spellings.get(cell, spellings.get(_without_point(cell), cell)) for cell in later)
    merged, names = pd.factorize(np.fromiter([*cells, *respelt], object))
    own, others = np.split(np.where(merged < 0, np.nan, merged), [len(cells)])
    return own[codes], others[later_codes], names


def flags(column: pd.Series) -> np.ndarray:
    """1 for true and 0 for false."""
    truths = _each(column, _truth)
    require(column, ~np.isinf(truths), A_FLAG)
    return truths


def holds_flags(column: pd.Series) -> bool:
    """Whether a column has both true and false, and nothing else."""
    return set(pd.Series(_each(column, _truth)).dropna()) == {0, 1}


def says_truncated(infos: pd.Series) -> np.ndarray:
    """1 where an `info` dictionary of Gym's, or its text, reports a time-out."""
    reports = re.compile(r"""TimeLimit\.truncated['" ]*:['" ]*(np\.)?True""", re.IGNORECASE).search
    return _each(infos, lambda info: bool(reports(str(info))))


def numbers(column: pd.Series, decimal: str | None, usual_decimal: str | None) -> np.ndarray:
    """The numbers, read with the `decimal` mark or else with the one that fits them all."""
    readings = {}
    if (decimal or usual_decimal) == ".":
        with suppress(TypeError, ValueError):  # This is far quicker, where every cell is a plain number.
            readings["."] = column.to_numpy(float)
    readings = readings or {mark: _each(column, partial(_number, mark=mark)) for mark in decimal or ".,"}
    misfits = {mark: np.isinf(reading).sum() for mark, reading in readings.items()}
    mark = min(misfits, key=misfits.__getitem__)
    require(
        column, ~(abs(readings[mark]) > LARGEST_FLOAT32), f"a finite number below 1e38, such as -2{mark}5"
    )
    if len(misfits) > 1 and not any(misfits.values()):
        differing = np.flatnonzero(abs(readings["."] - readings[","]) > 0)
        if len(differing) and (usual_decimal is None or any("," in cell for cell in column.iloc[differing])):
            raise InputError(
                f"{place(column, differing[0])}: {shown(column, differing[0])} may have a decimal mark or a "
                "thousands separator; say which with --decimal . or --decimal ,"
            )
    return readings[mark]


def require(column: pd.Series, good: np.ndarray | pd.Series, expected: str) -> None:
    """Refuse the first cell that is not `good`. If that is a Series, its index has the cells' positions."""
    if not good.all():
        row = pd.Series(good).idxmin()
        raise InputError(f"{place(column, row)}: expected {expected}, found {shown(column, row)}")


def place(column: pd.Series, row: Any) -> str:
    """Where the cell at a position is, for a message."""
    return f"row {column.index[row]}, column {column.name}"


def shown(column: pd.Series, row: Any) -> str:
    """The cell at a position, for a message."""
    cell = _distinct(column.iloc[[row]])[1][0]
    return "an empty cell or NaN" if cell is None else f"{cell!r:.60}"


def near_twins(names: pd.Index) -> Iterator[str]:
    """A note on the first two labels that differ only as a slip of the keyboard would make them."""
    seen: dict[str, str] = {}
    for label in (label for label in names if isinstance(label, str)):
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            yield f"{twin!r:.60} and {label!r:.60} are different labels; if not, spell them alike"
            return


def _distinct(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into the column's distinct cells, and those cells: tidied, and None if empty."""
    try:
        codes, cells = pd.factorize(column)
    except TypeError:
        codes, cells = pd.factorize(column.map(_hashable))
    # pandas codes a missing cell as -1, which picks the None at the end.
    return codes, np.fromiter([*map(_tidy, cells.tolist()), None], object)


def _each(column: pd.Series, read: Callable[[Any], float]) -> np.ndarray:
    codes, cells = _distinct(column)
    single = (cell[0] if isinstance(cell, tuple) and len(cell) == 1 else cell for cell in cells)
    return np.array([math.nan if cell in _EMPTY else read(cell) for cell in single])[codes]


def _hashable(cell: Any) -> Any:
    if isinstance(cell, list | np.ndarray):
        return tuple(map(_hashable, np.atleast_1d(cell).tolist()))
    return cell if isinstance(cell, Hashable) else str(cell)


def _tidy(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell.strip()) or None if isinstance(cell, str) else cell


def _without_point(cell: Any) -> Any:
    if isinstance(cell, tuple):
        return tuple(map(_without_point, cell))
    is_whole = isinstance(cell, str) and cell.endswith(".0") and cell[:-2].lstrip("-").isdigit()
    return cell[:-2] if is_whole else cell


def _truth(cell: Any) -> float:
    """1 or 0, or infinity for a cell that is neither."""
    truth = _FLAGS.get(text := str(cell).casefold(), _number(text.replace(",", "."), "."))
    return truth if truth in (0, 1) else math.inf


def _number(cell: Any, mark: str) -> float:
    """Infinity stands for a cell that is no number."""
    if not isinstance(cell, str):
        return float(cell) if hasattr(cell, "__float__") else math.inf
    text = cell.replace("−", "-")
    return float(text.translate(_TO_PYTHON[mark])) if _NUMBERS[mark].fullmatch(text) else math.inf
