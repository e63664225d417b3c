"""The pipes or the pty between the supervisor and one command."""

import asyncio
import fcntl
import os
import termios
from contextlib import suppress

from .framing import ClosedPipeError
from .output import CHUNK, Output

# A pty holds less than this, and a pipe no more unless a privileged process grew it.
_MAX_BUFFERED = 2**20


class Plumbing:
    def __init__(self, kind: str, *, wants_input: bool, size: tuple[int, int], output: Output) -> None:
        self._loop, self._output = asyncio.get_running_loop(), output
        self._sources: dict[int, int] = {}
        self._theirs: list[int] = []
        self._input: int | None = None
        self._writing = asyncio.Lock()
        self._writable = asyncio.Event()
        self._line_open = False
        self.terminal: int | None = None
        self.drained = asyncio.Event()
        try:
            self.stdio = self._open_terminal(size) if kind == "pty" else self._open_pipes(kind, wants_input)
        except OSError:
            self.close()
            raise
        for descriptor in (*self._sources.values(), *([] if self._input is None else [self._input])):
            os.set_blocking(descriptor, False)

    def _open_terminal(self, size: tuple[int, int]) -> tuple[int, int, int]:
        self._sources[0], theirs = os.openpty()
        self._theirs.append(theirs)
        self.terminal_name = os.ttyname(theirs)
        self._input = self.terminal = os.dup(self._sources[0])
        self.resize(size)
        return theirs, theirs, theirs

    def _open_pipes(self, kind: str, wants_input: bool) -> tuple[int, int, int]:
        if wants_input:
            theirs, self._input = os.pipe()
        else:
            theirs = os.open(os.devnull, os.O_RDONLY)
        self._theirs.append(theirs)
        for stream in range(1 if kind == "combined" else 2):
            self._sources[stream], theirs = os.pipe()
            self._theirs.append(theirs)
        return self._theirs[0], self._theirs[1], self._theirs[-1]

    def start(self) -> None:
        """Once the command has its ends, ours must close, or its exit would bring no end-of-file."""
        while self._theirs:
            os.close(self._theirs.pop())
        self.resume()

    def resume(self) -> None:
        for stream, descriptor in self._sources.items() if not self._theirs else ():
            if not self._output.streams[stream].is_full:
                self._loop.add_reader(descriptor, self._read, stream)

    def _read(self, stream: int) -> int:
        descriptor = self._sources[stream]
        try:
            data = os.read(descriptor, CHUNK)
        except BlockingIOError:
            return 0
        except OSError:
            # A pty ends with EIO.
            data = b""
        if data:
            self._output.append(stream, data)
        if not data or self._output.streams[stream].is_full:
            self._loop.remove_reader(descriptor)
        if not data:
            os.close(self._sources.pop(stream))
            if not self._sources:
                self.drained.set()
        return len(data)

    def drain(self) -> None:
        """Takes what has been written by now. It stops at a bound, since a background job may write on."""
        for stream in list(self._sources):
            taken = 0
            while stream in self._sources and taken < _MAX_BUFFERED and (size := self._read(stream)):
                taken += size

    def resize(self, size: tuple[int, int]) -> None:
        if self.terminal is not None:
            rows, columns = (max(1, min(number, 9999)) for number in size)
            fcntl.ioctl(
                self.terminal, termios.TIOCSWINSZ, rows.to_bytes(2, "little") + columns.to_bytes(6, "little")
            )

    async def write(self, data: bytes, *, close: bool) -> None:
        async with self._writing:
            if self.terminal is not None:
                self._line_open = data[-1:] not in b"\n\r\4" if data else self._line_open
                # A terminal is not closed but sent ^D, which means end-of-file only at the start of a line.
                data += b"\4" * (close * (1 + self._line_open))
                self._line_open &= not close
            await self._write_all(memoryview(data))
            if close and self.terminal is None:
                self._close_input()

    async def _write_all(self, rest: memoryview) -> None:
        while rest:
            try:
                if self._input is None:
                    raise BrokenPipeError
                rest = rest[os.write(self._input, rest) :]
            except BlockingIOError:
                self._writable.clear()
                self._loop.add_writer(self._input or -1, self._writable.set)
                await self._writable.wait()
                if self._input is not None:
                    self._loop.remove_writer(self._input)
                if self.terminal is not None and self.drained.is_set():
                    self._close_input()
            except OSError:
                raise ClosedPipeError("The command's stdin is closed.") from None

    def _close_input(self) -> None:
        if self._input is not None:
            self._loop.remove_writer(self._input)
            os.close(self._input)
            self._input = self.terminal = None
        self._writable.set()

    def close(self) -> None:
        self._close_input()
        for descriptor in (*self._sources.values(), *self._theirs):
            with suppress(OSError):
                self._loop.remove_reader(descriptor)
                os.close(descriptor)
        self._sources, self._theirs = {}, []
        self.drained.set()
