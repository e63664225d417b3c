"""What `%%script --bg` leaves in variables: look-alikes of asyncio's process and streams."""

import argparse
import asyncio
import signal
from typing import Any, Self

import msgspec

from .._posix import SIGKILL
from ..api.job import Job
from ..api.process import Process
from ..policy.errors import SandboxError
from ..supervisor.messages import Chunk, Read

_POLL = 0.02


class ScriptStream:
    """Reads on demand and on any event loop, so output that nobody wants never reaches the kernel."""

    def __init__(self, job: Job, stream: int) -> None:
        self._job, self._stream = job, stream
        self._buffer = bytearray()
        self._offset = 0
        self._finished = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    def at_eof(self) -> bool:
        return self._finished and not self._buffer

    async def read(self, n: int = -1) -> bytes:
        while (n < 0 or (n and not self._buffer)) and await self._fill():
            pass
        return self._take(len(self._buffer) if n < 0 else n)

    async def readexactly(self, n: int) -> bytes:
        while len(self._buffer) < n:
            if not await self._fill():
                raise asyncio.IncompleteReadError(self._take(n), n)
        return self._take(n)

    async def readuntil(self, separator: bytes = b"\n") -> bytes:
        while (found := self._buffer.find(separator)) < 0:
            if not await self._fill():
                raise asyncio.IncompleteReadError(self._take(len(self._buffer)), None)
        return self._take(found + len(separator))

    async def readline(self) -> bytes:
        try:
            return await self.readuntil()
        except asyncio.IncompleteReadError as end:
            return end.partial

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    async def _fill(self) -> bool:
        data = b"" if self._finished else await self._next()
        self._buffer += data
        self._offset += len(data)
        self._finished = not data
        return bool(data)

    async def _next(self) -> bytes:
        offsets = (None, self._offset) if self._stream else (self._offset, None)
        try:
            value, data = await asyncio.wrap_future(self._job.send(Read(offsets=offsets, hold=True)))
        except SandboxError:
            # The supervisor has dropped the record, but the result may hold all of it.
            result = self._job.snapshot()
            if result.truncated:
                raise
            return (result.stdout_bytes, result.stderr_bytes)[self._stream][self._offset :]
        if msgspec.convert(value, Chunk).offset != self._offset:
            raise OSError("Output was dropped before it was read. Read it sooner, or raise spill_limit.")
        return data


class ScriptProcess:
    """Its signals reach the script's whole tree."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.pid = job.pid
        self.stdout, self.stderr = ScriptStream(job, 0), ScriptStream(job, 1)

    def __repr__(self) -> str:
        return repr(Process(self._job))

    @property
    def returncode(self) -> int | None:
        return self._job.ending.exit_code if self._job.ending else None

    def send_signal(self, signal: int) -> None:
        Process(self._job).kill(signal)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(SIGKILL)

    async def wait(self) -> int:
        while (code := self.returncode) is None:
            await asyncio.sleep(_POLL)
        return code

    async def communicate(self) -> tuple[bytes, bytes]:
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err


class _Tree(ScriptProcess):
    """`%killbgscripts` sends ever harder signals until there is a return code, so that waits for the tree."""

    @property
    def returncode(self) -> int | None:
        return super().returncode if self._job.ended.is_set() else None


def hand_over(job: Job, magics: Any, options: argparse.Namespace) -> None:
    magics.bg_processes = [*(other for other in magics.bg_processes if other.returncode is None), _Tree(job)]
    process = ScriptProcess(job)
    for name, value in (
        (options.out, process.stdout),
        (options.err, process.stderr),
        (options.proc, process),
    ):
        if name:
            magics.shell.user_ns[name] = value
