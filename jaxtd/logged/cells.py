"""Reading a log's columns as labels, numbers and flags. Each distinct cell is read once."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxtd.checks import LARGEST_FLOAT32, InputError

# Spreadsheets write truth values in the user's language.
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], 0),
}
_GROUPING = {".": ",'’ \xa0\u202f", ",": ".'’ \xa0\u202f"}  # thousands separators, by decimal mark
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, groups in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUPING.items()}


@dataclass(frozen=True)
class Column:
    """A column as its tidied `cells`, None where empty, and each row's index into them."""

    name: str
    rows: pd.Index
    codes: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, positions: list[int]) -> "Column":
        """The column at one position, or those at several as tuples."""
        if len(positions) > 1:
            parts = [cls.of(table, [position]) for position in positions]
            tuples = zip(*(part.cells[part.codes] for part in parts), strict=True)
            series = pd.Series([None if None in cell else cell for cell in tuples], dtype=object)
        else:
            series = table.iloc[:, positions[0]]
        try:
            codes, distinct = pd.factorize(series)
        except TypeError:
            codes, distinct = pd.factorize(series.map(_hashable))
        # pandas codes a missing cell as -1, which picks the None at the end.
        cells = np.fromiter([*map(_tidy, distinct.tolist()), None], object)
        return cls(",".join(str(table.columns[i]).strip() for i in positions), table.index, codes, cells)

    @classmethod
    def of_numbers(cls, table: pd.DataFrame, positions: list[int]) -> "Column":
        """Like `of`, and far quicker if every cell is a plain number with a decimal point."""
        series = table.iloc[:, positions[0]]
        try:
            return cls(str(series.name).strip(), table.index, np.arange(len(table)), series.to_numpy(float))
        except (TypeError, ValueError):
            return cls.of(table, positions)

    def __getitem__(self, rows: np.ndarray) -> "Column":
        return replace(self, rows=self.rows[rows], codes=self.codes[rows])

    def emptied(self, rows: np.ndarray) -> "Column":
        """The column without its cells in `rows`."""
        return replace(self, codes=np.where(rows, -1, self.codes))

    def each(self, read: Callable[[Any], Any]) -> np.ndarray:
        """`read` of each row's cell."""
        return np.array([read(cell) for cell in self.cells])[self.codes]

    def empty(self) -> np.ndarray:
        """Whether each row's cell is empty."""
        return pd.isna(self.cells)[self.codes]

    def _truths(self) -> np.ndarray:
        """1 or 0 for each row that has a truth value, and something else for the others."""
        return self.each(
            lambda cell: _FLAGS.get(text := str(cell).casefold(), _number(text.replace(",", "."), "."))
        )

    def holds_flags(self) -> bool:
        """Whether the cells are true and false, and nothing else."""
        return set(self._truths()[~self.empty()]) == {0, 1}

    def flags(self, may_be_empty: np.ndarray | bool = False) -> np.ndarray:
        """Each row's truth value. An empty cell, where there may be one, is false."""
        truths = self._truths()
        self.require((truths == 0) | (truths == 1) | may_be_empty & self.empty(), "true or false (or 1 or 0)")
        return truths == 1

    def numbers(self, decimal: str | None, usual_decimal: str | None) -> np.ndarray:
        """Each row's number, read with the `decimal` mark or else the one that fits them all."""
        readings = {}
        if (decimal or usual_decimal) == ".":
            with suppress(TypeError, ValueError):
                readings["."] = self.cells.astype(float)[self.codes]
        for mark in [] if readings else [decimal] if decimal else _NUMBERS:
            readings[mark] = self.each(partial(_number, mark=mark))
        misfits = {mark: np.count_nonzero(~np.isfinite(found)) for mark, found in readings.items()}
        mark = min(misfits, key=misfits.__getitem__)
        self.require(np.isfinite(readings[mark]), f"a finite number, such as -2{mark}5")
        self.require(abs(readings[mark]) <= LARGEST_FLOAT32, f"at most {LARGEST_FLOAT32:.1e} in size")
        if len(misfits) > 1 and not any(misfits.values()):
            differs = readings["."] != readings[","]
            texts = self.cells[self.codes[differs]]
            if len(texts) and (usual_decimal is None or any("," in text for text in texts)):
                raise InputError(
                    f"{self.place(differs.argmax())}: {texts[0]!r} may have a decimal mark or a thousands "
                    "separator; say which with --decimal . or --decimal ,"
                )
        return readings[mark]

    def require(self, good: np.ndarray, expected: str) -> None:
        """Refuse the first row that is not `good`."""
        if not good.all():
            raise InputError(
                f"{self.place(good.argmin())}: expected {expected}, found {self.shown(good.argmin())}"
            )

    def place(self, position: Any) -> str:
        """Where a cell is, for a message."""
        return f"row {self.rows[position]}, column {self.name}"

    def shown(self, position: Any) -> str:
        """A cell, for a message."""
        cell = self.cells.item(self.codes[position])
        return "an empty cell or NaN" if pd.isna(cell) else f"{cell!r:.60}"

    def spelt_as(self, other: "Column") -> "Column":
        """The column with `8.0` read as `other`'s `8`: pandas saves integers so if some cells are empty."""
        known = set(other.cells)
        spellings = {_whole(cell): cell for cell in other.cells}
        cells = (cell if cell in known else spellings.get(_whole(cell), cell) for cell in self.cells)
        return replace(self, cells=np.fromiter(cells, object))


def numbered(*columns: Column) -> tuple[np.ndarray, np.ndarray]:
    """The cells' numbers [columns, rows], in order of first appearance and -1 if empty, and their labels."""
    merged, labels = pd.factorize(np.concatenate([column.cells for column in columns]))
    parts = np.split(merged, np.cumsum([len(column.cells) for column in columns[:-1]], dtype=int))
    codes = np.column_stack([part[column.codes] for part, column in zip(parts, columns, strict=True)])
    codes[codes >= 0], order = pd.factorize(codes[codes >= 0])
    return codes.T, labels[order]


def near_twins(labels: np.ndarray) -> Iterator[str]:
    """A note on the first two labels that differ only as a slip of the keyboard would make them."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if twin != label:
                yield f"{twin!r:.60} and {label!r:.60} are different labels; if not, spell them alike"
                return


def _hashable(cell: Any) -> Any:
    if isinstance(cell, list | np.ndarray):
        return tuple(map(_hashable, np.atleast_1d(cell).tolist()))
    return cell if isinstance(cell, Hashable) else str(cell)


def _whole(cell: Any) -> Any:
    if isinstance(cell, tuple):
        return tuple(map(_whole, cell))
    return (
        cell[:-2]
        if isinstance(cell, str) and cell.endswith(".0") and cell[:-2].lstrip("-").isdigit()
        else cell
    )


def _tidy(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell.strip()) or None if isinstance(cell, str) else cell


def _number(cell: Any, mark: str) -> float:
    if not isinstance(cell, str):
        return float(cell) if hasattr(cell, "__float__") else math.nan
    text = cell.replace("−", "-")
    return float(text.translate(_TO_PYTHON[mark])) if _NUMBERS[mark].fullmatch(text) else math.nan
