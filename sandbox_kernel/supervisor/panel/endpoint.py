"""A Unix socket in a folder that commands cannot reach, for whoever can read the secret."""

import asyncio
import hmac
import os
import socket
import sys
import traceback
from contextlib import ExitStack, suppress
from typing import Any

from ...policy.errors import SandboxError, SandboxUnavailableError
from .. import discovery, framing
from ..messages import Failure, Owner, Reply
from ..scratch import Scratch
from . import messages as panel
from .desk import BaseDesk

_MOST_CONNECTIONS = 32
_MOST_REQUEST_BYTES = 16384
_REQUEST_SECONDS = 3.0
_REPLY_SECONDS = 10.0


class Endpoint:
    def __init__(self, runtime_dir: str, connection_file: str, desk: BaseDesk[Any]) -> None:
        self.desk = desk
        self._secret = os.urandom(panel.SECRET_SIZE // 2).hex()
        self._loop = asyncio.get_running_loop()
        self._callers: set[asyncio.Task[None]] = set()
        discovery.scan(runtime_dir)
        with ExitStack() as undo:
            scratch = Scratch()
            undo.callback(scratch.remove)
            listener = undo.enter_context(socket.socket(socket.AF_UNIX))
            listener.setblocking(False)
            listener.bind(path := f"{scratch.path}/panel")
            listener.listen(_MOST_CONNECTIONS)
            self._loop.add_reader(listener, self._accept, listener)
            undo.callback(self._loop.remove_reader, listener)
            beacon = discovery.Beacon(runtime_dir, connection_file, "supervisor")
            beacon.publish(socket=path, secret=self._secret)
            undo.callback(beacon.withdraw)
            self.close = undo.pop_all().close

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            stream = listener.accept()[0]
            if len(self._callers) >= _MOST_CONNECTIONS:
                stream.close()
                return
            stream.setblocking(False)
            self._callers.add(task := self._loop.create_task(self._attend(stream)))
            task.add_done_callback(self._callers.discard)

    async def _attend(self, stream: socket.socket) -> None:
        with stream, suppress(OSError, framing.ProtocolError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                if not hmac.compare_digest(
                    await self._take(stream, panel.SECRET_SIZE), self._secret.encode()
                ):
                    return
                size, data_size = framing.sizes(await self._take(stream, framing.HEADER.size))
                if size > _MOST_REQUEST_BYTES or data_size:
                    return
                text = await self._take(stream, size)
            reply = await self._unless_hung_up(stream, self._loop.create_task(self._reply(text)))
            async with asyncio.timeout(_REPLY_SECONDS):
                await self._loop.sock_sendall(stream, reply)

    async def _unless_hung_up(self, stream: socket.socket, reply: asyncio.Task[bytes]) -> bytes:
        """A caller that gives up its wait for a change must not go on holding a place."""
        hung_up = self._loop.create_task(self._loop.sock_recv(stream, 1))
        await asyncio.wait([reply, hung_up], return_when=asyncio.FIRST_COMPLETED)
        for task in (reply, hung_up):
            task.cancel()
        await asyncio.gather(reply, hung_up, return_exceptions=True)
        return b"" if reply.cancelled() else reply.result()

    async def _take(self, stream: socket.socket, size: int) -> bytes:
        taken = b""
        while len(taken) < size:
            if not (part := await self._loop.sock_recv(stream, size - len(taken))):
                raise ConnectionResetError
            taken += part
        return taken

    async def _reply(self, text: bytes) -> bytes:
        try:
            value, data = await self.desk.serve(framing.unpack(text, panel.Requests))
            return framing.pack(Reply(0, value), data)
        except SandboxError as error:
            failure = framing.to_failure(error)
        except Exception as error:
            traceback.print_exc()
            failure = Failure("internal", f"The supervisor failed: {error!r}")
        return framing.pack(Reply(0, failure=failure))


def open_endpoint(owner: Owner, desk: BaseDesk[Any]) -> Endpoint | None:
    try:
        return Endpoint(owner.runtime_dir, owner.connection_file, desk) if owner.connection_file else None
    except (OSError, SandboxUnavailableError) as error:
        print(f"sandbox-kernel: the panel cannot show this kernel: {error}", file=sys.stderr)
        return None
