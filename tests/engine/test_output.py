import asyncio
import gc
import hashlib
import json
import os
import re
import resource
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import psutil
import pytest

from sandbox_kernel.api import client
from support.tools import eventually, need, unavailable

MIB = 2**20


def numbers(count):
    return "".join(f"{n}\n" for n in range(1, count + 1))


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_long_output_keeps_its_head_and_tail_and_spills_whole(open_sandbox, configure, world):
    configure(output_limit=1000)
    sandbox = open_sandbox()
    result = sandbox.run("seq 400000; echo short >&2")
    whole = numbers(400000)
    gap = f"\n[sandbox] {len(whole) - 1000} bytes left out; see {result.output_path}\n"
    assert (result.ok, result.truncated, result.stderr) == (True, True, "short\n")
    assert result.stdout == whole[:500] + gap + whole[-500:]
    assert Path(result.output_path).read_text() == whole
    assert sandbox.run(["sed", "-n", "200000p", result.output_path]).stdout == "200000\n"
    assert not sandbox.run(f"echo > {result.output_path}").ok
    stranger = open_sandbox().run(["cat", result.output_path])
    assert (stranger.ok, stranger.stdout) == (False, "")
    sandbox.close()
    assert not os.path.exists(result.output_path)


def test_the_edges_of_the_limit(open_any, configure):
    configure(output_limit=1001)
    sandbox = open_any()
    exact = sandbox.run("cat", stdin="x" * 1001)
    assert (exact.stdout, exact.truncated, exact.output_path) == ("x" * 1001, False, None)
    assert sandbox.run("cat", stdin="x" * 1002).truncated
    for shift in range(4):
        assert "\ufffd" not in sandbox.run("cat", stdin="x" * shift + "🙂" * 999 + "x" * shift).stdout
    errors = sandbox.run("seq 1000 >&2")
    assert Path(errors.output_path).read_text() == numbers(1000)
    both = sandbox.run("seq 1000; seq 2000 >&2")
    assert Path(both.output_path).read_text() == numbers(1000)
    assert Path(re.search("see (.*)", both.stderr)[1]).read_text() == numbers(2000)


def test_memory_does_not_grow_with_output(open_any, configure):
    configure(spill_limit="4M")
    sandbox = open_any()
    sandbox.run("head -c 8M /dev/zero", on_stdout=len)
    before, sizes = peak_memory(client.shared().pid), []
    tracemalloc.start()
    gc.disable()
    try:
        sandbox.run("head -c 80M /dev/zero", on_stdout=lambda text: sizes.append(len(text)))
        result = sandbox.run("head -c 120M /dev/zero")
        ours = tracemalloc.get_traced_memory()[1]
    finally:
        gc.enable()
        tracemalloc.stop()
    assert (sum(sizes), result.ok) == (80 * MIB, True)
    assert max(ours, peak_memory(client.shared().pid) - before) < 30 * MIB


def test_memory_does_not_grow_with_the_number_of_spill_files(open_any):
    sandbox = open_any()
    sandbox.run("true")
    before = peak_memory(client.shared().pid)
    paths = [sandbox.run("head -c 1100K /dev/zero").output_path for _ in range(60)]
    assert peak_memory(client.shared().pid) - before < 50 * MIB
    assert {os.path.getsize(path) for path in paths} == {1100 * 1024}


def test_spill_dir(open_sandbox, configure, world):
    configure(output_limit=100, spill_dir=world.outside / "spill")
    sandbox = open_sandbox()
    path = sandbox.run("seq 1000").output_path
    assert Path(path).is_relative_to(world.outside / "spill")
    assert sandbox.run(["tail", "-n1", path]).stdout == "1000\n"
    assert not open_sandbox().run(["cat", path]).ok
    sandbox.close()
    assert not os.path.exists(path)


def test_spill_limit_caps_a_sandboxs_files_together(open_any, configure):
    configure(output_limit=100, spill_limit="100K")
    sandbox = open_any()
    first, second, third = (sandbox.run("head -c 40K /dev/zero") for _ in range(3))
    assert [os.path.exists(result.output_path) for result in (first, second, third)] == [False, True, True]
    result = sandbox.run("seq 400000")
    assert result.ok and result.stdout.endswith("400000\n")
    assert Path(result.output_path).read_text() == numbers(400000)[: 100 * 1024]
    assert "Only the first 100 KiB" in result.stderr and "spill_limit" in result.stderr


def test_a_full_disk_gives_a_note(world, configure):
    unshare = [need("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    (disk := world.outside / "disk").mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"', disk]
    if subprocess.run([*unshare, *mount, "true"], capture_output=True).returncode:
        unavailable("a mount namespace cannot be made here")
    configure(spill_dir=disk)
    script = """
import json, sandbox_kernel
with sandbox_kernel.Sandbox(".") as sandbox:
    heard = []
    results = [sandbox.run("seq 1000000", on_stdout=heard.append), sandbox.run("seq 1000000")]
print(json.dumps([len("".join(heard)), *([r.ok, r.stdout[-8:], r.stderr, r.output_path] for r in results)]))
"""
    argv = [*unshare, *mount, sys.executable, "-c", script]
    heard, partly, not_at_all = json.loads(subprocess.check_output(argv, cwd=world.workspace, timeout=120))
    assert heard == len(numbers(1000000))
    for ok, tail, note, _ in (partly, not_at_all):
        assert (ok, tail) == (True, "1000000\n")
        assert "No space left on device" in note
    assert "Only the first 2 MiB" in partly[2]
    assert "No copy" in not_at_all[2] and not_at_all[3] is None


def test_a_file_size_limit_gives_a_note(open_any):
    sandbox = open_any()
    sandbox.start()
    resource.prlimit(client.shared().pid, resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    result = sandbox.run("seq 1000000")
    assert result.ok and result.stdout.endswith("1000000\n")
    assert "File too large" in result.stderr


@pytest.mark.parametrize("spill_limit", ["1G", "1K"])
def test_a_slow_reader_loses_nothing_and_stalls_nobody(open_any, configure, spill_limit):
    configure(spill_limit=spill_limit)
    sandbox, heard, stuck, go = open_any(), [], threading.Event(), threading.Event()

    def slow(text):
        stuck.set()
        go.wait(60)
        heard.append(text)

    process = sandbox.spawn("read; seq 1000000", on_stdout=slow)
    process.write("\n")
    try:
        assert stuck.wait(30)
        # Enough output from others to push the record out, were it not being read.
        for _ in range(12):
            assert sandbox.run("head -c 2M /dev/zero").ok
        assert heard == []
    finally:
        go.set()
    assert process.wait(60).ok
    assert "".join(heard) == numbers(1000000)


def test_an_interrupt_does_not_wait_for_a_slow_callback_to_catch_up(open_any, world):
    sandbox, sizes = open_any(), []

    def slow(text):
        sizes.append(len(text))
        if len(sizes) == 1:
            eventually((world.workspace / "flooded").exists)
            raise KeyboardInterrupt
        time.sleep(0.2)

    with pytest.raises(KeyboardInterrupt):
        sandbox.run("head -c 30M /dev/zero; touch flooded; sleep 600", on_stdout=slow)
    assert sum(sizes) < 15 * MIB


def test_large_outputs_at_once_each_reach_their_callback(open_any, configure):
    configure(spill_limit="8M")
    sandbox = open_any()
    hashes = [hashlib.md5() for _ in range(16)]

    async def main():
        calls = (sandbox.arun("seq 400000", on_stdout=lambda t, h=h: h.update(t.encode())) for h in hashes)
        await asyncio.gather(*calls)

    asyncio.run(main())
    assert {h.digest() for h in hashes} == {hashlib.md5(numbers(400000).encode()).digest()}


def test_a_late_reader_gets_everything_or_an_error(open_any, configure):
    configure(spill_limit="4M")
    sandbox = open_any()
    kept = sandbox.spawn("seq 400000")
    kept.wait()
    assert kept.reader.read() == numbers(400000).encode()
    dropped = sandbox.spawn("seq 1500000")
    dropped.wait()
    with pytest.raises(OSError, match="spill_limit"):
        dropped.reader.read()


def test_a_command_paused_for_its_reader_can_be_killed_or_let_go(open_any, configure):
    configure(spill_limit="1K")
    sandbox = open_any()
    processes = [sandbox.spawn("echo ready; read; exec seq 1000000") for _ in range(2)]
    for process in processes:
        assert process.reader.readline() == b"ready\n"
        process.write("\n")
    killed, released = processes
    eventually(lambda: all(process.stdout.count("left out") for process in processes))
    eventually(lambda: psutil.Process(killed.pid).status() == psutil.STATUS_SLEEPING)
    killed.kill()
    assert killed.status == "signaled"
    released.reader.close()
    assert released.wait(30).ok
