"""Finding the table in a log file, as spreadsheets and scripts save it."""

import csv
import io
from pathlib import Path

import pandas as pd

from jaxtd.checks import InputError
from jaxtd.logged.names import Named, likeness_to_header

_SEPARATORS = ",;\t|"
_HEADER_LINES = 100
_LONGEST_HEADER = 100_000


def read_table(path: Path, encoding: str, named: Named) -> tuple[pd.DataFrame, str]:
    """The cells below the header, as text or NaN and indexed by row number, and the file's separator."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; use a name such as utf-16 or cp1252") from error
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding} text; save it as CSV UTF-8, "
            "or name its encoding (--encoding cp1252, --encoding utf-16)"
        ) from error
    if not text or text.isspace():
        raise InputError("it is empty, with no header and no transitions")
    if "\0" in text:
        raise InputError(f"it is not {encoding} text, as it holds NUL bytes; save it as CSV UTF-8")

    above, separator, header = _find_header(text, named)
    # Blank lines stand in for a title, so that the parser's line numbers are the file's.
    body = io.StringIO("\n" * above + text.split("\n", above)[-1])
    spare = len(header)  # One column more than the header has shows the rows that are too long.
    try:
        table = pd.read_csv(
            body,
            sep=separator,
            names=range(spare + 1),
            skiprows=above,
            dtype=object,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"the rows do not fit the header ({detail}); look for a stray {separator!r} or an unclosed quote"
        ) from error
    table = table.set_axis(table.index + above + 1).iloc[1:]
    overflow = table.iloc[:, spare].notna()
    if overflow.any():
        raise InputError(
            f"row {overflow.idxmax()} has more cells than the header; "
            f"put quotes around a cell that holds {separator!r}"
        )
    return table.iloc[:, :spare].set_axis(header, axis="columns"), separator


def _find_header(text: str, named: Named) -> tuple[int, str, list[str]]:
    """The number of rows above the header, its separator and its cells."""
    candidates = [
        (row, mark, next(csv.reader([line[:_LONGEST_HEADER]], delimiter=mark, skipinitialspace=True)))
        for row, line in enumerate(text.split("\n", _HEADER_LINES)[:_HEADER_LINES])
        for mark in _SEPARATORS
    ]
    best = max(candidates, key=lambda candidate: likeness_to_header(candidate[2], named))
    if likeness_to_header(best[2], named) < 2:
        widest = max((cells for *_, cells in candidates), key=len)
        raise InputError(
            f"no header with a state and a reward in the first {_HEADER_LINES} rows; add one, or, if it is "
            f"{', '.join(widest)!r:.200}, name them with --column state=NAME --column reward=NAME"
        )
    return best
