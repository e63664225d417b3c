"""Carries bytes both ways between two streams until each direction has ended."""

import asyncio
import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .streams import Stream, running

_BULK_BYTES = 32 * 1024
_PIPE_BYTES = 1024 * 1024
# Pipe buffers count against a per-user quota (64 MiB), past which the user's other pipes are made tiny.
_MOST_PIPES = 8
_NO_SPLICE = (errno.EINVAL, errno.ENOSYS, errno.EPERM, errno.EOPNOTSUPP)

_open_pipes: set[int] = set()


class _SinkGone(Exception):
    """The other direction may still hold the sink's last words, so this does not end the tunnel."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise _SinkGone from None


if sys.platform == "linux":
    import fcntl

    async def _empty_pipe(pipe: int, count: int, sink: Stream) -> None:
        while count:
            try:
                count -= os.splice(pipe, sink.socket.fileno(), count, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                await sink.ready(writing=True)
            except OSError as error:
                if error.errno not in _NO_SPLICE:
                    raise
                data = os.read(pipe, count)
                count -= len(data)
                await sink.send(data)

    async def _splice_backlog(source: Stream, sink: Stream, most: int = sys.maxsize) -> int:
        """Moves what is waiting without copying it, and says how much. The caller copies the rest."""
        if source.encrypted or sink.encrypted or not hasattr(os, "splice") or len(_open_pipes) >= _MOST_PIPES:
            return 0
        try:
            outlet, inlet = os.pipe()
        except OSError:
            return 0
        moved, origin = 0, source.socket.fileno()
        _open_pipes.add(outlet)
        try:
            with suppress(OSError):
                fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            while count := os.splice(
                origin, inlet, min(_PIPE_BYTES, most - moved), flags=os.SPLICE_F_NONBLOCK
            ):
                moved += count
                with _writing():
                    await _empty_pipe(outlet, count, sink)
                await asyncio.sleep(0)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, *_NO_SPLICE):
                raise
        finally:
            _open_pipes.remove(outlet)
            os.close(outlet)
            os.close(inlet)
        return moved

else:

    async def _splice_backlog(source: Stream, sink: Stream, most: int = sys.maxsize) -> int:
        """Only Linux has splice; the caller copies everything."""
        return 0


async def carry(source: Stream, sink: Stream, size: int) -> None:
    """Passes on exactly that many bytes, or raises."""
    while size:
        if not (data := await source.receive()):
            raise EOFError
        await sink.send(data[:size])
        size -= min(size, len(data))
        if size and len(data) >= _BULK_BYTES:
            try:
                size -= await _splice_backlog(source, sink, size)
            except _SinkGone:
                raise BrokenPipeError from None


async def _pump(source: Stream, sink: Stream, ended: asyncio.Event, other_ended: asyncio.Event) -> None:
    try:
        while data := await source.receive():
            with _writing():
                await sink.send(data)
            if len(data) >= _BULK_BYTES:
                await _splice_backlog(source, sink)
        with _writing():
            await sink.send_eof()
        ended.set()
    except _SinkGone:
        ended.set()
        # The source may not read the sink's last words until it has finished writing.
        async with running(source.discard()):
            await other_ended.wait()


async def relay(client: Stream, server: Stream) -> None:
    up, down = asyncio.Event(), asyncio.Event()
    try:
        async with running(_pump(client, server, up, down), _pump(server, client, down, up)) as pumps:
            for pump in asyncio.as_completed(pumps):
                await pump
    except OSError:
        await client.reset_on_close()
        await server.reset_on_close()
