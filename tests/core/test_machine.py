"""Caps on memory, read from a stand-in for the kernel's files."""

import psutil
import pytest

from jaxtd.core import machine


@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        ("0::/", {"memory.max": "900", "memory.current": "300", "memory.stat": "inactive_file 50"}, 650),
        (
            "0::/job/step",
            {"job/step/memory.max": "max", "job/memory.max": "700", "job/memory.current": "1"},
            699,
        ),
        (
            "5:cpu,cpuacct:/\n4:memory:/docker/abc",
            {"memory/memory.limit_in_bytes": "800", "memory/memory.usage_in_bytes": "100"},
            700,
        ),
    ],
)
def test_a_groups_cap_is_respected(tmp_path, monkeypatch, membership, files, left):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.available_memory() == left


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs limits on address space")
def test_a_limit_on_address_space_is_respected(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**7
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    assert machine.available_memory() <= 2 * 10**7
