"""The kernel's lists of bound sockets."""

import os
import socket
from collections.abc import Iterator
from typing import NamedTuple

_LISTENING = b"0A"


class Bound(NamedTuple):
    address: str
    port: int
    inode: int


def _address(words: bytes) -> str:
    raw = b"".join(bytes.fromhex(words[at : at + 8].decode())[::-1] for at in range(0, len(words), 8))
    return socket.inet_ntop(socket.AF_INET if len(raw) == 4 else socket.AF_INET6, raw).removeprefix("::ffff:")


def bound_sockets(protocol: str) -> Iterator[Bound]:
    """The listening `tcp` sockets, or all `udp` ones."""
    for table in (protocol, f"{protocol}6"):
        if not os.path.exists(path := f"/proc/net/{table}"):
            continue
        # Listeners come first. Small reads spare the kernel a walk through every connection after them.
        with open(path, "rb", buffering=160) as lines:
            next(lines)
            for line in lines:
                fields = line.split()
                if protocol == "tcp" and fields[3] != _LISTENING:
                    break
                address, _, port = fields[1].partition(b":")
                yield Bound(_address(address), int(port, 16), int(fields[9]))


def abstract_socket_inodes(name: bytes, kind: int) -> set[int]:
    """`name` starts with its NUL. Each type of socket has names of its own."""
    shown = b" " + name.replace(b"\0", b"@") + b"\n"
    with open("/proc/net/unix", "rb") as lines:
        rows = [line.split() for line in lines if line.endswith(shown)]
    return {int(row[6]) for row in rows if len(row) > 7 and row[4] == b"%04X" % kind and row[6].isdigit()}
