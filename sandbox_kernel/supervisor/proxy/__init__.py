"""A command's way out to the network: HTTP, CONNECT and SOCKS5 on one port, with no TLS interception."""

from typing import TYPE_CHECKING

from .gate import Gate, Refused

if TYPE_CHECKING:
    import socket

__all__ = ["Gate", "Refused", "serve"]


async def serve(client: "socket.socket", gate: Gate) -> None:
    """Serve one accepted, non-blocking connection to its end and close it. Raises only CancelledError."""
    with client:
        from .connection import serve_connection  # Most commands never use the network.

        await serve_connection(client, gate)
