"""Listeners and approvers."""

import asyncio
import enum
import os
import sys
import threading
import time

import pytest

from sandbox_kernel import Policy, PolicyError
from sandbox_kernel.api import client
from support.tools import eventually

ASKING = Policy(rules={"touch": "ask"})


def kinds(events):
    return list(dict.fromkeys(event.type for event in events))


def text_of(events, stream="stdout"):
    return "".join(event.text for event in events if event.type == "output" and event.stream == stream)


def test_every_listener_hears_every_kind_of_event(open_sandbox, world):
    sandbox, heard, also = open_sandbox(), [], []
    sandbox.subscribe(heard.append)
    unsubscribe = sandbox.subscribe(also.append)
    before, command = time.time(), f"echo out; echo > {world.outside}/file"
    result = sandbox.run(command)
    eventually(lambda: kinds(heard)[-1:] == kinds(also)[-1:] == ["exited"])
    (process,) = sandbox.processes()
    for events in (heard, also):
        assert sorted(kinds(events)) == ["approval", "exited", "output", "started", "violation"]
        assert (events[0].command, events[0].pid, events[-1].result) == (command, process.pid, result)
        assert text_of(events) == "out\n" and "Permission denied" in text_of(events, "stderr")
        assert [event.answer for event in events if event.type == "approval"] == [None, "deny"]
        assert [event.violation for event in events if event.type == "violation"] == result.violations
        assert {(event.sandbox_id, event.process_id) for event in events} == {(sandbox.id, process.id)}
        assert all(before <= event.time <= time.time() for event in events)
    unsubscribe()
    unsubscribe()
    count = len(also)
    sandbox.run(["no-such-program"])
    eventually(lambda: heard[-1].type == "exited" and heard[-1].result.exit_code == 127)
    assert len(also) == count


def test_a_listener_must_be_a_plain_function(open_any):
    for callback in (None, [], asyncio.sleep):
        with pytest.raises(PolicyError, match="callback"):
            open_any().subscribe(callback)


def test_failing_and_stuck_listeners_harm_nobody(open_any, caplog):
    sandbox, go, heard, late = open_any(), threading.Event(), [], []
    sandbox.subscribe(lambda event: 1 / 0)
    sandbox.subscribe(lambda event: sys.exit())
    sandbox.subscribe(lambda event: (go.wait(60), late.append(event)))
    sandbox.subscribe(heard.append)
    try:
        assert [sandbox.run(f"echo {n}").stdout for n in range(3)] == ["0\n", "1\n", "2\n"]
        eventually(lambda: sorted(text_of(heard).split()) == ["0", "1", "2"])
        sandbox.close()
        assert late == []
    finally:
        go.set()
    eventually(lambda: sum(event.type == "exited" for event in late) == 3)
    assert text_of(late) == "0\n1\n2\n"
    assert "ZeroDivisionError" in caplog.text


def test_a_listener_may_use_and_close_the_sandbox(open_any):
    sandbox = open_any()

    def react(event):
        if event.type == "output" and event.text == "kill me\n":
            sandbox.process(event.process_id).kill()
        elif event.type == "output":
            sandbox.close()

    sandbox.subscribe(react)
    assert sandbox.run("echo kill me; sleep 600").outcome == "cancelled"
    assert sandbox.run("echo close; sleep 600").outcome == "cancelled"
    eventually(lambda: sandbox.status == "closed")


def test_the_iterator_runs_until_close(open_any):
    sandbox = open_any()

    async def collect(events):
        return [event async for event in events]

    async def main():
        live, read_late = asyncio.create_task(collect(sandbox.events())), sandbox.events()
        await sandbox.arun("seq 100000")
        await asyncio.to_thread(sandbox.close)
        return await live, await collect(read_late), await collect(sandbox.events())

    live, late, after = asyncio.run(asyncio.wait_for(main(), 30))
    for events in (live, late):
        assert kinds(events) == ["started", "output", "exited"]
        assert text_of(events) == events[-1].result.stdout != ""
    assert after == []


def test_an_abandoned_iterator_stops_listening(open_any):
    sandbox = open_any()

    async def main():
        events = sandbox.events()
        process = sandbox.spawn("echo hi; cat")
        async for event in events:
            if event.type == "output":
                break
        sandbox.events()
        return process

    assert asyncio.run(main()).status == "running"
    assert sandbox._handle.listeners == []


def test_the_supervisors_death_ends_each_command_once(open_any):
    sandbox, heard = open_any(), []
    sandbox.subscribe(heard.append)
    sandbox.spawn("while echo more; do sleep 0.001; done")
    eventually(lambda: text_of(heard))
    os.kill(client.shared().pid, 9)
    eventually(lambda: "exited" in kinds(heard))
    sandbox.close()
    assert [event.result.outcome for event in heard if event.type == "exited"] == ["cancelled"]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_approval_lets_a_paused_command_go_on(open_sandbox, world, is_async):
    requests, answers = [], ["once", "deny", "session"]

    def plain(request):
        requests.append(request)
        return answers.pop(0)

    async def awaited(request):
        await asyncio.sleep(0)
        return plain(request)

    sandbox = open_sandbox(approver=awaited if is_async else plain)
    command = f"echo ran >> log; echo more >> {world.outside}/file"
    assert [sandbox.run(command).outcome for _ in range(4)] == ["success", "denied", "success", "success"]
    assert (world.outside / "file").read_text() == "original\n" + "more\n" * 3
    assert (world.workspace / "log").read_text() == "ran\n" * 4
    first = requests[0]
    assert (first.sandbox_id, first.command, first.needs[0].kind) == (sandbox.id, command, "write")
    assert f"{world.outside}/file".startswith(first.needs[0].target) and first.reason
    assert len({request.id for request in requests}) == 3


def test_an_async_approver_runs_on_the_loop_that_awaits(open_any):
    async def main():
        loop = asyncio.get_running_loop()

        async def approver(request):
            return "once" if asyncio.get_running_loop() is loop else "deny"

        sandbox = open_any(policy=ASKING, approver=approver)
        # A plain `run` blocks this loop, so its approver needs another.
        return (await sandbox.arun("touch a")).outcome, sandbox.run("touch b").outcome

    assert asyncio.run(main()) == ("success", "denied")


def test_only_a_real_answer_approves(open_any, world, caplog):
    class Word(str):
        pass

    async def fail():
        raise RuntimeError("async failure")

    async def give_up():
        raise asyncio.CancelledError

    behaviours = [lambda: 1 / 0, sys.exit, fail, give_up]
    nonsense = [True, None, 1, "yes", "ONCE", " once", b"once", ["once"], "confined", "covered", "o" * 2**26]
    behaviours += [lambda value=value: value for value in nonsense]
    sandbox = open_any(policy=ASKING, approver=lambda request: behaviours.pop()())
    while behaviours:
        result = sandbox.run("touch made")
        assert (result.outcome, result.exit_code) == ("denied", 126)
    assert not (world.workspace / "made").exists()
    assert "ZeroDivisionError" in caplog.text and "async failure" in caplog.text
    for answer in (Word("once"), enum.StrEnum("Answer", ["once"]).once):
        behaviours.append(lambda answer=answer: answer)
        assert sandbox.run("touch made").ok


def test_with_no_approver_all_is_denied(open_any):
    assert open_any(policy=ASKING).run("touch made").outcome == "denied"


def test_an_approver_that_hangs_is_timed_out_and_its_late_answer_is_void(open_any, world):
    go, asked, cancelled = threading.Event(), [], threading.Event()

    async def never():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    def approver(request):
        asked.append(request)
        return never() if "async" in request.command else go.wait(60) and "session"

    sandbox = open_any(policy=ASKING, approver=approver, approval_timeout=0.3)
    try:
        results = [sandbox.run(f"touch {name}") for name in ("plain", "async")]
    finally:
        go.set()
    assert all(result.outcome == "denied" and "in time" in result.stderr for result in results)
    assert cancelled.wait(30) and len(asked) == 2
    assert sandbox.run("touch async").outcome == "denied"
    assert not list(world.workspace.iterdir())


def test_requests_come_one_at_a_time_and_hold_up_nothing_else(open_any, world):
    turn, asked = threading.Semaphore(0), []

    def approver(request):
        asked.append(request)
        turn.acquire(timeout=60)
        return "once"

    sandbox = open_any(approver=approver)
    processes = [sandbox.spawn(f"echo {n} >> {world.outside}/file") for n in range(4)]
    eventually(lambda: asked and all(process.info().awaiting_approval for process in processes))
    assert sandbox.run("echo free").stdout == "free\n"
    processes.remove(withdrawn := next(p for p in processes if p.id != asked[0].process_id))
    withdrawn.kill()
    for count in (1, 2, 3):
        eventually(lambda: len(asked) >= count)  # noqa: B023
        assert len(asked) == count
        turn.release()
    assert all(process.wait(30).ok for process in processes)
    assert {request.process_id for request in asked} == {process.id for process in processes}


def test_an_approver_may_look_around_and_run_commands(open_any):
    def approver(request):
        waiting = sandbox.process(request.process_id).info().awaiting_approval
        return "once" if waiting and sandbox.run("true").ok and sandbox.info() else "deny"

    sandbox = open_any(policy=ASKING, approver=approver)
    assert sandbox.run("touch made").ok


def test_cancelling_arun_withdraws_its_request(open_any, world):
    async def main():
        asked, withdrawn = asyncio.Event(), asyncio.Event()

        async def approver(request):
            asked.set()
            try:
                await asyncio.sleep(600)
            finally:
                withdrawn.set()

        sandbox = open_any(policy=ASKING, approver=approver)
        task = asyncio.create_task(sandbox.arun("touch made"))
        await asked.wait()
        task.cancel()
        await asyncio.wait([task])
        await withdrawn.wait()
        return sandbox.processes()[0].wait(0).outcome

    assert asyncio.run(asyncio.wait_for(main(), 30)) == "cancelled"
    assert not (world.workspace / "made").exists()
