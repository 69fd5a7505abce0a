"""`fit` and its command, on logs as people save them."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from jaxtd.checks import InputError
from jaxtd.cli import main
from jaxtd.logged import METHODS, LogWarning, fit

HEADER = "episode,state,reward,next_state,terminated\n"
CLEAN = HEADER + "1,NA,0.5,Küche,false\n1,Küche,1,end,true\n2,Küche,-2,NA,false\n2,NA,4,end,true\n"
VALUES = {"NA": 2.125 / 0.9375, "Küche": -0.5 + 0.25 * 2.125 / 0.9375}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return tmp_path / "log.csv"

    return save


def frame(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


def interleaved(text):
    lines = text.splitlines(keepends=True)
    return "".join(lines[i] for i in (0, 1, 3, 2, 4))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(
            "\ufeff"
            + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").replace("true", "WAHR"),
            id="German spreadsheet",
        ),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace("\n", "\r"), id="carriage returns"),
        pytest.param(CLEAN.replace(",", " , ").replace("NA", '"NA"'), id="padded"),
        pytest.param(
            CLEAN.replace(HEADER, "Episode,STATE,Reward,Next State,Terminated\n").replace("true", "TRUE"),
            id="capitals",
        ),
        pytest.param(
            'The "state, by episode\n\n' + CLEAN.replace("true\n", "true\n,,,,\n\n"),
            id="title and empty rows",
        ),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";").replace("\n", ";;\n"), id="empty columns"),
        pytest.param(
            CLEAN.replace("end", "").replace("true", "1.0").replace("false", "0"), id="no last state"
        ),
        pytest.param(CLEAN.replace("1,Küche", "1,Ku\u0308che").replace("-2", "−2"), id="other Unicode"),
        pytest.param(frame(CLEAN).assign(action="left").iloc[:, ::-1].to_csv(), id="other columns"),
        pytest.param(interleaved(CLEAN), id="interleaved"),
    ],
)
def test_a_log_gives_the_same_values_however_it_was_saved(saved, text):
    assert fit(saved(text), "batch_td", 0.5).to_dict() == pytest.approx(VALUES)


@pytest.mark.parametrize("method", METHODS)
def test_a_data_frame_equals_its_file(saved, method):
    acted = frame(CLEAN).assign(action=["go", "go", "stay", "stay"]).to_csv(index=False)
    pd.testing.assert_series_equal(
        fit(frame(interleaved(acted)), method, 0.5), fit(saved(acted), method, 0.5)
    )


def test_a_data_frame_keeps_its_labels():
    numbered = frame(HEADER + "1,7,1,8,0\n1,8,2,,1\n")
    assert fit(numbered, "batch_td", 1).to_dict() == {7: 3, 8: 2}
    cells = numbered.assign(state=[(0, 1), (0, 2)], next_state=[(0, 2), None])
    assert fit(cells, "batch_td", 1).to_dict() == {(0, 1): 3, (0, 2): 2}


def test_whole_numbers_that_pandas_saved_as_floats_are_the_same_states(saved):
    text = frame(HEADER + "1,7,1,8,0\n1,8,2,,1\n").to_csv(index=False)
    assert "8.0" in text
    assert fit(saved(text), "batch_td", 1).to_dict() == {"7": 3, "8": 2}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(saved, encoding):
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        fit(saved(CLEAN, encoding), "batch_td", 0.5)
    assert fit(saved(CLEAN, encoding), "batch_td", 0.5, encoding=encoding).to_dict() == pytest.approx(VALUES)


def test_an_ambiguous_number_needs_its_decimal_mark(saved):
    def first_reward(*cells, **options):
        text = HEADER.replace(",", ";") + "".join(f"{i};{i};{cell};;1\n" for i, cell in enumerate(cells))
        return fit(saved(text), "batch_mc", 1, **options).iloc[0]

    assert [first_reward("1.250", other) for other in ("0,5", "0.5")] == [1250, 1.25]
    assert [first_reward("1,250", decimal=mark) for mark in ".,"] == [1250, 1.25]
    for cell in ("1.250", "1,250"):
        with pytest.raises(InputError, match=r"row 2, column reward: .*--decimal"):
            first_reward(cell, "3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + HEADER + "\n1,A,abc,,1\n", "row 5, column reward: .* found 'abc'"),
        (HEADER + "1,A,nan,,1\n", "row 2, column reward"),
        (HEADER + "1,A,1e300,,1\n", "row 2, column reward"),
        (HEADER + "1,A,,,1\n", "row 2, column reward: .* empty"),
        (HEADER + "1,A,1,,2\n", "row 2, column terminated"),
        (HEADER + "1,A,1\n", "row 2, column terminated"),
        (HEADER + ",A,1,,1\n", "row 2, column episode"),
        (HEADER + "1,,1,,1\n", "row 2, column state"),
        (HEADER + "1,A,1,,0\n", "row 2, column next_state"),
        (HEADER + "1,A,1,,1\n2,A,1,,1\n1,A,1,,1\n", "row 4, column episode: .* terminated in row 2"),
        (HEADER + "1,A,1,B,0\n1,b,1,,1\n", "row 3, column state: .* reached 'B' in row 2"),
        (HEADER + "1,A,0,5,B,1\n", "row 2 has more cells"),
        ("Title\n" + HEADER + "1,A,0,5,5,B,1\n", "line 3"),
        (HEADER + '1,"A,1,,1\n', "unclosed quote"),
        (CLEAN.replace("reward", "payoff"), "payoff.*--column reward=NAME"),
        (HEADER.replace("\n", ",State\n") + "1,A,1,,1,B\n", "more than one column"),
        (HEADER, "no transitions"),
        ("", "no header"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        fit(saved(text), "batch_mc", 0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "batch-td"}, "did you mean 'batch_td'"),
        ({"gamma": 1.5}, "gamma"),
        ({"alpha": 0.1}, "batch_td has no option alpha"),
        ({"method": "td_lambda", "lam": np.nan}, "lam"),
        ({"method": "lstd", "features": {"NA": [1]}}, "no features for state 'Küche'"),
        ({"method": "lstd", "features": {"NA": [1], "Küche": [1, 2]}}, "equally many"),
        ({"method": "lstd", "ratios": "reward"}, "row 2, column reward: expected a ratio"),
        ({"log": "absent.csv"}, "absent.csv: cannot read"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**{"log": frame(CLEAN), "method": "batch_td", "gamma": 0.5} | arguments)


def test_features_and_ratios_follow_labels_and_rows(saved):
    log = saved(HEADER.replace("\n", ",rho\n") + "a,1,0,0,0,1\nb,0,8,,1,3\na,0,4,,1,1\n")
    for features in (np.eye(2), {0: [1, 0], "1": [0, 2]}, pd.DataFrame(np.eye(2), index=["1", "0"])):
        values = fit(log, "lstd", 0.5, features=features, ratios="rho")
        assert values.to_dict() == pytest.approx({"0": 7, "1": 3.5})


def test_a_closed_loop_is_named(saved):
    loop = HEADER + "1,A,1,A,0\n"
    with pytest.raises(InputError, match="gamma below 1"):
        fit(saved(loop), "batch_td", 1)
    with pytest.warns(LogWarning) as notes:
        assert fit(saved(loop + "2,B,3,,1\n"), "batch_td", 1).dropna().to_dict() == {"B": 3}
    assert re.search("state 'A'.* loop", str(notes[-1].message))


@pytest.mark.parametrize(
    ("method", "output", "note"),
    [
        ("batch_td", "B,2.0\nA,1.5\nC,\nD,\n", "no estimate for 2 states ('C', 'D')"),
        ("batch_mc", "B,2.0\nA,\nC,\nD,\n", "could not use 2 incomplete of 3 episodes"),
    ],
)
def test_the_command_reports_incomplete_episodes(saved, capsys, method, output, note):
    log = saved(HEADER + "1,B,2,,1\n2,A,0.5,B,0\n3,C,1,D,0\n")
    assert main(["fit", str(log), "--method", method, "--gamma", "0.5"]) == 0
    out, err = capsys.readouterr()
    assert out == "state,value\n" + output
    assert note in err


@pytest.mark.parametrize(("flags", "mark"), [([], "'"), (["--verbatim"], "")])
def test_labels_stay_text(saved, capsys, flags, mark):
    log = saved(HEADER + "".join(f"{label},{label},1,,1\n" for label in ["NA", "7", "007", "=1+1", "-1"]))
    main(["fit", str(log), "--method", "td_lambda", "--gamma", "1", "--alpha", "0.5", *flags])
    assert capsys.readouterr().out == f"state,value\nNA,0.5\n7,0.5\n{mark}007,0.5\n{mark}=1+1,0.5\n-1,0.5\n"


def test_a_log_without_any_estimate_is_refused_by_name(tmp_path):
    (tmp_path / "cut.csv").write_text("episode,state,reward,next_state,terminated\n1,A,0,B,0\n")
    with pytest.raises(InputError, match=r"cut\.csv gives no values: batch_mc could not use 1"):
        fit(tmp_path / "cut.csv", "batch_mc", 1)
