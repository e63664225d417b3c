"""Tells when a command is waiting for someone to type at its terminal."""

import os
import re
import struct
import termios
from contextlib import suppress

from ..backends.linux import procfs
from ..backends.linux.syscalls import MACHINE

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
_MAX_LOOKED_AT = 32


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


def is_masked(master: int) -> bool:
    """Line editors also turn echo off, to do it themselves, but they leave line mode as well."""
    modes = termios.tcgetattr(master)[3]
    return not modes & termios.ECHO and bool(modes & termios.ICANON)


def wants_input(master: int, name: str, pids: list[int], *, prompting: bool) -> bool:
    """`prompting` if the output so far ends in an unfinished line."""
    for pid in pids[-_MAX_LOOKED_AT:]:
        try:
            for thread in os.listdir(f"/proc/{pid}/task")[:4]:
                for descriptor in _awaited(pid, thread, prompting):
                    with suppress(FileNotFoundError):
                        if os.readlink(f"/proc/{pid}/fd/{descriptor}") in (name, "/dev/tty"):
                            return True
        except PermissionError:
            # A program such as sudo cannot be looked into, but its password prompt gives it away.
            if prompting and is_masked(master):
                return True
        except (OSError, ValueError, struct.error):
            continue
    return False
