import os
import site
import sys
from pathlib import Path

import pytest

import sandbox_kernel
from support.cells import LOAD, ok
from support.packages import make_environment, make_index
from support.servers import WebServer


@pytest.fixture
def index(world):
    make_index(world.outside)
    with WebServer(world.outside) as server:
        yield {"PIP_INDEX_URL": f"http://127.0.0.1:{server.port}/simple"}


def installs_with_one_prompt(kernel, options=""):
    ok(kernel, LOAD)
    assert kernel.run("import madeup").error
    cell = ok(kernel, f"%pip install -q {options} madeup", answers=["once"])
    assert "Blocked" not in cell.text
    assert len(cell.prompts) == 1
    return ok(kernel, "import madeup; print(madeup.__file__)").stdout


def test_pip_installs_into_the_kernels_environment(world, start_kernel, index):
    libraries = make_environment(world, world.root / "env")
    kernel = start_kernel(python=str(world.root / "env/bin/python"), env=index)
    assert installs_with_one_prompt(kernel) == f"{libraries}/madeup.py\n"


def test_pip_installs_for_the_user(world, start_kernel, index):
    """An ordinary user on the system's Python gets here by pip's own fall-back."""
    folders = [*site.getsitepackages(), str(Path(sandbox_kernel.__file__).parents[1])]
    env = index | {"PYTHONPATH": os.pathsep.join(folders), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    kernel = start_kernel(python=os.path.realpath(sys.executable), env=env)
    falls_back = sys.base_prefix == "/usr" and not os.access("/usr/local/lib", os.W_OK)
    assert installs_with_one_prompt(kernel, "" if falls_back else "--user").startswith(
        f"{world.home}/.local/lib"
    )
