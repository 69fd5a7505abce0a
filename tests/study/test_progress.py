"""The progress bar."""

from jaxtd.engine import Standing
from jaxtd.study.progress import progress_bar


def test_the_bar_shows_compiling_and_whole_runs_from_where_they_were_resumed(capsys):
    standings = [Standing(runs_done=1000.5, compiled=0, programs=2, seconds_left=None)]
    with progress_bar(True, 4000, lambda: standings[-1]) as update:
        standings.append(Standing(runs_done=3000.7, compiled=2, programs=2, seconds_left=65.0))
        update()
    first, last = capsys.readouterr().err.strip().split("\r")
    assert all(text in first for text in ("25%", "1,000/4,000 runs", "? left, compiling 1 of 2"))
    assert all(text in last for text in ("75%", "3,000/4,000 runs", "01:05 left]"))
