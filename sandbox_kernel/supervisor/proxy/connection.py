"""Tells which protocol a client speaks, and keeps its failures from reaching the supervisor."""

import asyncio
import logging
import socket

from . import forward, socks_server, streams
from .gate import Gate
from .socks import VERSION


async def serve_connection(sock: socket.socket, gate: Gate) -> None:
    try:
        client = streams.Stream(sock)
        async with asyncio.timeout(streams.HANDSHAKE_SECONDS):
            opening = await client.receive()
        client.put_back(opening)
        if opening:
            await (socks_server.serve if opening[0] == VERSION else forward.serve)(client, gate)
            await client.finish()
    except (OSError, EOFError):
        pass  # The client left or stalled, so there is nobody to tell.
    except Exception:
        logging.getLogger(__name__).exception("The proxy dropped a connection")
