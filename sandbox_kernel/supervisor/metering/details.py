"""A tree's processes and ports, for the views."""

import os
from contextlib import suppress

from ...backends.linux import procfs
from ...backends.linux.sockets_table import bound_sockets
from ..messages import Child

_MAX_LISTED = 500


def listening_ports() -> dict[str, int]:
    """By the link that a descriptor of the socket has in /proc."""
    return {f"socket:[{entry.inode}]": entry.port for entry in bound_sockets("tcp")}


def describe(pids: list[int], listening: dict[str, int]) -> tuple[list[Child], list[int]]:
    children, ports = [], set()
    for pid in pids[:_MAX_LISTED]:
        with suppress(OSError, IndexError):
            words = procfs.read_file(f"/proc/{pid}/cmdline")[:400].rstrip(b"\0").replace(b"\0", b" ")
            name = words or b"[%b]" % procfs.read_file(f"/proc/{pid}/comm").strip()
            inner = int(procfs.status_field(pid, b"NSpid")[-1])
            children.append(Child(pid, procfs.parent_of(pid) or 0, inner, name.decode(errors="replace")))
            for number in os.listdir(f"/proc/{pid}/fd") if listening else ():
                with suppress(OSError, KeyError):
                    ports.add(listening[os.readlink(f"/proc/{pid}/fd/{number}")])
    return children, sorted(ports)
