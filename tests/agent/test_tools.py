"""Schemas, calls, hooks and records."""

import asyncio
import inspect
import json
import typing

import jsonschema
import pydantic
import pytest

from sandbox_kernel import Limits, Policy, PolicyError
from sandbox_kernel.supervisor import messages as m
from support.packages import make_index
from support.tools import eventually

NAMES = [
    *("run_command", "run_python", "list_processes", "process_stats", "wait_for_process"),
    *("read_process_output", "kill_process", "read_file", "write_file", "edit_file", "list_files"),
    *("search_files", "open_shell", "shell_write", "shell_read", "shell_expect", "shell_signal"),
]


def test_schemas_and_functions_describe_the_same_tools(open_any):
    tools = open_any().tools()
    assert [function.__name__ for function in tools] == NAMES
    for function, openai, anthropic in zip(
        tools, tools.schemas("openai"), tools.schemas("anthropic"), strict=True
    ):
        schema = anthropic.pop("input_schema")
        assert openai == {"type": "function", "function": anthropic | {"parameters": schema}}
        assert anthropic["name"] == function.__name__ and function.__doc__.startswith(
            anthropic["description"]
        )
        jsonschema.Draft202012Validator.check_schema(schema)
        assert all(field["description"] and field["type"] for field in schema["properties"].values())
        derived = pydantic.TypeAdapter(function).json_schema()
        assert derived.get("required", []) == schema["required"]
        assert [*typing.get_type_hints(function)] == [*schema["properties"], "return"]
        assert not inspect.iscoroutinefunction(function)
    assert inspect.signature(tools.run_command).parameters["timeout"].default == 120
    with pytest.raises(PolicyError, match="openai, anthropic"):
        tools.schemas("other")


def test_a_bad_call_is_told_how_to_mend_it(open_any):
    tools = open_any().tools()
    for name, arguments, expected in [
        ("run_comand", {}, "Did you mean 'run_command'"),
        (None, None, "no tool 'None'"),
        ("run_command", '{"command": ', "not valid JSON"),
        ("run_command", "[1]", "must be a JSON object"),
        ("run_command", {}, "missing required field `command`"),
        ("run_command", {"command": "true", "approved": True}, "no argument 'approved'"),
        ("run_command", {"command": ["ls"]}, "Expected `str`"),
        ("run_command", '{"command": "true", "timeout": NaN}', "`timeout`"),
        ("run_command", {"command": "true", "timeout": -1}, "`timeout`"),
        ("run_command", {"command": "a\0b"}, "NUL"),
        ("run_command", {"command": "true", "cwd": "missing"}, "cannot be entered"),
        ("run_command", {"command": "true", "request_access": ["write:/srv"]}, "needs a reason"),
        ("run_command", {"command": "true", "request_access": ["unconfined:x"], "reason": "r"}, "read:PATH"),
        ("read_file", {"path": "missing"}, "missing: No such file"),
        ("read_file", {"path": ""}, "Give a path"),
        ("read_file", {"path": "f", "start_line": 10**30}, "Expected `int`"),
        ("write_file", {"path": "f", "content": "\ud800"}, "surrogates"),
        ("search_files", {"pattern": "["}, "no regular expression"),
        ("kill_process", {"process_id": 99999}, "list_processes"),
        ("shell_read", {"shell_id": "x"}, "use open_shell"),
    ]:
        reply = tools.call(name, arguments)
        assert expected in reply["error"], reply
        json.dumps(reply, ensure_ascii=False).encode()
    assert (
        tools.call("run_command", '{"command": "echo hi", "timeout": "5", "cwd": null}')["stdout"] == "hi\n"
    )


def test_results_are_short_clean_and_paged(open_any):
    tools = open_any().tools()
    reply = tools.run_command(
        r"printf '\e[31mred\e[0m\n10%%\r100%%\n\e]0;title\a\xff'; echo oops >&2; exit 3"
    )
    del reply["process_id"]
    assert reply == {"outcome": "failure", "exit_code": 3, "stdout": "red\n100%\n\ufffd", "stderr": "oops\n"}
    reply = tools.run_python("print('é' * 9001); print(*range(30000), sep='\\n')")
    assert reply["truncated"] and len(json.dumps(reply, ensure_ascii=False)) < 12_000
    assert reply["stdout"].startswith("éé") and reply["stdout"].endswith("29999\n")
    page, pages = {"next_offset": 0, "more": True}, []
    while page["more"]:
        page = tools.read_process_output(reply["process_id"], page["next_offset"])
        pages.append(page["output"])
    assert "".join(pages).split() == ["é" * 9001, *map(str, range(30000))]
    reply = tools.run_command("sleep 600", timeout=0.2)
    assert reply["outcome"] == "limit" and "wall_time" in reply["note"] and "background" in reply["next"]


def test_background_commands_are_watched_and_ended(open_any):
    sandbox = open_any()
    tools, childs = sandbox.tools(), sandbox.child().tools()
    id = childs.run_command("echo up >&2; until [ -e go ]; do sleep 0.02; done; echo done", background=True)[
        "process_id"
    ]
    eventually(lambda: tools.read_process_output(id, stream="stderr")["output"] == "up\n")
    assert tools.wait_for_process(id, 0.01) == {
        "process_id": id,
        "status": "running",
        "stdout": "",
        "stderr": "up\n",
    }
    assert tools.process_stats(id)["memory_bytes"] > 0
    assert "belongs to the child" in tools.kill_process(id)["error"]
    tools.write_file("go", "")
    assert tools.wait_for_process(id)["stdout"] == "done\n"
    assert tools.process_stats(id)["exit_code"] == 0
    sleeper = tools.run_command("sleep 600", background=True)["process_id"]
    assert "no process" in childs.process_stats(sleeper)["error"]
    assert tools.kill_process(sleeper)["status"] == "signaled"
    listed = [(entry["process_id"], entry["outcome"]) for entry in tools.list_processes()["processes"]]
    assert listed == [(id, "success"), (sleeper, "cancelled")]


def test_the_file_tools(world, open_any):
    tools = open_any().tools()
    assert tools.write_file("src/a.py", "one\r\n\x1b[2Jtwo\r\nthree\r\n")["bytes"] == 21
    assert tools.edit_file("src/a.py", "one", "1")["replaced"] == 1
    assert "2 times" in tools.edit_file("src/a.py", "e", "x")["error"]
    assert tools.read_file("src/a.py", max_lines=2) == {"content": "1\n\\x1b[2Jtwo\n", "next_line": 3}
    assert tools.read_file("src/a.py", 3) == {"content": "three\n"}
    assert tools.list_files() == {"entries": ["src/"]}
    assert tools.list_files(glob="*.py") == {"entries": ["src/a.py"]}
    assert tools.search_files("^THR", ignore_case=True) == {"matches": ["src/a.py:3:three"]}
    (world.workspace / "long").write_text("x" * 10**6 + "\n" + "y\n" * 100)
    assert len((reply := tools.read_file("long"))["content"]) < 20_000 and reply["next_line"] == 2
    assert tools.search_files("y")["truncated"]


def test_hooks_choose_change_and_refuse(world, open_any):
    def before(name, arguments):
        if arguments["path"] == "no":
            raise RuntimeError("Not that one.")
        return arguments | {"path": f"mine/{arguments['path']}"}

    def after(name, arguments, result):
        return (
            {"content": result["content"].upper(), 1 / len(result["content"]): 0}
            if "content" in result
            else None
        )

    sandbox = open_any()
    tools = sandbox.tools(only=["read_file", "write_file"], before=before, after=after)
    assert [schema["name"] for schema in tools.schemas("anthropic")] == ["read_file", "write_file"]
    assert "no tool" in tools.call("run_command", {"command": "touch ran"})["error"]
    assert not hasattr(tools, "run_command")
    assert tools.write_file("no", "x") == {"error": "Not that one."}
    assert tools.write_file("f", "x")["path"] == "mine/f"
    assert tools.read_file("f")["content"] == "X"
    tools.write_file("empty", "")
    assert "withheld" in tools.read_file("empty")["error"]
    assert [path.name for path in world.workspace.iterdir()] == ["mine"]
    with pytest.raises(PolicyError, match="Did you mean 'read_file'"):
        sandbox.tools(only=["readfile"])


def test_every_call_is_an_event_and_an_audit_record(open_any):
    sandbox, events = open_any(), []
    sandbox.subscribe(lambda event: event.type == "tool" and events.append(event))
    tools = sandbox.tools()
    results = [tools.run_command("API_TOKEN=made-up-8c1f7e2a true"), tools.call("nothing", {"a": 1})]
    eventually(lambda: len(events) == 4)
    assert [event.result for event in events] == [None, results[0], None, results[1]]
    assert (events[1].process_id, events[2].arguments) == (results[0]["process_id"], {"a": 1})
    records = [record for record in sandbox._handle.ask(m.ReadAudit(), list) if "tool" in record]
    assert [(record["call"], record["tool"]) for record in records] == [(e.call_id, e.name) for e in events]
    assert records[3]["error"] == results[1]["error"]
    assert "true" in records[0]["arguments"]["command"] and "8c1f7e2a" not in json.dumps(records)
    sandbox.close()
    assert "closed" in tools.list_files()["error"]


def test_awaited_calls_overlap_and_can_be_cancelled(world, open_any):
    sandbox = open_any()
    tools = sandbox.tools()

    async def main():
        waiting = {"command": "until [ -e go ]; do sleep 0.02; done; touch went; sleep 600"}
        task = asyncio.create_task(tools.acall("run_command", waiting))
        await tools.acall("write_file", {"path": "go", "content": ""})
        await asyncio.to_thread(eventually, (world.workspace / "went").exists)
        # A notebook's cell runs inside a loop too.
        assert tools.list_files() == {"entries": ["go", "went"]}
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert sandbox.processes()[0].wait(30).outcome == "cancelled"


def test_what_an_agent_installs_stays_in_its_sandbox(world, open_any):
    make_index(world.workspace)
    sandbox = open_any()
    tools = sandbox.tools()
    assert tools.run_command("pip install --no-index simple/madeup/*.whl")["outcome"] == "success"
    reply = tools.run_python("import madeup, msgspec; print(madeup.__file__)")
    assert reply["stdout"].startswith(sandbox.info().temp_dir)


def test_instructions_describe_the_real_policy(world, open_any):
    policy = Policy(
        paths={"data": "read", ".env": "deny"}, allow_hosts=["example.test"], rules={"git push": "deny"}
    )
    sandbox = open_any(
        policy=policy, limits=Limits(memory="1G"), instructions=lambda text: f"{text}\nBe brief."
    )
    sandbox._handle.ask(m.AddGrant("write", str(world.outside)), object)
    text = sandbox.instructions()
    assert f"write in: {world.workspace}, {world.outside}, $TMPDIR." in text
    for fact in (
        "workspace: data.",
        "workspace: .env.",
        "example.test",
        "Refused: `git push`",
        "memory 1 GiB",
    ):
        assert fact in text
    assert text.endswith("Be brief.")
    narrowed = sandbox.child(policy=Policy(mode="read-only", network="deny")).instructions()
    assert "workspace is read-only" in narrowed and "no network" in narrowed
    assert "write in: $TMPDIR." in narrowed
    assert open_any(instructions="Mine.").instructions() == "Mine."
    with pytest.raises(PolicyError, match="instructions"):
        open_any(instructions=3)
