"""These run against Seatbelt on a Mac, and against a stand-in for it on Linux."""

import sys
from contextlib import ExitStack

import pytest

from sandbox_kernel import Sandbox


@pytest.fixture(scope="session")
def mac():
    """The stand-in, or None on the real thing."""
    if sys.platform == "darwin":
        yield None
        return
    if sys.platform != "linux":
        pytest.skip("it needs macOS, or Linux for the stand-in")
    from support.mac.machine import stand_in

    with stand_in() as machine:
        yield machine


@pytest.fixture
def python(mac):
    return mac.python if mac else sys.executable


@pytest.fixture
def open_sandbox(mac, world, monkeypatch):
    if mac:
        mac.host(monkeypatch)
    with ExitStack() as stack:
        yield lambda workspace=world.workspace, **options: stack.enter_context(Sandbox(workspace, **options))
