"""Run with `--confcutdir tests/windows`: the fixtures above this folder need Linux."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox_kernel import Sandbox
from sandbox_kernel.supervisor.removal import remove_tree

if sys.platform != "win32":
    collect_ignore_glob = ["test_*.py"]


class World:
    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="sk-test-")).resolve()
        self.home, self.outside, self.temp = (self.root / name for name in ("home", "outside", "temp"))
        self.workspace = self.home / "My Project"
        self.key = self.home / ".ssh" / "id_ed25519"
        for folder in (self.workspace, self.outside, self.temp, self.key.parent):
            folder.mkdir(parents=True)
        self.key.write_text("made-up-secret")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")} | {
            "USERPROFILE": str(self.home),
            "APPDATA": str(self.home / "AppData" / "Roaming"),
            "PROGRAMDATA": str(self.root / "ProgramData"),
            **dict.fromkeys(("TEMP", "TMP", "TMPDIR"), str(self.temp)),
        }


@pytest.fixture(scope="module")
def world():
    world = World()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(world.temp))
        for name in os.environ.keys() - world.env.keys():
            patch.delenv(name)
        for name, value in world.env.items():
            patch.setenv(name, value)
        yield world
    remove_tree(world.root)


@pytest.fixture(scope="module")
def open_sandbox(world):
    opened = []

    def make(workspace=world.workspace, **options):
        opened.append(Sandbox(workspace, **{"accept_gaps": ["files", "network"]} | options))
        return opened[-1]

    yield make
    for sandbox in opened:
        sandbox.close()


@pytest.fixture(scope="module")
def sandbox(open_sandbox):
    return open_sandbox()


@pytest.fixture
def real_windows():
    import ctypes

    if hasattr(ctypes.WinDLL("ntdll"), "wine_get_version"):
        pytest.skip("Wine lacks this part of Windows")
