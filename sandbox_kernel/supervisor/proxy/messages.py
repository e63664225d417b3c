"""HTTP/1 messages on a stream, and what a proxy may pass on of them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import h11

from ...policy.hosts import canonical_host, endpoint
from .streams import Stream

Headers = list[tuple[bytes, bytes]]

_MOST_HEAD_BYTES = 128 * 1024
_HOP_BY_HOP = frozenset({b"connection", b"keep-alive", b"te", b"upgrade", b"host"})
# h11 frames each body afresh from these two, so `Connection` must not be able to remove them.
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:@\[\]]+)(?::([0-9]{0,5}))?")
_HTTP_URL = re.compile(r"http://([^/?#]*)([^#]*).*", re.IGNORECASE)


class BadRequest(Exception):
    pass


class Peer:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=_MOST_HEAD_BYTES)

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.receive())
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.stream.send(b"".join(self.http.send(event) or b"" for event in events))

    def detach(self) -> Stream:
        """The stream, with whatever arrived after the last message."""
        self.stream.put_back(self.http.trailing_data[0])
        return self.stream


class Target(NamedTuple):
    host: str
    port: int
    authority: bytes
    path: bytes


def target_of(request: h11.Request) -> Target:
    authority, path, default_port = request.target.decode("ascii"), "", 0
    if request.method != b"CONNECT":
        if not (url := _HTTP_URL.fullmatch(authority)):
            raise BadRequest("This is a proxy: ask for a whole http:// URL, or use CONNECT for https://.")
        authority, path, default_port = url[1], url[2] if url[2].startswith("/") else f"/{url[2]}", 80
    if parts := _AUTHORITY.fullmatch(authority):
        host, port = canonical_host(parts[1]), int(parts[2] or default_port)
        if host and 0 < port < 65536:
            authority = endpoint(host, port) if parts[2] else endpoint(host, port).removesuffix(":80")
            return Target(host, port, authority.encode(), path.encode())
    raise BadRequest("The request does not name a valid host and port, such as example.com:443.")


def _connection_options(headers: Iterable[tuple[bytes, bytes]]) -> set[bytes]:
    values = (value for name, value in headers if name.lower() == b"connection")
    return {option.strip().lower() for value in values for option in value.split(b",")}


def end_to_end(headers: Headers) -> Headers:
    dropped = _HOP_BY_HOP | (_connection_options(headers) - _FRAMING)
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def upgrade(headers: Headers) -> Headers:
    """The headers that carry a change of protocol to the next hop; none if no change is named."""
    protocols = [(name, value) for name, value in headers if name.lower() == b"upgrade"]
    return [(b"Connection", b"Upgrade"), *protocols] if protocols else []


def check_framing(request: h11.Request) -> None:
    if _FRAMING.issubset(name for name, _ in request.headers):
        raise BadRequest("A request cannot have both Content-Length and Transfer-Encoding.")
