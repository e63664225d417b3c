"""A folder that commands may be changing. It is entered one name at a time, and never through a link.

Paths are relative to its top, which is the empty path.
"""

import errno
import fcntl
import hashlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import BinaryIO, Literal, Self

from msgspec import Struct

from ...backends.system import PIN, without_capabilities
from ..pins import handle

_FICLONE = 0x40049409
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CHUNK = 2**20
# What a call reports when a name is gone, or is no longer the kind of thing that it was.
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Entry(Struct, frozen=True, omit_defaults=True):
    """`content` is a link's target, or a file's SHA-256 once it has been read."""

    kind: Literal["file", "folder", "link", "special"]
    mode: int = 0
    size: int = 0
    mtime_ns: int = 0
    content: str = ""
    owner: tuple[int, int] = (-1, -1)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def above(path: str) -> Iterator[str]:
    """Each folder that holds the path, nearest first."""
    while path:
        yield (path := path.rpartition("/")[0])


def _entry(status: os.stat_result) -> Entry:
    owner = status.st_uid, status.st_gid
    if stat.S_ISDIR(status.st_mode):
        # A folder inherits its set-group-id bit, so that one is neither compared nor changed.
        return Entry("folder", status.st_mode & 0o1777, owner=owner)
    if stat.S_ISREG(status.st_mode):
        # Root's commands cannot make set-id programs, so nothing done for them may.
        mode = status.st_mode & (0o1777 if os.geteuid() == 0 else 0o7777)
        return Entry("file", mode, status.st_size, status.st_mtime_ns, owner=owner)
    return Entry("special")


def _descend(start: int, path: str) -> int:
    here = os.dup(start)
    for name in filter(None, path.split("/")):
        try:
            inner = os.open(name, PIN | os.O_DIRECTORY, dir_fd=here)
        finally:
            os.close(here)
        here = inner
    return here


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Stops at `size`, since a running command could make the file grow for ever."""
    while size > 0 and (chunk := file.read(min(size, _CHUNK))):
        size -= len(chunk)
        yield chunk


def digest(file: BinaryIO, size: int) -> str:
    total = hashlib.sha256()
    for chunk in _chunks(file, size):
        total.update(chunk)
    return total.hexdigest()


def copy(source: BinaryIO, target: BinaryIO, size: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source.fileno())
            return
    target.writelines(_chunks(source, size))
    target.flush()


class Tree:
    def __init__(self, top: str) -> None:
        root = os.open("/", PIN)
        try:
            self._top = _descend(root, top)
        finally:
            os.close(root)
        self._path, self._here = "", os.dup(self._top)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._here)
        os.close(self._top)

    def folder(self, path: str) -> int:
        """A descriptor that is good until the next call."""
        if path != self._path:
            onward = path.startswith(f"{self._path}/")
            found = _descend(self._here, path[len(self._path) :]) if onward else _descend(self._top, path)
            os.close(self._here)
            self._path, self._here = path, found
        return self._here

    def place(self, path: str) -> tuple[int, str]:
        folder, _, name = path.rpartition("/")
        return self.folder(folder), name

    def look(self, path: str) -> Entry | None:
        try:
            folder, name = self.place(path)
            status = os.lstat(name, dir_fd=folder) if name else os.fstat(folder)
            if stat.S_ISLNK(status.st_mode):
                return Entry("link", content=os.readlink(name, dir_fd=folder))
        except OSError as error:
            if error.errno in (*GONE, errno.EINVAL):
                return None
            raise
        return _entry(status)

    def names(self, path: str) -> list[str]:
        with without_capabilities():
            listing = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self.folder(path))
        try:
            return os.listdir(listing)
        finally:
            os.close(listing)

    def open(self, path: str) -> BinaryIO:
        """Even for root, this opens only what a command could."""
        with without_capabilities():
            folder, name = self.place(path)
            descriptor = os.open(name, _READ, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "It is no longer a file")
        return open(descriptor, "rb")

    def digest(self, path: str, size: int) -> str:
        """Empty if the file cannot be read."""
        try:
            with self.open(path) as file:
                return digest(file, size)
        except OSError as error:
            if error.errno in (*GONE, errno.EACCES):
                return ""
            raise

    def set_folder_mode(self, path: str, mode: int) -> None:
        folder = self.folder(path)
        os.chmod(handle(folder), mode | os.fstat(folder).st_mode & stat.S_ISGID)

    def make_way(self, path: str, may_make: Callable[[str], bool]) -> None:
        """Makes the missing folders above the path."""
        missing = takewhile(lambda folder: self.look(folder) is None, above(path))
        for step in filter(may_make, reversed(list(missing))):
            folder, name = self.place(step)
            os.mkdir(name, dir_fd=folder)

    def make_folder(self, path: str, entry: Entry) -> None:
        """It stays open to its owner until its mode is set."""
        folder, name = self.place(path)
        os.mkdir(name, 0o700, dir_fd=folder)
        with suppress(OSError):
            os.chown(handle(self.folder(path)), *entry.owner)

    def make_file(self, path: str, entry: Entry, source: BinaryIO, *, keep_time: bool = True) -> None:
        """The file has mode 0 until it is whole, which is how one that a crash cut short is known."""
        folder, name = self.place(path)
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0, dir_fd=folder), "wb") as target:
            copy(source, target, entry.size)
            if keep_time:
                os.utime(target.fileno(), ns=(entry.mtime_ns, entry.mtime_ns))
            with suppress(OSError):
                os.fchown(target.fileno(), *entry.owner)
            os.fchmod(target.fileno(), entry.mode)
