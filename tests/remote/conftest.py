from contextlib import ExitStack

import pytest

from sandbox_kernel import Controller
from support.leaks import no_leaks  # noqa: F401
from support.sshd import Sshd


@pytest.fixture(scope="module")
def sshd():
    server = Sshd()
    yield server
    server.close()


@pytest.fixture
def controller(world):
    return Controller()


@pytest.fixture
def open_sandbox(controller):
    with ExitStack() as stack:
        yield lambda record, **options: stack.enter_context(controller.open(record, **options))
