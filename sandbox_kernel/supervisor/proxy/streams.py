"""Byte streams on bare sockets. asyncio's transports read ahead, which would rule out splice."""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

if sys.platform != "win32":
    import fcntl
    import termios

CHUNK = 256 * 1024
HANDSHAKE_SECONDS = 60.0
LINGER_SECONDS = 5.0


def describe(error: Exception) -> str:
    """A cause that is safe to show: it never quotes a setting or what a peer sent."""
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, EOFError):
        return "the connection was closed"
    if isinstance(error, OSError):
        return os.strerror(error.errno).lower() if error.errno else "the connection failed"
    return "the answer was missing or malformed"


@asynccontextmanager
async def running(*jobs: Coroutine[Any, Any, Any]) -> AsyncIterator[list[asyncio.Task[Any]]]:
    """Tasks that have all ended when the block has, so that their sockets can be closed."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Stream:
    """One task may receive while another sends. Cancelling `receive` loses nothing."""

    encrypted = False

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.unread = b""
        self._resetting = False
        with suppress(OSError):  # Not every stream socket is TCP.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def ready(self, *, writing: bool) -> None:
        loop, descriptor, event = asyncio.get_running_loop(), self.socket.fileno(), asyncio.Event()
        (loop.add_writer if writing else loop.add_reader)(descriptor, event.set)
        try:
            await event.wait()
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(descriptor)

    async def _read(self) -> bytes:
        await asyncio.sleep(0)  # Other tasks get a turn even if the peer never pauses.
        while True:
            try:
                return self.socket.recv(CHUNK)
            except BlockingIOError:
                await self.ready(writing=False)

    async def receive(self) -> bytes:
        """Some bytes, or none once the peer has stopped sending."""
        data, self.unread = self.unread, b""
        return data or await self._read()

    def put_back(self, data: bytes) -> None:
        self.unread = data + self.unread

    async def exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := await self.receive()):
                raise EOFError
            data += more
        self.put_back(data[count:])
        return data[:count]

    async def discard(self) -> None:
        while await self.receive():
            pass

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest) :]
            except BlockingIOError:
                await self.ready(writing=True)

    async def send_eof(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    async def finish(self) -> None:
        """Closing with unread input sends a reset, which could overtake our last answer."""
        if not self._resetting:
            await self.send_eof()
            async with asyncio.timeout(LINGER_SECONDS):
                await self.discard()

    async def reset_on_close(self) -> None:
        """Let what was sent arrive, and then make sure that a cut does not look like a clean end."""
        self._resetting = True
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            async with asyncio.timeout(LINGER_SECONDS):
                while self._connected() and any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4))):
                    await asyncio.sleep(0.01)

    def _connected(self) -> bool:
        try:
            self.socket.getpeername()
        except OSError:
            return False
        return True
