"""`sandbox-kernel mcp`, driven by the SDK's own client."""

import asyncio
import json
import sys

import pytest
from mcp import Client, StdioServerParameters, types


def client(world, **options):
    arguments = ["-m", "sandbox_kernel", "mcp", "--workspace", str(world.workspace)]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=world.env), **options)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_user_is_asked_by_elicitation_and_nothing_runs_twice(world, mode):
    messages = []
    answers = [
        types.ElicitResult(action="accept", content={"answer": "once"}),
        types.ElicitResult(action="decline", content={"answer": "once"}),
        types.ElicitResult(action="accept", content={"answer": "session"}),
    ]

    async def elicit(context, params):
        messages.append(params.message)
        return answers.pop(0)

    async def main():
        async with client(world, mode=mode, elicitation_callback=elicit) as session:
            assert (session.protocol_version >= "2026") == (mode == "auto")
            command = {"command": f"echo run >> log; echo x >> {world.outside}/file"}
            assert [(await session.call_tool("run_command", command)).is_error for _ in "12"] == [False, True]
            path = f"{world.outside}/new"
            arguments = {
                "path": path,
                "content": "y",
                "request_access": [f"write:{path}"],
                "reason": "To share.",
            }
            assert not (await session.call_tool("write_file", arguments)).is_error
            assert not (await session.call_tool("edit_file", {"path": path, "old": "y", "new": "z"})).is_error

    asyncio.run(main())
    assert f"writing to {world.outside}" in messages[0] and "  | echo run" in messages[0]
    assert "To share." in messages[2]
    assert (world.workspace / "log").read_text() == "run\nrun\n"
    assert [(world.outside / name).read_text() for name in ("file", "new")] == ["original\nx\n", "z"]


def test_a_client_that_cannot_ask_gets_the_tools_and_no_more(world):
    async def main():
        async with client(world) as session:
            assert str(world.workspace) in session.instructions
            assert len((await session.list_tools()).tools) == 17
            done = await session.call_tool("run_python", {"code": "print(6 * 7)"})
            assert json.loads(done.content[0].text) == done.structured_content
            assert (done.is_error, done.structured_content["stdout"]) == (False, "42\n")
            blocked = await session.call_tool("run_command", {"command": f"touch {world.outside}/new"})
            assert blocked.is_error and blocked.structured_content["outcome"] == "denied"
            assert (await session.call_tool("nothing", {})).is_error

    asyncio.run(main())
    assert not (world.outside / "new").exists()
