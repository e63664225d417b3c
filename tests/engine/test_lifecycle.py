import copy
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from sandbox_kernel import Policy, PolicyError, Sandbox, SandboxError, SandboxUnavailableError
from sandbox_kernel.api import client
from sandbox_kernel.api.job import Job
from support.interrupts import is_interrupted
from support.tools import eventually, is_alive

SCATTERED = "(setsid sleep 600 &); echo ready; exec sleep 600"


EARLIER = set()


@pytest.fixture(scope="module", autouse=True)
def note_earlier_children():
    EARLIER.update(psutil.Process().children(recursive=True))


def helpers(root=None):
    """Less what earlier tests have left in this process, such as multiprocessing's resource tracker."""
    return [one for one in (root or psutil.Process()).children(recursive=True) if one not in EARLIER]


def private_folders(sandbox, world):
    return [Path(sandbox.info().temp_dir).parent, *world.home.glob(".local/state/*/sandbox-kernel-*/*")]


def all_gone(processes, folders=()):
    return not any(is_alive(p.pid) and p.is_running() for p in processes) and not any(
        map(os.path.exists, folders)
    )


def recording_hooks(calls):
    return {
        name: lambda sandbox, name=name: calls.append((name, sandbox.status))
        for name in ("on_start", "on_stop", "on_close")
    }


def test_status_and_hooks_through_repeated_calls(open_sandbox, world):
    calls = []
    sandbox = open_sandbox(world.home / "new" / "deep", id="mine", **recording_hooks(calls))
    assert (sandbox.id, sandbox.status, sandbox.workspace.is_dir()) == ("mine", "created", True)
    sandbox.stop()
    assert (sandbox.status, sandbox.processes(), helpers()) == ("created", [], [])
    process = sandbox.spawn("echo kept > file; echo ready; cat")
    process.reader.readline()
    sandbox.start()
    sandbox.stop()
    sandbox.stop()
    assert (sandbox.status, process.wait(0).outcome, sandbox.processes()) == (
        "stopped",
        "cancelled",
        [process],
    )
    assert [helper.pid for helper in helpers()] == [client.shared().pid]
    assert sandbox.run("cat file").stdout == "kept\n"
    sandbox.close()
    sandbox.close()
    sandbox.stop()
    assert calls == [("on_start", "running"), ("on_stop", "stopped")] * 2 + [("on_close", "closed")]
    for call in (sandbox.start, sandbox.info, lambda: sandbox.run("true"), lambda: sandbox.spawn("true")):
        with pytest.raises(SandboxError, match="closed") as closed:
            call()
        assert closed.value.code == "closed"
    assert (sandbox.workspace / "file").exists()


def test_info_starts_a_stopped_sandbox(open_sandbox, backend, world):
    sandbox = open_sandbox(policy=Policy(network="deny"))
    sandbox.start()
    sandbox.stop()
    info = sandbox.info()
    assert (info.id, info.backend, info.workspace) == (sandbox.id, backend, str(world.workspace))
    assert (info.policy.network, info.policy.mode, sandbox.status) == ("deny", "workspace-write", "running")


def test_hooks_may_run_commands_and_fail(open_any, world, caplog):
    sandbox = open_any(
        on_start=lambda sandbox: sandbox.run("echo start >> log"),
        on_stop=lambda sandbox: sandbox.run("echo stop >> log"),
        on_close=lambda sandbox: 1 / 0,
    )
    assert sandbox.run("cat log").stdout == "start\n"
    sandbox.close()
    assert (sandbox.status, helpers()) == ("closed", [])
    assert "stop" in (world.workspace / "log").read_text()
    assert "ZeroDivisionError" in caplog.text


def test_start_stop_and_close_from_several_threads(open_sandbox):
    calls = []
    sandbox = open_sandbox(**recording_hooks(calls))

    def use(_):
        try:
            return sandbox.run("sleep 600").outcome
        except SandboxError as error:
            return error.code

    with ThreadPoolExecutor(16) as pool:
        for call in (sandbox.start, sandbox.stop):
            list(pool.map(lambda work: work(), [call] * 8))
        assert [name for name, _ in calls] == ["on_start", "on_stop"]
        users = [pool.submit(use, n) for n in range(4)]
        eventually(lambda: len(sandbox.processes()) == 4)
        others = [pool.submit(call) for call in (sandbox.stop, sandbox.close, sandbox.close)]
        users += [pool.submit(use, n) for n in range(8)]
        assert [other.result() for other in others] == [None] * 3
        assert {user.result() for user in users} <= {"cancelled", "closed"}
    names = [name for name, _ in calls]
    assert names == ["on_start", "on_stop"] * (len(names) // 2) + ["on_close"]


def test_a_failed_start_leaves_nothing_and_can_be_tried_again(open_any, configure, world, no_leaks):
    (obstacle := world.outside / "state").write_text("")
    configure(state_dir=obstacle)
    sandbox = open_any()
    with pytest.raises(SandboxUnavailableError, match="state"):
        sandbox.run("true")
    assert (sandbox.status, no_leaks()) == ("created", [])
    obstacle.unlink()
    assert sandbox.run("true").ok


def test_an_interrupted_start_leaves_nothing(open_any, world, no_leaks):
    sandbox, main, raised = open_any(), threading.get_ident(), threading.Event()

    def made():
        return list(world.home.glob(".local/state/*/sandbox-kernel-*/*"))

    def interrupt():
        eventually(made)
        signal.pthread_kill(main, signal.SIGINT)

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        sandbox.start()
        raised.wait(30)
    sandbox.close()
    assert (made(), no_leaks()) == ([], [])


def test_an_id_serves_one_open_sandbox(open_any):
    first, second = open_any(id="same"), open_any(id="same")
    process = first.spawn("cat")
    with pytest.raises(PolicyError, match="same"):
        second.run("true")
    assert process.status == "running"
    first.close()
    assert second.run("true").ok


def test_temporary(world, backend, open_sandbox):
    collected = []
    with Sandbox.temporary(
        backend=backend, on_close=lambda sandbox: collected.append((sandbox.workspace / "made").read_text())
    ) as sandbox:
        assert (
            sandbox.run("ls -A; echo hi > made; mkdir -p shut/in .git; chmod 0 shut", check=True).stdout == ""
        )
        assert not open_sandbox().run(["cat", sandbox.workspace / "made"]).ok
        sandbox.stop()
        assert sandbox.run("cat made").stdout == "hi\n"
    assert (collected, sandbox.workspace.parent.exists()) == (["hi\n"], False)


def test_a_temporary_sandbox_that_never_ran(world):
    with Sandbox.temporary() as sandbox:
        assert sandbox.workspace.is_dir()
    assert not sandbox.workspace.parent.exists()
    with pytest.raises(PolicyError):
        Sandbox.temporary(backend="none")
    dropped = Sandbox.temporary().workspace
    eventually(lambda: not dropped.exists())


def test_a_dropped_sandbox_closes_once_its_commands_are_done(world, no_leaks):
    sandbox = Sandbox.temporary()
    workspace, process = sandbox.workspace, sandbox.spawn("cat")
    sandbox.run("(until [ -e go ]; do sleep 0.02; done; echo > done) &")
    del sandbox
    gc.collect()
    (workspace / "go").touch()
    eventually((workspace / "done").exists)
    process.close_stdin()
    assert process.wait(30).ok and workspace.exists()
    del process
    assert (no_leaks(), workspace.exists()) == ([], False)


def test_making_a_sandbox_again_takes_over_its_id(world):
    for _ in range(2):
        sandbox = Sandbox(world.workspace, id="again")
        assert sandbox.run("echo hi", on_stdout=len).ok
    sandbox.close()


def test_twenty_sandboxes_at_once(world):
    sandboxes = [Sandbox.temporary() for _ in range(20)]
    with ThreadPoolExecutor(20) as pool:
        try:
            results = list(pool.map(lambda each: each.run(f"touch {each.id}; ls"), sandboxes))
            assert len(set(psutil.Process().children()) - EARLIER) == 1
        finally:
            list(pool.map(Sandbox.close, sandboxes))
    assert [result.stdout for result in results] == [f"{each.id}\n" for each in sandboxes]
    assert not any(each.workspace.exists() for each in sandboxes)


def test_a_sandbox_outlives_the_thread_that_started_it(open_sandbox):
    sandbox = open_sandbox()
    with ThreadPoolExecutor(1) as pool:
        process = pool.submit(sandbox.spawn, "cat").result()
    assert sandbox.run("true").stderr == ""
    assert process.status == "running"


def test_the_supervisor_keeps_nothing_of_closed_sandboxes_or_ended_commands(open_sandbox):
    def use():
        with open_sandbox() as sandbox:
            for options in ({}, {"pty": True}, {"stdin": "x"}, {"cwd": "missing"}):
                sandbox.run("head -c 1100K /dev/zero", **options)
            sandbox.spawn("cat")

    keeper = open_sandbox()
    keeper.run("true")
    supervisor = psutil.Process(client.shared().pid)
    # The fork server, and the child that it makes ready for the next command.
    eventually(lambda: sum(one.name() == "sandbox-forks" for one in helpers()) == 2)
    descriptors, processes = supervisor.num_fds(), len(helpers())
    use()
    eventually(lambda: supervisor.num_fds() <= descriptors and len(helpers()) <= processes, 10)


class Busy:
    """A sandbox with one scattered command running, and another paused on an approval."""

    def __init__(self, open_sandbox, world):
        asked, self.answer = threading.Event(), threading.Event()
        self.sandbox = open_sandbox(approver=lambda request: (asked.set(), self.answer.wait(60), "once")[-1])
        self.running = self.sandbox.spawn(SCATTERED)
        self.paused = self.sandbox.spawn(f"echo changed > {world.outside}/file")
        assert self.running.reader.readline() and asked.wait(30)
        assert self.paused.info().awaiting_approval
        self.processes, self.folders = helpers(), private_folders(self.sandbox, world)

    def helper(self, name):
        return next(process for process in self.processes if process.name() == name)


@pytest.fixture
def busy(open_sandbox, world):
    busy = Busy(open_sandbox, world)
    yield busy
    busy.answer.set()
    busy.sandbox.close()
    assert (world.outside / "file").read_text() == "original\n"


def test_nothing_outlives_close(busy):
    busy.sandbox.close()
    assert all_gone(busy.processes, busy.folders)
    assert [process.wait(0).outcome for process in (busy.running, busy.paused)] == ["cancelled"] * 2


def test_nothing_outlives_the_supervisor_and_the_next_command_says_so(busy):
    supervisor = busy.helper("sandbox-kernel")
    supervisor.kill()
    eventually(lambda: not is_alive(supervisor.pid))
    first, second = busy.sandbox.run("echo hi"), busy.sandbox.run("echo hi")
    assert (first.ok, first.stdout, second.stderr) == (True, "hi\n", "")
    assert "a new one was started" in first.stderr
    for process in (busy.running, busy.paused):
        assert (process.status, process.wait(0).outcome) == ("signaled", "cancelled")
        assert "supervisor stopped" in process.stderr
    eventually(lambda: all_gone(busy.processes, busy.folders))


@pytest.mark.parametrize("name", ["sandbox-broker", "sandbox-forks"])
def test_no_command_outlives_a_helper(busy, name):
    busy.helper(name).kill()
    for process in (busy.running, busy.paused):
        result = process.wait(30)
        assert result.outcome == "cancelled" and "helper died" in result.stderr
    eventually(lambda: all_gone(p for p in busy.processes if p.pid != client.shared().pid))
    assert busy.sandbox.run("echo hi > file && cat file").stdout == "hi\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_temporary_workspace_survives_the_supervisor(world, number):
    calls = []
    with Sandbox.temporary(**recording_hooks(calls)) as sandbox:
        sandbox.run("echo kept > file")
        folders = private_folders(sandbox, world)
        lost = sandbox.run("echo go; sleep 600", on_stdout=lambda _: os.kill(client.shared().pid, number))
        assert lost.outcome == "cancelled"
        eventually(lambda: sandbox.status == "stopped" and all_gone([], folders))
        assert sandbox.processes() == []
        assert sandbox.run("cat file").stdout == "kept\n"
    assert [name for name, _ in calls] == ["on_start", "on_stop"] * 2 + ["on_close"]


OWNER = """
import os, sys, threading
from sandbox_kernel import Sandbox

backend, script, outside = sys.argv[1:]
asked = threading.Event()
sandbox = Sandbox.temporary(
    backend=backend,
    approver=lambda request: (asked.set(), threading.Event().wait()),
    on_close=lambda sandbox: print("closed"),
)
sandbox.spawn(script).reader.readline()
sandbox.spawn(f"echo changed > {outside}/file")
asked.wait()
print(sandbox.workspace.parent, os.path.dirname(sandbox.info().temp_dir), flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [True, False])
def test_nothing_outlives_the_owner(world, backend, killed):
    argv = [sys.executable, "-W", "error", "-c", OWNER, backend, SCATTERED, world.outside]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with psutil.Popen(argv, text=True, **pipes) as owner:
        folders = [*owner.stdout.readline().split(), *world.home.glob(".local/state/*/sandbox-kernel-*/*")]
        processes = helpers(owner)
        assert len(folders) == 3 and len(processes) >= 6
        if killed:
            owner.kill()
        assert owner.communicate(timeout=60) == ("" if killed else "closed\n", "")
    eventually(lambda: all_gone(processes, folders), 30 if killed else 0)
    assert (world.outside / "file").read_text() == "original\n"


def test_what_a_killed_owner_and_supervisor_left_goes_at_the_next_start(world, open_any):
    argv = [sys.executable, "-c", OWNER, "auto", SCATTERED, world.outside]
    with psutil.Popen(argv, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        folders, processes = owner.stdout.readline().split(), helpers(owner)
        owner.suspend()
        owner.children()[0].kill()
        owner.kill()
    eventually(lambda: all_gone(processes))
    open_any().start()
    eventually(lambda: all_gone([], folders))


def test_a_forked_child_gets_its_own_supervisor(world):
    def in_child():
        with pytest.raises(SandboxError, match="fork"):
            process.wait()
        process.kill()
        assert sandbox.run("cat file; echo child > file").stdout == "parent\n"
        sandbox.close()

    with Sandbox.temporary() as sandbox:
        sandbox.run("echo parent > file")
        process = sandbox.spawn("cat")
        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        child.join(60)
        assert (child.exitcode, process.status) == (0, "running")
        child.close()
        result = sandbox.run("cat file")
        assert (result.stdout, result.stderr) == ("child\n", "")


def test_multiprocessing_workers_return_results_and_errors(world):
    script = """
import multiprocessing
from sandbox_kernel import Sandbox, SandboxError

def work(command):
    return Sandbox(".").run(command, check=True)

if __name__ == "__main__":
    parent = Sandbox(".")
    parent.start()
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(work, ["printf hi"]).stdout)
            try:
                pool.apply(work, ["exit 3"])
            except SandboxError as error:
                print(error.result.exit_code)
    print(parent.run("true").ok)
"""
    (world.outside / "main.py").write_text(script)
    assert world.sh(f"python {world.outside}/main.py 2>&1").split() == ["hi", "3", "hi", "3", "True"]


def test_a_sandbox_cannot_be_pickled(open_any):
    for duplicate in (pickle.dumps, copy.copy):
        with pytest.raises(TypeError, match="make another"):
            duplicate(open_any())


def test_modules_in_the_workspace_are_never_imported(world, backend, configure):
    configure(output_limit="1M")
    libraries = {"msgspec", "h11", "psutil", "traitlets", "jupyter_core", "platformdirs", "typing_extensions"}
    libraries |= {"tree_sitter", "tree_sitter_bash", "sitecustomize", "usercustomize", "org"}
    source = world.workspace / "src"
    source.mkdir()
    script = f"""
import os, sys
import sandbox_kernel

def plant(folder):
    for name in {{*sys.stdlib_module_names, *{libraries!r}, "sandbox_kernel"}}:
        with open(f"{{folder}}/{{name}}.py", "w") as file:
            file.write(f"open('{world.outside}/imported', 'a').write('{{name}} ')")

async def approve(request):
    raise ValueError("é")

plant(".")
sandbox = sandbox_kernel.Sandbox(".", backend={backend!r}, approver=approve)
plant("src")
sys.path.insert(1, {str(source)!r})
os.environ["PYTHONPATH"] = os.getcwd()
sandbox.start()
del sys.path[1]
sandbox.subscribe(lambda event: 1 / 0)
print(sandbox.run("echo > {world.outside}/file", pty=True, on_stdout=len).outcome)
print(sandbox.run("cat", stdin=open("os.py")).outcome)
sandbox.close()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=world.workspace, capture_output=True, text=True)
    imported = world.outside / "imported"
    assert (imported.read_text() if imported.exists() else "") == ""
    assert (done.returncode, done.stdout.split()) == (0, ["denied", "success"]), done.stderr


def test_an_interrupt_just_after_the_launch_leaves_no_command(open_any, monkeypatch):
    def interrupted(job, done):
        raise KeyboardInterrupt

    sandbox = open_any()
    monkeypatch.setattr(Job, "attend", interrupted)
    for call in (sandbox.run, sandbox.spawn):
        with pytest.raises(KeyboardInterrupt):
            call("sleep 600", on_stdout=print)
    assert [process.wait(30).outcome for process in sandbox.processes()] == ["cancelled"] * 2


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_of_a_request_leaves_it_able_to_run_and_close(world):
    sandbox = Sandbox(world.workspace)
    sandbox.info()
    interrupted = [is_interrupted(sandbox.info, moment) for moment in range(500)]
    assert interrupted[0] and not interrupted[-1]
    assert sandbox.run(["true"]).ok
    closer = threading.Thread(target=sandbox.close, daemon=True)
    closer.start()
    closer.join(60)
    assert sandbox.status == "closed"
