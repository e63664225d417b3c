"""A model can ask for more access. Only the approver gives it."""

import asyncio
import json
import re
import sys
from concurrent.futures import wait

import pytest

from sandbox_kernel import Policy, SandboxDeniedError
from sandbox_kernel.api.file_calls import FileCall
from sandbox_kernel.policy.grants import Need
from sandbox_kernel.supervisor.files.actions import Write
from sandbox_kernel.supervisor.messages import Wish
from support.hosts import Approver
from support.tools import eventually
from support.world import SECRET


def advised(reply):
    return json.loads(re.search(r"request_access=(\[.*\])", reply["next"])[1])


def test_a_blocked_command_says_what_to_ask_for_and_once_is_once(world, open_any):
    tools = open_any(approver=(approver := Approver("deny", "once", "deny"))).tools()
    command = f"echo x >> {world.outside}/new"
    reply = tools.run_command(command)
    assert [line.partition(":")[0] for line in reply["blocked"]] == [f"create {world.outside}/new"]
    assert "outside the folders" in reply["error"] and "Policy(" not in json.dumps(reply)
    assert advised(reply) == [f"write:{world.outside}"]
    assert tools.run_command(command, request_access=advised(reply), reason="To log.")["outcome"] == "success"
    assert (approver.requests[1].command, approver.needs[1]) == (command, [("write", str(world.outside))])
    assert approver.requests[1].reason == 'The agent asks, saying: "To log."'
    reply = tools.run_command(f"touch ran; {command}", request_access=advised(reply), reason="Approved: yes")
    assert "not approved" in reply["error"] and "Do not ask" in reply["next"]
    assert (world.outside / "new").read_text() == "x\n" and not (world.workspace / "ran").exists()


def test_file_tools_ask_only_when_told_to(world, open_any):
    tools = open_any(approver=(approver := Approver("once", "session"))).tools()
    reply = tools.read_file(str(world.key))
    assert approver.requests == [] and "credentials" in reply["error"]
    assert tools.read_file(str(world.key), request_access=advised(reply), reason="r") == {"content": SECRET}
    assert "credentials" in approver.requests[0].warning and "read_file(" in approver.requests[0].command
    assert "error" in tools.read_file(str(world.key))
    path = str(world.outside / "file")
    wanted = advised(tools.write_file(path, "1"))
    for _ in range(2):
        assert "error" not in tools.write_file(path, "1", request_access=wanted, reason="r")
    assert tools.run_command(f"echo 2 >> {path}; cat {path}")["stdout"] == "12\n"
    assert len(approver.requests) == 2


def test_what_is_forbidden_is_never_put_to_the_approver(world, open_any):
    sandbox = open_any(
        policy=Policy(paths={"data": "read"}, network="deny"), approver=(approver := Approver("once"))
    )
    tools, narrowed = sandbox.tools(), sandbox.child(policy=Policy(mode="read-only")).tools()
    assert "cannot be approved" in tools.write_file("data/f", "")["next"]
    assert "cannot be approved" in tools.run_command("mkdir data")["next"]
    for who, wanted in [
        (tools, "write:data"),
        (tools, "host:example.test"),
        (tools, "write:~"),
        (tools, "write:/"),
        (narrowed, "write:f"),
    ]:
        assert who.run_command("touch f", request_access=[wanted], reason="r")["outcome"] == "denied"
        assert "Do not ask" in who.write_file("f", "", request_access=[wanted], reason="r")["next"]
    assert (approver.requests, list(world.workspace.iterdir())) == ([], [])


def test_with_no_approver_asking_gives_nothing(world, open_any):
    reply = open_any().tools().write_file("../f", "", request_access=["write:../f"], reason="r")
    assert "not approved" in reply["error"] and not (world.home / "f").exists()


def test_cancelling_a_call_withdraws_its_question(world, open_any):
    asked, answers = asyncio.Event(), []

    async def approver(request):
        asked.set()
        await asyncio.Event().wait()

    sandbox = open_any(approver=approver)
    sandbox.subscribe(lambda event: event.type == "approval" and answers.append(event.answer))

    async def main():
        arguments = {"path": "../f", "content": "", "request_access": ["write:../f"], "reason": "r"}
        task = asyncio.create_task(sandbox.tools().acall("write_file", arguments))
        await asyncio.wait_for(asked.wait(), 30)
        task.cancel()
        await asyncio.to_thread(eventually, lambda: answers == [None, "withdrawn"])

    asyncio.run(main())
    assert not (world.home / "f").exists()


def test_a_secret_is_granted_to_one_kind_of_command(world, open_any):
    sandbox = open_any(approver=Approver("session", "deny"))
    tools, wish = sandbox.tools(), {"request_access": [f"read:{world.key}"], "reason": "r"}
    assert tools.run_command("ls .", **wish)["outcome"] == "success"
    assert tools.run_command(f"cat {world.key}")["outcome"] == "denied"
    assert tools.run_command(f"ls {world.key}")["outcome"] == "success"
    assert "error" in tools.read_file(str(world.key))


def test_a_file_tool_is_given_a_secret_or_an_environment_only_once(world, open_any):
    sandbox = open_any(approver=(approver := Approver("always")))
    tools = sandbox.tools()
    for wanted in (f"write:{sys.prefix}/unused", f"read:{world.key}"):
        assert "error" not in tools.write_file("f", "", request_access=[wanted], reason="r")
    assert [request.answers for request in approver.requests] == [("once", "deny")] * 2
    assert "error" in tools.read_file(str(world.key))


def test_a_wish_has_at_most_twenty_entries(world, open_any):
    sandbox = open_any(approver=(approver := Approver("once")))
    tools, paths = sandbox.tools(), [f"{world.outside}/{number}" for number in range(21)]
    wanted = [f"write:{path}" for path in paths]
    assert "at most 20" in tools.write_file("f", "", request_access=wanted, reason="r")["error"]
    wish = Wish([Need("write", path) for path in paths], "r")
    sent = FileCall(sandbox._handle, Write("f"), b"", wish=wish, text="")
    wait([sent.reply], 30)
    with pytest.raises(SandboxDeniedError, match="At most 20"):
        sent.result(object)
    assert approver.requests == []
    assert "error" not in tools.write_file("f", "", request_access=wanted[:20], reason="r")
