"""The progress bar."""

from jaxtd.study.progress import progress_bar


def test_the_bar_counts_shares_of_runs_from_where_they_were_resumed(capsys):
    with progress_bar(True, runs=2, begun=0.5) as move:
        move(1.5)
    shown = capsys.readouterr().err
    assert 0 < shown.index("25%") < shown.index("75%")
