import subprocess
import threading
import types
from unittest import mock

import psutil
import pytest

from sandbox_kernel import Limits
from sandbox_kernel.supervisor.metering import Meter, sampling, stillness
from sandbox_kernel.supervisor.metering.cgroup import Cgroup
from sandbox_kernel.supervisor.metering.cgroup_meter import CgroupMeter
from support.tools import eventually


@pytest.fixture
def clock(monkeypatch):
    fake = types.SimpleNamespace(now=100.0)
    monkeypatch.setattr(stillness, "time", types.SimpleNamespace(monotonic=lambda: fake.now))
    return fake


@pytest.fixture
def sleeper():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        rouse(process)
        yield process


def rouse(process):
    process.stdin.write(b".")
    process.stdout.read(1)
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
    # Reading this waits until it is off its core, and so has been charged for its time.
    with open(f"/proc/{process.pid}/syscall") as call:
        call.read()


def skipped(watch, clock, pids, *pauses):
    answers = []
    for pause in pauses:
        clock.now += pause
        answers.append(watch.holds(pids, 0))
    return answers


def test_a_sleeper_is_sampled_until_it_has_settled_and_then_seldom(clock, sleeper):
    answers = skipped(stillness.Stillness(), clock, [sleeper.pid], 0, 0.6, 0.6, 0.6, 9, 1, 1)
    assert answers == [False, False, False, True, True, False, True]


def test_the_least_work_ends_it(clock, sleeper):
    watch = stillness.Stillness()
    assert skipped(watch, clock, [sleeper.pid], 0, 2, 1)[-1]
    rouse(sleeper)
    assert skipped(watch, clock, [sleeper.pid], 1, 2, 1) == [False, False, True]


def test_a_process_that_has_gone_is_never_still(clock, sleeper):
    watch = stillness.Stillness()
    assert skipped(watch, clock, [sleeper.pid], 0, 2, 1)[-1]
    sleeper.communicate()
    assert skipped(watch, clock, [sleeper.pid], 1, 2, 1) == [False] * 3


def settle(meter, clock, sleeper, samples=3):
    """Returns the tree, once the meter has been seen to walk it in only `samples` of six turns."""
    tree = mock.Mock(reaped_cpu_time=0, **{"pids.return_value": [sleeper.pid]})
    for _ in range(6):
        clock.now += 1.1
        meter.refresh(tree)
    assert tree.pids.call_count == samples
    return tree


def test_time_from_reaped_processes_that_no_sample_saw_is_counted(clock, sleeper):
    tree = settle(meter := Meter(Limits(cpu_time=1)), clock, sleeper)
    tree.reaped_cpu_time = 2
    meter.refresh(tree)
    assert meter.exceeded()[0] == "cpu_time"


def test_a_cgroups_time_is_counted_while_the_known_processes_sleep(clock, sleeper, tmp_path):
    group = mock.Mock(Cgroup, path=tmp_path / "group")
    group.counters.return_value, group.pids.return_value = {}, {sleeper.pid}
    tree = settle(meter := CgroupMeter(Limits(cpu_time=1), group), clock, sleeper)
    group.counters.return_value = {"usage_usec": 2e6}
    meter.refresh(tree)
    assert meter.exceeded() == ("cpu_time", 2)


def test_a_slow_memory_reading_counts_though_it_ends_after_the_command_slept(clock, sleeper, monkeypatch):
    walked = threading.Event()
    monkeypatch.setattr(sampling, "resident", lambda stats: {sleeper.pid: 2**31, 0: 2**31})
    monkeypatch.setattr(sampling, "proportional", lambda stats, sizes: walked.wait() and 2**32)
    tree = settle(meter := Meter(Limits(memory=3 * 2**30)), clock, sleeper, samples=6)
    assert meter.exceeded() is None
    walked.set()
    eventually(lambda: meter.refresh(tree) or meter.exceeded())
    assert meter.exceeded() == ("memory", 2**32)
