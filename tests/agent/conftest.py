from contextlib import ExitStack

import pytest

from sandbox_kernel import Sandbox
from support.leaks import no_leaks  # noqa: F401


@pytest.fixture
def open_any(world):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Sandbox(world.workspace, **options))
