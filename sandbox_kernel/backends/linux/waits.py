"""What a process is waiting for, as /proc tells it."""

import os
import re
import struct
from contextlib import suppress

from . import procfs
from .syscalls import MACHINE

_CALLS = {
    "x86_64": {
        0: "read",
        19: "read",
        23: "select",
        270: "select",
        7: "poll",
        271: "poll",
        232: "epoll",
        281: "epoll",
    },
    "aarch64": {63: "read", 65: "read", 72: "select", 73: "poll", 22: "epoll"},
}.get(MACHINE, {})
_EPOLL_ENTRY = re.compile(rb"tfd:\s*(\d+)\s+events:\s*([0-9a-f]+)")


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), size, address)


def _awaited(pid: int, thread: str, prompting: bool) -> list[int]:
    """The descriptors that a thread waits to read. Waiting on several at once is not asking for input."""
    number, *rest = procfs.read_file(f"/proc/{pid}/task/{thread}/syscall").split()
    kind = _CALLS.get(int(number)) if number.isdigit() else None
    first, second = (int(argument, 16) for argument in rest[:2]) if kind else (0, 0)
    if kind == "read":
        return [first]
    if kind == "select" and second and 0 < first <= 64:
        bits = int.from_bytes(_memory(pid, second, 8), "little")
        return [bits.bit_length() - 1] if bits.bit_count() == 1 else []
    if kind == "poll" and second == 1:
        descriptor, events = struct.unpack("ih", _memory(pid, first, 6))
        return [descriptor] if events & 1 else []
    if kind == "epoll" and prompting:
        entries = _EPOLL_ENTRY.findall(procfs.read_file(f"/proc/{pid}/fdinfo/{first}"))
        return [int(descriptor) for descriptor, events in entries if int(events, 16) & 1]
    return []


def awaits_terminal(pid: int, name: str, *, prompting: bool) -> bool:
    """Raises `PermissionError` if the process cannot be looked into."""
    try:
        for thread in os.listdir(f"/proc/{pid}/task")[:4]:
            for descriptor in _awaited(pid, thread, prompting):
                with suppress(FileNotFoundError):
                    if os.readlink(f"/proc/{pid}/fd/{descriptor}") in (name, "/dev/tty"):
                        return True
    except PermissionError:
        raise
    except (OSError, ValueError, struct.error):
        pass
    return False
