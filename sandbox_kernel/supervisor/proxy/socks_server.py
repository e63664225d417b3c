"""Serves a SOCKS5 client: CONNECT only, with no login."""

import asyncio

from . import socks, streams
from .dial import Kind, reach
from .gate import Gate, Refused, Unreachable
from .streams import Stream
from .tunnel import relay


async def _reply(client: Stream, code: int) -> None:
    await client.send(socks.message(code, "0.0.0.0", 0))


async def _negotiate(client: Stream) -> tuple[str, int] | None:
    """The target; None if the client has been turned away."""
    await client.exactly(1)
    if socks.NO_LOGIN not in await socks.read_counted(client):
        await client.send(bytes([socks.VERSION, socks.NO_METHOD]))
        return None
    await client.send(bytes([socks.VERSION, socks.NO_LOGIN]))
    version, command, _, kind = await client.exactly(4)
    if version != socks.VERSION:
        problem = socks.FAILED
    elif command != socks.CONNECT:
        problem = socks.BAD_COMMAND
    elif kind not in (socks.IPV4, socks.NAME, socks.IPV6):
        problem = socks.BAD_ADDRESS_TYPE
    else:
        host, port = await socks.read_endpoint(client, kind)
        if host and port:
            return host, port
        problem = socks.FAILED
    await _reply(client, problem)
    return None


async def serve(client: Stream, gate: Gate) -> None:
    async with asyncio.timeout(streams.HANDSHAKE_SECONDS):
        target = await _negotiate(client)
    if target is None:
        return
    try:
        server, _ = await reach(gate, *target, Kind.SOCKS)
    except Refused:
        await _reply(client, socks.NOT_ALLOWED)
    except Unreachable:
        await _reply(client, socks.HOST_UNREACHABLE)
    else:
        with server.socket:
            await _reply(client, socks.SUCCEEDED)
            await relay(client, server)
