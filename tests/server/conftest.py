import tempfile
from pathlib import Path

import pytest

from support.jupyter import Server, ServerKernel


@pytest.fixture(scope="package")
def server():
    server = Server()
    yield server
    log = server.log.read_text()
    server.close()
    assert "Uncaught exception" not in log and "never retrieved" not in log, log


@pytest.fixture(scope="package")
def shared_kernel(server):
    kernel = ServerKernel(server)
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel):
    """The shared kernel, with a new supervisor and its notebook sandbox in `box`."""
    shared_kernel.do(
        "%reload_ext sandbox_kernel\nimport sandbox_kernel\nbox = sandbox_kernel.current()\n!true"
    )
    return shared_kernel


@pytest.fixture
def sandbox(kernel):
    return kernel.sandboxes()["notebook"]["id"]


@pytest.fixture
def folder(server):
    """A folder outside the workspace, whose parent is also the test's own."""
    folder = Path(tempfile.mkdtemp(dir=server.world.outside)) / "inner"
    folder.mkdir()
    return folder
