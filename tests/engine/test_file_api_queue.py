"""Changes to one file take turns."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox_kernel import SandboxError
from sandbox_kernel.api.file_calls import FileCall
from sandbox_kernel.supervisor.files import actions


def test_fifty_parallel_changes_are_all_kept(world, open_any):
    parent = open_any()
    both = [parent.files, parent.child().files]
    parent.files.write_text("f", "".join(f"<{n}>" for n in range(50)))
    parent.files.write_text("count", "0")
    (world.workspace / "alias").symlink_to("f")

    def work(n):
        files = both[n % 2]
        files.edit(("f", "alias", "./x/../f")[n % 3], f"<{n}>", f"[{n}]")
        with files.lock("count"), files.lock("count"):
            both[0].write_text("count", str(int(files.read_text("count")) + 1))

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(work, range(50)))
    assert parent.files.read_text("f") == "".join(f"[{n}]" for n in range(50))
    assert parent.files.read_text("count") == "50"


def test_tasks_go_in_order_and_a_cancelled_one_leaves(open_any):
    sandbox = open_any()
    files, tools = sandbox.files, sandbox.tools()
    files.write_text("f", "$")

    def append(word):
        return asyncio.create_task(tools.acall("edit_file", {"path": "f", "old": "$", "new": f"{word} $"}))

    async def main():
        held, release = asyncio.Event(), asyncio.Event()

        async def hold():
            async with files.lock("f"):
                held.set()
                await release.wait()
                await asyncio.gather(append("a"), append("b"))

        holder = asyncio.create_task(hold())
        await held.wait()
        waiting = [append(n) for n in range(20)]
        waiting.append(asyncio.create_task(files.lock("f").__aenter__()))
        assert await tools.acall("write_file", {"path": "other", "content": ""}) == {
            "path": "other",
            "bytes": 0,
        }
        assert files.read_text("f") == "$" and not any(task.done() for task in waiting)
        for task in (waiting.pop(), waiting.pop(3)):
            task.cancel()
            await asyncio.wait([task])
        release.set()
        await asyncio.gather(holder, *waiting, append("z"))

    asyncio.run(main())
    assert files.read_text("f").split() == ["a", "b", *(str(n) for n in range(20) if n != 3), "z", "$"]


def test_a_waiting_move_holds_up_no_other_file(open_any):
    sandbox = open_any()
    files = sandbox.files
    files.write_text("a", "1")
    with ThreadPoolExecutor(1) as pool, files.lock("a"):
        move = pool.submit(FileCall, sandbox._handle, actions.Move("b", "a")).result()
        files.write_text("b", "2")
        assert not move.reply.done()
    move.result()
    assert (files.read_text("b"), files.exists("a")) == ("1", False)


def test_closing_a_sandbox_ends_its_locks_and_its_waits(open_any):
    first, second, third = open_any(), open_any(), open_any()
    with ThreadPoolExecutor(1) as pool, first.files.lock("f"):
        dropped = pool.submit(FileCall, second._handle, actions.Write("f"), b"2").result()
        kept = pool.submit(FileCall, third._handle, actions.Write("f"), b"3").result()
        second.close()
        with pytest.raises(SandboxError, match="closed"):
            dropped.result()
        first.close()
        kept.result()
    assert third.files.read_text("f") == "3"
