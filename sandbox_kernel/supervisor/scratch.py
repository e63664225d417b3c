"""Private folders that last as long as their owner holds a lock on them, even if it is killed."""

import os
import socket
import stat
import sys
import tempfile
from contextlib import suppress

from .._posix import account, try_lock
from ..policy.errors import SandboxUnavailableError
from .links import real_path
from .removal import remove_tree

if sys.platform == "win32":
    from .windows import disk

# Short enough for socket paths. /var/tmp is first so that /tmp, which notebooks write, has nothing to hide.
_PLACES = (tempfile.gettempdir(),) if sys.platform == "win32" else ("/var/tmp", "/tmp")
_NO_EXEC = getattr(os, "ST_NOEXEC", 0)
# This process's own folders, whose locks a sweep need not try.
_in_use: set[str] = set()


def root_in(place: str) -> str:
    user = account()[0] if sys.platform == "win32" else os.geteuid()
    return f"{real_path(place).rstrip('/')}/sandbox-kernel-{user}"


def usual_roots() -> list[str]:
    return [root_in(place) for place in _PLACES]


def is_private(root: str) -> bool:
    if sys.platform == "win32":
        # Each user has a temp folder of their own.
        return stat.S_ISDIR(disk.status(root).st_mode)
    status = os.lstat(root)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def claim_root(place: str | None) -> str:
    problems = []
    for candidate in [place] if place else [*_PLACES, tempfile.gettempdir()]:
        root = root_in(candidate)
        try:
            os.makedirs(root, 0o700, exist_ok=True)
            if not is_private(root):
                problems.append(f"{root} is not a private folder of this user")
            elif not place and _NO_EXEC and os.statvfs(root).f_flag & _NO_EXEC and candidate == _PLACES[0]:
                problems.append(f"nothing can be run from {root}")
            elif os.access(root, os.W_OK):
                return root
        except OSError as error:
            problems.append(f"{root}: {error.strerror}")
    raise SandboxUnavailableError(
        f"The sandbox's private files have no place ({'; '.join(problems)}). Make one of these writable."
    )


def _lock(path: str) -> int | None:
    if sys.platform == "win32":
        # A folder in use cannot be renamed, so the lock is a file beside it, named for its random part.
        return disk.hold(f"{real_path(os.path.dirname(path))}/lock-{path.rpartition('.')[2]}")
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try_lock(descriptor)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


class Scratch:
    def __init__(self, place: str | None = None) -> None:
        self.root = claim_root(place)
        self._maker = os.getpid()
        # The name starts with this machine's, since a lock on a network file system may not reach others.
        making = tempfile.mkdtemp(prefix=".", dir=self.root)
        self._lock = _lock(making)
        self.path = f"{self.root}/{_machine()}{os.path.basename(making)}"
        os.rename(making, self.path)
        _in_use.add(self.path)

    def folder(self, name: str) -> str:
        os.makedirs(path := f"{self.path}/{name}", 0o700, exist_ok=True)
        return path

    def remove(self) -> None:
        if os.getpid() != self._maker:
            return
        with suppress(OSError):
            remove_tree(self.path)
        _in_use.discard(self.path)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _machine() -> str:
    return socket.gethostname()[:12].replace("/", "-")


def sweep(root: str) -> None:
    """Removes the folders whose owners have died."""
    with suppress(OSError):
        ours = f"{root}/{_machine()}."
        for path in {f"{root}/{name}" for name in os.listdir(root)} - _in_use if is_private(root) else ():
            with suppress(OSError):
                if path.startswith(ours) and (lock := _lock(path)) is not None:
                    try:
                        remove_tree(path)
                    finally:
                        os.close(lock)
