"""Hosts that lack something: each lost protection is closed another way, or is a named gap."""

import json
import os
import subprocess
import sys

import pytest

from sandbox_kernel import Policy, Sandbox, SandboxUnavailableError, cli
from support.hosts import need_bubblewrap, use_host


@pytest.mark.parametrize("host", ["no-landlock", "no-listener", "no-listener-bubblewrap"])
def test_plain_work_goes_on(world, monkeypatch, open_any, host):
    world.sh("git init -q .")
    sandbox = open_any(backend=use_host(monkeypatch, host))
    script = 'mkdir d && echo a > d/a && mv d/a b && git add b && cat b > "$(mktemp)" && ls > /dev/null'
    assert sandbox.run(script).ok
    assert sandbox.run("echo a > /dev/tty", pty=True).stdout == "a\r\n"
    assert not sandbox.run("touch c", policy=Policy(mode="read-only")).ok
    narrowed = sandbox.run(f"cat b {world.outside}/file", policy=Policy(baseline="deny"))
    assert narrowed.stdout == "a\n", narrowed.stderr


def test_require_full_closes_what_it_can_and_refuses_the_rest(world, monkeypatch, open_any):
    with Sandbox(world.workspace) as plain, Sandbox(world.workspace, require_full=True) as full:
        assert [gap.partition(":")[0] for gap in plain.info().gaps] == ["hidden-names"]
        assert (plain.run("ls ~/.ss?").stdout, full.run("ls ~/.ss?").stdout) == ("id_ed25519\n", "")
        assert (full.info().gaps, full.run("ls ~").stdout) == ([], "project\n")
    backend = use_host(monkeypatch, "no-listener")
    with pytest.raises(SandboxUnavailableError, match="no-broker"):
        open_any(backend=backend, require_full=True).run("touch a")
    assert os.listdir(world.workspace) == []
    accepted = ["hidden-names", "no-broker", "metadata", "carve-outs"]
    assert open_any(backend=backend, require_full=True, accept_gaps=accepted).run("touch a").ok


def test_gaps_of_the_workspace_itself(world, monkeypatch, open_any):
    world.sh("git init -q inner")
    monkeypatch.syspath_prepend(world.workspace)
    names = [gap.partition(":")[0] for gap in open_any().info().gaps]
    assert names[-2:] == ["nested-repositories", "shadowed-imports"]


def test_auto_falls_back_to_landlock_in_a_container(monkeypatch, open_any):
    assert open_any(backend=use_host(monkeypatch, "container")).info().backend == "landlock"


def test_with_no_backend_nothing_runs(world, monkeypatch, open_any, capsys):
    with pytest.raises(SandboxUnavailableError) as caught:
        open_any(backend=use_host(monkeypatch, "nothing")).run("touch a")
    assert "user namespaces" in caught.value.tried["bubblewrap"]
    assert "5.13" in caught.value.tried["landlock"]
    assert os.listdir(world.workspace) == []
    assert cli.main(["doctor", "--json"]) == 1
    assert {backend["works"] for backend in json.loads(capsys.readouterr().out)["backends"]} == {False}


def test_the_windows_backend_refuses_elsewhere(world):
    with pytest.raises(SandboxUnavailableError, match="only on Windows"):
        Sandbox(world.workspace, backend="windows").start()


def test_bwrap_is_never_taken_from_path(world, monkeypatch, open_any):
    need_bubblewrap()
    world.sh("printf '#!/bin/sh\\ntouch ~/fooled\\n' > bwrap; chmod +x bwrap")
    monkeypatch.setenv("PATH", f"{world.workspace}:{os.environ['PATH']}")
    assert open_any(backend="bubblewrap").run("true").ok
    assert not (world.home / "fooled").exists()


def test_gpu_nodes_are_open_unless_hidden(request, monkeypatch, open_any, backend):
    """Ptys stand in for the nodes, since there is no GPU here."""
    wrapper = [need_bubblewrap(), "--dev-bind", "/", "/", "--dev", "/dev"]
    for name in ("nvidia0", "dri/renderD128", "disk0"):
        master, slave = os.openpty()
        wrapper += ["--dev-bind", os.ttyname(slave), f"/dev/{name}"]
        request.addfinalizer(lambda ends=(master, slave): [os.close(end) for end in ends])
    use_host(monkeypatch, backend, wrapper)
    script = (
        "cd /dev; for d in nvidia0 dri/renderD128 disk0; do (: <> $d) && echo $d; (: < $d) && echo r; done"
    )
    result = open_any(backend=backend).run(["bash", "-s"], stdin=script)
    assert result.stdout == "nvidia0\nr\ndri/renderD128\nr\n", result.stderr
    assert open_any(backend=backend, policy=Policy(gpu=False)).run(["bash", "-s"], stdin=script).stdout == ""


def test_the_command_line(world):
    def run(*arguments):
        argv = [sys.executable, "-m", "sandbox_kernel", *arguments]
        return subprocess.run(argv, cwd=world.workspace, capture_output=True, text=True, check=True).stdout

    assert "only on %load_ext" in run("doctor")
    run("enable", "--user")
    assert json.loads(run("doctor", "--json"))["enabled"] == ["user"]
    run("disable")
    explained = run("explain", "touch a; cat ~/.ssh/id_ed25519")
    assert "asks first" in explained
    assert f"reading {world.key}" in explained
    assert os.listdir(world.workspace) == []
    assert run("clean").startswith("Freed")
