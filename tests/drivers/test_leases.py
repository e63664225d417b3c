"""Several real processes at one store."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from sandbox_kernel import Controller, Sandbox, SandboxBusyError, SandboxStateError
from support.tools import eventually, is_alive

# Evaluates each line of its input, and answers with the value or the name of the error.
PEER = """
import ctypes, os, sys, time
from sandbox_kernel import Controller
c = Controller()

def fork():
    # Past Python's own fork handlers, as a library written in C would.
    if (pid := ctypes.PyDLL(None).fork()) == 0:
        time.sleep(300)
        os._exit(0)
    return pid

def in_fork(work):
    if (pid := os.fork()) == 0:
        try:
            work()
        except Exception as error:
            os._exit(type(error).__name__ == "SandboxBusyError")
        os._exit(0)
    return "refused" if os.waitpid(pid, 0)[1] else "ran"

for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except Exception as error:
        print(type(error).__name__, flush=True)
"""


class Peer:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, "-c", PEER], text=True, bufsize=1, **pipes)

    def send(self, line):
        print(line, file=self.process.stdin)

    def answer(self):
        return self.process.stdout.readline().strip()

    def ask(self, line):
        self.send(line)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def peer(world):
    peers = []
    yield lambda: peers.append(Peer()) or peers[-1]
    for one in peers:
        one.kill()
        one.process.stdin.close()
        one.process.stdout.close()


@pytest.fixture
def fork_of():
    forks = []
    yield lambda peer: forks.append(psutil.Process(int(peer.ask("fork()")))) or forks[-1]
    for fork in forks:
        fork.kill()


def test_a_lease_ends_with_its_killed_holder_though_its_fork_lives(peer, fork_of):
    controller, holder = Controller(), peer()
    controller.create(id="one")
    assert holder.ask("(s := c.open('one')).run('echo kept > file').ok") == "True"
    command = int(holder.ask("s.spawn(['sleep', '300']).pid"))
    # None of these may drop the lock, as closing a second descriptor of it would.
    holder.ask("c.list(), c.open('one').close(), Controller().get('one')")
    assert holder.ask("in_fork(lambda: s.run('true'))") == "refused"
    assert holder.ask("in_fork(lambda: c.open('one'))") == "refused"
    fork = fork_of(holder)
    for call in (controller.open, controller.stop, controller.destroy):
        with pytest.raises(SandboxBusyError, match=f"process {holder.process.pid} on"):
            call("one")

    holder.kill()
    assert controller.get("one").holder is None and is_alive(fork.pid)
    with controller.open("one") as sandbox:
        assert sandbox.run("cat file").stdout == "kept\n"
    eventually(lambda: not is_alive(command))


def test_racing_processes_have_one_winner(peer):
    controller, peers = Controller(), [peer() for _ in range(3)]

    def race(*lines):
        for one, line in zip(peers, lines, strict=True):
            one.send(line)
        return sorted(one.answer() for one in peers)

    race(*["c.list(), c.create().id"] * 3)
    assert len(controller.list()) == 3
    for number in range(8):
        id = f"race{number}"
        assert race(*[f"c.create(id='{id}').status"] * 3) == [*["SandboxStateError"] * 2, "ready"]
        assert race(*[f"c.stop('{id}').status"] * 3) == [*["SandboxStateError"] * 2, "stopped"]
        workspace = controller.wake(id).workspace
        opening = f"(s := c.open('{id}')) and 'opened'"
        *losers, winner = race(opening, f"c.destroy('{id}').status", opening)
        assert set(losers) <= {"SandboxBusyError", "SandboxNotFoundError", "SandboxStateError"}
        assert (winner, os.path.isdir(workspace)) in [("opened", True), ("destroyed", False)]
        opening = f"(s := c.open('{controller.create().id}')) and 'opened'"
        assert race(*[opening] * 3) == [*["SandboxBusyError"] * 2, "opened"]


def test_a_change_whose_process_is_killed_has_failed(peer):
    controller, dying = Controller(), peer()
    workspace = controller.create(id="one").workspace
    hang = "lambda *_: (print('begun', flush=True), time.sleep(300))"
    dying.ask(f"setattr(__import__('sandbox_kernel.drivers.folder', fromlist='_'), 'remove_tree', {hang})")
    assert dying.ask("c.destroy('one')") == "begun"
    with pytest.raises(SandboxStateError, match="destroying"):
        controller.open("one")
    dying.kill()
    record = controller.get("one")
    assert (record.status, record.error) == ("failed", "The process that was destroying it ended.")
    controller.destroy("one")
    assert not os.path.exists(workspace)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_memory_workspace_goes_with_its_killed_owner(peer, fork_of, is_open):
    controller, owner = Controller(), peer()
    workspace = owner.ask("c.create('memory', id='ram').workspace")
    with controller.open("ram") as guest:
        assert guest.run("echo 1 > file; stat -f -c %T .").stdout == "tmpfs\n"
    if is_open:
        assert (
            owner.ask("(s := c.open('ram')).spawn('cat file; while :; do : > $RANDOM; done').status")
            == "running"
        )
    fork_of(owner)
    assert controller.get("ram").status == "ready"

    owner.kill()
    eventually(lambda: not os.path.exists(os.path.dirname(os.path.dirname(workspace))))
    assert [record.status for record in controller.list()] == ["gone"]
    with pytest.raises(SandboxStateError, match="no longer exists"):
        controller.open("ram")
    controller.destroy("ram")


def test_a_memory_workspace_whose_reaper_was_killed_too_goes_at_the_next_look(peer):
    owner = peer()
    workspace = owner.ask("c.create('memory', id='ram').workspace")
    (reaper,) = psutil.Process(owner.process.pid).children()
    reaper.send_signal(signal.SIGKILL)
    owner.kill()
    assert os.path.isdir(workspace)
    assert (Controller().get("ram").status, os.path.exists(workspace)) == ("gone", False)


def test_shared_memory_still_works_beside_a_hidden_memory_workspace(world, backend):
    controller = Controller()
    record = controller.create("memory")
    program = "import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))"
    with controller.open(record, backend=backend) as own, Sandbox(world.workspace, backend=backend) as other:
        assert own.run("cp /bin/echo . && cat echo > /dev/null").ok
        assert not other.run(f"cat {record.workspace}/echo || touch {record.workspace}/new").ok
        assert [one.run([sys.executable, "-c", program]).stdout for one in (own, other)] == ["[1]\n"] * 2
    controller.destroy(record)
