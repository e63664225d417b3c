"""The line that installs this release elsewhere follows where pip got it."""

import json
from types import SimpleNamespace

import pytest

from sandbox_kernel.drivers import installing
from sandbox_kernel.supervisor.relay.greeting import release

_COMMIT = {"vcs": "git", "commit_id": "abc123"}


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "https://me:token@git.example/sk", "vcs_info": _COMMIT},
            "get git+https://git.example/sk@abc123",
        ),
        ({"url": "ssh://git@git.example/sk", "vcs_info": _COMMIT}, "get git+ssh://git@git.example/sk@abc123"),
        ({"url": "file:///"}, "pip wheel --no-deps / && copy sandbox_kernel-1.2-py3-none-any.whl"),
        ({"url": "file:///no/longer/there"}, "get git+URL-OF-THIS-REPOSITORY"),
        (None, "get git+URL-OF-THIS-REPOSITORY"),
    ],
)
def test_the_source_is_named_without_its_login(monkeypatch, origin, line):
    installed = SimpleNamespace(version="1.2", read_text=lambda name: origin and json.dumps(origin))
    monkeypatch.setattr(installing, "own_distribution", lambda: installed)
    assert installing.install_line("get {}".format, "copy {}".format) == line


def test_a_distribution_in_the_workspace_names_neither_the_release_nor_the_source(world, monkeypatch):
    def said():
        return release.__wrapped__(), installing.install_line(str, str)

    before = said()
    (planted := world.workspace / "sandbox_kernel-99.dist-info").mkdir()
    (planted / "METADATA").write_text("Name: sandbox-kernel\nVersion: 99\n")
    (planted / "direct_url.json").write_text(json.dumps({"url": "https://planted.example/sk.whl"}))
    monkeypatch.chdir(world.workspace)
    monkeypatch.syspath_prepend("")
    assert said() == before
