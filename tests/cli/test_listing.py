"""`jaxtd list NAME` and `jaxtd --version`."""

import pytest

from jaxtd import __version__
from jaxtd.cli import main
from jaxtd.learners import LEARNERS


def names_in(text):
    return [line.strip() for line in text.splitlines() if line.startswith("  ") and line[2] != " "]


@pytest.mark.parametrize(("wanted", "names"), [("learners", list(LEARNERS)), ("td_lambda", ["td_lambda"])])
def test_list_shows_only_what_is_named(wanted, names, capsys):
    assert main(["list", wanted]) == 0
    out = capsys.readouterr().out
    assert names_in(out) == names
    assert 'trace="accumulating"|"replacing"' in out


def test_list_suggests_the_nearest_name(capsys):
    assert main(["list", "td_lamda"]) == 2
    assert "did you mean 'td_lambda'" in capsys.readouterr().err


def test_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"jaxtd {__version__}\n"
