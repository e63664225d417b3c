"""The kernel's lists of bound sockets."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .syscalls import failure

_LISTENING = 10
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST_ALL = 4, 20, 0x301
# length, type, flags
_HEADER = struct.Struct("IHH8x")
# family, protocol, states
_REQUEST = struct.Struct("BB2xI48x")
# port, address, inode
_ENTRY = struct.Struct("4x2s2x16s44xI")


class Bound(NamedTuple):
    address: str
    port: int
    inode: int


def _address(raw: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(raw) == 4 else socket.AF_INET6, raw).removeprefix("::ffff:")


def _from_netlink(line: socket.socket, family: int) -> Iterator[Bound]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _LISTENING)
    line.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _REQUEST_ALL) + request)
    while True:
        reply, at = line.recv(65536), 0
        while at < len(reply):
            size, kind, _ = _HEADER.unpack_from(reply, at)
            if kind != _BY_FAMILY:
                # The end of the list, or a refusal. Either holds an error number.
                if code := struct.unpack_from("i", reply, at + _HEADER.size)[0]:
                    raise failure(-code)
                return
            port, address, inode = _ENTRY.unpack_from(reply, at + _HEADER.size)
            yield Bound(
                _address(address[:4] if family == socket.AF_INET else address), int.from_bytes(port), inode
            )
            at += (size + 3) & ~3


def _from_proc(protocol: str) -> Iterator[Bound]:
    for table in (protocol, f"{protocol}6"):
        if not os.path.exists(path := f"/proc/net/{table}"):
            continue
        # Listeners come first. Small reads stop the kernel's walk at the first connection after them.
        with open(path, "rb", buffering=160) as lines:
            next(lines)
            for line in lines:
                fields = line.split()
                if protocol == "tcp" and int(fields[3], 16) != _LISTENING:
                    break
                words, _, port = fields[1].decode().partition(":")
                raw = b"".join(bytes.fromhex(words[at : at + 8])[::-1] for at in range(0, len(words), 8))
                yield Bound(_address(raw), int(port, 16), int(fields[9]))


def bound_sockets(protocol: str) -> list[Bound]:
    """The listening `tcp` sockets, or all `udp` ones."""
    if protocol == "tcp":
        # /proc takes milliseconds to walk the table of connections, but not every kernel answers this.
        with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as line:
            # Then only the kernel can reply.
            line.connect((0, 0))
            return [*_from_netlink(line, socket.AF_INET), *_from_netlink(line, socket.AF_INET6)]
    return list(_from_proc(protocol))


def abstract_socket_inodes(name: bytes, kind: int) -> set[int]:
    """`name` starts with its NUL. Each type of socket has names of its own."""
    shown = b" " + name.replace(b"\0", b"@") + b"\n"
    with open("/proc/net/unix", "rb") as lines:
        rows = [line.split() for line in lines if line.endswith(shown)]
    return {int(row[6]) for row in rows if len(row) > 7 and row[4] == b"%04X" % kind and row[6].isdigit()}
