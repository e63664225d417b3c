"""How a Jupyter server finds its kernels' sandboxes: small files among Jupyter's, which commands cannot read.

A file counts for as long as its writer holds a POSIX lock on it. That lock ends with the process, however it
dies, and a forked child does not inherit it. Names are never used twice, so a sweep cannot hit a live file.
Each name is `KERNEL.KIND.SERIAL`, and each file is a JSON object whose `version` says what else it holds.
"""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, NamedTuple

if sys.platform != "win32":
    import fcntl

# Of the files, and of what is said on the socket that they name.
VERSION = 1
_FOLDER = "sandbox-kernel"
_MOST_BYTES = 65536


class Record(NamedTuple):
    """`kind` is `extension`, while that is loaded in the kernel, or `supervisor`."""

    kernel: str
    kind: str
    serial: str
    content: dict[str, Any]


def kernel_key(connection_file: str) -> str:
    return os.path.basename(connection_file).removesuffix(".json")


class Beacon:
    def __init__(self, runtime_dir: str, connection_file: str, kind: str) -> None:
        self._runtime_dir, self._folder = runtime_dir, os.path.join(runtime_dir, _FOLDER)
        self._prefix = f"{kernel_key(connection_file)}.{kind}"
        self._writer = os.getpid()
        self._held: tuple[str, int] | None = None

    def publish(self, **content: object) -> None:
        """If it raises, what was published before is withdrawn, since it is no longer true."""
        # The panel's socket is a Unix one, so on Windows there is nothing to find.
        if os.getpid() != self._writer or sys.platform == "win32":
            return
        published = None
        try:
            published = self._write(json.dumps({"version": VERSION, **content}).encode())
        finally:
            self.withdraw()
            self._held = published

    def _write(self, text: bytes) -> tuple[str, int]:
        for folder in (self._runtime_dir, self._folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        name = f"{self._prefix}.{time.time_ns()}-{self._writer}"
        draft, path = f"{self._folder}/.{name}", f"{self._folder}/{name}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(descriptor, text)
            os.rename(draft, path)
        except BaseException:
            _release(draft, descriptor)
            raise
        return path, descriptor

    def withdraw(self) -> None:
        if self._held and os.getpid() == self._writer:
            _release(*self._held)
            self._held = None


def _release(path: str, descriptor: int) -> None:
    with suppress(OSError):
        os.unlink(path)
    os.close(descriptor)


def scan(runtime_dir: str) -> list[Record]:
    """The live records, oldest first. Removes the dead. A writer must not call it: reading ends its lock."""
    folder = os.path.join(runtime_dir, _FOLDER)
    names = _names(folder)
    found = {name: _read(folder, name) for name in names}
    if None in found.values():
        # One may have been replaced since the listing.
        found |= {name: _read(folder, name) for name in _names(folder) if name not in found}
    return sorted(filter(None, found.values()), key=lambda record: record.serial)


def _names(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name[0] != "." and name.count(".") >= 2]
    except OSError:
        return []


def _read(folder: str, name: str) -> Record | None:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with (
        suppress(OSError, ValueError, RecursionError),
        open(os.open(f"{folder}/{name}", flags), "rb") as file,
    ):
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid():
            return None
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            if isinstance(content := json.loads(file.read(_MOST_BYTES)), dict):
                kernel, kind, serial = name.rsplit(".", 2)
                return Record(kernel, kind, serial, content)
        else:
            os.unlink(f"{folder}/{name}")
    return None
