"""Who holds which of this machine's ports."""

import re
import socket
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil

from . import tools

# The protocol, two queues, the local address with its port after a dot, and no peer.
_WAITING = re.compile(r"^(tcp|udp)\d*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\*\.\*", re.MULTILINE)

# The number of sockets that wait, by protocol and port.
Waiting = Counter[tuple[str, int]]


async def on_machine() -> Waiting | None:
    """None if that is not known. psutil tells this only to root."""
    listing = await tools.run(tools.NETSTAT, "-an")
    found = ((protocol, int(port)) for protocol, port in _WAITING.findall(listing.stdout))
    return None if listing.returncode else Counter(found)


def _sockets(pids: Iterable[int]) -> list[Any]:
    found: list[Any] = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            found += psutil.Process(pid).net_connections("inet")
    return found


def held_by(pids: Iterable[int]) -> Waiting:
    waiting = {
        ("udp" if each.type == socket.SOCK_DGRAM else "tcp", each.laddr)
        for each in _sockets(pids)
        if each.laddr and not each.raddr and each.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
    }
    return Counter((protocol, address.port) for protocol, address in waiting)


def is_connected(pids: Iterable[int], own_port: int, other_port: int) -> bool:
    """Whether one of them has this TCP connection on 127.0.0.1."""
    wanted = [("127.0.0.1", own_port), ("127.0.0.1", other_port)]
    return any(
        [(end.ip.removeprefix("::ffff:"), end.port) for end in (each.laddr, each.raddr) if end] == wanted
        for each in _sockets(pids)
        if each.type == socket.SOCK_STREAM
    )
