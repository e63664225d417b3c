import os

import pytest

from support.containers import choice, open_container, place, podman, rootfs  # noqa: F401
from support.hosts import need_bubblewrap
from support.world import World


@pytest.fixture
def world(monkeypatch):
    """A world whose home and variables are also this process's."""
    world = World()
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    yield world
    world.remove()


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    if request.param == "bubblewrap":
        need_bubblewrap()
    return request.param


@pytest.fixture
def start_kernel(world):
    from support.kernel import Kernel

    kernels = []

    def start(**options):
        kernels.append(Kernel(world, **options))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()
