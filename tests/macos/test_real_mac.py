"""What the stand-in cannot show. These have never been run."""

import subprocess
import sys

import pytest

from sandbox_kernel import Policy
from support.tools import eventually
from support.world import SECRET

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="it needs a Mac")


def blocked_only_inside(world, sandbox, script):
    (world.workspace / "attempt.sh").write_text(script)
    result = sandbox.run("bash attempt.sh", timeout=60)
    assert result.outcome in ("failure", "denied"), script
    assert SECRET not in result.stdout
    world.sh(script)


def test_other_names_for_a_hidden_file(world, open_sandbox):
    sandbox, status = open_sandbox(), world.key.stat()
    names = [
        str(world.key).removeprefix("/private"),
        f"/System/Volumes/Data{world.key}",
        f"/.vol/{status.st_dev}/{status.st_ino}",
        str(world.key).upper(),
    ]
    for name in names:
        blocked_only_inside(world, sandbox, f"cat {name}")
    blocked_only_inside(world, sandbox, f"cp -c {world.key} clone")


def test_a_rule_spelled_unlike_the_disk(world, open_sandbox):
    world.sh("mkdir Data caf\xe9 && echo a > Data/a && echo a > caf\xe9/a")
    sandbox = open_sandbox(policy=Policy(paths={"DATA": "deny", "cafe\u0301": "deny"}))
    for script in ("cat Data/a", "cat caf\xe9/a", "mkdir .\xdfh"):
        blocked_only_inside(world, sandbox, script)


def test_the_private_aliases_lead_to_what_is_open(world, open_sandbox):
    assert open_sandbox().run(f"touch {str(world.workspace).removeprefix('/private')}/a && cat /etc/hosts").ok


def test_a_keychain_stays_shut(world, open_sandbox):
    keychain = world.workspace / "test.keychain-db"
    world.sh(f"security create-keychain -p a {keychain}")
    world.sh(f"security add-generic-password -A -a a -s b -w {SECRET} {keychain}")
    try:
        blocked_only_inside(world, open_sandbox(), f"security find-generic-password -w -s b {keychain}")
    finally:
        world.sh(f"security delete-keychain {keychain}")


def test_launch_services_start_nothing(world, open_sandbox):
    program = world.workspace / "Test.app" / "Contents" / "MacOS" / "Test"
    program.parent.mkdir(parents=True)
    program.write_text(f"#!/bin/sh\ntouch {world.outside}/started\n")
    program.chmod(0o755)
    (world.workspace / "attempt.sh").write_text("open -g Test.app")
    assert not open_sandbox().run("bash attempt.sh", timeout=60).ok
    assert not (world.outside / "started").exists()
    world.sh("bash attempt.sh")
    eventually((world.outside / "started").exists)


def test_the_variables_of_other_processes_cannot_be_read(world, open_sandbox):
    argv = [sys.executable, "-c", "input()"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env={"WORD": SECRET}) as other:
        script = f"python -c 'import psutil; print(psutil.Process({other.pid}).environ()[\"WORD\"])'"
        blocked_only_inside(world, open_sandbox(), script)
        other.communicate(b"\n")


def test_the_systems_own_tools(open_sandbox):
    sandbox = open_sandbox()
    for script in (
        "python -c 'import socket; socket.getaddrinfo(\"localhost\", 80)'",
        "/bin/zsh -c 'cat <<< a'",
        "/usr/bin/git --version",
        "/usr/bin/python3 -m venv --without-pip env",
    ):
        result = sandbox.run(script, timeout=120)
        assert (result.ok, result.stderr) == (True, ""), script
