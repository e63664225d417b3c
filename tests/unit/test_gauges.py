"""The cgroup trees and the NVML module here are made by the tests."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from sandbox_kernel.api import gauges
from sandbox_kernel.api.gauges import Gauges, Reading

MIB = 2**20


@pytest.fixture(autouse=True)
def no_nvml(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(gauges, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def mount(point, kind, options="rw", root="/"):
    escaped = str(point).replace(" ", "\\040")
    return f"36 27 0:32 {root} {escaped} rw,relatime shared:9 - {kind} {kind} {options}"


def test_the_tightest_cgroup_v2_limit_counts_and_file_cache_does_not(tmp_path, clock):
    files = {
        "self/cgroup": "0::/pod/kernel",
        "self/mountinfo": mount(tmp_path / "c group", "cgroup2"),
        "c group/pod/kernel/memory.max": 200 * MIB,
        "c group/pod/kernel/cpu.max": "max 100000",
        "c group/pod/memory.max": 100 * MIB,
        "c group/pod/memory.current": 60 * MIB,
        "c group/pod/memory.stat": f"anon 1\ninactive_file {15 * MIB}\nactive_file {5 * MIB}",
        "c group/pod/cpu.max": "50000 100000",
        "c group/pod/cpu.stat": "usage_usec 1000000",
    }
    write(tmp_path, files)
    meter = Gauges(tmp_path)
    assert meter.read()[0] == Reading("CPU", "container", None, 0.5, "cores")
    clock.now += 2
    write(tmp_path, {"c group/pod/cpu.stat": "usage_usec 1500000"})
    assert meter.read() == [
        Reading("CPU", "container", 0.25, 0.5, "cores"),
        Reading("Memory", "container", 40 * MIB, 100 * MIB, "bytes"),
    ]


def test_cgroup_v1_is_read_where_a_container_mounts_only_its_own_part(tmp_path, clock):
    mounts = [
        mount(tmp_path / "cpu", "cgroup", "rw,cpu,cpuacct", "/docker/abc"),
        mount(tmp_path / "memory", "cgroup", "rw,memory", "/docker/abc"),
        mount(tmp_path / "unified", "cgroup2"),
    ]
    files = {
        "self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
        "self/mountinfo": "\n".join(mounts),
        "cpu/cpu.cfs_quota_us": 100000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/cpuacct.usage": 0,
        "memory/memory.limit_in_bytes": 64 * MIB,
        "memory/memory.usage_in_bytes": 48 * MIB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {16 * MIB}",
    }
    write(tmp_path, files)
    meter = Gauges(tmp_path)
    meter.read()
    clock.now += 1
    write(tmp_path, {"cpu/cpuacct.usage": 500_000_000})
    assert [(reading.scope, reading.fraction, reading.text) for reading in meter.read()] == [
        ("container", 0.5, "0.5 of 1 core"),
        ("container", 0.5, "32 MiB of 64 MiB"),
    ]


@pytest.mark.parametrize("limit", ["max", 2**63 - 4096, None])
def test_without_a_real_limit_the_machine_is_the_measure(tmp_path, limit):
    if limit:
        files = {"self/cgroup": "0::/", "self/mountinfo": mount(tmp_path, "cgroup2")}
        write(tmp_path, files | {"memory.max": limit, "memory.current": 1, "cpu.max": "max 100000"})
    cpu, memory = Gauges(tmp_path).read()
    assert cpu.total == len(os.sched_getaffinity(0))
    assert (memory.scope, memory.total) == ("machine", psutil.virtual_memory().total)


class NVMLError(Exception):
    pass


def refuse(*_):
    raise NVMLError


def mock_nvml(**changes):
    functions = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda device: ["Model A", b"Model B"][device],
        "nvmlDeviceGetUtilizationRates": lambda device: refuse() if device else SimpleNamespace(gpu=75),
        "nvmlDeviceGetMemoryInfo": lambda device: SimpleNamespace(used=MIB, total=4 * MIB),
    }
    return SimpleNamespace(NVMLError=NVMLError, __spec__=None, **functions | changes)


def test_each_gpu_shows_what_it_reports(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", mock_nvml())
    assert Gauges(tmp_path).read()[2:] == [
        Reading("GPU 0", "Model A", 75, 100, "percent"),
        Reading("GPU 0 memory", "Model A", MIB, 4 * MIB, "bytes"),
        Reading("GPU 1 memory", "Model B", MIB, 4 * MIB, "bytes"),
    ]


@pytest.mark.parametrize("failing", ["nvmlInit", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByIndex"])
def test_a_failing_driver_leaves_the_other_gauges(tmp_path, monkeypatch, failing):
    monkeypatch.setitem(sys.modules, "pynvml", mock_nvml(**{failing: refuse}))
    assert [reading.name for reading in Gauges(tmp_path).read()] == ["CPU", "Memory"]
