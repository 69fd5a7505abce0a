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
_AS_TEXT = {"dtype": object, "keep_default_na": False, "na_values": [""], "skip_blank_lines": False}


def read_table(path: Path, encoding: str, named: Named) -> tuple[pd.DataFrame, str]:
    """The cells below the header, as text or NaN and indexed by row number, and the file's separator."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    except (LookupError, UnicodeError) as error:
        advice = "save it as CSV UTF-8, or name its encoding (--encoding cp1252, --encoding utf-16)"
        raise InputError(f"cannot read it as {encoding} text; {advice}") from error
    if "\0" in text:
        raise InputError(f"it is not {encoding} text, as it holds NUL bytes; save it as CSV UTF-8")
    if not text.strip():
        raise InputError("it is empty, with no header and no transitions")

    above, separator, header = _find_header(text, named)
    # Blank lines stand in for a title, so that the parser's line numbers are the file's.
    body = io.StringIO("\n" * above + text.split("\n", above)[-1])
    names = range(len(header) + 1)  # One column more than the header has shows the rows that are too long.
    advice = f"look for an unclosed quote, or for a cell that holds {separator!r} and has no quotes"
    try:
        table = pd.read_csv(
            body, sep=separator, names=names, skiprows=above, skipinitialspace=True, **_AS_TEXT
        )
    except pd.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"the rows do not fit the header ({detail}); {advice}") from error
    table = table.set_axis(table.index + above + 1).iloc[1:]
    if (overflow := table.iloc[:, -1].notna()).any():
        raise InputError(f"row {overflow.idxmax()} has more cells than the header; {advice}")
    return table.iloc[:, :-1].set_axis(header, axis="columns"), separator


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
