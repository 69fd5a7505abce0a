"""Output where the locale's encoding lacks Greek letters, as when Windows redirects it."""

import contextlib
import io
import sys

import pytest

from jaxtd.cli import COMMANDS, main


@pytest.fixture(params=["cp1252", "ascii"])
def output(request, monkeypatch):
    """Runs a command, and returns what it wrote to either stream."""

    def output(*arguments):
        streams = {name: io.TextIOWrapper(io.BytesIO(), request.param) for name in ("stdout", "stderr")}
        with monkeypatch.context() as patch, contextlib.suppress(SystemExit):
            for name, stream in streams.items():
                patch.setattr(sys, name, stream)
            main([str(argument) for argument in arguments])
        for stream in streams.values():
            stream.flush()
        return b"".join(stream.buffer.getvalue() for stream in streams.values()).decode("utf-8")

    return output


def test_help_and_listings_print(output):
    assert all("usage" in output(command, "--help") for command in COMMANDS)
    assert "λ" in output("list")


def test_results_and_messages_lose_no_label(output, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("episode,state,reward,next_state,terminated\n1,家,1,,1\n2,é,2,,1\n", "utf-8")
    assert output("fit", log, "--method", "batch_td", "--gamma", 1).split() == [
        "state,value",
        "家,1.0",
        "é,2.0",
    ]
    assert "'家'" in output("fit", log, "--method", "家", "--gamma", 1)
