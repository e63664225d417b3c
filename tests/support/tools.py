"""System tools that tests need, and waiting without timing."""

import os
import shutil
import time

import psutil
import pytest


def unavailable(reason):
    """Skips the test, except in CI, where nothing may be missing."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI=true forbids skipping", pytrace=False)
    pytest.skip(reason)


def need(*programs):
    """The path of the first of these programs that is installed."""
    for program in programs:
        if path := shutil.which(program):
            return path
    return unavailable(f"{programs[0]} is not installed")


def comes_true(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def eventually(condition, timeout=30):
    value = comes_true(condition, timeout)
    assert value, "the condition never came true"
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
