import json
from contextlib import ExitStack

import pytest

from sandbox_kernel import Sandbox
from support.hosts import kept_host
from support.leaks import no_leaks  # noqa: F401


@pytest.fixture(scope="module")
def one_supervisor():
    """For a module whose tests neither choose a host nor stop the supervisor."""
    with kept_host():
        yield


@pytest.fixture
def open_any(world):
    """Opens sandboxes on the automatic backend, for behaviour that does not depend on it."""
    with ExitStack() as stack:
        yield lambda workspace=world.workspace, **options: stack.enter_context(Sandbox(workspace, **options))


@pytest.fixture
def open_sandbox(open_any, backend):
    """Opens sandboxes on each backend in turn, in the world's workspace unless given another."""
    return lambda *workspace, **options: open_any(*workspace, **{"backend": backend, **options})


@pytest.fixture
def configure(world):
    """Writes the user's settings, for sandboxes that are opened afterwards."""

    def write(**settings):
        (folder := world.home / ".jupyter").mkdir(exist_ok=True)
        (folder / "sandbox_kernel_config.json").write_text(json.dumps({"Sandbox": settings}, default=str))

    return write
