"""Limits in a delegated cgroup v2 subtree. Only tests/vm/run has one to give, and names it in VM_CGROUP."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox_kernel import Limits, Policy
from support.tools import eventually, need

__test__ = "VM_CGROUP" in os.environ

MOUNT = Path("/sys/fs/cgroup")
DELEGATED = Path(os.environ.get("VM_CGROUP", ""))
MIB = 2**20
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=20"
THREADS = """
import _thread, time
input()
for _ in range(100): _thread.start_new_thread(time.sleep, (60,))
time.sleep(0.5)
"""

# For each line that it reads, it starts a command that stays, and reports. Then it closes its sandbox.
OWNER = """
import json, sys
from sandbox_kernel import Sandbox
with Sandbox(".", backend="landlock") as sandbox:
    for _ in sys.stdin:
        process = sandbox.spawn(["cat"])
        print(json.dumps([sandbox.info().accounting, process.info().cgroup]), flush=True)
"""


def cgroup_of(pid):
    return MOUNT / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def beneath(group):
    return sorted(Path(folder) for folder, _, _ in os.walk(group))[1:]


def inside(group, argv):
    return ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', group, *argv]


@pytest.fixture
def make_cgroup():
    made = []

    def make(name, *, delegated=False):
        made.append(group := DELEGATED / name)
        group.mkdir()
        if delegated:
            os.setxattr(group, "user.delegate", b"1")
        return group

    yield make
    for group in reversed(made):
        (group / "cgroup.kill").write_text("1")
        eventually(lambda group=group: "populated 0" in (group / "cgroup.events").read_text())
        for folder in [*reversed(beneath(group)), group]:
            folder.rmdir()


class Owner:
    def __init__(self, argv, world, env):
        self.process = subprocess.Popen(
            argv, cwd=world.workspace, env=world.env | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def start_command(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        method, cgroup = json.loads(self.process.stdout.readline())
        return method, cgroup and Path(cgroup)

    @property
    def supervisor(self):
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        (pid,) = (int(pid) for task in tasks for pid in (task / "children").read_text().split())
        return pid

    def finish(self):
        self.process.communicate()
        assert self.process.returncode == 0


@pytest.fixture
def start_owner(world):
    owners = []

    def start(wrapper, **env):
        owners.append(Owner([*wrapper, sys.executable, "-c", OWNER], world, env))
        return owners[-1]

    yield start
    for owner in owners:
        with owner.process:
            owner.process.kill()


def test_each_command_has_a_cgroup_that_ends_with_it(open_sandbox):
    sandbox = open_sandbox(limits=Limits(memory="64M", processes=8))
    assert sandbox.info().accounting == "cgroup v2"
    first, second = sandbox.spawn("(setsid sleep 600 &); cat"), sandbox.spawn("cat", pty=True)
    group = Path(first.info().cgroup)
    assert cgroup_of(first.pid) == group
    assert cgroup_of(second.pid) == Path(second.info().cgroup) != group
    settings = [
        (group / name).read_text().strip() for name in ("memory.max", "memory.swap.max", "memory.oom.group")
    ]
    assert settings == [str(64 * MIB), "0", "1"]
    first.kill()
    assert not group.exists()
    sandbox.close()
    eventually(lambda: beneath(DELEGATED) == [DELEGATED / "tests"])


def test_the_kernel_stops_a_memory_hog_and_its_whole_tree(open_sandbox):
    sandbox = open_sandbox(limits=Limits(memory="64M"))
    result = sandbox.run(f"sleep 600 & {HOG}; echo survived")
    assert (result.outcome, result.limit, result.stdout) == ("limit", "memory", "")
    assert "memory limit of 64 MiB; the peak was 64 MiB" in result.stderr

    left_behind = sandbox.spawn(f"(sleep 1; {HOG}) &").wait(300)
    assert (left_behind.outcome, left_behind.limit) == ("limit", "memory")

    in_shared_memory = sandbox.run(
        "exec 3> $(mktemp -p /dev/shm); rm $(readlink /dev/fd/3); head -c 200M /dev/zero >&3"
    )
    assert in_shared_memory.limit == "memory"
    assert sandbox.run("sleep 600", limits=Limits(memory=1)).limit == "memory"


def test_file_cache_is_not_memory(open_any):
    result = open_any().run("head -c 200M /dev/zero > big; cat big > /dev/null", limits=Limits(memory="64M"))
    assert result.ok, result
    assert 0 < result.usage.peak_memory < 32 * MIB


def test_cpu_time_and_processes_are_limited_and_threads_are_not(open_any):
    sandbox = open_any()
    spin = "(timeout 60 sh -c 'while :; do :; done' &)"
    result = sandbox.run(f"{spin}; sleep 60", limits=Limits(cpu_time=2))
    assert result.limit == "cpu_time"
    assert result.usage.cpu_time > 2

    result = sandbox.run("for _ in $(seq 200); do sleep 60 & done; wait", limits=Limits(processes=10))
    assert result.limit == "processes"

    result = sandbox.run([sys.executable, "-ISc", THREADS], stdin="\n", limits=Limits(processes=1))
    assert (result.outcome, result.usage.peak_processes) == ("success", 1)


def test_a_failure_at_the_backstop_on_tasks_is_a_limit(open_any):
    process = open_any().spawn([sys.executable, "-ISc", THREADS], limits=Limits(processes=2))
    backstop = Path(process.info().cgroup, "pids.max")
    assert int(backstop.read_text()) > 8192
    backstop.write_text("20")
    process.write("\n")
    result = process.wait(300)
    assert (result.outcome, result.limit) == ("limit", "processes")


def test_a_command_cannot_leave_its_cgroup_or_raise_its_limits(open_sandbox):
    process = open_sandbox(limits=Limits(memory="64M")).spawn(
        f"""
        own={MOUNT}$(cut -d: -f3 /proc/self/cgroup)
        echo max > $own/memory.max
        echo 0 > {DELEGATED}/tests/cgroup.procs
        mkdir $own/../other
        ls -l /proc/$$/fd | grep cgroup
        echo tried
        read
        """
    )
    eventually(lambda: "tried" in process.stdout, 300)
    group = Path(process.info().cgroup)
    assert process.stdout == "tried\n"
    assert cgroup_of(process.pid) == group
    assert int((group / "memory.max").read_text()) == 64 * MIB
    assert beneath(group.parent) == [group]


def test_limits_follow_a_process_that_is_out_of_its_cgroup(open_any):
    sandbox = open_any(policy=Policy(mode="danger-full-access"), limits=Limits(memory="64M"))
    process = sandbox.spawn(f"read; {HOG}")
    (DELEGATED / "tests/cgroup.procs").write_text(str(process.pid))
    process.write("\n")
    assert process.wait(300).limit == "memory"


def test_an_owner_alone_in_a_delegated_cgroup_gets_it_back_as_it_was(make_cgroup, start_owner):
    group = make_cgroup("job.service", delegated=True)
    owner = start_owner(inside(group, []))
    method, first = owner.start_command()
    assert (method, first.parent.parent) == ("cgroup v2", group)

    os.kill(killed := owner.supervisor, signal.SIGKILL)
    eventually(lambda: "populated 0" in (first / "cgroup.events").read_text())
    method, second = owner.start_command()
    assert (method, second.parent.parent) == ("cgroup v2", group)
    assert owner.supervisor != killed
    assert not first.parent.exists()

    owner.finish()
    eventually(lambda: not beneath(group))
    assert (group / "cgroup.subtree_control").read_text().split() == []


def test_a_living_supervisors_cgroups_are_not_swept(open_any, start_owner):
    process = open_any().spawn("cat")
    owner = start_owner([])
    method, other = owner.start_command()
    assert (method, other.parent.parent) == ("cgroup v2", DELEGATED)
    owner.finish()
    assert cgroup_of(process.pid) == Path(process.info().cgroup)


def test_a_strangers_process_is_never_moved(make_cgroup, start_owner):
    group = make_cgroup("shared.service", delegated=True)
    with subprocess.Popen(inside(group, ["cat"]), stdin=subprocess.PIPE) as stranger:
        eventually(lambda: cgroup_of(stranger.pid) == group)
        owner = start_owner(inside(group, []))
        assert owner.start_command() == ("sampling", None)
        assert (cgroup_of(stranger.pid), beneath(group)) == (group, [])
        owner.finish()


@pytest.mark.parametrize("name, cap", [("writable.service", "max"), ("capped", "1G")])
def test_a_cgroup_that_is_not_ours_to_divide_or_leave_is_left_alone(make_cgroup, start_owner, name, cap):
    group = make_cgroup(name)
    (group / "memory.max").write_text(cap)
    before = beneath(DELEGATED)
    assert start_owner(inside(group, [])).start_command() == ("sampling", None)
    assert beneath(DELEGATED) == before


@pytest.fixture
def user_manager(make_cgroup, world):
    """A real `systemd --user`. Gives its cgroup, and the variables that lead to it."""
    group = make_cgroup(f"user@{os.geteuid()}.service", delegated=True)
    runtime = Path(f"/run/user/{os.geteuid()}")
    env = {"XDG_RUNTIME_DIR": str(runtime)}
    quick = dict.fromkeys(("SYSTEMD_GENERATOR_PATH", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH"), "/nonexistent")
    need("dbus-daemon")
    argv = [need("/lib/systemd/systemd"), "--user", "--unit=dbus.socket"]
    with subprocess.Popen(inside(group, argv), env=world.env | env | quick) as manager:
        try:
            eventually((runtime / "bus").exists, 300)
            yield group, env
        finally:
            manager.kill()
            with suppress(FileNotFoundError):
                (runtime / "bus").unlink()


def test_systemd_gives_a_scope_unless_that_would_lift_a_limit(user_manager, start_owner):
    manager, env = user_manager
    in_scope = [need("systemd-run"), "--user", "--scope", "--quiet"]
    owner = start_owner([*in_scope, "--unit=terminal"], **env)
    method, group = owner.start_command()
    assert method == "cgroup v2"
    scope = group.parent.parent
    assert scope.is_relative_to(manager)
    assert scope.match("sandbox-kernel-*.scope")
    assert (group / "memory.max").exists()
    assert cgroup_of(owner.process.pid).name == "terminal.scope"
    os.kill(owner.supervisor, signal.SIGKILL)
    eventually(lambda: not scope.exists(), 300)

    capped = start_owner([*in_scope, "--property=MemoryMax=1G"], **env)
    assert capped.start_command() == ("sampling", None)
