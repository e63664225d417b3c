import errno
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from sandbox_kernel import PolicyError
from sandbox_kernel.backends.linux import procfs
from sandbox_kernel.supervisor.sandbox import KEPT_RECORDS
from support.hosts import use_host
from support.tools import eventually, is_alive

# Five sleepers: two plain children, an orphan, an orphan with a session of its own, and the shell.
SCATTERED = """
sleep 600 &
(sleep 600 &)
(setsid sleep 600 > /dev/null 2>&1 &)
sleep 600 &
exec sleep 600
"""


def sleepers(process, count=5):
    def found():
        pids = [child.pid for child in process.info().children if child.command == "sleep 600"]
        return len(pids) == count and pids

    return eventually(found)


def test_a_process_from_start_to_end(open_sandbox):
    sandbox = open_sandbox()
    process = sandbox.spawn("echo ready; echo warning >&2; cat; exit 4")
    assert (process.status, is_alive(process.pid)) == ("running", True)
    eventually(lambda: (process.stdout, process.stderr) == ("ready\n", "warning\n"))
    with pytest.raises(TimeoutError, match="still running"):
        process.wait(0.01)
    process.write("é\n")
    process.write(b"\xff")
    process.close_stdin()
    process.close_stdin()
    result = process.wait(float("inf"))
    assert (result.exit_code, result.stdout_bytes) == (4, b"ready\n\xc3\xa9\n\xff")
    assert (process.status, process.wait(0)) == ("exited", result)
    assert sandbox.process(process.id) == sandbox.process(int(process.id)) == process
    with pytest.raises(BrokenPipeError):
        process.write("more")
    process.kill()
    sandbox.close()
    assert (process.status, process.stdout, process.reader.read()) == (
        "exited",
        result.stdout,
        result.stdout_bytes,
    )
    with pytest.raises(BrokenPipeError):
        process.writer.write(b"more")


def test_bad_values_leave_the_process_alone(open_any):
    sandbox = open_any()
    with pytest.raises(KeyError, match="no command '7'"):
        sandbox.process(7)
    assert sandbox.status == "created"
    process = sandbox.spawn("cat")
    for call, values in [
        (process.kill, [0, -9, 999, "LOUD", None, True, 9.5]),
        (process.write, [3, None, ["a"], "\ud800"]),
        (process.wait, ["soon", float("nan")]),
    ]:
        for value in values:
            with pytest.raises(PolicyError):
                call(value)
    with pytest.raises(KeyError, match="no command 'nope'"):
        sandbox.process("nope")
    process.close_stdin()
    assert (process.wait(30).ok, process.stdout) == (True, "")


def test_a_process_that_never_started(open_any):
    process = open_any().spawn(["no-such-program"])
    assert (process.pid, process.status, process.wait().exit_code) == (None, "exited", 127)
    assert process.reader.read() == b""


def test_json_rpc_through_reader_and_writer(open_sandbox):
    server = """
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    print("log line", file=sys.stderr)
    print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": call["params"][0] * 2}), flush=True)
"""
    process = open_sandbox().spawn([sys.executable, "-c", server])
    replies = io.TextIOWrapper(process.reader, encoding="utf-8")
    with io.TextIOWrapper(process.writer, encoding="utf-8") as calls:
        for number, text in enumerate([*"abcdefghij", "é" * 300_000, "last"]):
            print(json.dumps({"jsonrpc": "2.0", "id": number, "params": [text]}), file=calls, flush=True)
            assert json.loads(replies.readline()) == {"jsonrpc": "2.0", "id": number, "result": text * 2}
    assert replies.read() == ""
    assert process.wait(30).ok


def test_a_blocked_write_ends_with_the_process(open_any):
    for pty in (False, True):
        process = open_any().spawn("stty raw -echo; echo ready; head -c 1; sleep 0.1", pty=pty)
        eventually(lambda: "ready" in process.stdout)  # noqa: B023
        with pytest.raises(BrokenPipeError):
            process.write(bytes(2_000_000))


def test_a_conversation_on_a_pty(open_any):
    process = open_any().spawn("read -p 'name? ' name; echo hello $name; exec sleep 600", pty=True)
    eventually(lambda: process.stdout == "name? ")
    process.write("you\n")
    sleepers(process, 1)
    process.write("\x03")
    assert process.wait(30).exit_code == -signal.SIGINT
    assert "hello you" in process.stdout


def test_wait_returns_after_the_callbacks(open_any):
    heard = []
    process = open_any().spawn("seq 100000", on_stdout=lambda text: (time.sleep(0.01), heard.append(text)))
    assert process.wait().stdout == "".join(heard)


def test_kill_ends_the_whole_tree_and_no_other(open_sandbox):
    sandbox = open_sandbox()
    bystander = sandbox.spawn(SCATTERED)
    spared = sleepers(bystander)
    for pty in (False, True):
        process = sandbox.spawn(SCATTERED, pty=pty)
        pids = sleepers(process)
        os.kill(pids[-1], signal.SIGSTOP)
        process.kill()
        assert not any(map(is_alive, pids))
        assert (process.status, process.wait(0).exit_code, process.wait(0).outcome) == (
            "signaled",
            -9,
            "cancelled",
        )
    assert all(map(is_alive, spared))


def test_kill_catches_a_process_that_keeps_changing_its_pid(open_sandbox, world):
    hopper = "import os\nfor _ in range(20000):\n os.fork() and os._exit(0); os.setsid(); os.write(1, b'.')"
    process = open_sandbox().spawn([sys.executable, "-S", "-c", hopper])
    eventually(lambda: len(process.stdout) > 50)
    assert process.status == "running"
    process.kill()
    assert process.wait(0).outcome == "cancelled"
    assert len(process.stdout) < 20000


def test_other_signals_reach_the_whole_tree(open_sandbox):
    sandbox = open_sandbox()
    process = sandbox.spawn(SCATTERED)
    pids = sleepers(process)
    process.kill("term")
    assert (process.wait(30).exit_code, process.status) == (-signal.SIGTERM, "signaled")
    assert not any(map(is_alive, pids))
    catcher = sandbox.spawn("trap 'echo caught; exit 0' USR1; echo ready; while :; do read -t 0.02; done")
    eventually(lambda: catcher.stdout)
    catcher.kill(signal.SIGUSR1)
    assert (catcher.wait(30).ok, catcher.stdout) == (True, "ready\ncaught\n")


def test_kill_without_pidfds(open_sandbox, monkeypatch):
    use_host(monkeypatch, "landlock", no_pidfds=True)
    sandbox = open_sandbox()
    for number in (signal.SIGTERM, signal.SIGKILL):
        pids = sleepers(process := sandbox.spawn(SCATTERED))
        process.kill(number)
        assert process.wait(30).exit_code == -number
        assert not any(map(is_alive, pids))


@pytest.mark.parametrize("pidfds", [True, False])
def test_a_stranger_with_a_commands_pid_is_not_signalled(open_any, monkeypatch, pidfds):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, "not here")

    process = open_any().spawn(["sleep", "600"])
    marker = procfs.marker_of(process.pid)
    if not pidfds:
        monkeypatch.setattr(procfs, "syscall", refuse)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        procfs.signal_marked(stranger.pid, marker, signal.SIGKILL)
    procfs.signal_marked(process.pid, marker, signal.SIGKILL)
    assert (stranger.returncode, process.wait(30).exit_code) == (0, -9)


def test_a_later_command_sees_and_stops_an_earlier_one(open_sandbox):
    sandbox = open_sandbox()
    pid = int(sandbox.run("sleep 600 & echo $!").stdout)
    job = sandbox.processes()[0]
    sleepers(job, 1)
    assert [child.inner_pid for child in job.info().children] == [pid]
    assert sandbox.run(f"tr '\\0' ' ' < /proc/{pid}/cmdline && kill {pid}").stdout == "sleep 600 "
    assert job.wait(30).ok


def test_the_record(open_sandbox, world):
    sandbox = open_sandbox()
    server = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
ballast = b"x" * 40_000_000
while time.process_time() < 0.1: pass
print(listener.getsockname()[1], flush=True)
time.sleep(600)
"""
    (world.workspace / "server.py").write_text(server)
    before, command = time.time(), f"{sys.executable} server.py; true"
    process = sandbox.spawn(command)
    port = int(process.reader.readline())
    socket.create_connection(("127.0.0.1", port)).close()
    info = eventually(lambda: (info := process.info()).memory > 30_000_000 and info.cpu_time > 0.05 and info)
    assert (info.id, info.sandbox_id, info.pid, info.command) == (
        process.id,
        sandbox.id,
        process.pid,
        command,
    )
    assert (info.cwd, info.status, info.ports) == (str(world.workspace), "running", [port])
    assert (info.cell, info.ended, info.exit_code, info.signal) == (None, None, None, None)
    shell, child = info.children
    assert (shell.pid, child.parent_pid, child.command) == (info.pid, info.pid, f"{sys.executable} server.py")
    process.kill("HUP")
    process.wait(30)
    info = process.info()
    assert (info.status, info.exit_code, info.signal, info.outcome) == ("signaled", -1, 1, "failure")
    assert (info.children, info.ports, info.memory) == ([], [], 0)
    assert before <= info.started <= info.ended <= time.time()


def test_each_of_a_crowd_of_waiting_commands_is_still_brokered(open_sandbox, world):
    sandbox = open_sandbox()
    script = 'read name; for n in 1 2 3; do echo $n > "$name"; done; echo x > "$0/$name"'
    crowd = [sandbox.spawn(["sh", "-c", script, str(world.outside)]) for _ in range(40)]
    for number, process in enumerate(crowd):
        process.write(f"crowd{number}\n")
    for number, process in enumerate(crowd):
        targets = [violation.target for violation in process.wait(60).violations]
        assert targets == [f"{world.outside}/crowd{number}"]
        assert (world.workspace / f"crowd{number}").read_text() == "3\n"


def test_two_hundred_commands_at_once_then_the_bound_on_records(open_sandbox):
    sandbox = open_sandbox()
    running, first = sandbox.spawn("cat"), sandbox.spawn("echo first")
    first.wait()
    many = [sandbox.spawn(["cat"]) for _ in range(KEPT_RECORDS)]
    assert [process.status for process in many] == ["running"] * 200
    assert sandbox.processes() == [running, first, *many]
    for process in many:
        process.write(process.id)
        process.close_stdin()
    assert [process.wait(60).stdout for process in many] == [process.id for process in many]
    assert sandbox.processes() == [running, *many]
    with pytest.raises(KeyError, match=f"last {KEPT_RECORDS}"):
        first.info()
    assert (first.stdout, first.reader.read()) == ("first\n", b"first\n")


def test_sandboxes_do_not_share_records(open_any):
    one, other = open_any(), open_any()
    process = one.spawn("cat")
    other.start()
    assert other.processes() == []
    with pytest.raises(KeyError):
        other.process(process.id)
    other.close()
    assert process.status == "running"
