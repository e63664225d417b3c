"""Process records in words, and as a plain-text table."""

import signal
import time

from ..policy.display import visible
from ..policy.model import Limits
from ..policy.units import format_duration, format_size
from ..supervisor.messages import ProcessInfo
from ..supervisor.place import HERE

_COMMAND_WIDTH = 100
_NUMERIC = ("TIME", "CPU", "MEMORY")
_OUTCOMES = {
    "success": "done",
    "cancelled": "stopped",
    "limit": "over limit",
    "denied": "denied",
    "runner-failure": "not started",
}


def status_text(record: ProcessInfo) -> str:
    if record.status == "running":
        return "asking" if record.awaiting_approval else "running"
    if record.outcome in _OUTCOMES:
        return _OUTCOMES[record.outcome]
    if record.signal:
        names: dict[int, str] = {known: known.name for known in signal.Signals}
        return names.get(record.signal, f"signal {record.signal}")
    return f"exit {record.exit_code}"


def elapsed(record: ProcessInfo) -> float:
    return max(0.0, (record.ended or time.time()) - record.started)


def clock_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def cpu_text(record: ProcessInfo) -> str:
    return f"{record.cpu_percent:.0f}%" if record.status == "running" else ""


def memory_text(record: ProcessInfo) -> str:
    return format_size(record.memory) if record.status == "running" and record.memory else ""


def limits_text(limits: Limits) -> dict[str, str]:
    """The limits that are set, by field name."""
    shown = {}
    for name in ("wall_time", "cpu_time"):
        if seconds := getattr(limits, name):
            shown[name] = format_duration(seconds)
    if limits.memory:
        shown["memory"] = format_size(float(limits.memory))
    if limits.processes:
        shown["processes"] = str(limits.processes)
    return shown


def clipped(text: str, size: int, *, one_line: bool = False) -> str:
    """Cuts before `visible` too, since a script can be megabytes long."""
    shown = visible(text.strip()[: size + 1], one_line=one_line)
    return shown if len(shown) <= size else f"{shown[: size - 1]}…"


def process_table(records: list[ProcessInfo]) -> str:
    if not records:
        return "No commands have run yet."
    columns = {
        "ID": [record.id for record in records],
        "SANDBOX": [visible(record.sandbox_id, one_line=True) for record in records],
        "WHERE": [visible(record.where, one_line=True) for record in records],
        "PID": [str(record.pid or "") for record in records],
        "STATUS": [status_text(record) + ("" if record.confined else ", unconfined") for record in records],
        "TIME": [clock_text(elapsed(record)) for record in records],
        "CPU": [cpu_text(record) for record in records],
        "MEMORY": [memory_text(record) for record in records],
        "PORTS": [",".join(map(str, record.ports)) for record in records],
        "COMMAND": [clipped(record.command, _COMMAND_WIDTH, one_line=True) for record in records],
    }
    if len(set(columns["SANDBOX"])) == 1:
        del columns["SANDBOX"]
    if set(columns["WHERE"]) == {HERE}:
        del columns["WHERE"]
    if not any(columns["PORTS"]):
        del columns["PORTS"]
    padded = []
    for title, cells in columns.items():
        pad, width = str.rjust if title in _NUMERIC else str.ljust, max(map(len, [title, *cells]))
        padded.append([pad(cell, width) for cell in (title, *cells)])
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if metrics := sorted({record.memory_metric for record in records if memory_text(record)} - {""}):
        lines.append(f"Memory is measured as: {', '.join(metrics)}.")
    return "\n".join(lines)
