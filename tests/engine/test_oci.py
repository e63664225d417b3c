import asyncio
import os
import socket
import sys

import pytest

from sandbox_kernel import Policy, SandboxUnavailableError
from sandbox_kernel._boot import helper_argv
from sandbox_kernel.backends.base import BackendError, Placement
from sandbox_kernel.backends.containers.calls import Call, Invocation
from sandbox_kernel.backends.containers.entries import OCI
from sandbox_kernel.backends.containers.view import Bind, movable, steps
from support.cases import telling
from support.containers import gap_names
from support.hosts import Approver, use_host
from support.tools import eventually, need
from support.world import SECRET

ON_USR = {"backend": "oci", "backend_options": {"rootfs": "/usr"}, "env": {"PYTHONHOME": "/"}}


@pytest.fixture(autouse=True)
def runc():
    return need("runc")


def test_on_the_hosts_files_a_command_can_be_approved_while_it_runs(world, open_any):
    sandbox = open_any(backend="oci", approver=(approver := Approver("once")))
    assert sandbox.run(f"echo new > {world.outside}/file; cat /proc/1/comm; id -u").stdout.split() == [
        "sandbox-forks",
        str(os.geteuid()),
    ]
    assert approver.needs == [[("write", str(world.outside))]]
    assert (world.outside / "file").read_text() == "new\n"


def test_bad_options_are_refused_with_the_cause(world, open_any):
    world.sh("mkdir -p root/bin; touch root/bin/sh runc; chmod +x runc; cp -r root ../../root")
    for backend, options, cause in (
        ("oci", {"runtime": "docker"}, "Give runc, crun, runsc"),
        ("oci", {"runtime": "./runc"}, "full path"),
        ("oci", {"runtime": f"{world.workspace}/runc"}, "commands can write it"),
        ("oci", {"rootfs": "root"}, "full path"),
        ("oci", {"rootfs": str(world.outside)}, "has no /bin/sh"),
        ("oci", {"rootfs": f"{world.workspace}/root"}, "Commands can write in rootfs"),
        ("oci", {"image": "debian"}, "It takes: rootfs, runtime"),
        ("podman", {}, "needs an image"),
        ("podman", {"image": "--privileged"}, "image cannot be"),
        ("podman", {"image": f"dir:{world.home}"}, "image cannot be"),
    ):
        with pytest.raises(SandboxUnavailableError, match=cause):
            open_any(backend=backend, backend_options=options).start()
    with pytest.raises(SandboxUnavailableError, match="may not read"):
        policy = Policy(paths={f"{world.root}/root/secret": "deny"})
        open_any(backend="oci", backend_options={"rootfs": f"{world.root}/root"}, policy=policy).start()


def test_without_the_broker_the_hosts_files_are_refused(monkeypatch, open_any):
    use_host(monkeypatch, "no-listener")
    with pytest.raises(SandboxUnavailableError, match="needs Landlock and the broker"):
        open_any(backend="oci").start()


def test_only_allow_all_opens_the_network_and_never_the_hosts_abstract_sockets(world, open_any):
    sandbox = open_any(**ON_USR, policy=Policy(network="allow-all"))
    with telling(socket.AF_INET, ("127.0.0.1", 0)) as (_, port), telling(socket.AF_UNIX, f"\0{world.root}"):
        knock = f"cat < /dev/tcp/127.0.0.1/{port}"
        assert sandbox.run(knock).stdout == SECRET
        assert sandbox.run(knock, policy=Policy(allow_hosts=["example.invalid"])).stdout == ""
        code = f"import socket as s; c = s.socket(s.AF_UNIX); print('tried'); c.connect('\\0{world.root}')"
        result = sandbox.run(["/bin/python3", "-c", code])
        assert (result.stdout, result.ok) == ("tried\n", "abstract-sockets" in gap_names(sandbox))


def test_a_rootfs_command_has_no_say_over_the_host(world, open_any):
    script = "touch a; chmod u+s a; test -w /proc/sys/kernel/core_pattern || echo fixed; "
    script += "unshare -U true || echo no"
    assert open_any(**ON_USR).run(["bash", "-s"], stdin=script).stdout == "fixed\nno\n"
    assert not (world.workspace / "a").stat().st_mode & 0o4000


def test_no_mount_is_made_through_a_path_that_a_running_command_keeps_swapping(world, open_any):
    sandbox = open_any(**ON_USR)
    # `.aws` is protected, so it is mounted once it exists; this command began before that.
    swapping = (
        f"import ctypes, os; os.mkdir('.aws'); os.symlink({str(world.key.parent)!r}, 'link')\n"
        "print(flush=True)\n"
        "while True: ctypes.CDLL(None).renameat2(-100, b'.aws', -100, b'link', 2)"
    )
    swapper = sandbox.spawn(["/bin/python3", "-c", swapping])
    eventually(lambda: swapper.stdout)
    results = [sandbox.run(["sh", "-s"], stdin=f"cat .aws/* link/* {world.key}") for _ in range(6)]
    assert swapper.status == "running"
    assert not any(SECRET in result.stdout for result in results)
    swapper.kill()
    assert sandbox.run("true").ok


def test_a_secret_with_a_second_spelling_is_never_shown(world, open_any):
    """A hard link stands in for a volume that ignores case."""
    world.sh(f"echo {SECRET} > .env")
    sandbox = open_any(**ON_USR, policy=Policy(paths={".env": "deny"}))
    assert sandbox.run("true").ok
    world.sh("ln .env .ENV")
    result = sandbox.run("cat .EN?")
    assert (result.outcome, result.stdout) == ("runner-failure", "")
    assert "another case" in result.stderr


def test_what_a_running_container_can_move():
    running = [
        Bind("/w", "/w", True),
        Bind("/w/.git", "/w/.git", True),
        Bind("/w/.git/hooks", "/w/.git/hooks"),
    ]
    later = [*running, Bind("/w/.git/hooks/a", None), Bind("/w/new/b", "/w/new/b"), Bind("/w/at", "/data")]
    assert movable(steps(later), running) == {"/w/new", "/w/new/b", "/w/at"}


def test_no_runtime_of_the_users_own_passes_the_ceiling(world, runc):
    with pytest.raises(BackendError, match="ceiling"):
        OCI.open(Placement(str(world.workspace), str(world.outside), False, {"runtime": runc}, capped=True))


def test_helpers_are_not_started_through_a_link(world, monkeypatch):
    (link := world.workspace / "python").symlink_to(real := os.path.realpath(sys.executable))
    monkeypatch.setattr(sys, "executable", str(link))
    assert helper_argv("backends.containers.keeper", [])[0] == real


def test_a_runtime_that_is_cut_short_makes_nothing_after_the_removal(world):
    made = world.outside / "container"
    making = ["/bin/sh", "-c", f"while :; do : > {made}; done"]

    async def cut_short():
        with open(os.devnull, "r+b") as null:
            invocation = Invocation(making, {}, ["/bin/sh", "-c", f"/bin/rm {made}; /bin/sleep 0.2"])
            call = Call(invocation, [null.fileno(), null.fileno(), None], str(world.root))
        await asyncio.to_thread(eventually, made.exists)
        await call.stop()

    asyncio.run(cut_short())
    assert not made.exists()
