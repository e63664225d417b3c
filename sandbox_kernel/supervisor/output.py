"""A command's output in constant memory: the head and the tail here, and the whole in a spill file."""

import errno
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from ..policy.units import format_size

CHUNK = 2**18
# Enough that a reader who pauses the command in time loses nothing.
_MIN_WINDOW = 4 * CHUNK


class SpillFolder:
    """Shares one cap among a sandbox's spill files. Those of finished commands give way, oldest first."""

    def __init__(self, path: str, limit: int) -> None:
        self.path, self.limit = path, limit
        self.finished: deque[Stream] = deque()
        self.used = 0

    def reserve(self, size: int) -> None:
        while self.used + size > self.limit and self.finished:
            self.finished.popleft().discard_spill()
        if self.used + size > self.limit:
            raise OSError(errno.EFBIG, f"it passed spill_limit, which is {format_size(self.limit)}")


def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


class Stream:
    def __init__(self, name: str, limit: int, folder: SpillFolder) -> None:
        self._name, self._limit, self._folder = name, limit, folder
        self._window = max(limit, _MIN_WINDOW)
        self._head = b""
        self._recent = bytearray()
        self._file: int | None = None
        self.size = self.spilled = 0
        self.path: str | None = None
        self.spill_problem = ""
        # How far a reader who must lose nothing has got; None if there is no such reader.
        self.held_at: int | None = None

    @property
    def truncated(self) -> bool:
        return self.size > self._limit

    @property
    def memory(self) -> int:
        return len(self._head) + len(self._recent)

    @property
    def is_full(self) -> bool:
        """Whether more output would push out some that has been neither read nor spilled."""
        if self.held_at is None or not self.spill_problem:
            return False
        return self.size - max(self.held_at, self.spilled) > self._window - 2 * CHUNK

    def append(self, data: bytes) -> None:
        self._recent += data
        self.size += len(data)
        if self.truncated and not self._head:
            self._head = bytes(self._recent[: self._limit // 2 + 1])
        if self.truncated or self.path:
            self.spill()
        del self._recent[: -self._window]

    def spill(self) -> None:
        if self.spill_problem:
            return
        try:
            if self.path is None:
                path = f"{self._folder.path}/{self._name}"
                self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                self.path = path
            while self._file is not None and (missing := self.size - self.spilled):
                self._folder.reserve(missing)
                written = os.write(self._file, self._recent[-missing:])
                self.spilled += written
                self._folder.used += written
        except OSError as error:
            self.spill_problem = error.strerror or "it could not be written"

    def read(self, offset: int) -> tuple[int, bytes]:
        """The next bytes, and where they start: later than asked, if the part between is gone."""
        start = self.size - len(self._recent)
        if offset < min(start, self.spilled) and self.path:
            with suppress(OSError), open(self.path, "rb", 0) as file:
                if data := os.pread(file.fileno(), CHUNK, offset):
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
        if self._file is not None:
            os.close(self._file)
            self._file = None
            self._folder.finished.append(self)

    def discard_spill(self) -> None:
        with suppress(ValueError):
            self._folder.finished.remove(self)
        if self.path:
            with suppress(OSError):
                os.unlink(self.path)
        self._folder.used -= self.spilled
        self.path, self.spilled = None, 0
        self.spill_problem = self.spill_problem or "newer output took its place"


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

    def problems(self) -> list[str]:
        return [
            f"Only the first {format_size(stream.spilled)} of the {format_size(stream.size)} of output "
            f"were saved: {stream.spill_problem}"
            for stream in self.streams
            if stream.truncated and stream.spill_problem
        ]
