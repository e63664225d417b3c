"""What `%sandbox top` shows, as plain data: every command of this process, and the open requests."""

import time
from contextlib import suppress
from typing import Any

import msgspec

from ..api import approvals, client
from ..api.gauges import Gauges, Reading
from ..policy.display import visible
from ..policy.errors import SandboxError
from ..supervisor import messages as m
from ..supervisor.place import HERE
from . import phrases, table
from .tails import TAIL_BYTES, tail_text

PATIENCE = 5.0
NO_ANSWER = "The supervisor is not answering, so the commands cannot be listed now."
_MOST_CHILDREN = 200
_LIMIT_NAMES = {"wall_time": "time", "cpu_time": "CPU time", "memory": "memory", "processes": "processes"}

Data = dict[str, Any]


def list_commands() -> dict[str, m.ProcessInfo]:
    """By a key that is unique across sandboxes. Starts no supervisor."""
    return {key: record for link in client.everywhere() for key, record in _commands_of(link).items()}


def _links(record: m.ProcessInfo) -> list[client.Client]:
    return [
        link
        for link in client.everywhere()
        if record.sandbox_id in link.members and link.where == record.where
    ]


def _commands_of(link: client.Client) -> dict[str, m.ProcessInfo]:
    for sandbox_id in list(link.members):
        # Any open sandbox can ask, but this one may be just opening or closing.
        with suppress(KeyError):
            value, _ = link.send(m.ListProcesses(everywhere=True, sandbox=sandbox_id)).result(PATIENCE)
            records = msgspec.convert(value, list[m.ProcessInfo])
            return {f"{record.sandbox_id}/{record.id}": record for record in records}
    return {}


def plain_text(gauges: Gauges) -> str:
    readings = gauges.read()
    # CPU use is the difference between two readings.
    while readings[0].used is None:
        time.sleep(0.05)
        readings = gauges.read()
    lines = [f"{reading.name}: {reading.text} ({reading.scope})" for reading in readings]
    try:
        commands = table.process_table(list(list_commands().values()))
    except TimeoutError:
        commands = NO_ANSWER
    return "\n".join([*lines, "", commands])


def stop(record: m.ProcessInfo) -> None:
    for link in _links(record):
        link.send(m.Cancel(sandbox=record.sandbox_id, process=record.id))


def gauge(reading: Reading) -> Data:
    return {"name": reading.name, "scope": reading.scope, "fraction": reading.fraction, "text": reading.text}


def row(record: m.ProcessInfo) -> Data:
    running = record.status == "running"
    limits = table.limits_text(record.limits)
    return {
        "id": record.id,
        "sandbox": visible(record.sandbox_id + f" on {record.where}" * (record.where != HERE), one_line=True),
        "command": table.clipped(record.command, 200, one_line=True),
        "running": running,
        "status": table.status_text(record),
        "confined": record.confined,
        "started": record.started,
        "ports": record.ports,
        "time": int(table.elapsed(record)),
        "timeText": table.clock_text(table.elapsed(record)),
        "cpu": round(record.cpu_percent) if running else -1,
        "cpuText": table.cpu_text(record),
        "memory": record.memory if running else -1,
        "memoryText": table.memory_text(record),
        "metric": record.memory_metric,
        # Every command has a limit on processes, so that one waits until the row is unfolded.
        "limits": [f"{_LIMIT_NAMES[name]} ≤ {text}" for name, text in limits.items() if name != "processes"],
    }


def details(record: m.ProcessInfo) -> Data:
    limits = [f"{_LIMIT_NAMES[name]} {text}" for name, text in table.limits_text(record.limits).items()]
    facts = {
        "Folder": phrases.short_path(record.cwd),
        "CPU time": table.clock_text(record.cpu_time),
        "Limits": ", ".join(limits) or "none",
    }
    return {
        "command": table.clipped(record.command, 4000),
        "facts": list(facts.items()),
        "tree": tree(record.children),
        "tail": _tail(record),
    }


def tree(children: list[m.Child]) -> str:
    known = {child.pid for child in children}
    below: dict[int | None, list[m.Child]] = {}
    for child in sorted(children, key=lambda child: child.pid):
        below.setdefault(child.parent_pid if child.parent_pid in known else None, []).append(child)
    lines: list[str] = []
    width = len(str(max(known, default=0)))
    # Each entry: the process, the rules on its own line, and those on its descendants' lines.
    stack = [(child, "", "") for child in reversed(below.get(None, []))]
    while stack and len(lines) < _MOST_CHILDREN:
        child, branch, indent = stack.pop()
        lines.append(f"{child.pid:>{width}}  {branch}{table.clipped(child.command, 200, one_line=True)}")
        for place, descendant in enumerate(reversed(below.get(child.pid, []))):
            stack.append((descendant, indent + ("├ " if place else "└ "), indent + ("│ " if place else "  ")))
    if hidden := len(children) - len(lines):
        lines.append(f"and {hidden} more")
    return "\n".join(lines)


def _tail(record: m.ProcessInfo) -> str:
    for link in _links(record):
        # The record may have been dropped since it was listed.
        with suppress(SandboxError):
            reply = link.send(m.Tail(sandbox=record.sandbox_id, process=record.id, size=TAIL_BYTES))
            return tail_text(reply.result(PATIENCE)[1])
    return ""


def first_request() -> Data | None:
    if not (waiting := list(approvals.pending.values())):
        return None
    request = waiting[0].request
    return {
        "id": request.id,
        "sandbox": visible(request.sandbox_id, one_line=True),
        "command": visible(request.command),
        "needs": [phrases.need_text(need, request.command) for need in request.needs],
        "reason": visible(request.reason),
        "covers": request.covers and f"{visible(request.covers)} ({phrases.lasting_labels(request)})",
        "warning": visible(request.warning),
        "answers": [[choice, phrases.ANSWER_LABELS[choice]] for choice in phrases.offered(request)],
        "count": len(waiting),
    }


def answer(request_id: str, choice: str) -> None:
    if (waiting := approvals.pending.get(request_id)) and choice in waiting.request.answers:
        waiting.answer(choice)
