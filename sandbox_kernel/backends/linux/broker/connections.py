"""`socket`, `bind`, `listen` and `connect`. Landlock knows ports but not addresses, so none continues."""

import errno
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from ....policy.hosts import as_address, endpoint
from ...interfaces import is_local
from .. import landlock
from ..syscalls import failure, syscall
from . import unix
from .addresses import destination, loopback_for, pack_ip, read_address, unpack_ip
from .call import CONTINUE, Call, signed
from .held import inode_of
from .names import is_name_server

IP = (socket.AF_INET, socket.AF_INET6)
_TYPE = 0xF


def is_muted(call: Call, family: int) -> bool:
    """Whether this family's datagram sockets are handed out unable to send.

    A `sendmsg` on a stream must continue, and its descriptor can be swapped for a datagram socket meanwhile.
    Where Landlock would not catch that, only the broker can send datagrams.
    """
    if family in IP:
        return call.broker.abi < landlock.ABI_UDP and call.command.network != "allow-all"
    return family == socket.AF_UNIX and call.broker.abi < landlock.ABI_UNIX


def _note_if_muted(call: Call, held: socket.socket) -> None:
    if held.type == socket.SOCK_DGRAM and is_muted(call, held.family):
        call.tell("note", "On this kernel a confined datagram socket can use sendto(), but not send()")


def make_socket(call: Call, family: int, kind: int, protocol: int) -> int:
    sockets = call.broker.sockets
    muted = kind & _TYPE == socket.SOCK_DGRAM and is_muted(call, family)
    if sockets.borrowing and not muted:
        return CONTINUE
    made = socket.socket(family, kind, protocol)
    call.sockets.append(made)
    if muted:
        # For UDP this reports ENOTCONN, and takes effect all the same.
        with suppress(OSError):
            made.shutdown(socket.SHUT_WR)
    number = call.add(made.fileno(), kind)
    sockets.keep(made)
    return number


def make_datagram_pair(call: Call, kind: int, address: int) -> int:
    """Packet sockets keep message boundaries too, and ignore an address."""
    call.write(address, bytes(8))
    first, second = socket.socketpair(socket.AF_UNIX, kind & ~_TYPE | socket.SOCK_SEQPACKET)
    with first, second:
        call.write(
            address, struct.pack("2i", call.add(first.fileno(), kind), call.add(second.fileno(), kind))
        )
    return 0


def bind_ip(call: Call, held: socket.socket, host: str, port: int, original: bytes = b"") -> None:
    if call.command.network == "deny" and held.type == socket.SOCK_DGRAM:
        raise call.refuse("listen", endpoint(host, port), "the network is off")
    if call.command.network != "allow-all":
        if not is_local(host):
            raise failure(errno.EADDRNOTAVAIL)
        both = host == "::" and not held.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
        host = "127.0.0.1" if both else loopback_for(host)
    address = pack_ip(held.family, host, port, original)
    try:
        syscall("bind", held.fileno(), address, len(address))
    except OSError as error:
        if error.errno != errno.EADDRINUSE or not call.broker.sockets.copies:
            raise
        call.broker.sockets.sweep()
        syscall("bind", held.fileno(), address, len(address))
    call.broker.sockets.bound.add(inode_of(held))


def bind_if_unbound(call: Call, held: socket.socket, host: str) -> None:
    """Left to itself, the kernel would bind it to every address."""
    if not held.getsockname()[1]:
        bind_ip(call, held, host, 0)


def bind(call: Call, descriptor: int, pointer: int, size: int) -> int:
    if (held := call.broker.sockets.get(call, descriptor)) is None:
        raise failure(errno.EINVAL)
    family, raw = read_address(call, pointer, size)
    if held.family in IP:
        if family != held.family:
            raise failure(errno.EAFNOSUPPORT)
        bind_ip(call, held, *unpack_ip(family, raw), raw)
    elif held.family == socket.AF_UNIX:
        unix.bind(call, held, raw)
    else:
        syscall("bind", held.fileno(), raw, len(raw))
        call.broker.sockets.drop(inode_of(held))
    return 0


def _require_loopback(call: Call, held: socket.socket) -> None:
    """A connection that failed leaves the socket with a port, but with no address or an outward one."""
    bound = str(as_address(held.getsockname()[0]))
    if call.command.network != "allow-all" and bound != loopback_for(bound):
        with suppress(OSError):
            held.shutdown(socket.SHUT_RDWR)
        raise failure(errno.EINVAL)


def listen(call: Call, descriptor: int, backlog: int) -> int:
    sockets = call.broker.sockets
    if (held := sockets.get(call, descriptor)) is None:
        if sockets.inode(call, descriptor) in sockets.bound:
            return 0
        raise failure(errno.EINVAL)
    if held.family in IP and held.type == socket.SOCK_STREAM:
        host, port = held.getsockname()[:2]
        if call.command.network == "deny":
            raise call.refuse("listen", endpoint(host, port), "the network is off")
        bind_if_unbound(call, held, "::" if held.family == socket.AF_INET6 else "0.0.0.0")
        _require_loopback(call, held)
    syscall("listen", held.fileno(), signed(backlog))
    if held.family in IP:
        # Another thread may have broken off a connection since the first look.
        _require_loopback(call, held)
    sockets.bound.add(inode_of(held))
    sockets.drop(inode_of(held))
    return 0


def intercepts(call: Call, held: socket.socket, host: str, port: int) -> bool:
    confined = call.command.network != "allow-all"
    return confined and port == 53 and held.type == socket.SOCK_DGRAM and is_name_server(host)


def become_resolver(call: Call, descriptor: int, held: socket.socket) -> socket.socket:
    """Swaps the caller's socket for a line to our stand-in resolver. Returns the caller's end."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    os.set_blocking(theirs.fileno(), os.get_blocking(held.fileno()))
    call.add(theirs.fileno(), os.O_CLOEXEC, at=signed(descriptor))
    call.broker.sockets.drop(inode_of(held))
    call.broker.serve_names(call, ours)
    return theirs


def _ip_peer(call: Call, held: socket.socket, host: str, port: int, raw: bytes) -> bytes:
    stream = held.type == socket.SOCK_STREAM
    if stream and (host, port) == ("127.0.0.1", call.command.proxy_port):
        # The proxy serves only the ports that we vouch for, and judges each as its command.
        bind_if_unbound(call, held, host)
        call.tell("using_proxy", held.getsockname()[1])
    else:
        try:
            host = destination(call, "tcp" if stream else "udp", host, port, probing=not stream)
            _note_if_muted(call, held)
        except ConnectionRefusedError:
            if stream:
                raise
            # The C library sorts addresses by connecting like this, and a client may start before its server.
            host = loopback_for(host)
    if not stream:
        call.broker.sockets.bound.add(inode_of(held))
    return pack_ip(held.family, host, port, raw)


def connect(call: Call, descriptor: int, pointer: int, size: int) -> int:
    sockets = call.broker.sockets
    if (held := sockets.get(call, descriptor)) is None:
        raise failure(errno.EISCONN)
    family, raw = read_address(call, pointer, size)
    if family != socket.AF_UNSPEC and held.family in IP:
        host, port = unpack_ip(family, raw)
        if intercepts(call, held, host, port):
            become_resolver(call, descriptor, held).close()
            return 0
        raw = _ip_peer(call, held, host, port, raw)
    elif family != socket.AF_UNSPEC and held.family == socket.AF_UNIX:
        raw = unix.peer_address(call, raw, held.type)
        _note_if_muted(call, held)

    def dial(_: Call) -> int:
        try:
            syscall("connect", held.fileno(), raw, len(raw))
        except BlockingIOError as error:
            if error.errno == errno.EINPROGRESS and not sockets.borrowing:
                call.broker.drop_when_connected(held)
            raise
        if held.type != socket.SOCK_DGRAM:
            sockets.drop(inode_of(held))
        return 0

    if held.type == socket.SOCK_DGRAM or family == socket.AF_UNSPEC:
        return dial(call)
    # Even a non-blocking socket goes to a thread, since its owner could make it blocking first.
    return call.broker.wait_elsewhere(call, dial, lambda: held.shutdown(socket.SHUT_RDWR))


HANDLERS: dict[str, Callable[..., int]] = {
    "socket": lambda call, a: make_socket(call, signed(a[0]), signed(a[1]), signed(a[2])),
    "socketpair": lambda call, a: make_datagram_pair(call, signed(a[1]), a[3]),
    "bind": lambda call, a: bind(call, a[0], a[1], a[2]),
    "listen": lambda call, a: listen(call, a[0], a[1]),
    "connect": lambda call, a: connect(call, a[0], a[1], a[2]),
}
