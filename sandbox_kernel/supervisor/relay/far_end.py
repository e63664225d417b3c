"""The relay's connection to the other host."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from msgspec.structs import replace

from ...policy.errors import SandboxError
from ...policy.units import format_duration
from .. import framing
from .. import messages as m
from .greeting import BEAT, BEATS_PER_TIMEOUT

Response = tuple[Any, bytes]


class FarEnd:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: float) -> None:
        self._reader, self._writer, self._timeout = reader, writer, timeout
        self._tickets = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Response] | None] = {}
        self._hung_up = False

    def _write(self, frame: bytes) -> None:
        if not (self._hung_up or self._writer.is_closing()):
            self._writer.write(frame)

    def _send(self, request: m.Request, data: bytes, reply: asyncio.Future[Response] | None) -> None:
        ticket = next(self._tickets)
        self._write(framing.pack(replace(request, ticket=ticket), data))
        self._waiting[ticket] = reply

    def tell(self, request: m.Request) -> None:
        self._send(request, b"", None)

    def ask(self, request: m.Request, data: bytes = b"") -> asyncio.Future[Response]:
        self._send(request, data, reply := asyncio.get_running_loop().create_future())
        return reply

    async def keep_alive(self) -> NoReturn:
        while True:
            self._write(BEAT)
            await asyncio.sleep(self._timeout / BEATS_PER_TIMEOUT)

    def hang_up(self) -> None:
        self._hung_up = True
        with suppress(OSError):
            self._writer.write_eof()

    async def listen(self, on_event: Callable[[m.Event, bytes], None]) -> str:
        """Returns why the connection is over, or nothing if it just closed."""
        try:
            while True:
                message_size, data_size = framing.sizes(await self._take(framing.HEADER.size))
                if not (message_size or data_size):
                    continue
                message = framing.unpack(await self._take(message_size), m.Notices)
                data = await self._take(data_size)
                if isinstance(message, m.Event):
                    on_event(message, data)
                else:
                    self._settle(message, data)
        except TimeoutError:
            return f"nothing came for {format_duration(self._timeout)}"
        except OSError:
            return ""
        except framing.ProtocolError as error:
            return f"it sent what cannot be understood, which a login script's background job may do: {error}"

    async def _take(self, size: int) -> bytes:
        """Any byte is a sign of life, so a large frame may take as long as it needs."""
        parts = []
        while size:
            async with asyncio.timeout(self._timeout):
                parts.append(await self._reader.read(size))
            if not parts[-1]:
                raise ConnectionResetError
            size -= len(parts[-1])
        return b"".join(parts)

    def _settle(self, reply: m.Reply, data: bytes) -> None:
        if reply.ticket not in self._waiting:
            raise framing.ProtocolError(reply.failure.message if reply.failure else "It replied unasked.")
        if (waiting := self._waiting.pop(reply.ticket)) is None or waiting.done():
            return
        if reply.failure:
            waiting.set_exception(error_of(reply.failure))
        else:
            waiting.set_result((reply.value, data))


def error_of(failure: m.Failure) -> SandboxError:
    try:
        return framing.from_failure(failure)
    except (TypeError, ValueError):
        return SandboxError(failure.message)
