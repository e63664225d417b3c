"""Sends that name their recipient. All others continue: the floor, or a muted socket, guards them."""

import errno
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from ....policy.hosts import is_loopback
from ..syscalls import failure
from . import unix
from .addresses import destination, read_address, unpack_ip
from .call import CONTINUE, Call
from .connections import IP, become_resolver, bind_if_unbound, intercepts, is_muted

# name, name length, vectors, vector count, control data, control length
_HEADER = struct.Struct("PI4xPQPQ8x")
_VECTOR = struct.Struct("PQ")
_MAX_VECTORS = 1024
_MAX_DATAGRAM = 2**18


def _datagram_socket(call: Call, descriptor: int) -> socket.socket | None:
    """The socket, if it is one whose sends the broker must make."""
    held = call.broker.sockets.get(call, descriptor)
    if held is None or held.type != socket.SOCK_DGRAM or held.family == socket.AF_NETLINK:
        return None
    return None if held.family in IP and call.command.network == "allow-all" else held


def _gather(call: Call, pieces: list[tuple[int, int]]) -> bytes:
    if sum(size for _, size in pieces) > _MAX_DATAGRAM:
        raise failure(errno.EMSGSIZE)
    return b"".join(call.read(address, size) for address, size in pieces)


def _send_from_twin(held: socket.socket, data: bytes, recipient: tuple[str, int] | bytes) -> int:
    """Sends for a muted socket, from its own port where that can be shared, so that replies reach it."""
    with socket.socket(held.family, socket.SOCK_DGRAM) as twin:
        if held.family in IP:
            reusable = held.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)
            for each in (held, twin):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                twin.bind(held.getsockname())
            finally:
                held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reusable)
        return twin.sendto(data, socket.MSG_DONTWAIT, recipient)


def _send(call: Call, descriptor: int, held: socket.socket, data: bytes, name: int, size: int) -> int:
    family, raw = read_address(call, name, size)
    recipient: tuple[str, int] | bytes
    if held.family == socket.AF_UNIX:
        recipient = unix.peer_address(call, raw, held.type)[2:]
        recipient = recipient if recipient[0] == 0 else recipient.rstrip(b"\0")
    else:
        host, port = unpack_ip(family, raw)
        if intercepts(call, held, host, port):
            with become_resolver(call, descriptor, held) as line:
                return line.send(data, socket.MSG_DONTWAIT)
        try:
            host = destination(call, "udp", host, port)
        except ConnectionRefusedError:
            # As on any network, a datagram that nobody waits for is lost without a word.
            return len(data)
        if is_loopback(host):
            bind_if_unbound(call, held, "::" if held.family == socket.AF_INET6 and ":" not in host else host)
        elif not held.getsockname()[1]:
            with suppress(OSError):
                held.bind(("", 0))
        recipient = (host if ":" in host or held.family == socket.AF_INET else f"::ffff:{host}", port)
    if is_muted(call, held.family):
        return _send_from_twin(held, data, recipient)
    return held.sendto(data, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL, recipient)


def send_to(call: Call, descriptor: int, address: int, length: int, name: int, size: int) -> int:
    if (held := _datagram_socket(call, descriptor)) is None:
        return CONTINUE
    return _send(call, descriptor, held, _gather(call, [(address, length)]), name, size)


def send_message(call: Call, descriptor: int, address: int) -> int:
    name, size, vectors, count, _, control_size = _HEADER.unpack(call.read(address, _HEADER.size))
    if not (name and size) or (held := _datagram_socket(call, descriptor)) is None:
        return CONTINUE
    if count > _MAX_VECTORS:
        raise failure(errno.EMSGSIZE)
    if control_size and held.family == socket.AF_UNIX:
        raise failure(errno.EOPNOTSUPP)
    pieces = list(_VECTOR.iter_unpack(call.read(vectors, count * _VECTOR.size)))
    return _send(call, descriptor, held, _gather(call, pieces), name, size)


def send_messages(call: Call, descriptor: int, address: int, count: int) -> int:
    """Sends the first only. The caller learns that, and offers the rest again."""
    if not count & 0xFFFFFFFF or (sent := send_message(call, descriptor, address)) == CONTINUE:
        return CONTINUE
    call.write(address + _HEADER.size, struct.pack("I", sent))
    return 1


HANDLERS: dict[str, Callable[..., int]] = {
    "sendto": lambda call, a: send_to(call, a[0], a[1], a[2], a[4], a[5]),
    "sendmsg": lambda call, a: send_message(call, a[0], a[1]),
    "sendmmsg": lambda call, a: send_messages(call, a[0], a[1], a[2]),
}
