"""The line that installs this release elsewhere follows where pip got it."""

import json
from types import SimpleNamespace

import pytest

from sandbox_kernel.drivers import installing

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
    monkeypatch.setattr(installing, "distribution", lambda name: installed)
    assert installing.install_line("get {}".format, "copy {}".format) == line
