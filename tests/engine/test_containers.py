"""What every container backend must do. tests/slow and tests/vm run these on more of them."""

import glob
import os
import signal
import socket
from contextlib import suppress

import psutil
import pytest

from sandbox_kernel import Limits, Mount, Policy
from sandbox_kernel.api import client
from support.cases import telling
from support.containers import gap_names
from support.sshd import free_port
from support.tools import eventually
from support.world import SECRET

PATIENCE = 300


@pytest.fixture
def kind():
    return "runc-usr"


def hidden(script):
    """So that the operating system has to refuse it, and not the classifier."""
    return {"command": ["bash", "-s"], "stdin": script}


def test_streams_and_exit_codes(open_container):
    sandbox = open_container()
    result = sandbox.run("cat; echo err >&2; exit 137", stdin="in\n")
    assert (result.exit_code, result.stdout, result.stderr) == (137, "in\n", "err\n")
    assert [sandbox.run(f"kill -{number} $$").exit_code for number in (9, 15)] == [-9, -15]
    assert sandbox.run("echo a; echo b >&2; echo c", output="combined").stdout == "a\nb\nc\n"
    assert sandbox.run("head -c 3000000 /dev/zero >&2; test -t 1 || echo pipe").stdout == "pipe\n"
    assert sandbox.run("test -t 0 && stty size", pty=True).stdout == "24 80\r\n"
    missing = sandbox.run(["no-such-program"])
    assert (missing.outcome, missing.exit_code) == ("runner-failure", 127)
    assert sandbox.run("true", cwd="absent").outcome == "runner-failure"


def test_text_stays_text(world, open_container):
    odd = "a 'b\" $(touch made), c=\n\\ é"
    (folder := world.workspace / odd.replace("\n", ":")).mkdir()
    sandbox = open_container(folder)
    script = 'printf %s "$1$ODD$PWD" > out; printenv odd.name'
    assert sandbox.run(["bash", "-c", script, "", odd], env={"ODD": odd, "odd.name": "x"}).stdout == "x\n"
    assert (folder / "out").read_text() == f"{odd}{odd}{folder}"
    assert os.listdir(folder) == ["out"]
    assert (folder / "out").stat().st_uid == os.geteuid()


def test_the_rules_hold(world, open_container):
    world.sh("git init -q .; mkdir -p data/out closed/open; echo ok > closed/open/a")
    world.sh(f"echo {SECRET} | tee .env closed/key")
    paths = {"data": "read", "data/out": "write", ".env": "deny", "closed": "deny", "closed/open": "read"}
    sandbox = open_container(policy=Policy(paths=paths | {str(world.root): "read"}))
    places = f"a data/a data/out/a closed/a closed/open/b .git/hooks/a {world.outside}/a"
    writing = f"for p in {places}; do echo > $p && echo $p; done; mv .git g; mv data d"
    assert sandbox.run(**hidden(writing)).stdout.split() == ["a", "data/out/a"]
    reading = f"cat .env closed/key {world.key} closed/open/a {world.outside}/file"
    assert sandbox.run(**hidden(reading)).stdout == "ok\noriginal\n"
    assert not sandbox.run(**hidden("echo > b"), policy=Policy(mode="read-only")).ok
    assert sorted(os.listdir(world.workspace)) == [".env", ".git", "a", "closed", "data"]


@pytest.mark.parametrize("network", ["deny", "loopback"])
def test_the_hosts_services_are_out_of_reach(world, open_container, network):

    with telling(socket.AF_INET, ("127.0.0.1", 0)) as (_, port):
        script = f"echo tried; cat < /dev/tcp/127.0.0.1/{port}"
        assert SECRET in world.sh(script)
        assert open_container(policy=Policy(network=network)).run(**hidden(script)).stdout == "tried\n"


def test_commands_share_a_loopback(open_container):
    sandbox = open_container()
    server = sandbox.spawn(
        ["/lib/git-core/git-daemon", "--verbose", "--listen=127.0.0.1", f"--port={(port := free_port())}"]
    )
    eventually(lambda: "Ready" in server.stderr, PATIENCE)
    apart = any("one another's ports" in gap for gap in sandbox.info().gaps)
    knock = hidden(f": < /dev/tcp/127.0.0.1/{port}")
    assert sandbox.run(**knock).ok != apart
    assert not sandbox.run(**knock, policy=Policy(network="deny")).ok
    assert not open_container().run(**knock).ok


def test_mounts(world, open_container):
    (hub := world.home / ".cache/huggingface").mkdir(parents=True)
    world.sh(f"echo {SECRET} > token; echo weights > model", cwd=hub)
    sandbox = open_container(mounts={"hub": Mount(hub, "read")})
    sandbox.mount("in/out", Mount(world.outside, "write"))
    script = "cat hub/model hub/token; echo x > hub/model; echo new > in/out/file; mv in moved"
    assert sandbox.run(**hidden(script + "; grep CapEff /proc/self/status")).stdout.split() == [
        "weights",
        "CapEff:",
        "0" * 16,
    ]
    assert [path.read_text() for path in (hub / "model", world.outside / "file")] == ["weights\n", "new\n"]
    assert sorted(os.listdir(world.workspace)) == ["hub", "in"]


def test_previews(world, open_container):
    sandbox = open_container()
    sandbox.run(f"echo a > a; echo b > {world.workspace}/b", preview=True)
    assert os.listdir(world.workspace) == []
    sandbox.previews()[0].apply()
    assert os.listdir(world.workspace) == ["a"]


def test_background_jobs_and_signals(world, open_container):
    sandbox = open_container()
    result = sandbox.run("(until [ -e go ]; do sleep 0.05; done; echo late) & echo early")
    assert (result.ok, result.stdout) == (True, "early\n")
    (world.workspace / "go").touch()
    assert sandbox.processes()[-1].wait().stdout == "early\nlate\n"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        process = sandbox.spawn("echo up; exec sleep 600")
        eventually(lambda: process.stdout, PATIENCE)  # noqa: B023
        process.kill(number)
        assert process.wait().exit_code == -number


def test_limits_see_every_process(open_container):
    sandbox = open_container()
    assert sandbox.run("sleep 600", timeout=0.5).limit == "wall_time"
    if "remote-limits" in gap_names(sandbox):
        assert sandbox.run("while :; do :; done", limits=Limits(cpu_time=1)).exit_code < 0
        return
    assert sandbox.run("(while :; do :; done) & wait", limits=Limits(cpu_time=0.5)).limit == "cpu_time"
    hog = "head -c 400M /dev/zero | tail -c 400M | sleep 600"
    assert sandbox.run(hog, limits=Limits(memory="100M")).limit == "memory"
    crowd = "for i in $(seq 40); do sleep 600 & done; wait"
    assert sandbox.run(crowd, limits=Limits(processes=20)).limit == "processes"


def _cgroups():
    return {folder for folder, _, _ in os.walk("/sys/fs/cgroup") if "sandbox-kernel-" in folder}


def _holders(file):
    """A container's processes need not descend from ours, so they are found by what they have open."""
    found = []
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            found += [link] * os.path.samefile(link, file)
    return found


@pytest.mark.parametrize("victim", ["nobody", "supervisor", "helper"])
def test_nothing_outlives_the_sandbox(world, open_container, victim):
    before, sandbox, held = _cgroups(), open_container(), world.workspace / "held"
    process = sandbox.spawn("exec 9> held; sleep 600 & echo up; wait")
    eventually(lambda: process.stdout and _holders(held), PATIENCE)
    supervisor = psutil.Process(client.shared().pid)
    helpers = [child for child in supervisor.children() if child.name().startswith("sandbox-")]
    descendants = supervisor.children(recursive=True)
    for target in {"nobody": [], "supervisor": [supervisor], "helper": helpers}[victim]:
        target.kill()
    if victim == "nobody":
        sandbox.close()
    assert not process.wait().ok
    eventually(lambda: not _holders(held), PATIENCE)
    eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in descendants), PATIENCE)
    if victim != "nobody":
        assert sandbox.run("true").ok
        sandbox.close()
    assert _cgroups() <= before
    assert glob.glob(f"{world.home}/.local/state/sandbox-kernel/sandbox-kernel-*/*") == []
