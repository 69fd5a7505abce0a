import csv
import io

import numpy as np
import pandas as pd
import pytest

from jaxtd.core.csv_text import write_csv


def written(frame):
    stream = io.StringIO(newline="")
    write_csv(frame, stream)
    stream.seek(0)
    return list(csv.reader(stream))


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "-1+2", "@SUM(A1)", " =1", "\t1", "007", "1" * 16, "'=1"]
)
def test_text_that_a_spreadsheet_would_change_gets_an_apostrophe(text):
    assert written(pd.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["A", "NA", "-1", "-0.5", "-1e-05", "0", "0.5", "'tis", "a,b", "a\n=1", "é"])
def test_ordinary_text_is_unchanged(text):
    assert written(pd.DataFrame({text: [text]})) == [[text], [text]]


def test_numbers_keep_their_type_and_precision_and_missing_is_empty(tmp_path):
    frame = pd.DataFrame({"n": [-1, 2], "x": [0.1 + 0.2, np.nan], "mixed": [None, "=é"]}, index=[7, 8])
    write_csv(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode() == "n,x,mixed\n-1,0.30000000000000004,\n2,,'=é\n"


def test_a_table_without_rows_keeps_its_header():
    assert written(pd.DataFrame({"state": [], "value": []})) == [["state", "value"]]


def test_a_carriage_return_does_not_start_a_row():
    assert written(pd.DataFrame({"state": ["a\r=1"]})) == [["state"], ["a\n=1"]]
