"""A guest's stream. What it sends, and what it leaves unread, can hold only so much of our memory."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ...policy.display import visible
from ...policy.errors import PolicyError, SandboxError
from ...policy.units import format_size
from .. import framing
from .. import messages as m

Serve = Callable[[m.Request, bytes], Awaitable[tuple[object, bytes]]]

MOST_MESSAGE = 4 * 2**20
MOST_DATA = 64 * 2**20
MOST_OPEN_REQUESTS = 512
_MOST_TRACEBACKS = 20


class GuestConnection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, serve: Serve) -> None:
        self._reader, self._writer, self._serve = reader, writer, serve
        # Each request that has no reply yet, and the size of its data.
        self._open: dict[asyncio.Task[None], int] = {}
        self._faults = 0
        self._listening = asyncio.create_task(self._listen())

    def send(self, message: m.Event | m.Reply, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(framing.pack(message, data))

    def close(self) -> None:
        self._listening.cancel()

    async def _listen(self) -> None:
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError, framing.ProtocolError):
                while True:
                    await self._take_request()
                    # Lets the reply be written, so that unread ones hold up the next request.
                    await asyncio.sleep(0)
                    await self._writer.drain()
        finally:
            self._writer.transport.abort()

    async def _take_request(self) -> None:
        size, data_size = framing.sizes(await self._reader.readexactly(framing.HEADER.size))
        if size > MOST_MESSAGE:
            raise framing.ProtocolError("A message is larger than a guest may send.")
        text = await self._reader.readexactly(size)
        ticket = framing.unpack(text, framing.Ticketed).ticket
        fits = sum(self._open.values()) + data_size <= MOST_DATA and len(self._open) < MOST_OPEN_REQUESTS
        data = await self._reader.readexactly(data_size) if fits else None
        await self._skip(0 if fits else data_size)
        task = asyncio.create_task(self._answer(ticket, text, data))
        self._open[task] = len(data or b"")
        task.add_done_callback(self._open.pop)

    async def _skip(self, size: int) -> None:
        while size:
            size -= len(await self._reader.readexactly(min(size, 2**16)))

    async def _answer(self, ticket: int, text: bytes, data: bytes | None) -> None:
        try:
            if data is None:
                raise PolicyError(
                    f"A locked kernel can have {MOST_OPEN_REQUESTS} requests, with {format_size(MOST_DATA)} "
                    "of input, under way at once. Wait for some to end, or write less at a time."
                )
            value, data = await self._serve(framing.unpack(text, m.Requests), data)
            self.send(m.Reply(ticket, value), data)
        except SandboxError as error:
            self.send(m.Reply(ticket, failure=framing.to_failure(error)))
        except Exception:
            # This goes to the server's log, or a terminal, and a guest can cause it at will.
            self._faults += 1
            if self._faults <= _MOST_TRACEBACKS:
                print(visible(traceback.format_exc()[-4000:]), file=sys.stderr)
            self.send(
                m.Reply(ticket, failure=m.Failure("internal", "The supervisor failed at this request."))
            )
