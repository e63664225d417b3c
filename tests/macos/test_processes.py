import asyncio
import subprocess
import sys

import psutil
import pytest

from sandbox_kernel import Limits
from sandbox_kernel.backends.base import Launch
from sandbox_kernel.backends.portable.launcher import Outside
from support.tools import eventually, is_alive

# It leaves its session, its parent and its variables behind.
DAEMON = """
import os
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        os.execve("/bin/sleep", ["sleep", "600"], {})
"""


def start_daemon(sandbox):
    process = sandbox.spawn(["python", "-c", DAEMON])
    return process, int(eventually(lambda: process.stdout.endswith("\n") and process.stdout))


def test_exits_input_and_programs_that_are_missing(open_sandbox):
    sandbox = open_sandbox()
    assert sandbox.run("cat; exit 3", stdin="a").stdout == "a"
    assert sandbox.run("kill -TERM $$").exit_code == -15
    assert sandbox.run("yes | head -1").stderr == ""
    missing = sandbox.run(["no-such-program"])
    assert (missing.outcome, missing.exit_code) == ("runner-failure", 127)
    assert sandbox.run(["printenv", "MallocNanoZone"], env={"MallocNanoZone": "0"}).stdout == "0\n"


def test_a_daemon_stays_its_commands_and_only_that_command_is_killed(open_sandbox):
    sandbox = open_sandbox()
    (first, doomed), (_, spared) = start_daemon(sandbox), start_daemon(sandbox)
    assert first.status == "running"
    first.kill()
    eventually(lambda: not is_alive(doomed))
    assert is_alive(spared)
    sandbox.close()
    eventually(lambda: not is_alive(spared))


def test_everything_ends_when_the_supervisor_is_killed(open_sandbox):
    before = set(psutil.Process().children())
    _, daemon = start_daemon(open_sandbox())
    (supervisor,) = set(psutil.Process().children()) - before
    helpers = [process.pid for process in supervisor.children(recursive=True)]
    supervisor.kill()
    eventually(lambda: not any(map(is_alive, [daemon, *helpers])))


def test_other_processes_cannot_be_signalled(open_sandbox):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert "not permitted" in open_sandbox().run(f"kill {other.pid}").stderr
        other.communicate(b"\n")
    assert other.returncode == 0


@pytest.mark.parametrize(
    ("name", "most", "script"),
    [
        ("wall_time", 1, "sleep 600"),
        ("cpu_time", 1, "while :; do :; done"),
        ("memory", "150M", "python -c 'import time; a = b\"a\" * 300_000_000; time.sleep(600)'"),
        ("processes", 4, "for n in 1 2 3 4 5 6; do sleep 600 & done; wait"),
    ],
)
def test_limits(open_sandbox, name, most, script):
    result = open_sandbox().run(script, limits=Limits(**{name: most}))
    assert (result.outcome, result.limit) == ("limit", name)


def test_a_command_that_may_leave_the_sandbox_is_still_tracked(world):
    async def run():
        outside = Outside()
        with open(world.outside / "pid", "wb") as output:
            argv = [sys.executable, "-c", DAEMON.replace("{})", "os.environ)")]
            tree = await outside.launch(Launch(argv, {}, "/", (output.fileno(),) * 3, access=None))
        assert await tree.exited == 0
        daemon = int(await asyncio.to_thread(eventually, (world.outside / "pid").read_text))
        assert daemon in tree.pids()
        await outside.close()
        assert tree.ended.done()
        assert not is_alive(daemon)

    asyncio.run(run())
