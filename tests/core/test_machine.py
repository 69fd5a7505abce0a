"""Caps on memory and cores, read from a stand-in for the kernel's files."""

import psutil
import pytest

from jaxtd.core import machine


@pytest.fixture
def in_groups(tmp_path, monkeypatch):
    def pretend(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
        monkeypatch.setattr(machine, "_CGROUPS", tmp_path)

    return pretend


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
def test_a_groups_cap_is_respected(in_groups, membership, files, left):
    in_groups(membership, files)
    assert machine.available_memory() == left


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs limits on address space")
def test_a_limit_on_address_space_is_respected(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**7
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    assert machine.available_memory() <= 2 * 10**7


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("5:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("5:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 128),
    ],
)
def test_a_quota_of_processor_time_is_respected(in_groups, monkeypatch, membership, files, cores):
    in_groups(membership, files)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(128), raising=False)
    assert machine.cores() == cores
