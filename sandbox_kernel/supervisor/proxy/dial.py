"""The only place where connections are made: ask the gate, then dial the target or the machine's proxy."""

import asyncio
import enum
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import h11

from ...policy.hosts import as_address, endpoint
from . import socks, streams
from .gate import Gate, Unreachable
from .messages import Peer
from .streams import Stream, describe
from .upstream import Upstream, choose

DIAL_SECONDS = 10.0


class Kind(enum.Enum):
    """How the client asked. The value lists the proxy variables that apply, best first."""

    REQUEST = ("http", "all")
    CONNECT = ("https", "all")
    SOCKS = ("all", "https")


async def _dial(addresses: Sequence[str], port: int) -> socket.socket:
    failure: OSError = socket.gaierror()
    # Anything but an address is skipped, because asyncio would look it up.
    for address in filter(None, map(as_address, addresses)):
        try:
            with ExitStack() as on_failure:
                family = socket.AF_INET if address.version == 4 else socket.AF_INET6
                sock = on_failure.enter_context(socket.socket(family))
                sock.setblocking(False)
                async with asyncio.timeout(DIAL_SECONDS):
                    await asyncio.get_running_loop().sock_connect(sock, (str(address), port))
                on_failure.pop_all()
                return sock
        except OSError as error:
            failure = error
    raise failure


async def _addresses_of(proxy: Upstream) -> list[str]:
    if as_address(proxy.host):
        return [proxy.host]
    found = await asyncio.get_running_loop().getaddrinfo(proxy.host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


async def _ask_for_tunnel(stream: Stream, proxy: Upstream, host: str, port: int) -> None:
    peer, authority = Peer(stream, h11.CLIENT), endpoint(host, port).encode()
    headers = [(b"Host", authority), *proxy.headers()]
    await peer.send(h11.Request(method=b"CONNECT", target=authority, headers=headers), h11.EndOfMessage())
    while isinstance(answer := await peer.next_event(), h11.InformationalResponse):
        pass
    if not isinstance(answer, h11.Response):
        raise EOFError
    if not 200 <= answer.status_code < 300:
        raise Unreachable(refusal(answer.status_code))
    peer.detach()


async def _through(proxy: Upstream, host: str, port: int, kind: Kind) -> Stream:
    with ExitStack() as on_failure:
        sock = on_failure.enter_context(await _dial(await _addresses_of(proxy), proxy.port))
        async with asyncio.timeout(streams.HANDSHAKE_SECONDS):
            if proxy.scheme == "https":
                from .tls import secure

                stream = await secure(sock, proxy.host)
            else:
                stream = Stream(sock)
            if not proxy.speaks_http:
                await socks.connect(stream, proxy.login, host, port)
            elif kind is not Kind.REQUEST:
                await _ask_for_tunnel(stream, proxy, host, port)
        on_failure.pop_all()
        return stream


def refusal(status: int) -> str:
    return "it wants another login (status 407)" if status == 407 else f"it answered with status {status}"


def upstream_failure(proxy: Upstream, host: str, port: int, cause: str) -> Unreachable:
    return Unreachable(
        f"Cannot reach {endpoint(host, port)} through the proxy in this machine's {proxy.variable}: {cause}."
    )


async def reach(gate: Gate, host: str, port: int, kind: Kind) -> tuple[Stream, Upstream | None]:
    """A stream for the caller to close, and the HTTP proxy at its far end if that is not the target."""
    await gate.permit(host, port)
    # Some clients tunnel even their plain HTTP.
    schemes = ("http", *kind.value) if port == 80 else kind.value
    if (proxy := choose(gate.upstream, schemes, host, port)) is None:
        try:
            return Stream(await _dial(await gate.resolve(host, port), port)), None
        except OSError as error:
            raise Unreachable(f"Cannot reach {endpoint(host, port)}: {describe(error)}.") from None
    addresses: list[str] = []
    with suppress(OSError):  # Behind a proxy there is often no outside DNS.
        addresses = await gate.resolve(host, port)
    # socks5 leaves look-ups to its client; socks5h and HTTP proxies take the name.
    for place in addresses if proxy.scheme == "socks5" and addresses else [host]:
        try:
            stream = await _through(proxy, place, port, kind)
        except Unreachable as error:
            cause = str(error)
        except (OSError, EOFError, h11.RemoteProtocolError) as error:
            cause = describe(error)
        else:
            return stream, proxy if proxy.speaks_http and kind is Kind.REQUEST else None
    raise upstream_failure(proxy, host, port, cause)
