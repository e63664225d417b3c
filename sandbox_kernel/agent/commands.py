"""The tools that run commands and look after their processes."""

import time
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from ..api.job import Job, to_result
from ..api.process import Process
from ..api.sandbox import Sandbox
from ..policy import advice
from ..policy.results import Result, Violation
from ..supervisor import messages as m
from . import wording
from .calls import Call, Reply, read_wish
from .definitions import Offset, Pause, Seconds

_LISTED = 20
_VIOLATIONS = 3


def find(call: Call, process_id: str) -> Process:
    try:
        return call.sandbox.process(process_id)
    except KeyError:
        raise ValueError(f"There is no process {process_id!r:.80}. list_processes lists them.") from None


def _own_python(sandbox: Sandbox) -> dict[str, str]:
    """So that what an agent installs stays out of the owner's environment. A PATH that was given wins."""
    if "PATH" in sandbox._env:
        return {}
    folder = sandbox._handle.ask(m.GetEnvironment(), str)
    return {"VIRTUAL_ENV": folder, "PATH": f"{folder}/bin:{sandbox._handle.start().search_path}"}


async def start(call: Call, command: str | list[str], *, wait: bool, **options: Any) -> Job:
    options["env"] = _own_python(call.sandbox) | options.get("env", {})
    job = call.sandbox._launch(command, "pipe" if options.get("pty") else "null", call.mailbox, **options)
    try:
        await call.until(job.has_returned if wait else job.has_started)
    except BaseException:
        job.send(m.Cancel(now=True))
        raise
    if job.error:
        raise job.error
    return job


def blocked(violations: Sequence[Violation]) -> Reply:
    lines = [
        f"{advice.verb(violation.operation)} {violation.target[:300]}: {violation.reason[:300]}"
        for violation in violations
        if violation.operation != "ask"
    ]
    return {"blocked": lines[:_VIOLATIONS]} if lines else {}


def verdict(result: Result, ending: m.Ending) -> Reply:
    """How a command ended, with the sandbox's own remarks reworded for a model."""
    reply: Reply = {"outcome": result.outcome, "exit_code": result.exit_code}
    remarks = ending.notes.replace("[sandbox] ", "").splitlines()
    notes = " ".join(line.partition(" To allow it: ")[0] for line in remarks)[:1000]
    reply |= blocked(result.violations)
    if notes:
        reply["error" if result.outcome in ("denied", "runner-failure") else "note"] = notes
    if result.outcome == "denied":
        asked = result.violations[0].operation == "ask"
        reply["next"] = wording.NOT_GIVEN if asked else wording.how_to_ask(ending.remedies)
    elif result.limit == "wall_time":
        reply["next"] = (
            "Give a longer timeout or use background=true, unless the sandbox's own limit is this."
        )
    return reply


async def snapshot(call: Call, job: Job) -> tuple[Result, m.Ending]:
    if job.ended.is_set() and job.result and job.ending:
        return job.result, job.ending
    await call.settled(sent := job.send(m.Snapshot()))
    ending = msgspec.convert(sent.result()[0], m.Ending)
    return to_result(ending, sent.result()[1]), ending


def _report(job: Job, result: Result, ending: m.Ending) -> Reply:
    reply: Reply = {"process_id": job.id}
    reply |= verdict(result, ending) if result.outcome else {"status": "running"} | blocked(job.violations)
    stderr = result.stderr_bytes.removesuffix(ending.notes.encode(errors="backslashreplace"))
    for name, data, room in (
        ("stdout", result.stdout_bytes, wording.PAGE),
        ("stderr", stderr, wording.PAGE // 2),
    ):
        text, cut = wording.excerpt(data, room)
        if text or name == "stdout":
            reply[name] = text
        if cut or result.truncated:
            reply["truncated"] = True
            reply.setdefault("next", "read_process_output has the rest.")
    if result.outcome and not job.ended.is_set():
        reply |= {
            "status": "running",
            "note": "It left processes running, until the timeout or kill_process.",
        }
    return reply


async def _run(
    call: Call, command: str | list[str], cwd: str, timeout: float, background: bool, wish: m.Wish | None
) -> Reply:
    limit = None if background else timeout
    job = await start(call, command, wait=not background, cwd=cwd or ".", timeout=limit, wish=wish)
    if job.result and job.ending:
        return _report(job, job.result, job.ending)
    return {"process_id": job.id, "status": "running", "next": "Use wait_for_process or read_process_output."}


async def run_command(
    call: Call,
    command: str,
    cwd: str = ".",
    timeout: Seconds = 120,
    background: bool = False,
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Run a bash command in the sandbox. It gets no input, and no shell state lasts between calls.

    Args:
        command: The bash text to run.
        timeout: Seconds after which the command is ended.
    """
    return await _run(call, command, cwd, timeout, background, read_wish(request_access, reason))


async def run_python(
    call: Call,
    code: str,
    cwd: str = ".",
    timeout: Seconds = 120,
    background: bool = False,
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Run Python code in a new process in the sandbox. Print what you want to see.

    Args:
        code: The program. No variables last between calls.
        timeout: Seconds after which it is ended.
    """
    wish = read_wish(request_access, reason)
    return await _run(call, ["python3", "-u", "-c", code], cwd, timeout, background, wish)


def _summary(info: m.ProcessInfo) -> Reply:
    reply = {"process_id": info.id, "command": wording.one_line(info.command, 120), "status": info.status}
    if info.awaiting_approval:
        return reply | {"awaiting_approval": True}
    return reply | ({"outcome": info.outcome, "exit_code": info.exit_code} if info.outcome else {})


async def list_processes(call: Call) -> Reply:
    """List the commands that are running, and the last few that have ended."""

    def look() -> Reply:
        processes = call.sandbox.processes()
        shown = sorted(processes, key=lambda process: process.status == "running")[-_LISTED:]
        return {"processes": [_summary(process.info()) for process in shown], "total": len(processes)}

    return await call.blocking(look)


async def process_stats(call: Call, process_id: str) -> Reply:
    """Show a command's state, its use of time, CPU and memory, and the ports that it listens on."""
    process = find(call, process_id)
    info = await call.blocking(process.info)
    reply = _summary(info)
    reply |= {
        "seconds": round((info.ended or time.time()) - info.started, 2),
        "cpu_seconds": round(info.cpu_time, 2),
    }
    if info.ended:
        return reply | {"peak_memory_bytes": process.wait().usage.peak_memory}
    return reply | {
        "cpu_percent": round(info.cpu_percent, 1),
        "memory_bytes": info.memory,
        "processes": len(info.children),
        "ports": info.ports[:_LISTED],
    }


async def wait_for_process(call: Call, process_id: str, timeout: Pause = 120) -> Reply:
    """Wait for a command to end, and get its result. If it has not ended in time, it goes on running.

    Args:
        timeout: The most seconds to wait.
    """
    job = find(call, process_id)._job
    await call.until(job.ended.is_set, timeout)
    return _report(job, *await snapshot(call, job))


async def read_process_output(
    call: Call, process_id: str, offset: Offset = 0, stream: Literal["stdout", "stderr"] = "stdout"
) -> Reply:
    """Read one page of a command's output, while it runs or afterwards.

    Args:
        offset: Where to start, in bytes: 0, or the next_offset of the page before.
        stream: Which output to read.
    """
    process, index = find(call, process_id), m.STREAMS.index(stream)
    status = process.status
    size, data, reply = (await snapshot(call, process._job))[1].sizes[index], b"", Reply()
    if offset < size:
        await call.settled(
            sent := process._job.send(m.Read(offsets=(None, offset) if index else (offset, None)))
        )
        start, data = sent.result()[0]["offset"], sent.result()[1]
        if start > offset:
            offset, reply = start, {"note": f"The {start - offset} bytes before this were not kept."}
        if len(data) > wording.PAGE:
            data = wording.whole_part(data[: data.rfind(b"\n", 0, wording.PAGE) + 1 or wording.PAGE])
    end = min(offset, size) if not data else offset + len(data)
    return {"output": wording.plain(data), "next_offset": end, "more": end < size, "status": status} | reply


async def kill_process(call: Call, process_id: str) -> Reply:
    """End a command and all the processes that it started."""
    process = find(call, process_id)
    await call.blocking(process.kill)
    return {"process_id": process.id, "status": process.status}
