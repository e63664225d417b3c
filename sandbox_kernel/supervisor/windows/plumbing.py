"""The pipes between the supervisor and one command. No event loop can watch them, so they are polled."""

import sys

assert sys.platform == "win32"

import _winapi
import asyncio
import msvcrt
import os
from concurrent.futures import ThreadPoolExecutor

from ..framing import ClosedPipeError
from ..output import CHUNK, Output

# Large, so that a command seldom waits for the next poll.
_PIPE_SIZE = 2**20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


def _pipe() -> tuple[int, int]:
    reading, writing = _winapi.CreatePipe(None, _PIPE_SIZE)
    return msvcrt.open_osfhandle(reading, os.O_NOINHERIT), msvcrt.open_osfhandle(writing, os.O_NOINHERIT)


def _write_all(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as pipe:
        pipe.write(data)


class Plumbing:
    terminal: int | None = None
    terminal_name = ""

    def __init__(self, kind: str, *, wants_input: bool, size: tuple[int, int], output: Output) -> None:
        self._output = output
        self._sources: dict[int, int] = {}
        self._theirs: list[int] = []
        self._input: int | None = None
        self._polling: asyncio.Task[None] | None = None
        # A write blocks, and so does closing the pipe meanwhile. One thread does both, in order.
        self._writer = ThreadPoolExecutor(1)
        try:
            theirs, self._input = _pipe() if wants_input else (os.open(os.devnull, os.O_RDONLY), None)
            self._theirs.append(theirs)
            for stream in range(1 if kind == "combined" else 2):
                self._sources[stream], theirs = _pipe()
                self._theirs.append(theirs)
        except OSError:
            self.close()
            raise
        self.stdio = self._theirs[0], self._theirs[1], self._theirs[-1]

    def start(self) -> None:
        while self._theirs:
            os.close(self._theirs.pop())
        self._polling = asyncio.create_task(self._poll())

    def resume(self) -> None:
        """The next poll sees that there is room."""

    def resize(self, size: tuple[int, int]) -> None:
        """There is no terminal."""

    async def _poll(self) -> None:
        pause = 0.0
        while self._sources:
            open_streams = [stream for stream in self._sources if not self._output.streams[stream].is_full]
            busy = sum(map(self._read, open_streams))
            pause = 0 if busy else min(max(2 * pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    def _read(self, stream: int) -> int:
        try:
            waiting = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(self._sources[stream]))[0]
        except OSError:
            os.close(self._sources.pop(stream))
            return 0
        data = os.read(self._sources[stream], min(int(waiting), CHUNK)) if waiting else b""
        if data:
            self._output.append(stream, data)
        return len(data)

    def drain(self) -> None:
        """Takes what has been written by now. It stops at a bound, since a background job may write on."""
        for stream in list(self._sources):
            for _ in range(_PIPE_SIZE // CHUNK + 1):
                if not self._read(stream):
                    break

    async def write(self, data: bytes, *, close: bool) -> None:
        if self._input is None:
            if data:
                raise ClosedPipeError("The command's stdin is closed.")
            return
        writing = asyncio.wrap_future(self._writer.submit(_write_all, self._input, data))
        if close:
            self._close_input()
        try:
            await writing
        except OSError:
            raise ClosedPipeError("The command's stdin is closed.") from None

    def _close_input(self) -> None:
        if self._input is not None:
            self._writer.submit(os.close, self._input)
            self._input = None

    def close(self) -> None:
        self._close_input()
        self._writer.shutdown(wait=False)
        if self._polling:
            self._polling.cancel()
        for descriptor in (*self._sources.values(), *self._theirs):
            os.close(descriptor)
        self._sources, self._theirs = {}, []
