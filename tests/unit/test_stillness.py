import subprocess
import types

import psutil
import pytest

from sandbox_kernel.supervisor.metering import stillness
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
        answers.append(watch.holds(pids))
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
