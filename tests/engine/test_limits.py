"""Every hog here is bounded: it stops by itself at a few hundred processes or megabytes."""

import ctypes
import os
import re
import sys
import time

import psutil
import pytest

from sandbox_kernel import Limits
from support.tools import eventually, is_alive

MIB = 2**20
SPIN = "timeout 20 sh -c 'while :; do :; done'"
MEMORY_HOG = "import time\nheld = [b'x' * 2**20 for _ in range(300)]\ntime.sleep(20)"


def python(code):
    return [sys.executable, "-ISc", code]


def supervisor_of(process):
    return next(parent for parent in psutil.Process(process.pid).parents() if parent.ppid() == os.getpid())


def stopped_at(result):
    """The limit, its value and the peak, as the last line of stderr gives them."""
    assert result.outcome == "limit", result
    line = result.stderr.splitlines()[-1]
    found = re.fullmatch(r"\[sandbox\] Stopped at the (\w+) limit of (.+); the peak was ([\d.]+).*", line)
    assert found[1] == result.limit
    return result.limit, found[2], float(found[3].rstrip("."))


def test_wall_time_ends_the_jobs_that_a_command_left(open_sandbox):
    process = open_sandbox().spawn("setsid sleep 30 &", timeout=0.5)
    limit, value, peak = stopped_at(process.wait(25))
    assert (limit, value) == ("wall_time", "0.5 s")
    assert peak >= 0.5


def test_waiting_for_an_approval_is_not_counted(open_sandbox, world):
    def slowly(request):
        time.sleep(1.6)
        return "once"

    (world.workspace / "write.sh").write_text(f"echo made > {world.outside}/new")
    result = open_sandbox(approver=slowly).run("sh write.sh", timeout=1.5)
    assert result.ok, result
    assert (world.outside / "new").read_text() == "made\n"


def test_cpu_time_adds_up_orphans(open_sandbox):
    result = open_sandbox().run(f"(setsid {SPIN} &); ({SPIN} &); sleep 20", limits=Limits(cpu_time=0.3))
    assert stopped_at(result)[:2] == ("cpu_time", "0.3 s")
    assert result.usage.cpu_time > 0.3


def test_a_command_that_has_slept_is_still_held_to_its_limits(open_any):
    sandbox = open_any()
    hogs = {
        "memory": "held = b'x' * 2**27",
        "processes": "[os.fork() for _ in range(4)]",
        "cpu_time": "while time.process_time() < 1: pass",
    }
    limits = Limits(memory="64M", processes=8, cpu_time=0.6)
    # Each ends before a sleeper's next routine sample.
    code = "import os, time\ntime.sleep(2.5)\n{}\ntime.sleep(5)"
    running = [sandbox.spawn(python(code.format(hog)), limits=limits) for hog in hogs.values()]
    assert [process.wait(60).limit for process in running] == list(hogs)


@pytest.mark.parametrize("handling", ["SIG_DFL", "SIG_IGN"])
def test_cpu_time_adds_up_children_that_have_gone(open_any, handling):
    code = f"""
import os, signal, time
signal.signal(signal.SIGCHLD, signal.{handling})
for _ in range(60):
    if os.fork() == 0:
        while time.process_time() < 0.2: pass
        os._exit(0)
    try: os.wait()
    except ChildProcessError: pass
"""
    assert open_any().run(python(code), limits=Limits(cpu_time=0.4)).limit == "cpu_time"


def test_memory_adds_up_over_the_tree(open_sandbox, world):
    (world.workspace / "hold.py").write_text("import time\nheld = b'x' * 40 * 2**20\ntime.sleep(20)")
    orphans = "for _ in 1 2 3; do (setsid python -IS hold.py &); done; sleep 20"
    result = open_sandbox().run(orphans, limits=Limits(memory="100M"))
    limit, value, peak = stopped_at(result)
    assert (limit, value) == ("memory", "100 MiB")
    assert 100 <= peak == pytest.approx(result.usage.peak_memory / MIB, abs=0.1)


def test_memory_counts_after_the_first_thread_has_exited(open_any):
    code = f"""
import _thread, ctypes, os, time
def hog():
    while open("/proc/self/stat").read().split()[2] != "Z": time.sleep(0.01)
    exec({MEMORY_HOG!r})
    os._exit(0)
_thread.start_new_thread(hog, ())
ctypes.CDLL(None).pthread_exit(0)
"""
    assert open_any().run(python(code), limits=Limits(memory="64M")).limit == "memory"


def test_a_fork_loop_is_stopped_whole(open_sandbox):
    code = """
import os, time
for _ in range(7):
    if os.fork() == 0: os.setsid()
time.sleep(20)
"""
    process = open_sandbox().spawn(python(code), limits=Limits(processes=20))
    (supervisor,) = (p for p in psutil.Process().children() if p.name() == "sandbox-kernel")
    limit, value, peak = stopped_at(result := process.wait(15))
    assert (limit, value) == ("processes", "20")
    assert 20 < peak == result.usage.peak_processes
    assert [child for child in supervisor.children(recursive=True) if code in child.cmdline()] == []


def test_a_hog_is_stopped_while_the_owner_holds_the_gil(open_sandbox):
    process = open_sandbox().spawn(python(f"input()\n{MEMORY_HOG}"), limits=Limits(memory="64M"))
    # A PyDLL call keeps the GIL. In it, a shell releases the hog and waits for its end.
    script = f"echo > /proc/{process.pid}/fd/0; timeout 15 tail -s 0.02 --pid {process.pid} -f /dev/null"
    assert ctypes.PyDLL(None).system(script.encode()) == 0
    assert not is_alive(process.pid)
    assert process.wait(15).limit == "memory"


def test_threads_are_not_processes(open_sandbox):
    code = """
import _thread, time
for _ in range(100): _thread.start_new_thread(time.sleep, (20,))
time.sleep(0.2)
"""
    result = open_sandbox().run(python(code), limits=Limits(processes=1))
    assert (result.outcome, result.usage.peak_processes) == ("success", 1)


def test_shared_pages_count_once(open_sandbox):
    code = """
import os, time
held = b"x" * 60 * 2**20
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.4)
        os._exit(0)
for _ in range(4): os.wait()
"""
    result = open_sandbox().run(python(code), limits=Limits(memory="100M"))
    assert result.ok, result
    assert 60 * MIB < result.usage.peak_memory < 100 * MIB


def test_a_child_that_has_yet_to_exec_is_not_a_copy_of_its_parent(open_any, world):
    # The child, which runs in its parent's memory, stays in its open of the pipe until there is a writer.
    os.mkfifo(world.workspace / "gate")
    code = """
import os
held = b"x" * 60 * 2**20
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)])
"""
    process = open_any().spawn(python(code), limits=Limits(memory="100M"))
    eventually(lambda: len(process.info().children) == 2 or process.status != "running")
    with pytest.raises(TimeoutError):
        process.wait(0.6)
    (world.workspace / "gate").write_text("")
    assert process.wait(15).ok


def test_neither_file_cache_nor_address_space_is_memory(open_sandbox):
    code = """
import mmap, time
reserved = mmap.mmap(-1, 2**40, mmap.MAP_PRIVATE, 0)
with open("big", "w+b") as file:
    file.truncate(100 * 2**20)
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    mapped.find(b"x")
time.sleep(0.3)
"""
    result = open_sandbox().run(python(code), limits=Limits(memory="50M"))
    assert result.ok, result


def test_a_brief_command_has_sensible_usage(open_sandbox):
    sandbox = open_sandbox()
    usage = sandbox.run(["true"]).usage
    assert usage.peak_processes == 1
    assert 0 < usage.peak_memory < 20 * MIB
    assert usage.cpu_time > 0
    assert usage.wall_time > 0

    usage = sandbox.run("dd if=/dev/zero of=/dev/null bs=50M count=1").usage
    assert 25 * MIB < usage.peak_memory < 70 * MIB


def test_live_figures_name_their_metric(open_any):
    sandbox = open_any()
    process = sandbox.spawn(python("held = b'x' * 30 * 2**20\nfor _ in range(10**9): pass"))
    eventually(
        lambda: (info := process.info()).memory > 30 * MIB and info.cpu_percent > 0 and info.cpu_time > 0
    )
    metrics = {"sampling": "PSS without file cache", "cgroup v2": "cgroup memory without file cache"}
    assert process.info().memory_metric == metrics[sandbox.info().accounting]


def test_a_crowd_of_idle_commands_costs_little_and_hides_no_hog(open_any):
    sandbox = open_any(limits=Limits(memory="64M"))
    crowd = [sandbox.spawn(["sleep", "100"]) for _ in range(200)]
    supervisor = supervisor_of(crowd[0])
    eventually(lambda: supervisor.cpu_percent(interval=1) < 10)
    assert sandbox.run(python(MEMORY_HOG)).limit == "memory"
    assert {process.status for process in crowd} == {"running"}
