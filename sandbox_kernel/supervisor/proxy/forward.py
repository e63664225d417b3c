"""Serves an HTTP client. Each request is permitted, and gets a connection, on its own."""

import asyncio
from contextlib import suppress
from http import HTTPStatus
from typing import cast

import h11

from ...policy.hosts import endpoint
from . import streams
from .dial import Kind, reach, refusal, upstream_failure
from .gate import Gate, Refused, Unreachable
from .messages import BadRequest, Peer, Target, check_framing, end_to_end, target_of, upgrade
from .streams import Stream, describe, running
from .tunnel import carry, relay
from .upstream import Upstream

_LARGE_BODY = 2**20


class _Exchange:
    """One request and its response. Both flow at once, since a server may answer before it has read all."""

    def __init__(
        self, client: Peer, server: Stream, request: h11.Request, target: Target, proxy: Upstream | None
    ) -> None:
        self.client, self.server = client, Peer(server, h11.CLIENT)
        self.request, self.target, self.proxy = request, target, proxy
        self.modern_client = request.http_version >= b"1.1"

    def _head(self) -> h11.Request:
        given, path = self.request.headers.raw_items(), self.target.path
        headers = [(b"Host", self.target.authority), *end_to_end(given)]
        headers += upgrade(given) or [(b"Connection", b"close")]
        if self.proxy:
            if self.proxy.login and self.request.method.upper() in (b"TRACE", b"TRACK"):
                raise Refused(
                    "TRACE is not passed on, because it would echo the login of this machine's proxy."
                )
            headers += self.proxy.headers()
            path = b"http://" + self.target.authority + path
        return h11.Request(method=self.request.method, target=path, headers=headers)

    async def _upload(self) -> None:
        event: h11.Event = self._head()
        while True:
            try:
                await self.server.send(event)
            except OSError:
                return  # The server's answer, or the lack of one, says why it stopped reading.
            if isinstance(event, h11.EndOfMessage):
                break
            part = await self.client.next_event()
            event = part if isinstance(part, h11.Data) else _ending(part)
        # A client that gives up must not leave the server waiting.
        if not self.client.http.trailing_data[0]:
            if following := await self.client.stream.receive():
                self.client.stream.put_back(following)
            else:
                with suppress(OSError):
                    await self.server.stream.send_eof()

    async def _from_server(self) -> object:
        try:
            return await self.server.next_event()
        except (OSError, h11.RemoteProtocolError) as error:
            raise self._cut_short(error) from None

    def _cut_short(self, error: Exception) -> Unreachable:
        place = endpoint(self.target.host, self.target.port)
        return Unreachable(f"No whole answer came from {place}: {describe(error)}.")

    def _check(self, response: h11.Response) -> None:
        # Squid's error pages can quote the request that it was sent, login and all.
        quoting = response.status_code >= 400 and b"x-squid-error" in dict(response.headers)
        if self.proxy and (response.status_code == 407 or (self.proxy.login and quoting)):
            raise upstream_failure(self.proxy, *self.target[:2], refusal(response.status_code))

    async def _download(self) -> None:
        while isinstance(head := await self._from_server(), h11.InformationalResponse):
            given, switching = head.headers.raw_items(), head.status_code == 101
            if self.modern_client or switching:
                headers = end_to_end(given) + (upgrade(given) if switching else [])
                await self.client.send(
                    h11.InformationalResponse(
                        status_code=head.status_code, reason=head.reason, headers=headers
                    )
                )
            if switching:
                return
        assert isinstance(head, h11.Response)
        self._check(head)
        headers = end_to_end(head.headers.raw_items())
        await self.client.send(
            h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)
        )
        if (size := self._announced_size(head)) >= _LARGE_BODY:
            await self._pass_body(size)
            return
        while isinstance(part := await self._from_server(), h11.Data):
            await self.client.send(part)
        await self.client.send(_ending(part) if self.modern_client else h11.EndOfMessage())

    def _announced_size(self, head: h11.Response) -> int:
        headers = dict(head.headers)
        if self.request.method == b"HEAD" or head.status_code != 200 or b"transfer-encoding" in headers:
            return 0
        return int(headers.get(b"content-length", 0))

    async def _pass_body(self, size: int) -> None:
        """h11 would copy the body several times. It is only told the length, as for `sendfile`."""
        try:
            await carry(self.server.detach(), self.client.stream, size)
        except (OSError, EOFError) as error:
            raise self._cut_short(error) from None
        self.client.http.send_with_data_passthrough(h11.Data(cast(bytes, range(size))))
        await self.client.send(h11.EndOfMessage())

    async def run(self) -> None:
        async with running(self._upload(), self._download()) as (upload, download):
            await asyncio.wait((upload, download), return_when=asyncio.FIRST_COMPLETED)
            if not download.done():
                upload.result()
            await download
        if self.client.http.our_state is h11.SWITCHED_PROTOCOL:
            await relay(self.client.detach(), self.server.detach())


def _ending(event: object) -> h11.EndOfMessage:
    trailers = event.headers.raw_items() if isinstance(event, h11.EndOfMessage) else []
    return h11.EndOfMessage(headers=end_to_end(trailers))


async def _answer(client: Peer, request: h11.Request, gate: Gate) -> None:
    target = target_of(request)
    check_framing(request)
    kind = Kind.CONNECT if request.method == b"CONNECT" else Kind.REQUEST
    server, proxy = await reach(gate, target.host, target.port, kind)
    with server.socket:
        if kind is Kind.REQUEST:
            await _Exchange(client, server, request, target, proxy).run()
        else:
            await client.stream.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await relay(client.detach(), server)


async def _fail(client: Peer, status: HTTPStatus, reason: str, *, with_body: bool) -> None:
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        await client.stream.reset_on_close()
        return
    body = f"{reason}\n".encode(errors="replace")
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    await client.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
    if with_body:
        await client.send(h11.Data(body))


async def serve(stream: Stream, gate: Gate) -> None:
    client = Peer(stream, h11.SERVER)
    while True:
        request = None
        try:
            async with asyncio.timeout(streams.HANDSHAKE_SECONDS):
                request = await client.next_event()
            if not isinstance(request, h11.Request):
                return
            await _answer(client, request, gate)
        except h11.RemoteProtocolError:
            status, reason = HTTPStatus.BAD_REQUEST, "The request is malformed, cut short or too large."
        except BadRequest as error:
            status, reason = HTTPStatus.BAD_REQUEST, str(error)
        except Refused as error:
            status, reason = HTTPStatus.FORBIDDEN, str(error)
        except Unreachable as error:
            status, reason = HTTPStatus.BAD_GATEWAY, str(error)
        else:
            if (client.http.our_state, client.http.their_state) != (h11.DONE, h11.DONE):
                return
            client.http.start_next_cycle()
            continue
        head_only = isinstance(request, h11.Request) and request.method == b"HEAD"
        await _fail(client, status, reason, with_body=not head_only)
        return
