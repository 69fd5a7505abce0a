"""Writing tables as CSV, so that users' text stays text when a spreadsheet opens the file."""

import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

# Text that already starts with apostrophes gets one more, so that two labels never become one.
_NOT_READ_AS_TEXT = re.compile(
    r"""'*(
        \s*[=+\-@] | [\t\r]  # a formula
        | 0\d+$ | \d{16,}$   # digits of which some would be dropped
    )""",
    re.VERBOSE,
)
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?", re.IGNORECASE)


def write_csv(frame: pd.DataFrame, stream_or_path: IO[str] | str | Path) -> None:
    """Write `frame` with no index, full float precision and empty cells for missing values.

    A cell or header that a spreadsheet would run (`=1+1`) or shorten (`007`) gets a leading apostrophe.
    """
    safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_as_text))
    safe.rename(columns=_as_text).to_csv(stream_or_path, index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # Not every Python quotes a bare carriage return, which would then start a new row.
    text = cell.replace("\r", "\n")
    return f"'{text}" if _NOT_READ_AS_TEXT.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else text
