"""Socket addresses, and where a command's packets may go."""

import errno
import socket
import struct

from ....policy.hosts import as_address, is_loopback
from ...interfaces import is_local
from ..sockets_table import bound_sockets
from ..syscalls import failure
from .call import Call, Question, signed

_ADDRESS_MAX = 128


def read_address(call: Call, pointer: int, size: int) -> tuple[int, bytes]:
    """The family, and our own copy of the bytes."""
    if not 2 <= signed(size) <= _ADDRESS_MAX:
        raise failure(errno.EINVAL)
    raw = call.read(pointer, signed(size))
    return struct.unpack_from("H", raw)[0], raw


def unpack_ip(family: int, raw: bytes) -> tuple[str, int]:
    if family not in (socket.AF_INET, socket.AF_INET6):
        raise failure(errno.EAFNOSUPPORT)
    if len(raw) < (16 if family == socket.AF_INET else 24):
        raise failure(errno.EINVAL)
    host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    return str(as_address(host)), int.from_bytes(raw[2:4])


def pack_ip(family: int, host: str, port: int, original: bytes = b"") -> bytes:
    """An address for a socket of this family, with the original's IPv6 scope."""
    head = struct.pack("H", family) + port.to_bytes(2)
    if family == socket.AF_INET:
        if ":" in host:
            raise failure(errno.ENETUNREACH)
        return head + socket.inet_aton(host) + bytes(8)
    packed = socket.inet_pton(family, host if ":" in host else f"::ffff:{host}")
    return head + bytes(4) + packed + original[24:28].ljust(4, b"\0")


def loopback_for(host: str) -> str:
    """The address that stands in for a wildcard, or for one of the machine's outward addresses."""
    if host not in ("0.0.0.0", "::") and is_loopback(host):
        return host
    return "::1" if ":" in host else "127.0.0.1"


def _receivers(protocol: str, host: str, port: int) -> set[int]:
    reached = (host, "::") if ":" in host else (host, "::", "0.0.0.0")
    return {
        entry.inode for entry in bound_sockets(protocol) if entry.port == port and entry.address in reached
    }


def _own_endpoint(call: Call, protocol: str, host: str, port: int) -> str | None:
    """Where the sandbox's own server on this port is; None if the port is the host's. Raises if nobody's."""
    own = call.broker.sockets.bound
    named = loopback_for(host) if is_loopback(host) else host
    # A server that asked for a wildcard or an outward address was bound to the loopback instead.
    for candidate in dict.fromkeys((named, loopback_for(host), "127.0.0.1")):
        if receivers := _receivers(protocol, candidate, port):
            if receivers <= own:
                return candidate
            if candidate == named:
                return None
    raise failure(errno.ECONNREFUSED)


def destination(call: Call, protocol: str, host: str, port: int, *, probing: bool = False) -> str:
    """The address to really use. `probing` is for a UDP connect, which often only asks for a route."""
    command = call.command
    name = call.broker.names.name_of(host)
    local = name is None and is_local(host)
    if command.network != "deny":
        if local and (own := _own_endpoint(call, protocol, host, port)):
            return own
        if command.network == "allow-all" and not local and name is None:
            return host
    key = (name or (loopback_for(host) if is_loopback(host) else host), port)
    # A verdict is used once for TCP, so that each connection is judged and resolved anew.
    found = command.routes.pop(key, None) if protocol == "tcp" else command.routes.get(key)
    if found is None:
        quiet = probing and not local
        record = not (quiet and (name is not None or port == 0))
        raise Question(
            "route", *key, not quiet, record, on_yes=lambda addresses: command.routes.update({key: addresses})
        )
    if not found:
        raise failure(errno.EHOSTUNREACH)
    return min(found, key=lambda address: (":" in address) != (":" in host))
