"""The supervisor's entry point. It lives until its owner closes the stream or dies."""

import asyncio
import os
import signal
import socket
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..backends import system
from ..policy.errors import SandboxError
from . import framing
from . import messages as m
from .service import Served, Service

Serve = Callable[[m.Request, bytes], Awaitable[Served]]


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, message: m.Event | m.Reply, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(framing.pack(message, data))

    async def listen(self, serve: Serve) -> None:
        """Requests begin in the order in which they came, and finish in any."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                message_size, data_size = framing.sizes(await self._reader.readexactly(framing.HEADER.size))
                text = await self._reader.readexactly(message_size)
                self._begin(serve, text, await self._reader.readexactly(data_size))

    def _begin(self, serve: Serve, text: bytes, data: bytes) -> None:
        try:
            request = framing.unpack(text, m.Requests)
        except framing.ProtocolError as error:
            # With no ticket to answer, its sender would wait for ever, so that ends the connection.
            self.refuse(framing.unpack(text, framing.Ticketed).ticket, error)
            return
        task = asyncio.create_task(self._answer(serve, request, data))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def refuse(self, ticket: int, error: SandboxError) -> None:
        self.send(m.Reply(ticket, failure=framing.to_failure(error)))

    async def _answer(self, serve: Serve, request: m.Request, data: bytes) -> None:
        try:
            value, data = await serve(request, data)
            self.send(m.Reply(request.ticket, value), data)
        except SandboxError as error:
            self.refuse(request.ticket, error)
        except Exception as error:
            traceback.print_exc()
            self.send(
                m.Reply(request.ticket, failure=m.Failure("internal", f"The supervisor failed: {error!r}"))
            )


async def _supervise(stream: socket.socket, owner: int) -> None:
    loop = asyncio.get_running_loop()
    connection = Connection(*await asyncio.open_unix_connection(sock=stream))
    service = Service(connection.send, owner)
    listening = asyncio.create_task(connection.listen(service.serve))
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        loop.add_signal_handler(number, listening.cancel)
    # The stream alone would not tell of the owner's death if a forked child of it still held its end.
    system.on_exit(owner, listening.cancel)
    await asyncio.wait([listening])
    error = None if listening.cancelled() else listening.exception()
    if isinstance(error, SandboxError):
        connection.refuse(0, error)
    elif error:
        traceback.print_exception(error)
    # An owner that is still there goes on using its temporary workspaces, with the next supervisor.
    hung_up = not (listening.cancelled() or error)
    await service.close(keep_workspaces=not hung_up and os.getppid() == owner)


def main(descriptor: str, owner: str) -> None:
    from ..backends import open_files

    stream = socket.socket(fileno=int(descriptor))
    stream.set_inheritable(False)
    system.take_charge()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    open_files.raise_own_limit()
    try:
        asyncio.new_event_loop().run_until_complete(_supervise(stream, int(owner)))
    except BaseException:
        traceback.print_exc()
    finally:
        system.end_children()
        os._exit(0)
