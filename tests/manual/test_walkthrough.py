"""docs/walkthrough.md, run as a reader would: each file saved, each command typed, each output compared."""

import re
import shlex
from pathlib import Path

import pytest

from jaxtd.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"
NUMBER = re.compile(r"[\d.]+e-\d+|\d+\.\d+")


def assert_printed(expected, printed):
    """The same words, and the same numbers up to the last digit, which can vary with the machine."""
    assert NUMBER.sub("#", printed).split()[: len(expected.split())] == NUMBER.sub("#", expected).split()
    numbers = [float(number) for number in NUMBER.findall(expected)]
    found = [float(number) for number in NUMBER.findall(printed)]
    assert found[: len(numbers)] == pytest.approx(numbers, abs=2e-4)


def test_the_walkthrough_runs_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("results/td-lambda").mkdir(parents=True)  # The README's first command has left this.
    namespace, compared = {}, 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S):
        if language == "text":
            assert_printed(block, capsys.readouterr().out)
            compared += 1
        elif language == "toml":
            Path("study.toml").write_text(block, "utf-8")
        elif language == "py":
            capsys.readouterr()
            exec(block, namespace)
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                capsys.readouterr()
                assert (program, main(arguments)) == ("jaxtd", 0)
    assert compared == 2
    assert Path("traces/tasks.pdf").exists()
    blackjack = namespace["result"].select(env="blackjack", learner="td0", alpha=0.3).dataset
    assert blackjack["rmse_curve_mean"].values[0, [0, -1]] == pytest.approx([0.59, 0.25], abs=0.005)
