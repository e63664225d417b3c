"""Fails a test that leaves a descriptor, a thread or a child process behind."""

import gc
import os
import threading
import time
from contextlib import suppress

import psutil
import pytest


def _held():
    held = {f"thread {thread.name} ({thread.ident})" for thread in threading.enumerate()}
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            held.add(f"descriptor {number} ({os.readlink(f'/proc/self/fd/{number}')})")
    return held | {f"child process {child.pid}" for child in psutil.Process().children()}


def left_since(before, patience=10):
    """Threads end a moment after their work, so this waits for them."""
    deadline = time.monotonic() + patience
    pause = 0.005
    while (left := _held() - before) and time.monotonic() < deadline:
        time.sleep(pause)
        if (pause := min(2 * pause, 0.5)) > 0.02:
            gc.collect()
    return sorted(left)


@pytest.fixture(autouse=True)
def no_leaks():
    """Its value says what the test holds now that it did not at first."""
    before = _held()
    yield lambda patience=10: left_since(before, patience)
    if left := left_since(before):
        pytest.fail(f"The test left behind: {', '.join(left)}", pytrace=False)
