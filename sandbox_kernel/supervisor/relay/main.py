"""The relay's entry point. It lives until its owner or the other host goes."""

import asyncio
import os
import signal
import socket
import traceback

from ...backends import system
from ...policy.errors import SandboxError
from .. import framing
from ..main import Connection
from .far_end import FarEnd
from .host import Host
from .service import RelayService

# Less than an owner waits for its supervisor to go.
_PARTING_SECONDS = 8


async def _relay(near_stream: socket.socket, far_stream: socket.socket, owner: int, host: Host) -> None:
    reader, writer = await asyncio.open_connection(sock=near_stream)
    near = Connection(reader, writer)
    far = FarEnd(*await asyncio.open_connection(sock=far_stream), host.timeout)
    service = RelayService(near.send, host, far)
    serving = asyncio.create_task(near.listen(service.serve))
    hearing = asyncio.create_task(far.listen(service.receive))
    beating = asyncio.create_task(far.keep_alive())
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    system.on_exit(owner, serving.cancel)
    try:
        await asyncio.wait([serving, hearing], return_when=asyncio.FIRST_COMPLETED)
        if hearing.done():
            why = (
                f"it sent what cannot be used: {error!r}"
                if (error := hearing.exception())
                else hearing.result()
            )
            service.note_loss(why)
            if why:
                near.refuse(0, SandboxError(why))
        else:
            # The last requests have yet to begin.
            await asyncio.sleep(0)
            far.hang_up()
            await asyncio.wait([hearing], timeout=_PARTING_SECONDS)
    finally:
        beating.cancel()
        service.close()
        # The other host must not wait for an owner that is slow to read.
        far_stream.shutdown(socket.SHUT_RDWR)
    await asyncio.sleep(0)
    writer.close()
    await writer.wait_closed()


def main(near: str, far: str, owner: str, host: str) -> None:
    streams = socket.socket(fileno=int(near)), socket.socket(fileno=int(far))
    try:
        asyncio.new_event_loop().run_until_complete(
            _relay(*streams, int(owner), framing.unpack(host.encode(), Host))
        )
    except OSError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
