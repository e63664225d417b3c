"""Hands a command its stdin. Files and large values go a piece at a time, as fast as the command reads."""

import io
import os
import select
import sys
from collections.abc import Callable
from typing import Any

from .._posix import pread
from ..policy.errors import PolicyError, SandboxError
from ..supervisor import messages as m
from .client import start_thread
from .job import Job

_PIECE = 2**20


def to_bytes(field: str, data: object) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if not isinstance(data, str):
        kinds = "text, bytes or an open file" if field == "stdin" else "text or bytes"
        raise PolicyError(f"{field} must be {kinds}; got {data!r:.200}.", field=field)
    try:
        return data.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise PolicyError(f"{field} holds a character that cannot be encoded: {error}", field=field) from None


class Feed:
    """`read` gives the next piece: empty at the end, and None if there is nothing yet."""

    def __init__(self, read: Callable[[], object], descriptor: int | None = None) -> None:
        self._read, self._descriptor = read, descriptor
        self._finished = False

    def start(self, job: Job) -> None:
        # A terminal's end-of-file lasts for one read, so each later reader needs another.
        job.on_input = lambda _: self._finished and job.send(m.Write(close=True))
        start_thread("stdin", lambda: self._pump(job))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _pump(self, job: Job) -> None:
        try:
            while not (self._finished or job.ended.is_set()):
                if (piece := self._read()) is None:
                    continue
                data = to_bytes("stdin", piece)
                self._finished = not data
                try:
                    job.send(m.Write(close=not data), data).result()
                except SandboxError:
                    return
        except Exception as error:
            # Otherwise the command would take part of its input for the whole.
            if job.ending is None:
                job.abort(_unreadable(error))
        finally:
            self.close()


def _unreadable(error: Exception) -> PolicyError:
    problem = PolicyError(f"stdin cannot be read: {error!r}. Give a file open for reading.", field="stdin")
    problem.__cause__ = error
    return problem


def _from_descriptor(file: Any, raw: io.FileIO) -> Feed | None:
    """Works on a copy of the descriptor, since the caller of `spawn` may close the file at once."""
    if sys.platform == "win32" and not raw.seekable():
        # A pipe cannot be polled, so the read waits.
        pipe = os.dup(raw.fileno())
        return Feed(lambda: os.read(pipe, _PIECE), pipe)
    if not raw.seekable():
        pipe, waiting = os.dup(raw.fileno()), select.poll()
        waiting.register(pipe, select.POLLIN)
        return Feed(lambda: os.read(pipe, _PIECE) if waiting.poll(100) else None, pipe)
    try:
        file.flush()
        position = file.tell()
    except OSError:
        return None
    # In the middle of a character or a line ending, a text file's position is not a number of bytes.
    if position >= 2**63:
        return None
    copy = os.dup(raw.fileno())

    def read() -> bytes:
        nonlocal position
        data = pread(copy, _PIECE, position)
        position += len(data)
        return data

    return Feed(read, copy)


def read_stdin(stdin: Any) -> bytes | Feed | None:
    if stdin is None:
        return None
    if hasattr(stdin, "read"):
        try:
            stdin.read(0)
        except (OSError, ValueError, TypeError) as error:
            raise _unreadable(error) from error
        if not isinstance(stdin, io.BytesIO | io.StringIO):
            binary = getattr(stdin, "buffer", stdin)
            raw = getattr(binary, "raw", binary)
            feed = _from_descriptor(stdin, raw) if isinstance(raw, io.FileIO) else None
            # A pause in the source ends a piece, so that the command does not wait for a full one.
            read = getattr(stdin, "read1", stdin.read)
            return feed or Feed(lambda: read(_PIECE) or b"")
        stdin = stdin.read()
    if len(data := to_bytes("stdin", stdin)) <= _PIECE:
        return data
    memory = io.BytesIO(data)
    return Feed(lambda: memory.read(_PIECE))
