"""What arrives on a socket: frames, the proxy's protocols, DNS questions and socket addresses."""

import asyncio
import socket
import struct
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest import mock

from sandbox_kernel.backends.linux.broker import addresses, names
from sandbox_kernel.policy.errors import SandboxError
from sandbox_kernel.policy.hosts import canonical_host
from sandbox_kernel.policy.results import Violation
from sandbox_kernel.supervisor import framing
from sandbox_kernel.supervisor import messages as m
from sandbox_kernel.supervisor.proxy import Refused, connection, dial
from support.samples import as_json, proxy_requests, supervisor_requests

from .target import json_variant, target

_ENDING = m.Ending(exit_code=1, outcome="denied", violations=[Violation("write", "/a", "why", "landlock")])
_FAILURES = [
    m.Failure("invalid-policy", "no", {"field": "a", "valid": ["b"]}),
    m.Failure("denied", "no", {"target": ""}),
]
_MESSAGES = supervisor_requests() + as_json([m.Ended(_ENDING), *(m.Reply(1, None, one) for one in _FAILURES)])


@target(b"\0" * 32, '{"type":"Signal","ticket":1,"number":9}', framing.pack(m.GetInfo()))
def frames(data):
    with suppress(framing.ProtocolError):
        assert max(framing.sizes(data[: framing.HEADER.size].ljust(framing.HEADER.size))) <= framing.MAX_DATA
    text = json_variant(data, _MESSAGES)
    for kind in (m.Requests, m.Notices, framing.Ticketed):
        with suppress(framing.ProtocolError):
            message = framing.unpack(text, kind)
            if isinstance(message, m.Reply) and message.failure:
                assert isinstance(framing.from_failure(message.failure), SandboxError)


class _Gate:
    def __init__(self, upstream):
        self.upstream = upstream

    async def permit(self, host, port):
        assert canonical_host(host) == host and 0 < port < 65536
        if port == 81:
            raise Refused("No.")

    async def resolve(self, host, port):
        return ["127.0.0.1"]


_loop = asyncio.new_event_loop()
_BETWEEN = b"\n=====\n"
_ANSWERS = [
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
    b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nab",
    b"HTTP/1.0 407 No\r\nX-Squid-Error: a\r\n\r\n",
    b"\x05\x02\x01\x00\x05\x00\x00\x03\x01a\x00\x01",
]
_EXCHANGES = [request + _BETWEEN + answer for request in proxy_requests(80) for answer in _ANSWERS]


def _exchange(data, upstream):
    """Both ends are socket pairs that have already said all, so nothing is ever dialled."""
    request, _, answer = data.partition(_BETWEEN)
    with ExitStack() as sockets:

        def peer(words):
            ours, theirs = map(sockets.enter_context, socket.socketpair())
            theirs.sendall(words)
            theirs.shutdown(socket.SHUT_WR)
            ours.setblocking(False)
            return ours

        async def dialled(addresses, port):
            return peer(answer)

        with (
            mock.patch.object(dial, "_dial", dialled),
            mock.patch("sandbox_kernel.supervisor.proxy.streams.LINGER_SECONDS", 0.001),
        ):
            _loop.run_until_complete(connection.serve_connection(peer(request), _Gate(upstream)))


@target(*_EXCHANGES)
def proxy(data):
    _exchange(data, {})


@target(*(seed.replace(b"127.0.0.1", b"some.test") for seed in _EXCHANGES))
def upstream_proxy(data):
    for scheme in ("http", "socks5h"):
        _exchange(data, {"all_proxy": f"{scheme}://user:word@127.0.0.1:1"})


@target(b"id\x01\x00\x00\x01" + bytes(6) + b"\x07example\x03com\x00\x00\x01\x00\x01")
def dns(data):
    table = names.Names()
    name, reply = table.answer(data)
    assert not reply or (reply[:2] == data[:2] and len(reply) <= len(data) + 16)
    if name:
        assert canonical_host(name) == name == table.name_of(socket.inet_ntoa(reply[-4:]))


@target(
    addresses.pack_ip(socket.AF_INET, "127.0.0.1", 80),
    addresses.pack_ip(socket.AF_INET6, "fe80::1", 80),
    addresses.pack_ip(socket.AF_INET6, "10.0.0.1", 80),
)
def socket_addresses(data):
    call = SimpleNamespace(read=lambda pointer, size: data[:size])
    try:
        family, raw = addresses.read_address(call, 0, len(data))
        host, port = addresses.unpack_ip(family, raw)
    except OSError:
        return
    assert family == struct.unpack_from("H", data)[0]
    assert addresses.unpack_ip(family, addresses.pack_ip(family, host, port, raw)) == (host, port)
