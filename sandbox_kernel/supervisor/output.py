"""A command's output in constant memory: the head and the tail here, and the whole in a spill file."""

import errno
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from .._posix import O_BINARY, pread
from ..policy.units import format_size

CHUNK = 2**18
# Enough that a reader who pauses the command in time loses nothing.
_MIN_WINDOW = 4 * CHUNK
# What both streams keep must fit in one frame.
_MAX_KEPT = 2**28


class SpillFile:
    """It outlives its command's record, so it holds none of the output itself."""

    def __init__(self) -> None:
        self.path: str | None = None
        self.size = 0
        self.problem = ""
        # How far a reader who must lose nothing has got; None if there is no such reader.
        self.held_at: int | None = None


class SpillFolder:
    """Shares one cap among a sandbox's spill files. Those of finished commands give way, oldest first."""

    def __init__(self, path: str, limit: int) -> None:
        self.path, self.limit = path, limit
        self.finished: deque[SpillFile] = deque()
        self.used = 0

    def room_for(self, size: int) -> int:
        """How much of it fits. Raises `OSError` if none does."""
        for file in list(self.finished) if self.used + size > self.limit else ():
            if self.used + size > self.limit and (file.held_at is None or file.held_at >= file.size):
                self.discard(file)
        if self.used >= self.limit:
            raise OSError(errno.EFBIG, f"it passed spill_limit, which is {format_size(self.limit)}")
        return min(size, self.limit - self.used)

    def discard(self, file: SpillFile) -> None:
        with suppress(ValueError):
            self.finished.remove(file)
        if file.path:
            with suppress(OSError):
                os.unlink(file.path)
        self.used -= file.size
        file.path, file.size = None, 0
        file.problem = file.problem or "newer output took its place"


def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


class Stream:
    def __init__(self, name: str, limit: int, folder: SpillFolder) -> None:
        self._name, self._limit, self._folder = name, min(limit, _MAX_KEPT), folder
        self._window = max(self._limit, _MIN_WINDOW)
        self._head = b""
        self._recent = bytearray()
        self._descriptor: int | None = None
        self.file = SpillFile()
        self.size = 0

    @property
    def path(self) -> str | None:
        return self.file.path

    @property
    def held_at(self) -> int | None:
        return self.file.held_at

    @held_at.setter
    def held_at(self, offset: int | None) -> None:
        self.file.held_at = offset

    @property
    def truncated(self) -> bool:
        return self.size > self._limit

    @property
    def memory(self) -> int:
        return len(self._head) + len(self._recent)

    @property
    def is_full(self) -> bool:
        """Whether more output would push out some that has been neither read nor spilled."""
        if self.held_at is None or not self.file.problem:
            return False
        return self.size - max(self.held_at, self.file.size) > self._window - 2 * CHUNK

    def append(self, data: bytes) -> None:
        self._recent += data
        self.size += len(data)
        if self.truncated and not self._head:
            self._head = bytes(self._recent[: self._limit // 2 + 1])
        if self.truncated or self.path:
            self.spill()
        del self._recent[: -self._window]

    def spill(self) -> None:
        if (file := self.file).problem:
            return
        try:
            if file.path is None:
                path = f"{self._folder.path}/{self._name}"
                self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY, 0o600)
                file.path = path
            while self._descriptor is not None and (missing := self.size - file.size):
                written = os.write(
                    self._descriptor, self._recent[-missing:][: self._folder.room_for(missing)]
                )
                file.size += written
                self._folder.used += written
        except OSError as error:
            file.problem = error.strerror or "it could not be written"
            if not file.size:
                self._folder.discard(file)

    def read(self, offset: int) -> tuple[int, bytes]:
        """The next bytes, and where they start: later than asked, if the part between is gone."""
        start = self.size - len(self._recent)
        if offset < min(start, self.file.size) and self.path:
            with suppress(OSError), open(self.path, "rb", 0) as file:
                if data := pread(file.fileno(), CHUNK, offset):
                    return offset, data
        if offset < min(start, len(self._head)):
            return offset, self._head[offset:]
        offset = max(offset, start)
        return offset, bytes(self._recent[offset - start : offset - start + CHUNK])

    def kept(self) -> bytes:
        if not self.truncated:
            return bytes(self._recent)
        half = self._limit // 2
        cut, tail = half, self._recent[len(self._recent) - half :]
        # Cut between characters, or each side of the gap would show a broken one.
        while cut > max(0, half - 3) and _is_continuation(self._head[cut]):
            cut -= 1
        skip = next((at for at, byte in enumerate(tail[:4]) if not _is_continuation(byte)), 0)
        where = f"; see {self.path}" if self.path else ""
        gap = f"\n[sandbox] {self.size - cut - len(tail) + skip} bytes left out{where}\n"
        return self._head[:cut] + os.fsencode(gap) + tail[skip:]

    def finish(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            if self.path:
                self._folder.finished.append(self.file)

    def release(self) -> None:
        """For a dropped record, which the garbage collector may not reach for a long while."""
        self._head, self._recent, self.held_at = b"", bytearray(), None


class Output:
    def __init__(
        self, process_id: str, limit: int, folder: SpillFolder, on_change: Callable[[], None]
    ) -> None:
        self.streams = tuple(Stream(f"{process_id}.{name}", limit, folder) for name in ("out", "err"))
        self.latest = b""
        self._on_change = on_change

    def append(self, stream: int, data: bytes) -> None:
        self.streams[stream].append(data)
        self.latest = (self.latest + data[-8192:])[-8192:]
        self._on_change()

    @property
    def is_awaited(self) -> bool:
        """Whether a reader who must lose nothing has more to read."""
        return any(stream.held_at is not None and stream.held_at < stream.size for stream in self.streams)

    def release(self) -> None:
        for stream in self.streams:
            stream.release()

    def problems(self) -> list[str]:
        return [
            f"{f'Only the first {format_size(stream.file.size)}' if stream.file.size else 'No copy'} "
            f"of the {format_size(stream.size)} of output could be saved: {stream.file.problem}"
            for stream in self.streams
            if stream.truncated and stream.file.problem
        ]
